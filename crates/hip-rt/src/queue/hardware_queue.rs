//! One hardware queue of the pool, and what is known of the work in it.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use aql_queue::{AtomicSequenceNumber, Queue, SequenceNumber};
use crossbeam_utils::CachePadded;
use kfd_ioctl::Priority;

use super::host_worker::HostWorker;

/// Which streams a hardware queue is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// Those of this priority, as they come to have work.
    Shared(Priority),
    /// One stream for all its life, with its CU mask.
    Masked(Priority),
    /// The runtime's own streams, which must not wait behind a program's.
    Private,
    /// No stream: it runs the cooperative launches of all streams.
    Cooperative,
}

impl Purpose {
    pub(super) fn priority(self) -> Priority {
        match self {
            Self::Shared(priority) | Self::Masked(priority) => priority,
            _ => Priority::Normal,
        }
    }
}

/// One hardware queue of the pool. It costs tens of megabytes, so its `Queue` is created on first use.
pub(crate) struct HardwareQueue {
    pub(super) queue: OnceLock<Arc<Queue>>,
    /// Its place in the pool, which each of its sequence numbers carries.
    pub(super) number: u16,
    pub(super) purpose: Purpose,
    /// The queue's sequence number after the latest work of a blocking stream. It is padded so that
    /// launches on different queues write to different cache lines.
    pub(super) blocking_work: CachePadded<AtomicSequenceNumber>,
    /// How much of `blocking_work` the null stream has been made to wait for.
    pub(super) awaited_by_null: AtomicSequenceNumber,
    /// The end of the null stream's work when this queue was last made to wait for that.
    pub(super) null_awaited: AtomicSequenceNumber,
    /// When the streams that share it last looked for better queues, by the coarse clock.
    pub(super) reviewed_at: AtomicU64,
    pub(crate) hostcall_buffer: AtomicU64,
    pub(super) host_worker: HostWorker,
    holds: Holds,
}

/// A queue's *holds*: packets that may not end until the program submits more work. Those are waits for
/// a value, host functions, and barriers that wait for a point behind another hold.
#[derive(Default)]
struct Holds {
    /// How many are being submitted.
    open: AtomicU32,
    /// Those that are not known to have ended lie between these two. Relaxed: `open` publishes them.
    from: AtomicSequenceNumber,
    through: AtomicSequenceNumber,
}

impl HardwareQueue {
    pub(super) fn new(number: u16, purpose: Purpose) -> Box<Self> {
        Box::new(Self {
            queue: OnceLock::new(),
            number,
            purpose,
            blocking_work: CachePadded::default(),
            awaited_by_null: AtomicSequenceNumber::default(),
            null_awaited: AtomicSequenceNumber::default(),
            reviewed_at: AtomicU64::new(0),
            hostcall_buffer: AtomicU64::new(0),
            host_worker: HostWorker::default(),
            holds: Holds::default(),
        })
    }

    /// The queue, if any work has needed it yet.
    #[inline]
    pub(crate) fn queue(&self) -> Option<&Arc<Queue>> {
        self.queue.get()
    }

    pub(super) fn has(&self, sequence: SequenceNumber) -> bool {
        sequence.queue_number() == self.number
    }

    /// Whether it is known to have passed `sequence`. This submits nothing.
    pub(super) fn is_past(&self, sequence: SequenceNumber) -> bool {
        (self.queue()).is_none_or(|it| it.has_passed(sequence) || it.progress().passed >= sequence)
    }

    fn end(&self) -> SequenceNumber {
        (self.queue()).map_or(SequenceNumber::ZERO, |queue| queue.sequence_number())
    }

    /// Whether nothing but a marker was submitted after `sequence`.
    pub(super) fn ends_at(&self, sequence: SequenceNumber) -> bool {
        let marker = || self.queue()?.marker_at(sequence + 1);
        self.end() == sequence
            || self.end() == sequence + 1 && marker().is_some_and(|it| it.is_barrier())
    }

    pub(super) fn is_idle(&self) -> bool {
        self.queue().is_none_or(|queue| queue.progress().is_idle())
    }

    /// Whether it has a hold that is not known to have ended.
    pub(super) fn is_held(&self) -> bool {
        // Acquire: pairs with the update in `close_hold`.
        self.holds.open.load(Ordering::Acquire) > 0
            || !self.is_past(self.holds.through.load(Ordering::Relaxed))
    }

    /// Whether one of its points lies behind such a hold.
    pub(crate) fn holds_up(&self, sequence: SequenceNumber) -> bool {
        self.is_held()
            && sequence > self.holds.from.load(Ordering::Relaxed)
            && !self.is_past(sequence)
    }

    /// Counts all that is submitted until [`close_hold`](Self::close_hold) as a hold.
    pub(crate) fn open_hold(&self) {
        if !self.is_held() {
            (self.holds.from).store(self.end(), Ordering::Relaxed);
        }
        // Release: pairs with the load in `is_held`.
        self.holds.open.fetch_add(1, Ordering::Release);
    }

    pub(crate) fn close_hold(&self) {
        (self.holds.through).raise_to(self.end(), Ordering::Relaxed);
        // Release: pairs with the load in `is_held`.
        self.holds.open.fetch_sub(1, Ordering::Release);
    }
}
