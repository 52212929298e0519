//! Nodes that allocate and free, and how much memory graphs have.

use hip_rt::Work;
use hip_rt::raw::prelude::*;
use hip_rt::raw::{Access, Action, GraphAllocation};

use super::queries::{other_kind, work_of};
use crate::abi::graphs::{AllocationNodeParameters, memory_attribute};
use crate::abi::memory::{AccessDescription, only_choice};
use crate::api::memory::arguments::{access_of, device_at};
use crate::api::pool::owner_of_pool;
use crate::entry::export;
use crate::failure::{Result, failure};
use crate::foreign::{LentList, List, Out, required};
use crate::state::handles::Handle;
use crate::state::process::{device, process};

/// The parameters of an allocating node that its memory does not tell.
struct Given {
    handle_types: u32,
    max_size: usize,
    access: LentList<AccessDescription>,
}

pub(super) fn allocation_work(parameters: Option<&mut AllocationNodeParameters>) -> Result<Work> {
    let parameters = required(parameters, "the parameters")?;
    parameters.address = 0;
    if parameters.size == 0 {
        return Err(failure!(
            INVALID_VALUE,
            "a node must allocate at least a byte"
        ));
    }
    let owner = owner_of_pool(&parameters.pool)?;
    let memory = GraphAllocation::new(owner, parameters.size)?;
    // SAFETY: the list is the C caller's, and has `access_count` descriptions.
    let list = unsafe { List::of_member(parameters.access) };
    let list = list.or_empty(parameters.access_count, "access rights")?;
    for access in list {
        if access_of(access.flags)? != Access::None {
            memory.share_with(device_at(access.location)?)?;
        }
    }
    parameters.address = memory.address();
    let given = Given {
        handle_types: parameters.pool.handle_types,
        max_size: parameters.pool.max_size,
        access: LentList::new(list),
    };
    Ok(Work::from(Action::Allocate(memory)).with_note(given))
}

pub(super) fn free_work(address: u64) -> Result<Work> {
    Ok(Action::Free(process()?.runtime.graph_allocation_at(address)?).into())
}

#[export]
fn hipGraphMemAllocNodeGetParams(
    node: Handle,
    parameters: Out<AllocationNodeParameters>,
) -> Result {
    let work = work_of(node)?;
    let Action::Allocate(memory) = work.action() else {
        return Err(other_kind("allocating"));
    };
    let mut all = AllocationNodeParameters::default();
    (all.size, all.address) = (memory.size(), memory.address());
    all.pool.allocation_type = only_choice::ALLOCATION_PINNED;
    all.pool.location.kind = only_choice::LOCATION_DEVICE;
    all.pool.location.id = crate::foreign::int(memory.device().ordinal());
    if let Some(given) = work.note::<Given>() {
        (all.pool.handle_types, all.pool.max_size) = (given.handle_types, given.max_size);
        (all.access, all.access_count) = given.access.parts();
    }
    parameters.set(all)
}

#[export]
fn hipGraphMemFreeNodeGetParams(node: Handle, address: Out<u64>) -> Result {
    match work_of(node)?.action() {
        Action::Free(memory) => address.set(memory.address()),
        _ => Err(other_kind("freeing")),
    }
}

#[export]
fn hipDeviceGetGraphMemAttribute(ordinal: i32, which: i32, value: Out<u64>) -> Result {
    let memory = device(ordinal)?.graph_memory();
    value.set(match which {
        memory_attribute::USED => memory.used,
        memory_attribute::PEAK_USED => memory.peak_used,
        memory_attribute::RESERVED => memory.reserved,
        memory_attribute::PEAK_RESERVED => memory.peak_reserved,
        _ => {
            return Err(failure!(
                INVALID_VALUE,
                "{which} is no attribute of graphs' memory"
            ));
        }
    })
}

#[export]
fn hipDeviceSetGraphMemAttribute(ordinal: i32, which: i32, value: Option<&u64>) -> Result {
    let device = device(ordinal)?;
    match (which, required(value, "the value")?) {
        (memory_attribute::PEAK_USED, 0) => device.reset_peak_graph_use(),
        (memory_attribute::PEAK_RESERVED, 0) => device.reset_peak_graph_reserve(),
        _ => {
            return Err(failure!(
                INVALID_VALUE,
                "attribute {which} cannot be set so; only the two peaks can, and only to 0"
            ));
        }
    }
    Ok(())
}

#[export]
fn hipDeviceGraphMemTrim(ordinal: i32) -> Result {
    Ok(device(ordinal)?.trim_graph_memory()?)
}
