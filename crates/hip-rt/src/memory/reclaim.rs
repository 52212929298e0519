//! Getting memory back once the work that used it has finished.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use super::{Heap, Placement};
use crate::lanes::Fence;
use crate::{Device, Result, Runtime};

/// Owners of memory that are kept until a fence is passed, oldest first.
#[derive(Default)]
pub(super) struct Retired {
    owners: Mutex<VecDeque<(Fence, Box<dyn Send>)>>,
    /// Changes under the lock. Relaxed, since a stale value only puts a drop off.
    is_any: AtomicBool,
}

impl Retired {
    #[cold]
    fn drop_finished(&self) {
        let mut owners = self.owners.lock();
        let passed = std::iter::from_fn(|| owners.pop_front_if(|(fence, _)| fence.has_passed()));
        let finished = Vec::from_iter(passed);
        self.is_any.store(!owners.is_empty(), Ordering::Relaxed);
        drop(owners);
        drop(finished);
    }
}

impl Runtime {
    /// Drops `owner` once `in_flight` is passed.
    pub(crate) fn retire(&self, owner: impl Send + 'static, in_flight: Fence) {
        if !in_flight.has_passed() {
            let retired = &self.0.memory.retired;
            let owner = Box::new(owner);
            retired.owners.lock().push_back((in_flight, owner));
            retired.drop_finished();
        }
    }
}

impl Device {
    /// Takes back what was freed behind work that is now known to have finished, and brings pools
    /// down to their thresholds. Every wait of the host's ends with it, so it locks nothing unless
    /// there is something to do.
    pub(crate) fn reclaim_memory(&self) {
        self.release_from_pools();
        self.state.heaps().for_each(Heap::reclaim);
        self.runtime.host_heaps().for_each(Heap::reclaim);
        let retired = &self.runtime.0.memory.retired;
        if retired.is_any.load(Ordering::Relaxed) {
            retired.drop_finished();
        }
    }

    /// Bytes of device memory that the runtime holds, and would use for any new allocation.
    pub(crate) fn unused_memory(&self) -> u64 {
        self.reclaim_memory();
        self.state.heaps().map(Heap::unused_bytes).sum()
    }

    /// Gives the driver all unused memory that `placement` competes for. It waits for the work
    /// that holds pools' memory back.
    #[cold]
    pub(super) fn make_room(&self, placement: Placement) -> Result<()> {
        if placement.is_on_host() {
            self.runtime.host_heaps().for_each(Heap::trim);
        } else {
            self.drain_pools()?;
            self.state.heaps().for_each(Heap::trim);
        }
        Ok(())
    }
}
