//! A queue that many threads can submit to.

pub(crate) mod replay;

use std::ptr::NonNull;

use crate::hardware::{Hardware, KERNARG_BYTES, SLOTS};
use crate::kernarg::{self, KernargRing};
use crate::lock::{Guard, SpinLock};
use crate::packet::Packet;
use crate::ring::Ring;
use crate::signal::{Hold, Signal};
use crate::sleepers::Sleepers;
use crate::sync::atomic::{AtomicU64, Ordering};
use crate::sync::back_off;
use crate::timeline::Timeline;
use crate::{Dispatch, Error, Mark, Result, Scope};

/// The most bytes of arguments that one kernel can take.
pub const MAX_KERNARG_SIZE: u32 = (KERNARG_BYTES / 4) as u32;

/// A mark follows at least this often, so that a full ring has one to sleep on, and memory comes
/// back while the program only launches.
const PACKETS_BETWEEN_MARKS: u64 = SLOTS / 4;
const KERNARG_BYTES_BETWEEN_MARKS: u64 = KERNARG_BYTES / 4;

/// What a dispatch needs of its queue, besides a slot.
#[derive(Debug, Clone, Copy, Default)]
pub struct Needs {
    /// Bytes of kernel arguments.
    pub kernarg_size: u32,
    /// Bytes of scratch memory for each wave: the private size times the wave's lanes.
    pub scratch_per_wave: u64,
    /// A number that the caller raises after each upload of code. When a queue first sees a
    /// higher one, it invalidates the GPU's caches ahead of the dispatch.
    pub code_version: u64,
}

/// A hardware queue, with its kernel arguments, scratch memory and signals.
///
/// Dropping it stops whatever still runs on it.
pub struct Queue {
    hardware: Hardware,
    producer: SpinLock<Producer>,
    /// A position that is known to be reached.
    finished: AtomicU64,
    sleepers: Sleepers,
}

struct Producer {
    ring: Ring,
    kernarg: KernargRing,
    /// Below these two limits a dispatch needs no upkeep.
    quick_packets: u64,
    quick_kernarg: u64,
    scratch_per_wave: u64,
    code_version: u64,
    /// The position and kernarg head of the latest mark.
    last_mark: (u64, u64),
    /// Whether others may have written memory that the GPU still has in its caches.
    owes_acquire: bool,
    timeline: Timeline,
}

impl Producer {
    /// The position at which another mark is due.
    fn mark_due_at_packet(&self) -> u64 {
        self.last_mark.0 + PACKETS_BETWEEN_MARKS
    }

    /// The kernarg head at which another mark is due.
    fn mark_due_at_kernarg(&self) -> u64 {
        self.last_mark.1 + KERNARG_BYTES_BETWEEN_MARKS
    }

    fn set_quick_limits(&mut self) {
        self.quick_packets = match self.owes_acquire {
            true => 0,
            false => self.ring.limit().min(self.mark_due_at_packet()),
        };
        self.quick_kernarg = self.kernarg.limit().min(self.mark_due_at_kernarg());
    }
}

impl Queue {
    /// Creates a queue on `gpu`, which is one of `context`'s.
    #[cfg(not(loom))]
    pub fn new(
        context: &std::sync::Arc<crate::Context>,
        gpu: &std::sync::Arc<kfd_ioctl::Gpu>,
    ) -> Result<Self> {
        Self::over(Hardware::new(context, gpu)?)
    }

    pub(crate) fn over(hardware: Hardware) -> Result<Self> {
        let producer = Producer {
            ring: Ring::new(),
            kernarg: KernargRing::new(),
            quick_packets: 0,
            quick_kernarg: 0,
            scratch_per_wave: 0,
            code_version: 0,
            last_mark: (0, 0),
            owes_acquire: false,
            timeline: Timeline::new(&hardware)?,
        };
        Ok(Self {
            hardware,
            producer: SpinLock::new(producer),
            finished: AtomicU64::new(0),
            sleepers: Sleepers::new(),
        })
    }

    /// The address of the firmware's description of the queue, which some kernels take.
    pub fn descriptor_address(&self) -> u64 {
        self.hardware.descriptor_address()
    }

    /// The number of packets submitted so far.
    pub fn position(&self) -> u64 {
        // Relaxed: callers that need a given packet counted are ordered after it by other means.
        self.hardware.write_index().load(Ordering::Relaxed)
    }

    /// Secures all that one dispatch needs, waiting for the GPU if a ring is full.
    ///
    /// Other submitters wait until the slot is used or dropped, so fill it at once.
    #[inline]
    pub fn reserve(&self, needs: Needs) -> Result<Slot<'_>> {
        match self.try_reserve(needs) {
            Some(slot) => Ok(slot),
            None => Ok(self.slot(self.prepare(needs)?, needs)),
        }
    }

    /// As [`reserve`](Self::reserve), if that takes no upkeep, no waiting and no error.
    #[inline(always)]
    pub fn try_reserve(&self, needs: Needs) -> Option<Slot<'_>> {
        let producer = self
            .hardware
            .is_healthy()
            .then(|| self.producer.try_lock())??;
        let is_ready = producer.ring.position() < producer.quick_packets
            && producer.kernarg.head() + kernarg::room_for(needs.kernarg_size)
                <= producer.quick_kernarg
            && needs.scratch_per_wave <= producer.scratch_per_wave
            && needs.code_version <= producer.code_version;
        is_ready.then(|| self.slot(producer, needs))
    }

    #[inline(always)]
    fn slot<'a>(&'a self, producer: Guard<'a, Producer>, needs: Needs) -> Slot<'a> {
        Slot {
            hardware: &self.hardware,
            producer,
            kernarg_size: kernarg::room_for(needs.kernarg_size),
        }
    }

    /// All the upkeep that is left out of the quick path.
    #[cold]
    fn prepare(&self, needs: Needs) -> Result<Guard<'_, Producer>> {
        let Needs {
            kernarg_size: bytes,
            scratch_per_wave: scratch,
            code_version,
        } = needs;
        if bytes > MAX_KERNARG_SIZE {
            let limit = MAX_KERNARG_SIZE;
            return Err(Error::KernargTooLarge { bytes, limit });
        }
        loop {
            let mut producer = self.lock_with_room()?;
            let (position, kernarg) = (producer.ring.position(), producer.kernarg.head());
            if position >= producer.mark_due_at_packet()
                || kernarg >= producer.mark_due_at_kernarg()
            {
                self.push_mark(&mut producer)?;
            } else if scratch > producer.scratch_per_wave {
                producer.scratch_per_wave = self.hardware.grow_scratch(scratch)?;
            } else if code_version > producer.code_version {
                let invalidate = self.hardware.invalidate_caches();
                producer.ring.push(&self.hardware, &invalidate);
                producer.code_version = code_version;
            } else if producer.owes_acquire {
                let fence = Packet::wait_for(0, Scope::System);
                producer.ring.push(&self.hardware, &fence);
                producer.owes_acquire = false;
            } else if producer.kernarg.make_room(kernarg::room_for(bytes)) {
                producer.set_quick_limits();
                return Ok(producer);
            } else {
                // The ring is over half full, so a mark is pending.
                self.wait_for_progress(producer, 0)?;
            }
        }
    }

    /// Takes the lock once a packet fits.
    fn lock_with_room(&self) -> Result<Guard<'_, Producer>> {
        let mut round = 0u32;
        loop {
            self.hardware.check()?;
            let mut producer = self.lock_and_reap();
            if producer.ring.has_room(&self.hardware) {
                return Ok(producer);
            }
            self.wait_for_progress(producer, round)?;
            round = round.saturating_add(1);
        }
    }

    fn wait_for_progress(&self, producer: Guard<'_, Producer>, round: u32) -> Result<()> {
        let oldest = producer.timeline.first_covering(0).cloned();
        drop(producer);
        match oldest {
            Some(mark) => self.wait(&mark),
            // All has finished, and only the read index lags.
            None => {
                back_off(round);
                self.hardware.poll_faults()
            }
        }
    }

    fn lock_and_reap(&self) -> Guard<'_, Producer> {
        let mut producer = self.producer.lock();
        if let Some((position, kernarg)) = producer.timeline.reap() {
            producer.ring.finish_through(position);
            producer.kernarg.release_through(kernarg);
            if position == producer.ring.position() {
                producer.last_mark.1 = producer.kernarg.rewind();
                producer.set_quick_limits();
            }
            // Release: pairs with the load in `has_passed`, and hands on what the signal gave us.
            self.finished.store(position, Ordering::Release);
        }
        producer
    }

    fn push_mark(&self, producer: &mut Producer) -> Result<Mark> {
        let at = (producer.ring.position() + 1, producer.kernarg.head());
        let mark = producer.timeline.add(&self.hardware, at.0, at.1)?;
        let packet = Packet::mark(mark.signal.handle());
        producer.ring.push(&self.hardware, &packet);
        producer.last_mark = at;
        producer.owes_acquire = false;
        Ok(mark)
    }

    /// Submits a new mark.
    pub fn mark(&self) -> Result<Mark> {
        self.push_mark(&mut *self.lock_with_room()?)
    }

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
        Ok(if self.has_passed(position) {
            Cover::Passed
        } else if let Some(mark) = producer.timeline.first_covering(position) {
            Cover::By(mark.clone())
        } else if producer.ring.has_room(&self.hardware) {
            Cover::By(self.push_mark(producer)?)
        } else {
            Cover::RingFull
        })
    }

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
    #[allow(dead_code)]
    pub(crate) fn wait_for_engine(&self) -> Result<(Signal, u64)> {
        let mut producer = self.lock_for_barrier()?;
        let signal = producer.timeline.spare_signal(&self.hardware)?;
        let position = self.push_wait(&mut producer, &signal, Scope::None);
        producer.owes_acquire = true;
        producer.set_quick_limits();
        Ok((signal, position))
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

    /// Whether an earlier call already saw the queue pass `position`. It is one load.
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

    /// Waits for a mark of this queue: spins briefly, then sleeps in the driver. A fault ends it.
    pub fn wait(&self, mark: &Mark) -> Result<()> {
        self.hardware.check()?;
        let reached = || mark.is_reached();
        if !self.hardware.spin_until(reached) {
            self.sleepers
                .sleep_until(reached, || self.hardware.sleep())?;
        }
        drop(self.lock_and_reap());
        // A kernel whose access faulted can still run to its end before its queue is stopped.
        self.hardware.poll_faults()
    }
}

enum Cover {
    Passed,
    By(Mark),
    RingFull,
}

/// The right to submit one dispatch. Dropping it submits nothing.
pub struct Slot<'a> {
    hardware: &'a Hardware,
    producer: Guard<'a, Producer>,
    kernarg_size: u64,
}

impl Slot<'_> {
    /// Where to write the kernel's arguments: as many bytes as were asked for, aligned to 64 and
    /// holding leftovers.
    #[inline]
    pub fn kernarg(&self) -> NonNull<u8> {
        self.hardware.kernarg(self.producer.kernarg.offset())
    }

    /// Moves the arguments up to a multiple of `alignment`, a power of two. The bytes that this
    /// skips, at most `alignment - 64`, come out of those that were asked for.
    #[inline]
    pub fn align_kernarg(&mut self, alignment: u32) {
        let skipped =
            (self.kernarg().align_offset(alignment as usize) as u64).min(self.kernarg_size);
        self.producer.kernarg.advance(skipped);
        self.kernarg_size -= skipped;
    }

    /// Lets the GPU see the arguments. It comes before any header that names them.
    #[inline(always)]
    fn flush_arguments(&self) {}

    /// Submits the dispatch and rings the doorbell. `record` gets the queue's new position while
    /// other submitters are still held off, so the positions that it sees only grow.
    ///
    /// # Safety
    ///
    /// The kernel runs with all the GPU's access to this process. Its code and what it touches
    /// must stay valid until a mark after it is reached, and its needs must be those reserved.
    #[inline(always)]
    pub unsafe fn dispatch(mut self, dispatch: &Dispatch, record: impl FnOnce(u64)) {
        let kernarg = self.kernarg().as_ptr().expose_provenance() as u64;
        self.flush_arguments();
        let producer = &mut *self.producer;
        producer.kernarg.advance(self.kernarg_size);
        let packet = Packet::dispatch(dispatch, kernarg);
        producer.ring.push(self.hardware, &packet);
        record(producer.ring.position());
        // Taking the lock waits for earlier stores, so each miss would cost its whole latency.
        let (slot, ahead) = (producer.ring.position() + 1, self.kernarg_size as usize);
        self.hardware
            .prefetch(slot as usize, producer.kernarg.offset() + ahead);
    }
}
