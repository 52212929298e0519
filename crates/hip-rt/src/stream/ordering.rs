//! Makes a stream wait for other streams' work on the same buffers. `resource/history.rs` has the protocol.

use std::borrow::Borrow;
use std::sync::Arc;

use smallvec::SmallVec;

use super::Stream;
use crate::base::Result;
use crate::queue::{HardwareQueue, QueueMarker, QueuePool};
use crate::resource::{BufferState, Entry, Ledger, Mode, QueuePoint, Use};

/// Submits `work` behind all earlier work that conflicts with `uses`, and notes it for later work.
/// The host does not wait.
///
/// `uses` is sorted by [`Use::key`]. Other threads' work on these buffers is held up meanwhile, so `work`
/// must not wait for the GPU either. The caller has checked for a fork and a capture.
pub(crate) fn ordered<B: Borrow<Arc<BufferState>>, T>(
    stream: &Stream,
    uses: &[Use<B>],
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    for each in uses {
        stream.check_runtime(&each.state().device, "buffer")?;
    }
    let mut ledgers = Ledgers::lock(uses);
    ledgers.take_from_owners(stream);
    for point in ledgers.conflicts(stream) {
        wait_for(stream, point)?;
    }
    // Work that fails may have been submitted in part.
    let outcome = work();
    ledgers.note(stream);
    outcome
}

/// The locked ledgers of some uses. It keeps no guards, so that any number need no allocation.
struct Ledgers<'a, B: Borrow<Arc<BufferState>>>(&'a [Use<B>]);

impl<'a, B: Borrow<Arc<BufferState>>> Ledgers<'a, B> {
    fn lock(uses: &'a [Use<B>]) -> Self {
        assert!(uses.is_sorted_by_key(Use::key), "locks have one order");
        for (buffer, _) in by_buffer(uses) {
            std::mem::forget(buffer.history.ledger.lock());
        }
        Self(uses)
    }

    fn each(&mut self) -> impl Iterator<Item = (&'a BufferState, &mut Ledger, &'a [Use<B>])> {
        by_buffer(self.0).map(|(buffer, uses)| {
            // SAFETY: `self` holds the lock and is borrowed exclusively, and each buffer comes once.
            let ledger = unsafe { &mut *buffer.history.ledger.data_ptr() };
            (buffer, ledger, uses)
        })
    }

    fn take_from_owners(&mut self, stream: &Stream) {
        let mut owners = SmallVec::<[QueuePoint; 4]>::new();
        for (buffer, ledger, _) in self.each() {
            buffer.history.set_owner(None);
            include(&mut owners, ledger.owner);
        }
        for owner in owners {
            // This takes the queue's lock, and so waits for its launches on the fast path.
            queue_of(stream, owner)
                .and_then(HardwareQueue::queue)
                .map(|queue| queue.progress());
        }
        for (buffer, ledger, _) in self.each() {
            buffer.history.empty_log(ledger);
        }
    }

    /// What `stream` has yet to wait for, with one point for each queue.
    fn conflicts(&mut self, stream: &Stream) -> SmallVec<[QueuePoint; 4]> {
        let (end, mut points) = (end_of(stream), SmallVec::new());
        for (_, ledger, uses) in self.each() {
            ledger.entries.retain(|it| !has_passed(stream, it.end));
            let is_awaited = |it: &Entry| it.stream == Some(stream.id()) || it.precedes(end);
            let open = (ledger.entries.iter()).filter(|it| !is_awaited(it) && conflict(it, uses));
            include(&mut points, open.map(|it| it.end));
        }
        points
    }

    /// Enters the uses, which end where `stream` now does, and gives its queue the buffers that it can own.
    fn note(&mut self, stream: &Stream) {
        let end = end_of(stream);
        // A stream that has never had a queue has neither waited nor left work.
        let Some(queue) = queue_of(stream, end) else {
            return;
        };
        for (buffer, ledger, uses) in self.each() {
            for entry in &mut ledger.entries {
                if entry.stream == Some(stream.id()) || conflict(entry, uses) {
                    entry.follower = end;
                }
            }
            for each in uses.iter().filter(|it| it.access.mode != Mode::Unordered) {
                ledger.add(each.access, end, Some(stream.id()));
            }
            if ledger.entries.iter().all(|entry| entry.precedes(end)) {
                ledger.owner = Some(end);
                buffer.history.set_owner(Some(queue));
            }
        }
    }
}

impl<B: Borrow<Arc<BufferState>>> Drop for Ledgers<'_, B> {
    fn drop(&mut self) {
        for (buffer, _) in by_buffer(self.0) {
            // SAFETY: `lock` forgot this lock's guard, which has no state.
            unsafe { buffer.history.ledger.force_unlock(Default::default()) };
        }
    }
}

/// Each buffer that is to be ordered, with its uses.
fn by_buffer<B: Borrow<Arc<BufferState>>>(
    uses: &[Use<B>],
) -> impl Iterator<Item = (&BufferState, &[Use<B>])> {
    let groups = uses.chunk_by(|one, next| one.key() == next.key());
    let groups = groups.filter(|group| group.iter().any(|it| it.access.mode != Mode::Unordered));
    groups.map(|group| (&**group[0].state(), group))
}

fn conflict<B>(entry: &Entry, uses: &[Use<B>]) -> bool {
    (uses.iter()).any(|it| it.access.conflicts_with(entry.access))
}

/// Adds `more` to `points`, which keeps the latest of each queue.
fn include(points: &mut SmallVec<[QueuePoint; 4]>, more: impl IntoIterator<Item = QueuePoint>) {
    for point in more {
        match points.iter_mut().find(|it| it.shares_queue_with(point)) {
            Some(known) => known.sequence = known.sequence.max(point.sequence),
            None => points.push(point),
        }
    }
}

fn end_of(stream: &Stream) -> QueuePoint {
    QueuePoint {
        device: stream.device().ordinal(),
        sequence: stream.order.end(),
    }
}

fn pool_of(stream: &Stream, point: QueuePoint) -> &Arc<QueuePool> {
    &stream.device().runtime.0.devices[point.device].queue_pool
}

fn queue_of(stream: &Stream, point: QueuePoint) -> Option<&HardwareQueue> {
    pool_of(stream, point).queue_with(point.sequence)
}

fn has_passed(stream: &Stream, point: QueuePoint) -> bool {
    let queue = queue_of(stream, point).and_then(HardwareQueue::queue);
    queue.is_none_or(|queue| queue.has_passed(point.sequence))
}

fn wait_for(stream: &Stream, point: QueuePoint) -> Result<()> {
    if point.device == stream.device().ordinal() {
        let lease = stream.begin_work()?;
        return stream.order.follow(lease, point.sequence).map(drop);
    }
    if let Some(queue) = queue_of(stream, point).and_then(HardwareQueue::queue)
        && let Some(marker) = queue.marker_covering(point.sequence)?
    {
        QueueMarker::new(pool_of(stream, point), marker).lead(stream.begin_work()?)?;
    }
    Ok(())
}
