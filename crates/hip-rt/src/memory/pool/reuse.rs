//! Which freed memory a stream can have, by its place in the order of work.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use aql_queue::{Queue, SequenceNumber};

use super::bins::{QueueWait, Taker};
use super::piece::Piece;
use super::{PoolState, Pooled};
use crate::base::{Mutex, Result};
use crate::memory::DeviceAllocator;
use crate::memory::table::{Backing, MemoryKind};
use crate::queue::{StreamOrder, SyncPoint};

/// Only a marker shows other streams that freed memory is idle. One follows the free of this many bytes, which
/// the pool would otherwise allocate anew for the first stream that asks.
const WORTH_A_MARKER: u64 = 16 << 20;

/// How far each queue of a device has waited for each other one.
#[derive(Default)]
pub(super) struct Waits {
    /// By the waiting queue's address. A device keeps its queues to the end.
    latest: Mutex<Vec<(usize, QueueWait)>>,
    /// Whether a stream has freed into a pool. Relaxed: only an event that was recorded after a free
    /// matters to it, and the wait for that event comes later still.
    is_wanted: AtomicBool,
}

impl DeviceAllocator<'_> {
    /// Allocates from `pool`, which is `owner`'s, for the later work of one of this device's streams.
    pub(crate) fn allocate_in_order(
        &self,
        stream: &StreamOrder,
        owner: &Self,
        pool: &Arc<PoolState>,
        size: usize,
    ) -> Result<u64> {
        let wanted = (size as u64).max(1);
        let contents = pool.contents.lock();
        contents.check_limit(contents.used, wanted)?;
        let may_reuse = contents.bins.exceeds(0) && !self.allocator.guards_all();
        drop(contents);
        let lease = may_reuse.then(|| stream.lease()).transpose()?;
        let queue = lease.as_deref().cloned();
        let reused = queue.as_ref().and_then(|it| self.reuse(it, pool, wanted));
        // The free or the wait may be another stream's on this queue, which this one now follows.
        let busy_until = reused
            .map(|it| it.1)
            .filter(|&it| it != SequenceNumber::ZERO);
        busy_until.inspect(|&sequence| stream.end_work(sequence));
        drop(lease);
        let piece = match reused {
            Some((piece, _)) => piece,
            None => pool.grow(owner, queue.as_ref(), wanted)?,
        };
        let mut allocation = owner.describe(MemoryKind::Device, piece.address().0, size as u64, 0);
        allocation.is_behind_bar = owner.allocator.guarded_edge().is_none();
        let pooled = Pooled {
            pool: pool.clone(),
            piece,
            wanted,
            earlier: queue.zip(busy_until),
        };
        (self.allocator.table).insert(allocation, Backing::Pool(pooled));
        pool.share(self.allocator, &allocation)?;
        Ok(piece.address().0)
    }

    /// Frees the allocation at `address` behind the work so far in `queue`, which is `stream`'s.
    ///
    /// # Safety
    ///
    /// The caller owns the allocation, and the stream has waited for all other work that uses it.
    pub(crate) unsafe fn free_in_order(
        &self,
        stream: &StreamOrder,
        queue: &Arc<Queue>,
        address: u64,
    ) -> Result<()> {
        let allocator = self.allocator;
        let is_pooled = |backing: &Backing| matches!(backing, Backing::Pool(..));
        let Some((ended, backing)) = allocator.table.remove(address, is_pooled) else {
            if allocator.free_graph_block(address, Some(stream)) {
                return Ok(());
            }
            // SAFETY: the caller owns the allocation.
            let freed = unsafe { allocator.free_later(address) };
            // As in ROCm, what a capture allocated may be freed though no replay has allocated it yet.
            return freed.or_else(|error| allocator.graph_block_at(address).map(drop).ok_or(error));
        };
        if let Some(Backing::Pool(pooled)) = allocator.detach(&ended, backing) {
            // The stream ends there too, so that a wait for it shows the piece to be idle.
            let (owner, sequence) = (allocator.device(ended.device), queue.sequence_number());
            stream.end_work(sequence);
            if !allocator.may_reuse(pooled.piece.fragment) {
                let in_flight = SyncPoint::at([(queue, sequence)].into_iter());
                pooled.take_back(&owner, in_flight);
            } else {
                self.waits().is_wanted.store(true, Ordering::Relaxed);
                pooled.end(&owner, |it| it.bins.put(pooled.piece, queue, sequence));
                if pooled.wanted >= WORTH_A_MARKER && pooled.pool.settings().is_opportunistic {
                    // A query fails only after a fault, which the next call reports.
                    let _ = queue.query(sequence);
                }
            }
        }
        Ok(())
    }

    /// Tells pools that from `sequence` on, `queue` runs after `leader` has passed
    /// `through`. Both are this device's.
    #[inline]
    pub(crate) fn note_wait(
        &self,
        queue: &Queue,
        sequence: SequenceNumber,
        leader: &Queue,
        through: SequenceNumber,
    ) {
        let waits = self.waits();
        if !waits.is_wanted.load(Ordering::Relaxed) {
            return;
        }
        let (follower, leader) = (
            std::ptr::from_ref(queue).addr(),
            std::ptr::from_ref(leader).addr(),
        );
        let wait = QueueWait {
            leader,
            through,
            sequence,
        };
        let mut latest = waits.latest.lock();
        let is_same_pair =
            |known: &&mut (usize, QueueWait)| (known.0, known.1.leader) == (follower, leader);
        match latest.iter_mut().find(is_same_pair) {
            Some((_, known)) if known.through < through => *known = wait,
            Some(_) => {}
            None => latest.push((follower, wait)),
        }
    }

    fn waits(&self) -> &Waits {
        &self.state.pools.waits
    }

    /// Freed memory of `pool` that `queue`'s later work can have, and the point there from which it can.
    fn reuse(
        &self,
        queue: &Arc<Queue>,
        pool: &PoolState,
        wanted: u64,
    ) -> Option<(Piece, SequenceNumber)> {
        let take = |followed: &_| (pool.contents.lock()).reuse(wanted, Taker { queue, followed });
        take(&[]).or_else(|| {
            let settings = pool.settings();
            let followed = match settings.follows_events {
                true => self.followed_by(queue),
                false => Vec::new(),
            };
            let after_events = (!followed.is_empty()).then(|| take(&followed)).flatten();
            after_events.or_else(|| {
                let sync_points = pool.contents.lock().bins.others_sync_points(wanted, queue);
                if sync_points.is_empty() || !settings.is_opportunistic {
                    return None;
                }
                // A query fails only after a fault, and that device's pieces then stay in the pool.
                sync_points.iter().for_each(|it| drop(it.query()));
                take(&followed)
            })
        })
    }

    fn followed_by(&self, queue: &Arc<Queue>) -> Vec<QueueWait> {
        let latest = self.waits().latest.lock();
        let own = latest
            .iter()
            .filter(|wait| wait.0 == Arc::as_ptr(queue).addr());
        own.map(|wait| wait.1).collect()
    }
}
