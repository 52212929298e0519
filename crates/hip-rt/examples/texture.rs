//! Halves an image with the texture unit's linear filter.

mod common;

use hip_rt::{ArrayShape, Channel, Filter, Format, LaunchConfig, Sampling, Texels, View};

fn main() -> common::Result<()> {
    let device = common::runtime(1)?.device(0)?;
    let stream = device.default_stream();
    let image = device.allocate_array(Format::new(Channel::F32, 1)?, ArrayShape::Plane(4, 4))?;
    let texels: [f32; 16] = std::array::from_fn(|at| at as f32);
    stream.write_array(&image, &texels)?;

    let sampling = Sampling {
        filter: Filter::Linear,
        ..Sampling::default()
    };
    let texture = device.create_texture(&Texels::Array(image, View::default()), &sampling)?;
    let halve = device.load_module(common::KERNELS)?.function("halve")?;
    let mut half = device.allocate::<f32>(4)?;
    // SAFETY: the kernel reads a texture of floats, and each of 2 × 2 work-items writes one.
    unsafe {
        stream.launch(
            &halve,
            LaunchConfig::new(1, (2, 2)),
            &[&texture.handle(), &mut half],
        )
    }?;

    let means = stream.download(&half)?;
    assert_eq!(means, [2.5, 4.5, 10.5, 12.5]);
    println!("the mean of each four texels: {means:?}");
    Ok(())
}
