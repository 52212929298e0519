//! Device memory, pinned host memory, and what is known of each address.

mod allocation;
mod buffer;
mod free_list;
mod heap;
mod registry;

pub use buffer::{DeviceBuffer, PinnedBuffer};
pub(crate) use heap::{Heap, Piece};
pub use registry::{Allocation, MemoryKind};
pub(crate) use registry::{Backing, Registry};
