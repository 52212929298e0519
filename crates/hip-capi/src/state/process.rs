//! The process's one runtime, and each thread's current device and null stream.

use std::ptr::NonNull;
use std::sync::atomic::AtomicU32;
use std::sync::{Arc, OnceLock};

use hip_rt::raw::Observer;
use hip_rt::raw::prelude::*;
use hip_rt::{Device, Runtime, Stream};
use parking_lot::Mutex;

use super::{fat_binary, slow_path, thread};
use crate::failure::{Result, failure};
use crate::log;
use crate::log::remedy;

pub(crate) struct Process {
    pub(crate) runtime: Runtime,
    /// Each device's null stream.
    null_streams: Box<[Stream]>,
    /// What `hipSetDeviceFlags` was told for each device.
    pub(crate) device_flags: Box<[AtomicU32]>,
}

static PROCESS: OnceLock<Process> = OnceLock::new();
/// The observer that tools want, which the runtime gets when it opens.
static OBSERVER: Mutex<Option<Arc<dyn Observer>>> = Mutex::new(None);

/// Installs or removes the runtime's observer, without opening the runtime.
pub(crate) fn set_observer(observer: Option<Arc<dyn Observer>>) {
    let mut wanted = OBSERVER.lock();
    wanted.clone_from(&observer);
    // Only a forked child is refused, and it has no work to observe.
    let _ = open_runtime().map(|runtime| runtime.set_observer(observer));
}

/// The runtime, if some call has opened it.
pub(crate) fn open_runtime() -> Option<&'static Runtime> {
    Some(&PROCESS.get()?.runtime)
}

/// The runtime, which is opened by the first call that needs it. After a failure, the next tries again.
#[inline]
pub(crate) fn process() -> Result<&'static Process> {
    PROCESS.get().map_or_else(open, Ok)
}

#[cold]
#[inline(never)]
fn open() -> Result<&'static Process> {
    let runtime = Runtime::open().inspect_err(|error| {
        remedy::NO_GPU.tell(format_args!("no usable GPU: {error}"));
    })?;
    // This precedes any lock that a child could inherit. Racing threads only make the handler run twice.
    slow_path::watch_forks();
    // Managed variables are mapped before another thread can use the runtime, and again below for
    // those that were registered meanwhile.
    fat_binary::map_managed(&runtime);
    // The lock is held until the runtime is published, so that `set_observer` comes wholly before or after.
    let observer = OBSERVER.lock();
    if observer.is_some() {
        runtime.set_observer(observer.clone())?;
    }
    let process = PROCESS.get_or_init(|| {
        (runtime.left_out().iter()).for_each(|reason| log::warn(reason));
        Process {
            null_streams: runtime.devices().map(|d| d.default_stream()).collect(),
            device_flags: runtime.devices().map(|_| AtomicU32::new(0)).collect(),
            runtime,
        }
    });
    drop(observer);
    hsa_capi::start_with_hip();
    fat_binary::map_managed(&process.runtime);
    Ok(process)
}

impl Process {
    pub(crate) fn device_count(&self) -> usize {
        self.null_streams.len()
    }
}

/// The null stream of the thread's current device. It outlasts the current C call: it is the process's,
/// or was lent to [`with_null_stream`] around that call.
#[inline(always)]
pub(super) fn null_stream() -> Result<NonNull<Stream>> {
    #[cold]
    #[inline(never)]
    fn substitute() -> NonNull<Stream> {
        // SAFETY: the index is past the end only within `with_null_stream`, which has set the pointer.
        unsafe { thread::with(|state| state.substitute.get()).unwrap_unchecked() }
    }

    let streams = &process()?.null_streams;
    let stream = streams.get(thread::with(|state| state.null_stream.get()));
    Ok(stream.map_or_else(substitute, NonNull::from))
}

/// Runs `work` with another stream of the current device as the null stream. It sets the index out
/// of range, so other calls pay only for the bounds check that [`null_stream`] makes anyway.
pub(crate) fn with_null_stream<T>(stream: &Stream, work: impl FnOnce() -> T) -> T {
    thread::with(|state| {
        let outer = state.substitute.replace(Some(stream.into()));
        state.null_stream.set(usize::MAX);
        let result = work();
        state.substitute.set(outer);
        if outer.is_none() {
            state.null_stream.set(state.device.get());
        }
        result
    })
}

pub(crate) fn current_device() -> Result<&'static Device> {
    Ok(process()?.null_streams[thread::with(|state| state.device.get())].device())
}

pub(crate) fn device(ordinal: i32) -> Result<&'static Device> {
    let process = process()?;
    let index = usize::try_from(ordinal)
        .map_err(|_| failure!(INVALID_DEVICE, "there is no device {ordinal}"))?;
    // The runtime has the message that says why a device is missing.
    if index >= process.device_count() {
        process.runtime.device(index)?;
    }
    Ok(process.null_streams[index].device())
}

pub(crate) fn set_current_device(ordinal: i32) -> Result {
    let ordinal = device(ordinal)?.ordinal();
    thread::with(|state| {
        state.device.set(ordinal);
        state.null_stream.set(ordinal);
    });
    Ok(())
}
