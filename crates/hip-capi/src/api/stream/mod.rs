//! Creating streams, waiting for them, and their host functions.

mod attributes;
pub(super) mod values;

use hip_rt::raw::Action;
use hip_rt::raw::prelude::*;
use hip_rt::{Priority, Stream, StreamKind};

use super::event::{EVENTS, capture_as_node};
use crate::abi::{HipError, stream_flags, stream_handle};
use crate::entry::{Properties, export, quietly};
use crate::failure::{Failure, Result, failure};
use crate::foreign::{Out, check_flags};
use crate::state::handles::Handle;
use crate::state::process::current_device;
use crate::state::release::release;
use crate::state::streams::{STREAMS, remove_stream, with_stream};

/// The null stream, in a release that waits for it together with `stream`.
fn also_awaited(stream: &Stream) -> Option<Stream> {
    let is_tied =
        release().streams_await_null_stream && stream.kind() == Some(StreamKind::Blocking);
    is_tied.then(|| stream.device().default_stream_alone())
}

fn synchronize(stream: &Stream) -> Result {
    also_awaited(stream).map_or(Ok(()), |null| null.synchronize())?;
    Ok(stream.synchronize()?)
}

fn is_idle(stream: &Stream) -> Result<bool> {
    Ok(also_awaited(stream).map_or(Ok(true), |null| null.is_idle())? & stream.is_idle()?)
}

pub(super) fn kind_of(flags: u32) -> Result<StreamKind> {
    check_flags(flags, stream_flags::NON_BLOCKING)?;
    Ok(match flags {
        stream_flags::NON_BLOCKING => StreamKind::NonBlocking,
        _ => StreamKind::Blocking,
    })
}

pub(super) fn priority_of(number: i32) -> Priority {
    match number {
        ..0 => Priority::High,
        0 => Priority::Normal,
        1.. => Priority::Low,
    }
}

fn create(stream: Out<Handle>, flags: u32, priority: Priority) -> Result {
    let (stream, kind) = (stream.required()?, kind_of(flags)?);
    let created = current_device()?.create_stream_with_priority(kind, priority);
    stream.set(STREAMS.objects().insert(created)?)
}

#[export]
fn hipStreamCreate(stream: Out<Handle>) -> Result {
    create(stream, stream_flags::DEFAULT, Priority::Normal)
}

#[export]
fn hipStreamCreateWithFlags(stream: Out<Handle>, flags: u32) -> Result {
    create(stream, flags, Priority::Normal)
}

#[export]
fn hipStreamCreateWithPriority(stream: Out<Handle>, flags: u32, priority: i32) -> Result {
    create(stream, flags, priority_of(priority))
}

/// As in ROCm, destroying a stream waits for it: programs count on its results afterwards.
#[export]
fn hipStreamDestroy(stream: Handle) -> Result {
    let stream = match stream.0 as usize {
        0 | stream_handle::LEGACY | stream_handle::PER_THREAD => {
            return Err(failure!(
                INVALID_HANDLE,
                "a default stream cannot be destroyed"
            ));
        }
        _ => remove_stream(stream)?,
    };
    if !stream.is_capturing() {
        stream.synchronize()?;
    }
    Ok(())
}

#[export(waits)]
fn hipStreamSynchronize(stream: Handle) -> Result {
    with_stream(stream, synchronize)
}

#[export(waits)]
fn hipStreamQuery(stream: Handle) -> Result {
    let is_idle = with_stream(stream, is_idle)?;
    is_idle.then_some(()).ok_or(Failure::NOT_READY)
}

#[export]
fn hipStreamWaitEvent(stream: Handle, handle: Handle, flags: u32) -> Result {
    let event = EVENTS.get(handle)?;
    let waited = with_stream(stream, |stream| {
        check_flags(flags, release().wait_event_flags)?;
        if flags != 0 && capture_as_node(Action::Wait, handle, stream)? {
            return Ok(());
        }
        Ok(stream.wait_for(&event.event)?)
    });
    waited
        .map_err(|failure| failure.recode(HipError::CONTEXT_IS_DESTROYED, HipError::INVALID_HANDLE))
}

fn no_function() -> Failure {
    failure!(INVALID_VALUE, "the host function is null")
}

#[export]
fn hipLaunchHostFunc(
    stream: Handle,
    function: Option<extern "C" fn(usize)>,
    data: usize,
) -> Result {
    let function = function.ok_or_else(no_function)?;
    // Unlike a callback, a host function cannot be told of a failure, and so is not called after one.
    let work = super::graph::host_work(function, data);
    // SAFETY: this work launches no kernel and touches no memory.
    with_stream(stream, |stream| Ok(unsafe { stream.perform(&work) }?))
}

#[export]
fn hipStreamAddCallback(
    stream: Handle,
    callback: Option<extern "C" fn(Handle, HipError, usize)>,
    data: usize,
    flags: u32,
) -> Result {
    let callback = callback.ok_or_else(no_function)?;
    check_flags(flags, 0)?;
    let work = move |reached: hip_rt::Result<()>| {
        callback(
            stream,
            quietly(Properties::named("a stream callback"), || Ok(reached?)),
            data,
        );
    };
    with_stream(stream, |stream| Ok(stream.run_on_host(work)?))
}
