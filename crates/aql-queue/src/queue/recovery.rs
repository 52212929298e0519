//! What a fault left unfinished in a queue, and a new start after it.

use super::{Producer, Queue};
use crate::hardware::SLOTS;
use crate::packet::Packet;
use crate::sync::atomic::Ordering;
use crate::{Error, Result, SequenceNumber};

impl Queue {
    /// The packets after the last one that is known to have finished, with their indices.
    ///
    /// A fault handler calls this on running queues, and so it must not wait for the producer lock.
    /// Producers only write slots outside `finished..sequence_number()`, as long as their limit
    /// stands. They raise it under the slot-reuse lock, which this function holds while it reads.
    fn unfinished(&self) -> Vec<(u64, Packet)> {
        let _no_reuse = self.hardware.lock_slot_reuse();
        // Relaxed: the lock orders this after the store from which the producers' limit was
        // computed.
        let first = self.finished.load(Ordering::Relaxed);
        // Acquire: pairs with the store in `Ring::publish_through`, which follows the packets'
        // bodies.
        let written = self.hardware.write_index().load(Ordering::Acquire);
        let end = self.origin.load(Ordering::Relaxed) + written;
        let newest_first = (first..end.0)
            .rev()
            // SAFETY: the packet was written, and its slot cannot be reused under the lock.
            .map(|index| (index, unsafe { self.hardware.packet(index) }))
            .filter(|(_, packet)| !self.hardware.is_invalidation(packet));
        let is_pending = |(_, packet): &(u64, Packet)| {
            // SAFETY: the packet is from this queue's ring.
            let signal = unsafe { self.hardware.completion_of(packet) };
            // Relaxed: nothing is read that the packet wrote.
            signal.is_none_or(|value| value.load(Ordering::Relaxed) > 0)
        };
        Vec::from_iter(newest_first.take_while(is_pending))
    }

    /// How far the command processor has read. That shows whether the queue moves, but not what has
    /// finished.
    pub fn packets_read(&self) -> SequenceNumber {
        // Relaxed: it is only a hint, since it can both lag and pass a running kernel.
        self.origin.load(Ordering::Relaxed) + self.hardware.read_index().load(Ordering::Relaxed)
    }

    /// Whether it has a dispatch or an indirect buffer that is not known to have finished.
    pub fn has_unfinished_kernels(&self) -> bool {
        self.unfinished().iter().any(|(_, packet)| packet.is_work())
    }

    /// The descriptors of the kernels that are not known to have finished. The ones nearest to
    /// the read index, which most likely run now, come first. Those of indirect buffers are
    /// [traced](crate::Health::traced_kernels) instead.
    pub fn unfinished_kernels(&self) -> Vec<u64> {
        let running = self.packets_read().0.saturating_sub(1);
        let mut packets = self.unfinished();
        packets.sort_by_key(|(index, _)| (index.abs_diff(running), *index));
        Vec::from_iter(packets.iter().filter_map(|(_, packet)| packet.kernel()))
    }

    /// Whether one of this queue's barrier packets waits for a marker that `other` has not reached.
    pub fn waits_for(&self, other: &Self) -> bool {
        let pending = other.unfinished().into_iter();
        let mut pending = Vec::from_iter(pending.filter_map(|(_, packet)| packet.completion()));
        pending.sort_unstable();
        let is_pending = |signal| pending.binary_search(&signal).is_ok();
        !pending.is_empty()
            && (self.unfinished().iter()).any(|(_, it)| it.dependency().is_some_and(is_pending))
    }

    /// Fails the GPU, because `what` was part of the queue's work and cannot be done.
    pub fn fail(&self, what: &'static str) {
        self.hardware.fail(what);
    }

    /// Whether the GPU has failed for good. The queue's work is then stopped, and so touches no
    /// memory again.
    #[inline]
    pub fn is_lost(&self) -> bool {
        matches!(self.hardware.check(), Err(Error::Fault(failure)) if failure.fault.is_unrecoverable())
    }

    /// Gives up all work of a failed GPU's `queues`, and makes them as new. Their markers count as
    /// reached, and their sequence numbers so far as passed.
    ///
    /// # Safety
    ///
    /// Every [`CopyEngines`](crate::CopyEngines) that has taken a copy for one of the queues was
    /// [discarded](crate::CopyEngines::discard) since. An engine that still polled a marker would
    /// start its copy now, after callers were told that they may free the memory.
    pub unsafe fn restart(queues: &[&Self]) -> Result<()> {
        // All at once, since each may get the doorbell that a late launch on another still rings.
        let mut producers = Vec::from_iter(queues.iter().map(|queue| queue.producer.lock()));
        queues.iter().for_each(|queue| queue.hardware.stop());
        for (queue, producer) in queues.iter().zip(&mut producers) {
            // The hardware counts from zero again, but callers' sequence numbers keep their
            // meaning.
            let origin = SequenceNumber(producer.ring.sequence_number().0.next_multiple_of(SLOTS));
            let mut fresh = Producer::new(&queue.hardware, origin)?;
            fresh.timeline.interrupts = std::mem::take(&mut producer.timeline.interrupts);
            for (_, packet) in queue.unfinished() {
                // SAFETY: the packet is from this queue's ring.
                if let Some(value) = unsafe { queue.hardware.completion_of(&packet) } {
                    // Release: pairs with a waiter's load, which then finds the recovery counted.
                    value.store(0, Ordering::Release);
                }
            }
            **producer = fresh;
            // Release: pairs with the load in `has_passed`, which then finds the recovery counted.
            queue.finished.store(origin.0, Ordering::Release);
            // SAFETY: the queue is stopped and locked, and its next packet is the hardware's first.
            let outcome = unsafe { queue.hardware.restart() };
            // Only now, so that the old index is never added to it.
            queue.origin.store(origin, Ordering::Relaxed);
            outcome?;
        }
        Ok(())
    }
}
