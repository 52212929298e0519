//! The host memory that is locked. Locks may overlap, and are undone by their start alone.

use std::collections::BTreeMap;
use std::ptr::NonNull;
use std::sync::Arc;

use hip_rt::Device;
use hip_rt::raw::hsa::{self, LockedPages};
use parking_lot::Mutex;

use super::memory::around;
use crate::failure::{Result, failure};

#[derive(Clone)]
pub(crate) struct Lock {
    pub(crate) start: u64,
    pub(crate) size: u64,
    pub(crate) device_address: u64,
    /// Its `hsa_amd_memory_pool_global_flag_t`.
    pub(crate) global_flags: u32,
    /// The runtime's own allocations need none.
    _pages: Option<Arc<LockedPages>>,
}

/// By their start, how many locks are not undone, and each different one. An unlock does not say which of
/// them it means, so all stay until the last.
#[derive(Default)]
pub(crate) struct Locks(Mutex<BTreeMap<u64, (usize, Vec<Lock>)>>);

impl Locks {
    /// Returns the memory's address in kernels.
    ///
    /// # Safety
    ///
    /// The memory stays mapped until it is unlocked.
    pub(crate) unsafe fn lock(
        &self,
        device: &Device,
        (memory, size): (NonNull<u8>, usize),
        global_flags: u32,
        is_uncached: bool,
    ) -> Result<u64> {
        let (start, bytes) = (memory.addr().get() as u64, size as u64);
        if let Some((count, locks)) = self.0.lock().get_mut(&start)
            && let Some(same) = (locks.iter())
                .find(|it| (it.size, it.global_flags) == (bytes, global_flags) && !is_uncached)
        {
            *count += 1;
            return Ok(same.device_address);
        }
        // HIP's registration may end before this lock does, so it cannot stand in.
        let known = around(start, bytes).ok();
        let pages =
            match known.filter(|it| it.allocation.kind != hip_rt::raw::MemoryKind::Registered) {
                Some(_) => None,
                // SAFETY: the caller keeps the memory mapped.
                None => Some(Arc::new(unsafe {
                    hsa::lock(device, memory, size, is_uncached)
                }?)),
            };
        let device_address = pages.as_ref().map_or(start, |it| it.device_address());
        let mut all = self.0.lock();
        let (count, locks) = all.entry(start).or_default();
        *count += 1;
        locks.push(Lock {
            start,
            size: bytes,
            device_address,
            global_flags,
            _pages: pages,
        });
        Ok(device_address)
    }

    pub(crate) fn unlock(&self, start: u64) -> Result {
        let mut all = self.0.lock();
        let Some((count, _)) = all.get_mut(&start) else {
            return Err(failure!(
                INVALID_ARGUMENT,
                "{start:#x} is not the start of locked memory"
            ));
        };
        *count -= 1;
        let ended = (*count == 0).then(|| all.remove(&start));
        drop(all);
        drop(ended);
        Ok(())
    }

    /// The lock that holds the host's `address`: of several, the latest that starts nearest to it.
    pub(crate) fn around(&self, address: u64) -> Option<Lock> {
        let all = self.0.lock();
        let mut below =
            (all.range(..=address).rev()).flat_map(|(_, (_, locks))| locks.iter().rev());
        below.find(|lock| address - lock.start < lock.size).cloned()
    }

    pub(super) fn clear(&self) {
        let ended = std::mem::take(&mut *self.0.lock());
        drop(ended);
    }
}
