//! Reserved addresses, and memory that is mapped there. All of it is in HIP's runtime, so that either
//! interface can use what the other has mapped.

use std::os::fd::IntoRawFd;

use hip_rt::raw::prelude::*;
use hip_rt::raw::{Access, PhysicalMemory, hsa};

use super::ipc::borrowed;
use crate::abi::{AccessDescriptor, Status, permission};
use crate::announce::{Hook, echo};
use crate::entry::export;
use crate::failure::{Failure, Result, failure};
use crate::foreign::{List, Out, nonzero};
use crate::state::agent::{Agent, any_runtime};
use crate::state::memory::Found;
use crate::state::pool::Pool;
use crate::state::system::System;

/// `MEMORY_TYPE_PINNED`. The driver never moves such memory, whichever type was asked for.
const PINNED: u32 = 1;
/// `HSA_AMD_VMEM_ADDRESS_NO_REGISTER`. The driver knows of no range of ours, so this only changes what is reported.
const NO_REGISTER: u64 = 1;

/// Marks the tag of memory that HSA made. HIP's own tags lack this bit, and HIP reads nothing from ours.
const HAS_ORIGIN: u32 = 1 << 15;

/// Memory keeps its pool and type as its tag, since a program can ask for them after releasing its handle.
fn tag_of(pool: Pool, kind: u32) -> u32 {
    pool.owner.node() << 20 | (pool.grain as u32) << 17 | kind << 16 | HAS_ORIGIN
}

fn origin_of(system: &'static System, memory: &PhysicalMemory) -> Option<(Pool, u32)> {
    let tag = memory.tag();
    if tag & HAS_ORIGIN == 0 {
        return Some((system.owner_of(memory)?.pools().next()?, PINNED));
    }
    let (mut pools, kind) = (system.agent_at((tag >> 20).into())?.pools(), tag >> 16 & 1);
    Some((pools.find(|&pool| tag_of(pool, kind) == tag)?, kind))
}

fn reserve(
    system: &System,
    address: Out<u64>,
    size: usize,
    wish: u64,
    alignment: usize,
    flags: u64,
) -> Result {
    let (address, size) = (address.required()?, nonzero(size, "the size")?);
    let start = any_runtime()?.reserve_raw(size, alignment, wish)?;
    system
        .reservations
        .lock()
        .insert(start, (size, flags & NO_REGISTER == 0));
    address.set(start)
}

#[export]
fn hsa_amd_vmem_address_reserve(
    system: &System,
    address: Out<u64>,
    size: usize,
    wish: u64,
    flags: u64,
) -> Result {
    reserve(system, address, size, wish, 0, flags)
}

#[export]
fn hsa_amd_vmem_address_reserve_align(
    system: &System,
    address: Out<u64>,
    size: usize,
    wish: u64,
    alignment: usize,
    flags: u64,
) -> Result {
    reserve(system, address, size, wish, alignment, flags)
}

#[export]
fn hsa_amd_vmem_address_free(system: &System, address: u64, size: usize) -> Result {
    any_runtime()?.unreserve_raw(address, size)?;
    system.reservations.lock().remove(&address);
    Ok(())
}

fn give_out(system: &System, memory: PhysicalMemory) -> u64 {
    let handle = memory.id();
    system
        .physical
        .lock()
        .entry(handle)
        .or_insert((memory, 0))
        .1 += 1;
    handle
}

fn memory_of(system: &System, handle: u64) -> Result<PhysicalMemory> {
    let found = system
        .physical
        .lock()
        .get(&handle)
        .map(|(memory, _)| memory.clone());
    found.ok_or_else(|| failure!(INVALID_ALLOCATION, "{handle:#x} is no handle of memory"))
}

fn device_of(agent: Agent) -> Result<hip_rt::Device> {
    any_runtime()?;
    agent.device_of_hip().ok_or_else(|| {
        failure!(
            NOT_SUPPORTED,
            "virtual memory is only for the GPUs that HIP sees, and node {} is none",
            agent.node()
        )
    })
}

#[export]
fn hsa_amd_vmem_handle_create(
    system: &'static System,
    pool: u64,
    size: usize,
    kind: u32,
    _flags: u64,
    handle: Out<u64>,
) -> Result {
    let (handle, size) = (handle.required()?, nonzero(size, "the size")?);
    let pool = system.pool(pool);
    let pool =
        pool.map_err(|it| it.recode(Status::INVALID_MEMORY_POOL, Status::INVALID_ARGUMENT))?;
    if kind > PINNED {
        return Err(failure!(INVALID_ARGUMENT, "{kind} is no type of memory"));
    }
    let device = if pool.is_on_host() {
        pool.owner.device()
    } else {
        device_of(pool.owner)
    };
    let memory = device?.create_physical(pool.placement(0)?, size, tag_of(pool, kind))?;
    handle.set(give_out(system, memory))
}

#[export]
fn hsa_amd_vmem_handle_release(system: &System, handle: u64) -> Result {
    // Dropped after the lock is.
    let _memory = memory_of(system, handle)?;
    let mut all = system.physical.lock();
    match all.get_mut(&handle) {
        Some((_, count @ 2..)) => *count -= 1,
        _ => drop(all.remove(&handle)),
    }
    Ok(())
}

#[export]
fn hsa_amd_vmem_retain_alloc_handle(system: &System, handle: Out<u64>, address: u64) -> Result {
    let (handle, address) = (handle.required()?, nonzero(address, "the address")?);
    let found = any_runtime()?.mapping_at(address)?;
    let (_, memory) =
        found.ok_or_else(|| failure!(INVALID_ALLOCATION, "nothing is mapped at {address:#x}"))?;
    handle.set(give_out(system, memory))
}

#[export]
fn hsa_amd_vmem_get_alloc_properties_from_handle(
    system: &'static System,
    handle: u64,
    pool: Out<u64>,
    kind: Out<u32>,
) -> Result {
    let (pool, kind) = (pool.required()?, kind.required()?);
    let origin = origin_of(system, &memory_of(system, handle)?);
    pool.write(origin.map_or(0, |it| it.0.handle()));
    kind.set(origin.map_or(PINNED, |it| it.1))
}

#[export]
fn hsa_amd_vmem_export_shareable_handle(
    system: &System,
    fd: Out<i32>,
    handle: u64,
    _flags: u64,
) -> Result {
    fd.required()?
        .set(memory_of(system, handle)?.export()?.into_raw_fd())
}

#[export]
fn hsa_amd_vmem_import_shareable_handle(system: &System, fd: i32, handle: Out<u64>) -> Result {
    let (handle, device) = (handle.required()?, any_runtime()?.device(0)?);
    handle.set(give_out(system, device.import_physical(borrowed(fd)?, 0)?))
}

#[export]
fn hsa_amd_vmem_map(
    system: &System,
    address: u64,
    size: usize,
    offset: usize,
    handle: u64,
    _flags: u64,
) -> Result {
    if echo(Hook::Map, address).is_some() {
        return Ok(());
    }
    let (address, size) = (nonzero(address, "the address")?, nonzero(size, "the size")?);
    let memory = memory_of(system, handle)?;
    if (offset, size) != (0, memory.size()) {
        return Err(failure!(
            INVALID_ARGUMENT,
            "only all {} bytes can be mapped, and not {size} from offset {offset}",
            memory.size()
        ));
    }
    any_runtime()?.map_raw(address, &memory)?;
    system.mappings.lock().insert(address, size);
    Ok(())
}

#[export]
fn hsa_amd_vmem_unmap(system: &System, address: u64, size: usize) -> Result {
    if echo(Hook::Unmap, address).is_some() {
        return Ok(());
    }
    let (address, size) = (nonzero(address, "the address")?, nonzero(size, "the size")?);
    // SAFETY: in HSA the caller is done with what it unmaps.
    unsafe { any_runtime()?.unmap_raw(address, size) }.map_err(not_mapped)?;
    let ended = address..address + size as u64;
    (system.mappings.lock().extract_if(ended, |_, _| true)).for_each(drop);
    Ok(())
}

fn not_mapped(error: hip_rt::Error) -> Failure {
    Failure::from(error).recode(Status::INVALID_ARGUMENT, Status::INVALID_ALLOCATION)
}

fn set_access(user: Agent, address: u64, size: usize, access: Access) -> Result {
    match user {
        Agent::Cpu(_) => any_runtime()?.set_host_access_raw(address, size, access),
        // It runs no kernel, and its copies need no access.
        Agent::Gpu(_) if user.device_of_hip().is_none() => Ok(()),
        Agent::Gpu(_) => device_of(user)?.set_access_raw(address, size, access),
    }
    .map_err(not_mapped)
}

/// Lets `users` read and write the mapping of `run` that `address` lies in and, as in ROCr, those after it.
pub(super) fn allow_access(run: &Found, address: u64, users: &[Agent]) -> Result {
    let start = (run.runtime.mapping_at(address)?).map_or(address, |(mapped, _)| mapped.start);
    let size = (run.allocation.address + run.allocation.size - start) as usize;
    (users.iter()).try_for_each(|&user| set_access(user, start, size, Access::ReadWrite))
}

#[export]
fn hsa_amd_vmem_set_access(
    system: &'static System,
    address: u64,
    size: usize,
    wishes: List<AccessDescriptor>,
    count: usize,
) -> Result {
    let (address, size) = (nonzero(address, "the address")?, nonzero(size, "the size")?);
    for wish in wishes.items(
        nonzero(count, "the count of descriptors")?,
        "the list of descriptors",
    )? {
        let access = match wish.permissions {
            permission::NONE => Access::None,
            permission::READ => Access::Read,
            permission::WRITE | permission::READ_WRITE => Access::ReadWrite,
            other => return Err(failure!(INVALID_ARGUMENT, "{other} is no kind of access")),
        };
        set_access(system.agent(wish.agent)?, address, size, access)?;
    }
    Ok(())
}

#[export]
fn hsa_amd_vmem_get_access(
    system: &'static System,
    address: u64,
    permissions: Out<u32>,
    agent: u64,
) -> Result {
    let (address, permissions) = (nonzero(address, "the address")?, permissions.required()?);
    let access = match system.agent(agent)? {
        Agent::Cpu(_) => hsa::host_access(any_runtime()?, address).map_err(not_mapped)?,
        agent @ Agent::Gpu(_) if agent.device_of_hip().is_none() => Access::None,
        agent => device_of(agent)?.access_raw(address).map_err(not_mapped)?,
    };
    permissions.set(match access {
        Access::None => permission::NONE,
        Access::Read => permission::READ,
        Access::ReadWrite => permission::READ_WRITE,
    })
}
