//! Makes a stream wait for other streams' work on the same buffers. `resource/history.rs` has the protocol.

use std::borrow::Borrow;
use std::sync::Arc;
use std::thread::{self, ThreadId};

use smallvec::SmallVec;

use super::Stream;
use crate::base::Result;
use crate::queue::{HardwareQueue, QueueMarker, QueuePool};
use crate::resource::{
    Access, BufferState, Entry, Ledger, Mode, QueuePoint, Use, UseRef, is_any_lent,
};

/// After this many submissions that another queue's work keeps on the slow path, that queue is asked about it.
/// That can cost it a packet, so streams that go on reading one buffer together must not ask each time.
const REFUSALS_PER_PROBE: u8 = 16;

/// Submits `work` behind all earlier work that conflicts with `uses`, and notes it for later work.
/// The host does not wait for the GPU, but it does for another thread's [`holding`].
///
/// `uses` is sorted by [`Use::key`]. Other threads' work on these buffers is held up meanwhile, so `work`
/// must not wait for the GPU either. The caller has checked for a fork and a capture, and has no lock.
pub(crate) fn ordered<B: Borrow<Arc<BufferState>>, T>(
    stream: &Stream,
    uses: &[Use<B>],
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    Ledgers::lock_when_free(uses).around(stream, work)
}

/// As [`ordered`], for a caller with a lock, which it gives up before it waits and tries again.
pub(crate) fn try_ordered<B: Borrow<Arc<BufferState>>, T>(
    stream: &Stream,
    uses: &[Use<B>],
    work: impl FnOnce() -> Result<T>,
) -> UnlessHeld<Result<T>> {
    Ok(Ledgers::lock_if_free(uses)?.around(stream, work))
}

/// As [`ordered`], for a caller with a lock that it cannot give up. It has waited for holds before.
pub(crate) fn ordered_despite_holds<B: Borrow<Arc<BufferState>>, T>(
    stream: &Stream,
    uses: &[Use<B>],
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    Ledgers::lock(uses).around(stream, work)
}

/// As [`ordered`], for the program's own code, which may do anything and so runs with no lock. A *hold* in each
/// ledger keeps other threads from submitting conflicting work meanwhile.
///
/// `work` [lends](crate::resource::lend) the buffers. A thread that has lent any waits for no hold, so no two
/// threads wait for each other.
pub(crate) fn holding<T>(
    stream: &Stream,
    uses: &[UseRef<'_>],
    work: impl FnOnce() -> T,
) -> Result<T> {
    struct Release<'a>(&'a [UseRef<'a>], ThreadId);
    impl Drop for Release<'_> {
        fn drop(&mut self) {
            for (buffer, uses) in by_buffer(self.0) {
                let mut ledger = buffer.history.ledger.lock();
                let holds = &mut ledger.holds;
                for each in uses {
                    if let Some(own) = holds.iter().position(|it| *it == (self.1, each.access)) {
                        holds.swap_remove(own);
                    }
                }
                buffer.history.released.notify_all();
                // A waiter gets its turn, even if this thread is about to hold the buffer again.
                parking_lot::MutexGuard::unlock_fair(ledger);
            }
        }
    }
    let (mut ledgers, thread) = (Ledgers::lock_when_free(uses), thread::current().id());
    for (_, ledger, uses) in ledgers.each() {
        (ledger.holds).extend(uses.iter().map(|it| (thread, it.access)));
    }
    let begun = ledgers.around(stream, || Ok(()));
    let _release = Release(uses, thread);
    begun.map(|()| work())
}

/// A buffer that another thread is [`holding`].
pub(crate) struct Held(Arc<BufferState>, (ThreadId, Access));

pub(crate) type UnlessHeld<T> = std::result::Result<T, Held>;

impl Held {
    #[cold]
    pub(crate) fn wait(self) {
        let history = &self.0.history;
        let mut ledger = history.ledger.lock();
        while ledger.holds.contains(&self.1) {
            history.released.wait(&mut ledger);
        }
    }
}

/// Makes all work on a new buffer come after the stream's work so far, which may still use its memory.
pub(crate) fn inherit(stream: &Stream, buffer: &Arc<BufferState>) -> Result<()> {
    ordered(stream, &[Use::whole(buffer, Mode::Write)], || Ok(()))?;
    buffer.history.inherit(end_of(stream));
    Ok(())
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

    fn lock_if_free(uses: &'a [Use<B>]) -> UnlessHeld<Self> {
        let mut ledgers = Self::lock(uses);
        let held = ledgers.each().find_map(|(_, ledger, uses)| {
            let hold = ledger.holds.iter().find(|(_, it)| conflict(*it, uses))?;
            let is_waited_for = hold.0 != thread::current().id() && !is_any_lent();
            is_waited_for.then(|| Held(uses[0].state().clone(), *hold))
        });
        held.map_or(Ok(ledgers), Err)
    }

    fn lock_when_free(uses: &'a [Use<B>]) -> Self {
        loop {
            match Self::lock_if_free(uses) {
                Ok(ledgers) => return ledgers,
                Err(held) => held.wait(),
            }
        }
    }

    fn around<T>(mut self, stream: &Stream, work: impl FnOnce() -> Result<T>) -> Result<T> {
        for each in self.0 {
            stream.check_runtime(&each.state().device, "buffer")?;
        }
        self.take_from_owners(stream);
        let mut points = self.conflicts(stream);
        for each in self.0.iter().filter(|it| it.access.mode == Mode::Unordered) {
            include(&mut points, inherited(stream, each.state())?);
        }
        for point in points {
            wait_for(stream, point)?;
        }
        // Work that fails may have been submitted in part.
        let outcome = work();
        self.note(stream);
        outcome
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
            let open =
                (ledger.entries.iter()).filter(|it| !is_awaited(it) && conflict(it.access, uses));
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
                if entry.stream == Some(stream.id()) || conflict(entry.access, uses) {
                    entry.follower = end;
                }
            }
            for each in uses.iter().filter(|it| it.access.mode != Mode::Unordered) {
                ledger.add(each.access, end, Some(stream.id()));
            }
            if ledger.entries.iter().any(|entry| !entry.precedes(end)) {
                ledger.refusals = ledger.refusals.wrapping_add(1);
                if ledger.refusals.is_multiple_of(REFUSALS_PER_PROBE) {
                    probe(stream, ledger.entries.iter().filter(|it| !it.precedes(end)));
                }
            } else if ledger.holds.is_empty() {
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

fn conflict<B>(earlier: Access, uses: &[Use<B>]) -> bool {
    (uses.iter()).any(|it| it.access.conflicts_with(earlier))
}

/// What work that is not ordered by `buffer` must still wait for.
fn inherited(stream: &Stream, buffer: &BufferState) -> Result<Option<QueuePoint>> {
    let Some(point) = buffer.history.inherited() else {
        return Ok(None);
    };
    // Even that queue's own work asks for the marker. One behind it might never be reached, since such work may
    // wait for another stream's.
    if let Some(queue) = queue_of(stream, point).and_then(HardwareQueue::queue)
        && queue.marker_covering(point.sequence)?.is_some()
        && queue.progress().passed < point.sequence
    {
        return Ok(Some(point).filter(|&point| !end_of(stream).covers(point)));
    }
    buffer.history.forget_inherited();
    Ok(None)
}

/// Lets [`has_passed`] come to know of `entries`, though nobody waits for their queues.
#[cold]
fn probe<'a>(stream: &Stream, entries: impl Iterator<Item = &'a Entry>) {
    let mut points = SmallVec::new();
    include(&mut points, entries.map(|it| it.end));
    for point in points {
        if let Some(queue) = queue_of(stream, point).and_then(HardwareQueue::queue)
            && queue.progress().passed < point.sequence
        {
            queue.probe();
        }
    }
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
