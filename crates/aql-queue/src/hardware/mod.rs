//! The memory and driver objects behind a queue.

mod code_list;
mod code_uploads;
mod context;
mod control_page;
mod health;
mod hostcall_doorbell;
mod kernarg_memory;
mod nap;
mod scratch;
mod scratch_handler;
mod signal_memory;
mod traces;
mod trap_page;

use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use kfd_ioctl::{Buffer, ComputeQueue, Event, Gpu, Memory, PAGE_SIZE};
use parking_lot::{Mutex, MutexGuard};

pub use context::{Context, FaultHandler, coarse_milliseconds};
use control_page::ControlPage;
pub use health::Health;
use health::WatchedQueue;
pub use hostcall_doorbell::HostcallDoorbell;
use kernarg_memory::KernargMemory;
pub use scratch::{default_kept_limit as default_kept_scratch, scratch_waves_per_engine};
use scratch_handler::ScratchHandler;
pub(crate) use signal_memory::SignalMemory;
use signal_memory::{AmdSignal, SignalSlabs};
pub use traces::Trace;

use crate::host_stores::Owed;
use crate::packet::Packet;
use crate::scratch_demand::ScratchDemand;
use crate::{Fault, InstalledScratch, QueueOptions, Result};

/// As many as ROCm's, so that a program can queue as much behind a blocked kernel.
pub(crate) const SLOTS: u64 = 16_384;
/// Room for most of a ring of kernels that carry the 256 bytes of hidden arguments.
pub(crate) const KERNARG_BYTES: u64 = 4 << 20;
/// A line of the GPU's L2 cache. A running kernel must not draw in the start of a later one's
/// arguments before the host has written them.
pub(crate) const KERNARG_LINE: u64 = 128;

/// How many commands that invalidate a range can wait in a queue. Further ones take all addresses.
pub(crate) const RANGE_COMMANDS: usize = 16;

/// Longer than a small kernel and its marker take, and than a sleep and an interrupt cost.
const SPIN_TIME: Duration = Duration::from_micros(100);
/// After this, the spin lets any other thread that is ready have the core.
const YIELD_AFTER: Duration = Duration::from_micros(10);

pub(crate) struct Hardware {
    /// First, so that the GPU lets go of the queue before its memory is freed.
    queue: ComputeQueue,
    slots: NonNull<Packet>,
    /// Keeps producers from reusing ring slots while another thread reads them.
    slot_reuse: Mutex<()>,
    control: ControlPage,
    arguments: KernargMemory,
    scratch_handler: Arc<ScratchHandler>,
    signals: Arc<SignalSlabs>,
    event: Event,
    health: Arc<Health>,
    context: Arc<Context>,
}

// SAFETY: the pointers are into buffers that the value owns, and are valid on every thread.
unsafe impl Send for Hardware {}
// SAFETY: shared words are atomic. Packet bodies, arguments and scratch registers are written only
// through unsafe functions or raw pointers, whose callers hold the queue's locks.
unsafe impl Sync for Hardware {}

/// Pinned host memory, and the host's pointer to it.
fn host_buffer(gpu: &Arc<Gpu>, size: usize) -> Result<(Buffer, NonNull<u8>)> {
    let buffer = Buffer::new(gpu, Memory::Host, size)?;
    let start = buffer.host().expect("host memory is mapped for the host");
    Ok((buffer, start))
}

/// Sleeps on `event`, for a helper thread that cannot report an error. If the driver refuses the
/// wait, the thread polls instead. Returns whether the event was set.
fn sleep_or_poll(event: &Event, longest: Duration) -> bool {
    event.wait(longest).unwrap_or_else(|_| {
        std::thread::sleep(Duration::from_millis(10));
        false
    })
}

fn spin_briefly(done: impl Fn() -> bool) -> bool {
    (0..64).any(|_| {
        done() || {
            std::hint::spin_loop();
            false
        }
    })
}

impl Hardware {
    pub(crate) fn new(
        context: &Arc<Context>,
        gpu: &Arc<Gpu>,
        options: QueueOptions,
    ) -> Result<Self> {
        let health = context.health(gpu);
        health.check()?;
        let (ring, slots) = host_buffer(gpu, SLOTS as usize * size_of::<Packet>())?;
        let slots = slots.cast::<Packet>();
        for slot in 0..SLOTS as usize {
            // SAFETY: the slot is inside the ring, which nobody else has yet.
            unsafe { slots.add(slot).cast().write(Packet::EMPTY_HEADER) };
        }
        let arguments = KernargMemory::new(gpu, options.arguments_on_device)?;
        let event = context.new_signal_event()?;
        let scratch_handler = Arc::new(ScratchHandler::new(context, gpu, options.cooperative)?);

        let (page, start) = host_buffer(gpu, PAGE_SIZE)?;
        // SAFETY: the page is fresh, and `queue` owns it for as long as `control` is used.
        let control = unsafe { ControlPage::new(start, gpu, &ring, scratch_handler.event()) };
        let setup = ControlPage::setup(ring, page, health.error_event.clone());
        let queue = context.start_queue(health, || {
            // SAFETY: the offsets are those of the control page, and the ring holds no packet.
            let queue = unsafe { ComputeQueue::new(gpu, setup, options.priority) }?;
            if options.cooperative {
                queue.make_cooperative()?;
            }
            health.watch(WatchedQueue {
                page: control,
                stopper: queue.stopper().clone(),
                scratch_handler: scratch_handler.clone(),
            });
            Ok(queue)
        })?;
        Ok(Self {
            queue,
            slots,
            slot_reuse: Mutex::new(()),
            control,
            arguments,
            scratch_handler,
            signals: SignalSlabs::new(gpu, context.gpus(), &event),
            event,
            health: health.clone(),
            context: context.clone(),
        })
    }

    pub(crate) fn descriptor_address(&self) -> u64 {
        self.control.address().0
    }

    /// Writes all but the packet's first word.
    ///
    /// # Safety
    ///
    /// The command processor is done with the slot, and no other thread reads or writes it.
    #[inline]
    pub(crate) unsafe fn write_body(&self, slot: usize, packet: &Packet) {
        let words = self.slot(slot).cast::<u64>();
        for (index, &word) in packet.0.iter().enumerate().skip(1) {
            // SAFETY: the word is inside the slot, which the caller has to itself.
            unsafe { words.add(index).write(word) };
        }
    }

    #[inline]
    pub(crate) fn header(&self, slot: usize) -> &AtomicU64 {
        // SAFETY: the slot is aligned and lives with `self`, and we only use its header atomically.
        unsafe { self.slot(slot).cast().as_ref() }
    }

    pub(crate) fn lock_slot_reuse(&self) -> MutexGuard<'_, ()> {
        self.slot_reuse.lock()
    }

    /// The body of packet number `index`. Its header, which the GPU may be changing, reads as zero.
    ///
    /// # Safety
    ///
    /// No thread writes the packet's slot meanwhile.
    pub(crate) unsafe fn packet(&self, index: u64) -> Packet {
        let words = self.slot((index % SLOTS) as usize).cast::<u64>();
        Packet(std::array::from_fn(|word| match word {
            0 => 0,
            // SAFETY: the word is inside the slot, which no thread is writing.
            _ => unsafe { words.add(word).read() },
        }))
    }

    /// Whether `packet` only invalidates caches. Its signal says nothing.
    pub(crate) fn is_invalidation(&self, packet: &Packet) -> bool {
        packet.completion() == Some(self.control.ignored_signal())
    }

    /// The value of the signal that `packet` completes.
    ///
    /// # Safety
    ///
    /// The packet is from this ring.
    pub(crate) unsafe fn completion_of(&self, packet: &Packet) -> Option<&AtomicI64> {
        let signal =
            std::ptr::with_exposed_provenance::<AmdSignal>(packet.completion()?.0 as usize);
        // SAFETY: the ring names only this queue's signals, whose memory lasts as long as it does.
        Some(unsafe { &(*signal).value })
    }

    /// Takes the queue off the GPU, which ends its waves.
    pub(crate) fn stop(&self) {
        self.queue.stopper().stop();
    }

    /// As [`stop`](Self::stop), and frees its scratch memory, which no firmware now knows of.
    pub(crate) fn stop_and_free_scratch(&self) {
        self.stop();
        self.scratch_handler.reset(|| ());
    }

    /// Runs `start`, which [restarts](Self::restart) the queue, unless the GPU has failed. The caller holds
    /// no lock of the queue's.
    pub(crate) fn while_healthy(&self, start: impl FnOnce() -> Result<()>) -> Result<()> {
        self.context.start_queue(&self.health, start)
    }

    /// Puts the queue back on the GPU, empty.
    ///
    /// # Safety
    ///
    /// The queue is stopped, and nobody submits to it meanwhile. The next packet is number 0.
    pub(crate) unsafe fn restart(&self) -> Result<()> {
        for slot in 0..SLOTS as usize {
            // Relaxed: the driver's call publishes this.
            (self.header(slot)).store(Packet::EMPTY_HEADER, Ordering::Relaxed);
        }
        // SAFETY: the queue is stopped, nobody submits to it, and `reset` holds the scratch
        // handler's lock.
        let rewind = || unsafe { self.control.rewind(self.queue.gpu().chip()) };
        self.scratch_handler.reset(rewind);
        // SAFETY: the ring holds no packet, and its indices say so.
        Ok(unsafe { self.queue.restart() }?)
    }

    #[inline]
    fn slot(&self, slot: usize) -> NonNull<Packet> {
        // SAFETY: the remainder keeps it inside the ring.
        unsafe { self.slots.add(slot % SLOTS as usize) }
    }

    #[inline]
    pub(crate) fn write_index(&self) -> &AtomicU64 {
        self.control.write_index()
    }

    pub(crate) fn read_index(&self) -> &AtomicU64 {
        self.control.read_index()
    }

    #[inline]
    pub(crate) fn ring_doorbell(&self, last_packet: u64) {
        self.queue.doorbell().ring(last_packet);
    }

    #[inline]
    pub(crate) fn kernarg(&self, offset: usize) -> NonNull<u8> {
        // SAFETY: the remainder keeps it inside the buffer.
        unsafe { self.arguments.start.add(offset % KERNARG_BYTES as usize) }
    }

    /// Returns once the GPU can see this thread's writes of arguments.
    #[inline(always)]
    pub(crate) fn flush_kernarg(&self) {
        self.arguments.flush();
    }

    #[inline(always)]
    pub(crate) fn owed(&self) -> &Owed {
        &self.health.owed
    }

    pub(crate) fn flush_host_stores(&self) {
        self.health.flush_host_stores();
    }

    pub(crate) fn set_compute_units(&self, mask: &[u32]) -> Result<()> {
        Ok(self.queue.set_compute_units(mask)?)
    }

    /// Fetches, for writing, the slot two after `header`'s and the two lines in which most kernels'
    /// arguments lie. At the end of a ring it misses, which does no harm.
    #[inline(always)]
    pub(crate) fn prefetch(&self, header: &AtomicU64, kernarg: *const u8) {
        // SAFETY: a prefetch changes nothing, and cannot fault.
        unsafe {
            std::arch::asm!(
                "prefetchw [{slot} + 128]",
                "prefetchw [{kernarg}]",
                "prefetchw [{kernarg} + 64]",
                slot = in(reg) header.as_ptr(),
                kernarg = in(reg) kernarg,
                options(nostack, readonly, preserves_flags),
            );
        }
    }

    /// The packet that takes the caches from the code version `seen` to at least `wanted`, and the version
    /// that it reaches. With no `place` for a new command, it invalidates all addresses.
    ///
    /// # Safety
    ///
    /// The last packet that was made with `place` has finished, and no other thread calls this.
    pub(crate) unsafe fn invalidate_code(
        &self,
        seen: u64,
        wanted: u64,
        place: Option<usize>,
    ) -> (Packet, u64) {
        let (range, version) = self.health.code_uploads.lock().since(seen, wanted);
        let chip = self.queue.gpu().chip();
        let packet = match place.zip(range) {
            // SAFETY: the caller's promise is the same.
            Some((place, range)) => unsafe { self.control.invalidate_range(chip, place, range) },
            None => self.control.invalidate_all(chip),
        };
        (packet, version)
    }

    pub(crate) fn new_signal(&self, interrupts: bool) -> Result<SignalMemory> {
        self.signals.take(interrupts)
    }

    /// Gets scratch memory ready for a later dispatch. Returns the bytes for each wave if the queue
    /// keeps them, and `None` if they are lent until [`end_loans`](Self::end_loans).
    pub(crate) fn provide_scratch(&self, demand: &ScratchDemand) -> Result<Option<u64>> {
        self.scratch_handler.provide(demand, self.control)
    }

    pub(crate) fn installed_scratch(&self) -> Option<InstalledScratch> {
        self.scratch_handler.installed()
    }

    pub(crate) fn surplus_scratch(&self) -> u64 {
        self.scratch_handler.surplus()
    }

    pub(crate) fn is_surplus_in_the_way(&self, demand: &ScratchDemand) -> bool {
        self.scratch_handler.is_surplus_in_the_way(demand)
    }

    pub(crate) fn end_loans(&self) {
        self.scratch_handler.end_loans();
    }

    pub(crate) fn release_unused_scratch(&self) {
        self.scratch_handler.release_unused();
    }

    pub(crate) fn set_kept_scratch_limit(&self, bytes: u64) {
        self.scratch_handler.set_kept_limit(bytes);
    }

    #[inline]
    pub(crate) fn is_healthy(&self) -> bool {
        self.health.status.is_healthy()
    }

    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        self.health.check()
    }

    pub(crate) fn fail(&self, what: &'static str) {
        self.context.fail(self.queue.gpu(), Fault::Queue(what));
    }

    pub(crate) fn poll_faults(&self) -> Result<()> {
        self.context.poll_gpu(&self.health)
    }

    #[inline]
    pub(crate) fn recoveries(&self) -> u64 {
        self.health.recoveries()
    }

    #[inline]
    pub(crate) fn check_since(&self, recoveries: u64) -> Result<()> {
        self.health.check_since(recoveries)
    }

    /// Whether `done` came to hold within a short spin.
    pub(crate) fn spin_until(&self, done: impl Fn() -> bool) -> bool {
        let spin = || spin_briefly(&done);
        if spin() {
            return true;
        }
        let start = Instant::now();
        while !spin() {
            match start.elapsed() {
                waited if waited > SPIN_TIME => return false,
                waited if waited > YIELD_AFTER => std::thread::yield_now(),
                _ => {}
            }
        }
        true
    }

    /// Spins until `done` holds or the GPU faults.
    pub(crate) fn spin(&self, done: impl Fn() -> bool, yields: bool) -> Result<()> {
        while !spin_briefly(&done) {
            self.poll_faults()?;
            if yields {
                std::thread::yield_now();
            }
        }
        Ok(())
    }

    /// Sleeps for a moment, in a wait that began at `start`.
    pub(crate) fn nap(&self, start: Instant) -> Result<()> {
        std::thread::sleep(nap::length(start.elapsed()));
        self.poll_faults()
    }

    /// Ends a [`sleep`](Self::sleep) early. If that fails, it still ends when its time is up.
    pub(crate) fn wake(&self) {
        let _ = self.event.set();
    }

    /// Sleeps until a signal of this queue interrupts, a GPU faults, or a while has passed.
    pub(crate) fn sleep(&self) -> Result<()> {
        self.context.sleep(&self.health, &self.event)
    }
}

impl Drop for Hardware {
    fn drop(&mut self) {
        // First, so that no poll starts the thread again.
        self.health.unwatch(self.control);
        self.scratch_handler.stop();
    }
}
