//! The demo's matrix product and reduction.

use anyhow::Result;
use hip_rt::{LaunchConfig, Module};

use super::{TILE, compare};

pub(super) fn matrix_product(module: &Module) -> Result<String> {
    const SIDE: u32 = 256;
    const N: usize = SIDE as usize;
    let mut random = fastrand::Rng::with_seed(1);
    let [a, b] = [(); 2].map(|()| (0..N * N).map(|_| random.f32() - 0.5).collect::<Vec<_>>());

    let stream = module.device().default_stream();
    let (gpu_a, gpu_b) = (stream.upload(&a)?, stream.upload(&b)?);
    let product = module.device().allocate::<f32>(N * N)?;
    let kernel = module.function("matrix_product")?;
    let config = LaunchConfig::new((SIDE / TILE, SIDE / TILE), (TILE, TILE));
    // SAFETY: the kernel touches SIDE * SIDE floats of each buffer.
    unsafe { stream.launch(&kernel, config, &[&gpu_a, &gpu_b, &product, &SIDE]) }?;

    // The kernel adds in this same order, so the floats agree to the last bit.
    let element = |i: usize| (0..N).fold(0.0, |sum, k| sum + a[i / N * N + k] * b[k * N + i % N]);
    compare(&stream.download(&product)?, element)?;
    Ok(format!("{SIDE} x {SIDE} floats, in {TILE} x {TILE} tiles"))
}

pub(super) fn reduction(module: &Module) -> Result<String> {
    const COUNT: u32 = 1_000_000;
    const BLOCKS: u32 = 64;
    const BLOCK: u32 = 256;
    let mut random = fastrand::Rng::with_seed(2);
    let values: Vec<u32> = (0..COUNT).map(|_| random.u32(..)).collect();

    let stream = module.device().default_stream();
    let (gpu_values, total) = (stream.upload(&values)?, stream.upload(&[0u64])?);
    let kernel = module.function("sum")?;
    let config = LaunchConfig::new(BLOCKS, BLOCK);
    // SAFETY: the kernel reads COUNT values and adds to one total.
    unsafe {
        stream.launch(
            &kernel,
            config,
            &[&gpu_values, &COUNT, &(BLOCKS * BLOCK), &total],
        )
    }?;

    let total = stream.download(&total)?;
    compare(&total, |_| values.iter().copied().map(u64::from).sum())?;
    Ok(format!("{COUNT} integers add up to {}", total[0]))
}
