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
#[derive(Clone, Copy)]
pub(crate) enum Backing {
    Heap(Piece),
    /// Nothing: it is a module's, or the devices' view of registered memory.
    Borrowed,
}

#[derive(Default)]
struct Maps {
    /// The runtime's own address ranges, which never overlap.
    own: BTreeMap<u64, (Allocation, Backing)>,
    /// The variables that were looked up. Each lies within its module's range.
    variables: BTreeMap<u64, Allocation>,
    /// The program's memory, by its address and the devices'. These may overlap each other, and
    /// one whose pages were unmapped too early may overlap the runtime's own.
    registered: BTreeMap<(u64, u64), (Allocation, Buffer)>,
    longest_registration: u64,
    /// How many registrations start at each address and are not yet undone.
    registrations: BTreeMap<u64, usize>,
}

#[derive(Default)]
pub(crate) struct Registry(RwLock<Maps>);

fn holds(start: u64, allocation: &Allocation, address: u64) -> bool {
    address - start < allocation.size.max(1)
}

impl Registry {
    pub(crate) fn insert(&self, allocation: Allocation, backing: Backing) {
        let start = allocation.device_address;
        self.0.write().own.insert(start, (allocation, backing));
    }

    pub(crate) fn insert_variable(&self, variable: Allocation) {
        self.0.write().variables.insert(variable.address, variable);
    }

    pub(crate) fn register(&self, allocation: Allocation, pages: Buffer) {
        let (mut maps, view) = (self.0.write(), allocation.device_address);
        maps.longest_registration = maps.longest_registration.max(allocation.size);
        *maps.registrations.entry(allocation.address).or_default() += 1;
        maps.own.insert(view, (allocation, Backing::Borrowed));
        maps.registered
            .insert((allocation.address, view), (allocation, pages));
    }

    /// Undoes one registration that starts at `start`. Nothing says which, so their pages all stay
    /// until the last, and are then returned.
    pub(crate) fn unregister(&self, start: u64) -> Option<Vec<Buffer>> {
        let maps = &mut *self.0.write();
        let left = maps.registrations.get_mut(&start)?;
        *left -= 1;
        if *left > 0 {
            return Some(Vec::new());
        }
        maps.registrations.remove(&start);
        let ended = maps
            .registered
            .extract_if((start, 0)..=(start, u64::MAX), |_, _| true);
        let pages = ended.map(|((_, view), (_, pages))| {
            maps.own.remove(&view);
            pages
        });
        Some(pages.collect())
    }

    pub(crate) fn find(&self, address: u64) -> Option<Allocation> {
        let maps = self.0.read();
        let variable = maps.variables.range(..=address).next_back();
        let own = maps.own.range(..=address).next_back();
        let mut nearest = variable
            .into_iter()
            .chain(own.map(|(start, (own, _))| (start, own)));
        if let Some((_, found)) = nearest.find(|&(&start, found)| holds(start, found, address)) {
            return Some(*found);
        }
        let earliest = address.saturating_sub(maps.longest_registration);
        let registered = maps.registered.range((earliest, 0)..=(address, u64::MAX));
        (registered.map(|(_, (allocation, _))| *allocation))
            .filter(|allocation| holds(allocation.address, allocation, address))
            .max_by_key(|allocation| allocation.address + allocation.size)
    }

    /// The addresses of the allocations in a device's own heap.
    pub(crate) fn device_allocations(&self, device: usize) -> Vec<u64> {
        let maps = self.0.read();
        let own = maps.own.values().filter(|(allocation, backing)| {
            (allocation.kind, allocation.device) == (MemoryKind::Device, device)
                && matches!(backing, Backing::Heap(_))
        });
        own.map(|(allocation, _)| allocation.address).collect()
    }

    /// Removes the allocation from a heap that starts at `start`.
    pub(crate) fn remove_piece(&self, start: u64) -> Option<(Allocation, Piece)> {
        let mut maps = self.0.write();
        let &(allocation, Backing::Heap(piece)) = maps.own.get(&start)? else {
            return None;
        };
        maps.own.remove(&start);
        Some((allocation, piece))
    }

    pub(crate) fn remove_module(&self, start: u64) {
        let mut maps = self.0.write();
        if let Some((module, _)) = maps.own.remove(&start) {
            let within = start..start + module.size;
            maps.variables
                .extract_if(within, |_, _| true)
                .for_each(drop);
        }
    }
}
