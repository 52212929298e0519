//! Each GPU adds a part of two vectors, and the first gathers the parts with peer copies.

mod common;

use hip_rt::{LaunchConfig, StreamKind};

const PART: usize = 1000;

fn main() -> common::Result<()> {
    let runtime = common::runtime(3)?;
    let count = runtime.devices().len();
    let a = Vec::from_iter((0..count * PART).map(|at| at as f32));
    let gather = runtime.device(0)?.create_stream(StreamKind::NonBlocking);
    let mut whole = gather.device().allocate::<f32>(a.len())?;

    for (device, own) in runtime.devices().zip(a.chunks(PART)) {
        let add = device.load_module(common::KERNELS)?.function("add")?;
        let stream = device.create_stream(StreamKind::NonBlocking);
        let (a, b) = (stream.upload(own)?, stream.upload(&[0.5f32; PART])?);
        let (mut sum, config) = (
            device.allocate::<f32>(PART)?,
            LaunchConfig::for_elements(PART),
        );
        // SAFETY: the kernel takes three arrays of floats, and stays within their common length.
        unsafe { stream.launch(&add, config, &[&a, &b, &mut sum, &PART]) }?;

        // The host does not wait: the buffer orders the copy behind the other GPU's kernel.
        let start = device.ordinal() * PART;
        gather.copy(whole.slice_mut(start..start + PART)?, &sum)?;
        // The buffers, stream and module are dropped here, and last until the GPUs are done.
    }

    let sums = gather.download(&whole)?;
    assert_eq!(sums, Vec::from_iter(a.iter().map(|a| a + 0.5)));
    println!("{count} GPUs added {} numbers", sums.len());
    Ok(())
}
