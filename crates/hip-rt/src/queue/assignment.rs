//! Which hardware queue a stream's work goes to.
//!
//! A stream that comes to have work takes an idle queue, whoever had that before. Only when none is idle
//! do streams share, and they look again at each tick of the coarse clock. A stream with a hold has its
//! queue to itself, and such queues do not count against `GPU_MAX_HW_QUEUES`.
//!
//! Whenever streams leave a queue, a marker follows their work. So nothing that comes later can delay a
//! wait for that work, and a stream can take it along to another queue as one barrier packet.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use aql_queue::SequenceNumber;
use kfd_ioctl::Priority;

use super::binding::Binding;
use super::hardware_queue::{HardwareQueue, Purpose};
use super::pool::QueuePool;
use crate::base::{Result, error};

/// The most streams of a device that can have a mask of compute units at once.
pub(super) const MAX_MASKED: usize = 256;
/// The most queues of one priority that holds may take. Further holds wait behind those.
pub(super) const MAX_HELD: usize = 64;

/// Only a marker shows that a queue is idle, so a stream waits a moment for one before it shares.
/// All such waits of a device take at most this long in a row, and this share of its time.
const PATIENCE: Duration = Duration::from_millis(25);
const PATIENCE_SHARE: u32 = 32;
/// After this, the waiting thread sleeps between its looks.
const SPIN_TIME: Duration = Duration::from_micros(50);

/// What a stream needs of its next queue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Need {
    /// No other stream's hold.
    Progress,
    /// No other stream, since it has a hold to submit.
    Solitude,
    /// Other holds, since it has one to submit and they have all the queues that they may take.
    Company,
}

/// Which streams are bound to each queue, by its number.
#[derive(Default)]
pub(super) struct Assignments {
    queues: Vec<Tenants>,
    /// When all waiting so far will be paid off.
    patient_until: Option<Instant>,
}

struct Tenants {
    streams: Vec<Weak<Binding>>,
    /// How far the queue had come at the last look, and since when it has been there.
    passed: SequenceNumber,
    since: Instant,
}

impl Tenants {
    fn count(&self) -> usize {
        (self.streams.iter().filter(|it| it.strong_count() > 0)).count()
    }

    fn remove(&mut self, stream: &Binding) {
        self.streams.retain(|it| !std::ptr::eq(it.as_ptr(), stream));
    }

    /// Unbinds the streams that are `chosen` and not pinned.
    fn evict(&mut self, queue: &HardwareQueue, chosen: impl Fn(&Binding) -> bool) {
        // A stream whose work is behind a hold would only carry that to another queue.
        let leaves = |it: Arc<Binding>| {
            chosen(&it) && !(queue.has(it.end()) && queue.holds_up(it.end())) && it.try_unbind()
        };
        self.streams.retain(|it| !it.upgrade().is_none_or(leaves));
        // This takes the queue's lock, and so also waits for their launches on the fast path.
        queue.queue().inspect(|queue| queue.probe());
    }
}

impl Assignments {
    fn of(&mut self, queue: &HardwareQueue) -> &mut Tenants {
        let number = usize::from(queue.number);
        let none = || Tenants {
            streams: Vec::new(),
            passed: SequenceNumber::ZERO,
            since: Instant::now(),
        };
        (self.queues).resize_with(self.queues.len().max(number + 1), none);
        &mut self.queues[number]
    }

    fn join(&mut self, queue: &HardwareQueue, stream: &Arc<Binding>) {
        let streams = &mut self.of(queue).streams;
        streams.retain(|it| it.upgrade().inspect(|it| it.set_own_queue(None)).is_some());
        streams.push(Arc::downgrade(stream));
    }

    /// Notes how far `queue` has come, and returns whether it is idle.
    fn look_at(&mut self, queue: &HardwareQueue, now: Instant) -> bool {
        let Some(progress) = queue.queue().map(|it| it.progress()) else {
            return true;
        };
        let tenants = self.of(queue);
        if std::mem::replace(&mut tenants.passed, progress.passed) != progress.passed {
            tenants.since = now;
        }
        progress.is_idle()
    }

    /// Clears an idle queue of its streams. It fails if one of them is submitting.
    fn vacate(&mut self, queue: &HardwareQueue, now: Instant) -> bool {
        if !self.look_at(queue, now) {
            return false;
        }
        let tenants = self.of(queue);
        tenants.evict(queue, |_| true);
        tenants.since = now;
        tenants.streams.is_empty() && queue.is_idle()
    }

    fn patience_left(&self, now: Instant) -> Duration {
        let debt = (self.patient_until).map_or(Duration::ZERO, |it| it.duration_since(now));
        PATIENCE.saturating_sub(debt / PATIENCE_SHARE)
    }

    fn spend_patience(&mut self, start: Instant, waited: Duration) {
        let from = self.patient_until.map_or(start, |it| it.max(start));
        self.patient_until = Some(from + waited.min(PATIENCE) * PATIENCE_SHARE);
    }
}

impl QueuePool {
    /// Lists an unbound `stream` with a queue for its next work.
    pub(super) fn assign(
        &self,
        stream: &Arc<Binding>,
        purpose: Purpose,
        need: Need,
    ) -> Result<&HardwareQueue> {
        let (start, mut has_probed) = (Instant::now(), false);
        let mut all = self.assignments.lock();
        // With one queue there is no better one to wait for, unless that saves making another.
        let has_choice = |(index, queue): (usize, &HardwareQueue)| index > 0 || queue.is_held();
        let patience = match self.with_purpose(purpose).enumerate().any(has_choice) {
            true => all.patience_left(start),
            false => Duration::ZERO,
        };
        let mut now = start;
        let queue = loop {
            if let Some(queue) = self.unshared(&mut all, stream, purpose, need, now) {
                break Some(queue);
            } else if !std::mem::replace(&mut has_probed, true) {
                let queues = self.with_purpose(purpose).filter_map(HardwareQueue::queue);
                queues.for_each(|queue| queue.probe());
            }
            if now - start >= patience {
                break self.busy(&mut all, stream, purpose, need, now);
            }
            drop(all);
            match now - start < SPIN_TIME {
                true => std::thread::yield_now(),
                false => std::thread::sleep((now - start) / 4),
            }
            (all, now) = (self.assignments.lock(), Instant::now());
        };
        all.spend_patience(start, now - start);
        let queue = queue.ok_or_else(|| {
            error!(
                OutOfMemory,
                "the device has no hardware queue left for this stream; destroy streams with a mask of compute units"
            )
        })?;
        all.join(queue, stream);
        Ok(queue)
    }

    /// A queue for which the stream need not wait, if there is one.
    fn unshared(
        &self,
        all: &mut Assignments,
        stream: &Binding,
        purpose: Purpose,
        need: Need,
        now: Instant,
    ) -> Option<&HardwareQueue> {
        let queues = || self.with_purpose(purpose);
        if need == Need::Company {
            let held = queues().filter(|it| it.is_held());
            if let Some(queue) = held.min_by_key(|it| all.of(it).count()) {
                return Some(queue);
            }
        }
        let end = stream.end();
        if let Some(last) = self.queue_with(end) {
            let is_vacant = all.of(last).count() == 0 && (last.is_idle() || last.ends_at(end));
            if is_vacant || last.holds_up(end) {
                return Some(last);
            }
        }
        if let Some(unused) = queues().find(|it| all.of(it).count() == 0 && all.vacate(it, now)) {
            return Some(unused);
        } else if queues().count() < self.agent.settings.queues {
            return self.add_queue(purpose);
        }
        // The streams that have been idle for longest are the least likely to come back.
        let looks = queues().map(|it| (!all.look_at(it, now), all.of(it).since, it));
        let (is_busy, _, oldest) = looks.min_by_key(|&(is_busy, since, _)| (is_busy, since))?;
        if is_busy {
            return None;
        }
        (std::iter::once(oldest).chain(queues())).find(|it| all.vacate(it, now))
    }

    /// A queue for a stream that has found none idle.
    fn busy(
        &self,
        all: &mut Assignments,
        stream: &Binding,
        purpose: Purpose,
        need: Need,
        now: Instant,
    ) -> Option<&HardwareQueue> {
        let free = || self.with_purpose(purpose).filter(|it| !it.is_held());
        let limit = self.agent.settings.queues;
        let has_room = self.with_purpose(purpose).count() < limit + MAX_HELD;
        if has_room
            && (need == Need::Solitude || free().count() < limit)
            && let Some(new) = self.add_queue(purpose)
        {
            return Some(new);
        }
        let end = stream.end();
        if let Some(last) = free().find(|it| it.has(end) && !it.is_past(end)) {
            return Some(last);
        }
        // The queue that has stood still for longest may run a kernel that never ends.
        let slowest = free().min_by_key(|it| all.of(it).since).map(|it| it.number);
        let delay = |queue: &&HardwareQueue| {
            let tenants = all.of(queue);
            let backlog =
                (now.duration_since(tenants.since) + SPIN_TIME) * (tenants.count() as u32 + 1);
            (queue.is_held(), Some(queue.number) == slowest, backlog)
        };
        self.with_purpose(purpose).min_by_key(delay)
    }

    /// Undoes [`assign`](Self::assign).
    pub(super) fn withdraw(&self, stream: &Binding, queue: &HardwareQueue) {
        self.assignments.lock().of(queue).remove(stream);
    }

    /// Lets a pinned `stream` take the fast path, if it has `queue` to itself.
    pub(super) fn settle(&self, stream: &Binding, queue: &HardwareQueue) {
        let mut all = self.assignments.lock();
        if all.of(queue).count() <= 1 {
            stream.set_own_queue(Some(queue));
        }
    }

    /// Unbinds the streams of `queue` that are `chosen` and can leave.
    pub(super) fn evict(&self, queue: &HardwareQueue, chosen: impl Fn(&Binding) -> bool) {
        self.assignments.lock().of(queue).evict(queue, chosen);
    }

    /// Opens a hold of a pinned `stream` in its `queue`, and sends the other streams away. If that
    /// cannot be, it says what the stream needs instead. With `insists` it always succeeds.
    pub(super) fn open_hold(
        &self,
        stream: &Binding,
        hardware_queue: &HardwareQueue,
        insists: bool,
    ) -> std::result::Result<(), Need> {
        let mut all = self.assignments.lock();
        if matches!(hardware_queue.purpose, Purpose::Shared(_)) && !hardware_queue.is_held() {
            let held = (self.with_purpose(hardware_queue.purpose)).filter(|it| it.is_held());
            if !insists && held.count() >= MAX_HELD {
                return Err(Need::Company);
            }
            let tenants = all.of(hardware_queue);
            tenants.evict(hardware_queue, |other| !std::ptr::eq(other, stream));
            if !insists && tenants.count() > 1 {
                return Err(Need::Solitude);
            }
        }
        hardware_queue.open_hold();
        Ok(())
    }

    /// Lists `stream` with a queue of its own, on which no kernel runs that a new CU mask would affect.
    pub(super) fn assign_masked(
        &self,
        stream: &Arc<Binding>,
        priority: Priority,
    ) -> Result<&HardwareQueue> {
        let mut all = self.assignments.lock();
        let purpose = Purpose::Masked(priority);
        let masked = || self.with_purpose(purpose);
        let unused = masked().find(|it| all.of(it).count() == 0 && all.vacate(it, Instant::now()));
        let new = || (masked().count() < MAX_MASKED).then(|| self.add_queue(purpose))?;
        let queue = unused.or_else(new).ok_or_else(|| {
            error!(
                OutOfMemory,
                "{MAX_MASKED} streams of the device have a mask of compute units; destroy some"
            )
        })?;
        all.join(queue, stream);
        Ok(queue)
    }
}
