//! Allocating, locking and freeing memory, and giving agents access to it.

use std::ptr::NonNull;

use hip_rt::raw::prelude::*;
use hip_rt::raw::{MemoryKind, hsa};

use crate::abi::{Status, global_flags, permission, pool_flags};
use crate::announce::{Hook, echo};
use crate::entry::export;
use crate::failure::{Result, failure};
use crate::foreign::{List, Out, nonzero, required};
use crate::state::agent::{Agent, any_runtime};
use crate::state::memory::{Found, around, find};
use crate::state::pool::{Grain, Pool};
use crate::state::system::System;

fn allocate(system: &System, pool: Pool, size: usize, flags: u32) -> Result<u64> {
    let (placement, limit) = (pool.placement(flags)?, pool.limit(system));
    if size as u64 > limit {
        return Err(failure!(
            INVALID_ALLOCATION,
            "{size} bytes are more than the pool's {limit}"
        ));
    }
    Ok(hsa::allocate(&pool.owner.device()?, placement, size)?)
}

#[export]
fn hsa_amd_memory_pool_allocate(
    system: &'static System,
    pool: u64,
    size: usize,
    flags: u32,
    address: Out<u64>,
) -> Result {
    let (address, size) = (address.required()?, nonzero(size, "the size")?);
    address.set(match echo(Hook::Allocate, pool) {
        Some(made) => made,
        None => allocate(system, system.pool(pool)?, size, flags)?,
    })
}

#[export]
fn hsa_memory_allocate(
    system: &'static System,
    region: u64,
    size: usize,
    address: Out<u64>,
) -> Result {
    let (address, size) = (address.required()?, nonzero(size, "the size")?);
    let pool = super::pool::region(system, region)?;
    address.set(allocate(system, pool, size, 0)?)
}

/// Unlike `hipFree` it waits for no work, though the memory is reused only after what is in flight.
pub(super) fn release(system: &System, found: &Found) -> Result {
    system.notes.end(&found.allocation);
    // SAFETY: in HSA the caller owns what it frees.
    Ok(unsafe { found.runtime.free_later_raw(found.allocation.address) }?)
}

fn free(system: &System, address: u64) -> Result {
    let can_free = |found: &Found| {
        let allocation = &found.allocation;
        allocation.address == address
            && allocation.kind != MemoryKind::Registered
            && !allocation.is_mapped
            && !found.is_import()
    };
    match find(address).filter(can_free) {
        Some(found) => release(system, &found),
        None if address == 0 => Ok(()),
        None => Err(failure!(
            INVALID_ALLOCATION,
            "{address:#x} is not the start of a live allocation"
        )),
    }
}

#[export]
fn hsa_amd_memory_pool_free(system: &System, address: u64) -> Result {
    echo(Hook::Free, address).map_or_else(|| free(system, address), |_| Ok(()))
}

#[export]
fn hsa_memory_free(system: &System, address: u64) -> Result {
    free(system, address)
}

/// Maps device memory on each of `users` that can run the program's kernels, for the rest of its life.
/// A GPU that is hidden from HIP can only copy, which needs no access. Host memory is mapped everywhere.
pub(super) fn allow_access(found: &Found, users: &[Agent]) -> Result {
    let devices = users
        .iter()
        .filter_map(|user| Some((user, user.device_of_hip()?)));
    for (user, device) in devices.filter(|_| found.is_on_device()) {
        if !hsa::allow_access(found.runtime, &found.allocation, &device)? {
            return Err(failure!(
                OUT_OF_RESOURCES,
                "the GPU of node {} has no link to that memory; peers need xGMI, or a large BAR and \
                 a kernel with CONFIG_HSA_AMD_P2P",
                user.node()
            ));
        }
    }
    Ok(())
}

#[export]
fn hsa_amd_agents_allow_access(
    system: &'static System,
    count: u32,
    agents: List<u64>,
    flags: List<u32>,
    address: u64,
) -> Result {
    flags.exactly(0, "the reserved list of flags")?;
    let agents = agents.items(
        nonzero(count, "the count of agents")? as usize,
        "the list of agents",
    )?;
    let found = around(nonzero(address, "the address")?, 1)?;
    let users = system.agents_in(agents)?;
    match found.allocation.is_mapped {
        true => super::virtual_memory::allow_access(&found, address, &users),
        false => allow_access(&found, &users),
    }
}

/// Each agent's access is coherent or made so by its waits, so none needs to own the memory.
#[export]
fn hsa_memory_assign_agent(
    system: &'static System,
    address: u64,
    agent: u64,
    access: u32,
) -> Result {
    nonzero(address, "the address")?;
    if !(permission::READ..=permission::READ_WRITE).contains(&access) {
        return Err(failure!(INVALID_ARGUMENT, "{access} is no kind of access"));
    }
    system.agent(agent).map(drop)
}

/// HSA makes this a hint, for agents that reach all host memory anyway.
#[export]
fn hsa_memory_register(_: &System, address: u64, size: usize) -> Result {
    match address {
        0 => Ok(()),
        _ => nonzero(size, "the size").map(drop),
    }
}

#[export]
fn hsa_memory_deregister(_: &System, _address: u64, _size: usize) -> Result {
    Ok(())
}

/// The arguments that both ways of locking have.
struct LockRequest {
    start: Option<NonNull<u8>>,
    size: usize,
    agents: List<u64>,
    count: i32,
    device_address: Out<u64>,
}

impl LockRequest {
    /// Every GPU gets the memory, whichever are named.
    fn run(self, system: &'static System, pool: Option<u64>, flags: u32) -> Result {
        let memory = (
            required(self.start, "the memory")?,
            nonzero(self.size, "the size")?,
        );
        let device_address = self.device_address.required()?;
        device_address.write(0);
        let count = usize::try_from(self.count);
        let count =
            count.map_err(|_| failure!(INVALID_ARGUMENT, "the count of agents is negative"))?;
        let agents = self.agents.exactly(count, "the list of agents")?;
        let pool = pool.map(|pool| system.pool(pool)).transpose()?;
        if pool.is_some_and(|pool| !pool.is_on_host()) {
            return Err(failure!(
                INVALID_MEMORY_POOL,
                "host memory can be locked only to a CPU's pool"
            ));
        }
        system.agents_in(agents)?;

        let is_uncached =
            flags & pool_flags::UNCACHED != 0 || pool.is_some_and(|it| it.grain == Grain::Extended);
        let reported = pool.map_or(global_flags::COARSE_GRAINED, Pool::global_flags);
        let device = any_runtime()?.device(0)?;
        // SAFETY: HSA requires that the memory stays mapped until it is unlocked.
        let locked = unsafe { system.locks.lock(&device, memory, reported, is_uncached) };
        device_address.set(locked.map_err(|it| it.recode(Status::INVALID_ARGUMENT, Status::ERROR))?)
    }
}

#[export]
fn hsa_amd_memory_lock(
    system: &'static System,
    start: Option<NonNull<u8>>,
    size: usize,
    agents: List<u64>,
    count: i32,
    device_address: Out<u64>,
) -> Result {
    LockRequest {
        start,
        size,
        agents,
        count,
        device_address,
    }
    .run(system, None, 0)
}

#[export]
fn hsa_amd_memory_lock_to_pool(
    system: &'static System,
    start: Option<NonNull<u8>>,
    size: usize,
    agents: List<u64>,
    count: i32,
    pool: u64,
    flags: u32,
    device_address: Out<u64>,
) -> Result {
    LockRequest {
        start,
        size,
        agents,
        count,
        device_address,
    }
    .run(system, Some(pool), flags)
}

#[export]
fn hsa_amd_memory_unlock(system: &System, start: u64) -> Result {
    system.locks.unlock(start)
}
