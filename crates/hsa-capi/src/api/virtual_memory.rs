//! Reserved addresses, and memory that is mapped there. All of it is in HIP's runtime, so that either
//! interface can use what the other has mapped.

use std::os::fd::IntoRawFd;

use hip_rt::raw::prelude::*;
use hip_rt::raw::{Access, PhysicalMemory};

use super::ipc::borrowed;
use crate::abi::{AccessDescriptor, Status, permission};
use crate::announce::{Hook, echo};
use crate::entry::export;
use crate::failure::{Failure, Result, failure};
use crate::foreign::{List, Out, nonzero};
use crate::state::agent::{Agent, any_runtime};
use crate::state::pool::Pool;
use crate::state::system::System;

/// `MEMORY_TYPE_PINNED`. The driver never moves such memory, whichever type was asked for.
const PINNED: u32 = 1;

fn reserve(system: &System, address: Out<u64>, size: usize, wish: u64, alignment: usize) -> Result {
    let (address, size) = (address.required()?, nonzero(size, "the size")?);
    let start = any_runtime()?.reserve_raw(size, alignment, wish)?;
    system.reservations.lock().insert(start, size);
    address.set(start)
}

/// The one flag says that the range need not be registered with the driver, and ours never is.
#[export]
fn hsa_amd_vmem_address_reserve(
    system: &System,
    address: Out<u64>,
    size: usize,
    wish: u64,
    _flags: u64,
) -> Result {
    reserve(system, address, size, wish, 0)
}

#[export]
fn hsa_amd_vmem_address_reserve_align(
    system: &System,
    address: Out<u64>,
    size: usize,
    wish: u64,
    alignment: usize,
    _flags: u64,
) -> Result {
    reserve(system, address, size, wish, alignment)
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
    let memory = device?.create_physical(pool.placement(0)?, size, 0)?;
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
    let owner = system.owner_of(&memory_of(system, handle)?);
    pool.write((owner.and_then(|it| it.pools().next())).map_or(0, Pool::handle));
    kind.set(PINNED)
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
        match system.agent(wish.agent)? {
            Agent::Cpu(_) => {
                (any_runtime()?.set_host_access_raw(address, size, access)).map_err(not_mapped)?
            }
            // It runs no kernel, and its copies need no access.
            agent @ Agent::Gpu(_) if agent.device_of_hip().is_none() => {}
            agent => device_of(agent)?
                .set_access_raw(address, size, access)
                .map_err(not_mapped)?,
        }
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
        agent @ Agent::Gpu(_) if agent.device_of_hip().is_none() => Access::None,
        agent => device_of(agent)?.access_raw(address).map_err(not_mapped)?,
    };
    permissions.set(match access {
        Access::None => permission::NONE,
        Access::Read => permission::READ,
        Access::ReadWrite => permission::READ_WRITE,
    })
}
