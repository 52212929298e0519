//! Values that own memory and keep their device alive: buffers, arrays, pools and physical memory.

mod array;
mod buffer;
mod growth;
mod history;
mod lending;
mod managed_variable;
mod physical;
mod pool;
mod pool_export;
mod state;
mod uses;
mod view;

pub use array::{Array, ArrayExt, ArrayShape, Channel, Format, TEXTURE_ALIGNMENT};
pub use buffer::{DeviceBuffer, PinnedBuffer};
pub(crate) use buffer::{Owned, size_of_elements};
pub(crate) use history::{Entry, Ledger, LogPlace, QueuePoint};
pub(crate) use lending::{is_any_lent, lend};
pub use managed_variable::ManagedVariable;
pub use physical::PhysicalMemory;
pub use pool::MemoryPool;
pub(crate) use state::{BufferState, Handle};
pub(crate) use uses::{Access, Mode, Use, UseRef, merge_uses};
pub use view::{DeviceView, DeviceViewMut};
