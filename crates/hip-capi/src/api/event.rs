//! Events.

use hip_rt::raw::prelude::*;
use hip_rt::raw::{Action, GraphEvent};
use hip_rt::{Stream, Work};

use crate::abi::launches::event_use_flags;
use crate::abi::{HipError, event_flags};
use crate::entry::export;
use crate::failure::{Failure, Result, failure};
use crate::foreign::{Out, check_flags};
use crate::state::handles::{Handle, Kind, Object, Table};
use crate::state::process::current_device;
use crate::state::streams::borrow_stream;

pub(super) struct Event {
    pub(super) event: hip_rt::Event,
    /// Only streams of the device that it was made on can record it.
    pub(super) device: usize,
}

impl Object for Event {
    const KIND: Kind = Kind::Event;
}

pub(super) static EVENTS: Table<Event> = Table::new();

/// A handle for an event of the current device.
pub(super) fn adopt(event: hip_rt::Event) -> Result<Handle> {
    let device = current_device()?.ordinal();
    EVENTS.insert(Event { event, device })
}

/// As in ROCm, `hipEventReleaseToDevice` releases to the system too.
fn create(event: Out<Handle>, flags: u32) -> Result {
    use event_flags::*;
    const SCOPES: u32 = RELEASE_TO_DEVICE | RELEASE_TO_SYSTEM | DISABLE_SYSTEM_FENCE;
    let event = event.required()?;
    check_flags(
        flags,
        BLOCKING_SYNC | DISABLE_TIMING | INTERPROCESS | SCOPES,
    )?;
    if (flags & SCOPES).count_ones() > 1 {
        return Err(failure!(
            INVALID_VALUE,
            "the flags {flags:#x} name two release scopes"
        ));
    }
    if flags & (INTERPROCESS | DISABLE_TIMING) == INTERPROCESS {
        return Err(failure!(
            INVALID_VALUE,
            "hipEventInterprocess needs hipEventDisableTiming"
        ));
    }
    if flags & INTERPROCESS != 0 {
        let shared = current_device()?.create_shared_event()?;
        return event.set(adopt(hip_rt::Event::from_shared(shared))?);
    }
    let mut created = hip_rt::Event::new();
    if flags & BLOCKING_SYNC != 0 {
        created = created.sleeping();
    }
    if flags & DISABLE_TIMING != 0 {
        created = created.untimed();
    }
    if flags & DISABLE_SYSTEM_FENCE != 0 {
        created = created.without_system_fence();
    }
    event.set(adopt(created)?)
}

/// Makes a graph node for a record or a wait that has its "external" flag, if the stream captures.
/// Returns whether it made one. Outside a capture the flag means nothing.
#[cold]
pub(super) fn capture_as_node(
    action: fn(GraphEvent) -> Action,
    event: Handle,
    stream: &Stream,
) -> Result<bool> {
    if !stream.is_capturing() {
        return Ok(false);
    }
    // SAFETY: this work launches no kernel and touches no memory.
    unsafe { stream.perform(&Work::from(action(EVENTS.get(event)?)).with_note(event)) }?;
    Ok(true)
}

#[inline(always)]
fn record(handle: Handle, stream: Handle, flags: u32) -> Result {
    // SAFETY: in HIP neither the event nor the stream may be destroyed during this call.
    let (event, stream) = unsafe { (EVENTS.borrow(handle)?, borrow_stream(stream)?) };
    check_flags(flags, event_use_flags::RECORD_EXTERNAL)?;
    if flags != 0 && capture_as_node(Action::Record, handle, stream)? {
        return Ok(());
    }
    let device = stream.device().ordinal();
    if device != event.device && !stream.is_capturing() {
        return Err(failure!(
            INVALID_HANDLE,
            "the event was made on device {}, and the stream on device {device}",
            event.device
        ));
    }
    Ok(stream.record(&event.event)?)
}

#[export]
fn hipEventCreate(event: Out<Handle>) -> Result {
    create(event, event_flags::DEFAULT)
}

#[export]
fn hipEventCreateWithFlags(event: Out<Handle>, flags: u32) -> Result {
    create(event, flags)
}

#[export]
fn hipEventDestroy(event: Handle) -> Result {
    EVENTS
        .remove(event)
        .map(drop)
        .map_err(|failure| match event {
            Handle::NULL => failure,
            _ => failure.recode(HipError::INVALID_HANDLE, HipError::CONTEXT_IS_DESTROYED),
        })
}

#[export]
fn hipEventRecord(event: Handle, stream: Handle) -> Result {
    record(event, stream, 0)
}

#[export]
fn hipEventRecordWithFlags(event: Handle, stream: Handle, flags: u32) -> Result {
    record(event, stream, flags)
}

#[export(waits)]
fn hipEventSynchronize(event: Handle) -> Result {
    Ok(EVENTS.get(event)?.event.synchronize()?)
}

#[export(capture = ImmediateIfStrict, waits)]
fn hipEventQuery(event: Handle) -> Result {
    let is_reached = EVENTS.get(event)?.event.is_reached()?;
    is_reached.then_some(()).ok_or(Failure::NOT_READY)
}

#[export]
fn hipEventElapsedTime(milliseconds: Out<f32>, start: Handle, end: Handle) -> Result {
    let milliseconds = milliseconds.required()?;
    let (start, end) = (EVENTS.get(start)?, EVENTS.get(end)?);
    milliseconds.set(end.event.milliseconds_since(&start.event)? as f32)
}
