//! `hipError_t`. A code keeps its number and name from release to release, but for the end marker.

use std::ffi::CStr;

/// `hipError_t`. A caller can pass any value, so it is not an enum.
#[repr(transparent)]
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct HipError(pub i32);

macro_rules! error_codes {
    ($($constant:ident = $code:literal, $name:literal, $description:literal;)*) => {
        impl HipError {
            $(
                #[doc = concat!("Code ", $code, ".")]
                pub const $constant: Self = Self($code);
            )*

            /// Every code that HIP defines.
            pub const ALL: &[Self] = &[$(Self::$constant),*];

            /// What `hipGetErrorName` returns. A code that HIP lacks is named as [`Self::UNKNOWN`].
            pub const fn name(self) -> &'static CStr {
                match self {
                    $(Self::$constant => $name,)*
                    _ => Self::UNKNOWN.name(),
                }
            }

            /// What HIP 6's `hipGetErrorString` returns. HIP 5.2's returns the [name](Self::name).
            pub const fn description(self) -> &'static CStr {
                match self {
                    $(Self::$constant => $description,)*
                    _ => Self::UNKNOWN.description(),
                }
            }
        }
    };
}

impl HipError {
    /// The codes that earlier releases lack.
    pub const SINCE_HIP_7: &[Self] = &[Self::INVALID_CHANNEL_DESCRIPTOR, Self::INVALID_TEXTURE];
    /// The codes that HIP 7.2 lacks too. The last took the end marker's number.
    pub const AFTER_HIP_7_2: &[Self] = &[
        Self::INVALID_RESOURCE_TYPE,
        Self::INVALID_RESOURCE_CONFIGURATION,
        Self::STREAM_DETACHED,
        Self::INVALID_CLUSTER_SIZE,
    ];

    /// The code that has the name which this number has in HIP 5 and 6, if it has one there.
    pub fn before_hip_7(self) -> Option<Self> {
        match self {
            Self::INVALID_CLUSTER_SIZE => Some(Self::TBD),
            Self::TBD => None,
            _ if Self::SINCE_HIP_7.contains(&self) || Self::AFTER_HIP_7_2.contains(&self) => None,
            _ => Some(self),
        }
    }
}

impl std::fmt::Debug for HipError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({})", self.name().to_string_lossy(), self.0)
    }
}

error_codes! {
    SUCCESS = 0, c"hipSuccess", c"no error";
    INVALID_VALUE = 1, c"hipErrorInvalidValue", c"invalid argument";
    OUT_OF_MEMORY = 2, c"hipErrorOutOfMemory", c"out of memory";
    NOT_INITIALIZED = 3, c"hipErrorNotInitialized", c"initialization error";
    DEINITIALIZED = 4, c"hipErrorDeinitialized", c"driver shutting down";
    PROFILER_DISABLED = 5, c"hipErrorProfilerDisabled", c"profiler disabled while using external profiling tool";
    PROFILER_NOT_INITIALIZED = 6, c"hipErrorProfilerNotInitialized", c"profiler is not initialized";
    PROFILER_ALREADY_STARTED = 7, c"hipErrorProfilerAlreadyStarted", c"profiler already started";
    PROFILER_ALREADY_STOPPED = 8, c"hipErrorProfilerAlreadyStopped", c"profiler already stopped";
    INVALID_CONFIGURATION = 9, c"hipErrorInvalidConfiguration", c"invalid configuration argument";
    INVALID_PITCH_VALUE = 12, c"hipErrorInvalidPitchValue", c"invalid pitch argument";
    INVALID_SYMBOL = 13, c"hipErrorInvalidSymbol", c"invalid device symbol";
    INVALID_DEVICE_POINTER = 17, c"hipErrorInvalidDevicePointer", c"invalid device pointer";
    INVALID_MEMCPY_DIRECTION = 21, c"hipErrorInvalidMemcpyDirection", c"invalid copy direction for memcpy";
    INSUFFICIENT_DRIVER = 35, c"hipErrorInsufficientDriver", c"driver version is insufficient for runtime version";
    MISSING_CONFIGURATION = 52, c"hipErrorMissingConfiguration", c"__global__ function call is not configured";
    PRIOR_LAUNCH_FAILURE = 53, c"hipErrorPriorLaunchFailure", c"unspecified launch failure in prior launch";
    INVALID_DEVICE_FUNCTION = 98, c"hipErrorInvalidDeviceFunction", c"invalid device function";
    NO_DEVICE = 100, c"hipErrorNoDevice", c"no ROCm-capable device is detected";
    INVALID_DEVICE = 101, c"hipErrorInvalidDevice", c"invalid device ordinal";
    INVALID_IMAGE = 200, c"hipErrorInvalidImage", c"device kernel image is invalid";
    INVALID_CONTEXT = 201, c"hipErrorInvalidContext", c"invalid device context";
    CONTEXT_ALREADY_CURRENT = 202, c"hipErrorContextAlreadyCurrent", c"context is already current context";
    MAP_FAILED = 205, c"hipErrorMapFailed", c"mapping of buffer object failed";
    UNMAP_FAILED = 206, c"hipErrorUnmapFailed", c"unmapping of buffer object failed";
    ARRAY_IS_MAPPED = 207, c"hipErrorArrayIsMapped", c"array is mapped";
    ALREADY_MAPPED = 208, c"hipErrorAlreadyMapped", c"resource already mapped";
    NO_BINARY_FOR_GPU = 209, c"hipErrorNoBinaryForGpu", c"no kernel image is available for execution on the device";
    ALREADY_ACQUIRED = 210, c"hipErrorAlreadyAcquired", c"resource already acquired";
    NOT_MAPPED = 211, c"hipErrorNotMapped", c"resource not mapped";
    NOT_MAPPED_AS_ARRAY = 212, c"hipErrorNotMappedAsArray", c"resource not mapped as array";
    NOT_MAPPED_AS_POINTER = 213, c"hipErrorNotMappedAsPointer", c"resource not mapped as pointer";
    ECC_NOT_CORRECTABLE = 214, c"hipErrorECCNotCorrectable", c"uncorrectable ECC error encountered";
    UNSUPPORTED_LIMIT = 215, c"hipErrorUnsupportedLimit", c"limit is not supported on this architecture";
    CONTEXT_ALREADY_IN_USE = 216, c"hipErrorContextAlreadyInUse", c"exclusive-thread device already in use by a different thread";
    PEER_ACCESS_UNSUPPORTED = 217, c"hipErrorPeerAccessUnsupported", c"peer access is not supported between these two devices";
    INVALID_KERNEL_FILE = 218, c"hipErrorInvalidKernelFile", c"invalid kernel file";
    INVALID_GRAPHICS_CONTEXT = 219, c"hipErrorInvalidGraphicsContext", c"invalid OpenGL or DirectX context";
    INVALID_SOURCE = 300, c"hipErrorInvalidSource", c"device kernel image is invalid";
    FILE_NOT_FOUND = 301, c"hipErrorFileNotFound", c"file not found";
    SHARED_OBJECT_SYMBOL_NOT_FOUND = 302, c"hipErrorSharedObjectSymbolNotFound", c"shared object symbol not found";
    SHARED_OBJECT_INIT_FAILED = 303, c"hipErrorSharedObjectInitFailed", c"shared object initialization failed";
    OPERATING_SYSTEM = 304, c"hipErrorOperatingSystem", c"OS call failed or operation not supported on this OS";
    INVALID_HANDLE = 400, c"hipErrorInvalidHandle", c"invalid resource handle";
    ILLEGAL_STATE = 401, c"hipErrorIllegalState", c"the operation cannot be performed in the present state";
    NOT_FOUND = 500, c"hipErrorNotFound", c"named symbol not found";
    NOT_READY = 600, c"hipErrorNotReady", c"device not ready";
    ILLEGAL_ADDRESS = 700, c"hipErrorIllegalAddress", c"an illegal memory access was encountered";
    LAUNCH_OUT_OF_RESOURCES = 701, c"hipErrorLaunchOutOfResources", c"too many resources requested for launch";
    LAUNCH_TIMEOUT = 702, c"hipErrorLaunchTimeOut", c"the launch timed out and was terminated";
    PEER_ACCESS_ALREADY_ENABLED = 704, c"hipErrorPeerAccessAlreadyEnabled", c"peer access is already enabled";
    PEER_ACCESS_NOT_ENABLED = 705, c"hipErrorPeerAccessNotEnabled", c"peer access has not been enabled";
    SET_ON_ACTIVE_PROCESS = 708, c"hipErrorSetOnActiveProcess", c"cannot set while device is active in this process";
    CONTEXT_IS_DESTROYED = 709, c"hipErrorContextIsDestroyed", c"context is destroyed";
    ASSERT = 710, c"hipErrorAssert", c"device-side assert triggered";
    HOST_MEMORY_ALREADY_REGISTERED = 712, c"hipErrorHostMemoryAlreadyRegistered", c"part or all of the requested memory range is already mapped";
    HOST_MEMORY_NOT_REGISTERED = 713, c"hipErrorHostMemoryNotRegistered", c"pointer does not correspond to a registered memory region";
    LAUNCH_FAILURE = 719, c"hipErrorLaunchFailure", c"unspecified launch failure";
    COOPERATIVE_LAUNCH_TOO_LARGE = 720, c"hipErrorCooperativeLaunchTooLarge", c"too many blocks in cooperative launch";
    NOT_SUPPORTED = 801, c"hipErrorNotSupported", c"operation not supported";
    STREAM_CAPTURE_UNSUPPORTED = 900, c"hipErrorStreamCaptureUnsupported", c"operation not permitted when stream is capturing";
    STREAM_CAPTURE_INVALIDATED = 901, c"hipErrorStreamCaptureInvalidated", c"operation failed due to a previous error during capture";
    STREAM_CAPTURE_MERGE = 902, c"hipErrorStreamCaptureMerge", c"operation would result in a merge of separate capture sequences";
    STREAM_CAPTURE_UNMATCHED = 903, c"hipErrorStreamCaptureUnmatched", c"capture was not ended in the same stream as it began";
    STREAM_CAPTURE_UNJOINED = 904, c"hipErrorStreamCaptureUnjoined", c"capturing stream has unjoined work";
    STREAM_CAPTURE_ISOLATION = 905, c"hipErrorStreamCaptureIsolation", c"dependency created on uncaptured work in another stream";
    STREAM_CAPTURE_IMPLICIT = 906, c"hipErrorStreamCaptureImplicit", c"operation would make the legacy stream depend on a capturing blocking stream";
    CAPTURED_EVENT = 907, c"hipErrorCapturedEvent", c"operation not permitted on an event last recorded in a capturing stream";
    STREAM_CAPTURE_WRONG_THREAD = 908, c"hipErrorStreamCaptureWrongThread", c"attempt to terminate a thread-local capture sequence from another thread";
    GRAPH_EXEC_UPDATE_FAILURE = 910, c"hipErrorGraphExecUpdateFailure", c"the graph update was not performed because it included changes which violated constraints specific to instantiated graph update";
    INVALID_CHANNEL_DESCRIPTOR = 911, c"hipErrorInvalidChannelDescriptor", c"invalid resource description of texture passed to the api";
    INVALID_TEXTURE = 912, c"hipErrorInvalidTexture", c"invalid texture object passed to the api";
    INVALID_RESOURCE_TYPE = 914, c"hipErrorInvalidResourceType", c"invalid resource type";
    INVALID_RESOURCE_CONFIGURATION = 915, c"hipErrorInvalidResourceConfiguration", c"invalid resource configuration";
    STREAM_DETACHED = 916, c"hipErrorStreamDetached", c"the stream's execution context has been destroyed";
    UNKNOWN = 999, c"hipErrorUnknown", c"unknown error";
    RUNTIME_MEMORY = 1052, c"hipErrorRuntimeMemory", c"runtime memory call returned error";
    RUNTIME_OTHER = 1053, c"hipErrorRuntimeOther", c"runtime call other than memory returned error";
    INVALID_CLUSTER_SIZE = 1054, c"hipErrorInvalidClusterSize", c"a kernel launch error has occurred due to cluster misconfiguration";
    TBD = 1055, c"hipErrorTbd", c"unknown error";
}
