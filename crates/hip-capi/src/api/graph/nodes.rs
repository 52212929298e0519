//! Each kind of node: its parameters as work, and the functions that add and change it.

use std::borrow::Borrow;
use std::sync::Arc;

use hip_rt::Work;
use hip_rt::raw::prelude::*;
use hip_rt::raw::{Action, GraphEvent, MemoryKind};

use super::executable::node_in;
use super::handles::{self, Nodes, handle_of};
use super::kernel::kernel_work;
use super::memory::{allocation_work, free_work};
use crate::abi::graphs::{
    AllocationNodeParameters, BatchNodeParameters, DriverFillParameters, HostNodeParameters,
    KernelNodeParameters, NodeParameters, node_type,
};
use crate::abi::transfers::MemsetParameters;
use crate::abi::{HipError, Memcpy3dParameters, memcpy_kind};
use crate::api::event::{EVENTS, Event};
use crate::api::launch::refusal;
use crate::api::stream::values::batch_work;
use crate::api::volume::DriverCopy;
use crate::api::{copy, fill, symbol, volume};
use crate::entry::export;
use crate::failure::{Result, failure};
use crate::foreign::{Out, check_flags, required};
use crate::state::fat_binary;
use crate::state::handles::Handle;
use crate::state::process::current_device;
use crate::state::release::release;

/// Defines the functions that add one kind of node, set its parameters, and update it in an executable.
/// All end with the listed parameters. `work` converts those, and can read the `old` work that it replaces.
macro_rules! node_functions {
    ($parameters:tt |$old:pat_param| $work:expr; $($role:ident $name:ident),+) => {
        $(node_functions!(@$role $name $parameters |$old| $work);)+
    };
    (@add $name:ident ($($parameters:tt)*) |$old:pat_param| $work:expr) => {
        #[export]
        fn $name(made: Out<Handle>, graph: Handle, after: Nodes, count: usize, $($parameters)*) -> Result {
            let (made, graph, after) = (made.required()?, handles::graph(graph)?, after.read(count)?);
            let $old: Option<&Work> = None;
            let work: Result<Work> = $work;
            made.set(handle_of(graph.add(work?, &after).map_err(refusal)?))
        }
    };
    (@set $name:ident ($($parameters:tt)*) |$old:pat_param| $work:expr) => {
        #[export]
        fn $name(node: Handle, $($parameters)*) -> Result {
            let (graph, node) = handles::node(node)?;
            let $old = Some(&graph.work(node)?);
            let work: Result<Work> = $work;
            graph.set_work(node, work?).map_err(refusal)
        }
    };
    (@update $name:ident ($($parameters:tt)*) |$old:pat_param| $work:expr) => {
        #[export]
        fn $name(executable: Handle, node: Handle, $($parameters)*) -> Result {
            let (known, node) = node_in(executable, node)?;
            let $old = Some(&known.executable.work(node)?);
            let work = || -> Result<Work> { $work };
            // Any direction but the old one is an invalid value here.
            let work = work().map_err(|f| f.recode(HipError::INVALID_MEMCPY_DIRECTION, HipError::INVALID_VALUE));
            known.executable.set_work(node, work?).map_err(refusal)
        }
    };
}

node_functions! { () |_| Ok(Action::Empty.into()); add hipGraphAddEmptyNode }
node_functions! {
    (parameters: Option<&KernelNodeParameters>) |old| kernel_work(parameters, old);
    add hipGraphAddKernelNode, set hipGraphKernelNodeSetParams
}
node_functions! {
    (parameters: Option<&Memcpy3dParameters>) |_| copy_work(parameters);
    add hipGraphAddMemcpyNode, set hipGraphMemcpyNodeSetParams, update hipGraphExecMemcpyNodeSetParams
}
// The driver's copy and fill nodes may take a context last. It is not read, since a pointer identifies its device.
node_functions! {
    (parameters: DriverCopy) |_| Ok(volume::copy_from_driver(parameters)?.into());
    add hipDrvGraphAddMemcpyNode, set hipDrvGraphMemcpyNodeSetParams, update hipDrvGraphExecMemcpyNodeSetParams
}
node_functions! {
    (target: u64, source: u64, size: usize, kind: i32) |old| match old {
        Some(_) if target == source => Err(failure!(INVALID_VALUE, "the copy's two ends are the same")),
        _ => linear_work(target, source, size, kind),
    };
    add hipGraphAddMemcpyNode1D, set hipGraphMemcpyNodeSetParams1D, update hipGraphExecMemcpyNodeSetParams1D
}
node_functions! {
    (target: u64, variable: usize, size: usize, offset: usize, kind: i32) |_| {
        let source = locate(variable, target, size, offset, [kind, memcpy_kind::DEVICE_TO_HOST])?;
        linear_work(target, source, size, kind)
    };
    add hipGraphAddMemcpyNodeFromSymbol, set hipGraphMemcpyNodeSetParamsFromSymbol,
    update hipGraphExecMemcpyNodeSetParamsFromSymbol
}
node_functions! {
    (variable: usize, source: u64, size: usize, offset: usize, kind: i32) |_| {
        let target = locate(variable, source, size, offset, [kind, memcpy_kind::HOST_TO_DEVICE])?;
        linear_work(target, source, size, kind)
    };
    add hipGraphAddMemcpyNodeToSymbol, set hipGraphMemcpyNodeSetParamsToSymbol,
    update hipGraphExecMemcpyNodeSetParamsToSymbol
}
node_functions! {
    (parameters: Option<&MemsetParameters>) |_| fill_work(parameters);
    add hipGraphAddMemsetNode, set hipGraphMemsetNodeSetParams, update hipGraphExecMemsetNodeSetParams
}
node_functions! {
    (parameters: *const DriverFillParameters) |_| driver_fill_work(parameters);
    add hipDrvGraphAddMemsetNode, update hipDrvGraphExecMemsetNodeSetParams
}
node_functions! {
    (parameters: Option<&HostNodeParameters>) |_| host_node_work(parameters);
    add hipGraphAddHostNode, set hipGraphHostNodeSetParams, update hipGraphExecHostNodeSetParams
}
node_functions! {
    (child: Handle) |_| child_work(child);
    add hipGraphAddChildGraphNode, update hipGraphExecChildGraphNodeSetParams
}
node_functions! {
    (event: Handle) |_| event_work(Action::Record, event);
    add hipGraphAddEventRecordNode, set hipGraphEventRecordNodeSetEvent, update hipGraphExecEventRecordNodeSetEvent
}
node_functions! {
    (event: Handle) |_| event_work(Action::Wait, event);
    add hipGraphAddEventWaitNode, set hipGraphEventWaitNodeSetEvent, update hipGraphExecEventWaitNodeSetEvent
}
node_functions! {
    (parameters: Option<&mut AllocationNodeParameters>) |_| allocation_work(parameters);
    add hipGraphAddMemAllocNode
}
node_functions! {
    (parameters: Option<&BatchNodeParameters>) |_| batch_work(parameters);
    add hipGraphAddBatchMemOpNode, set hipGraphBatchMemOpNodeSetParams, update hipGraphExecBatchMemOpNodeSetParams
}
node_functions! { (address: u64) |_| free_work(address); add hipGraphAddMemFreeNode, add hipDrvGraphAddMemFreeNode }
node_functions! {
    (parameters: Option<&mut NodeParameters>) |old| any_work(parameters, old);
    add hipGraphAddNode, set hipGraphNodeSetParams, update hipGraphExecNodeSetParams
}

fn copy_work(parameters: Option<&Memcpy3dParameters>) -> Result<Work> {
    Ok(volume::copy_from_parameters(parameters)?.into())
}

fn linear_work(target: u64, source: u64, size: usize, kind: i32) -> Result<Work> {
    if size == 0 {
        return Err(failure!(INVALID_VALUE, "a node must copy at least a byte"));
    }
    Ok(copy::linear_copy(target, source, size, kind)?.into())
}

/// As [`symbol::locate`], but also checks that the copy's `other` end suits the direction.
fn locate(variable: usize, other: u64, size: usize, offset: usize, kinds: [i32; 2]) -> Result<u64> {
    let device = current_device()?;
    let is_shadow =
        |address| !fat_binary::is_managed(address) && fat_binary::variable(address, device).is_ok();
    if other == 0 || is_shadow(other as usize) {
        return Err(failure!(
            INVALID_VALUE,
            "the copy's other end is null, or a variable's symbol and not its address"
        ));
    }
    let address = symbol::locate(variable, size, offset, kinds, Handle::NULL)?;
    let [kind, host_kind] = kinds;
    let fits = match device.runtime().allocation_at(other)? {
        None => kind == host_kind,
        Some(found) => found.kind != MemoryKind::Device || kind != host_kind,
    };
    (fits || kind == memcpy_kind::DEFAULT)
        .then_some(address)
        .ok_or_else(|| {
            failure!(
                INVALID_MEMCPY_DIRECTION,
                "direction {kind} does not suit the memory at {other:#x}"
            )
        })
}

fn fill_work(parameters: Option<&MemsetParameters>) -> Result<Work> {
    Ok(fill::fill_from_parameters(parameters)?.into())
}

/// HIP 7 dropped this family's own struct, for the usual one.
fn driver_fill_work(parameters: *const DriverFillParameters) -> Result<Work> {
    if !release().has_driver_fill_struct {
        // SAFETY: the C caller gave us null or its version's struct.
        return fill_work(unsafe { parameters.cast::<MemsetParameters>().as_ref() });
    }
    // SAFETY: the C caller gave us null or this family's own struct.
    let own = required(unsafe { parameters.as_ref() }, "the parameters")?;
    fill_work(Some(&MemsetParameters {
        target: own.target,
        element_size: own.element_size,
        rows: own.rows,
        pitch: own.pitch,
        value: own.value,
        width: own.width,
    }))
}

/// The work of calling `function`, with the parameters kept for `hipGraphHostNodeGetParams`.
pub(crate) fn host_work(function: extern "C" fn(usize), data: usize) -> Work {
    let note = HostNodeParameters {
        function: function as usize,
        data,
    };
    Work::from(Action::Host(Arc::new(move || function(data)))).with_note(note)
}

fn host_node_work(parameters: Option<&HostNodeParameters>) -> Result<Work> {
    let &HostNodeParameters { function, data } = required(parameters, "the parameters")?;
    // SAFETY: the C caller gave us null or a `hipHostFn_t`.
    let function = unsafe { std::mem::transmute::<usize, Option<extern "C" fn(usize)>>(function) };
    Ok(host_work(required(function, "the host function")?, data))
}

fn child_work(child: Handle) -> Result<Work> {
    Ok(Action::Child(handles::graph(child)?).into())
}

impl Borrow<hip_rt::Event> for Event {
    fn borrow(&self) -> &hip_rt::Event {
        &self.event
    }
}

fn event_work(action: fn(GraphEvent) -> Action, handle: Handle) -> Result<Work> {
    let event = EVENTS
        .get(handle)
        .map_err(|f| f.recode(HipError::INVALID_HANDLE, HipError::INVALID_VALUE))?;
    Ok(Work::from(action(event)).with_note(handle))
}

fn any_work(parameters: Option<&mut NodeParameters>, old: Option<&Work>) -> Result<Work> {
    /// A copy's parameters follow its flags and three spare words.
    const COPY_AT: usize = 2;
    let NodeParameters { kind, words, .. } = required(parameters, "the parameters")?;
    let (first, start) = (words[0], words.as_mut_ptr());
    // SAFETY: the words are a union that holds the struct of this kind, in which any bits are valid.
    unsafe {
        match *kind {
            node_type::KERNEL => kernel_work(start.cast::<KernelNodeParameters>().as_ref(), old),
            node_type::MEMCPY => {
                check_flags(first as u32, 0)?;
                copy_work(start.add(COPY_AT).cast::<Memcpy3dParameters>().as_ref())
            }
            node_type::MEMSET => fill_work(start.cast::<MemsetParameters>().as_ref()),
            node_type::HOST => host_node_work(start.cast::<HostNodeParameters>().as_ref()),
            node_type::GRAPH => child_work(Handle(first)),
            node_type::EMPTY => Ok(Action::Empty.into()),
            node_type::WAIT_EVENT => event_work(Action::Wait, Handle(first)),
            node_type::EVENT_RECORD => event_work(Action::Record, Handle(first)),
            node_type::MEM_ALLOC => {
                allocation_work(start.cast::<AllocationNodeParameters>().as_mut())
            }
            node_type::MEM_FREE => free_work(first),
            node_type::SEMAPHORE_SIGNAL | node_type::SEMAPHORE_WAIT => {
                Err(failure!(NOT_SUPPORTED, "there are no external semaphores"))
            }
            kind => Err(failure!(
                INVALID_VALUE,
                "this call takes no node of type {kind}"
            )),
        }
    }
}
