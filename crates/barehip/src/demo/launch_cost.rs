//! What a launch costs the thread that makes it.

use std::time::Instant;

use anyhow::Result;
use hip_rt::{LaunchConfig, Module, StreamKind};

const BATCH: u32 = 256;
const BATCHES: usize = 200;
/// Enough to pass once over the ring, so that none of its pages is still untouched.
const WARM_UP_BATCHES: usize = 64;

/// The 10th, 50th and 90th percentile of a launch's nanoseconds.
pub(super) fn measure(module: &Module) -> Result<[u64; 3]> {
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

    Ok([10, 50, 90].map(|percent| costs[BATCHES * percent / 100] as u64))
}

pub(super) fn describe([low, median, high]: [u64; 3], device: &str) -> String {
    let caveat = match cfg!(debug_assertions) {
        true => "\n  This is a debug build: use --release for a figure that means something.",
        false => "",
    };
    format!(
        "\nLaunch cost: {median} ns on the host (10th to 90th percentile: {low} to {high} ns)\n  \
         This is the time in hip-rt's launch call, with 4 arguments, up to and including the doorbell:\n  \
         the median of {BATCHES} warm batches of {BATCH}, leaving out the wait after each batch.\n  \
         The device was {device}.{caveat}"
    )
}
