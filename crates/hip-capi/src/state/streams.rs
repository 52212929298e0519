//! From a `hipStream_t` to its stream: a created or lent one, the null stream, or the thread's own.

use std::cell::OnceCell;
use std::ptr::NonNull;

use hip_rt::{Stream, StreamKind};

use super::handles::{Handle, Kind, Object, Table};
use super::lent::lent;
use super::process::{current_device, null_stream};
use super::reset::Resettable;
use super::thread::PerThread;
use crate::abi::{HipError, stream_handle};
use crate::failure::{Failure, Result};

impl Object for Stream {
    const KIND: Kind = Kind::Stream;
}

static TABLE: Table<Stream> = Table::new();
/// The streams that the program has created.
pub(crate) static STREAMS: Resettable<&Table<Stream>> = Resettable::new(&TABLE, |table, device| {
    table.remove_where(|stream| stream.device() == device);
});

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

/// ROCm's code for a stream that it does not know.
#[cold]
pub(crate) fn no_stream(failure: Failure) -> Failure {
    failure.recode(HipError::INVALID_HANDLE, HipError::CONTEXT_IS_DESTROYED)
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
    Ok(unsafe { lent(handle).ok_or_else(|| no_stream(refusal))?.as_ref() })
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
