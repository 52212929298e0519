//! What is known of an address.

use std::ops::Range;
use std::ptr::with_exposed_provenance_mut;

use hip_rt::raw::prelude::*;
use hip_rt::raw::{Allocation, GpuAddress, MemoryKind};

use super::arguments::Untyped;
use crate::abi::memory::{device_id, pointer_attribute};
use crate::abi::{HipError, PointerAttributes, memory_type, memory_type_hip5};
use crate::api::array::array;
use crate::api::context::context_of;
use crate::entry::export;
use crate::failure::{Failure, Result, failure, invalid_value};
use crate::foreign::{List, Out, check_flags, int};
use crate::state::process::process;
use crate::state::release::release;

/// The allocation at `address`. In virtual memory, that is one mapping.
fn look_up(address: u64) -> Result<Option<Allocation>> {
    let runtime = &process()?.runtime;
    let mut found = runtime.allocation_at(address)?;
    if let Some(run) = found.as_mut().filter(|found| found.is_mapped)
        && let Some((Range { start, end }, memory)) = runtime.mapping_at(address)?
    {
        (run.address, run.device_address) = (start, GpuAddress(start));
        (run.size, run.device) = (end - start, memory.device().ordinal());
        if memory.is_on_host() {
            run.kind = MemoryKind::Pinned;
        }
    }
    Ok(found)
}

fn unknown(address: u64) -> Failure {
    failure!(INVALID_VALUE, "{address:#x} is in no live allocation")
}

fn find(address: u64) -> Result<Allocation> {
    look_up(address)?.ok_or_else(|| unknown(address))
}

fn on_device(allocation: &Allocation, address: u64) -> u64 {
    allocation.device_address.0 + allocation.offset_of(address)
}

fn on_host(allocation: &Allocation, address: u64) -> Option<u64> {
    (allocation.kind != MemoryKind::Device)
        .then(|| allocation.address + allocation.offset_of(address))
}

/// Managed memory counts as the host's.
fn type_of(allocation: &Allocation) -> i32 {
    match (release().has_old_numbers, allocation.kind) {
        (true, MemoryKind::Device) => memory_type_hip5::DEVICE,
        (true, _) => memory_type_hip5::HOST,
        (_, MemoryKind::Device) => memory_type::DEVICE,
        _ => memory_type::HOST,
    }
}

#[export]
fn hipHostGetDevicePointer(result: Out<u64>, address: u64, flags: u32) -> Result {
    check_flags(flags, 0)?;
    result.set(on_device(&find(address)?, address))
}

#[export]
fn hipHostGetFlags(flags: Out<u32>, address: u64) -> Result {
    match find(address)? {
        found if found.kind == MemoryKind::Pinned => flags.set(found.tag),
        _ => invalid_value!("{address:#x} is not from hipHostMalloc"),
    }
}

#[export]
fn hipMemGetAddressRange(start: Out<u64>, size: Out<u64>, address: u64) -> Result {
    let found =
        find(address).map_err(|f| f.recode(HipError::INVALID_VALUE, HipError::NOT_FOUND))?;
    start.set_if_wanted(address - found.offset_of(address));
    size.set_if_wanted(found.size);
    Ok(())
}

#[export]
fn hipMemPtrGetInfo(address: u64, size: Out<u64>) -> Result {
    match address {
        0 if release().null_has_size_zero => size.set(0),
        _ => size.set(find(address)?.size),
    }
}

#[export]
fn hipPointerGetAttributes(attributes: Out<PointerAttributes>, address: u64) -> Result {
    let attributes = attributes.required()?;
    let Some(found) = look_up(address)? else {
        let is_allowed = address != 0 || release().null_is_unregistered;
        return match release().has_later_memory_types && is_allowed {
            false => Err(unknown(address)),
            true => attributes.set(PointerAttributes {
                memory_type: memory_type::UNREGISTERED,
                device: device_id::INVALID,
                ..PointerAttributes::default()
            }),
        };
    };
    let pointer = |address: u64| with_exposed_provenance_mut(address as usize);
    attributes.set(PointerAttributes {
        memory_type: match found.is_managed && release().has_later_memory_types {
            true => memory_type::MANAGED,
            false => type_of(&found),
        },
        device: int(found.device),
        device_pointer: pointer(on_device(&found, address)),
        host_pointer: pointer(on_host(&found, address).unwrap_or(0)),
        is_managed: found.is_managed.into(),
        allocation_flags: found.tag,
    })
}

fn check_is_attribute(attribute: u32) -> Result {
    match attribute {
        pointer_attribute::CONTEXT..=pointer_attribute::POOL => Ok(()),
        _ => invalid_value!("{attribute} is no pointer attribute"),
    }
}

/// Each value has the width that ROCm writes, and is written even when the call fails.
fn get_attribute(
    value: Untyped,
    attribute: u32,
    address: u64,
    found: Option<&Allocation>,
) -> Result {
    use pointer_attribute::*;
    let host_address = found.and_then(|found| on_host(found, address));
    match attribute {
        MEMORY_TYPE if found.is_none() && release().types_every_pointer => {
            return value.set(match array(address as usize) {
                Ok(_) => memory_type::ARRAY,
                Err(_) => memory_type::UNREGISTERED,
            });
        }
        MEMORY_TYPE => value.set(found.map_or(0, type_of)),
        DEVICE_POINTER => value.set(found.map_or(0, |found| on_device(found, address))),
        HOST_POINTER => value.set(host_address.unwrap_or(0)),
        SYNC_MEMOPS => value.set(found.is_some_and(|found| found.is_synchronous)),
        BUFFER_ID => value.set(found.map_or(0, |found| found.id)),
        IS_MANAGED => value.set(found.is_some_and(|found| found.is_managed)),
        DEVICE_ORDINAL => value.set(found.map_or(device_id::INVALID, |found| int(found.device))),
        RANGE_START => value.set(found.map_or(0, |found| found.address)),
        RANGE_SIZE => match found.map_or(0, |found| found.size) {
            // ROCm writes 32 bits. A caller with an allocation of 4 GiB or more must have passed CUDA's `size_t`.
            large @ 0x1_0000_0000.. => value.set(large),
            small => value.set(small as u32),
        },
        MAPPED => value.set(found.is_some()),
        CONTEXT if release().has_later_attributes => match found {
            Some(found) => value.set(context_of(int(found.device))?),
            None => Ok(()),
        },
        IS_IPC_CAPABLE if release().has_later_attributes => {
            value.set(u32::from(found.is_some_and(|found| {
                found.kind == MemoryKind::Device && !found.is_mapped
            })))
        }
        ACCESS_FLAGS => return value.set(found.map_or(0, |found| found.tag)),
        _ => check_is_attribute(attribute).and(Err(failure!(
            NOT_SUPPORTED,
            "as in ROCm, attribute {attribute} has no value"
        ))),
    }?;
    match found {
        None => Err(unknown(address)),
        Some(_) if attribute == HOST_POINTER && host_address.is_none() => {
            invalid_value!("{address:#x} is device memory, not the host's")
        }
        Some(_) => Ok(()),
    }
}

fn look_up_if_not_null(address: u64) -> Result<Option<Allocation>> {
    match address {
        0 => Err(unknown(address)),
        _ => look_up(address),
    }
}

#[export]
fn hipPointerGetAttribute(value: Untyped, attribute: u32, address: u64) -> Result {
    value.check()?;
    get_attribute(
        value,
        attribute,
        address,
        look_up_if_not_null(address)?.as_ref(),
    )
}

#[export]
fn hipDrvPointerGetAttributes(
    count: u32,
    attributes: List<u32>,
    values: List<Untyped>,
    address: u64,
) -> Result {
    let attributes = attributes.at_least_one(count as usize, "attributes")?;
    let found = look_up_if_not_null(address)?;
    for (&attribute, &value) in attributes
        .iter()
        .zip(values.get(attributes.len(), "values")?)
    {
        value.check()?;
        check_is_attribute(attribute)?;
        // HIP has this call succeed with default values, where the single one fails.
        let _ = get_attribute(value, attribute, address, found.as_ref());
    }
    Ok(())
}

#[export]
fn hipPointerSetAttribute(value: Untyped, attribute: u32, address: u64) -> Result {
    let (pointer_attribute::SYNC_MEMOPS, value @ (0u32 | 1), 1..) =
        (attribute, value.get()?, address)
    else {
        return invalid_value!(
            "attribute {attribute} cannot be set so; only HIP_POINTER_ATTRIBUTE_SYNC_MEMOPS can, to 0 or 1, and not of null"
        );
    };
    let set = process()?.runtime.set_synchronous_raw(address, value == 1);
    set.map_err(|error| {
        Failure::from(error).recode(HipError::INVALID_VALUE, HipError::INVALID_DEVICE_POINTER)
    })
}
