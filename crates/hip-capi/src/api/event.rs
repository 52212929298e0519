use super::stream::with_stream;
use crate::abi::{HipError, event_flags};
use crate::call::{Failure, Result, call, failure};
use crate::foreign::{Out, check_flags};
use crate::handles::{Handle, Kind, Object, Table};
use crate::process::process;

pub(super) struct Event {
    pub(super) event: hip_rt::Event,
    is_timed: bool,
}

impl Object for Event {
    const KIND: Kind = Kind::Event;
}

pub(super) static EVENTS: Table<Event> = Table::new();

/// Every event releases to the system and every wait comes to sleep, so the flags that ask for
/// that, or for less, are met as they are.
fn create(event: Out<Handle>, flags: u32) -> Result {
    use event_flags::*;
    const SCOPES: u32 = RELEASE_TO_DEVICE | RELEASE_TO_SYSTEM | DISABLE_SYSTEM_FENCE;
    let event = event.required()?;
    process()?;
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
    if flags & INTERPROCESS != 0 {
        return Err(failure!(
            NOT_SUPPORTED,
            "events cannot be shared between processes"
        ));
    }
    event.set(EVENTS.insert(Event {
        event: hip_rt::Event::new(),
        is_timed: flags & DISABLE_TIMING == 0,
    })?)
}

#[unsafe(no_mangle)]
extern "C" fn hipEventCreate(event: Out<Handle>) -> HipError {
    call("hipEventCreate", || create(event, event_flags::DEFAULT))
}

#[unsafe(no_mangle)]
extern "C" fn hipEventCreateWithFlags(event: Out<Handle>, flags: u32) -> HipError {
    call("hipEventCreateWithFlags", || create(event, flags))
}

#[unsafe(no_mangle)]
extern "C" fn hipEventDestroy(event: Handle) -> HipError {
    call("hipEventDestroy", || EVENTS.remove(event).map(drop))
}

#[unsafe(no_mangle)]
extern "C" fn hipEventRecord(event: Handle, stream: Handle) -> HipError {
    call("hipEventRecord", || {
        let event = EVENTS.get(event)?;
        with_stream(stream, |stream| Ok(stream.record(&event.event)?))
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipEventSynchronize(event: Handle) -> HipError {
    call("hipEventSynchronize", || {
        Ok(EVENTS.get(event)?.event.synchronize()?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipEventQuery(event: Handle) -> HipError {
    call("hipEventQuery", || {
        let is_reached = EVENTS.get(event)?.event.is_reached()?;
        is_reached.then_some(()).ok_or(Failure::NOT_READY)
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipEventElapsedTime(milliseconds: Out<f32>, start: Handle, end: Handle) -> HipError {
    call("hipEventElapsedTime", || {
        let milliseconds = milliseconds.required()?;
        let (start, end) = (EVENTS.get(start)?, EVENTS.get(end)?);
        if !start.is_timed || !end.is_timed {
            return Err(failure!(
                INVALID_HANDLE,
                "an event was made with hipEventDisableTiming"
            ));
        }
        milliseconds.set(end.event.milliseconds_since(&start.event)? as f32)
    })
}
