//! The memory of allocating nodes, and what a replay does to it.
//!
//! | Allocations | Share memory if |
//! |---|---|
//! | Temporaries of one graph, which it frees again | One is allocated after the other's free |
//! | Temporaries of two graphs | They are replayed in the same stream, or one replay has finished |
//! | One that outlives its replay, and any of another graph | It has been freed, and the work before that has finished |
//!
//! Work that touches a node's address before the first replay, or after a trim, faults. Before Linux 6.8, and
//! in the checking mode, a node has its memory for all its life instead.

mod layout;
mod plan;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use crate::base::{Result, error};
use crate::device::{Device, Runtime};
use crate::memory::GraphBlock;
pub(super) use plan::MemoryPlan;

/// Below this size, a capture gives an allocation the addresses of one that was freed. That spares
/// mappings and fences, and keeps only a little memory from others.
const SMALL: usize = 2 << 20;

/// Device memory for one allocating node, and at most one that frees it. If no node does, the
/// program frees it as any other, and it outlives the graph until then.
#[derive(Clone)]
pub struct GraphAllocation {
    block: Arc<GraphBlock>,
    size: usize,
    device: Device,
}

impl GraphAllocation {
    /// Reserves addresses for `size` bytes of `device`. A replay puts memory there.
    pub fn new(device: &Device, size: usize) -> Result<Self> {
        let block = GraphBlock::new(&device.runtime.0.allocator, device.ordinal(), size)?;
        let device = device.clone();
        Ok(Self {
            block,
            size,
            device,
        })
    }

    /// Its address in kernels.
    pub fn address(&self) -> u64 {
        self.block.address()
    }

    /// Its size in bytes.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The device that holds it.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Lets the kernels of another device use it too.
    pub fn share_with(&self, device: &Device) -> Result<()> {
        self.block.share_with(&device.memory())
    }

    pub(super) fn room(&self) -> usize {
        self.block.size
    }

    /// Whether a node that comes after its free should take it over, for `size` bytes of `device`.
    pub(super) fn suits(&self, device: &Device, size: usize) -> bool {
        self.device == *device
            && (size..=size.saturating_mul(2)).contains(&self.room())
            && (self.room() < SMALL || !self.block.is_virtual())
    }

    /// The same memory, for a node that comes after the one that frees it.
    pub(super) fn reuse(self, size: usize) -> Self {
        Self { size, ..self }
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

    pub(crate) fn at(runtime: &Runtime, address: u64) -> Result<Self> {
        let block = runtime.0.allocator.graph_block_at(address).ok_or_else(|| {
            error!(
                InvalidValue,
                "a graph can only free what a graph allocates, and none allocates at {address:#x}"
            )
        })?;
        Ok(Self {
            size: block.size,
            device: runtime.known_device(block.device),
            block,
        })
    }
}

impl fmt::Debug for GraphAllocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "GraphAllocation({} at {:#x})", self.size, self.address())
    }
}
