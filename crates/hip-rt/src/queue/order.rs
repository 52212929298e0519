//! Where a stream's work ends, and its order against the null stream.
//!
//! The null stream and blocking streams wait for each other's earlier work. Each side keeps two sequence
//! numbers: where the other's work ends, and how much of that it has waited for. A submission that finds
//! them apart puts in a barrier packet first.
//!
//! These numbers are relaxed unless a comment says otherwise. They only matter for work whose
//! submission happened before, and queues synchronise their own contents.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize, Ordering};

use aql_queue::{Queue, Scope, SequenceNumber, WaitMode};
use kfd_ioctl::Priority;

use super::binding::Binding;
use super::hardware_queue::{HardwareQueue, Purpose};
use super::lease::Lease;
use super::pool::{PRIVATE, QueuePool};
use super::sync_point::SyncPoint;
use crate::base::Result;

/// How a stream is ordered against its device's null stream.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StreamKind {
    /// Its work waits for the null stream's earlier work, and the other way round.
    Blocking,
    /// It ignores the null stream.
    NonBlocking,
}

/// A device's null stream.
#[derive(Default)]
pub(super) struct NullStream {
    binding: Arc<Binding>,
    /// Whether the device has ever had a blocking stream.
    any_blocking_stream: AtomicBool,
    /// How many blocking streams are capturing. Work that races with a capture's start may fall on
    /// either side of it.
    blocking_captures: AtomicUsize,
}

impl QueuePool {
    /// Counts a blocking stream that starts to capture, or one that stops.
    pub(crate) fn note_blocking_capture(&self, starts: bool) {
        let count = &self.null_stream.blocking_captures;
        match starts {
            true => count.fetch_add(1, Ordering::Relaxed),
            false => count.fetch_sub(1, Ordering::Relaxed),
        };
    }

    #[inline]
    pub(crate) fn has_blocking_capture(&self) -> bool {
        self.null_stream.blocking_captures.load(Ordering::Relaxed) != 0
    }
}

/// One stream's place among the hardware queues, and how far its work there reaches.
pub(crate) struct StreamOrder {
    pub(super) binding: Arc<Binding>,
    /// `None` for the null stream.
    kind: Option<StreamKind>,
    pub(super) purpose: Purpose,
    pub(crate) pool: Arc<QueuePool>,
}

impl StreamOrder {
    /// A new stream, which takes queues of this priority as it comes to have work.
    pub(crate) fn new(pool: &Arc<QueuePool>, kind: StreamKind, priority: Priority) -> Self {
        Self::with(pool, Arc::default(), Some(kind), Purpose::Shared(priority))
    }

    /// A new stream with a queue of its own, whose waves run on the units of `mask`.
    pub(crate) fn masked(
        pool: &Arc<QueuePool>,
        kind: StreamKind,
        priority: Priority,
        mask: &[u32],
    ) -> Result<Self> {
        // A forked child may have inherited the lock from a thread that it does not have.
        pool.agent.check()?;
        let order = Self::with(pool, Arc::default(), Some(kind), Purpose::Masked(priority));
        let own = pool.assign_masked(&order.binding, priority)?;
        pool.queue_of(own)?.set_compute_units(mask)?;
        order.binding.set_end(SequenceNumber::start_of(own.number));
        Ok(order)
    }

    /// A new stream on the queue that no work of the program's can hold up.
    pub(crate) fn private(pool: &Arc<QueuePool>) -> Self {
        let kind = Some(StreamKind::NonBlocking);
        let order = Self::with(pool, Arc::default(), kind, Purpose::Private);
        order.binding.set_end(SequenceNumber::start_of(PRIVATE));
        order
    }

    /// The null stream. With a `kind`, it is ordered against others as a stream of that kind is.
    pub(crate) fn null(pool: &Arc<QueuePool>, kind: Option<StreamKind>) -> Self {
        let binding = pool.null_stream.binding.clone();
        Self::with(pool, binding, kind, Purpose::Shared(Priority::Normal))
    }

    fn with(
        pool: &Arc<QueuePool>,
        binding: Arc<Binding>,
        kind: Option<StreamKind>,
        purpose: Purpose,
    ) -> Self {
        if kind == Some(StreamKind::Blocking) {
            let is_any = &pool.null_stream.any_blocking_stream;
            is_any.store(true, Ordering::Relaxed);
        }
        Self {
            binding,
            kind,
            purpose,
            pool: pool.clone(),
        }
    }

    /// `None` for the null stream.
    #[inline]
    pub(crate) fn kind(&self) -> Option<StreamKind> {
        self.kind
    }

    #[inline(always)]
    fn is_blocking(&self) -> bool {
        self.kind == Some(StreamKind::Blocking)
    }

    pub(crate) fn priority(&self) -> Priority {
        self.purpose.priority()
    }

    /// The stream's `WaitPolicy`, as a number.
    pub(crate) fn wait_policy(&self) -> &AtomicU8 {
        &self.binding.wait_policy
    }

    #[inline]
    fn queue_at(&self, sequence: SequenceNumber) -> Option<&Arc<Queue>> {
        self.pool.queue_with(sequence)?.queue()
    }

    fn sync_point_at(&self, points: impl IntoIterator<Item = SequenceNumber>) -> SyncPoint {
        SyncPoint::at((points.into_iter()).filter_map(|at| Some((self.queue_at(at)?, at))))
    }

    /// Waits for the stream's work so far. The null stream also waits for all blocking streams. With
    /// no `wait_mode`, the device's applies.
    #[inline]
    pub(crate) fn wait(&self, wait_mode: Option<WaitMode>) -> Result<()> {
        let end = self.end();
        match self.queue_at(end) {
            _ if self.spans_queues() => {
                self.pool.agent.poll()?;
                self.earlier_work().wait()
            }
            Some(queue) => Ok(match wait_mode {
                Some(wait_mode) => queue.wait_through_with(end, wait_mode),
                None => queue.wait_through(end),
            }?),
            None => self.pool.agent.poll(),
        }
    }

    /// Whether [`wait`](Self::wait) has nothing left to wait for.
    #[inline]
    pub(crate) fn query(&self) -> Result<bool> {
        self.pool.agent.poll()?;
        let end = self.end();
        match self.queue_at(end) {
            _ if self.spans_queues() => self.earlier_work().query(),
            Some(queue) => Ok(queue.query(end)?),
            None => Ok(true),
        }
    }

    /// Whether this is the null stream, and its device has had blocking streams.
    #[inline]
    fn spans_queues(&self) -> bool {
        let is_any = &self.pool.null_stream.any_blocking_stream;
        self.kind.is_none() && is_any.load(Ordering::Relaxed)
    }

    /// All that the stream's next work would wait for: its own so far, and what the null stream's rules add.
    pub(crate) fn earlier_work(&self) -> SyncPoint {
        let end = self.end();
        if self.spans_queues() {
            return self.sync_point_at(self.pool.all().map(|queue| {
                let blocking = queue.blocking_work.load(Ordering::Relaxed);
                if queue.has(end) {
                    blocking.max(end)
                } else {
                    blocking
                }
            }));
        }
        let null = (self.is_blocking()).then(|| self.pool.null_stream.binding.end());
        self.sync_point_at(std::iter::once(end).chain(null))
    }

    /// The stream's queue, if it has one to itself and the null stream's rules need no barrier or
    /// refusal. Once that queue is locked, the caller must ask [`is_still_on`](Self::is_still_on).
    #[inline(always)]
    pub(crate) fn ready_queue(&self) -> Option<&HardwareQueue> {
        // SAFETY: the pointer is null or into the pool, which `self` keeps alive and whose queues never go.
        let own = unsafe { self.binding.own_queue().as_ref() }?;
        self.is_in_order(own).then_some(own)
    }

    #[inline(always)]
    pub(crate) fn is_still_on(&self, queue: &HardwareQueue) -> bool {
        std::ptr::eq(self.binding.own_queue(), queue)
    }

    /// Whether the null stream's rules need no barrier in `own`, and no refusal.
    #[inline(always)]
    fn is_in_order(&self, own: &HardwareQueue) -> bool {
        if self.is_blocking() {
            // Acquire: pairs with the store in `follow_null_stream`.
            return self.pool.null_stream.binding.end() == own.null_awaited.load(Ordering::Acquire);
        } else if self.spans_queues() {
            return !self.pool.has_blocking_capture() && !self.pool.all().any(is_ahead_of_null);
        }
        true
    }

    /// The queue for the stream's next work, after the barriers that the null stream's rules need.
    #[inline]
    pub(crate) fn lease(&self) -> Result<Lease<'_>> {
        let lease = Lease::of(self)?;
        match self.kind {
            _ if self.is_in_order(lease.hardware_queue) => Ok(lease),
            Some(_) => self.follow_null_stream(lease),
            None => self.follow_blocking_streams(lease),
        }
    }

    fn follow_null_stream<'a>(&'a self, lease: Lease<'a>) -> Result<Lease<'a>> {
        let work = self.pool.null_stream.binding.end();
        let lease = self.follow(lease, work)?;
        // Release: pairs with the load in `is_in_order`, so that a thread that skips the barrier
        // submits after it.
        (lease.hardware_queue.null_awaited).store(work, Ordering::Release);
        Ok(lease)
    }

    fn follow_blocking_streams<'a>(&'a self, mut lease: Lease<'a>) -> Result<Lease<'a>> {
        for other in self.pool.all().filter(|it| is_ahead_of_null(it)) {
            let work = other.blocking_work.load(Ordering::Relaxed);
            lease = self.follow(lease, work)?;
            // Release: pairs with the load in `is_ahead_of_null`, so that a thread that skips the
            // barrier submits after it.
            other.awaited_by_null.raise_to(work, Ordering::Release);
        }
        Ok(lease)
    }

    /// Makes the stream's later work wait for `work`, a point in any queue of its device.
    pub(crate) fn follow<'a>(
        &'a self,
        lease: Lease<'a>,
        work: SequenceNumber,
    ) -> Result<Lease<'a>> {
        let (Some(leader), Some(queue)) = (self.pool.queue_with(work), self.queue_at(work)) else {
            return Ok(lease);
        };
        if lease.hardware_queue.has(work) {
            self.end_work(work);
        } else if let Some(marker) = queue.marker_covering(work)? {
            return lease.follow(leader, &marker, Scope::None);
        }
        Ok(lease)
    }

    /// The point after its latest work. That is one of a lease's queue for as long as the lease lasts.
    #[inline]
    pub(crate) fn end(&self) -> SequenceNumber {
        self.binding.end()
    }

    /// Returns only once `sequence` is passed or the device has stopped, even if the driver refuses to wait.
    pub(crate) fn outlast(&self, sequence: SequenceNumber) {
        let Some(queue) = self.queue_at(sequence) else {
            return;
        };
        while queue.wait_through(sequence).is_err()
            && self.pool.agent.check().is_ok()
            && queue.progress().passed < sequence
        {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
    }

    /// The end of the stream's own work so far. A marker is submitted for it, if none covers it yet.
    pub(crate) fn sync_point(&self) -> Result<SyncPoint> {
        let end = self.sync_point_at([self.end()]);
        end.query()?;
        Ok(end)
    }

    /// Notes the sequence number after a dispatch. The queue's lock is held, so plain stores only grow.
    #[inline]
    pub(crate) fn end_dispatch(&self, sequence: SequenceNumber) {
        if let Some(own) = self.pool.queue_with(sequence) {
            self.end_dispatch_on(own, sequence);
        }
    }

    /// As [`end_dispatch`](Self::end_dispatch), for a caller that has the queue at hand.
    #[inline(always)]
    pub(crate) fn end_dispatch_on(&self, own: &HardwareQueue, sequence: SequenceNumber) {
        self.binding.set_end(sequence);
        if self.is_blocking() {
            own.blocking_work.store(sequence, Ordering::Relaxed);
        }
    }

    /// Notes the sequence number after other work, once the queue's lock is free again. The lease must
    /// still be held.
    pub(crate) fn end_work(&self, sequence: SequenceNumber) {
        let Some(own) = self.pool.queue_with(sequence) else {
            return;
        };
        debug_assert!(own.has(self.end()), "the stream has left that queue");
        self.binding.raise_end(sequence);
        if self.is_blocking() {
            own.blocking_work.raise_to(sequence, Ordering::Relaxed);
        }
    }
}

/// Whether `queue` has work of blocking streams that the null stream has not waited for.
#[inline]
fn is_ahead_of_null(queue: &HardwareQueue) -> bool {
    // Acquire: pairs with the update in `follow_blocking_streams`.
    queue.blocking_work.load(Ordering::Relaxed) > queue.awaited_by_null.load(Ordering::Acquire)
}
