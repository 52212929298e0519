//! The allocator: device memory, pinned host memory, and what is known of each address.
//!
//! It is handed each device's queue pool, since freed memory is only reused once the work that
//! could reach it has finished.
//!
//! | Freed memory | Is held by |
//! |---|---|
//! | Allocations, code, registrations, mappings and imports | Work that was submitted after it was made, on the GPUs that have it mapped. All GPUs map host memory. |
//! | What a stream gives back to a pool | That stream's earlier work |
//! | Staging memory | The copy's streams |
//!
//! After a fault from which a reset can recover, the unfinished work holds its memory until that reset. A
//! device that is lost for good holds nothing back.
//!
//! To follow a free, read `allocation.rs`, `activity.rs`, `heap/mod.rs` and `quarantine.rs` in that order.

mod activity;
mod advice;
mod allocation;
mod borrowed;
mod checking;
mod dma_buf;
mod graph;
mod heap;
mod host_registration;
mod hsa;
mod migration;
mod peer;
mod peer_buffer;
mod placement;
mod pool;
mod quarantine;
mod reclaim;
mod retired;
mod table;
mod virtual_memory;

use std::sync::{Arc, OnceLock, Weak};

use aql_queue::Context;
use kfd_ioctl::{Gpu, Memory};

use crate::base::{Agent, Result};
use crate::ipc::Sharing;
use crate::queue::QueuePool;
use activity::Activity;
pub(crate) use activity::Moment;
use advice::AdviceTable;
pub use advice::{Advice, Advised, Processor};
use checking::CheckingMode;
use graph::GraphMemory;
pub use graph::GraphMemoryUse;
pub(crate) use graph::{BlockUse, Claim, Footprint, GraphBlock};
pub(crate) use heap::{ALIGNMENT, Fragment, Heap};
pub use host_registration::RegisterOptions;
use host_registration::Registrations;
pub use hsa::LockedPages;
pub use peer::PeerLink;
use peer::Peers;
pub(crate) use peer_buffer::{Loan, Term};
use placement::HostHeaps;
pub use placement::Placement;
pub(crate) use pool::PoolState;
use pool::Pools;
pub use pool::{PoolSettings, PoolUsage};
use retired::Retired;
use table::AddressTable;
pub(crate) use table::Neighbour;
pub use table::{Allocation, MemoryKind};
pub(crate) use virtual_memory::PhysicalPages;
use virtual_memory::Reservations;
pub use virtual_memory::{Access, MAPPING_GRANULE};

/// All memory of one runtime.
pub(crate) struct Allocator {
    devices: Box<[DeviceMemory]>,
    /// Host memory, for each NUMA node that has a device.
    hosts: Vec<Arc<HostHeaps>>,
    /// Whether kernels can use the program's own memory without its being registered.
    pub(crate) reaches_pageable: bool,
    table: AddressTable,
    activity: Activity,
    retired: Retired,
    registrations: Registrations,
    reservations: Reservations,
    advice: AdviceTable,
    checking: CheckingMode,
    sharing: Arc<Sharing>,
    context: Arc<Context>,
    /// For callbacks and pools, which must not keep it alive.
    this: Weak<Self>,
}

/// What the allocator keeps for one device.
struct DeviceMemory {
    queue_pool: Arc<QueuePool>,
    heap: Heap,
    /// The host memory that is nearest to it.
    host: Arc<HostHeaps>,
    pools: Pools,
    /// The heaps of the rarer [`Placement`]s in device memory.
    rare_heaps: [OnceLock<Heap>; 3],
    code_heap: OnceLock<Heap>,
    peers: Peers,
    graphs: GraphMemory,
    agent: Agent,
}

/// The allocator, acting for one device.
#[derive(Clone, Copy)]
pub(crate) struct DeviceAllocator<'a> {
    allocator: &'a Allocator,
    state: &'a DeviceMemory,
}

impl Allocator {
    /// There is a queue pool for each device, and at least one.
    pub(crate) fn new(queue_pools: &[Arc<QueuePool>], sharing: &Arc<Sharing>) -> Arc<Self> {
        let mut hosts = Vec::new();
        let devices = queue_pools.iter().map(|queue_pool| DeviceMemory {
            host: HostHeaps::nearest(&mut hosts, &queue_pool.agent),
            queue_pool: queue_pool.clone(),
            heap: Heap::new(Memory::Device, &queue_pool.agent.gpu, &[]),
            pools: Pools::default(),
            rare_heaps: Default::default(),
            code_heap: OnceLock::new(),
            peers: Peers::default(),
            graphs: GraphMemory::default(),
            agent: queue_pool.agent.clone(),
        });
        let devices = devices.collect();
        let context = &queue_pools[0].agent.context;
        Arc::new_cyclic(|this| Self {
            devices,
            hosts,
            reaches_pageable: queue_pools[0].agent.properties.reaches_pageable_memory,
            table: AddressTable::default(),
            activity: Activity::default(),
            retired: Retired::default(),
            registrations: Registrations::default(),
            reservations: Reservations::default(),
            advice: AdviceTable::default(),
            checking: CheckingMode::default(),
            sharing: sharing.clone(),
            context: context.clone(),
            this: this.clone(),
        })
    }

    #[inline(always)]
    pub(crate) fn device(&self, ordinal: usize) -> DeviceAllocator<'_> {
        let (allocator, state) = (self, &self.devices[ordinal]);
        DeviceAllocator { allocator, state }
    }

    fn devices(&self) -> impl Iterator<Item = DeviceAllocator<'_>> {
        (0..self.devices.len()).map(|ordinal| self.device(ordinal))
    }

    /// Fails only in a forked child, for calls that still work after a fault.
    #[inline]
    pub(crate) fn check_not_forked(&self) -> Result<()> {
        match self.context.check() {
            Err(error @ aql_queue::Error::Forked) => Err(error.into()),
            _ => Ok(()),
        }
    }
}

impl<'a> DeviceAllocator<'a> {
    fn gpu(&self) -> &'a Arc<Gpu> {
        &self.state.agent.gpu
    }

    #[inline]
    fn ordinal(&self) -> usize {
        self.state.agent.ordinal
    }

    #[inline]
    fn check(&self) -> Result<()> {
        self.state.agent.check()
    }
}
