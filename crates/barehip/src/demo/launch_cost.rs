//! What a launch costs the thread that makes it.

use std::time::Instant;

use anyhow::Result;
use hip_rt::{LaunchConfig, Module, StreamKind};

const BATCH: u32 = 256;
const BATCHES: usize = 200;
/// Enough to pass once over the ring, so that none of its pages is still untouched.
const WARM_UP_BATCHES: usize = 64;

/// Measures launches on the module's device, which `device` describes.
pub(super) fn print(module: &Module, device: &str) -> Result<()> {
    let stream = module.device().create_stream(StreamKind::NonBlocking);
    let out = module.device().allocate::<u32>(1)?;
    let kernel = module.function("store_sum")?;
    let mut costs = Vec::new();
    for _ in 0..WARM_UP_BATCHES + BATCHES {
        let start = Instant::now();
        for i in 0..BATCH {
            // SAFETY: the kernel writes one word to `out`.
            unsafe { stream.launch(&kernel, LaunchConfig::new(1, 1), &[&out, &i, &2u32, &3u32]) }?;
        }
        costs.push((start.elapsed() / BATCH).as_nanos());
        stream.synchronize()?;
    }
    let costs = &mut costs[WARM_UP_BATCHES..];
    costs.sort_unstable();

    let [low, median, high] = [10, 50, 90].map(|percent| costs[BATCHES * percent / 100]);
    println!(
        "\nLaunch cost: {median} ns on the host (10th to 90th percentile: {low} to {high} ns)"
    );
    println!(
        "  This is the time in hip-rt's launch call, with 4 arguments, up to and including the doorbell:"
    );
    println!(
        "  the median of {BATCHES} warm batches of {BATCH}, leaving out the wait after each batch."
    );
    println!("  The device was {device}.");
    if cfg!(debug_assertions) {
        println!("  This is a debug build: use --release for a figure that means something.");
    }
    Ok(())
}
