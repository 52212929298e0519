//! Makes the example export HIP's functions, as any program that uses this crate must.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-examples=-rdynamic");
}
