//! How the host learns that a queue has passed a sequence number.
//!
//! Firmware may stall a queue with a code that no runtime knows, as AMD's simulator does when one drains. The
//! first such stall is cleared by a wait or a query, up to 50 ms late, and later ones at once by the queue's
//! scratch thread. Until that first wait or query, a program that only spins on a flag in memory leaves the
//! queue stalled.

use std::time::Instant;

use crossbeam_utils::Backoff;

use super::{Producer, Queue};
use crate::interrupt_predictor::{InterruptPredictor, Purpose};
use crate::sync::atomic::Ordering;
use crate::{Marker, Outlook, Result, SequenceNumber};

/// What a thread does while it waits.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum WaitMode {
    /// Spins for about as long as sleeping would cost, and then sleeps.
    #[default]
    SpinThenBlock,
    /// Sleeps at once.
    Block,
    /// Keeps its core busy to the end.
    Spin,
    /// As `Spin`, but lets any other thread that is ready have the core.
    Yield,
}

/// How far a queue has come.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Progress {
    /// The latest point that a marker has shown it to have passed.
    pub passed: SequenceNumber,
    /// The point after its last packet.
    pub submitted: SequenceNumber,
}

impl Progress {
    /// Whether the queue is known to have no work.
    pub fn is_idle(self) -> bool {
        self.passed >= self.submitted
    }
}

enum Cover {
    Passed,
    By(Marker),
    RingFull,
}

impl Queue {
    /// A marker at or after `sequence`, which is submitted only if there is none yet. `None` means
    /// that the sequence number was already passed.
    pub fn marker_covering(&self, sequence: SequenceNumber) -> Result<Option<Marker>> {
        self.find_marker(sequence, Purpose::Point, false)
    }

    /// The marker of a wait is soon dropped again, and so `may_use_reserve` when memory is short.
    fn find_marker(
        &self,
        sequence: SequenceNumber,
        purpose: Purpose,
        may_use_reserve: bool,
    ) -> Result<Option<Marker>> {
        let backoff = Backoff::new();
        loop {
            self.hardware.check()?;
            if self.has_passed(sequence) {
                return Ok(None);
            }
            let mut producer = self.lock_and_reap();
            match self.cover(&mut producer, sequence, purpose, may_use_reserve)? {
                Cover::Passed => return Ok(None),
                Cover::By(marker) => return Ok(Some(marker)),
                Cover::RingFull => self.wait_for_progress(producer, &backoff)?,
            }
        }
    }

    fn cover(
        &self,
        producer: &mut Producer,
        sequence: SequenceNumber,
        purpose: Purpose,
        may_use_reserve: bool,
    ) -> Result<Cover> {
        let before = producer.ring.sequence_number();
        // Nothing could ever cover a sequence number past the end.
        let sequence = sequence.min(before);
        let cover = if self.has_passed(sequence) {
            Cover::Passed
        } else if let Some(marker) = producer.timeline.first_covering(sequence) {
            Cover::By(marker.clone())
        } else if producer.ring.has_room(&self.hardware) {
            let timeline = &mut producer.timeline;
            let signal = match timeline.signal_for(&self.hardware, purpose) {
                Err(error) if may_use_reserve => timeline.signals.take_reserve().ok_or(error)?,
                taken => taken?,
            };
            Cover::By(self.push_marker_with(producer, (signal, purpose)))
        } else {
            Cover::RingFull
        };
        producer
            .predictor
            .note_request(sequence, before, producer.ring.sequence_number());
        producer.set_fast_path_limits();
        Ok(cover)
    }

    /// What its markers say now. This submits nothing, and never notices a fault.
    pub fn progress(&self) -> Progress {
        let producer = self.lock_and_reap();
        Progress {
            // Relaxed: it only changes under the lock.
            passed: SequenceNumber(self.finished.load(Ordering::Relaxed)),
            submitted: producer.ring.sequence_number(),
        }
    }

    /// Submits a marker behind all packets so far, unless there is one, so that
    /// [`progress`](Self::progress) can come to show them finished. It never waits: a queue that has no
    /// room or no signal for the marker, or has failed, gets none.
    pub fn probe(&self) {
        let producer = &mut *self.lock_and_reap();
        let end = producer.ring.sequence_number();
        if self.hardware.is_healthy()
            && !self.has_passed(end)
            && producer.timeline.first_covering(end).is_none()
            && producer.ring.has_room(&self.hardware)
        {
            drop(self.push_marker(producer, Purpose::Upkeep));
        }
    }

    /// Makes the next dispatch or marker acquire at system scope.
    pub fn acquire_at_next_dispatch(&self) {
        let mut producer = self.producer.lock();
        producer.acquire_pending = true;
        producer.set_fast_path_limits();
    }

    /// Lets the next dispatch carry a marker, if it is in order and goes through
    /// [`Slot::dispatch_single`](crate::Slot::dispatch_single).
    pub fn attach_marker_to_next_dispatch(&self) {
        let mut producer = self.producer.lock();
        producer.predictor.force_marker();
        producer.set_fast_path_limits();
    }

    /// The marker that ends at `sequence` exactly, if there is one that was not yet seen reached.
    pub fn marker_at(&self, sequence: SequenceNumber) -> Option<Marker> {
        let producer = self.producer.lock();
        let first = producer.timeline.first_covering(sequence);
        first.filter(|marker| marker.sequence == sequence).cloned()
    }

    /// Whether an earlier call already saw the queue pass `sequence`.
    #[inline]
    pub fn has_passed(&self, sequence: SequenceNumber) -> bool {
        // Acquire: pairs with the store in `lock_and_reap`.
        let passed = SequenceNumber(self.finished.load(Ordering::Acquire));
        debug_assert!(
            sequence == SequenceNumber::ZERO || sequence.queue_number() == passed.queue_number(),
            "the sequence number is another queue's"
        );
        passed >= sequence
    }

    /// Whether the queue has passed `sequence`. This never waits. It submits a marker if none
    /// covers `sequence`, so that a later query can succeed.
    pub fn query(&self, sequence: SequenceNumber) -> Result<bool> {
        self.hardware.poll_faults()?;
        if self.has_passed(sequence) {
            return Ok(true);
        }
        Ok(
            match self.cover(&mut self.lock_and_reap(), sequence, Purpose::Wait, false)? {
                Cover::Passed => true,
                Cover::By(_) | Cover::RingFull => false,
            },
        )
    }

    /// Waits until the queue has passed `sequence`.
    pub fn wait_through(&self, sequence: SequenceNumber) -> Result<()> {
        self.wait_through_with(sequence, self.wait_mode())
    }

    /// As [`wait_through`](Self::wait_through), whatever the queue's own wait mode.
    pub fn wait_through_with(&self, sequence: SequenceNumber, wait_mode: WaitMode) -> Result<()> {
        let purpose = match wait_mode {
            WaitMode::Block => Purpose::Sleeper,
            _ => Purpose::Wait,
        };
        match self.find_marker(sequence, purpose, true)? {
            Some(marker) => self.wait_with(&marker, wait_mode),
            None => self.hardware.poll_faults(),
        }
    }

    fn wait_mode(&self) -> WaitMode {
        use WaitMode::*;
        [SpinThenBlock, Block, Spin, Yield][usize::from(self.wait_mode.load(Ordering::Relaxed))]
    }

    /// Sets how [`wait`](Self::wait) and [`wait_through`](Self::wait_through) wait.
    pub fn set_wait_mode(&self, wait_mode: WaitMode) {
        self.wait_mode.store(wait_mode as u8, Ordering::Relaxed);
        self.producer.lock().timeline.interrupts =
            InterruptPredictor::new(wait_mode == WaitMode::Block);
    }

    /// Waits for a marker of this queue. A fault ends the wait.
    pub fn wait(&self, marker: &Marker) -> Result<()> {
        self.wait_with(marker, self.wait_mode())
    }

    /// As [`wait`](Self::wait), whatever the queue's own wait mode.
    pub fn wait_with(&self, marker: &Marker, wait_mode: WaitMode) -> Result<()> {
        let reached = || marker.is_reached();
        self.wait_by(|| {
            let has_slept = match wait_mode {
                WaitMode::Spin | WaitMode::Yield => {
                    self.hardware.spin(reached, wait_mode == WaitMode::Yield)?;
                    false
                }
                WaitMode::SpinThenBlock if self.hardware.spin_until(reached) => false,
                _ => self.sleep(|| marker.outlook())?,
            };
            Ok(has_slept.then_some(marker.purpose))
        })
    }

    /// Sleeps until `outlook` says that some marker of this queue is reached. It may come to speak of another
    /// marker, if [`expect_sleeper_on`](Self::expect_sleeper_on) follows. It is called with one of the queue's
    /// locks held, and so must not call the queue.
    pub fn sleep_until(&self, outlook: impl Fn() -> Outlook) -> Result<()> {
        self.wait_by(|| self.sleep(outlook).map(|_| None))
    }

    /// Says that a thread in [`sleep_until`](Self::sleep_until) now waits for `marker` too.
    pub fn expect_sleeper_on(&self, marker: &Marker) {
        (self.producer.lock().timeline.interrupts).note_sleep(marker.purpose);
        if !marker.signal.interrupts() {
            self.hardware.wake();
        }
    }

    /// Runs `wait`, which gives the purpose of the marker that it has slept on, if any.
    #[inline]
    fn wait_by(&self, wait: impl FnOnce() -> Result<Option<Purpose>>) -> Result<()> {
        let recoveries = self.hardware.recoveries();
        self.hardware.check()?;
        let slept_on = wait()?;
        let mut producer = self.lock_and_reap();
        if let Some(purpose) = slept_on {
            producer.timeline.interrupts.note_sleep(purpose);
        }
        drop(producer);
        // A kernel whose access faulted can still run to its end before its queue is stopped.
        self.hardware.poll_faults()?;
        self.hardware.check_since(recoveries)
    }

    /// Returns whether there was any need to.
    fn sleep(&self, outlook: impl Fn() -> Outlook) -> Result<bool> {
        let mut start = None;
        loop {
            match outlook() {
                Outlook::Reached => return Ok(start.is_some()),
                Outlook::Silence => self.hardware.nap(*start.get_or_insert_with(Instant::now))?,
                Outlook::Interrupt => {
                    start.get_or_insert_with(Instant::now);
                    let has_changed = || outlook() != Outlook::Interrupt;
                    (self.sleepers).sleep_until(has_changed, || self.hardware.sleep())?;
                }
            }
        }
    }
}
