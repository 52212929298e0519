//! A queue that many threads can submit to.
//!
//! A dispatch takes the fast path if it stays below two precomputed limits, one in the packet ring
//! and one in the kernarg ring. The slow path does all else, and then moves the limits: it frees
//! what finished kernels used, submits periodic markers, grows scratch memory, invalidates caches
//! for new code, and waits for room.

mod barriers;
#[cfg(not(loom))]
mod indirect;
pub(crate) mod packets;
#[cfg(not(loom))]
mod parking;
#[cfg(not(loom))]
mod recovery;
mod slot;
pub(crate) mod waiting;

use std::sync::atomic::AtomicU8;

use crossbeam_utils::{Backoff, CachePadded};
use kfd_ioctl::GpuAddress;
pub use slot::Slot;

use crate::hardware::{Hardware, KERNARG_BYTES, RANGE_COMMANDS, SLOTS};
use crate::host_stores::Paid;
use crate::interrupt_predictor::Purpose;
use crate::kernarg::KernargRing;
use crate::lock::{Guard, SpinLock};
use crate::packet::Packet;
use crate::ring::Ring;
use crate::scratch_demand::ScratchDemand;
use crate::signal::Signal;
use crate::sleepers::Sleepers;
use crate::sync::atomic::{AtomicU64, Ordering};
use crate::sync::back_off;
use crate::sync_predictor::SyncPredictor;
use crate::timeline::Timeline;
use crate::{Dispatch, Error, InstalledScratch, Marker, Result, Scope, SequenceNumber};

/// The most bytes of arguments that one kernel can take.
pub const MAX_KERNARG_SIZE: u32 = (KERNARG_BYTES / 4) as u32;

/// A marker follows at least this often, so that a full ring has one to sleep on, and memory comes
/// back while the program only launches.
const PACKETS_BETWEEN_MARKERS: u64 = SLOTS / 4;
const KERNARG_BYTES_BETWEEN_MARKERS: u64 = KERNARG_BYTES / 4;

/// What a dispatch needs of its queue, besides a slot.
#[derive(Debug, Clone, Copy, Default)]
pub struct Needs {
    /// Bytes of kernel arguments.
    pub kernarg_size: u32,
    /// Bytes of scratch memory for each wave: the private size times the wave's lanes.
    pub scratch_per_wave: u64,
    /// A number that the caller raises after each upload of code. When a queue first sees a
    /// higher one, it invalidates the GPU's caches ahead of the dispatch: all of them, unless the number
    /// comes from [`Health::note_code_upload`](crate::Health::note_code_upload).
    pub code_version: u64,
}

/// What is fixed when a queue is made.
#[derive(Debug, Clone, Copy, Default)]
pub struct QueueOptions {
    /// The queue's priority among the GPU's queues.
    pub priority: kfd_ioctl::Priority,
    /// Whether to keep kernel arguments in device memory, if the host can reach that. Kernels then
    /// start sooner, and each launch costs the host a read over the bus.
    pub arguments_on_device: bool,
    /// Whether its kernels' work-groups may wait for each other. A GPU has at most one such queue.
    pub cooperative: bool,
}

/// A hardware queue, with its kernel arguments, scratch memory and signals.
///
/// Dropping the queue stops whatever still runs on it.
pub struct Queue {
    hardware: Hardware,
    /// Padded, so that it shares no cache line with what waiters read.
    producer: CachePadded<SpinLock<Producer>>,
    /// The highest sequence number that the queue is known to have passed.
    finished: AtomicU64,
    /// A copy of the ring's origin, for threads without the lock. Only a restart changes it.
    origin: crate::AtomicSequenceNumber,
    sleepers: Sleepers,
    /// The `WaitMode`, as a number. Relaxed: the value stands alone.
    wait_mode: AtomicU8,
}

struct Producer {
    ring: Ring,
    kernarg: KernargRing,
    /// Below these two limits a dispatch takes the fast path.
    fast_packet_limit: SequenceNumber,
    fast_kernarg_limit: u64,
    /// The scratch memory that the queue keeps. A dispatch that needs more takes the slow path.
    scratch_per_wave: u64,
    /// That memory, once the firmware was seen to have it, and until a dispatch needs more.
    installed_scratch: Option<InstalledScratch>,
    code_version: u64,
    /// For each place of a command that invalidates a range, the point up to which the GPU may read it.
    commands_used_until: [SequenceNumber; RANGE_COMMANDS],
    /// The sequence number and kernarg head of the latest marker.
    last_marker: (SequenceNumber, u64),
    /// Whether the next dispatch or marker must acquire at system scope, because a copy engine or
    /// the host may have written memory that the GPU still has in its caches.
    acquire_pending: bool,
    paid: Paid,
    /// Where the latest dispatches begin that are lent scratch memory, until those have finished.
    loans_from: Option<SequenceNumber>,
    /// Whether the queue is off the GPU until its next packet.
    is_parked: bool,
    predictor: SyncPredictor,
    timeline: Timeline,
}

impl Producer {
    fn new(hardware: &Hardware, origin: SequenceNumber) -> Result<Self> {
        Ok(Self {
            ring: Ring::new(origin),
            kernarg: KernargRing::new(),
            fast_packet_limit: SequenceNumber::ZERO,
            fast_kernarg_limit: 0,
            scratch_per_wave: 0,
            installed_scratch: None,
            code_version: 0,
            commands_used_until: [origin; _],
            last_marker: (origin, 0),
            acquire_pending: false,
            paid: Paid::default(),
            loans_from: None,
            is_parked: false,
            predictor: SyncPredictor::new(origin),
            timeline: Timeline::new(hardware)?,
        })
    }

    /// The sequence number at which another marker is due.
    fn marker_due_at_packet(&self) -> SequenceNumber {
        self.last_marker.0 + PACKETS_BETWEEN_MARKERS
    }

    /// The kernarg head at which another marker is due.
    fn marker_due_at_kernarg(&self) -> u64 {
        self.last_marker.1 + KERNARG_BYTES_BETWEEN_MARKERS
    }

    fn set_fast_path_limits(&mut self) {
        self.fast_packet_limit = match self.acquire_pending
            || self.is_parked
            || self.predictor.wants_marker(self.ring.sequence_number())
        {
            true => SequenceNumber::ZERO,
            false => self.ring.limit().min(self.marker_due_at_packet()),
        };
        self.fast_kernarg_limit = self.kernarg.limit().min(self.marker_due_at_kernarg());
    }
}

impl Queue {
    /// Creates a queue on `gpu`, which is one of `context`'s.
    #[cfg(not(loom))]
    pub fn new(
        context: &std::sync::Arc<crate::Context>,
        gpu: &std::sync::Arc<kfd_ioctl::Gpu>,
        options: QueueOptions,
    ) -> Result<Self> {
        Self::numbered(context, gpu, options, 0)
    }

    /// As [`new`](Self::new). Its sequence numbers carry `number`, and so tell which queue they are of.
    #[cfg(not(loom))]
    pub fn numbered(
        context: &std::sync::Arc<crate::Context>,
        gpu: &std::sync::Arc<kfd_ioctl::Gpu>,
        options: QueueOptions,
        number: u16,
    ) -> Result<Self> {
        let hardware = Hardware::new(context, gpu, options)?;
        Self::with_hardware(hardware, SequenceNumber::start_of(number))
    }

    /// Keeps its later waves to the compute units whose bits are set.
    #[cfg(not(loom))]
    pub fn set_compute_units(&self, mask: &[u32]) -> Result<()> {
        self.hardware.set_compute_units(mask)
    }

    /// Sets the most bytes of scratch memory that it keeps. A dispatch whose waves would need more on the
    /// whole GPU is lent its memory, which costs two round trips to the host.
    #[cfg(not(loom))]
    pub fn set_kept_scratch_limit(&self, bytes: u64) {
        self.hardware.set_kept_scratch_limit(bytes);
    }

    /// Frees the scratch memory that it has lent to dispatches, if all are known to have finished. That
    /// happens by itself after a second or two. This does not take the queue's lock.
    #[cfg(not(loom))]
    pub fn release_unused_scratch(&self) {
        self.hardware.release_unused_scratch();
    }

    pub(crate) fn with_hardware(hardware: Hardware, origin: SequenceNumber) -> Result<Self> {
        let producer = Producer::new(&hardware, origin)?;
        Ok(Self {
            hardware,
            producer: CachePadded::new(SpinLock::new(producer)),
            finished: AtomicU64::new(origin.0),
            origin: origin.into(),
            sleepers: Sleepers::new(),
            wait_mode: AtomicU8::default(),
        })
    }

    /// The address of the firmware's description of the queue, which some kernels take.
    pub fn descriptor_address(&self) -> u64 {
        self.hardware.descriptor_address()
    }

    /// The sequence number after the last packet that was submitted. While the queue is made anew it can
    /// be an earlier one, and both were passed.
    pub fn sequence_number(&self) -> SequenceNumber {
        // Acquire: pairs with the store in `unpark`. Relaxed: callers that need a given packet counted are
        // ordered after it by other means.
        self.origin.load(Ordering::Acquire) + self.hardware.write_index().load(Ordering::Relaxed)
    }

    /// Reserves a slot and all else that one dispatch needs, waiting for the GPU if a ring is full.
    ///
    /// Other submitters wait until the slot is used or dropped, so fill it at once.
    #[inline]
    pub fn reserve(&self, needs: Needs) -> Result<Slot<'_>> {
        self.reserve_for(needs, &[ScratchDemand::of_any_grid(needs.scratch_per_wave)])
    }

    /// As [`reserve`](Self::reserve), for dispatches with these `demands`, largest last.
    #[inline]
    fn reserve_for(&self, needs: Needs, demands: &[ScratchDemand]) -> Result<Slot<'_>> {
        match self.try_reserve(|| needs) {
            Some(slot) => Ok(slot),
            None => Ok(self.slot(self.reserve_slow(needs, demands, false)?, needs)),
        }
    }

    /// As [`reserve`](Self::reserve), for [`Slot::dispatch_single`] of `dispatch`.
    #[inline]
    pub fn reserve_single(&self, needs: Needs, dispatch: &Dispatch) -> Result<Slot<'_>> {
        match self.try_reserve(|| needs) {
            Some(slot) => Ok(slot),
            None => {
                let demand = ScratchDemand::of(dispatch, needs.scratch_per_wave);
                Ok(self.slot(self.reserve_slow(needs, &[demand], true)?, needs))
            }
        }
    }

    /// As [`reserve`](Self::reserve), on the fast path only: it never waits or fails.
    #[inline(always)]
    pub fn try_reserve(&self, needs: impl FnOnce() -> Needs) -> Option<Slot<'_>> {
        let producer = self
            .hardware
            .is_healthy()
            .then(|| self.producer.try_lock())??;
        // Worked out only now, so that nothing has to be kept across the lock.
        let needs = needs();
        let is_ready = producer.ring.sequence_number() < producer.fast_packet_limit
            && producer.kernarg.head() + KernargRing::room_for(needs.kernarg_size)
                <= producer.fast_kernarg_limit
            && needs.scratch_per_wave <= producer.scratch_per_wave
            && needs.code_version <= producer.code_version
            && self.hardware.owed().is_settled(&producer.paid);
        is_ready.then(|| self.slot(producer, needs))
    }

    #[inline(always)]
    fn slot<'a>(&'a self, producer: Guard<'a, Producer>, needs: Needs) -> Slot<'a> {
        Slot {
            hardware: &self.hardware,
            kernarg: self.hardware.kernarg(producer.kernarg.offset()),
            kernarg_size: KernargRing::room_for(needs.kernarg_size),
            producer,
        }
    }

    /// The slow path. A dispatch that `is_single` can carry the pending system-scope acquire, so no
    /// barrier packet is needed for that.
    #[cold]
    fn reserve_slow(
        &self,
        needs: Needs,
        demands: &[ScratchDemand],
        is_single: bool,
    ) -> Result<Guard<'_, Producer>> {
        let Needs {
            kernarg_size: bytes,
            code_version,
            ..
        } = needs;
        if bytes > MAX_KERNARG_SIZE {
            let limit = MAX_KERNARG_SIZE;
            return Err(Error::KernargTooLarge { bytes, limit });
        }
        #[cfg(not(loom))]
        self.make_way_for(demands);
        loop {
            let mut producer = self.lock_with_room()?;
            let flush = || self.hardware.flush_host_stores();
            if self.hardware.owed().settle(&mut producer.paid, flush) {
                (producer.acquire_pending, producer.fast_packet_limit) =
                    (true, SequenceNumber::ZERO);
            }
            let (sequence, kernarg) = (producer.ring.sequence_number(), producer.kernarg.head());
            let room = KernargRing::room_for(bytes);
            if sequence >= producer.marker_due_at_packet()
                || kernarg >= producer.marker_due_at_kernarg()
            {
                self.push_marker(&mut producer, Purpose::Upkeep)?;
            } else if code_version > producer.code_version {
                self.push_invalidation(&mut producer, code_version);
            } else if producer.acquire_pending && !is_single {
                let fence = Packet::wait_for(GpuAddress::NULL, Scope::System);
                producer.ring.push(&self.hardware, &fence);
                producer.acquire_pending = false;
            } else if producer.kernarg.make_room(room) {
                self.provide_scratch(&mut producer, demands)?;
                producer.set_fast_path_limits();
                return Ok(producer);
            } else {
                // The ring is over half full, so a marker is pending.
                self.wait_for_progress(producer, &Backoff::new())?;
            }
        }
    }

    fn push_invalidation(&self, producer: &mut Producer, wanted: u64) {
        let place = (producer.commands_used_until.iter()).position(|&it| self.has_passed(it));
        // SAFETY: the queue has passed the place's last packet, and this thread holds its lock.
        let (packet, version) =
            unsafe { (self.hardware).invalidate_code(producer.code_version, wanted, place) };
        producer.ring.push(&self.hardware, &packet);
        producer.code_version = version;
        if let Some(place) = place {
            producer.commands_used_until[place] = producer.ring.sequence_number();
        }
    }

    fn provide_scratch(&self, producer: &mut Producer, demands: &[ScratchDemand]) -> Result<()> {
        for demand in demands.iter().rev() {
            if demand.per_wave > producer.scratch_per_wave {
                producer.installed_scratch = None;
                match self.hardware.provide_scratch(demand)? {
                    Some(kept) => producer.scratch_per_wave = kept,
                    None => producer.loans_from = Some(producer.ring.sequence_number()),
                }
            }
        }
        Ok(())
    }

    /// Takes the lock once a packet fits.
    fn lock_with_room(&self) -> Result<Guard<'_, Producer>> {
        let backoff = Backoff::new();
        loop {
            self.hardware.check()?;
            let mut producer = self.lock_and_reap();
            #[cfg(not(loom))]
            if producer.is_parked {
                drop(producer);
                self.unpark()?;
                continue;
            }
            if producer.ring.has_room(&self.hardware) {
                return Ok(producer);
            }
            self.wait_for_progress(producer, &backoff)?;
        }
    }

    fn wait_for_progress(&self, producer: Guard<'_, Producer>, backoff: &Backoff) -> Result<()> {
        let oldest = producer
            .timeline
            .first_covering(SequenceNumber::ZERO)
            .cloned();
        drop(producer);
        match oldest {
            Some(marker) => self.wait(&marker),
            // All has finished, and only the read index lags.
            None => {
                back_off(backoff);
                self.hardware.poll_faults()
            }
        }
    }

    /// Takes the lock, and frees the slots and arguments behind the markers that were reached.
    fn lock_and_reap(&self) -> Guard<'_, Producer> {
        let mut producer = self.producer.lock();
        if let Some((sequence, kernarg, is_on_kernel)) = producer.timeline.reap() {
            (self.hardware.owed()).note_marker(is_on_kernel, &mut producer.paid);
            producer.ring.finish_through(sequence);
            producer.kernarg.release_through(kernarg);
            // They were submitted under one hold of the lock, so a later marker follows them all.
            if producer
                .loans_from
                .take_if(|from| sequence > *from)
                .is_some()
            {
                self.hardware.end_loans();
            }
            if sequence == producer.ring.sequence_number() {
                producer.last_marker.1 = producer.kernarg.rewind();
                producer.set_fast_path_limits();
            }
            // Release: pairs with the load in `has_passed`, and passes on the acquire of the
            // signal.
            self.finished.store(sequence.0, Ordering::Release);
        }
        producer
    }

    fn push_marker(&self, producer: &mut Producer, purpose: Purpose) -> Result<Marker> {
        let signal = producer.timeline.signal_for(&self.hardware, purpose)?;
        Ok(self.push_marker_with(producer, (signal, purpose)))
    }

    fn push_marker_with(&self, producer: &mut Producer, signal: (Signal, Purpose)) -> Marker {
        let at = (producer.ring.sequence_number() + 1, producer.kernarg.head());
        let marker = producer.timeline.add(signal, at, false);
        let packet = Packet::marker(marker.signal.handle());
        producer.ring.push(&self.hardware, &packet);
        producer.last_marker = at;
        producer.acquire_pending = false;
        marker
    }

    /// Submits a new marker.
    pub fn mark(&self) -> Result<Marker> {
        self.push_marker(&mut *self.lock_with_room()?, Purpose::Point)
    }

    /// As [`mark`](Self::mark), for a thread that is going to sleep on it. Other markers interrupt only where
    /// threads have lately slept on their like.
    pub fn mark_for_sleeper(&self) -> Result<Marker> {
        self.push_marker(&mut *self.lock_with_room()?, Purpose::Sleeper)
    }
}
