//! Two streams work on the halves of one buffer, and `async` code awaits them.

mod common;

use hip_rt::{DeviceViewMut, Function, LaunchConfig, Stream, StreamKind, Transfer};

const HALF: usize = 2048;

/// Starts to double `part`, and to copy the result to the host.
fn double(
    stream: &Stream,
    add: &Function,
    part: DeviceViewMut<'_, f32>,
) -> hip_rt::Result<Transfer<f32>> {
    let (count, config) = (part.len(), LaunchConfig::for_elements(part.len()));
    // SAFETY: each work-item reads and writes only its own float, within `count`.
    unsafe { stream.launch(add, config, &[&part, &part, &part, &count]) }?;
    stream.read_pinned(&part, stream.device().allocate_pinned(count)?)
}

async fn run() -> common::Result<()> {
    let device = common::runtime(1)?.device(0)?;
    let add = device.load_module(common::KERNELS)?.function("add")?;
    let [left, right] = [(); 2].map(|()| device.create_stream(StreamKind::NonBlocking));

    let mut numbers = device.allocate::<f32>(2 * HALF)?;
    let (mut front, mut back) = numbers.view_mut().split_at(HALF)?;
    left.fill(&mut front, 1.0)?;
    right.fill(&mut back, 10.0)?;
    // Both are in flight before either is awaited.
    let (front, back) = (double(&left, &add, front)?, double(&right, &add, back)?);
    assert_eq!(*front.await?, [2.0; HALF]);
    assert_eq!(*back.await?, [20.0; HALF]);

    left.clear(numbers.slice_mut(HALF..=HALF)?)?;
    left.finished().await?;
    let middle = right.download(numbers.slice(HALF - 1..HALF + 2)?)?;
    assert_eq!(middle, [2.0, 0.0, 20.0]);
    println!("where the halves meet: {middle:?}");
    Ok(())
}

fn main() -> common::Result<()> {
    // Any executor will do.
    pollster::block_on(run())
}
