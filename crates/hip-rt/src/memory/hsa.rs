//! What HSA asks of the allocator and HIP does not.

use std::fmt;
use std::ops::Range;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::{Arc, Weak};

use kfd_ioctl::{Buffer, Gpu, GpuAddress, PAGE_SIZE, topology};

use super::peer_buffer::{PeerBuffer, Term};
use super::placement::Placement;
use super::table::{Allocation, Backing, MemoryKind};
use super::{Allocator, DeviceAllocator};
use crate::base::{Result, error};

const PAGE: u64 = PAGE_SIZE as u64;

/// The program's own memory, which every device reaches for as long as this lives.
///
/// Unlike a registration it may overlap any other, and HIP still takes the host's address for pageable
/// memory. A library can thus lock a buffer without changing what the program's own copies do.
pub struct LockedPages {
    allocator: Weak<Allocator>,
    /// It is in the address table only if devices have it at another address than the host's.
    allocation: Allocation,
    pages: Option<Buffer>,
}

impl fmt::Debug for LockedPages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "LockedPages({:#x})", self.device_address())
    }
}

impl LockedPages {
    /// The address of the first byte in kernels.
    pub fn device_address(&self) -> u64 {
        self.allocation.device_address.0
    }

    fn is_apart(&self) -> bool {
        self.device_address() != self.allocation.address
    }
}

impl Drop for LockedPages {
    fn drop(&mut self) {
        if let Some(allocator) = self.allocator.upgrade() {
            if self.is_apart() {
                allocator.table.remove(self.device_address(), |_| true);
            }
            allocator.retire(self.pages.take(), self.allocation.born);
        }
    }
}

impl DeviceAllocator<'_> {
    /// As `allocate`, on a page's boundary unless memory is being checked.
    pub(crate) fn allocate_pages(&self, placement: Placement, size: usize) -> Result<u64> {
        if placement.is_on_host() || self.allocator.guarded_edge().is_some() {
            let address = self.allocate(placement, size, 0)?;
            (self.allocator.table).update(address, |found, _| found.is_made_by_hsa = true);
            return Ok(address);
        }
        let whole = (size as u64).saturating_add(PAGE - 1) & !(PAGE - 1);
        let mut fragment = self.allocate_fragment(placement, whole)?;
        if !fragment.address.0.is_multiple_of(PAGE) {
            self.heap_of(placement).free_idle(fragment);
            fragment = self.allocate_fragment(placement, whole + PAGE)?;
        }
        let start = fragment.address.0.next_multiple_of(PAGE);
        let allocation = Allocation {
            is_coherent: placement.is_coherent(),
            is_made_by_hsa: true,
            ..self.describe(MemoryKind::Device, start, size as u64, 0)
        };
        (self.allocator.table).insert(allocation, Backing::Heap(placement, fragment));
        Ok(start)
    }

    /// # Safety
    ///
    /// The memory stays mapped while the result lives.
    pub(crate) unsafe fn lock_pages(
        &self,
        start: NonNull<u8>,
        size: usize,
        is_uncached: bool,
    ) -> Result<LockedPages> {
        let (allocator, address) = (self.allocator, start.as_ptr().expose_provenance() as u64);
        allocator.context.check()?;
        let refuse = |why: &dyn std::fmt::Display| {
            error!(
                InvalidValue,
                "cannot lock {size} bytes at {address:#x}: {why}"
            )
        };
        if address < PAGE || address.saturating_add(size as u64) >= u64::MAX - PAGE {
            return Err(refuse(&"the range is outside the address space"));
        }
        // SAFETY: the caller keeps the pages mapped.
        let pages = unsafe { Buffer::locked(self.gpu(), start, size, is_uncached) };
        let pages = match pages.and_then(|pages| allocator.map_everywhere(pages)) {
            Err(error) if !error.is_out_of_memory() => return Err(refuse(&error)),
            other => other?,
        };
        let locked = LockedPages {
            allocator: allocator.this.clone(),
            allocation: Allocation {
                device_address: GpuAddress(pages.address() + address % PAGE),
                ..self.describe(MemoryKind::Registered, address, size as u64, 0)
            },
            pages: Some(pages),
        };
        if locked.is_apart() {
            allocator.table.insert(locked.allocation, Backing::Borrowed);
        }
        Ok(locked)
    }

    /// The allocations that a reset of this device frees.
    pub(crate) fn lost_in_reset(&self) -> Vec<u64> {
        self.allocator.table.collect(|found, _| {
            let is_own = (found.kind, found.device) == (MemoryKind::Device, self.ordinal());
            (is_own && !found.is_made_by_hsa).then_some(found.address)
        })
    }
}

impl Allocator {
    /// The allocations and imports that HSA made.
    pub(crate) fn made_by_hsa(&self) -> Vec<u64> {
        (self.table).collect(|found, backing| {
            (found.is_made_by_hsa && backing.is_owned()).then_some(found.address)
        })
    }

    pub(crate) fn is_import(&self, address: u64) -> bool {
        matches!(self.table.backing_at(address), Some(Backing::Import(_)))
    }

    /// Imports on the device that holds the memory, or else on one with a link to it. With no `size`, it
    /// takes the rest of the buffer.
    pub(crate) fn import_anywhere(
        &self,
        fd: BorrowedFd<'_>,
        (offset, size): (u64, Option<u64>),
        needs_link: bool,
        receipt: impl Send + Sync + 'static,
    ) -> Result<u64> {
        let (memory, mut importer) = self.device(0).examine(fd)?;
        if importer.gpu().node().gpu_id != memory.gpu_id() {
            let driver = importer.gpu().kfd().driver();
            let nodes = topology::gpus(driver)?;
            let owner = nodes.iter().find(|node| node.gpu_id == memory.gpu_id());
            let is_linked = |it: &DeviceAllocator<'_>| {
                owner.is_some_and(|owner| it.gpu().node().read_link_to(driver, owner).is_some())
            };
            match self.devices().find(is_linked) {
                Some(linked) => importer = linked,
                None if needs_link => {
                    return Err(error!(
                        PeerAccessUnsupported,
                        "no device has a link to the memory's GPU"
                    ));
                }
                None => {}
            }
        }
        let size = size.unwrap_or((memory.size() as u64).saturating_sub(offset));
        let address = importer.import(fd, offset, size, receipt)?;
        (self.table).update(address, |found, _| found.is_made_by_hsa = true);
        Ok(address)
    }

    /// Lets `gpu`, which may be another runtime's, use device memory for the rest of its life. Returns
    /// false where the hardware has no way.
    pub(crate) fn lend_to(&self, allocation: &Allocation, gpu: &Arc<Gpu>) -> Result<bool> {
        if let Some(own) = self.devices().find(|it| Arc::ptr_eq(it.gpu(), gpu)) {
            return own.map_for_access(allocation);
        }
        let lend = |buffer: &mut PeerBuffer| Ok(buffer.lend(gpu, Term::Life)?.is_some());
        self.with_buffer(allocation, lend).unwrap_or(Ok(false))
    }

    /// Whether the buffer behind `allocation` is mapped on `gpu`.
    pub(crate) fn is_mapped_on(&self, allocation: &Allocation, gpu: &Arc<Gpu>) -> bool {
        let is_own = self.context.gpus().iter().any(|it| Arc::ptr_eq(it, gpu));
        let found = self.with_buffer(allocation, |buffer| buffer.is_shared_with(gpu));
        found.unwrap_or(match allocation.kind {
            MemoryKind::Device => Arc::ptr_eq(self.device(allocation.device).gpu(), gpu),
            _ => is_own,
        })
    }

    fn touching(&self, range: &Range<u64>) -> Vec<Allocation> {
        self.table.collect(|found, _| {
            let end = found.address + found.size;
            (found.address < range.end && range.start < end).then_some(*found)
        })
    }

    /// An allocation that `range` touches, and whose pages hold all of it.
    pub(crate) fn in_pages_of(&self, range: Range<u64>) -> Option<Allocation> {
        self.check_not_forked().ok()?;
        self.touching(&range).into_iter().find(|found| {
            found.address - found.address % PAGE <= range.start
                && range.end <= (found.address + found.size).next_multiple_of(PAGE)
        })
    }

    /// A dma-buf that holds `size` bytes of the pages of `found` at `address`, and their offset in it.
    pub(crate) fn export_around(
        &self,
        found: &Allocation,
        address: u64,
        size: u64,
    ) -> Result<(OwnedFd, u64)> {
        self.device(found.device).check_sharing()?;
        for touched in self.touching(&(address..address + size)) {
            (self.table).update(touched.address, |it, _| it.is_behind_bar = false);
        }
        let exported = match self.mapping_at(address)? {
            Some((mapped, pages)) => (size <= mapped.end - address).then(|| {
                let fd = self.device(pages.device).export_physical(&pages)?;
                Ok((fd, address - mapped.start))
            }),
            None => (self.with_buffer(found, |buffer| {
                let offset = address.checked_sub(buffer.address())?;
                (offset + size <= buffer.size() as u64)
                    .then(|| Ok((buffer.export()?, buffer.export_offset() + offset)))
            }))
            .flatten(),
        };
        exported.unwrap_or_else(|| {
            Err(error!(
                NotSupported,
                "no one buffer of the driver's holds {size} bytes at {address:#x}; export each mapping by itself"
            ))
        })
    }
}
