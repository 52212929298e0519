//! How the host learns that a queue has passed a position.

use super::{Producer, Queue};
use crate::sync::atomic::Ordering;
use crate::{Mark, Result};

/// What a thread does while it waits.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Patience {
    /// Spins for about as long as sleeping would cost, and then sleeps.
    #[default]
    Brief,
    /// Sleeps at once.
    Sleep,
}

enum Cover {
    Passed,
    By(Mark),
    RingFull,
}

impl Queue {
    /// A mark at or after `position`, which is submitted only if there is none yet. `None` means
    /// that the position was already passed.
    pub fn mark_covering(&self, position: u64) -> Result<Option<Mark>> {
        let mut round = 0u32;
        loop {
            self.hardware.check()?;
            if self.has_passed(position) {
                return Ok(None);
            }
            let mut producer = self.lock_and_reap();
            match self.cover(&mut producer, position)? {
                Cover::Passed => return Ok(None),
                Cover::By(mark) => return Ok(Some(mark)),
                Cover::RingFull => self.wait_for_progress(producer, round)?,
            }
            round = round.saturating_add(1);
        }
    }

    fn cover(&self, producer: &mut Producer, position: u64) -> Result<Cover> {
        let before = producer.ring.position();
        // Nothing could ever cover a position past the end.
        let position = position.min(before);
        let cover = if self.has_passed(position) {
            Cover::Passed
        } else if let Some(mark) = producer.timeline.first_covering(position) {
            Cover::By(mark.clone())
        } else if producer.ring.has_room(&self.hardware) {
            Cover::By(self.push_mark(producer)?)
        } else {
            Cover::RingFull
        };
        producer
            .habit
            .note_request(position, before, producer.ring.position());
        producer.set_quick_limits();
        Ok(cover)
    }

    /// Lets the next dispatch carry a mark, if it is submitted alone and in order.
    #[doc(hidden)]
    pub fn mark_next_dispatch(&self) {
        let mut producer = self.producer.lock();
        producer.habit.tell();
        producer.set_quick_limits();
    }

    /// The mark that ends at `position` exactly, if there is one that was not yet seen reached.
    pub fn mark_at(&self, position: u64) -> Option<Mark> {
        let producer = self.producer.lock();
        let first = producer.timeline.first_covering(position);
        first.filter(|mark| mark.position == position).cloned()
    }

    /// Whether an earlier call already saw the queue pass `position`.
    #[inline]
    pub fn has_passed(&self, position: u64) -> bool {
        // Acquire: pairs with the store in `lock_and_reap`.
        self.finished.load(Ordering::Acquire) >= position
    }

    /// Whether the queue has passed `position`. It never waits, but it submits a mark if none
    /// would tell, so that asking again comes to say yes.
    pub fn query(&self, position: u64) -> Result<bool> {
        self.hardware.poll_faults()?;
        if self.has_passed(position) {
            return Ok(true);
        }
        Ok(match self.cover(&mut self.lock_and_reap(), position)? {
            Cover::Passed => true,
            Cover::By(_) | Cover::RingFull => false,
        })
    }

    /// Waits until the queue has passed `position`.
    pub fn wait_through(&self, position: u64) -> Result<()> {
        match self.mark_covering(position)? {
            Some(mark) => self.wait(&mark),
            None => self.hardware.poll_faults(),
        }
    }

    /// Sets how [`wait`](Self::wait) and [`wait_through`](Self::wait_through) wait.
    pub fn set_patience(&self, patience: Patience) {
        // Relaxed: the value stands alone.
        self.sleeps_at_once
            .store(patience == Patience::Sleep, Ordering::Relaxed);
    }

    /// Waits for a mark of this queue. A fault ends it.
    pub fn wait(&self, mark: &Mark) -> Result<()> {
        // Relaxed: the value stands alone.
        match self.sleeps_at_once.load(Ordering::Relaxed) {
            true => self.wait_with(mark, Patience::Sleep),
            false => self.wait_with(mark, Patience::Brief),
        }
    }

    /// As [`wait`](Self::wait), whatever the queue's own patience.
    pub fn wait_with(&self, mark: &Mark, patience: Patience) -> Result<()> {
        self.wait_until(|| mark.is_reached(), patience)
    }

    /// Waits until `reached` holds, which only a mark of this queue may bring about. It is asked
    /// after each one, with a lock of the queue's held, and so must not call the queue.
    pub fn wait_until(&self, reached: impl Fn() -> bool + Copy, patience: Patience) -> Result<()> {
        let recoveries = self.hardware.recoveries();
        self.hardware.check()?;
        if patience == Patience::Sleep || !self.hardware.spin_until(reached) {
            self.sleepers
                .sleep_until(reached, || self.hardware.sleep())?;
        }
        drop(self.lock_and_reap());
        // A kernel whose access faulted can still run to its end before its queue is stopped.
        self.hardware.poll_faults()?;
        self.hardware.check_since(recoveries)
    }
}
