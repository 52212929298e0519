//! Instantiating, updating and launching.

use std::collections::HashSet;
use std::sync::Arc;

use hip_rt::raw::Action;
use hip_rt::raw::prelude::*;
use hip_rt::{Graph, Mismatch, Node};
use parking_lot::Mutex;

use super::handles::{self, handle_of};
use crate::abi::HipError;
use crate::abi::graphs::{
    InstantiateParameters, instantiate_flags, instantiate_result, update_result,
};
use crate::entry::export;
use crate::failure::{Result, failure};
use crate::foreign::{Out, check_flags, required};
use crate::log;
use crate::state::handles::{Handle, Kind, Object, Table};
use crate::state::streams::with_stream;

pub(super) struct Executable {
    pub(super) executable: hip_rt::Executable,
    flags: u64,
    device: usize,
    /// What its graph counts its executables by.
    _token: Arc<()>,
    /// What the log has said of work that is not PM4.
    logged: Mutex<HashSet<String>>,
}

impl Executable {
    #[cold]
    fn log_fallbacks(&self) {
        for line in self.executable.fallbacks() {
            if self.logged.lock().insert(line.clone()) {
                log::warn(&format!("BAREHIP_GRAPH_PM4: {line}"));
            }
        }
    }
}

impl Object for Executable {
    const KIND: Kind = Kind::Executable;
}

static EXECUTABLES: Table<Executable> = Table::new();

fn executable(handle: Handle) -> Result<Arc<Executable>> {
    (EXECUTABLES.get(handle))
        .map_err(|f| f.recode(HipError::INVALID_HANDLE, HipError::INVALID_VALUE))
}

/// An executable, and a node of the graph that it was made from.
#[inline]
pub(super) fn node_in(handle: Handle, node: Handle) -> Result<(Arc<Executable>, Node)> {
    let node = handles::existing_node(node)?;
    Ok((executable(handle)?, node))
}

fn first_node(graph: &Graph, is_meant: impl Fn(&Action) -> bool) -> Option<Node> {
    let mut nodes = graph.nodes().into_iter();
    nodes.find(|&node| graph.work(node).is_ok_and(|work| is_meant(work.action())))
}

/// Node priorities are a hint, and nodes run at their stream's.
fn instantiate(graph: Handle, flags: u64, allowed: u64) -> Result<Handle> {
    use instantiate_flags::*;
    check_flags(flags, AUTO_FREE_ON_LAUNCH | USE_NODE_PRIORITY | allowed)?;
    if flags.count_ones() > 1 {
        return Err(failure!(
            INVALID_VALUE,
            "the flags {flags:#x} are more than one; as in ROCm, give one at most"
        ));
    }
    let graph = handles::graph(graph)?;
    let token = handles::with_entry(&graph, |entry| entry.executables.clone());
    let is_memory = |action: &Action| matches!(action, Action::Allocate(_) | Action::Free(_));
    // The entry has one reference, and this call another.
    if Arc::strong_count(&token) > 2 && first_node(&graph, is_memory).is_some() {
        return Err(failure!(
            NOT_SUPPORTED,
            "a graph that allocates or frees has one executable at a time, since two would use the same addresses; destroy the other first"
        ));
    }
    let executable = graph.instantiate()?;
    if flags & AUTO_FREE_ON_LAUNCH != 0 {
        executable.free_on_replay();
    }
    EXECUTABLES.insert(Executable {
        executable,
        flags,
        device: graph.device().ordinal(),
        _token: token,
        logged: Mutex::default(),
    })
}

#[export]
fn hipGraphInstantiate(
    made: Out<Handle>,
    graph: Handle,
    error_node: Out<Handle>,
    log: Out<u8>,
    log_size: usize,
) -> Result {
    let (made, result) = (made.required()?, instantiate(graph, 0, 0));
    error_node.set_if_wanted(Handle::NULL);
    let cause = result
        .as_ref()
        .err()
        .map_or("", |failure| failure.message());
    // The log is optional.
    let _ = log.set_text(crate::foreign::int(log_size), cause);
    made.set(result?)
}

#[export]
fn hipGraphInstantiateWithFlags(made: Out<Handle>, graph: Handle, flags: u64) -> Result {
    made.required()?.set(instantiate(graph, flags, 0)?)
}

/// No HIP kernel can launch a graph, so the flag that allows it changes nothing.
#[export]
fn hipGraphInstantiateWithParams(
    made: Out<Handle>,
    graph: Handle,
    parameters: Option<&mut InstantiateParameters>,
) -> Result {
    use instantiate_flags::{DEVICE_LAUNCH, UPLOAD};
    let (made, parameters) = (made.required()?, required(parameters, "the parameters")?);
    (parameters.error_node, parameters.result) = (0, instantiate_result::ERROR);
    let handle = instantiate(graph, parameters.flags, UPLOAD | DEVICE_LAUNCH)?;
    if parameters.flags & UPLOAD != 0 {
        let uploaded = upload(handle, Handle(parameters.upload_stream));
        uploaded.inspect_err(|_| drop(EXECUTABLES.remove(handle)))?;
    }
    parameters.result = instantiate_result::SUCCESS;
    made.set(handle)
}

#[export]
fn hipGraphExecGetFlags(handle: Handle, flags: Out<u64>) -> Result {
    flags.set(executable(handle)?.flags)
}

#[export]
fn hipGraphExecDestroy(handle: Handle) -> Result {
    executable(handle)?;
    EXECUTABLES.remove(handle).map(drop)
}

fn upload(handle: Handle, stream: Handle) -> Result {
    let known = executable(handle)?;
    with_stream(stream, |stream| {
        Ok(stream.prepare_replay(&known.executable)?)
    })
}

#[export]
fn hipGraphUpload(handle: Handle, stream: Handle) -> Result {
    upload(handle, stream)
}

#[export]
fn hipGraphLaunch(handle: Handle, stream: Handle) -> Result {
    let known = executable(handle)?;
    with_stream(stream, |stream| {
        // SAFETY: HIP requires that the nodes' arguments suit their kernels, and that their memory outlasts the
        // launch.
        Ok(unsafe { stream.replay(&known.executable) }?)
    })?;
    if log::shows_warnings() {
        known.log_fallbacks();
    }
    Ok(())
}

#[export]
fn hipGraphExecUpdate(
    handle: Handle,
    graph: Handle,
    error_node: Out<Handle>,
    result: Out<i32>,
) -> Result {
    use update_result::*;
    let (error_node, result) = (error_node.required()?, result.required()?);
    let (known, graph) = (executable(handle)?, handles::graph(graph)?);
    result.write(ERROR);
    error_node.write(Handle::NULL);
    let needs_device = |action: &Action| !matches!(action, Action::Empty | Action::Host(_));
    if graph.device().ordinal() != known.device
        && let Some(node) = first_node(&graph, needs_device)
    {
        result.write(UNSUPPORTED_FUNCTION_CHANGE);
        error_node.write(handle_of(node));
        return Err(failure!(
            GRAPH_EXEC_UPDATE_FAILURE,
            "the graph was made on another device than the executable's; instantiate the graph instead"
        ));
    }
    let Err(mismatch) = known.executable.update(&graph)? else {
        return result.set(SUCCESS);
    };
    let (verdict, node) = match mismatch {
        Mismatch::Kind(node) => (NODE_TYPE_CHANGED, Some(node)),
        Mismatch::Parameters(node) => (PARAMETERS_CHANGED, Some(node)),
        Mismatch::Dependencies(node) => (TOPOLOGY_CHANGED, Some(node)),
        _ => (TOPOLOGY_CHANGED, None),
    };
    result.write(verdict);
    error_node.write(node.map_or(Handle::NULL, handle_of));
    Err(failure!(
        GRAPH_EXEC_UPDATE_FAILURE,
        "{mismatch}; instantiate the graph instead"
    ))
}

#[export]
fn hipGraphNodeSetEnabled(handle: Handle, node: Handle, is_enabled: u32) -> Result {
    let (known, node) = node_in(handle, node)?;
    Ok(known.executable.set_enabled(node, is_enabled != 0)?)
}

#[export]
fn hipGraphNodeGetEnabled(handle: Handle, node: Handle, is_enabled: Out<u32>) -> Result {
    let (known, node) = node_in(handle, node)?;
    is_enabled.set(known.executable.is_enabled(node)?.into())
}
