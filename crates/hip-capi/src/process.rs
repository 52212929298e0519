//! The process's one runtime, and which of HIP's ABIs this library was linked as.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use hip_rt::{Device, Runtime, Stream};

use crate::call::{Result, failure};
use crate::thread;

/// A major version of HIP, and so of `libamdhip64.so`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Abi {
    Hip5,
    Hip6,
}

impl Abi {
    /// `HIP_VERSION` of the release whose headers the layouts are checked against.
    #[allow(dead_code, reason = "hipRuntimeGetVersion is about to use it")]
    pub(crate) fn version(self) -> i32 {
        match self {
            Self::Hip5 => 50_221_153,
            Self::Hip6 => 60_342_134,
        }
    }
}

/// Relaxed throughout: it is written before the dynamic loader lets any caller in.
static MAJOR_VERSION: AtomicU32 = AtomicU32::new(6);

/// One archive serves every ABI, and each library's initialiser calls this.
#[unsafe(no_mangle)]
extern "C" fn barehip_select_abi(major: u32) {
    MAJOR_VERSION.store(major, Ordering::Relaxed);
}

pub(crate) fn abi() -> Abi {
    match MAJOR_VERSION.load(Ordering::Relaxed) {
        5 => Abi::Hip5,
        _ => Abi::Hip6,
    }
}

pub(crate) struct Process {
    pub(crate) runtime: Runtime,
    /// Each device's null stream.
    null_streams: Box<[Stream]>,
    /// What `hipSetDeviceFlags` was told for each device.
    pub(crate) device_flags: Box<[AtomicU32]>,
}

static PROCESS: OnceLock<Result<Process>> = OnceLock::new();

/// The runtime, if some call has opened it.
pub(crate) fn open_runtime() -> Option<&'static Runtime> {
    Some(&PROCESS.get()?.as_ref().ok()?.runtime)
}

/// The runtime, which is opened by the first call that needs it.
#[inline]
pub(crate) fn process() -> Result<&'static Process> {
    let open = || {
        let runtime = Runtime::open()?;
        let null_streams = runtime.devices().map(|d| d.default_stream()).collect();
        Ok(Process {
            device_flags: runtime.devices().map(|_| AtomicU32::new(0)).collect(),
            runtime,
            null_streams,
        })
    };
    PROCESS.get_or_init(open).as_ref().map_err(Clone::clone)
}

impl Process {
    pub(crate) fn device_count(&self) -> usize {
        self.null_streams.len()
    }
}

/// The null stream of the thread's current device.
#[inline(always)]
pub(crate) fn null_stream() -> Result<&'static Stream> {
    Ok(&process()?.null_streams[thread::with(|state| state.device.get())])
}

pub(crate) fn current_device() -> Result<&'static Device> {
    null_stream().map(Stream::device)
}

pub(crate) fn device(ordinal: i32) -> Result<&'static Device> {
    let streams = &process()?.null_streams;
    let stream = usize::try_from(ordinal).ok().and_then(|at| streams.get(at));
    stream.map(Stream::device).ok_or_else(|| {
        let last = streams.len() - 1;
        failure!(
            INVALID_DEVICE,
            "there is no device {ordinal}; the devices are 0 to {last}"
        )
    })
}

pub(crate) fn set_current_device(ordinal: i32) -> Result {
    let ordinal = device(ordinal)?.ordinal();
    thread::with(|state| state.device.set(ordinal));
    Ok(())
}
