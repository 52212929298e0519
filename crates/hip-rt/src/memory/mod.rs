//! Device memory, pinned host memory, and what is known of each address.

mod allocation;
mod buffer;
mod free_list;
mod heap;
mod peer;
mod registry;

pub use buffer::{DeviceBuffer, PinnedBuffer};
pub(crate) use heap::{Heap, Piece};
pub(crate) use registry::{Allocation, Backing, MemoryKind, Registry};

pub(crate) mod raw {
    pub use super::registry::{Allocation, MemoryKind};
}

/// What a device keeps about its memory, besides its heap.
#[derive(Default)]
pub(crate) struct DeviceMemory {}

/// What a runtime keeps about memory, besides the host's heap and the registry.
#[derive(Default)]
pub(crate) struct RuntimeMemory {}
