use hip_rt::{Stream, StreamKind};

use super::event::EVENTS;
use crate::abi::{HipError, stream_flags, stream_handle};
use crate::call::{Failure, Result, call, failure};
use crate::foreign::{Out, check_flags};
use crate::handles::{Handle, Kind, Object, Table};
use crate::process::{current_device, null_stream};

impl Object for Stream {
    const KIND: Kind = Kind::Stream;
}

static STREAMS: Table<Stream> = Table::new();

/// The stream that a fixed handle names, if `handle` is one.
#[inline]
fn fixed_stream(handle: Handle) -> Option<Result<&'static Stream>> {
    match handle.0 as usize {
        0 | stream_handle::LEGACY => Some(null_stream()),
        stream_handle::PER_THREAD => Some(Err(failure!(
            NOT_SUPPORTED,
            "there is no per-thread stream; create a stream for each thread"
        ))),
        _ => None,
    }
}

/// # Safety
///
/// No thread destroys the stream while the result is in use.
#[inline]
pub(super) unsafe fn borrow_stream<'a>(handle: Handle) -> Result<&'a Stream> {
    // SAFETY: the caller's terms are the same.
    fixed_stream(handle).unwrap_or_else(|| unsafe { STREAMS.borrow(handle) })
}

pub(super) fn with_stream<T>(handle: Handle, work: impl FnOnce(&Stream) -> Result<T>) -> Result<T> {
    match fixed_stream(handle) {
        Some(stream) => work(stream?),
        None => work(&*STREAMS.get(handle)?),
    }
}

fn create(stream: Out<Handle>, flags: u32) -> Result {
    let stream = stream.required()?;
    check_flags(flags, stream_flags::NON_BLOCKING)?;
    let kind = match flags {
        stream_flags::NON_BLOCKING => StreamKind::NonBlocking,
        _ => StreamKind::Blocking,
    };
    stream.set(STREAMS.insert(current_device()?.create_stream(kind))?)
}

#[unsafe(no_mangle)]
extern "C" fn hipStreamCreate(stream: Out<Handle>) -> HipError {
    call("hipStreamCreate", || create(stream, stream_flags::DEFAULT))
}

#[unsafe(no_mangle)]
extern "C" fn hipStreamCreateWithFlags(stream: Out<Handle>, flags: u32) -> HipError {
    call("hipStreamCreateWithFlags", || create(stream, flags))
}

/// There is one priority, 0, and HIP moves any other into the range.
#[unsafe(no_mangle)]
extern "C" fn hipStreamCreateWithPriority(stream: Out<Handle>, flags: u32, _: i32) -> HipError {
    call("hipStreamCreateWithPriority", || create(stream, flags))
}

#[unsafe(no_mangle)]
extern "C" fn hipDeviceGetStreamPriorityRange(least: Out<i32>, greatest: Out<i32>) -> HipError {
    call("hipDeviceGetStreamPriorityRange", || {
        current_device()?;
        least.set_if_wanted(0);
        greatest.set_if_wanted(0);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipStreamGetPriority(stream: Handle, priority: Out<i32>) -> HipError {
    call("hipStreamGetPriority", || {
        with_stream(stream, |_| priority.set(0))
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipStreamGetFlags(stream: Handle, flags: Out<u32>) -> HipError {
    call("hipStreamGetFlags", || {
        flags.set(match with_stream(stream, |stream| Ok(stream.kind()))? {
            Some(StreamKind::NonBlocking) => stream_flags::NON_BLOCKING,
            _ => stream_flags::DEFAULT,
        })
    })
}

/// As ROCm's does, it waits for the stream: programs count on its results afterwards.
#[unsafe(no_mangle)]
extern "C" fn hipStreamDestroy(stream: Handle) -> HipError {
    call("hipStreamDestroy", || {
        Ok(STREAMS.remove(stream)?.synchronize()?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipStreamSynchronize(stream: Handle) -> HipError {
    call("hipStreamSynchronize", || {
        with_stream(stream, |stream| Ok(stream.synchronize()?))
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipStreamQuery(stream: Handle) -> HipError {
    call("hipStreamQuery", || {
        let is_idle = with_stream(stream, |stream| Ok(stream.is_idle()?))?;
        is_idle.then_some(()).ok_or(Failure::NOT_READY)
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipStreamWaitEvent(stream: Handle, event: Handle, flags: u32) -> HipError {
    call("hipStreamWaitEvent", || {
        let event = EVENTS.get(event)?;
        check_flags(flags, 0)?;
        with_stream(stream, |stream| Ok(stream.wait_for(&event.event)?))
    })
}
