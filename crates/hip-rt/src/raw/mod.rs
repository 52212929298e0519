//! The runtime by bare address, as C's HIP has it. Its work is not ordered by buffers, and does not
//! keep them alive.
//!
//! barehip's C library and command line are built on it. It adds methods to the crate's own types,
//! which [`prelude`] brings into scope. Unlike the rest of the crate, it may change in any release.
//!
//! ```
//! use hip_rt::raw::prelude::*;
//! use hip_rt::raw::{Completion, Extent, Memset};
//!
//! let runtime = hip_rt::Runtime::with_driver(kfd_sim::SoftwareGpu::from_env()?)?;
//! let device = runtime.device(0)?;
//! let address = device.allocate_raw(4096)?;
//! let fill = Memset::new(address, 7u8, Extent::linear(4096));
//! // SAFETY: the host does not touch the memory, and it is freed only once.
//! unsafe {
//!     device.default_stream().memset_raw(&fill, Completion::Finished)?;
//!     runtime.free_raw(address)?;
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod capture;
mod device_memory;
pub mod hsa;
mod ipc;
mod multi_device;
mod runtime_memory;
mod stream;
mod stream_memory;

pub use crate::base::{
    Extent, Pitched, Variable, number_variable, switch_variable, tidy, variables_in_force,
};
pub use crate::code::{Choice, Linker, Spirv, archives_at, archives_of, code_for, image_at};
pub use crate::device::{DeviceExt, RuntimeExt};
pub use crate::graph::{
    Action, CaptureInfo, CaptureMode, ExecutableExt, GraphAllocation, GraphEvent, GraphExt,
    UnsafeCall, WeakGraph, WorkExt,
};
pub use crate::ipc::IpcHandle;
pub use crate::kernel::{Arguments, LaunchConfigExt, Occupancy, OccupancyLimit, PackedArguments};
pub use crate::memory::{
    Access, Advice, Advised, Allocation, GraphMemoryUse, MAPPING_GRANULE, MemoryKind, PoolSettings,
    PoolUsage, Processor, RegisterOptions,
};
pub use crate::module::{
    FunctionExt, GlobalExt, Import, LinkingExt, ModuleExt, Unpacked, UnpackedCode,
};
pub use crate::resource::{ArrayExt, ManagedVariable, MemoryPool, PhysicalMemory};
pub use crate::stream::NullStreamExt;
pub use crate::submit::{Observer, ObserverExt, Operation};
pub use crate::sync::{Comparison, EventExt, SharedEvent, ValueOperation, Word};
pub use crate::transfer::{ArrayCopyExt, Completion, Direction, Memcpy, Memset, Place, Storage};
pub use capture::CaptureExt;
pub use device_memory::DeviceMemoryExt;
pub use ipc::{DeviceIpcExt, RuntimeIpcExt};
pub use kfd_ioctl::GpuAddress;
pub use multi_device::{DeviceLaunch, HostWaits, MultiDeviceExt};
pub use runtime_memory::RuntimeMemoryExt;
pub use stream::StreamExt;
pub use stream_memory::StreamMemoryExt;

/// The records of `barehip run --trace`, for a library that has calls of its own to show there.
pub mod trace {
    pub use crate::trace::{Start, deliver, during_call, end_load, is_on, leave_calls_to_caller};
}

/// Brings the methods of all of this module's extension traits into scope.
pub mod prelude {
    pub use super::{
        ArrayCopyExt as _, ArrayExt as _, CaptureExt as _, DeviceExt as _, DeviceIpcExt as _,
        DeviceMemoryExt as _, EventExt as _, ExecutableExt as _, FunctionExt as _, GlobalExt as _,
        GraphExt as _, LaunchConfigExt as _, LinkingExt as _, ModuleExt as _, MultiDeviceExt as _,
        NullStreamExt as _, ObserverExt as _, RuntimeExt as _, RuntimeIpcExt as _,
        RuntimeMemoryExt as _, StreamExt as _, StreamMemoryExt as _, WorkExt as _,
    };
}
