//! Lists the kernels that a program, library, bundle or code object holds for one GPU.
//!
//! `cargo run -p amdgpu-loader --example list -- FILE gfx90a:sramecc+:xnack-`

use std::error::Error;
use std::process::ExitCode;

use amdgpu_loader::{CodeObject, fat_binary_section, select};

fn list() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [path, target] = &arguments[..] else {
        return Err("usage: list FILE TARGET".into());
    };
    let file = std::fs::read(path)?;
    let image = fat_binary_section(&file)?.unwrap_or(&file);
    let code = select(image, &target.parse()?)?;
    let object = CodeObject::parse(&code)?;
    println!("version {}, for {}", object.version(), object.target());
    for kernel in object.kernels() {
        let (name, count) = (
            kernel.name.escape_debug(),
            kernel.explicit_arguments().count(),
        );
        println!(
            "{name}: {count} arguments, {} bytes of LDS",
            kernel.lds_size
        );
    }
    Ok(())
}

fn main() -> ExitCode {
    list().map_or_else(
        |error| {
            eprintln!("{error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
