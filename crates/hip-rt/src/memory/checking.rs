//! The checking mode, in which a stray access is a page fault.
//!
//! Pools keep no guarded memory, and a graph's temporaries share none. A graph's memory stays mapped after
//! its free node, so a use of it there is missed. Linux's `vm.max_map_count` allows about 30,000 guarded
//! allocations that the host can reach.

use std::sync::atomic::{AtomicU8, Ordering};

use super::Allocator;
use super::heap::{Fragment, Heap};
use crate::base::{Checking, Result};

/// A [`Checking`]. Relaxed: the value stands alone.
#[derive(Default)]
pub(super) struct CheckingMode(AtomicU8);

impl Allocator {
    pub(crate) fn guard(&self, edge: Checking) -> Result<()> {
        self.check_not_forked()?;
        (self.checking.0).store(edge as u8, Ordering::Relaxed);
        let on_devices = self.devices.iter().flat_map(|device| device.heaps());
        (self.host_heaps().chain(on_devices)).for_each(Heap::keep_none_whole);
        Ok(())
    }

    /// Whether a pool may give `fragment` out again once it is freed.
    pub(super) fn may_reuse(&self, fragment: Fragment) -> bool {
        !self.guards_all() && !fragment.is_guarded()
    }

    /// The exact mode guards only what it can afford to.
    pub(super) fn guards_all(&self) -> bool {
        matches!(self.guarded_edge(), Some(Checking::Start | Checking::End))
    }

    /// `None` outside the checking mode.
    #[inline]
    pub(super) fn guarded_edge(&self) -> Option<Checking> {
        match self.checking.0.load(Ordering::Relaxed) {
            0 => None,
            1 => Some(Checking::Start),
            2 => Some(Checking::End),
            _ => Some(Checking::Exact),
        }
    }
}
