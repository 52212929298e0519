//! Bytes that replays read from the GPU's memory, and that the host may have to change between them.
//!
//! They are rewritten only once a marker has followed the last replay that read them. A marker
//! invalidates the GPU's data caches, and no other work reads their heap, so no cache can hold the old
//! bytes, and a change needs no packet of its own.

use std::ops::Range;

use kfd_ioctl::GpuAddress;

use super::InFlight;
use crate::base::Result;
use crate::device::Device;
use crate::kernel::copy_argument;
use crate::memory::{Fragment, Heap};

/// Its owner must [`release`](Self::release) it.
#[derive(Default)]
pub(super) struct Resident {
    /// With its size, if there is any yet.
    memory: Option<(Fragment, usize)>,
    /// How many replays came before that memory.
    since: u64,
}

/// It is device memory if the host can write there.
fn heap(device: &Device) -> &Heap {
    match device.state.code.flush() {
        Some(_) => device.memory().graph_argument_heap(),
        None => device.memory().host_heap(),
    }
}

impl Resident {
    #[inline]
    pub(super) fn address(&self) -> Option<GpuAddress> {
        self.memory.map(|(fragment, _)| fragment.address)
    }

    /// Makes it a copy of the `size` bytes that `bytes_at` gives for its address, from which it differs only
    /// within the `changes`. If the latest replay may still read it, or it is too small, it moves first.
    pub(super) fn upload<'a>(
        &mut self,
        (device, in_flight): (&Device, &InFlight),
        size: usize,
        changes: &[Range<usize>],
        bytes_at: impl FnOnce(GpuAddress) -> &'a [u8],
    ) -> Result<()> {
        if self.memory.is_some_and(|(_, room)| room < size) || in_flight.may_read(self.since) {
            self.release(device, in_flight);
        }
        let all = 0..size;
        let (address, changes) = match self.address() {
            Some(known) => (known, changes),
            None => {
                let new = heap(device).allocate(size as u64)?;
                (self.memory, self.since) = (Some((new, size)), in_flight.count());
                (new.address, std::slice::from_ref(&all))
            }
        };
        let bytes = &bytes_at(address)[..size];
        for change in changes {
            let (source, target) = (&bytes[change.clone()], address + change.start as u64);
            // SAFETY: the host has the fragment mapped, it has `size` bytes, and no replay reads it.
            unsafe { copy_argument(target.as_ptr(), source.as_ptr(), source.len()) };
        }
        if let Some((flush, &first)) = device.state.code.flush().zip(bytes.first()) {
            // SAFETY: the host has the fragment mapped, and nothing else writes it.
            unsafe { flush.flush(address.as_ptr(), first) };
        }
        Ok(())
    }

    /// Frees the memory, behind the latest replay and no other work.
    pub(super) fn release(&mut self, device: &Device, in_flight: &InFlight) {
        if let Some((fragment, _)) = self.memory.take()
            && !device.runtime.0.context.is_forked()
        {
            heap(device).free(fragment, in_flight.supersede());
        }
    }
}
