//! From a `hipStream_t` to its stream: a created or lent one, the null stream, or the thread's own.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ptr::NonNull;
use std::sync::Arc;

use hip_rt::raw::prelude::*;
use hip_rt::{Stream, StreamKind};
use parking_lot::Mutex;

use super::handles::{Handle, Kind, Object, Table};
use super::lent::lent;
use super::process::{current_device, null_stream};
use super::reset::Resettable;
use super::thread::PerThread;
use crate::abi::{HipError, stream_handle};
use crate::failure::{Failure, Result, failure};

impl Object for Stream {
    const KIND: Kind = Kind::Stream;
}

static TABLE: Table<Stream> = Table::new();
/// The streams that the program has created.
pub(crate) static STREAMS: Resettable<&Table<Stream>> = Resettable::new(&TABLE, |table, device| {
    table.remove_where(|stream| stream.device() == device);
});

/// The streams whose execution context was destroyed, by handle. They are out of the table, so that no call
/// which gives a stream work has to ask.
static DETACHED: Resettable<Mutex<BTreeMap<u64, Arc<Stream>>>> =
    Resettable::new(Mutex::new(BTreeMap::new()), |all, device| {
        let ended = Vec::from_iter(
            all.lock()
                .extract_if(.., |_, stream| stream.device() == device),
        );
        drop(ended);
    });

/// Makes a created stream refuse all work and waits, and invalidates its capture.
pub(crate) fn detach(handle: Handle) {
    // Held, so that no thread finds the stream in neither place.
    let mut detached = DETACHED.lock();
    if let Ok(stream) = TABLE.remove(handle) {
        detached.insert(handle.0, stream.clone());
        drop(detached);
        stream.invalidate_capture();
    }
}

/// Ends a created stream's handle.
pub(crate) fn remove_stream(handle: Handle) -> Result<Arc<Stream>> {
    TABLE.remove(handle).or_else(|failure| {
        let detached = DETACHED.lock().remove(&handle.0);
        detached.ok_or_else(|| no_stream(handle, failure))
    })
}

/// The calling thread's own stream on the current device. It lasts until the thread's destructors run.
#[cold]
fn per_thread_stream() -> Result<NonNull<Stream>> {
    static OWN: PerThread<OnceCell<Box<[OnceCell<Stream>]>>> = PerThread::new();
    let device = current_device()?;
    OWN.with(|own| {
        let places = || device.runtime().devices().map(|_| OnceCell::new());
        let place = &own.get_or_init(|| places().collect())[device.ordinal()];
        NonNull::from(place.get_or_init(|| device.create_stream(StreamKind::Blocking)))
    })
}

/// ROCm's code for a stream that is not in the table.
#[cold]
#[inline(never)]
fn no_stream(handle: Handle, failure: Failure) -> Failure {
    unless_detached(
        handle,
        failure.recode(HipError::INVALID_HANDLE, HipError::CONTEXT_IS_DESTROYED),
    )
}

/// A detached stream is reported before any other mistake in a call.
#[cold]
#[inline(never)]
pub(crate) fn unless_detached(handle: Handle, failure: Failure) -> Failure {
    match DETACHED.lock().contains_key(&handle.0) {
        true => failure!(
            STREAM_DETACHED,
            "the stream's execution context was destroyed; destroy the stream too"
        ),
        false => failure,
    }
}

/// The stream for a handle that the table has refused.
///
/// # Safety
///
/// `'a` ends within the current C call.
#[cold]
#[inline(never)]
unsafe fn lent_stream<'a>(handle: Handle, refusal: Failure) -> Result<&'a Stream> {
    // SAFETY: a lent stream outlasts the current C call, and `'a` does not.
    Ok(unsafe {
        lent(handle)
            .ok_or_else(|| no_stream(handle, refusal))?
            .as_ref()
    })
}

/// The default stream that `handle` names, if it names one. That stream outlasts the current C call.
#[inline(always)]
fn default_stream(handle: Handle) -> Option<Result<NonNull<Stream>>> {
    match handle.0 as usize {
        0 | stream_handle::LEGACY => Some(null_stream()),
        stream_handle::PER_THREAD => Some(per_thread_stream()),
        _ => None,
    }
}

/// The stream, with no lock taken and no count changed: the fast paths use this.
///
/// # Safety
///
/// `'a` ends within the current C call, and no thread destroys the stream during it.
#[inline(always)]
pub(crate) unsafe fn borrow_stream<'a>(handle: Handle) -> Result<&'a Stream> {
    match default_stream(handle) {
        // SAFETY: a default stream outlasts the current C call, and `'a` does not.
        Some(stream) => Ok(unsafe { stream?.as_ref() }),
        // SAFETY: no thread destroys the stream during `'a`.
        None => unsafe { TABLE.borrow(handle).or_else(|why| lent_stream(handle, why)) },
    }
}

/// Lends the stream to `work`, and keeps it alive even if another thread destroys the handle.
pub(crate) fn with_stream<T>(handle: Handle, work: impl FnOnce(&Stream) -> Result<T>) -> Result<T> {
    match default_stream(handle) {
        // SAFETY: a default stream outlasts the current C call, and `work` cannot keep the reference.
        Some(stream) => work(unsafe { stream?.as_ref() }),
        None => {
            let created;
            work(match TABLE.get(handle) {
                Ok(stream) => {
                    created = stream;
                    &created
                }
                // SAFETY: `work` cannot keep the reference.
                Err(why) => unsafe { lent_stream(handle, why) }?,
            })
        }
    }
}

/// As [`with_stream`], for the calls that a detached stream still takes: they ask what it is.
pub(crate) fn with_any_stream<T>(
    handle: Handle,
    work: impl FnOnce(&Stream) -> Result<T>,
) -> Result<T> {
    if handle.number(Kind::Stream).is_none() {
        return with_stream(handle, work);
    }
    work(&*TABLE.get(handle).or_else(|failure| {
        let detached = DETACHED.lock().get(&handle.0).cloned();
        detached.ok_or_else(|| no_stream(handle, failure))
    })?)
}
