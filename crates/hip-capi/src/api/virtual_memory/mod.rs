//! Virtual memory management.

mod wish;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::os::fd::IntoRawFd;
use std::sync::Arc;

use hip_rt::raw::prelude::*;
use hip_rt::raw::{Access, MAPPING_GRANULE, PhysicalMemory};
use parking_lot::Mutex;

use super::memory::arguments::{Untyped, access_of, device_at};
use super::pool::check_is_descriptor;
use crate::abi::HipError;
use crate::abi::memory::{
    AccessDescription, Location, access, granularity, handle_type, only_choice,
};
use crate::entry::export;
use crate::failure::{Failure, Result, failure};
use crate::foreign::{List, Out, check_no_flags, choose, required};
use crate::state::handles::{Handle, Kind, Object, Table};
use crate::state::process::{current_device, device, process};
use crate::state::release::release;
use wish::{Wish, is_host};

/// The GPU's large page, which it translates in one step.
const RECOMMENDED_GRANULE: usize = 2 << 20;

impl Object for PhysicalMemory {
    const KIND: Kind = Kind::Allocation;
}

static MEMORY: Table<PhysicalMemory> = Table::new();
/// Each memory's handle, and how many times the program holds it.
static HANDLES: Mutex<BTreeMap<u64, (Handle, usize)>> = Mutex::new(BTreeMap::new());

fn retain(memory: PhysicalMemory) -> Result<Handle> {
    let mut handles = HANDLES.lock();
    let (handle, count) = match handles.entry(memory.id()) {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(new) => new.insert((MEMORY.insert(memory)?, 0)),
    };
    *count += 1;
    Ok(*handle)
}

fn drop_reference(handle: Handle) -> Result {
    let mut handles = HANDLES.lock();
    if let Entry::Occupied(mut known) = handles.entry(memory_of(handle)?.id()) {
        known.get_mut().1 -= 1;
        if known.get().1 == 0 {
            MEMORY.remove(known.remove().0)?;
        }
    }
    Ok(())
}

fn memory_of(handle: Handle) -> Result<Arc<PhysicalMemory>> {
    (MEMORY.get(handle)).map_err(|f| f.recode(HipError::INVALID_HANDLE, HipError::INVALID_VALUE))
}

#[export]
fn hipMemGetAllocationGranularity(bytes: Out<usize>, properties: Untyped, which: u32) -> Result {
    Wish::read(properties)?.source()?;
    let choices = [
        (granularity::MINIMUM, MAPPING_GRANULE),
        (granularity::RECOMMENDED, RECOMMENDED_GRANULE),
    ];
    bytes.set(choose(which, "kind of granularity", &choices)?)
}

#[export]
fn hipMemAddressReserve(
    address: Out<u64>,
    size: usize,
    alignment: usize,
    wish: u64,
    flags: u64,
) -> Result {
    let address = address.required()?;
    check_no_flags(flags)?;
    let reserved = process()?.runtime.reserve_raw(size, alignment, wish);
    address.set(reserved.map_err(|error| {
        Failure::from(error).recode(HipError::INVALID_VALUE, release().bad_reservation)
    })?)
}

#[export]
fn hipMemAddressFree(address: u64, size: usize) -> Result {
    Ok(process()?.runtime.unreserve_raw(address, size)?)
}

#[export]
fn hipMemCreate(memory: Out<Handle>, size: usize, properties: Untyped, flags: u64) -> Result {
    let memory = memory.required()?;
    check_no_flags(flags)?;
    let wish = Wish::read(properties)?;
    if release().checks_create_device && wish.location.kind == only_choice::LOCATION_DEVICE {
        device(wish.location.id)?;
    }
    let ((device, placement), kind) = (wish.source()?, wish.handle_type);
    if !matches!(kind, handle_type::NONE | handle_type::FILE_DESCRIPTOR) {
        return Err(failure!(
            NOT_SUPPORTED,
            "Linux has no handles of type {kind}"
        ));
    }
    memory.set(retain(device.create_physical(
        placement,
        size,
        wish.tag(),
    )?)?)
}

#[export]
fn hipMemRelease(memory: Handle) -> Result {
    drop_reference(memory)
}

#[export]
fn hipMemRetainAllocationHandle(memory: Out<Handle>, address: u64) -> Result {
    match process()?.runtime.mapping_at(address)? {
        Some((_, found)) => memory.required()?.set(retain(found)?),
        None => Err(failure!(INVALID_VALUE, "nothing is mapped at {address:#x}")),
    }
}

#[export]
fn hipMemGetAllocationPropertiesFromHandle(properties: Untyped, memory: Handle) -> Result {
    Wish::of(&*memory_of(memory)?).write(properties)
}

#[export]
fn hipMemMap(address: u64, size: usize, offset: usize, memory: Handle, flags: u64) -> Result {
    check_no_flags(flags)?;
    let memory = memory_of(memory)?;
    if offset != 0 {
        return Err(failure!(
            INVALID_VALUE,
            "memory is mapped from its start, and not from offset {offset}"
        ));
    }
    process()?.runtime.map_start_raw(address, size, &memory)?;
    hsa_capi::announce::mapped(address, size, &memory);
    Ok(())
}

#[export]
fn hipMemUnmap(address: u64, size: usize) -> Result {
    hsa_capi::announce::unmapping(address, size);
    // SAFETY: in HIP the caller is done with what it unmaps.
    Ok(unsafe { process()?.runtime.unmap_raw(address, size) }?)
}

#[export]
fn hipMemSetAccess(
    address: u64,
    size: usize,
    wishes: List<AccessDescription>,
    count: usize,
) -> Result {
    wishes
        .at_least_one(count, "devices")?
        .iter()
        .try_for_each(|wish| {
            let access = access_of(wish.flags)?;
            Ok(match is_host(wish.location)? {
                true => process()?
                    .runtime
                    .set_host_access_raw(address, size, access),
                false => device_at(wish.location)?.set_access_raw(address, size, access),
            }?)
        })
}

#[export]
fn hipMemGetAccess(flags: Out<u64>, location: Option<&Location>, address: u64) -> Result {
    let device = device_at(*required(location, "the location")?)?;
    flags.set(u64::from(match device.access_raw(address)? {
        Access::None => access::NONE,
        Access::Read => access::READ,
        Access::ReadWrite => access::READ_WRITE,
    }))
}

#[export]
fn hipMemExportToShareableHandle(fd: Out<i32>, memory: Handle, kind: u32, flags: u64) -> Result {
    let (fd, memory) = (fd.required()?, memory_of(memory)?);
    check_no_flags(flags)?;
    check_is_descriptor(kind, Wish::of(&memory).handle_type)?;
    fd.set(memory.export()?.into_raw_fd())
}

#[export]
fn hipMemImportFromShareableHandle(memory: Out<Handle>, fd: Untyped, kind: u32) -> Result {
    check_is_descriptor(kind, kind)?;
    memory.required()?.set(retain(
        current_device()?.import_physical(fd.descriptor()?, kind)?,
    )?)
}
