//! The safe methods that give a stream work, on top of `raw` and `submit`.

mod batch;
mod ipc;
mod launcher;
mod memory;
mod pinned_transfer;
mod pitched;
mod stream;
mod transfers;

pub use batch::Batch;
pub use launcher::{AsWork, Launcher};
pub use pinned_transfer::Transfer;
pub use pitched::CopyShape;
