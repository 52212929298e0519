//! Buffers that grow in place, on virtual memory.

use std::sync::atomic::{AtomicUsize, Ordering};

use bytemuck::Pod;

use super::buffer::{DeviceBuffer, Owned, size_of_elements};
use super::state::{BufferState, Source};
use crate::base::{Result, error};
use crate::device::Device;
use crate::memory::{Access, MAPPING_GRANULE, Placement};

/// A buffer grows by multiples of a GPU's large page, since each mapping costs several system calls.
const STEP: usize = 2 << 20;

/// An empty buffer with addresses for `capacity` elements.
pub(super) fn reserve_buffer<T>(device: &Device, capacity: usize) -> Result<DeviceBuffer<T>> {
    device.memory().check_sharing()?;
    let size = size_of_elements::<T>(capacity)?;
    let reserved = size.checked_next_multiple_of(MAPPING_GRANULE);
    let address = device
        .allocator()
        .reserve(reserved.unwrap_or(size), STEP, 0)?;
    let mapped = AtomicUsize::new(0);
    let state = BufferState::new(device, address, size, Source::Reservation { mapped }, false);
    Ok(DeviceBuffer(Owned::of(state, 0)))
}

impl<T: Pod> DeviceBuffer<T> {
    /// How many elements it can [`grow`](Self::grow) to. That is its length, unless
    /// [`Device::reserve`] made it.
    pub fn capacity(&self) -> usize {
        match self.0.state.source {
            Source::Reservation { .. } => self.0.state.size / size_of::<T>().max(1),
            Source::Allocation { .. } => self.len(),
        }
    }

    /// Makes it at least `len` elements long, up to its [`capacity`](Self::capacity). The new elements
    /// hold leftovers until they are written.
    ///
    /// Nothing moves and nothing waits, so kernels in flight and graphs go on using it.
    /// [`Device::reserve`] has an example.
    #[doc(alias("hipMemCreate", "hipMemMap", "hipMemSetAccess"))]
    pub fn grow(&mut self, len: usize) -> Result<()> {
        if len > self.capacity() {
            return Err(error!(
                InvalidValue,
                "the buffer cannot grow to {len} elements: its capacity is {}; \
                 make it with Device::reserve, and ask that for more",
                self.capacity()
            ));
        }
        let state = &self.0.state;
        if let Source::Reservation { mapped } = &state.source {
            let (old, room) = (
                mapped.load(Ordering::Relaxed),
                state.size.next_multiple_of(MAPPING_GRANULE),
            );
            let new = (len * size_of::<T>()).next_multiple_of(STEP).min(room);
            if new > old {
                map_new_memory(&state.device, state.address + old as u64, new - old)?;
                mapped.store(new, Ordering::Relaxed);
            }
        }
        self.0.len = self.0.len.max(len);
        Ok(())
    }
}

fn map_new_memory(device: &Device, address: u64, size: usize) -> Result<()> {
    let memory = device.memory();
    memory.map(
        address,
        size,
        &memory.create_physical(Placement::Device, size, 0)?,
    )?;
    (memory.set_access(address, size, Access::ReadWrite)).inspect_err(|_| {
        // SAFETY: the range is past the buffer's end, so no work uses it.
        let _ = unsafe { device.allocator().unmap(address, size) };
    })
}
