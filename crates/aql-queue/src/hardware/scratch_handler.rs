//! Gives a queue scratch memory when its firmware asks for it.
//!
//! The firmware works from its own copy of the scratch registers, and running waves from theirs.
//! The one moment at which they can change is a stall: a dispatch needs more than the queue has,
//! all before it have finished, and the firmware waits on the queue's inactive signal. That moment
//! may come long after the launch, so a thread answers it. The memory itself is allocated by the
//! launch, which is the only place that could report a failure.
//!
//! As in ROCm there are two kinds. *Kept* memory has room for every wave of the GPU, and stays with
//! the queue. What would be too large for that is *lent*: it is sized for the grid, and the firmware
//! hands it back after each dispatch. Kept memory of great size is *surplus*: it is taken only if it is
//! free, and an idle queue gives it up in a shortage.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use kfd_ioctl::{Buffer, Event, Gpu};
use parking_lot::Mutex;

use super::Context;
use super::control_page::{ControlPage, ScratchRequest};
use super::scratch::{self, ScratchRegisters};
use crate::scratch_demand::ScratchDemand;
use crate::{Error, Fault, InstalledScratch, Result, join_helper, spawn_helper};

/// Every stall interrupts, so this only bounds the cost of a lost interrupt.
const LONGEST_SLEEP: Duration = Duration::from_secs(5);
/// How long memory for loans stays unused, so that a loop of launches and waits allocates only once.
const LOAN_LINGERS: Duration = Duration::from_secs(1);
/// How long a queue makes do after a shortage. Each new try makes the allocator give up its idle memory.
const SHORTAGE_LASTS: Duration = Duration::from_secs(1);
/// How often one packet's request is answered again, as after a preemption or for each XCC, before the
/// firmware is taken to want something else.
const MOST_REPEATS: u32 = 64;

/// The thread starts with the queue's first kernel that uses scratch memory, or once the firmware is
/// seen to stall with a code of its own. It sleeps between stalls.
pub(super) struct ScratchHandler {
    shared: Arc<Shared>,
    thread: Mutex<Option<JoinHandle<()>>>,
    /// The most bytes that are kept. Relaxed: the value stands alone.
    kept_limit: AtomicU64,
    /// Whether its grids cannot do with fewer waves than they have.
    is_cooperative: bool,
}

struct Shared {
    /// The event of the queue's inactive signal.
    event: Event,
    context: Arc<Context>,
    gpu: Arc<Gpu>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The kept memory, and its bytes for each wave.
    kept: Option<(Arc<Buffer>, u32)>,
    /// Enough for each submitted dispatch that needs more than that.
    for_loans: Option<Arc<Buffer>>,
    /// Since when no submitted dispatch needs `for_loans`.
    unused_since: Option<Instant>,
    /// What the firmware has now, which may since have been replaced above, and its bytes for each wave.
    installed: Option<(Arc<Buffer>, u32)>,
    /// Whether that is a loan.
    is_lent: bool,
    /// The read index at the latest repeated request, and how many have come there.
    repeats: (u64, u32),
    /// When the driver last refused memory.
    refused_at: Option<Instant>,
    is_stopping: bool,
}

impl ScratchHandler {
    pub(super) fn new(
        context: &Arc<Context>,
        gpu: &Arc<Gpu>,
        is_cooperative: bool,
    ) -> Result<Self> {
        let shared = Arc::new(Shared {
            event: context.new_signal_event()?,
            context: context.clone(),
            gpu: gpu.clone(),
            state: Mutex::default(),
        });
        Ok(Self {
            shared,
            thread: Mutex::default(),
            kept_limit: AtomicU64::new(scratch::default_kept_limit(gpu)),
            is_cooperative,
        })
    }

    pub(super) fn event(&self) -> &Event {
        &self.shared.event
    }

    pub(super) fn set_kept_limit(&self, bytes: u64) {
        self.kept_limit.store(bytes, Ordering::Relaxed);
    }

    /// Gets memory ready for the stall of a dispatch. Returns its bytes for each wave if the queue
    /// keeps it, and `None` if it will be lent. One thread at a time may call this.
    pub(super) fn provide(
        &self,
        demand: &ScratchDemand,
        control: ControlPage,
    ) -> Result<Option<u64>> {
        let gpu = &self.shared.gpu;
        let per_wave = scratch::wave_size(gpu, demand.per_wave)?;
        self.start(control).map_err(Error::Thread)?;
        let refused_at = self.shared.state.lock().refused_at;
        let is_short = refused_at.is_some_and(|it| it.elapsed() < SHORTAGE_LASTS);
        // Queues would otherwise take surplus from each other in turn.
        let may_take = |bytes| {
            bytes <= scratch::most_kept_for_good(gpu)
                || gpu.available_memory().is_ok_and(|free| free >= bytes)
        };
        if let Some(bytes) = self
            .bytes_to_keep(per_wave)
            .filter(|&it| !is_short && may_take(it))
        {
            match self.allocate(bytes) {
                Ok(buffer) => {
                    let _replaced = self.shared.state.lock().kept.replace((buffer, per_wave));
                    return Ok(Some(per_wave.into()));
                }
                Err(error) if error.is_out_of_memory() => {}
                Err(error) => return Err(error.into()),
            }
        }
        self.prepare_loan(demand, is_short).map(|()| None)
    }

    fn bytes_to_keep(&self, per_wave: u32) -> Option<u64> {
        let limit = self.kept_limit.load(Ordering::Relaxed);
        scratch::bytes_for_all_slots(&self.shared.gpu, per_wave).filter(|&it| it <= limit)
    }

    /// The kept memory, if that is what the firmware has.
    pub(super) fn installed(&self) -> Option<InstalledScratch> {
        let state = self.shared.state.lock();
        let ((kept, per_wave), (installed, _)) =
            state.kept.as_ref().zip(state.installed.as_ref())?;
        let registers = ScratchRegisters::of(&self.shared.gpu, kept, *per_wave);
        Arc::ptr_eq(kept, installed).then_some(InstalledScratch {
            per_wave: *per_wave,
            ring_size: registers.ring_size,
            descriptor: registers.descriptor,
            address: registers.address,
        })
    }

    /// The bytes of the kept memory if that is surplus, and otherwise 0.
    pub(super) fn surplus(&self) -> u64 {
        let state = self.shared.state.lock();
        let bytes = state.kept.as_ref().map_or(0, |it| it.0.size() as u64);
        match bytes > scratch::most_kept_for_good(&self.shared.gpu) {
            true => bytes,
            false => 0,
        }
    }

    /// Whether a dispatch that needs more than is kept would fare better if the surplus were freed first.
    pub(super) fn is_surplus_in_the_way(&self, demand: &ScratchDemand) -> bool {
        let (gpu, surplus) = (&self.shared.gpu, self.surplus());
        if surplus == 0 {
            return false;
        }
        let (Ok(per_wave), Ok((_, loan)), Ok(free)) = (
            scratch::wave_size(gpu, demand.per_wave),
            scratch::bytes_for_dispatch(gpu, demand),
            gpu.available_memory(),
        ) else {
            return false;
        };
        match self.bytes_to_keep(per_wave) {
            Some(bytes) if bytes <= free + surplus => bytes > free,
            _ => {
                let state = self.shared.state.lock();
                loan > free.max(state.for_loans.as_ref().map_or(0, |it| it.size() as u64))
            }
        }
    }

    fn allocate(&self, bytes: u64) -> kfd_ioctl::Result<Arc<Buffer>> {
        scratch::allocate(&self.shared.gpu, bytes)
            .inspect_err(|_| self.shared.state.lock().refused_at = Some(Instant::now()))
    }

    /// If memory is short, the dispatch runs with fewer waves at once, as in ROCm.
    fn prepare_loan(&self, demand: &ScratchDemand, is_short: bool) -> Result<()> {
        let Shared { gpu, state, .. } = &*self.shared;
        let (least, mut bytes) = scratch::bytes_for_dispatch(gpu, demand)?;
        let least = if self.is_cooperative { bytes } else { least };
        loop {
            let mut before = state.lock();
            let enough = if is_short { least } else { bytes };
            if (before.for_loans.as_ref()).is_some_and(|it| it.size() as u64 >= enough) {
                before.unused_since = None;
                return Ok(());
            }
            // A shortage takes the lock, to free what is unused.
            drop(before);
            match self.allocate(bytes) {
                Ok(buffer) => {
                    let mut after = state.lock();
                    (after.for_loans, after.unused_since) = (Some(buffer), None);
                    return Ok(());
                }
                Err(error) if error.is_out_of_memory() && bytes > least => {
                    bytes = (bytes / 2).max(least);
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// Notes that every dispatch that was to get a loan has finished.
    pub(super) fn end_loans(&self) {
        self.shared.state.lock().unused_since = Some(Instant::now());
    }

    /// Frees the memory for loans, if no dispatch needs it.
    pub(super) fn release_unused(&self) {
        self.shared.state.lock().release_unused(Duration::ZERO);
    }

    /// Starts the thread, unless it runs. This must not follow [`stop`](Self::stop).
    pub(super) fn start(&self, control: ControlPage) -> io::Result<()> {
        let mut thread = self.thread.lock();
        if thread.is_none() {
            let shared = self.shared.clone();
            *thread = Some(spawn_helper("hip-scratch", move || {
                while catch_unwind(AssertUnwindSafe(|| shared.answer(control))).is_err() {
                    let what = "a bug in barehip's thread for scratch memory";
                    shared.context.fail(&shared.gpu, Fault::Queue(what));
                    super::sleep_or_poll(&shared.event, LONGEST_SLEEP);
                }
            })?);
        }
        Ok(())
    }

    /// Runs `rewind` while no stall can be answered, and frees the stopped queue's scratch memory.
    pub(super) fn reset(&self, rewind: impl FnOnce()) {
        let mut state = self.shared.state.lock();
        rewind();
        *state = State::default();
    }

    /// Ends the thread, which must happen before the control page goes.
    pub(super) fn stop(&self) {
        let Some(thread) = self.thread.lock().take() else {
            return;
        };
        if self.shared.context.is_forked() {
            // The thread stayed with the parent.
            return std::mem::forget(thread);
        }
        self.shared.state.lock().is_stopping = true;
        // If this fails, the thread still ends when its sleep does.
        let _ = self.event().set();
        join_helper(thread);
    }
}

impl State {
    fn release_unused(&mut self, after: Duration) {
        if self
            .unused_since
            .take_if(|it| it.elapsed() >= after)
            .is_some()
        {
            self.for_loans = None;
        }
    }

    /// The memory that the firmware has, for a request that it repeats at `read_index`.
    fn memory_again(&mut self, read_index: u64) -> Option<((Arc<Buffer>, u32), bool)> {
        let (at, count) = self.repeats;
        self.repeats = (read_index, if at == read_index { count + 1 } else { 1 });
        let memory = self
            .installed
            .clone()
            .filter(|_| self.repeats.1 <= MOST_REPEATS)?;
        Some((memory, self.is_lent))
    }

    /// The memory for a stalled dispatch that needs `bytes` for each wave, and whether that is a loan.
    fn memory_for(&self, gpu: &Gpu, bytes: u64) -> Option<((Arc<Buffer>, u32), bool)> {
        let per_wave = scratch::wave_size(gpu, bytes).ok()?;
        match &self.kept {
            Some(kept) if kept.1 >= per_wave => Some((kept.clone(), false)),
            _ => Some(((self.for_loans.clone()?, per_wave), true)),
        }
    }
}

impl Shared {
    /// Answers stalls until it is told to stop.
    fn answer(&self, control: ControlPage) {
        loop {
            let mut state = self.state.lock();
            if state.is_stopping {
                return;
            }
            if self.gpu.kfd().reports_queue_errors() {
                control.dismiss_unknown_code();
            }
            let is_answered = self.answer_request(control, &mut state).is_some();
            state.release_unused(LOAN_LINGERS);
            let longest = (state.for_loans.as_ref()).map_or(LONGEST_SLEEP, |_| LOAN_LINGERS);
            drop(state);
            if !is_answered {
                let what = "a dispatch for which the firmware wants yet more scratch memory";
                self.context.fail(&self.gpu, Fault::Queue(what));
            }
            super::sleep_or_poll(&self.event, longest);
        }
    }

    fn answer_request(&self, control: ControlPage, state: &mut State) -> Option<()> {
        match control.scratch_request() {
            None => {}
            Some(ScratchRequest::TakeBack) => {
                // SAFETY: the firmware is stalled, and only this thread answers it.
                unsafe { control.end_loan(self.gpu.chip()) };
                (state.installed, state.is_lent) = (None, false);
            }
            Some(ScratchRequest::More { lanes }) => {
                let has = state.installed.as_ref().map_or(0, |it| u64::from(it.1));
                // SAFETY: the firmware is stalled.
                let need = unsafe { control.stalled_need(lanes) };
                // The request is a repeat if its dispatch has enough, or a loan was not handed back.
                let (memory, is_loan) = match need.filter(|&it| it > has && !state.is_lent) {
                    Some(bytes) => state.memory_for(&self.gpu, bytes),
                    // Relaxed: the inactive signal has published it.
                    None => state.memory_again(control.read_index().load(Ordering::Relaxed)),
                }?;
                let registers = ScratchRegisters::of(&self.gpu, &memory.0, memory.1);
                // SAFETY: the firmware is stalled, and only this thread answers it.
                unsafe { control.end_stall(&registers, is_loan) };
                // No wave is left that could use the old memory.
                (state.installed, state.is_lent) = (Some(memory), is_loan);
            }
        }
        Some(())
    }
}
