//! Allocating and freeing by bare address.

use std::ptr::NonNull;

use kfd_ioctl::{Buffer, PAGE_SIZE};

use super::{Allocation, Backing, Heap, MemoryKind};
use crate::error::error;
use crate::{Device, Result, Runtime};

impl Device {
    /// Allocates device memory, aligned to 256 bytes and holding leftovers. It lives until
    /// [`Runtime::free_raw`].
    pub fn allocate_raw(&self, size: usize) -> Result<u64> {
        self.allocate_from(MemoryKind::Device, size, 0)
    }

    /// As [`allocate_raw`](Self::allocate_raw), for pinned host memory. `tag` is kept with it.
    pub fn allocate_pinned_raw(&self, size: usize, tag: u32) -> Result<u64> {
        self.allocate_from(MemoryKind::Pinned, size, tag)
    }

    /// Waits for the device, and then frees all its device memory, as `hipDeviceReset` does.
    ///
    /// # Safety
    ///
    /// None of that memory is used again, and no [`DeviceBuffer`](crate::DeviceBuffer) holds any.
    pub unsafe fn free_all_raw(&self) -> Result<()> {
        self.synchronize()?;
        for address in self.runtime.0.registry.device_allocations(self.ordinal()) {
            self.runtime.release(address);
        }
        self.state.heap.trim();
        Ok(())
    }

    fn allocate_from(&self, kind: MemoryKind, size: usize, tag: u32) -> Result<u64> {
        self.runtime.0.context.check()?;
        let heap = self.runtime.heap_of(kind, self.ordinal());
        let piece = heap.allocate(size as u64)?;
        let allocation = self.describe(kind, piece.address, size as u64, tag);
        self.runtime
            .0
            .registry
            .insert(allocation, Backing::Heap(piece));
        Ok(piece.address)
    }

    pub(crate) fn describe(
        &self,
        kind: MemoryKind,
        address: u64,
        size: u64,
        tag: u32,
    ) -> Allocation {
        Allocation {
            kind,
            address,
            device_address: address,
            size,
            device: self.ordinal(),
            tag,
        }
    }

    /// Lets every device reach `size` bytes of the program's own memory, until
    /// [`Runtime::unregister_raw`]. Returns their address in kernels. `tag` is kept with them.
    /// As in ROCm, registrations may overlap.
    ///
    /// # Safety
    ///
    /// The memory stays mapped and writable until then.
    pub unsafe fn register_raw(&self, start: NonNull<u8>, size: usize, tag: u32) -> Result<u64> {
        let runtime = &self.runtime.0;
        runtime.context.check()?;
        let address = start.as_ptr().expose_provenance() as u64;
        let refuse = |why: &dyn std::fmt::Display| {
            error!(
                InvalidValue,
                "cannot register {size} bytes at {address:#x}: {why}"
            )
        };
        if size == 0 || address.checked_add(size as u64).is_none() {
            return Err(refuse(&"the range is empty, or wraps around"));
        }
        // SAFETY: the caller keeps the pages mapped.
        let mut pages = match unsafe { Buffer::from_user_pages(&self.state.gpu, start, size) } {
            Err(error) if !error.is_out_of_memory() => return Err(refuse(&error)),
            other => other?,
        };
        for gpu in runtime.context.gpus() {
            pages.share_with(gpu)?;
        }
        let allocation = Allocation {
            device_address: pages.address() + address % PAGE_SIZE as u64,
            ..self.describe(MemoryKind::Registered, address, size as u64, tag)
        };
        runtime.registry.register(allocation, pages);
        Ok(allocation.device_address)
    }
}

impl Runtime {
    /// The live allocation that `address` lies in. A module is one, as is each variable that was
    /// looked up.
    pub fn allocation_at(&self, address: u64) -> Result<Option<Allocation>> {
        // A forked child may have inherited the lock from a thread that it does not have.
        if self.0.context.is_forked() {
            self.0.context.check()?;
        }
        Ok(self.0.registry.find(address))
    }

    /// Frees device or pinned memory as `hipFree` does: it first waits for the memory's device.
    ///
    /// # Safety
    ///
    /// The caller owns the allocation, and the host does not touch it again.
    pub unsafe fn free_raw(&self, address: u64) -> Result<()> {
        let allocation = self.allocation_at(address)?;
        if let Some(allocation) = allocation.filter(|found| found.address == address) {
            self.device(allocation.device)?.synchronize()?;
        }
        // SAFETY: the caller's terms are the same.
        unsafe { self.free_later_raw(address) }
    }

    /// As [`free_raw`](Self::free_raw), without waiting. Work that is now in flight may go on using
    /// the memory, as with `hipFreeAsync`.
    ///
    /// # Safety
    ///
    /// As for `free_raw`.
    pub unsafe fn free_later_raw(&self, address: u64) -> Result<()> {
        self.0.context.check()?;
        self.release(address).then_some(()).ok_or_else(|| {
            error!(
                InvalidValue,
                "cannot free {address:#x}: it is not the start of a live allocation"
            )
        })
    }

    /// Frees memory without waiting. It is reused after all work that is now in flight.
    pub(crate) fn release(&self, address: u64) -> bool {
        if self.0.context.is_forked() {
            return false;
        }
        let Some((allocation, piece)) = self.0.registry.remove_piece(address) else {
            return false;
        };
        let heap = self.heap_of(allocation.kind, allocation.device);
        heap.free(piece, self.work_in_flight());
        true
    }

    /// Undoes [`Device::register_raw`], after waiting for all work in flight.
    pub fn unregister_raw(&self, address: u64) -> Result<()> {
        self.0.context.check()?;
        self.work_in_flight().wait()?;
        self.0
            .registry
            .unregister(address)
            .map(drop)
            .ok_or_else(|| {
                error!(
                    NotRegistered,
                    "{address:#x} is not the start of registered memory"
                )
            })
    }

    /// Whether `address` is in memory that the runtime holds, whether or not it is allocated.
    pub(crate) fn holds(&self, address: u64) -> bool {
        self.0.host_heap.contains(address)
            || self.0.devices.iter().any(|device| {
                let code = device.code.get();
                device.heap.contains(address)
                    || code.is_some_and(|code| code.heap.contains(address))
            })
    }

    fn heap_of(&self, kind: MemoryKind, device: usize) -> &Heap {
        match kind {
            MemoryKind::Device => &self.0.devices[device].heap,
            _ => &self.0.host_heap,
        }
    }
}

impl Device {
    /// Takes back what was freed behind work that is now known to have finished.
    pub(crate) fn reclaim_memory(&self) {
        self.state.heap.reclaim();
        self.runtime.0.host_heap.reclaim();
    }
}
