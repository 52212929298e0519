//! Memory that graphs allocate and free.
//!
//! Other nodes hold its address, so it is set aside when its node is made, and stays so while any
//! graph or executable refers to it. A replay only changes whether it counts as allocated.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::Action;
use super::schedule::Task;
use crate::error::error;
use crate::memory::Lease;
use crate::{Device, Result, Runtime};

/// Device memory for one allocating node, and at most one that frees it. If no node does, the
/// program frees it as any other, and it outlives the graph until then.
#[derive(Clone)]
pub struct GraphAllocation {
    block: Arc<Block>,
    size: usize,
}

struct Block {
    lease: Lease,
    size: usize,
    /// Whether a node allocates it and none frees it yet. Relaxed: it guards no data.
    awaits_free: AtomicBool,
    device: Device,
}

/// How many bytes of a device's memory graphs have.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct GraphMemoryUse {
    /// What replays have allocated and nobody has freed.
    pub used: u64,
    /// The most that was used at once.
    pub peak_used: u64,
    /// What is set aside for allocating nodes.
    pub reserved: u64,
    /// The most that was reserved at once.
    pub peak_reserved: u64,
}

/// What a device keeps about its graphs' memory.
#[derive(Default)]
pub(crate) struct DeviceGraphs(Mutex<Ledger>);

#[derive(Default)]
struct Ledger {
    blocks: BTreeMap<u64, Weak<Block>>,
    /// Those that a replay left allocated. The program may have freed them since.
    left_live: BTreeMap<u64, Weak<Block>>,
    usage: GraphMemoryUse,
}

impl GraphAllocation {
    /// Sets `size` bytes of `device` aside.
    pub fn new(device: &Device, size: usize) -> Result<Self> {
        let block = Arc::new(Block {
            lease: device.lease(size)?,
            size,
            awaits_free: AtomicBool::new(false),
            device: device.clone(),
        });
        let Ledger { blocks, usage, .. } = &mut *device.state.graphs.0.lock();
        blocks.insert(block.lease.address(), Arc::downgrade(&block));
        usage.reserved += size as u64;
        usage.peak_reserved = usage.peak_reserved.max(usage.reserved);
        Ok(Self { block, size })
    }

    /// Its address in kernels.
    pub fn address(&self) -> u64 {
        self.block.lease.address()
    }

    /// Its size in bytes.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The device that holds it.
    pub fn device(&self) -> &Device {
        &self.block.device
    }

    /// Lets the kernels of another device use it too.
    pub fn share_with(&self, device: &Device) -> Result<()> {
        self.block.lease.share_with(device)
    }

    pub(super) fn room(&self) -> usize {
        self.block.size
    }

    /// The same memory, for a node that comes after the one that frees it.
    pub(super) fn reuse(self, size: usize) -> Self {
        Self { size, ..self }
    }

    pub(super) fn set_live(&self, is_live: bool) {
        self.block.lease.set_live(is_live);
        let left_live = &mut self.device().state.graphs.0.lock().left_live;
        match is_live {
            true => left_live.insert(self.address(), Arc::downgrade(&self.block)),
            false => left_live.remove(&self.address()),
        };
    }

    /// Notes a new node that allocates or frees it. The two must take turns.
    pub(super) fn claim(&self, allocates: bool) -> Result<()> {
        if self.block.awaits_free.swap(allocates, Ordering::Relaxed) != allocates {
            return Ok(());
        }
        let verb = if allocates { "allocates" } else { "frees" };
        Err(error!(
            InvalidValue,
            "another node already {verb} the memory at {:#x}",
            self.address()
        ))
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // A forked child may have inherited the lock from a thread that it does not have.
        if !self.device.runtime.0.context.is_forked() {
            let ledger = &mut *self.device.state.graphs.0.lock();
            ledger.blocks.remove(&self.lease.address());
            ledger.left_live.remove(&self.lease.address());
            ledger.usage.reserved -= self.size as u64;
        }
    }
}

impl Runtime {
    /// The memory that a graph's node allocates at `address`.
    #[doc(hidden)]
    pub fn graph_allocation_at(&self, address: u64) -> Result<GraphAllocation> {
        let mut devices = self.0.devices.iter();
        let known = devices.find_map(|device| device.graphs.0.lock().blocks.get(&address).cloned());
        let block = known.and_then(|block| block.upgrade()).ok_or_else(|| {
            error!(
                InvalidValue,
                "a graph can only free what a graph allocates, and none allocates at {address:#x}"
            )
        })?;
        Ok(GraphAllocation {
            size: block.size,
            block,
        })
    }
}

impl Device {
    /// How much of its memory graphs have.
    #[doc(hidden)]
    pub fn graph_memory(&self) -> GraphMemoryUse {
        let ledger = self.state.graphs.0.lock();
        let usage = ledger.usage;
        let blocks = Vec::from_iter(ledger.left_live.values().filter_map(Weak::upgrade));
        // A block takes the lock as it ends.
        drop(ledger);
        let live = blocks.iter().filter(|block| block.lease.is_live());
        let used = live.map(|block| block.size as u64).sum();
        GraphMemoryUse { used, ..usage }
    }

    /// Gives the driver back the blocks that ended graphs have left empty.
    #[doc(hidden)]
    pub fn trim_graph_memory(&self) -> Result<()> {
        self.runtime.0.context.check()?;
        self.reclaim_memory();
        self.state.heap.trim();
        Ok(())
    }

    /// Starts [`GraphMemoryUse::peak_used`] again from zero.
    #[doc(hidden)]
    pub fn reset_peak_graph_use(&self) {
        self.state.graphs.0.lock().usage.peak_used = 0;
    }

    /// Starts [`GraphMemoryUse::peak_reserved`] again from zero.
    #[doc(hidden)]
    pub fn reset_peak_graph_reserve(&self) {
        self.state.graphs.0.lock().usage.peak_reserved = 0;
    }
}

/// What one replay does to graphs' memory.
#[derive(Default)]
pub(super) struct MemoryEffect {
    /// For each block, whether a replay starts by allocating it, and whether it leaves it so.
    blocks: Vec<(GraphAllocation, bool, bool)>,
    /// For each device, the most that a replay adds to its use.
    rises: Vec<(Device, u64)>,
}

impl MemoryEffect {
    pub(super) fn of(tasks: &[Task], order: &[(u32, u32)]) -> Self {
        let (mut blocks, mut rises) = (BTreeMap::new(), BTreeMap::new());
        for &(index, _) in order {
            let (memory, allocates) = match tasks[index as usize].work.action() {
                Action::Allocate(memory) => (memory, true),
                Action::Free(memory) => (memory, false),
                _ => continue,
            };
            let first = || (memory.clone(), allocates, allocates);
            blocks.entry(memory.address()).or_insert_with(first).2 = allocates;
            let (device, size) = (memory.device(), memory.room() as i64);
            let (_, now, peak) =
                (rises.entry(device.ordinal())).or_insert_with(|| (device.clone(), 0, 0));
            *now += if allocates { size } else { -size };
            *peak = (*now).max(*peak);
        }
        Self {
            blocks: blocks.into_values().collect(),
            rises: (rises
                .into_values()
                .map(|(device, _, peak)| (device, peak as u64)))
            .collect(),
        }
    }

    #[inline]
    pub(super) fn apply(&self, frees_first: bool) -> Result<()> {
        for (memory, starts_by_allocating, _) in &self.blocks {
            let address = memory.address();
            match (memory.block.lease.is_live(), starts_by_allocating) {
                (true, true) if frees_first => memory.set_live(false),
                (true, true) => {
                    return Err(error!(
                        InvalidValue,
                        "the memory at {address:#x} from the graph's last replay was not freed; free it, \
                         or instantiate the graph to free on launch"
                    ));
                }
                (false, false) => {
                    return Err(error!(
                        InvalidValue,
                        "the graph frees the memory at {address:#x}, which is not allocated"
                    ));
                }
                _ => {}
            }
        }
        for (device, rise) in &self.rises {
            let peak = device.graph_memory().used + rise;
            let usage = &mut device.state.graphs.0.lock().usage;
            usage.peak_used = usage.peak_used.max(peak);
        }
        for (memory, _, is_live) in &self.blocks {
            memory.set_live(*is_live);
        }
        Ok(())
    }
}

impl fmt::Debug for GraphAllocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "GraphAllocation({} at {:#x})", self.size, self.address())
    }
}
