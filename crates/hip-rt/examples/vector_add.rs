//! A first kernel.

mod common;

use hip_rt::LaunchConfig;

fn main() -> common::Result<()> {
    let device = common::runtime(1)?.device(0)?;
    let add = device.load_module(common::KERNELS)?.function("add")?;
    let stream = device.default_stream();
    let a = stream.upload(&[1.0f32; 1000])?;
    let b = stream.upload(&[2.0f32; 1000])?;
    let mut sum = stream.zeros::<f32>(1000)?;
    let config = LaunchConfig::for_elements(1000);
    // SAFETY: the kernel takes three arrays of floats, and stays within their common length.
    unsafe { stream.launch(&add, config, &[&a, &b, &mut sum, &1000usize]) }?;
    assert_eq!(stream.download(&sum)?, [3.0; 1000]);
    println!(
        "1 + 2 = 3, a thousand times, on {}",
        device.properties().target
    );
    Ok(())
}
