//! Memory as a GPU sees it: buffers, the page table, and the cache in front of them.

mod buffer;
mod l2;
mod space;
mod store;
mod view;

pub(crate) use buffer::{Backing, Buffer};
pub(crate) use space::{AddressSpace, Intent, Window};
pub(crate) use store::{Region, Store, map};
pub(crate) use view::CachedView;

pub(crate) const PAGE: u64 = 4096;

/// `count` zeroes of an atomic integer type, in pages that cost nothing until they are written.
///
/// # Safety
///
/// All-zero bytes are a valid `T`.
unsafe fn zeroed<T>(count: u64) -> Box<[T]> {
    // SAFETY: passed on to the caller.
    unsafe { Box::new_zeroed_slice(count as usize).assume_init() }
}
