//! The checking mode, in which a stray access is a page fault.

use std::sync::atomic::{AtomicU8, Ordering};

use super::Heap;
use crate::{Result, Runtime};

/// The end of an allocation that touches unmapped pages.
#[derive(Clone, Copy)]
pub(super) enum Edge {
    Start = 1,
    End = 2,
}

/// The [`Edge`] that the program chose, or 0. Relaxed: the value stands alone.
#[derive(Default)]
pub(super) struct Choice(AtomicU8);

impl Runtime {
    /// Makes a kernel fault if it reads or writes even one byte past a later allocation, or uses one
    /// after its free. `BAREHIP_CHECK_MEMORY=1` does the same from the start.
    ///
    /// Each allocation then ends where its pages do, so it is only as aligned as its size. Allocating
    /// and freeing call the driver every time. It cannot be turned off again.
    pub fn catch_overruns(&self) -> Result<()> {
        self.guard(Edge::End)
    }

    /// As [`catch_overruns`](Self::catch_overruns) and in its place, for the bytes before an
    /// allocation. Each then starts on a page. `BAREHIP_CHECK_MEMORY=underruns` does the same.
    pub fn catch_underruns(&self) -> Result<()> {
        self.guard(Edge::Start)
    }

    fn guard(&self, edge: Edge) -> Result<()> {
        self.check_not_forked()?;
        (self.0.memory.checking.0).store(edge as u8, Ordering::Relaxed);
        let on_devices = self.0.devices.iter().flat_map(|device| device.heaps());
        (self.host_heaps().chain(on_devices)).for_each(Heap::keep_none_whole);
        Ok(())
    }

    /// `None` outside the checking mode.
    #[inline]
    pub(super) fn guarded_edge(&self) -> Option<Edge> {
        match self.0.memory.checking.0.load(Ordering::Relaxed) {
            0 => None,
            1 => Some(Edge::Start),
            _ => Some(Edge::End),
        }
    }
}
