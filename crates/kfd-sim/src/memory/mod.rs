//! Memory as a GPU sees it: buffers, the page table, and the cache in front of them.

mod buffer;
mod hdp;
mod l1;
mod l2;
mod ranges;
mod shadow;
mod shared;
mod space;
mod store;
mod view;
mod watch;

pub(crate) use buffer::{Backing, Buffer};
pub(crate) use hdp::HostDataPath;
pub(crate) use l1::{Cache, FirstLevel, Hazards};
pub(crate) use ranges::Ranges;
pub(crate) use space::{AddressSpace, Intent, Window};
pub(crate) use store::{Region, Store};
pub(crate) use view::CachedView;
pub(crate) use watch::{Footprint, Watch, Watcher};

pub(crate) const PAGE: u64 = 4096;
pub(crate) const ALL_ADDRESSES: std::ops::Range<u64> = 0..u64::MAX;

/// An address as the two words in which hardware keeps it.
pub(crate) fn halves(value: u64) -> [u32; 2] {
    [value as u32, (value >> 32) as u32]
}

/// `count` zeroes of an atomic integer type, in pages that cost nothing until they are written.
///
/// # Safety
///
/// All-zero bytes are a valid `T`.
unsafe fn zeroed<T>(count: u64) -> Box<[T]> {
    // SAFETY: the bytes are all zero, which the contract makes a valid `T`.
    unsafe { Box::new_zeroed_slice(count as usize).assume_init() }
}
