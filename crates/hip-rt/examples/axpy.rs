//! Runs one kernel on the software GPU. With `Runtime::open()` in its place, it runs on a real one.

use hip_rt::{LaunchConfig, Runtime};
use kfd_sim::{Config, SoftwareGpu};

/// Built from `kernels/axpy.hip`.
const CODE: &[u8] = include_bytes!("kernels/axpy.gfx90a.co");

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let runtime = Runtime::with_driver(SoftwareGpu::new(Config::new("gfx90a")?)?)?;
    let device = runtime.device(0)?;
    let axpy = device.load_module(CODE)?.function("axpy")?;
    let stream = device.default_stream();
    let x = stream.upload(&[1.0f32; 1000])?;
    let y = stream.upload(&[2.0f32; 1000])?;
    // SAFETY: the kernel stays within the first 1000 elements of each buffer.
    unsafe {
        stream.launch(
            &axpy,
            LaunchConfig::new(4, 256),
            &[&3.0f32, &x, &y, &1000u32],
        )
    }?;
    assert_eq!(stream.download(&y)?, [5.0; 1000]);
    println!(
        "3 × 1 + 2 = 5, a thousand times, on {}",
        device.properties().target
    );
    Ok(())
}
