//! Packets that are built ahead, and submitted many at a time.

use std::ops::Range;

use kfd_ioctl::GpuAddress;

use super::{Needs, PACKETS_BETWEEN_MARKERS, Producer, Queue};
use crate::packet::Packet;
use crate::scratch_demand::ScratchDemand;
use crate::{Dispatch, Marker, Result, SequenceNumber};

/// The header's bit that makes a packet wait for all before it.
const BARRIER: u64 = 1 << 8;
/// The word of a dispatch whose low half holds its scratch bytes for each work-item.
const SIZES_WORD: usize = 3;
/// The word of a dispatch that holds its arguments' address.
const KERNARG_WORD: usize = 5;
/// The word of any packet that holds its completion signal.
const COMPLETION_WORD: usize = 7;

/// Prebuilt dispatch packets, for any queue of their GPU.
#[derive(Debug, Default)]
pub struct Packets {
    all: Vec<Packet>,
    scratch_per_wave: u64,
    /// What the packets ask of scratch memory, by their bytes for each wave.
    demands: Vec<ScratchDemand>,
}

impl Packets {
    /// Adds a dispatch with its arguments at `kernarg`. It waits for all packets before it.
    pub fn push(&mut self, dispatch: &Dispatch, kernarg: GpuAddress, scratch_per_wave: u64) {
        let mut packet = Packet::dispatch(dispatch, kernarg);
        packet.0[0] |= BARRIER;
        self.scratch_per_wave = self.scratch_per_wave.max(scratch_per_wave);
        if scratch_per_wave > 0 {
            let demand = ScratchDemand::of(dispatch, scratch_per_wave);
            if let Err(place) = self.demands.binary_search(&demand) {
                self.demands.insert(place, demand);
            }
        }
        self.all.push(packet);
    }

    /// Adds a packet that writes the GPU's caches back and invalidates them, after all packets before it.
    pub fn push_fence(&mut self) {
        self.all.push(Packet::marker(GpuAddress::NULL));
    }

    /// Makes the dispatch at `index` another that needs the same scratch memory. It keeps its
    /// arguments' address and its order.
    pub fn replace(&mut self, index: usize, dispatch: &Dispatch) {
        let old = &mut self.all[index];
        let mut new = Packet::dispatch(dispatch, GpuAddress(old.0[KERNARG_WORD]));
        new.0[0] = new.0[0] & !BARRIER | old.0[0] & BARRIER;
        *old = new;
    }

    /// Lets the last packet overlap the one before it. One that needs scratch memory keeps its barrier
    /// bit, since the queue may exchange that memory there, and running kernels would lose theirs.
    pub fn clear_last_barrier_bit(&mut self) {
        if let Some(last) = self.all.last_mut()
            && last.0[SIZES_WORD] as u32 == 0
        {
            last.0[0] &= !BARRIER;
        }
    }

    /// Adds `distance`, wrapping, to the address of every dispatch's arguments.
    pub fn move_arguments(&mut self, distance: u64) {
        for packet in self.all.iter_mut().filter(|it| it.kernel().is_some()) {
            packet.0[KERNARG_WORD] = packet.0[KERNARG_WORD].wrapping_add(distance);
        }
    }

    /// The packet at `index`, as a kernel would read it.
    pub fn bytes_of(&self, index: usize) -> [[u8; 8]; 8] {
        self.all[index].0.map(u64::to_ne_bytes)
    }

    pub(crate) fn all(&self) -> &[Packet] {
        &self.all
    }

    /// The most bytes of scratch memory that a wave of theirs needs.
    pub fn scratch_per_wave(&self) -> u64 {
        self.scratch_per_wave
    }

    /// The number of packets.
    pub fn len(&self) -> usize {
        self.all.len()
    }

    /// Whether there is no packet.
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// Removes them all.
    pub fn clear(&mut self) {
        self.all.clear();
        self.scratch_per_wave = 0;
        self.demands.clear();
    }

    fn needs(&self, kernarg_size: usize, code_version: u64) -> Needs {
        Needs {
            kernarg_size: u32::try_from(kernarg_size).unwrap_or(u32::MAX),
            scratch_per_wave: self.scratch_per_wave,
            code_version,
        }
    }
}

impl Producer {
    /// How many packets can go in now. A marker that falls due may wait for one more interval, so
    /// that a graph takes one doorbell, and a full ring still has a marker to sleep on.
    fn room_for_packets(&self) -> usize {
        let limit = (self.ring.limit()).min(self.marker_due_at_packet() + PACKETS_BETWEEN_MARKERS);
        (limit - self.ring.sequence_number()) as usize
    }
}

impl Queue {
    /// Submits `packets`, with one doorbell unless they have to wait for room in the ring.
    /// `code_version` is as in [`Needs`], and `record` as for
    /// [`Slot::dispatch`](crate::Slot::dispatch).
    ///
    /// If it `tells_end`, the last packet carries the marker that this returns, which is as one of
    /// [`mark_timestamp`](Self::mark_timestamp). There is none if that packet may overlap others, or no
    /// signal can be had.
    ///
    /// # Safety
    ///
    /// The kernels' code, their arguments and all memory that they touch are mapped on the GPU
    /// until a later marker is reached, and the arguments do not change meanwhile.
    pub unsafe fn submit_packets(
        &self,
        packets: &Packets,
        code_version: u64,
        tells_end: bool,
        record: impl Fn(SequenceNumber),
    ) -> Result<Option<Marker>> {
        // SAFETY: the caller's promises are the same.
        unsafe { self.submit_some((packets, 0..packets.len()), code_version, tells_end, record) }
    }

    /// # Safety
    ///
    /// As for [`submit_packets`](Self::submit_packets).
    pub(super) unsafe fn submit_some(
        &self,
        (packets, which): (&Packets, Range<usize>),
        code_version: u64,
        tells_end: bool,
        record: impl Fn(SequenceNumber),
    ) -> Result<Option<Marker>> {
        let (mut rest, mut end) = (&packets.all[which], None);
        while !rest.is_empty() {
            let producer = &mut *self
                .reserve_for(packets.needs(0, code_version), &packets.demands)?
                .producer;
            let now;
            (now, rest) = rest.split_at(rest.len().min(producer.room_for_packets()));
            let (&last, others) = now.split_last().expect("a reserved slot has room");
            for packet in others {
                producer.ring.write(&self.hardware, packet);
            }
            end = self.push_last(producer, last, tells_end && rest.is_empty());
            record(producer.ring.sequence_number());
        }
        Ok(end)
    }

    /// Submits `packet` and all that was written before it.
    #[inline]
    pub(super) fn push_last(
        &self,
        producer: &mut Producer,
        mut packet: Packet,
        tells_end: bool,
    ) -> Option<Marker> {
        let mut end = None;
        if tells_end && packet.0[0] & BARRIER != 0 {
            let sequence = producer.ring.sequence_number() + 1;
            let timeline = &mut producer.timeline;
            end = timeline.add_timestamp(&self.hardware, sequence, true).ok();
            packet.0[COMPLETION_WORD] = end.as_ref().map_or(0, |it| it.signal.handle().0);
        }
        producer.ring.push(&self.hardware, &packet);
        end
    }

    /// As [`submit_packets`](Self::submit_packets), for dispatches whose argument addresses are rising
    /// offsets in `arguments`, which are copied to the queue's own memory.
    ///
    /// # Safety
    ///
    /// The kernels' code and all memory that they touch stay valid until a later marker is reached.
    pub unsafe fn submit_with_arguments(
        &self,
        packets: &Packets,
        arguments: &[u8],
        code_version: u64,
        record: impl Fn(SequenceNumber),
    ) -> Result<()> {
        let offset_of = |packet: &Packet| packet.0[KERNARG_WORD] as usize;
        let mut rest = &packets.all[..];
        while let Some(start) = rest.first().map(offset_of) {
            let mut slot = self.reserve_for(
                packets.needs(arguments.len() - start, code_version),
                &packets.demands,
            )?;
            let now;
            (now, rest) = rest.split_at(rest.len().min(slot.producer.room_for_packets()));
            let bytes = &arguments[start..rest.first().map_or(arguments.len(), offset_of)];
            let place = slot.kernarg().as_ptr();
            // SAFETY: the slot has room for these bytes and for all after them.
            unsafe { place.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
            slot.flush_arguments();
            let distance = (place.expose_provenance() as u64).wrapping_sub(start as u64);
            let producer = &mut *slot.producer;
            producer.kernarg.advance(slot.kernarg_size);
            for mut packet in now.iter().copied() {
                packet.0[KERNARG_WORD] = packet.0[KERNARG_WORD].wrapping_add(distance);
                producer.ring.write(&self.hardware, &packet);
            }
            producer.ring.publish(&self.hardware);
            record(producer.ring.sequence_number());
        }
        Ok(())
    }
}
