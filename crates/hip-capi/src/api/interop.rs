//! What a Rust program needs to share its runtime with HIP libraries.
//!
//! Link the program with `-rdynamic`. It then exports this crate's C functions, the libraries call
//! those in place of `libamdhip64.so`'s, and [`runtime`] is the runtime that they use. A buffer's
//! address is HIP's pointer, and `DeviceBuffer::{into_raw, from_raw}` pass its ownership.
//! [`call`] lends a library a stream, as `examples/rocrand.rs` shows. The `hip-blas` crate does so for rocBLAS.

use std::ffi::c_void;
use std::sync::Arc;

use hip_rt::{Arg, Runtime, Stream};

use crate::failure::{Failure, failure};
use crate::state::handles::Handle;
use crate::state::lent::lend;
use crate::state::process::{current_device, process, set_current_device};
use crate::state::streams::{self, STREAMS};

/// Why there is no runtime or no such stream, or why a stream could not be ordered.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

fn error(failure: Failure) -> Error {
    Error(failure.message().into())
}

/// The runtime behind this process's HIP calls. Use it in place of [`Runtime::open`].
pub fn runtime() -> Result<&'static Runtime, Error> {
    Ok(&process().map_err(error)?.runtime)
}

/// Fails unless HIP libraries will find this program's HIP functions. Ask before loading one.
pub fn check_exports() -> Result<(), Error> {
    let file_of = |address: *const c_void| {
        let mut found = std::mem::MaybeUninit::<libc::Dl_info>::uninit();
        // SAFETY: `dladdr` takes any address, and fills `found` if it succeeds.
        unsafe {
            (libc::dladdr(address, found.as_mut_ptr()) != 0).then(|| found.assume_init().dli_fbase)
        }
    };
    // SAFETY: the name is terminated.
    let found = unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"hipLaunchKernel".as_ptr()) };
    if found.is_null() || file_of(found) != file_of(check_exports as *const c_void) {
        return Err(Error(
            "the program does not export HIP's functions, so a library would start a second runtime; \
             print `cargo::rustc-link-arg=-rdynamic` in its build.rs"
                .into(),
        ));
    }
    Ok(())
}

/// Runs `work`, which calls a HIP library, with a `hipStream_t` for `stream` and with that stream's device
/// as the thread's current one.
///
/// What the library submits to the stream is [ordered](Stream::using) as one launch with these `buffers`, and
/// a capture keeps them alive. The handle is good only on this thread and during `work`. A stream gets the same
/// one each time, so the library may keep it for the next `call`.
pub fn call<T>(
    stream: &Stream,
    buffers: &[&dyn Arg],
    work: impl FnOnce(*mut c_void) -> T,
) -> Result<T, Error> {
    check_is_ours(stream)?;
    let select = |ordinal: usize| set_current_device(ordinal as i32).map_err(error);
    let outer = current_device().map_err(error)?.ordinal();
    select(stream.device().ordinal())?;
    let work = |Handle(handle)| work(std::ptr::without_provenance_mut(handle as usize));
    let outcome = stream.using(buffers, || lend(stream, work));
    select(outer)?;
    outcome.map_err(|why| Error(why.to_string()))
}

fn check_is_ours(stream: &Stream) -> Result<(), Error> {
    match runtime()?
        .devices()
        .any(|device| device == *stream.device())
    {
        true => Ok(()),
        false => Err(Error(
            "the stream is of another runtime than `interop::runtime`".into(),
        )),
    }
}

/// Gives a stream of [`runtime`] a `hipStream_t`, which owns it until [`stream_from_raw`] or `hipStreamDestroy`.
pub fn stream_into_raw(stream: Stream) -> Result<*mut c_void, Error> {
    check_is_ours(&stream)?;
    let Handle(handle) = STREAMS.objects().insert(stream).map_err(error)?;
    Ok(std::ptr::without_provenance_mut(handle as usize))
}

/// Lends the stream that any `hipStream_t` names, the null stream included.
pub fn with_stream<T>(handle: *mut c_void, work: impl FnOnce(&Stream) -> T) -> Result<T, Error> {
    streams::with_stream(Handle(handle.addr() as u64), |stream| Ok(work(stream))).map_err(error)
}

/// Takes over the stream that a `hipStream_t` owns. The handle is stale afterwards.
///
/// # Safety
///
/// No other thread is in a HIP call with the handle.
pub unsafe fn stream_from_raw(handle: *mut c_void) -> Result<Stream, Error> {
    let stream = STREAMS
        .objects()
        .remove(Handle(handle.addr() as u64))
        .map_err(error)?;
    Arc::into_inner(stream)
        .ok_or_else(|| error(failure!(INVALID_HANDLE, "the stream is still lent out")))
}
