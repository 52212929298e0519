//! Which allocation an address lies in.

use std::collections::BTreeMap;

use kfd_ioctl::Buffer;
use parking_lot::RwLock;

use super::Piece;

/// Where an allocation lives.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum MemoryKind {
    /// Memory of one device, which only that device can reach.
    Device,
    /// Pinned host memory, which the host and every device reach at the same address.
    Pinned,
    /// The program's own memory, which devices reach at another address.
    Registered,
}

/// One live allocation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Allocation {
    /// Where it lives.
    pub kind: MemoryKind,
    /// The address of its first byte, as the program knows it.
    pub address: u64,
    /// The address of its first byte in kernels.
    pub device_address: u64,
    /// Its size, as it was asked for.
    pub size: u64,
    /// The device that it was made for.
    pub device: usize,
    /// The caller's own note, given when it was made.
    pub tag: u32,
}

impl Allocation {
    /// How far into it `address` lies, which may be the program's address or a kernel's.
    pub fn offset_of(&self, address: u64) -> u64 {
        let offset = address.wrapping_sub(self.address);
        if offset < self.size {
            offset
        } else {
            address.wrapping_sub(self.device_address)
        }
    }
}

/// What must be given back when an allocation ends.
pub(crate) enum Backing {
    Heap(Piece),
    UserPages(#[expect(dead_code, reason = "kept to be dropped")] Buffer),
    /// Nothing: it is a module's, or the devices' view of registered memory.
    Borrowed,
}

#[derive(Default)]
pub(crate) struct Registry(RwLock<BTreeMap<u64, (Allocation, Backing)>>);

impl Registry {
    /// Adds an allocation at `start`, unless it overlaps another.
    pub(crate) fn insert(&self, start: u64, allocation: Allocation, backing: Backing) -> bool {
        let mut map = self.0.write();
        let last = map.range(..start + allocation.size.max(1)).next_back();
        if last.is_some_and(|(other, (before, _))| other + before.size.max(1) > start) {
            return false;
        }
        map.insert(start, (allocation, backing));
        true
    }

    pub(crate) fn find(&self, address: u64) -> Option<Allocation> {
        let map = self.0.read();
        let (start, (allocation, _)) = map.range(..=address).next_back()?;
        (address - start < allocation.size.max(1)).then_some(*allocation)
    }

    /// The addresses of the allocations in a device's own heap.
    pub(crate) fn device_allocations(&self, device: usize) -> Vec<u64> {
        let map = self.0.read();
        let own = map.values().filter(|(allocation, backing)| {
            (allocation.kind, allocation.device) == (MemoryKind::Device, device)
                && matches!(backing, Backing::Heap(_))
        });
        own.map(|(allocation, _)| allocation.address).collect()
    }

    /// Removes the allocation that starts at `start`, if `is_wanted` agrees.
    pub(crate) fn remove(
        &self,
        start: u64,
        is_wanted: impl FnOnce(&Backing) -> bool,
    ) -> Option<(Allocation, Backing)> {
        let mut map = self.0.write();
        let (_, backing) = map.get(&start)?;
        if is_wanted(backing) {
            map.remove(&start)
        } else {
            None
        }
    }
}
