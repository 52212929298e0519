//! Memory that GPUs can reach.

mod copy_budget;
mod dma_buf;
mod gem;
mod gem_handle;
mod hdp;
mod loans;
mod shared;

use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::Arc;

pub use dma_buf::DmaBuf;
pub(crate) use gem_handle::GemHandles;
pub use hdp::{HdpFlush, read_back};
pub(crate) use loans::Loans;

use crate::mapping::Mapping;
use crate::uapi::{self, AllocFlags};
use crate::{AddressRange, Error, Generation, Gpu, PAGE_SIZE, Result};

/// Where a buffer lives.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Memory {
    /// Device memory that the host cannot touch.
    Device,
    /// Device memory that the host maps too. It needs a large BAR, and an [`HdpFlush`] after the
    /// host writes.
    DeviceVisible,
    /// Host memory of the driver's (GTT), which never moves. GPUs do not cache it, and it starts as
    /// zeros. Linux maps it as device memory, so direct I/O and RDMA refuse it.
    Host,
    /// As `Host`, but ordinary pages of the process, which any system call accepts. They lie on the
    /// GPU's NUMA node. If Linux moves one, all queues pause until it is mapped again.
    HostPages,
    /// As `HostPages`, but GPUs cache it, so they and the host agree only after fences.
    HostPagesCached,
    /// As `HostPages`, but placed by the calling thread's NUMA policy.
    HostPagesByPolicy,
    /// Device memory that stays coherent with the host and peers while kernels run. Like the two
    /// below, the host maps it if the BAR is large.
    DeviceFineGrained,
    /// As `DeviceFineGrained`, with writes ordered across all GPUs.
    DeviceUncached,
    /// As `DeviceUncached`, and in one physical piece if the driver can manage that.
    DeviceContiguous,
    /// As `HostPagesByPolicy`, with writes ordered across all GPUs.
    HostPagesUncached,
    /// As `Host`, but GPUs cache it, so they see the host's writes only after a system-scope acquire.
    HostCached,
    /// As `Host`, but gfx950 and gfx12 cache it for all but accesses of system scope.
    HostCoherent,
    /// Shared virtual memory, which the driver moves between the host and GPUs. Where it
    /// [has none](crate::topology::GpuNode::has_svm), this is `HostPages`.
    Managed,
}

impl Memory {
    /// Whether it is host memory.
    pub fn is_on_host(self) -> bool {
        !self.flags(false).contains(AllocFlags::VRAM)
    }

    fn flags(self, large_bar: bool) -> AllocFlags {
        use AllocFlags as F;
        let mut fine_grained = F::VRAM | F::COHERENT;
        fine_grained.set(F::PUBLIC, large_bar);
        match self {
            Self::Device => F::VRAM,
            Self::DeviceVisible => F::VRAM | F::PUBLIC,
            Self::DeviceFineGrained => fine_grained,
            Self::DeviceUncached => fine_grained | F::EXT_COHERENT,
            Self::DeviceContiguous => fine_grained | F::EXT_COHERENT | F::CONTIGUOUS,
            Self::Host => F::GTT | F::COHERENT | F::UNCACHED,
            Self::HostPages | Self::HostPagesByPolicy | Self::Managed => USER_PAGES,
            Self::HostPagesUncached => USER_PAGES | F::EXT_COHERENT,
            Self::HostPagesCached => F::USERPTR,
            Self::HostCached => F::GTT,
            Self::HostCoherent => F::GTT | F::COHERENT,
        }
    }
}

/// The command processor fetches rings with execute permission, so everything has it.
const USABLE: AllocFlags = AllocFlags::WRITABLE
    .union(AllocFlags::EXECUTABLE)
    .union(AllocFlags::NO_SUBSTITUTE);
const USER_PAGES: AllocFlags = AllocFlags::USERPTR.union(AllocFlags::COHERENT);

/// One allocation of the driver's, mapped on its own GPU and on any that it was shared with.
///
/// Dropping it does not wait for kernels: the owner must know that none still uses it.
pub struct Buffer {
    origin: Origin,
    gpu: Arc<Gpu>,
    mapped_on: Vec<Arc<Gpu>>,
    host: Option<NonNull<u8>>,
    range: ManuallyDrop<Mapping>,
    /// Whether it counts against the GPU's memory.
    is_charged: bool,
    export: dma_buf::Export,
}

enum Origin {
    /// The compute driver's handle.
    Allocated(u64),
    Imported(gem::Imported),
    /// A range of shared virtual memory.
    Shared(shared::Shared),
}

// SAFETY: the host pointer is only handed out raw, and is valid on every thread.
unsafe impl Send for Buffer {}
// SAFETY: no method that takes `&self` reads or writes the memory.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// Allocates `size` bytes, rounded up to whole pages. Where the host can reach the buffer, it
    /// does so at the GPU's address. When memory is short, it first runs the handler given to
    /// [`Kfd::on_out_of_memory`](crate::Kfd::on_out_of_memory).
    pub fn new(gpu: &Arc<Gpu>, memory: Memory, size: usize) -> Result<Self> {
        Self::with_margins(gpu, memory, size, 0)
    }

    /// As [`new`](Self::new), with `margin` bytes of addresses on each side that nothing maps. That
    /// is rounded up to whole pages.
    pub fn with_margins(
        gpu: &Arc<Gpu>,
        memory: Memory,
        size: usize,
        margin: usize,
    ) -> Result<Self> {
        Self::reclaiming(gpu, memory, (size, margin), None)
    }

    /// As [`with_margins`](Self::with_margins), but it is the driver that rounds `size` up, and so learns it.
    pub fn exact(gpu: &Arc<Gpu>, memory: Memory, size: usize, margin: usize) -> Result<Self> {
        Self::reclaiming(gpu, memory, (size, margin), Some(size))
    }

    fn reclaiming(
        gpu: &Arc<Gpu>,
        memory: Memory,
        (size, margin): (usize, usize),
        exact: Option<usize>,
    ) -> Result<Self> {
        let attempt = || Self::mapped(gpu, memory, Mapping::with_margins(size, margin)?, exact);
        let could_fit = memory.is_on_host() || size as u64 <= gpu.node().vram_size;
        match attempt() {
            Err(error) if error.is_out_of_memory() && could_fit && gpu.kfd().reclaim_memory() => {
                attempt()
            }
            result => result,
        }
    }

    /// The addresses around a buffer [with margins](Self::with_margins), or the range that it was
    /// [imported into](Self::import_part_at). While they are kept, no other buffer takes its place.
    pub fn reservation(&self) -> Option<AddressRange> {
        self.range.whole()
    }

    fn mapped(
        gpu: &Arc<Gpu>,
        memory: Memory,
        range: Mapping,
        exact: Option<usize>,
    ) -> Result<Self> {
        if memory == Memory::Managed && gpu.node().has_svm {
            return Self::managed(gpu, range);
        }
        let (mut buffer, flags, offset) = Self::of_kind(gpu, memory, range, exact)?;
        if flags.intersects(AllocFlags::PUBLIC | AllocFlags::GTT) {
            gpu.render_node.map_over(&buffer.range, offset)?;
        }
        if flags.intersects(AllocFlags::PUBLIC | AllocFlags::GTT | AllocFlags::USERPTR) {
            buffer.host = Some(buffer.range.start());
        }
        buffer.share_with(gpu)?;
        Ok(buffer)
    }

    /// As [`new`](Self::new), but mapped nowhere: it is there to be [exported](Self::export).
    pub fn unmapped(gpu: &Arc<Gpu>, memory: Memory, size: usize) -> Result<Self> {
        Ok(Self::of_kind(gpu, memory, Mapping::reserve(size)?, None)?.0)
    }

    fn of_kind(
        gpu: &Arc<Gpu>,
        memory: Memory,
        range: Mapping,
        exact: Option<usize>,
    ) -> Result<(Self, AllocFlags, u64)> {
        let mut flags = memory.flags(gpu.node().large_bar) | USABLE;
        // gfx12 ignores the flags for coherence.
        if gpu.chip().family.generation >= Generation::Gfx12
            && flags.contains(AllocFlags::VRAM | AllocFlags::EXT_COHERENT)
        {
            flags = (flags - AllocFlags::EXT_COHERENT) | AllocFlags::UNCACHED;
        }
        let what = match memory.is_on_host() {
            true => "pinned host memory",
            false => "device memory",
        };
        let mut user_address = 0;
        if flags.contains(AllocFlags::USERPTR) {
            if !matches!(
                memory,
                Memory::HostPagesByPolicy | Memory::HostPagesUncached
            ) {
                range.bind_to_node(Some(gpu.numa_node()));
            }
            range.populate()?;
            range.dont_fork();
            user_address = range.address();
        }
        let (buffer, offset) = Self::allocate(gpu, flags, what, (range, exact), user_address)?;
        Ok((buffer, flags, offset))
    }

    /// Lets the GPU reach the whole pages around `size` bytes of the process's own memory. The
    /// GPU's [`address`](Self::address) of the first page differs from the host's. It uses them as
    /// [`Memory::HostPagesUncached`] if `is_uncached`, and otherwise as [`Memory::HostPages`].
    ///
    /// # Safety
    ///
    /// The pages stay mapped while the buffer lives, and the GPU may write to them.
    pub unsafe fn from_user_pages(
        gpu: &Arc<Gpu>,
        start: NonNull<u8>,
        size: usize,
        is_uncached: bool,
    ) -> Result<Self> {
        let lead = start.addr().get() % PAGE_SIZE;
        let first_page = start.as_ptr().wrapping_sub(lead);
        let range = Mapping::reserve(size.saturating_add(lead))?;
        let memory = match is_uncached {
            true => Memory::HostPagesUncached,
            false => Memory::HostPages,
        };
        Self::over_user_pages(gpu, first_page, range, memory)
    }

    /// As [`from_user_pages`](Self::from_user_pages), for whole pages, which the GPU gets at the
    /// host's address. The driver refuses that with `EINVAL` if it has any of them there already.
    /// With shared virtual memory the pages may be read-only, and are then so for the GPU too.
    ///
    /// # Panics
    ///
    /// If `memory` is not one of the kinds of host pages.
    ///
    /// # Safety
    ///
    /// The pages stay mapped while the buffer lives, and the GPU may write to them.
    pub unsafe fn in_place(
        gpu: &Arc<Gpu>,
        first_page: NonNull<u8>,
        size: usize,
        memory: Memory,
    ) -> Result<Self> {
        assert!(memory.flags(false).contains(AllocFlags::USERPTR));
        let is_uncached = memory == Memory::HostPagesUncached;
        Self::borrow(gpu, (first_page, size), is_uncached, || {
            let range = Mapping::claim(first_page, size);
            Self::over_user_pages(gpu, first_page.as_ptr(), range, memory)
        })
    }

    fn over_user_pages(
        gpu: &Arc<Gpu>,
        first_page: *mut u8,
        range: Mapping,
        memory: Memory,
    ) -> Result<Self> {
        let (what, address) = ("registered host memory", first_page.expose_provenance());
        let (mut buffer, _) = Self::allocate(
            gpu,
            memory.flags(false) | USABLE,
            what,
            (range, None),
            address as u64,
        )?;
        buffer.host = NonNull::new(first_page);
        buffer.share_with(gpu)?;
        Ok(buffer)
    }

    /// Returns the unmapped buffer, and the offset at which the host can map it.
    fn allocate(
        gpu: &Arc<Gpu>,
        flags: AllocFlags,
        what: &'static str,
        (range, exact): (Mapping, Option<usize>),
        user_address: u64,
    ) -> Result<(Self, u64)> {
        let size = range.size();
        let request = uapi::AllocMemoryOfGpu {
            va_addr: range.address(),
            size: exact.unwrap_or(size) as u64,
            mmap_offset: user_address,
            gpu_id: gpu.node().gpu_id,
            flags: flags.bits(),
            handle: 0,
        };
        // SAFETY: the GPU address is reserved for this buffer, and any user address is that of
        // pages which stay mapped while the buffer lives.
        let answer = unsafe { gpu.kfd().file.request(request) }.map_err(|error| match error {
            Error::Request { source, .. } => Error::Allocate { what, size, source },
            other => other,
        })?;
        let mut buffer = Self::owning(Origin::Allocated(answer.handle), gpu, range);
        buffer.is_charged = flags.contains(AllocFlags::VRAM);
        if buffer.is_charged {
            gpu.note_allocation(size as u64);
        }
        buffer.prepare_export(answer.handle, answer.mmap_offset);
        Ok((buffer, answer.mmap_offset))
    }

    fn owning(origin: Origin, gpu: &Arc<Gpu>, range: Mapping) -> Self {
        Self {
            origin,
            gpu: gpu.clone(),
            mapped_on: Vec::new(),
            host: None,
            range: ManuallyDrop::new(range),
            is_charged: false,
            export: dma_buf::Export::default(),
        }
    }

    /// Whether it is mapped on `gpu`.
    pub fn is_shared_with(&self, gpu: &Arc<Gpu>) -> bool {
        self.mapped_on.iter().any(|other| Arc::ptr_eq(other, gpu))
    }

    /// Maps the buffer on another GPU, at the same address.
    pub fn share_with(&mut self, gpu: &Arc<Gpu>) -> Result<()> {
        if self.is_shared_with(gpu) {
            return Ok(());
        }
        if let Origin::Shared(shared) = self.origin {
            return self.grant(gpu, shared);
        }
        let Origin::Allocated(handle) = self.origin else {
            return self.share_import_with(gpu, true);
        };
        let mut request = uapi::MapMemoryToGpu {
            handle,
            device_ids_array_ptr: id_address(gpu),
            n_devices: 1,
            n_success: 0,
        };
        // SAFETY: the driver reads one id, which `gpu` holds.
        let result = unsafe { gpu.kfd().file.request_in_place(&mut request) };
        // The driver can map, and then fail while it waits for the page tables.
        if result.is_ok() || request.n_success == 1 {
            self.mapped_on.push(gpu.clone());
        }
        result
    }

    /// The GPU's address of the first byte.
    #[inline]
    pub fn address(&self) -> u64 {
        self.range.address()
    }

    /// Its size in bytes: a whole number of pages.
    pub fn size(&self) -> usize {
        self.range.size()
    }

    /// The host's pointer to the first byte, if the host can reach it.
    #[inline]
    pub fn host(&self) -> Option<NonNull<u8>> {
        self.host
    }

    /// The compute driver's handle. An import and a range have none.
    pub(crate) fn handle(&self) -> Option<u64> {
        match self.origin {
            Origin::Allocated(handle) => Some(handle),
            Origin::Imported(_) | Origin::Shared(_) => None,
        }
    }

    /// Unmaps it from `gpu`, if it is mapped there.
    pub fn unshare(&mut self, gpu: &Arc<Gpu>) -> Result<()> {
        if !self.is_shared_with(gpu) {
            return Ok(());
        }
        let mut outcome = Ok(());
        match &mut self.origin {
            Origin::Imported(imported) => imported.unmap(gpu, &self.range)?,
            &mut Origin::Shared(shared) => self.revoke(gpu, shared),
            &mut Origin::Allocated(handle) => {
                let mut unmap = uapi::UnmapMemoryFromGpu {
                    handle,
                    device_ids_array_ptr: id_address(gpu),
                    n_devices: 1,
                    n_success: 0,
                };
                // SAFETY: the driver reads one id, which `gpu` holds.
                outcome = unsafe { gpu.kfd().file.request_in_place(&mut unmap) };
                // The driver can unmap, and then fail while it waits for the page tables.
                if outcome.is_err() && unmap.n_success == 0 {
                    return outcome;
                }
            }
        }
        self.mapped_on.retain(|other| !Arc::ptr_eq(other, gpu));
        outcome
    }

    fn release(&mut self) -> Result<()> {
        while let Some(gpu) = self.mapped_on.last().cloned() {
            self.unshare(&gpu)?;
        }
        if self.export.frees_the_allocation() {
            return Ok(());
        }
        if let Some(handle) = self.handle() {
            // SAFETY: the request holds no address.
            unsafe {
                self.gpu
                    .kfd()
                    .file
                    .request(uapi::FreeMemoryOfGpu { handle })
            }?;
        }
        if self.is_charged {
            self.gpu.note_free(self.size() as u64);
        }
        Ok(())
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // The buffer's addresses may stay reserved so that a late use faults, which a stale TLB
        // would prevent.
        let has_margins = self.handle().is_some() && self.range.whole().is_some();
        let to_flush = has_margins.then(|| self.mapped_on.clone());
        // If the driver keeps the buffer, its addresses must not go to another one.
        if self.release().is_ok() {
            if self.host.is_some() {
                self.range.vacate();
            }
            // After a failure, the next mapping flushes.
            (to_flush.iter().flatten()).for_each(|gpu| drop(gpu.await_page_tables()));
            // SAFETY: the field is not used again.
            unsafe { ManuallyDrop::drop(&mut self.range) };
        }
    }
}

impl Gpu {
    /// Finishes all changes to its page tables, and flushes its TLB. On most chips the compute
    /// driver does that only when it maps, and a render node only queues its changes, so this maps a
    /// page.
    pub fn await_page_tables(self: &Arc<Self>) -> Result<()> {
        Buffer::unmapped(self, Memory::Host, PAGE_SIZE)?.share_with(self)
    }
}

fn id_address(gpu: &Gpu) -> u64 {
    std::ptr::from_ref(&gpu.node().gpu_id).expose_provenance() as u64
}
