//! The numbers and layouts of tools, and of looking functions up.

use std::ffi::{CStr, c_char};

use super::HipError;
use super::declare::constants;

constants! {
    /// Which variant of a function is wanted.
    mod lookup_flags: u64 {
        DEFAULT = 0, hipEnableDefault, HIP 7;
        LEGACY_STREAM = 1, hipEnableLegacyStream, HIP 7;
        PER_THREAD_STREAM = 2, hipEnablePerThreadDefaultStream, HIP 7;
    }

    /// `hipDriverProcAddressQueryResult`, whose values `hipDriverEntryPointQueryResult` shares.
    mod lookup_status: i32 {
        FOUND = 0, HIP_GET_PROC_ADDRESS_SUCCESS, HIP 6;
        NOT_FOUND = 1, HIP_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND, HIP 6;
    }

    /// `hiprtcResult`.
    mod rtc_result: i32 {
        INTERNAL_ERROR = 11, HIPRTC_ERROR_INTERNAL_ERROR, HIP 5;
    }
}

// The rest is in none of HIP's installed headers. `tests/oracle/tools.hip` checks it on AMD's runtimes.

/// The domain of work on the GPU.
pub const OPERATIONS_DOMAIN: u32 = 2;
/// The domain of calls.
pub const CALLS_DOMAIN: u32 = 3;
/// The phase of a call that has returned. One that is about to begin has phase 0.
pub const EXIT_PHASE: u32 = 1;

/// The operation that is a kernel.
pub const DISPATCH: u32 = 0;
/// The operation that is a copy or a fill.
pub const COPY: u32 = 1;
/// How many operations there are. The last is a barrier.
pub const OPERATIONS: usize = 3;

/// The kinds of work, which are OpenCL's command types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
#[allow(missing_docs)]
pub enum Command {
    Kernel = 0x11f0,
    Task = 0x11f1,
    DeviceToHost = 0x11f3,
    HostToDevice = 0x11f4,
    DeviceToDevice = 0x11f5,
    DeviceToHost2d = 0x1201,
    HostToDevice2d = 0x1202,
    DeviceToDevice2d = 0x1203,
    Fill = 0x1207,
}

impl Command {
    /// What `hipGetCmdName` returns.
    pub const NAMES: [(Self, &CStr); 9] = [
        (Self::Kernel, c"KernelExecution"),
        (Self::Task, c"Task"),
        (Self::DeviceToHost, c"CopyDeviceToHost"),
        (Self::HostToDevice, c"CopyHostToDevice"),
        (Self::DeviceToDevice, c"CopyDeviceToDevice"),
        (Self::DeviceToHost2d, c"CopyDeviceToHost2D"),
        (Self::HostToDevice2d, c"CopyHostToDevice2D"),
        (Self::DeviceToDevice2d, c"CopyDeviceToDevice2D"),
        (Self::Fill, c"FillBuffer"),
    ];
}

/// The start of `hip_api_data_t`. The call's arguments follow.
#[repr(C)]
pub struct CallHeader {
    /// Ties the call to its work on the GPU.
    pub correlation: u64,
    /// 0, or [`EXIT_PHASE`].
    pub phase: u32,
}

/// What follows `hip_api_data_t` in the record that a tracer fills in.
#[repr(C)]
pub struct TracerTrailer {
    /// For the tracer's own use.
    pub private: [u64; 2],
    /// Called with the function's number and the record, before the call.
    pub enter: Option<extern "C" fn(u32, *mut CallHeader)>,
    /// Called likewise after it.
    pub exit: Option<extern "C" fn(u32, *mut CallHeader)>,
}

/// `activity_record_t`, for work on the GPU.
#[repr(C)]
pub struct ActivityRecord {
    /// [`OPERATIONS_DOMAIN`].
    pub domain: u32,
    /// What the work was.
    pub command: Command,
    /// [`DISPATCH`] or [`COPY`].
    pub operation: u32,
    /// That of the call which asked for the work.
    pub correlation: u64,
    /// Nanoseconds on `CLOCK_BOOTTIME`.
    pub begin: u64,
    /// Likewise.
    pub end: u64,
    /// Where it ran: the device in HIP 5, and later its node in the driver's topology.
    pub device: i32,
    /// Work with the same number ran in order.
    pub queue: u64,
    /// A copy's size, or the address of a kernel's name.
    pub bytes_or_name: u64,
}

/// What a debugger finds at a breakpoint on `__hipOnError`.
#[repr(C)]
pub struct ErrorInfo {
    version: u32,
    code: HipError,
    name: *const c_char,
    description: *const c_char,
}

impl ErrorInfo {
    /// That of a call which failed with `code`.
    pub fn of(code: HipError) -> Self {
        Self {
            version: 1,
            code,
            name: code.name().as_ptr(),
            description: code.description().as_ptr(),
        }
    }
}
