//! A HIP runtime that talks straight to AMD's kernel driver.
//!
//! ```no_run
//! use hip_rt::{LaunchConfig, Runtime};
//!
//! let device = Runtime::open()?.device(0)?;
//! let saxpy = device.load_module_file("saxpy.co")?.function("saxpy")?;
//! let stream = device.default_stream();
//! let x = stream.upload(&[1.0f32; 1000])?;
//! let y = stream.upload(&[2.0f32; 1000])?;
//! let config = LaunchConfig::new(4, 256);
//! // SAFETY: the kernel stays within the first 1000 elements of each buffer.
//! unsafe { stream.launch(&saxpy, config, &[&3.0f32, &x, &y, &1000u32]) }?;
//! assert_eq!(stream.download(&y)?, [5.0; 1000]);
//! # Ok::<(), hip_rt::Error>(())
//! ```
//!
//! To run with no GPU, give [`Runtime::with_driver`] the software GPU of the `kfd-sim` crate.
//!
//! Every value keeps alive what it needs. Buffers and modules can be dropped while kernels that use
//! them are in flight: their memory is reused only after those have finished.

mod device;
mod error;
mod event;
mod graph;
mod host_work;
mod ipc;
mod lanes;
mod launch;
mod memory;
mod module;
mod properties;
mod runtime;
mod segment;
mod services;
mod stream;
mod texture;
mod transfer;

pub use bytemuck::Pod;
pub use device::{Device, WaitPolicy};
pub use error::{Error, ErrorKind, Result};
pub use event::Event;
pub use graph::{
    Action, Batch, CaptureInfo, CaptureMode, Executable, Graph, GraphAllocation, GraphEvent,
    GraphMemoryUse, Hazard, Mismatch, Node, WeakGraph, Work,
};
pub use ipc::{IpcHandle, SharedEvent};
pub use kfd_ioctl::Driver;
pub use launch::{Arg, Dim3, Function, FunctionAttributes, LaunchConfig};
pub use memory::{
    DeviceBuffer, MemoryPool, PeerLink, PhysicalMemory, PinnedBuffer, Placement, PoolSettings,
    PoolUsage,
};
pub use module::{Global, Module};
pub use properties::Properties;
pub use runtime::Runtime;
#[cfg(fuzzing)]
pub use services::fuzz_printf;
pub use stream::{Comparison, Priority, Stream, StreamKind, Word};
pub use texture::{
    AddressMode, Array, ArrayShape, Channel, Filter, Format, Sampling, Surface, TEXTURE_ALIGNMENT,
    Texels, Texture, View,
};
pub use transfer::{Direction, Extent, Memcpy, Memset, Place, Storage};

/// What the methods that work on bare addresses take and return, as C's HIP does.
pub mod raw {
    pub use crate::launch::raw::*;
    pub use crate::memory::raw::*;
    pub use crate::module::raw::*;
    pub use crate::runtime::variables::raw::*;
    pub use crate::transfer::raw::*;
}
