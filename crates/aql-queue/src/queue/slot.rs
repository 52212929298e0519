//! The last steps of a launch.

use std::convert::Infallible;
use std::ptr::NonNull;

use kfd_ioctl::GpuAddress;

use super::Producer;
use crate::hardware::Hardware;
use crate::lock::Guard;
use crate::packet::Packet;
use crate::{Dispatch, Scope, SequenceNumber};

/// A reserved slot of the ring, which holds the queue's lock. Dropping it submits nothing.
pub struct Slot<'a> {
    pub(super) hardware: &'a Hardware,
    pub(super) producer: Guard<'a, Producer>,
    pub(super) kernarg: NonNull<u8>,
    pub(super) kernarg_size: u64,
}

impl Slot<'_> {
    /// Where to write the kernel's arguments: as many bytes as were asked for, aligned to 64 and
    /// holding leftovers.
    #[inline]
    pub fn kernarg(&self) -> NonNull<u8> {
        self.kernarg
    }

    /// Moves the arguments up to a multiple of `alignment`, a power of two. The bytes that this
    /// skips, at most `alignment - 64`, come out of those that were asked for.
    #[inline]
    pub fn align_kernarg(&mut self, alignment: u32) {
        let skipped =
            (self.kernarg().align_offset(alignment as usize) as u64).min(self.kernarg_size);
        self.producer.kernarg.advance(skipped);
        self.kernarg = self.hardware.kernarg(self.producer.kernarg.offset());
        self.kernarg_size -= skipped;
    }

    /// Lets the GPU see the arguments. Call this before writing a header that names them.
    #[inline(always)]
    pub(super) fn flush_arguments(&self) {
        self.hardware.flush_kernarg();
    }

    /// As [`dispatch`](Self::dispatch). The packet also carries the pending acquire and a
    /// predicted marker, each of which would otherwise need a barrier packet.
    ///
    /// # Safety
    ///
    /// The arguments are written. The kernel's code and all memory that it touches stay valid until
    /// a later marker is reached, and it needs no more than was reserved.
    #[inline]
    pub unsafe fn dispatch_single(
        mut self,
        dispatch: &Dispatch,
        record: impl FnOnce(SequenceNumber),
    ) {
        let mut packet = self.packet(dispatch);
        if self.producer.fast_packet_limit == SequenceNumber::ZERO {
            packet = self.packet_with_acquire_and_marker(dispatch);
        }
        let Ok(()) = self.submit(&packet, |_| Ok::<_, Infallible>(()), record);
    }

    fn packet_with_acquire_and_marker(&mut self, dispatch: &Dispatch) -> Packet {
        let acquire = match std::mem::take(&mut self.producer.acquire_pending) {
            true => Scope::System,
            false => dispatch.acquire,
        };
        let mut packet = self.packet(&Dispatch {
            acquire,
            ..*dispatch
        });
        let producer = &mut *self.producer;
        let sequence = producer.ring.sequence_number();
        let at = (sequence + 1, producer.kernarg.head() + self.kernarg_size);
        // If no signal can be allocated, a later wait submits the marker.
        if let Some(purpose) = producer.predictor.take(sequence)
            && dispatch.in_order
            && let Ok(signal) = producer.timeline.signal_for(self.hardware, purpose)
        {
            let marker = producer.timeline.add_on_kernel((signal, purpose), at);
            packet = packet.with_marker(marker.signal.handle());
            producer.last_marker = at;
            // This packet acquires before its kernel runs. What the kernel reads stays cached, and
            // the host may rewrite it after the wait, so the next dispatch must acquire again. Other
            // queues learn of it when the marker is reaped.
            producer.acquire_pending = true;
        }
        packet
    }

    #[inline(always)]
    fn packet(&self, dispatch: &Dispatch) -> Packet {
        Packet::dispatch(dispatch, GpuAddress::of(self.kernarg))
    }

    /// Lets `fill` write the arguments, and unless that fails submits the dispatch and rings the
    /// doorbell. `record` gets the queue's new sequence number while other submitters are still
    /// held off, so the sequence numbers that it sees only grow.
    ///
    /// # Safety
    ///
    /// The kernel runs with all the GPU's access to this process. Its code and what it touches
    /// must stay valid until a marker after it is reached, and its needs must be those reserved.
    #[inline(always)]
    pub unsafe fn dispatch<E>(
        self,
        dispatch: &Dispatch,
        fill: impl FnOnce(NonNull<u8>) -> Result<(), E>,
        record: impl FnOnce(SequenceNumber),
    ) -> Result<(), E> {
        let packet = self.packet(dispatch);
        self.submit(&packet, fill, record)
    }

    #[inline(always)]
    fn submit<E>(
        mut self,
        packet: &Packet,
        fill: impl FnOnce(NonNull<u8>) -> Result<(), E>,
        record: impl FnOnce(SequenceNumber),
    ) -> Result<(), E> {
        // The body goes first, so that its words need no registers while `fill` runs.
        let kernarg = self.kernarg();
        let header = self.producer.ring.write_body(self.hardware, packet);
        fill(kernarg)?;
        self.flush_arguments();

        let producer = &mut *self.producer;
        producer.kernarg.advance(self.kernarg_size);
        let after_next = kernarg
            .as_ptr()
            .wrapping_add(2 * self.kernarg_size as usize);
        // Taking the lock waits for earlier stores, so each miss would cost its whole latency.
        self.hardware.prefetch(header, after_next);
        let sequence = producer.ring.write_header(header, packet.0[0]);
        producer.ring.publish_through(self.hardware, sequence);
        record(sequence);
        Ok(())
    }
}
