//! Captures two launches once, and replays them with one doorbell each time.

mod common;

use hip_rt::{LaunchConfig, StreamKind};

fn main() -> common::Result<()> {
    let device = common::runtime(1)?.device(0)?;
    let add = device.load_module(common::KERNELS)?.function("add")?;
    let stream = device.create_stream(StreamKind::NonBlocking);
    let (a, b) = (stream.upload(&[0.0f32])?, stream.upload(&[1.0f32])?);

    let config = LaunchConfig::new(1, 1);
    // SAFETY: the kernel touches one float of each buffer.
    let graph = stream.capture(|| unsafe {
        stream.launch(&add, config, &[&a, &b, &a, &1usize])?;
        stream.launch(&add, config, &[&a, &b, &b, &1usize])
    })?;
    assert_eq!(stream.download(&a)?, [0.0], "capturing runs nothing");

    let two_steps = graph.instantiate()?;
    for _ in 0..10 {
        // SAFETY: as above. The graph keeps both buffers alive.
        unsafe { stream.replay(&two_steps) }?;
    }
    assert_eq!(stream.download(&a)?, [6765.0]);
    println!(
        "the 20th Fibonacci number is 6765, by this graph:\n{}",
        graph.to_dot()
    );
    Ok(())
}
