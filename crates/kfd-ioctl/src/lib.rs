//! AMD's kernel compute driver (`/dev/kfd`) as owning Rust types.
//!
//! Open a [`Kfd`], pick nodes from [`topology::gpus`], and [`Gpu::acquire`] each. [`Buffer`]s,
//! [`Event`]s and [`ComputeQueue`]s keep alive what they depend on, so they can be dropped in any
//! order. Everything goes through a [`Driver`], which is [`Linux`] on a real machine.
#![warn(missing_debug_implementations)]

mod address;
mod available;
mod buffer;
mod chip;
mod copy_queue;
mod doorbell;
mod driver;
mod error;
mod event;
mod file;
mod fmt;
mod gpu;
mod kfd;
mod mapping;
mod queue;
mod save_area;
mod svm;
pub mod topology;
pub mod uapi;

pub use address::GpuAddress;
pub use buffer::{Buffer, DmaBuf, HdpFlush, Memory, read_back};
pub use chip::{Chip, CopyEngineFormat, Family, Generation, Pm4Format, ScratchFormat};
pub use copy_queue::{CopyEngine, CopyQueue};
pub use doorbell::Doorbell;
pub use driver::{Driver, Linux};
pub use error::{Error, Result};
pub use event::{Event, EventKind, EventPage, Report};
pub use gpu::{Gpu, GpuOptions};
pub use kfd::{Kfd, Version};
pub use mapping::{AddressRange, ForkSentinel, PAGE_SIZE};
pub use queue::{ComputeQueue, Priority, QueueSetup, QueueStopper};
pub use svm::{Attribute, Attributes, Location};

/// Works out a queue's sizes from a node of the topology, for `fuzz/`.
#[cfg(fuzzing)]
pub fn fuzz_save_area(node: &topology::GpuNode) -> Option<usize> {
    Some(save_area::SaveArea::new(Chip::of(node).ok()?, node).buffer_size())
}
