//! Gives an idle queue's surplus scratch memory back.
//!
//! The firmware has its own copy of the scratch registers, so the queue is *parked*: taken off the GPU,
//! and made anew for its next packet. That needs nothing of the firmware that a new queue does not.

use super::{Producer, Queue};
use crate::hardware::SLOTS;
use crate::ring::Ring;
use crate::scratch_demand::ScratchDemand;
use crate::sync::atomic::Ordering;
use crate::{Result, SequenceNumber};

impl Queue {
    /// The bytes that [`release_surplus_scratch`](Self::release_surplus_scratch) frees once it is idle.
    pub fn surplus_scratch(&self) -> u64 {
        self.hardware.surplus_scratch()
    }

    /// Frees the scratch memory that it keeps, if that is over 1/32 of device memory and all its work is
    /// known to have finished. This does nothing while any thread, the caller too, has the queue's lock.
    pub fn release_surplus_scratch(&self) {
        // This reaps no marker, since the caller may hold the lock that a signal's drop takes.
        if self.surplus_scratch() > 0
            && let Some(mut producer) = self.producer.try_lock()
        {
            self.park_if_idle(&mut producer);
        }
    }

    /// Frees the surplus if a dispatch is about to need its room.
    pub(super) fn make_way_for(&self, demands: &[ScratchDemand]) {
        let Some(largest) = demands.last().filter(|it| it.per_wave > 0) else {
            return;
        };
        if self.hardware.is_healthy() && self.surplus_scratch() > 0 {
            let mut producer = self.lock_and_reap();
            if largest.per_wave > producer.scratch_per_wave
                && self.has_passed(producer.ring.sequence_number())
                && self.hardware.is_surplus_in_the_way(largest)
            {
                self.park_if_idle(&mut producer);
            }
        }
    }

    fn park_if_idle(&self, producer: &mut Producer) {
        if self.hardware.is_healthy() && self.has_passed(producer.ring.sequence_number()) {
            self.hardware.stop_and_free_scratch();
            (producer.is_parked, producer.scratch_per_wave) = (true, 0);
            producer.installed_scratch = None;
            producer.set_fast_path_limits();
        }
    }

    /// Puts a parked queue back on the GPU. If that fails it stays parked, and only this call fails.
    pub(super) fn unpark(&self) -> Result<()> {
        self.hardware.while_healthy(|| {
            let mut producer = self.producer.lock();
            if !producer.is_parked {
                return Ok(());
            }
            // The hardware counts from zero again, but callers' sequence numbers keep their meaning.
            let origin = SequenceNumber(producer.ring.sequence_number().0.next_multiple_of(SLOTS));
            (producer.ring, producer.last_marker.0) = (Ring::new(origin), origin);
            // Release: pairs with the load in `has_passed`.
            self.finished.store(origin.0, Ordering::Release);
            // SAFETY: the queue is stopped and locked, and its next packet is the hardware's first.
            let outcome = unsafe { self.hardware.restart() };
            // Release: pairs with the load in `sequence_number`, which so never adds the old index to it.
            self.origin.store(origin, Ordering::Release);
            producer.is_parked = outcome.is_err();
            outcome
        })
    }
}
