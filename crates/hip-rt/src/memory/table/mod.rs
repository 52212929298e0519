//! The address table, which says which allocation an address lies in.

mod index;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use kfd_ioctl::GpuAddress;
use parking_lot::RwLock;

use super::activity::Moment;
use super::dma_buf::ImportedBuffer;
use super::heap::Fragment;
use super::placement::Placement;
use super::pool::Pooled;
use index::Index;

/// Where an allocation lives.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum MemoryKind {
    /// Memory of one device, which others reach only if they are given access.
    Device,
    /// Pinned host memory, which the host and every device reach at the same address.
    Pinned,
    /// The program's own memory. Devices reach it at the same address, unless the driver refuses it.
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
    pub device_address: GpuAddress,
    /// Its size, as it was asked for.
    pub size: u64,
    /// The device that it was made for.
    pub device: usize,
    /// The caller's own note, given when it was made.
    pub tag: u32,
    /// A number that tells it from earlier allocations at the same address.
    pub id: u32,
    /// Whether it is managed memory.
    pub is_managed: bool,
    /// Whether the host and devices see each other's writes while kernels run.
    pub is_coherent: bool,
    /// Whether each blocking copy or fill of it must have finished when its call returns.
    pub is_synchronous: bool,
    /// Whether it is a run of adjacent mappings of [`PhysicalMemory`](crate::raw::PhysicalMemory).
    pub is_mapped: bool,
    /// Whether advice or a handle for other processes must end with it.
    pub(crate) has_attachments: bool,
    /// Whether it is device memory that the host maps if the BAR is large, and no other process has. The
    /// checking mode's is not, since no driver could see which of its bytes the host writes.
    pub(crate) is_behind_bar: bool,
    /// Whether the process could not write some of it when it was registered.
    pub(crate) has_read_only_pages: bool,
    /// Whether HSA made it, so that a reset of its device leaves it alone.
    pub(crate) is_made_by_hsa: bool,
    /// Only work that was submitted after this can have been given its address.
    pub(crate) born: Moment,
}

impl Allocation {
    #[inline]
    pub(super) fn new(kind: MemoryKind, address: u64, size: u64, device: usize) -> Self {
        Self {
            kind,
            address,
            device_address: GpuAddress(address),
            size,
            device,
            tag: 0,
            id: 0,
            is_managed: false,
            is_coherent: kind != MemoryKind::Device,
            is_synchronous: false,
            is_mapped: false,
            has_attachments: false,
            is_behind_bar: false,
            has_read_only_pages: false,
            is_made_by_hsa: false,
            born: Moment::default(),
        }
    }

    /// How far into it `address` lies, which may be the program's address or a kernel's.
    #[inline]
    pub fn offset_of(&self, address: u64) -> u64 {
        let offset = address.wrapping_sub(self.address);
        if offset < self.size {
            offset
        } else {
            address.wrapping_sub(self.device_address.0)
        }
    }

    fn holds_on_host(&self, address: u64) -> bool {
        address.wrapping_sub(self.address) < self.size.max(1)
    }
}

/// An allocation near an address that a kernel could not reach.
pub(crate) struct Neighbour {
    pub(crate) allocation: Allocation,
    pub(crate) is_live: bool,
}

/// What must be given back when an allocation ends.
#[derive(Clone)]
pub(super) enum Backing {
    Heap(Placement, Fragment),
    Pool(Pooled),
    Import(Arc<ImportedBuffer>),
    /// A graph owns the memory.
    Graph,
    /// The table owns nothing: the memory is a module's, a managed variable, registered, or mapped.
    Borrowed,
}

impl Backing {
    /// Whether the program's free ends the allocation.
    #[inline]
    pub(super) fn is_owned(&self) -> bool {
        !matches!(self, Self::Borrowed | Self::Graph)
    }
}

#[derive(Default)]
struct Maps {
    /// By the addresses that kernels use, which never overlap.
    own: Index,
    /// The variables that were looked up. Each lies within its module's range.
    variables: BTreeMap<u64, Allocation>,
    /// Registered memory that kernels have at another address, by the host's address.
    moved: BTreeMap<u64, Allocation>,
}

#[derive(Default)]
pub(super) struct AddressTable(RwLock<Maps>);

impl AddressTable {
    #[inline(always)]
    pub(super) fn insert(&self, allocation: Allocation, backing: Backing) {
        self.0.write().own.insert(allocation, backing);
    }

    pub(super) fn insert_variable(&self, variable: Allocation) {
        self.0.write().variables.insert(variable.address, variable);
    }

    pub(super) fn remove_module(&self, start: u64) {
        let mut maps = self.0.write();
        if let Some((module, _)) = maps.own.remove(GpuAddress(start), |_| true) {
            let within = start..start + module.size;
            maps.variables
                .extract_if(within, |_, _| true)
                .for_each(drop);
        }
    }

    pub(super) fn register(&self, allocation: Allocation) {
        let mut maps = self.0.write();
        let (host, view) = (allocation.address, allocation.device_address);
        maps.own.insert(allocation, Backing::Borrowed);
        if host != view.0 {
            maps.moved.insert(host, allocation);
        }
    }

    pub(super) fn unregister(&self, host: u64, view: GpuAddress) {
        let mut maps = self.0.write();
        maps.own.remove(view, |_| true);
        maps.moved.remove(&host);
    }

    /// Puts `runs` in the place of all that `range` touches, atomically.
    pub(super) fn replace(&self, range: Range<u64>, runs: impl Iterator<Item = Allocation>) {
        let mut maps = self.0.write();
        maps.own.clear(on_gpu(range));
        runs.for_each(|run| maps.own.insert(run, Backing::Borrowed));
    }

    /// The allocation, live or lately freed, that touches `range` or else lies closest to it.
    ///
    /// The fault handler calls this, perhaps under the table's own lock, so it gives up after a time.
    pub(super) fn nearest(&self, range: Range<u64>) -> Option<Neighbour> {
        self.0
            .try_read_for(Duration::from_millis(100))?
            .own
            .nearest(on_gpu(range))
    }

    /// Whether any allocation lies in `range`, for kernels or for the host.
    pub(super) fn touches(&self, range: Range<u64>) -> bool {
        let maps = self.0.read();
        let moved = maps.moved.range(..range.end).next_back();
        moved.is_some_and(|(start, it)| start + it.size > range.start)
            || maps.own.touches(on_gpu(range))
    }

    #[inline]
    pub(super) fn find(&self, address: u64) -> Option<Allocation> {
        let maps = self.0.read();
        match maps.own.get(GpuAddress(address)) {
            Some((found, backing)) if !matches!(backing, Backing::Borrowed) => Some(*found),
            other => maps.refine(other.map(|(found, _)| *found), address),
        }
    }

    pub(super) fn backing_at(&self, address: u64) -> Option<Backing> {
        let maps = self.0.read();
        maps.own
            .get(GpuAddress(address))
            .map(|(_, backing)| backing.clone())
    }

    /// Runs `work` on the allocation that kernels have at `address`.
    pub(super) fn update<T>(
        &self,
        address: u64,
        work: impl FnOnce(&mut Allocation, &mut Backing) -> T,
    ) -> Option<T> {
        let mut maps = self.0.write();
        let (allocation, backing) = maps.own.get_mut(GpuAddress(address))?;
        Some(work(allocation, backing))
    }

    /// What `pick` makes of every allocation.
    pub(super) fn collect<T>(&self, pick: impl Fn(&Allocation, &Backing) -> Option<T>) -> Vec<T> {
        let maps = self.0.read();
        (maps
            .own
            .iter()
            .filter_map(|(found, backing)| pick(found, backing)))
        .collect()
    }

    /// Removes the allocation that starts at `start`, if it is only a fragment of a heap.
    #[inline]
    pub(super) fn remove_fragment(&self, start: u64) -> Option<(Placement, usize, Fragment)> {
        self.0.write().own.remove_fragment(GpuAddress(start))
    }

    /// Removes the allocation that starts at `start`, if `is_meant` agrees.
    pub(super) fn remove(
        &self,
        start: u64,
        is_meant: impl FnOnce(&Backing) -> bool,
    ) -> Option<(Allocation, Backing)> {
        self.0.write().own.remove(GpuAddress(start), is_meant)
    }
}

fn on_gpu(range: Range<u64>) -> Range<GpuAddress> {
    GpuAddress(range.start)..GpuAddress(range.end)
}

impl Maps {
    /// A variable is preferred to its module. Moved memory is found by the host's address too.
    fn refine(&self, found: Option<Allocation>, address: u64) -> Option<Allocation> {
        let others = match found {
            Some(_) => &self.variables,
            None => &self.moved,
        };
        let below = others.range(..=address).next_back().map(|(_, it)| *it);
        below.filter(|it| it.holds_on_host(address)).or(found)
    }
}
