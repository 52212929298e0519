//! The length of a vector, worked out on a GPU. Its test needs none.

use hip_rt::{Device, LaunchConfig, Result, Runtime};

mod norm {
    include!(concat!(env!("OUT_DIR"), "/norm.bundle.rs"));
}

fn norm(device: &Device, values: &[f32]) -> Result<f32> {
    let kernels = norm::Kernels::load(device)?;
    let stream = device.default_stream();
    let (values, mut sum) = (stream.upload(values)?, stream.zeros::<f32>(1)?);
    let config = LaunchConfig::new(3, 256);
    // SAFETY: the kernel reads `len` floats and adds to one, in blocks of 256.
    unsafe { kernels.sum_squares(&stream, config, &values, values.len(), &mut sum) }?;
    Ok(stream.download(&sum)?[0].sqrt())
}

fn main() -> Result<()> {
    let device = Runtime::open()?.device(0)?;
    println!("|(3, 4)| = {}", norm(&device, &[3.0, 4.0])?);
    Ok(())
}

#[test]
fn a_long_vector_has_its_length() -> std::result::Result<(), Box<dyn std::error::Error>> {
    let device = Runtime::with_driver(kfd_sim::SoftwareGpu::from_env()?)?.device(0)?;
    assert_eq!(norm(&device, &[2.0; 2500])?, 100.0);
    Ok(())
}
