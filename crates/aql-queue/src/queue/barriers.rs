//! Packets that hold a queue back.

use super::{Producer, Queue};
use crate::lock::Guard;
use crate::packet::Packet;
use crate::signal::{Hold, Signal};
use crate::{Mark, Result, Scope};

impl Queue {
    /// Holds all later packets until another queue has reached `mark`. Returns the new position.
    pub fn wait_on_device(&self, mark: &Mark, acquire: Scope) -> Result<u64> {
        self.wait_for_signal(&mark.signal, acquire)
    }

    /// Holds all later packets until the host drops the result. Also returns the new position.
    pub fn hold(&self) -> Result<(Hold, u64)> {
        let hold = Hold(self.producer.lock().timeline.spare_signal(&self.hardware)?);
        let position = self.wait_for_signal(&hold.0, Scope::System)?;
        Ok((hold, position))
    }

    /// Holds all later packets until a copy engine zeroes the signal that this returns, with the
    /// new position. The fence that lets kernels see the copy is left to the next dispatch or mark.
    pub(crate) fn wait_for_engine(&self) -> Result<(Signal, u64)> {
        let mut producer = self.lock_for_barrier()?;
        let signal = producer.timeline.spare_signal(&self.hardware)?;
        let position = self.push_wait(&mut producer, &signal, Scope::None);
        producer.owes_acquire = true;
        producer.set_quick_limits();
        Ok((signal, position))
    }

    /// A signal that is zero once all so far has finished and is visible to a copy engine, unless
    /// that is known already, and the position that it stands for.
    pub(crate) fn release_for_engine(&self) -> Result<(Option<Signal>, u64)> {
        let mut producer = self.lock_for_barrier()?;
        let position = producer.ring.position();
        if self.has_passed(position) {
            return Ok((None, position));
        } else if let Some(mark) = producer.timeline.first_covering(position) {
            return Ok((Some(mark.signal.clone()), position));
        }
        let signal = producer.timeline.spare_signal(&self.hardware)?;
        let packet = Packet::signal(signal.handle(), Scope::None, Scope::System);
        producer.ring.push(&self.hardware, &packet);
        producer.timeline.hold_until(position + 1, signal.clone());
        Ok((Some(signal), position + 1))
    }

    fn wait_for_signal(&self, signal: &Signal, acquire: Scope) -> Result<u64> {
        Ok(self.push_wait(&mut *self.lock_for_barrier()?, signal, acquire))
    }

    fn lock_for_barrier(&self) -> Result<Guard<'_, Producer>> {
        let mut producer = self.lock_with_room()?;
        // Nothing else may follow for long, and the signals that are held must come back.
        while producer.ring.position() >= producer.mark_due_at_packet() {
            self.push_mark(&mut producer)?;
            drop(producer);
            producer = self.lock_with_room()?;
        }
        Ok(producer)
    }

    fn push_wait(&self, producer: &mut Producer, signal: &Signal, acquire: Scope) -> u64 {
        let packet = Packet::wait_for(signal.handle(), acquire);
        producer.ring.push(&self.hardware, &packet);
        let position = producer.ring.position();
        producer.timeline.hold_until(position, signal.clone());
        position
    }

    /// As [`mark`](Self::mark) with no fence: it tells when earlier packets have finished, and makes
    /// none of their writes visible outside the GPU.
    pub fn stamp(&self) -> Result<Mark> {
        let producer = &mut *self.lock_for_barrier()?;
        let position = producer.ring.position() + 1;
        let stamp = producer.timeline.add_stamp(&self.hardware, position)?;
        // Another queue that waits for it knows nothing of the acquire that this one owes.
        let acquire = match std::mem::take(&mut producer.owes_acquire) {
            true => Scope::System,
            false => Scope::None,
        };
        let packet = Packet::signal(stamp.signal.handle(), acquire, Scope::None);
        producer.ring.push(&self.hardware, &packet);
        Ok(stamp)
    }
}
