//! The replays of one executable that may not have finished.
//!
//! A change during a replay takes a new copy of the arguments and commands, and the old copy stays until that
//! replay ends. With AQL the ring bounds those copies, since each replay fills it by a packet for each kernel.
//! With PM4 a replay is one packet, so the same bound is kept here.

use std::cell::Cell;
use std::collections::VecDeque;

use aql_queue::Marker;

use crate::base::Result;
use crate::queue::{QueueMarker, SyncPoint};
use crate::stream::Stream;

/// The most kernels in superseded copies, which is what a ring holds.
const MOST_KERNELS: usize = 16_384;
/// So many copies may be superseded whatever their size, so that the host can work ahead of the GPU.
const LEAST_COPIES: usize = 2;

#[derive(Default)]
pub(in crate::graph) struct InFlight {
    /// The end of the latest replay, unless that is known to be passed.
    latest: Option<QueueMarker>,
    /// How many replays there have been.
    count: u64,
    /// Whether a copy was freed behind the latest replay.
    is_superseded: Cell<bool>,
    /// The ends of earlier such replays, oldest first.
    superseded: VecDeque<QueueMarker>,
    most_superseded: usize,
    /// How many have come since the last fence.
    unfenced: usize,
}

impl InFlight {
    #[inline]
    pub(in crate::graph) fn latest(&self) -> Option<&QueueMarker> {
        self.latest.as_ref()
    }

    pub(super) fn count(&self) -> u64 {
        self.count
    }

    /// Whether the GPU or its caches may still have a copy that was made after `count` replays.
    pub(super) fn may_read(&self, count: u64) -> bool {
        count < self.count && self.latest().is_some_and(|it| !it.is_past())
    }

    /// The point behind which a copy can be freed.
    pub(super) fn supersede(&self) -> SyncPoint {
        self.is_superseded.set(true);
        (self.latest()).map_or_else(SyncPoint::default, QueueMarker::sync_point)
    }

    /// Counts a replay that was submitted, before its end is set. If its copies need a bound, `kernels`
    /// says how many it has.
    #[inline]
    pub(in crate::graph) fn add(&mut self, kernels: impl FnOnce() -> Option<usize>) {
        self.count += 1;
        if self.is_superseded.take()
            && let Some((kernels, latest)) = kernels().zip(self.latest.clone())
        {
            self.most_superseded = LEAST_COPIES.max(MOST_KERNELS / kernels.max(1));
            self.unfenced += 1;
            // Only a fence lets the heap have the copies back. A ring has one in each quarter too.
            if self.unfenced >= self.most_superseded / 4 {
                self.unfenced = 0;
                latest.queue().probe();
            }
            self.superseded.push_back(latest);
        }
    }

    /// `end` is in a queue of `stream`, or `None` if the replay has finished.
    #[inline]
    pub(in crate::graph) fn set_end(&mut self, stream: &Stream, end: Option<Marker>) {
        match end {
            Some(end) => QueueMarker::put(&mut self.latest, &stream.order.pool, end),
            None => self.latest = None,
        }
    }

    /// Waits while there are too many superseded copies. Call it with no lease, claim or buffer held.
    #[inline]
    pub(in crate::graph) fn make_room(&mut self, stream: &Stream) -> Result<()> {
        while let Some(oldest) = self.superseded.front() {
            if !oldest.marker.is_reached() {
                if self.superseded.len() <= self.most_superseded {
                    break;
                }
                // A forked child must not take the queue's lock.
                stream.device().check()?;
                if !oldest.is_past() {
                    oldest.queue().wait(&oldest.marker)?;
                }
            }
            self.superseded.pop_front();
        }
        Ok(())
    }
}
