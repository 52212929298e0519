//! Allocating and freeing by address. The fast path of each takes two locks, and never asks a queue.

use std::ops::Range;

use kfd_ioctl::GpuAddress;

use super::activity::is_busy;
use super::heap::{Fragment, Heap, LEAST_OWN};
use super::placement::Placement;
use super::table::{Allocation, Backing, MemoryKind, Neighbour};
use super::{Allocator, DeviceAllocator};
use crate::base::{Error, Result, error};

impl DeviceAllocator<'_> {
    /// Allocates `size` bytes and enters them in the address table. Host memory is zeroed.
    #[inline]
    pub(crate) fn allocate(&self, placement: Placement, size: usize, tag: u32) -> Result<u64> {
        let fragment = self.allocate_fragment(placement, size as u64)?;
        let kind = match placement.is_on_host() {
            true => {
                // SAFETY: the fragment is host memory, and nothing else has it or its pages.
                unsafe {
                    let is_zero = placement == Placement::Managed
                        && (self.allocator).recycle_pages(fragment.address.0, size as u64);
                    if !is_zero {
                        fragment.clear();
                    }
                }
                MemoryKind::Pinned
            }
            false => MemoryKind::Device,
        };
        let allocation = Allocation {
            is_managed: placement == Placement::Managed,
            is_coherent: placement.is_coherent(),
            is_behind_bar: !placement.is_on_host() && self.allocator.guarded_edge().is_none(),
            ..self.describe(kind, fragment.address.0, size as u64, tag)
        };
        let backing = Backing::Heap(placement, fragment);
        self.allocator.table.insert(allocation, backing);
        Ok(fragment.address.0)
    }

    #[inline(always)]
    pub(super) fn allocate_fragment(&self, placement: Placement, size: u64) -> Result<Fragment> {
        self.check()?;
        let heap = self.heap_of(placement);
        match heap.take_recent(size) {
            Some(fragment) => Ok(fragment),
            None => self.allocate_anew(heap, placement, size),
        }
    }

    #[inline(never)]
    fn allocate_anew(&self, heap: &Heap, placement: Placement, size: u64) -> Result<Fragment> {
        self.allocator.release_on_shortage();
        self.making_room(placement, size, || match self.allocator.guarded_edge() {
            Some(edge) => heap.allocate_guarded(size, edge),
            None => heap.allocate(size),
        })
    }

    /// Frees all memory of the device, which has finished its work, and resets its pools and peer access.
    ///
    /// # Safety
    ///
    /// None of that memory is used again. A [`DeviceBuffer`](crate::DeviceBuffer) that held any is only
    /// dropped.
    pub(crate) unsafe fn free_all(&self) -> Result<()> {
        for address in self.lost_in_reset() {
            self.allocator.release(address);
        }
        self.end_all_peer_access();
        self.reset_pools();
        self.trim_graph_memory();
        self.empty_idle_pools();
        self.state.heaps().for_each(Heap::trim);
        Ok(())
    }

    #[inline]
    pub(super) fn describe(
        &self,
        kind: MemoryKind,
        address: u64,
        size: u64,
        tag: u32,
    ) -> Allocation {
        Allocation {
            tag,
            born: self.allocator.now(),
            ..Allocation::new(kind, address, size, self.ordinal())
        }
    }
}

impl Allocator {
    /// The live allocation that `address` lies in.
    #[inline]
    pub(crate) fn allocation_at(&self, address: u64) -> Result<Option<Allocation>> {
        self.check_not_forked()?;
        Ok(self.table.find(address))
    }

    /// As [`allocation_at`](Self::allocation_at), for a caller that has checked for a fork.
    #[inline(always)]
    pub(crate) fn find(&self, address: u64) -> Option<Allocation> {
        self.table.find(address)
    }

    /// The allocation, live or lately freed, that touches `range` or else lies closest to it.
    pub(crate) fn nearest(&self, range: Range<u64>) -> Option<Neighbour> {
        self.table.nearest(range)
    }

    /// Whether `address` lies in an allocation that a free would end.
    pub(crate) fn can_free(&self, address: u64) -> bool {
        self.table
            .backing_at(address)
            .is_some_and(|it| it.is_owned())
    }

    /// Sets `Allocation::is_synchronous` of the allocation that `address` lies in.
    pub(crate) fn set_synchronous(&self, address: u64, is_synchronous: bool) -> Result<()> {
        let found = self.allocation_at(address)?;
        let set = |found: &mut Allocation, _: &mut Backing| found.is_synchronous = is_synchronous;
        (found.and_then(|found| self.table.update(found.device_address.0, set)))
            .ok_or_else(|| error!(InvalidValue, "{address:#x} is in no live allocation"))
    }

    /// Waits for the device that owns the allocation at `address`, and frees that.
    ///
    /// # Safety
    ///
    /// The caller owns the allocation, and the host does not touch it again.
    #[inline]
    pub(crate) unsafe fn free(&self, address: u64) -> Result<()> {
        self.context.check()?;
        if self.is_known_idle()
            && let Some((placement, device, fragment)) = self.table.remove_fragment(address)
        {
            self.device(device).heap_of(placement).free_idle(fragment);
            return Ok(());
        }
        // SAFETY: the caller owns the allocation, and the host does not touch it again.
        unsafe { self.wait_and_free(address) }
    }

    #[inline]
    fn is_known_idle(&self) -> bool {
        (self.devices.iter()).all(|device| !device.queue_pool.queues().any(|it| is_busy(it)))
    }

    /// # Safety
    ///
    /// The caller owns the allocation, and the host does not touch it again.
    #[inline(never)]
    unsafe fn wait_and_free(&self, address: u64) -> Result<()> {
        if let Some(found) = self.table.find(address).filter(|it| it.address == address) {
            self.device(found.device).wait_and_reclaim()?;
        }
        // SAFETY: the caller owns the allocation, and the host does not touch it again.
        unsafe { self.free_later(address) }
    }

    /// Frees the allocation at `address` without waiting.
    ///
    /// # Safety
    ///
    /// The caller owns the allocation, and the host does not touch it again.
    pub(crate) unsafe fn free_later(&self, address: u64) -> Result<()> {
        self.context.check()?;
        (self.release(address).then_some(())).ok_or_else(|| cannot_free(address))
    }

    /// Frees memory without waiting. It is reused after the work in flight that can reach it.
    pub(crate) fn release(&self, address: u64) -> bool {
        if self.context.is_forked() {
            return false;
        }
        let Some((ended, backing)) = self.table.remove(address, Backing::is_owned) else {
            return self.free_graph_block(address, None);
        };
        self.give_back(&ended, backing);
        true
    }

    pub(super) fn give_back(&self, ended: &Allocation, backing: Backing) {
        let owner = self.device(ended.device);
        match self.detach(ended, backing) {
            Some(Backing::Heap(placement, fragment)) => {
                let users = self.users_of(ended);
                // A marker that came later could land behind a kernel that stays, and lose this much
                // memory for as long. After a fault, the fragment just stays in quarantine.
                if ended.size >= LEAST_OWN {
                    let _ = users.query();
                }
                owner.heap_of(placement).free(fragment, users);
            }
            Some(Backing::Pool(pooled)) => pooled.take_back(&owner, self.users_of(ended)),
            Some(Backing::Import(import)) => {
                let users = import.users(self, ended);
                self.retire_after(import, users);
            }
            Some(Backing::Graph | Backing::Borrowed) | None => {}
        }
    }

    /// Ends what was attached to an allocation that has ended. Returns its backing, unless another
    /// process still has that open: it then comes back when the last one closes it.
    pub(super) fn detach(&self, ended: &Allocation, backing: Backing) -> Option<Backing> {
        if !ended.has_attachments {
            return Some(backing);
        }
        self.forget_advice(ended);
        let Some(export) = self.sharing.withdraw(ended.address) else {
            return Some(backing);
        };
        let (allocator, mut ended) = (self.this.clone(), *ended);
        ended.has_attachments = false;
        export.when_closed(move || {
            if let Some(allocator) = allocator.upgrade() {
                allocator.give_back(&ended, backing);
            }
        });
        None
    }

    /// Whether `address` is in memory that the runtime holds, whether or not it is allocated.
    pub(crate) fn holds(&self, address: u64) -> bool {
        let on_devices = self.devices.iter().flat_map(|device| device.all_heaps());
        (self.host_heaps().chain(on_devices)).any(|heap| heap.contains(GpuAddress(address)))
            || self.reservations.contain(address)
    }
}

#[cold]
fn cannot_free(address: u64) -> Error {
    error!(
        InvalidValue,
        "cannot free {address:#x}: it is not the start of a live allocation"
    )
}
