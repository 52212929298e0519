//! What is known of an address, and what programs attach to one.

use std::ops::Range;
use std::ptr::NonNull;

use hip_rt::raw::prelude::*;
use hip_rt::raw::{MemoryKind, hsa};

use crate::abi::{PointerInfo, global_flags, pointer_type};
use crate::entry::export;
use crate::failure::{Result, failure};
use crate::foreign::{Out, nonzero, required};
use crate::state::agent::{Agent, device_in};
use crate::state::locks::Lock;
use crate::state::memory::{Found, around, find};
use crate::state::notes::Callback;
use crate::state::system::System;

fn describe_allocation(
    system: &'static System,
    found: &Found,
    address: u64,
) -> Result<PointerInfo> {
    let (allocation, device) = (&found.allocation, found.device());
    let user_data = system
        .notes
        .read(allocation, |note| note.user_data)
        .unwrap_or(0);
    let owner = match allocation.kind {
        MemoryKind::Device => system.agent_of(&device),
        _ => system.cpu_at(device.numa_node()),
    };
    let mut info = PointerInfo {
        kind: match allocation.kind {
            MemoryKind::Registered => pointer_type::LOCKED,
            _ if allocation.is_mapped => pointer_type::VMEM,
            _ if allocation.is_managed => pointer_type::RESERVED_ADDR,
            // As in ROCr, which has had no other way to attach memory since it took to dma-bufs.
            _ if found.is_import() => pointer_type::GRAPHICS,
            _ => pointer_type::HSA,
        },
        agent_base: allocation.device_address.0,
        host_base: allocation.address,
        size_in_bytes: allocation.size,
        user_data,
        owner: owner.map_or(0, Agent::handle),
        global_flags: match allocation.is_coherent {
            true => global_flags::FINE_GRAINED,
            false => global_flags::COARSE_GRAINED,
        },
        is_registered: true,
        ..PointerInfo::default()
    };
    // The runtime takes adjacent mappings for one allocation, and HSA does not.
    if allocation.is_mapped
        && let Some((Range { start, end }, memory)) = found.runtime.mapping_at(address)?
    {
        (info.agent_base, info.host_base, info.size_in_bytes) = (start, start, end - start);
        info.owner = system.owner_of(&memory).map_or(0, Agent::handle);
    }
    Ok(info)
}

fn describe_lock(system: &'static System, lock: &Lock) -> PointerInfo {
    PointerInfo {
        kind: pointer_type::LOCKED,
        agent_base: lock.device_address,
        host_base: lock.start,
        size_in_bytes: lock.size,
        owner: system.cpu_at(0).map_or(0, Agent::handle),
        global_flags: lock.global_flags,
        is_registered: true,
        ..PointerInfo::default()
    }
}

/// A reserved range in which nothing is mapped at `address`.
fn describe_reservation(system: &System, address: u64) -> Option<PointerInfo> {
    let range = hsa::open_runtimes().find_map(|it| hsa::reservation_at(it, address))?;
    Some(PointerInfo {
        kind: pointer_type::RESERVED_ADDR,
        host_base: range.start,
        size_in_bytes: range.end - range.start,
        is_registered: (system.reservations.lock().get(&range.start)).is_none_or(|it| it.1),
        ..PointerInfo::default()
    })
}

/// The GPUs that have the memory mapped. Locked memory is no allocation.
fn users(system: &'static System, found: Option<&Found>) -> Vec<u64> {
    let has_access = |agent: &Agent| {
        let device =
            (agent.gpu()).and_then(|gpu| hsa::open_runtimes().find_map(|it| device_in(it, gpu)));
        device.is_some_and(|user| match found {
            Some(found) => hsa::has_access(found.runtime, &found.allocation, &user),
            None => agent.device_of_hip().is_some(),
        })
    };
    Vec::from_iter(system.agents().filter(has_access).map(Agent::handle))
}

#[export]
fn hsa_amd_pointer_info(
    system: &'static System,
    address: u64,
    info: Option<NonNull<u32>>,
    allocate: Option<extern "C" fn(usize) -> *mut u64>,
    count: Out<u32>,
    agents: Out<*mut u64>,
) -> Result {
    let (address, place) = (
        nonzero(address, "the address")?,
        required(info, "the struct")?,
    );
    // SAFETY: by HSA's contract the struct starts with its size.
    let room = nonzero(unsafe { place.read() }, "the struct's size")?;
    // With shared virtual memory ROCr does not know locked memory, and UCX counts on that: it takes a
    // buffer that starts inside a lock of its own size for the lock.
    let knows_locks = !system.machine.has_svm;
    let found =
        find(address).filter(|it| knows_locks || it.allocation.kind != MemoryKind::Registered);
    let lock = || knows_locks.then(|| system.locks.around(address))?;
    let mut info = match &found {
        Some(found) => describe_allocation(system, found, address)?,
        None => (lock().map(|it| describe_lock(system, &it)))
            .or_else(|| describe_reservation(system, address))
            .unwrap_or_default(),
    };
    info.size = room.min(size_of::<PointerInfo>() as u32);
    // SAFETY: both structs have that many bytes, and ours has no gaps.
    unsafe {
        (&raw const info)
            .cast::<u8>()
            .copy_to(place.as_ptr().cast(), info.size as usize)
    };

    let (Some(allocate), Some(count), Some(agents)) = (allocate, count.wanted(), agents.wanted())
    else {
        return Ok(());
    };
    let users = if found.is_some() || info.kind == pointer_type::LOCKED {
        users(system, found.as_ref())
    } else {
        Vec::new()
    };
    let mut list = std::ptr::null_mut();
    if !users.is_empty() {
        list = allocate(size_of_val(&*users));
        if list.is_null() {
            return Err(failure!(
                OUT_OF_RESOURCES,
                "the caller's allocator gave no memory"
            ));
        }
        // SAFETY: the allocator gave room for that many.
        unsafe { list.copy_from(users.as_ptr(), users.len()) };
    }
    count.write(users.len() as u32);
    agents.set(list)
}

#[export]
fn hsa_amd_pointer_info_set_userdata(system: &System, address: u64, user_data: u64) -> Result {
    let found = find(address);
    let found =
        found.ok_or_else(|| failure!(INVALID_ARGUMENT, "{address:#x} is in no allocation"))?;
    system
        .notes
        .change(&found.allocation, |note| note.user_data = user_data);
    Ok(())
}

/// The callback runs whether HSA or HIP frees the memory.
#[export]
fn hsa_amd_register_deallocation_callback(
    system: &System,
    address: u64,
    callback: Option<Callback>,
    data: usize,
) -> Result {
    let callback = required(callback, "the callback")?;
    let found = around(nonzero(address, "the address")?, 1)?;
    system.notes.change(&found.allocation, |note| {
        note.callbacks.push((callback, address, data))
    });
    Ok(())
}

#[export]
fn hsa_amd_deregister_deallocation_callback(
    system: &System,
    address: u64,
    callback: Option<Callback>,
) -> Result {
    let callback = required(callback, "the callback")?;
    let is_meant =
        |it: &mut (Callback, u64, usize)| std::ptr::fn_addr_eq(it.0, callback) && it.1 == address;
    let removed = find(address).map_or(0, |found| {
        (system.notes).change(&found.allocation, |note| {
            note.callbacks.extract_if(.., is_meant).count()
        })
    });
    match removed {
        0 => Err(failure!(
            INVALID_ARGUMENT,
            "that callback is not registered for {address:#x}"
        )),
        _ => Ok(()),
    }
}
