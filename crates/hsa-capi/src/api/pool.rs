//! What pools and regions there are, and who can reach them.

use std::ffi::c_void;

use kfd_ioctl::PAGE_SIZE;
use kfd_ioctl::topology::LinkDetails;

use crate::abi::{
    LinkInfo, Status, agent_pool_info, memory_info, pool_access, pool_info, region_info,
};
use crate::entry::export;
use crate::failure::Result;
use crate::foreign::{Out, Value, Visitor, unknown_attribute, visit};
use crate::state::agent::Agent;
use crate::state::pool::{Grain, Pool};
use crate::state::system::System;

/// The size of a GPU's large pages.
const LARGE_PAGE: usize = 2 << 20;

#[export]
fn hsa_amd_agent_iterate_memory_pools(
    system: &'static System,
    agent: u64,
    visitor: Visitor,
    data: usize,
) -> Result {
    visit(
        system.agent(agent)?.pools().map(Pool::handle),
        visitor,
        data,
    )
}

/// An agent's regions are a GPU's own pools, and then all of the host's, the coarse-grained ones last.
#[export]
fn hsa_agent_iterate_regions(
    system: &'static System,
    agent: u64,
    visitor: Visitor,
    data: usize,
) -> Result {
    let own = system
        .agent(agent)?
        .pools()
        .filter(|pool| !pool.is_on_host());
    let mut hosts = Vec::from_iter(
        system
            .agents()
            .flat_map(Agent::pools)
            .filter(|it| it.is_on_host()),
    );
    hosts.sort_by_key(|pool| pool.grain == Grain::Coarse || pool.grain == Grain::Extended);
    visit(own.chain(hosts).map(Pool::handle), visitor, data)
}

pub(super) fn region(system: &'static System, handle: u64) -> Result<Pool> {
    (system.pool(handle))
        .map_err(|it| it.recode(Status::INVALID_MEMORY_POOL, Status::INVALID_REGION))
}

/// The attributes that pools and regions share.
fn describe(pool: Pool, attribute: u32, value: &Value) -> Result {
    match attribute {
        memory_info::SEGMENT => value.put(if pool.grain == Grain::Group { 3u32 } else { 0 }),
        memory_info::GLOBAL_FLAGS => value.put(pool.global_flags()),
        memory_info::SIZE => value.put(pool.size()),
        memory_info::ALLOC_ALLOWED => value.put(pool.can_allocate()),
        memory_info::ALLOC_GRANULE | memory_info::ALLOC_ALIGNMENT => {
            value.put(PAGE_SIZE * usize::from(pool.can_allocate()))
        }
        _ => unknown_attribute(attribute),
    }
}

#[export]
fn hsa_amd_memory_pool_get_info(
    system: &'static System,
    pool: u64,
    attribute: u32,
    value: Out<c_void>,
) -> Result {
    let (value, pool) = (value.required()?, system.pool(pool)?);
    match attribute {
        pool_info::ACCESSIBLE_BY_ALL => value.put(pool.is_on_host()),
        pool_info::ALLOC_MAX_SIZE => value.put(pool.limit(system)),
        pool_info::LOCATION if pool.can_allocate() => value.put(u32::from(!pool.is_on_host())),
        pool_info::ALLOC_REC_GRANULE if pool.is_on_host() => value.put(PAGE_SIZE),
        pool_info::ALLOC_REC_GRANULE => value.put(LARGE_PAGE * usize::from(pool.can_allocate())),
        _ => describe(pool, attribute, &value),
    }
}

#[export]
fn hsa_region_get_info(
    system: &'static System,
    handle: u64,
    attribute: u32,
    value: Out<c_void>,
) -> Result {
    let (value, pool) = (value.required()?, region(system, handle)?);
    let memory = pool
        .owner
        .gpu()
        .filter(|_| pool.can_allocate())
        .map(|gpu| &gpu.node);
    match attribute {
        region_info::ALLOC_MAX_SIZE => value.put(pool.limit(system)),
        region_info::HOST_ACCESSIBLE => value.put(pool.is_on_host()),
        region_info::BASE if pool.can_allocate() => value.put(0u64),
        region_info::BASE => {
            let device = pool.owner.device()?;
            value.put(hip_rt::raw::hsa::gpu_of(&device).apertures().lds_base)
        }
        region_info::BUS_WIDTH => value.put(memory.map_or(0, |it| it.memory_bus_width)),
        region_info::MAX_CLOCK_FREQUENCY => value.put(memory.map_or(0, |it| it.memory_clock_mhz)),
        _ => describe(pool, attribute, &value),
    }
}

fn link_info(link: &LinkDetails) -> LinkInfo {
    LinkInfo {
        latency: link.latency,
        bandwidth: link.bandwidth,
        has_atomics: link.has_atomics,
        is_coherent: link.is_coherent,
        _padding: 0,
        // From the driver's numbers to HSA's: QPI, PCIe, InfiniBand, xGMI, and else HyperTransport.
        kind: match link.kind {
            5 => 1,
            2 => 2,
            9 => 3,
            11 => 4,
            _ => 0,
        },
        numa_distance: link.weight,
    }
}

#[export]
fn hsa_amd_agent_memory_pool_get_info(
    system: &'static System,
    agent: u64,
    pool: u64,
    attribute: u32,
    value: Out<c_void>,
) -> Result {
    let (value, agent, pool) = (value.required()?, system.agent(agent)?, system.pool(pool)?);
    let access = pool.access_of(agent);
    let link = agent
        .link_to(pool.owner)
        .filter(|_| access != pool_access::NEVER_ALLOWED);
    match attribute {
        agent_pool_info::ACCESS => value.put(access),
        agent_pool_info::NUM_LINK_HOPS => value.put(u32::from(link.is_some())),
        agent_pool_info::LINK_INFO => value.put(link.map(link_info).unwrap_or_default()),
        _ => unknown_attribute(attribute),
    }
}
