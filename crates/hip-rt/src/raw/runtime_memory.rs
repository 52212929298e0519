//! Finding, freeing and mapping memory by its address, on whichever device.

use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use easy_ext::ext;

use crate::base::{Result, error};
use crate::device::Runtime;
use crate::graph::GraphAllocation;
use crate::memory::{Access, Advice, Advised, Allocation, Processor};
use crate::resource::{MemoryPool, PhysicalMemory};

/// Finding, freeing and mapping memory by address.
#[ext(RuntimeMemoryExt)]
impl Runtime {
    /// The live allocation that `address` lies in. A module is one, as is each variable that was
    /// looked up.
    #[inline]
    #[doc(alias("hipPointerGetAttributes", "hipMemGetAddressRange"))]
    pub fn allocation_at(&self, address: u64) -> Result<Option<Allocation>> {
        self.0.allocator.allocation_at(address)
    }

    /// Sets [`Allocation::is_synchronous`] of the allocation that `address` lies in.
    pub fn set_synchronous_raw(&self, address: u64, is_synchronous: bool) -> Result<()> {
        self.0.allocator.set_synchronous(address, is_synchronous)
    }

    /// Frees memory as `hipFree` does: it first waits for the memory's device.
    ///
    /// # Safety
    ///
    /// The caller owns the allocation, and the host does not touch it again.
    #[inline]
    #[doc(alias("hipFree", "hipHostFree"))]
    pub unsafe fn free_raw(&self, address: u64) -> Result<()> {
        // SAFETY: the caller owns the allocation, and the host does not touch it again.
        unsafe { self.0.allocator.free(address) }
    }

    /// As [`free_raw`](Self::free_raw), without waiting. Work that was submitted since the allocation may go
    /// on using the memory.
    ///
    /// # Safety
    ///
    /// As for `free_raw`.
    pub unsafe fn free_later_raw(&self, address: u64) -> Result<()> {
        // SAFETY: the caller owns the allocation, and the host does not touch it again.
        unsafe { self.0.allocator.free_later(address) }
    }

    /// Gives advice on the pages around a range. It has an effect on managed memory, and on the
    /// program's own if [kernels reach that](crate::Properties::reaches_pageable_memory).
    #[doc(alias = "hipMemAdvise")]
    pub fn advise_raw(&self, address: u64, size: usize, advice: Advice) -> Result<()> {
        if let Advice::PreferredPlace(Some(place)) | Advice::UsedBy(place, _) = advice {
            check_processor(self, place)?;
        }
        self.0.allocator.advise(address, size, advice)
    }

    /// What holds for all the pages around a range of one allocation.
    #[doc(alias = "hipMemRangeGetAttribute")]
    pub fn advised_raw(&self, address: u64, size: usize) -> Result<Advised> {
        self.0.allocator.advised(address, size)
    }

    /// As [`free_raw`](Self::free_raw), for imported memory only. It waits for the work that can
    /// reach the memory, unless that stands still.
    ///
    /// # Safety
    ///
    /// As for `free_raw`.
    #[doc(alias = "hipIpcCloseMemHandle")]
    pub unsafe fn close_raw(&self, address: u64) -> Result<()> {
        // SAFETY: the caller owns the allocation, and the host does not touch it again.
        unsafe { self.0.allocator.close(address) }
    }

    /// A dma-buf whose first `size` bytes are the device memory at `address`. A descriptor has no
    /// offset, so the address must be where a buffer of the driver's starts.
    pub fn export_raw(&self, address: u64, size: u64) -> Result<OwnedFd> {
        self.0.allocator.export(address, size)
    }

    /// Undoes the [`Device::register_raw`](crate::raw::DeviceMemoryExt::register_raw) at `address`, after the work that can reach it.
    #[doc(alias = "hipHostUnregister")]
    pub fn unregister_raw(&self, address: u64) -> Result<()> {
        self.0.allocator.unregister(address)
    }

    /// Reserves `size` bytes of addresses, a multiple of [`MAPPING_GRANULE`](crate::raw::MAPPING_GRANULE). They start at a
    /// multiple of `alignment`, which is zero or a power of two, and at `wish` if that is free.
    #[doc(alias = "hipMemAddressReserve")]
    pub fn reserve_raw(&self, size: usize, alignment: usize, wish: u64) -> Result<u64> {
        self.0.allocator.reserve(size, alignment, wish)
    }

    /// Undoes [`reserve_raw`](Self::reserve_raw), once nothing is mapped there.
    #[doc(alias = "hipMemAddressFree")]
    pub fn unreserve_raw(&self, address: u64, size: usize) -> Result<()> {
        self.0.allocator.unreserve(address, size)
    }

    /// Maps all of `memory` at a reserved address. No device has access until it is
    /// [given](crate::raw::DeviceMemoryExt::set_access_raw). Adjacent mappings count as one [`Allocation`].
    #[doc(alias = "hipMemMap")]
    pub fn map_raw(&self, address: u64, memory: &PhysicalMemory) -> Result<()> {
        self.map_start_raw(address, memory.size(), memory)
    }

    /// As [`map_raw`](Self::map_raw), for only the first `size` bytes, which are whole pages.
    pub fn map_start_raw(&self, address: u64, size: usize, memory: &PhysicalMemory) -> Result<()> {
        if !Arc::ptr_eq(&self.0, &memory.device.runtime.0) {
            return Err(error!(
                InvalidDevice,
                "the memory belongs to another runtime"
            ));
        }
        memory.device.memory().map(address, size, &memory.pages)
    }

    /// Sets what the host may do with a range of whole mappings. Device memory needs a large BAR.
    #[doc(alias = "hipMemSetAccess")]
    pub fn set_host_access_raw(&self, address: u64, size: usize, access: Access) -> Result<()> {
        self.0.allocator.set_host_access(address, size, access)
    }

    /// Undoes the whole mappings that make up a range, after the work that can reach them.
    ///
    /// # Safety
    ///
    /// No later work uses the range, until something is mapped there again.
    #[doc(alias = "hipMemUnmap")]
    pub unsafe fn unmap_raw(&self, address: u64, size: usize) -> Result<()> {
        // SAFETY: no later work uses the range until it is mapped again.
        unsafe { self.0.allocator.unmap(address, size) }
    }

    /// The addresses and the memory of the one mapping that `address` lies in.
    #[doc(alias = "hipMemRetainAllocationHandle")]
    pub fn mapping_at(&self, address: u64) -> Result<Option<(Range<u64>, PhysicalMemory)>> {
        let mapping = self.0.allocator.mapping_at(address)?;
        Ok(mapping.map(|(range, pages)| (range, PhysicalMemory::of(self, pages))))
    }

    /// The pool of the allocation that `address` lies in, if it came from one.
    pub fn pool_at(&self, address: u64) -> Result<Option<MemoryPool>> {
        let state = self.0.allocator.pool_at(address)?;
        Ok(state.map(|state| MemoryPool::of(&self.known_device(state.device), state)))
    }

    /// The memory that a graph's node allocates at `address`.
    pub fn graph_allocation_at(&self, address: u64) -> Result<GraphAllocation> {
        GraphAllocation::at(self, address)
    }
}

pub(super) fn check_processor(runtime: &Runtime, processor: Processor) -> Result<()> {
    match processor {
        Processor::Device(ordinal) => runtime.device(ordinal).map(drop),
        Processor::Host => Ok(()),
    }
}
