//! A HIP runtime that talks straight to AMD's kernel driver.
//!
//! ```
//! use hip_rt::{LaunchConfig, Runtime};
//!
//! # const KERNELS: &[u8] = include_bytes!("../examples/kernels/examples.bundle");
//! // `Runtime::open()?` gives the machine's own GPUs.
//! let device = Runtime::with_driver(kfd_sim::SoftwareGpu::from_env()?)?.device(0)?;
//! let add = device.load_module(KERNELS)?.function("add")?;
//! let stream = device.default_stream();
//! let (a, b) = (stream.upload(&[1.0f32; 1000])?, stream.upload(&[2.0f32; 1000])?);
//! let mut sum = stream.zeros::<f32>(1000)?;
//! let config = LaunchConfig::for_elements(1000);
//! // SAFETY: the kernel takes three arrays of floats, and stays within their common length.
//! unsafe { stream.launch(&add, config, &[&a, &b, &mut sum, &1000usize]) }?;
//! assert_eq!(stream.download(&sum)?, [3.0; 1000]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The `hip-build` crate compiles `KERNELS` from `build.rs`, and `kfd-sim` is the software GPU.
//!
//! | To | See |
//! |---|---|
//! | Hold data | [`DeviceBuffer`], [`DeviceView`], [`DeviceViewMut`], [`PinnedBuffer`] |
//! | Copy, fill and launch | [`Stream`], [`Arg`], [`LaunchConfig`] |
//! | Type a kernel's arguments | [`Pointer`], [`PointerMut`], [`Launcher`] |
//! | Allocate in a stream's order | [`Stream::allocate`], [`Stream::free`], [`MemoryPool`] |
//! | Copy rectangles and boxes | [`CopyShape`] |
//! | Grow a buffer in place | [`Device::reserve`] |
//! | Share with another process | [`DeviceBuffer::share`], [`Event::share`] |
//! | Await | [`Stream::finished`], [`Event::reached`], [`Transfer`] |
//! | Replay work | [`Stream::capture`], [`Graph`], [`Executable`] |
//! | Sample images | [`Array`], [`Texture`] |
//! | Work on bare addresses, as C does | [`raw`] |
//! | See what the compiler refuses | [`misuse`] |
//!
//! Only running a kernel and adopting a bare address are `unsafe`: [`Stream::launch`] says why. Every
//! value keeps alive what it needs. Buffers and modules can be dropped while kernels that use them are
//! in flight: their memory is reused only after those have finished. A graph keeps those that it uses,
//! and [streams](Stream) that use one buffer wait for each other.
//!
//! Search these pages for a HIP name, such as `hipStreamWaitEvent`, to find its counterpart.

// The layers, each of which uses only those before it. `tests/layers.rs` holds them to that.
mod base;

mod queue;

mod ipc;

mod memory;

mod services;

mod code;

mod kernel;

mod device;

mod resource;

mod stream;

mod launch;

mod sync;

mod transfer;

mod trace;

mod module;

mod texture;

mod graph;

mod submit;

pub mod raw;

mod api;

pub mod misuse;

pub use bytemuck::{Pod, Zeroable};
pub use kfd_ioctl::{Driver, Priority};

pub use api::{AsWork, Batch, CopyShape, Launcher, Transfer};
pub use base::{Error, ErrorKind, Properties, Result};
pub use device::{Device, Runtime, WaitPolicy};
pub use graph::{Executable, Graph, GraphForm, Mismatch, Node, Work};
pub use ipc::IpcHandle;
pub use kernel::{Dim3, LaunchConfig};
pub use memory::{PeerLink, Placement, PoolSettings, PoolUsage};
pub use module::{
    Arg, Function, FunctionAttributes, Global, Module, Pointer, PointerArg, PointerMut, Void,
};
pub use queue::StreamKind;
pub use resource::{
    Array, ArrayShape, Channel, DeviceBuffer, DeviceView, DeviceViewMut, Format, MemoryPool,
    PinnedBuffer, TEXTURE_ALIGNMENT,
};
#[cfg(fuzzing)]
pub use services::fuzz_printf;
pub use stream::Stream;
pub use sync::{Event, Wait};
pub use texture::{AddressMode, Filter, Sampling, Surface, Texels, Texture, View};
