//! What lasts between calls.

mod address_map;
pub(crate) mod fat_binary;
pub(crate) mod handles;
pub(crate) mod lent;
pub(crate) mod process;
pub(crate) mod release;
pub(crate) mod reset;
pub(crate) mod slow_path;
pub(crate) mod streams;
pub(crate) mod thread;

/// What the two lock-free tables are made of. `tests/loom.rs` gives them loom's instead.
mod sync {
    pub(super) use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize, Ordering};

    pub(super) use parking_lot::Mutex;
}
