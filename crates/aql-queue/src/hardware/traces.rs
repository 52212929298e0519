//! Where indirect buffers say which kernels they run, since the ring shows only their vendor packets.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use kfd_ioctl::{Buffer, GpuAddress, PAGE_SIZE};

use super::Health;
use crate::pm4::TRACED_KERNELS;
use crate::{Error, Result};

const TRACE_BYTES: usize = TRACED_KERNELS * size_of::<u64>();
/// A trace can be dropped while its last buffer runs, so this many others are given out before it.
const RESTING: usize = 32;

/// Host memory in which one buffer at a time keeps the descriptors of its running kernels.
pub struct Trace {
    address: GpuAddress,
    health: Arc<Health>,
}

/// All traces of a GPU. Their pages stay, so a late write does no harm.
#[derive(Default)]
pub(super) struct Traces {
    pages: Vec<Buffer>,
    free: VecDeque<GpuAddress>,
}

impl Traces {
    fn words(&self) -> impl Iterator<Item = &AtomicU64> {
        let starts = self.pages.iter().filter_map(Buffer::host);
        // SAFETY: each page is aligned, starts as zeros and lives with `self`.
        starts.flat_map(|it| unsafe { it.cast::<[AtomicU64; PAGE_SIZE / 8]>().as_ref() })
    }

    /// Call this only when no buffer runs.
    pub(super) fn clear(&self) {
        // Relaxed: the next packet publishes this.
        self.words().for_each(|it| it.store(0, Ordering::Relaxed));
    }
}

impl Health {
    /// A trace for buffers that never run at the same time.
    pub fn new_trace(self: &Arc<Self>) -> Result<Trace> {
        self.check()?;
        loop {
            let mut traces = self.traces.lock();
            if traces.free.len() > RESTING
                && let Some(address) = traces.free.pop_front()
            {
                let health = self.clone();
                return Ok(Trace { address, health });
            }
            // A shortage asks the queues, which may find a fault and read the traces.
            drop(traces);
            let (page, _) = super::host_buffer(&self.gpu, PAGE_SIZE)?;
            let offsets = (0..PAGE_SIZE as u64).step_by(TRACE_BYTES);
            let mut traces = self.traces.lock();
            for offset in offsets {
                traces.free.push_front(GpuAddress(page.address() + offset));
            }
            traces.pages.push(page);
        }
    }

    /// The descriptors of the kernels that indirect buffers are running on the GPU.
    pub fn traced_kernels(&self) -> Vec<u64> {
        let traces = self.traces.lock();
        // Relaxed: each word stands alone.
        let words = traces.words().map(|it| it.load(Ordering::Relaxed));
        words.filter(|&kernel| kernel != 0).collect()
    }
}

impl Trace {
    /// Where the buffers write.
    pub fn address(&self) -> GpuAddress {
        self.address
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        // A forked child may have inherited the lock from a thread that it does not have.
        if !matches!(self.health.check(), Err(Error::Forked)) {
            self.health.traces.lock().free.push_back(self.address);
        }
    }
}
