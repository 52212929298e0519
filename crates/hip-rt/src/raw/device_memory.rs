//! Allocating, registering and importing memory on one device.

use std::os::fd::BorrowedFd;
use std::ptr::NonNull;

use easy_ext::ext;

use crate::base::{Pitched, Result, error};
use crate::device::Device;
use crate::memory::{Access, GraphMemoryUse, Placement, RegisterOptions};
use crate::resource::{PhysicalMemory, TEXTURE_ALIGNMENT};

/// A device's memory, by address.
#[ext(DeviceMemoryExt)]
impl Device {
    /// Allocates device memory, aligned to 256 bytes and holding leftovers. It lives until
    /// [`Runtime::free_raw`](crate::raw::RuntimeMemoryExt::free_raw).
    #[inline]
    #[doc(alias = "hipMalloc")]
    pub fn allocate_raw(&self, size: usize) -> Result<u64> {
        self.allocate_in_raw(Placement::Device, size, 0)
    }

    /// As [`allocate_raw`](Self::allocate_raw), for rows that textures can read. No bytes have address 0.
    #[doc(alias = "hipMallocPitch")]
    pub fn allocate_rows_raw(&self, width: usize, rows: usize) -> Result<Pitched> {
        let pitch = width.checked_next_multiple_of(TEXTURE_ALIGNMENT);
        let pitch = pitch.ok_or_else(|| error!(InvalidValue, "a width of {width} has no pitch"))?;
        let address = match pitch.saturating_mul(rows) {
            0 => 0,
            size => self.allocate_raw(size)?,
        };
        Ok(Pitched { address, pitch })
    }

    /// As [`allocate_raw`](Self::allocate_raw), for pinned host memory. `tag` is kept with it.
    #[doc(alias = "hipHostMalloc")]
    pub fn allocate_pinned_raw(&self, size: usize, tag: u32) -> Result<u64> {
        self.allocate_in_raw(Placement::Pinned, size, tag)
    }

    /// As [`allocate_raw`](Self::allocate_raw), for any kind of memory. Host memory starts on a
    /// page, and holds zeros. `tag` is kept with it.
    #[inline]
    pub fn allocate_in_raw(&self, placement: Placement, size: usize, tag: u32) -> Result<u64> {
        self.memory().allocate(placement, size, tag)
    }

    /// Makes `size` bytes at `offset` in a dma-buf an allocation of this device's, until it is freed.
    #[doc(alias = "hipImportExternalMemory")]
    pub fn import_raw(&self, dma_buf: BorrowedFd<'_>, offset: u64, size: u64) -> Result<u64> {
        self.memory().import(dma_buf, offset, size, ())
    }

    /// Lets every device reach `size` bytes of the program's own memory, until
    /// [`Runtime::unregister_raw`](crate::raw::RuntimeMemoryExt::unregister_raw). Returns their address in kernels, which is the host's unless
    /// the driver refuses that. `tag` is kept with them.
    ///
    /// # Safety
    ///
    /// The memory stays mapped and writable until then.
    #[doc(alias = "hipHostRegister")]
    pub unsafe fn register_raw(&self, start: NonNull<u8>, size: usize, tag: u32) -> Result<u64> {
        // SAFETY: the caller keeps the memory mapped until it is unregistered.
        unsafe {
            self.memory()
                .register(start, size, tag, RegisterOptions::default())
        }
    }

    /// As [`register_raw`](Self::register_raw), with options.
    ///
    /// # Safety
    ///
    /// The memory stays mapped until it is unregistered, and writable unless it is only read.
    pub unsafe fn register_with_raw(
        &self,
        start: NonNull<u8>,
        size: usize,
        tag: u32,
        options: RegisterOptions,
    ) -> Result<u64> {
        // SAFETY: the caller keeps the memory mapped until it is unregistered.
        unsafe { self.memory().register(start, size, tag, options) }
    }

    /// Sets what this device may do with a range of whole mappings. Unless that only gives access
    /// where there was none, it waits for the device's work that can reach them.
    #[doc(alias = "hipMemSetAccess")]
    pub fn set_access_raw(&self, address: u64, size: usize, access: Access) -> Result<()> {
        self.memory().set_access(address, size, access)
    }

    /// What this device may do with the mapping that `address` lies in.
    #[doc(alias = "hipMemGetAccess")]
    pub fn access_raw(&self, address: u64) -> Result<Access> {
        self.memory().access(address)
    }

    /// Allocates `size` bytes of device or pinned memory, a multiple of
    /// [`MAPPING_GRANULE`](super::MAPPING_GRANULE), to be mapped with
    /// [`Runtime::map_raw`](crate::raw::RuntimeMemoryExt::map_raw). `tag` is kept with it.
    #[doc(alias = "hipMemCreate")]
    pub fn create_physical(
        &self,
        placement: Placement,
        size: usize,
        tag: u32,
    ) -> Result<PhysicalMemory> {
        let pages = self.memory().create_physical(placement, size, tag)?;
        Ok(PhysicalMemory::of(self.runtime(), pages))
    }

    /// The memory behind a dma-buf. It counts as this device's if the runtime does not have the GPU
    /// that holds it. `tag` is kept with it.
    #[doc(alias = "hipMemImportFromShareableHandle")]
    pub fn import_physical(&self, dma_buf: BorrowedFd<'_>, tag: u32) -> Result<PhysicalMemory> {
        let pages = self.memory().import_physical(dma_buf, tag)?;
        Ok(PhysicalMemory::of(self.runtime(), pages))
    }

    /// How much of its memory graphs have.
    #[doc(alias = "hipDeviceGetGraphMemAttribute")]
    pub fn graph_memory(&self) -> GraphMemoryUse {
        self.memory().graph_memory()
    }

    /// Gives the driver back graphs' memory that is neither allocated nor used by a replay in flight.
    #[doc(alias = "hipDeviceGraphMemTrim")]
    pub fn trim_graph_memory(&self) -> Result<()> {
        self.runtime.0.context.check()?;
        self.memory().trim_graph_memory();
        self.memory().heap().trim();
        Ok(())
    }

    /// Starts [`GraphMemoryUse::peak_used`] again from zero.
    pub fn reset_peak_graph_use(&self) {
        self.memory()
            .change_graph_peaks(|usage| usage.peak_used = 0);
    }

    /// Starts [`GraphMemoryUse::peak_reserved`] again from zero.
    pub fn reset_peak_graph_reserve(&self) {
        self.memory()
            .change_graph_peaks(|usage| usage.peak_reserved = 0);
    }
}
