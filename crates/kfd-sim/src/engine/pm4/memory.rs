//! The command processor's own accesses to memory. From gfx12 on they go past L2, as RADV and IREE know.

use std::sync::atomic::Ordering::SeqCst;

use super::command::{Target, Wait};
use crate::engine::packet::{compares, pair};
use crate::engine::queue::Pass;
use crate::engine::queue_state::QueueFailure;
use crate::memory::{CachedView, Intent, Ranges, halves};

pub(super) fn uses_l2(pass: &Pass) -> bool {
    pass.gpu.chip.major() < 12
}

pub(super) fn clock(pass: &Pass) -> [u32; 2] {
    halves(pass.gpu.ticks())
}

/// Reads through L2, which may hold an old copy.
pub(super) fn read_cached(
    pass: &Pass,
    address: u64,
    count: usize,
    intent: Intent,
) -> Result<Vec<u32>, QueueFailure> {
    let mut words = vec![[0; 4]; count];
    <CachedView>::new(&pass.gpu.space()).read(address, words.as_flattened_mut(), intent)?;
    Ok(words.into_iter().map(u32::from_le_bytes).collect())
}

/// The newest contents that the processor can see.
pub(super) fn read(pass: &Pass, address: u64, count: usize) -> Result<Vec<u32>, QueueFailure> {
    let (space, bytes) = (pass.gpu.space(), 4 * count as u64);
    let window = space.window(address, bytes, Intent::Read)?;
    if uses_l2(pass) && space.first_dirty(address..address + bytes).is_some() {
        drop(space);
        return read_cached(pass, address, count, Intent::Read);
    }
    let bytes = window.to_vec();
    let words = bytes.as_chunks().0.iter();
    Ok(words.map(|&word| u32::from_le_bytes(word)).collect())
}

pub(super) fn is_over(pass: &Pass, wait: &Wait) -> Result<bool, QueueFailure> {
    let words = read(pass, wait.address, wait.words)?;
    let value = pair(words[0], words.get(1).copied().unwrap_or(0));
    Ok(compares(wait.function, value & wait.mask, wait.reference))
}

pub(super) fn write(pass: &Pass, target: Target, words: &[u32]) -> Result<(), QueueFailure> {
    let (space, address, bytes) = (pass.gpu.space(), target.address, 4 * words.len() as u64);
    let window = space.window(address, bytes, Intent::Write)?;
    pass.machine.note_written(&space, address, bytes, None);
    if pass.checks_caches() {
        let written = std::iter::once(address..address + bytes);
        space.note_logged_stores(&Ranges::from_iter(written));
    }
    if target.is_in_l2 && uses_l2(pass) && pass.gpu.executes {
        let bytes = Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));
        <CachedView>::new(&space).write(address, &bytes)?;
    } else if let (&[low, high], 0) = (words, address % 8) {
        window.u64(0).store(pair(low, high), SeqCst);
    } else {
        for (offset, &word) in (0..).step_by(4).zip(words) {
            window.u32(offset).store(word, SeqCst);
        }
    }
    Ok(())
}
