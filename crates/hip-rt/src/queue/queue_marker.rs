//! A marker together with its queue.

use std::sync::Arc;

use aql_queue::{Marker, Queue, Scope};

use super::hardware_queue::HardwareQueue;
use super::lease::Lease;
use super::pool::QueuePool;
use super::sync_point::SyncPoint;
use crate::base::Result;

/// A point that other streams can wait for, whatever has been submitted behind it since.
#[derive(Clone)]
pub(crate) struct QueueMarker {
    pool: Arc<QueuePool>,
    pub(crate) marker: Marker,
}

impl QueueMarker {
    /// `marker` is of one of `pool`'s queues.
    pub(crate) fn new(pool: &Arc<QueuePool>, marker: Marker) -> Self {
        let pool = pool.clone();
        Self { pool, marker }
    }

    /// As `*place = Some(new(..))`, but it counts no reference if the pool stays the same.
    #[inline]
    pub(crate) fn put(place: &mut Option<Self>, pool: &Arc<QueuePool>, marker: Marker) {
        match place {
            Some(old) if Arc::ptr_eq(&old.pool, pool) => old.marker = marker,
            _ => *place = Some(Self::new(pool, marker)),
        }
    }

    fn hardware_queue(&self) -> &HardwareQueue {
        (self.pool.queue_with(self.marker.sequence_number())).expect("the marker is of the pool")
    }

    pub(crate) fn queue(&self) -> &Arc<Queue> {
        (self.hardware_queue().queue()).expect("a queue with a marker exists")
    }

    /// Whether its queue is known to have passed it, and so to have fenced. This submits nothing.
    pub(crate) fn is_past(&self) -> bool {
        self.hardware_queue().is_past(self.marker.sequence_number())
    }

    /// Whether an earlier call saw its queue pass it. This takes no lock.
    pub(crate) fn has_passed(&self) -> bool {
        self.queue().has_passed(self.marker.sequence_number())
    }

    /// The same point, for memory that must outlast it.
    pub(crate) fn sync_point(&self) -> SyncPoint {
        let point = (self.queue(), self.marker.sequence_number());
        SyncPoint::at([point].into_iter()).only_guarding_memory()
    }

    /// Makes the later work of the stream that has `lease` wait for it.
    pub(crate) fn lead(&self, lease: Lease<'_>) -> Result<()> {
        if !self.marker.is_reached() && !self.is_past() {
            lease.follow(self.hardware_queue(), &self.marker, Scope::System)?;
        }
        Ok(())
    }
}
