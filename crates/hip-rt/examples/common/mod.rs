//! What the examples share.

use hip_rt::{ErrorKind, Runtime};
use kfd_sim::{Config, SoftwareGpu};

pub(crate) type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Built from `kernels/examples.hip`. A crate of your own would do that with `hip-build`.
pub(crate) const KERNELS: &[u8] = include_bytes!("../kernels/examples.bundle");

/// The machine's GPUs if it has `count` of them, and software ones if not. Tests get those always.
pub(crate) fn runtime(count: usize) -> Result<Runtime> {
    if !cfg!(test) {
        match Runtime::open() {
            Ok(real) if real.devices().len() >= count => return Ok(real),
            Err(error) if error.kind() != ErrorKind::NoDevice => return Err(error.into()),
            _ => println!("Using the software GPU."),
        }
    }
    let config = Config::new(&vec!["gfx90a"; count].join(","))?;
    Ok(Runtime::with_driver(SoftwareGpu::new(config)?)?)
}

#[test]
fn the_example_gets_its_results() -> Result<()> {
    crate::main()
}
