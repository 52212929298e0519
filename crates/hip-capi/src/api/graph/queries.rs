//! The functions that read a node's kind and parameters.

use hip_rt::Work;
use hip_rt::raw::Action;
use hip_rt::raw::prelude::*;

use super::handles::{self, lend};
use crate::abi::Memcpy3dParameters;
use crate::abi::graphs::{BatchNodeParameters, HostNodeParameters, node_type, node_type_hip5};
use crate::abi::transfers::MemsetParameters;
use crate::api::stream::values::batch_parameters;
use crate::api::volume::DriverCopy;
use crate::api::{fill, volume};
use crate::entry::export;
use crate::failure::{Failure, Result, failure};
use crate::foreign::Out;
use crate::state::handles::Handle;
use crate::state::release::release;

pub(super) fn work_of(node: Handle) -> Result<Work> {
    let (graph, node) = handles::node(node)?;
    Ok(graph.work(node)?)
}

pub(super) fn other_kind(wanted: &str) -> Failure {
    failure!(INVALID_VALUE, "this is no {wanted} node")
}

#[export]
fn hipGraphNodeGetType(node: Handle, kind: Out<i32>) -> Result {
    let number = match work_of(node)?.action() {
        Action::Kernel(..) => node_type::KERNEL,
        Action::Copy(_) => node_type::MEMCPY,
        Action::Fill(_) => node_type::MEMSET,
        Action::Host(_) => node_type::HOST,
        Action::Child(_) => node_type::GRAPH,
        Action::Wait(_) => node_type::WAIT_EVENT,
        Action::Record(_) => node_type::EVENT_RECORD,
        Action::Allocate(_) => node_type::MEM_ALLOC,
        Action::Free(_) => node_type::MEM_FREE,
        Action::Value(_) => node_type::BATCH_MEM_OP,
        _ => node_type::EMPTY,
    };
    // HIP 5.2 has the first eight, in the same order.
    let is_old = release().has_old_numbers && number <= node_type::EVENT_RECORD;
    kind.set(if is_old {
        number + node_type_hip5::KERNEL
    } else {
        number
    })
}

#[export]
fn hipGraphMemcpyNodeGetParams(node: Handle, parameters: Out<Memcpy3dParameters>) -> Result {
    match work_of(node)?.action() {
        Action::Copy(copy) => parameters.set(volume::parameters_of(copy)),
        _ => Err(other_kind("copy")),
    }
}

#[export]
fn hipDrvGraphMemcpyNodeGetParams(node: Handle, parameters: DriverCopy) -> Result {
    match work_of(node)?.action() {
        Action::Copy(copy) => parameters.write(copy),
        _ => Err(other_kind("copy")),
    }
}

#[export]
fn hipGraphMemsetNodeGetParams(node: Handle, parameters: Out<MemsetParameters>) -> Result {
    match work_of(node)?.action() {
        Action::Fill(fill) => parameters.set(fill::parameters_of(fill)?),
        _ => Err(other_kind("fill")),
    }
}

#[export]
fn hipGraphHostNodeGetParams(node: Handle, parameters: Out<HostNodeParameters>) -> Result {
    parameters.set(*work_of(node)?.note().ok_or_else(|| other_kind("host"))?)
}

#[export]
fn hipGraphBatchMemOpNodeGetParams(node: Handle, parameters: Out<BatchNodeParameters>) -> Result {
    let work = work_of(node)?;
    match work.action() {
        Action::Value(_) => parameters.set(batch_parameters(&work)?),
        _ => Err(other_kind("batch")),
    }
}

#[export]
fn hipGraphChildGraphNodeGetGraph(node: Handle, child: Out<Handle>) -> Result {
    match work_of(node)?.action() {
        Action::Child(graph) => child.set(lend(graph)),
        _ => Err(other_kind("child graph")),
    }
}

fn event_of(node: Handle, records: bool) -> Result<Handle> {
    let work = work_of(node)?;
    match (work.action(), records) {
        // A capture's wait for outside work has an event that C never saw.
        (Action::Record(_), true) | (Action::Wait(_), false) => {
            Ok(*work.note().unwrap_or(&Handle::NULL))
        }
        _ => Err(other_kind(if records {
            "event record"
        } else {
            "event wait"
        })),
    }
}

#[export]
fn hipGraphEventRecordNodeGetEvent(node: Handle, event: Out<Handle>) -> Result {
    event.set(event_of(node, true)?)
}

#[export]
fn hipGraphEventWaitNodeGetEvent(node: Handle, event: Out<Handle>) -> Result {
    event.set(event_of(node, false)?)
}
