//! Capturing streams.

use hip_rt::raw::CaptureInfo;
use hip_rt::raw::prelude::*;
use hip_rt::{Graph, Node};

use super::handles::{self, Nodes, give, handle_of, lend};
use crate::abi::graphs::{capture_status, dependency_flags};
use crate::entry::capture::{THREAD_MODE, mode, update_watch};
use crate::entry::export;
use crate::failure::{Result, failure};
use crate::foreign::{Out, check_flags, required};
use crate::state::handles::Handle;
use crate::state::release::release;
use crate::state::streams::{unless_detached, with_any_stream, with_stream};

fn begin(stream: Handle, graph: Option<Graph>, after: &[Node], number: i32) -> Result {
    with_stream(stream, |stream| {
        let graph = graph.unwrap_or_else(|| Graph::new(stream.device()));
        for &node in after {
            graph.check_node(node)?;
        }
        stream.begin_capture(&graph, mode(number)?.1)?;
        update_watch();
        Ok(stream.capture_after(after, true)?)
    })
}

#[export]
fn hipStreamBeginCapture(stream: Handle, mode: i32) -> Result {
    begin(stream, None, &[], mode)
}

#[export]
fn hipStreamBeginCaptureToGraph(
    stream: Handle,
    graph: Handle,
    after: Nodes,
    edge_data: usize,
    count: usize,
    mode: i32,
) -> Result {
    if edge_data != 0 {
        return Err(failure!(
            NOT_SUPPORTED,
            "edges have no data; pass null for it"
        ));
    }
    if count == 0 && !after.is_null() {
        return Err(failure!(
            INVALID_VALUE,
            "a list of dependencies has a count of 0"
        ));
    }
    begin(
        stream,
        Some(handles::graph(graph)?),
        &after.read(count)?,
        mode,
    )
}

#[export]
fn hipStreamEndCapture(stream: Handle, graph: Out<Handle>) -> Result {
    let graph = match graph.required() {
        Err(_) if release().end_capture_may_discard => None,
        place => Some(place?),
    };
    if let Some(graph) = &graph {
        graph.write(Handle::NULL);
    }
    // The invalidated capture of a detached stream ends too.
    let captured = with_any_stream(stream, |stream| Ok(stream.end_capture()?));
    update_watch();
    let captured = captured.map_err(|failure| unless_detached(stream, failure))?;
    graph.map_or(Ok(()), |graph| graph.set(give(&captured)))
}

/// Writes the stream's status, and returns its capture unless that is invalidated.
fn inspect(stream: Handle, status: Out<i32>) -> Result<Option<CaptureInfo>> {
    let status = status.required()?;
    let info = with_any_stream(stream, |stream| {
        if stream.kind().is_none() && stream.device().is_capturing_a_blocking_stream() {
            return Err(failure!(
                STREAM_CAPTURE_IMPLICIT,
                "a blocking stream is capturing, so the null stream cannot be used"
            ));
        }
        Ok(stream.capture_info())
    })?;
    status.write(match &info {
        None => capture_status::NONE,
        Some(info) if info.is_invalidated => capture_status::INVALIDATED,
        Some(_) => capture_status::ACTIVE,
    });
    Ok(info.filter(|info| !info.is_invalidated))
}

#[export]
fn hipStreamIsCapturing(stream: Handle, status: Out<i32>) -> Result {
    inspect(stream, status).map(drop)
}

#[export]
fn hipStreamGetCaptureInfo(stream: Handle, status: Out<i32>, id: Out<u64>) -> Result {
    if let Some(info) = inspect(stream, status)? {
        id.set_if_wanted(info.id);
    }
    Ok(())
}

#[export]
fn hipStreamGetCaptureInfo_v2(
    stream: Handle,
    status: Out<i32>,
    id: Out<u64>,
    graph: Out<Handle>,
    dependencies: Out<*const Handle>,
    count: Out<usize>,
) -> Result {
    if let Some(info) = inspect(stream, status)? {
        id.set_if_wanted(info.id);
        graph.set_if_wanted(lend(&info.graph));
        count.set_if_wanted(info.dependencies.len());
        dependencies.set_if_wanted(handles::with_entry(&info.graph, |entry| {
            let list = entry.dependencies.entry(stream.0).or_default();
            list.clear();
            list.extend(info.dependencies.iter().copied().map(handle_of));
            if list.is_empty() {
                std::ptr::null()
            } else {
                list.as_ptr()
            }
        }));
    }
    Ok(())
}

#[export]
fn hipStreamUpdateCaptureDependencies(
    stream: Handle,
    nodes: Nodes,
    count: usize,
    flags: u32,
) -> Result {
    check_flags(flags, dependency_flags::SET)?;
    let (nodes, replace) = (nodes.read(count)?, flags == dependency_flags::SET);
    with_stream(stream, |stream| Ok(stream.capture_after(&nodes, replace)?))
}

#[export]
fn hipThreadExchangeStreamCaptureMode(number: Option<&mut i32>) -> Result {
    let number = required(number, "the mode")?;
    *number = THREAD_MODE.replace(mode(*number)?).0;
    Ok(())
}
