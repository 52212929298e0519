//! Which unfinished work uses a buffer, so that other streams can wait for it.
//!
//! The *ledger* lists that work, behind a lock. A launch must not pay for a lock, so a buffer can have an
//! *owner*: a hardware queue whose next packet comes after all of the ledger. A launch in that queue has
//! nothing to wait for, and only writes its sequence number to the *log*. It checks the owner and writes
//! the log under the queue's lock, which it holds anyway.
//!
//! All other work locks the ledger, clears the owner, and takes the owner's lock once. No launch can then be
//! between its check and its write, so the log can be moved to the ledger. `stream/ordering.rs` does that.
//!
//! Work that is not ordered uses neither. It waits only for what the buffer has *inherited*: the work on a
//! pool's memory from before its allocation.
//!
//! The log's words are atomic only to be shared, and are relaxed: the queue's lock and `owner` order them.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use std::thread::ThreadId;

use aql_queue::{AtomicSequenceNumber, SequenceNumber};
use smallvec::SmallVec;

use super::uses::{Access, Mode, Span};
use crate::queue::HardwareQueue;

/// How many views a log tells apart. Older ones count as one range, which can only add waits.
const LOGGED_VIEWS: usize = 8;
/// The same for the ledger.
const MOST_ENTRIES: usize = 64;

#[derive(Default)]
pub(crate) struct History {
    /// It is only compared.
    owner: AtomicPtr<HardwareQueue>,
    reads: Log,
    writes: Log,
    /// It has no rank, since any number are held at once. It comes after an executable's locks.
    pub(crate) ledger: parking_lot::Mutex<Ledger>,
    /// Tells that the ledger has lost a hold.
    pub(crate) released: parking_lot::Condvar,
    inherited: OnceLock<QueuePoint>,
    /// Until that is seen to pass. Relaxed: it is set before the buffer is shared, and to see it set is harmless.
    is_inheriting: AtomicBool,
}

/// The owner of what no launch on the fast path may use.
static NOBODY: AtomicPtr<HardwareQueue> = AtomicPtr::new(std::ptr::null_mut());

#[derive(Default)]
struct Log {
    whole: AtomicSequenceNumber,
    /// How many views were logged. The latest is at this index of `views`, modulo their number.
    count: AtomicUsize,
    views: [LoggedView; LOGGED_VIEWS],
    older: LoggedView,
}

/// It is empty while its sequence number is zero.
#[derive(Default)]
struct LoggedView {
    start: AtomicU64,
    end: AtomicU64,
    sequence: AtomicSequenceNumber,
}

/// A point in one of a device's queues.
#[derive(Clone, Copy)]
pub(crate) struct QueuePoint {
    pub(crate) device: usize,
    pub(crate) sequence: SequenceNumber,
}

#[derive(Default)]
pub(crate) struct Ledger {
    /// Some point of the owner's, until its log has been moved here.
    pub(crate) owner: Option<QueuePoint>,
    /// Oldest first.
    pub(crate) entries: SmallVec<[Entry; 2]>,
    /// What threads are in the middle of submitting. The buffer has no owner meanwhile.
    pub(crate) holds: Vec<(ThreadId, Access)>,
    /// How many submissions unfinished work has kept from owning the buffer. It wraps.
    pub(crate) refusals: u8,
}

#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub(crate) access: Access,
    /// Where the work ends.
    pub(crate) end: QueuePoint,
    /// The id of its stream, which the log does not keep.
    pub(crate) stream: Option<u64>,
    /// The latest point that is known to come after it, in any queue.
    pub(crate) follower: QueuePoint,
}

/// Where a launch on the fast path logs one use.
pub(crate) struct LogPlace<'a> {
    owner: &'a AtomicPtr<HardwareQueue>,
    log: &'a Log,
    span: Span,
}

impl LogPlace<'_> {
    /// Whether a launch in `queue`, whose lock the caller holds, may go on and [`log`](Self::log).
    #[inline(always)]
    pub(crate) fn is_owned_by(&self, queue: &HardwareQueue) -> bool {
        // Acquire: pairs with the store in `set_owner`, which follows the emptying of the log.
        std::ptr::eq(self.owner.load(Acquire), queue)
    }

    #[inline(always)]
    pub(crate) fn log(&self, sequence: SequenceNumber) {
        // No view starts at address zero.
        match self.span.start == Span::ALL.start {
            true => self.log.whole.store(sequence, Relaxed),
            false => self.log.add_view(self.span, sequence),
        }
    }
}

impl History {
    /// `None` if the access has nothing to wait for or to log.
    #[inline(always)]
    pub(crate) fn place_for(&self, Access { span, mode }: Access) -> Option<LogPlace<'_>> {
        let (owner, log) = match mode {
            Mode::Read => (&self.owner, &self.reads),
            Mode::Write => (&self.owner, &self.writes),
            Mode::Unordered if self.is_inheriting.load(Relaxed) => (&NOBODY, &self.writes),
            Mode::Unordered => return None,
        };
        Some(LogPlace { owner, log, span })
    }

    /// Makes all work on a new buffer, ordered or not, come after `point`.
    pub(crate) fn inherit(&self, point: QueuePoint) {
        self.inherited.get_or_init(|| point);
        self.is_inheriting.store(true, Relaxed);
    }

    /// That point, unless it is known to be passed.
    pub(crate) fn inherited(&self) -> Option<QueuePoint> {
        let point = self.inherited.get().copied();
        point.filter(|_| self.is_inheriting.load(Relaxed))
    }

    pub(crate) fn forget_inherited(&self) {
        self.is_inheriting.store(false, Relaxed);
    }

    /// The caller holds the ledger's lock.
    pub(crate) fn set_owner(&self, queue: Option<&HardwareQueue>) {
        let queue = queue.map_or(std::ptr::null(), std::ptr::from_ref);
        // Release: pairs with the load in `is_owned_by`.
        self.owner.store(queue.cast_mut(), Release);
    }

    /// Moves the log to `ledger`. The caller has cleared the owner, and then taken that queue's lock.
    pub(crate) fn empty_log(&self, ledger: &mut Ledger) {
        let Some(QueuePoint { device, .. }) = ledger.owner.take() else {
            return;
        };
        for (log, mode) in [(&self.reads, Mode::Read), (&self.writes, Mode::Write)] {
            log.drain(|span, sequence| {
                let end = QueuePoint { device, sequence };
                ledger.add(Access { span, mode }, end, None);
            });
        }
    }
}

impl Log {
    #[inline(never)]
    fn add_view(&self, span: Span, sequence: SequenceNumber) {
        let count = self.count.load(Relaxed);
        let latest = &self.views[count % LOGGED_VIEWS];
        if count > 0 && latest.span() == span {
            return latest.sequence.store(sequence, Relaxed);
        }
        let next = &self.views[(count + 1) % LOGGED_VIEWS];
        if let Some((evicted, at)) = next.get() {
            let hull = (self.older.get()).map_or(evicted, |(older, _)| older.hull(evicted));
            self.older.set(hull, at);
        }
        next.set(span, sequence);
        self.count.store(count + 1, Relaxed);
    }

    fn drain(&self, mut each: impl FnMut(Span, SequenceNumber)) {
        if self.count.load(Relaxed) > 0 {
            self.count.store(0, Relaxed);
            for view in std::iter::once(&self.older).chain(&self.views) {
                if let Some((span, sequence)) = view.get() {
                    each(span, sequence);
                    view.sequence.store(SequenceNumber::ZERO, Relaxed);
                }
            }
        }
        let whole = self.whole.load(Relaxed);
        if whole != SequenceNumber::ZERO {
            each(Span::ALL, whole);
            self.whole.store(SequenceNumber::ZERO, Relaxed);
        }
    }
}

impl LoggedView {
    fn span(&self) -> Span {
        let (start, end) = (self.start.load(Relaxed), self.end.load(Relaxed));
        Span { start, end }
    }

    fn get(&self) -> Option<(Span, SequenceNumber)> {
        let sequence = self.sequence.load(Relaxed);
        (sequence != SequenceNumber::ZERO).then(|| (self.span(), sequence))
    }

    fn set(&self, span: Span, sequence: SequenceNumber) {
        self.start.store(span.start, Relaxed);
        self.end.store(span.end, Relaxed);
        self.sequence.store(sequence, Relaxed);
    }
}

impl QueuePoint {
    pub(crate) fn shares_queue_with(self, other: Self) -> bool {
        self.device == other.device && self.sequence.queue_number() == other.sequence.queue_number()
    }

    /// Whether `other` is this point, or an earlier one of its queue.
    pub(crate) fn covers(self, other: Self) -> bool {
        self.shares_queue_with(other) && self.sequence >= other.sequence
    }
}

impl Entry {
    /// Whether the work that comes after `point` is known to wait for it.
    pub(crate) fn precedes(&self, point: QueuePoint) -> bool {
        point.covers(self.end) || point.covers(self.follower)
    }
}

impl Ledger {
    /// Adds work that ends at `end`, and forgets what waiting for that makes needless.
    pub(crate) fn add(&mut self, access: Access, end: QueuePoint, stream: Option<u64>) {
        (self.entries).retain(|old| !(access.subsumes(old.access) && old.precedes(end)));
        if self.entries.len() >= MOST_ENTRIES {
            self.join_oldest_pair();
        }
        self.entries.push(Entry {
            access,
            end,
            stream,
            follower: end,
        });
    }

    /// Makes one entry of two with the same queue and mode.
    fn join_oldest_pair(&mut self) {
        let all = &mut self.entries;
        let is_pair = |&(first, second): &(usize, usize)| {
            all[first].access.mode == all[second].access.mode
                && all[first].end.shares_queue_with(all[second].end)
        };
        let mut pairs = (0..all.len()).flat_map(|second| (0..second).map(move |it| (it, second)));
        if let Some((first, second)) = pairs.find(is_pair) {
            let (other, kept) = (all.remove(second), &mut all[first]);
            kept.access.span = kept.access.span.hull(other.access.span);
            if other.end.covers(kept.end) {
                (kept.end, kept.stream, kept.follower) = (other.end, other.stream, other.follower);
            }
        }
    }
}
