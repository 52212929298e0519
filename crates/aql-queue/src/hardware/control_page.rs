//! The page that holds a queue's `amd_queue_t`, its inactive signal and its error word.

use std::mem::offset_of;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU32, AtomicU64, Ordering};

use kfd_ioctl::{Buffer, Chip, Event, Gpu, GpuAddress, QueueSetup};

use super::scratch::ScratchRegisters;
use super::signal_memory::AmdSignal;
use super::{RANGE_COMMANDS, SLOTS};
use crate::packet::Packet;
use crate::{Exception, Fault};

/// `amd_queue_t`. The firmware finds it from the address of `read_index`.
#[repr(C, align(64))]
#[derive(Default)]
struct AmdQueue {
    kind: u32,
    features: u32,
    ring: u64,
    doorbell_signal: u64,
    slots: u32,
    _unused_28: [u32; 7],
    write_index: AtomicU64,
    lds_aperture_high: u32,
    scratch_aperture_high: u32,
    last_compute_unit: u32,
    last_wave: u32,
    _unused_80: [u32; 12],
    read_index: AtomicU64,
    read_index_offset: u32,
    scratch_ring_size: u32,
    scratch_descriptor: [u32; 4],
    scratch_address: u64,
    scratch_size: u64,
    scratch_bytes_per_lane: u32,
    properties: AtomicU32,
    /// The last packet that may use the scratch memory, for firmware that can give that back.
    scratch_max_use_index: u64,
    inactive_signal: u64,
    alt_scratch_max_use_index: u64,
}

/// The offsets in AMD's `amd_hsa_queue.h`.
const _: () = {
    assert!(size_of::<AmdQueue>() == 256);
    assert!(offset_of!(AmdQueue, slots) == 24 && offset_of!(AmdQueue, write_index) == 56);
    assert!(offset_of!(AmdQueue, last_wave) == 76 && offset_of!(AmdQueue, read_index) == 128);
    assert!(offset_of!(AmdQueue, scratch_descriptor) == 144);
    assert!(offset_of!(AmdQueue, scratch_address) == 160);
    assert!(offset_of!(AmdQueue, properties) == 180);
    assert!(offset_of!(AmdQueue, inactive_signal) == 192);
    assert!(offset_of!(AmdQueue, alt_scratch_max_use_index) == 200);
    assert!(offset_of!(Layout, inactive) == 2304 && size_of::<Layout>() <= kfd_ioctl::PAGE_SIZE);
};

const MULTI_PRODUCER: u32 = 0;
const FEATURE_KERNEL_DISPATCH: u32 = 1;
const PROPERTY_64_BIT_POINTERS: u32 = 1 << 1;
const PROPERTY_TIMESTAMPS: u32 = 1 << 3;
const PROPERTY_SCRATCH_ONCE: u32 = 1 << 4;
const PROPERTIES: u32 = PROPERTY_64_BIT_POINTERS | PROPERTY_TIMESTAMPS;
/// The inactive signal's bits that ask for scratch memory, for waves of 64 lanes and of 32, and the
/// one that hands it back.
const WANTS_SCRATCH_64: i64 = 1;
const WANTS_SCRATCH_32: i64 = 1 << 10;
const RETURNS_SCRATCH: i64 = 1 << 9;
const SCRATCH_REQUESTS: i64 = WANTS_SCRATCH_64 | WANTS_SCRATCH_32 | RETURNS_SCRATCH;
/// Its bits that ROCm knows as errors.
const ERRORS: i64 = 0xe000_01ee;

/// Why the firmware is stalled.
pub(super) enum ScratchRequest {
    /// A dispatch with waves of so many lanes needs more scratch memory than the queue has.
    More { lanes: u64 },
    /// The dispatch that scratch memory was lent to has finished.
    TakeBack,
}

/// Room for a PM4 command, which fills a cache line.
type Command = [u32; 16];

#[repr(C)]
struct Layout {
    queue: AmdQueue,
    /// The rest of `amd_queue_v2_t`, which such firmware writes.
    _scratch_last_used_indices: [[u64; 2]; 128],
    /// The firmware asks for scratch memory through this, and reports errors if the driver does
    /// not.
    inactive: AmdSignal,
    /// PM4 packets are only known to work with a signal. Nobody waits for this one.
    ignored: AmdSignal,
    invalidate_all: Command,
    invalidate_range: [Command; RANGE_COMMANDS],
    error_word: AtomicU64,
}

/// A view of the page, valid while its queue exists.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct ControlPage {
    page: NonNull<Layout>,
}

// SAFETY: the page is valid on every thread. What the GPU changes there is read atomically, and
// the other fields are written only by unsafe functions whose callers exclude other threads.
unsafe impl Send for ControlPage {}

impl ControlPage {
    /// Describes a queue that has no scratch memory yet.
    ///
    /// # Safety
    ///
    /// `start` is an unused page of host memory. It and `ring` outlive every use of the result.
    pub(super) unsafe fn new(
        start: NonNull<u8>,
        gpu: &Gpu,
        ring: &Buffer,
        inactive: &Event,
    ) -> Self {
        let (node, apertures) = (gpu.node(), gpu.apertures());
        let this = Self { page: start.cast() };
        let mut layout = Layout {
            queue: AmdQueue {
                kind: MULTI_PRODUCER,
                features: FEATURE_KERNEL_DISPATCH,
                ring: ring.address(),
                slots: SLOTS as u32,
                lds_aperture_high: (apertures.lds_base >> 32) as u32,
                scratch_aperture_high: (apertures.scratch_base >> 32) as u32,
                last_compute_unit: node.compute_units - 1,
                last_wave: node.waves_per_simd * node.simds_per_unit - 1,
                read_index_offset: offset_of!(AmdQueue, read_index) as u32,
                properties: AtomicU32::new(PROPERTIES),
                inactive_signal: this.address().0 + offset_of!(Layout, inactive) as u64,
                scratch_max_use_index: u64::MAX,
                alt_scratch_max_use_index: u64::MAX,
                ..AmdQueue::default()
            },
            _scratch_last_used_indices: [[0; 2]; _],
            inactive: AmdSignal::new(Some(inactive.into())),
            ignored: AmdSignal::new(None),
            invalidate_all: [0; _],
            invalidate_range: [[0; _]; _],
            error_word: AtomicU64::new(0),
        };
        let commands = gpu.chip().family.invalidate_caches;
        layout.invalidate_all[..commands.len()].copy_from_slice(commands);
        // SAFETY: the caller gives us the page, and no queue reads it yet.
        unsafe {
            this.page.write(layout);
            this.set_scratch(&ScratchRegisters::none(gpu.chip()));
        }
        this
    }

    pub(super) fn setup(ring: Buffer, control: Buffer, error_event: Arc<Event>) -> QueueSetup {
        QueueSetup {
            ring,
            control,
            write_index: offset_of!(Layout, queue.write_index),
            read_index: offset_of!(Layout, queue.read_index),
            error_word: offset_of!(Layout, error_word),
            error_event,
        }
    }

    pub(super) fn address(&self) -> GpuAddress {
        GpuAddress::of(self.page)
    }

    #[inline]
    pub(super) fn write_index(&self) -> &AtomicU64 {
        // SAFETY: the page is live, and this borrows only an atomic.
        unsafe { &(*self.page.as_ptr()).queue.write_index }
    }

    pub(super) fn read_index(&self) -> &AtomicU64 {
        // SAFETY: the page is live, and this borrows only an atomic.
        unsafe { &(*self.page.as_ptr()).queue.read_index }
    }

    pub(super) fn invalidate_all(&self, chip: &Chip) -> Packet {
        self.run_command(chip, offset_of!(Layout, invalidate_all))
    }

    /// Writes the command for `range` at `place`, and returns the packet that runs it.
    ///
    /// # Safety
    ///
    /// Neither the GPU nor another thread uses that place.
    pub(super) unsafe fn invalidate_range(
        &self,
        chip: &Chip,
        place: usize,
        range: Range<u64>,
    ) -> Packet {
        // ACQUIRE_MEM takes the size and then the base, in units of 256 bytes.
        let base = range.start >> 8;
        let words = [range.end.div_ceil(256) - base, base].map(|it| [it as u32, (it >> 32) as u32]);
        let page = self.page.as_ptr();
        // SAFETY: the page is live, and nobody changes this field.
        let mut command = unsafe { (*page).invalidate_all };
        command[2..6].copy_from_slice(words.as_flattened());
        // SAFETY: the page is live, and the caller has the place to itself.
        unsafe { (*page).invalidate_range[place] = command };
        self.run_command(
            chip,
            offset_of!(Layout, invalidate_range) + place * size_of::<Command>(),
        )
    }

    fn run_command(&self, chip: &Chip, offset: usize) -> Packet {
        Packet::run_pm4(
            self.address() + offset as u64,
            chip.family.invalidate_caches.len() as u32,
            self.ignored_signal(),
        )
    }

    /// The signal of the packets that invalidate.
    pub(super) fn ignored_signal(&self) -> GpuAddress {
        self.address() + offset_of!(Layout, ignored) as u64
    }

    /// Resets the page to that of a new queue.
    ///
    /// # Safety
    ///
    /// The queue is stopped, and no other thread submits to it or answers its stalls.
    pub(super) unsafe fn rewind(&self, chip: &Chip) {
        // Relaxed: the driver's call that starts the queue publishes these.
        for word in [self.write_index(), self.read_index(), self.error_word()] {
            word.store(0, Ordering::Relaxed);
        }
        self.inactive().store(0, Ordering::Relaxed);
        self.properties().store(PROPERTIES, Ordering::Relaxed);
        // SAFETY: the queue is stopped, and no other thread answers its stalls.
        unsafe { self.set_scratch(&ScratchRegisters::none(chip)) };
    }

    fn error_word(&self) -> &AtomicU64 {
        // SAFETY: the page is live, and this borrows only an atomic.
        unsafe { &(*self.page.as_ptr()).error_word }
    }

    fn inactive(&self) -> &AtomicI64 {
        // SAFETY: the page is live, and this borrows only an atomic.
        unsafe { &(*self.page.as_ptr()).inactive.value }
    }

    fn properties(&self) -> &AtomicU32 {
        // SAFETY: the page is live, and this borrows only an atomic.
        unsafe { &(*self.page.as_ptr()).queue.properties }
    }

    pub(super) fn scratch_request(&self) -> Option<ScratchRequest> {
        // Acquire: pairs with the firmware's store, after which it leaves the registers alone.
        match self.inactive().load(Ordering::Acquire) {
            code if code & ERRORS != 0 => None,
            code if code & WANTS_SCRATCH_32 != 0 => Some(ScratchRequest::More { lanes: 32 }),
            code if code & WANTS_SCRATCH_64 != 0 => Some(ScratchRequest::More { lanes: 64 }),
            code => (code & RETURNS_SCRATCH != 0).then_some(ScratchRequest::TakeBack),
        }
    }

    /// The scratch bytes for each wave of the dispatch that the firmware is stalled at. As in ROCm, that is
    /// the first from the read index on that uses any: the index may lag behind it, but never passes it.
    ///
    /// # Safety
    ///
    /// The queue is stalled for scratch memory.
    pub(super) unsafe fn stalled_need(&self, lanes: u64) -> Option<u64> {
        // SAFETY: the page is live, and nobody changes this field.
        let ring = unsafe { (*self.page.as_ptr()).queue.ring } as usize;
        let ring = std::ptr::with_exposed_provenance::<[AtomicU64; 8]>(ring);
        // Relaxed: the inactive signal has published it.
        let first = self.read_index().load(Ordering::Relaxed);
        // The firmware may have seen the packet's header before the write index covers it.
        let mut needs = (first..first + SLOTS).map(|index| {
            // SAFETY: the slot is inside the ring. The search ends at the stalled packet, and no
            // producer writes a slot between the read index and that.
            let words = unsafe { &*ring.add((index % SLOTS) as usize) };
            // Acquire: pairs with the producer's store of the header.
            let header = words[0].load(Ordering::Acquire);
            Packet::private_size(header, || words[3].load(Ordering::Relaxed)) * lanes
        });
        needs.find(|&need| need > 0)
    }

    /// Installs new scratch memory, and lets the firmware go on. It hands a loan back after one dispatch.
    ///
    /// # Safety
    ///
    /// The queue is stalled, and no other thread calls this.
    pub(super) unsafe fn end_stall(&self, registers: &ScratchRegisters, is_loan: bool) {
        // SAFETY: the queue is stalled, and only this thread answers it.
        unsafe { self.set_scratch(registers) };
        if is_loan {
            // Relaxed: the next store publishes it.
            (self.properties()).store(PROPERTIES | PROPERTY_SCRATCH_ONCE, Ordering::Relaxed);
        }
        // Release: pairs with the firmware's poll, after which it reads the registers.
        self.inactive().store(0, Ordering::Release);
    }

    /// Leaves the queue without scratch memory, and lets the firmware go on.
    ///
    /// # Safety
    ///
    /// The firmware has handed a loan back, and no other thread calls this.
    pub(super) unsafe fn end_loan(&self, chip: &Chip) {
        // SAFETY: the queue is stalled, and only this thread answers it.
        unsafe { self.end_stall(&ScratchRegisters::none(chip), false) };
        // Release: pairs with the firmware's poll, which here is of this bit.
        self.properties().store(PROPERTIES, Ordering::Release);
    }

    /// # Safety
    ///
    /// The queue is stalled or does not run, and no other thread calls this.
    unsafe fn set_scratch(&self, registers: &ScratchRegisters) {
        let page = self.page.as_ptr();
        // SAFETY: the page is live, and nobody else uses these fields now.
        unsafe {
            (*page).queue.scratch_ring_size = registers.ring_size;
            (*page).queue.scratch_descriptor = registers.descriptor;
            (*page).queue.scratch_address = registers.address;
            (*page).queue.scratch_size = registers.descriptor[2].into();
            (*page).queue.scratch_bytes_per_lane = registers.bytes_per_lane;
        }
    }

    /// Clears a code of the firmware's that is neither a request nor a known error. As in ROCm, that is
    /// right where the driver reports the queue's errors. Returns whether there was one.
    pub(super) fn dismiss_unknown_code(&self) -> bool {
        let is_unknown = |code| code != 0 && code & (SCRATCH_REQUESTS | ERRORS) == 0;
        // Relaxed: nothing goes with the answer.
        let cleared =
            (self.inactive()).fetch_update(Ordering::Relaxed, Ordering::Relaxed, |code| {
                is_unknown(code).then_some(0)
            });
        cleared.is_ok()
    }

    /// The error that the driver or the firmware has reported here, if any.
    pub(super) fn fault(&self, driver_reports_errors: bool) -> Option<Fault> {
        let fatal = match driver_reports_errors {
            true => ERRORS,
            false => !SCRATCH_REQUESTS,
        };
        // Relaxed: each word is the whole report.
        let errors = self.error_word().load(Ordering::Relaxed);
        let inactive = self.inactive().load(Ordering::Relaxed) & fatal;
        let has = |code: u32| errors & 1 << (code - 1) != 0;
        let what = match () {
            () if errors == 0 && inactive == 0 => return None,
            () if has(4) => return Some(Fault::Wave(Exception::IllegalInstruction)),
            () if has(5) || has(6) => return Some(Fault::Wave(Exception::Violation)),
            () if has(1) => return Some(Fault::Wave(Exception::Abort)),
            () if has(2) => return Some(Fault::Wave(Exception::Trap(None))),
            () if has(3) => return Some(Fault::Wave(Exception::Arithmetic(0))),
            () if has(16) || inactive & 2 != 0 => "a dispatch with bad dimensions",
            () if has(17) || inactive & 4 != 0 => "a dispatch with too much LDS",
            () if has(18) || inactive & 8 != 0 => "a dispatch with a bad kernel address",
            () if has(20) || has(23) || inactive & 0x120 != 0 => "a packet that it does not know",
            () if has(21) || inactive & 64 != 0 => "a dispatch with too large a work-group",
            () if has(22) || inactive & 128 != 0 => "a dispatch that needs too many registers",
            () => "an error that it did not name",
        };
        Some(Fault::Queue(what))
    }
}
