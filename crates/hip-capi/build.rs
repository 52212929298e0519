//! Makes the examples export HIP's functions, as any program that uses `interop` must.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-examples=-rdynamic");
}
