//! What all queues of a process share: the driver's events, and the watch for faults.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use kfd_ioctl::{Event, EventKind, EventPage, Gpu, Report};
use nix::time::ClockId;
use parking_lot::Mutex;

use super::code_list::CodeList;
use super::health::{Health, Status};
use super::trap_page::Trap;
use crate::{Error, Failure, Fault, PageFaultCause, Result};

/// How often callers that do not sleep ask the driver about faults.
const POLL_INTERVAL_MS: u64 = 20;
/// Bounds the cost of a fault or a completion whose interrupt was lost.
pub(super) const LONGEST_SLEEP: Duration = Duration::from_millis(50);
/// How long after a wave's page fault the driver may take to give its address.
const ADDRESS_DELAY: Duration = Duration::from_secs(1);

/// `KFD_HW_EXCEPTION_ECC`
const RESET_FOR_ECC: u32 = 1;

/// A fault is noticed within 100 ms, even if both waits come one after the other.
const _: () = assert!(LONGEST_SLEEP.as_millis() + POLL_INTERVAL_MS as u128 <= 100);

/// Explains faults, and says which GPUs wait for which. GPUs are numbered as in [`Context::gpus`].
///
/// Any wait or query may call the handler, with the fault lock held. So the handler must not wait,
/// query or create a queue.
pub trait FaultHandler: Send + Sync {
    /// Returns the message for a fault, before any caller sees the error. `pc` is where a wave
    /// stopped.
    fn on_fault(&self, gpu: usize, fault: &Fault, pc: Option<u64>) -> String;

    /// Whether the work of `gpu` may never end without `failed`, whose fault was just recorded if
    /// `is_new`.
    fn depends(&self, gpu: usize, failed: usize, is_new: bool) -> bool;
}

/// The GPUs of a process, made ready for queues.
///
/// A fault fails its own GPU and those whose work depends on it. A reset fails all.
pub struct Context {
    /// Failed when every GPU is.
    status: Status,
    next_poll_ms: AtomicU64,
    gpus: Vec<Arc<Gpu>>,
    healths: Vec<Arc<Health>>,
    event_page: Arc<EventPage>,
    memory_fault: Mutex<Arc<Event>>,
    reset: Event,
    /// Held while a queue starts, and while any status changes, except by `close`.
    fault_lock: Mutex<()>,
    fault_handler: OnceLock<Box<dyn FaultHandler>>,
    code: CodeList,
}

impl Context {
    /// Sets up events and error reports for `first` and `others`, which share one driver. That is
    /// possible once in a process.
    pub fn new(first: &Arc<Gpu>, others: &[Arc<Gpu>]) -> Result<Arc<Self>> {
        Self::with_event_page(EventPage::new(first, others)?, first, others)
    }

    /// As [`new`](Self::new), with the page that the driver takes only once. A caller that keeps
    /// the page can try again after a failure.
    pub fn with_event_page(
        event_page: Arc<EventPage>,
        first: &Arc<Gpu>,
        others: &[Arc<Gpu>],
    ) -> Result<Arc<Self>> {
        let code = CodeList::new();
        // SAFETY: the list lives as long as the context, which every queue keeps alive.
        unsafe { first.kfd().enable_runtime(code.address()) }?;
        Self::assemble(event_page, code, first, others)
    }

    /// A second context in the same process, for other GPUs. Debuggers do not see its code.
    pub fn beside(&self, first: &Arc<Gpu>, others: &[Arc<Gpu>]) -> Result<Arc<Self>> {
        for gpu in [first].into_iter().chain(others) {
            self.event_page.share_with(gpu)?;
        }
        Self::assemble(self.event_page.clone(), CodeList::new(), first, others)
    }

    fn assemble(
        event_page: Arc<EventPage>,
        code: CodeList,
        first: &Arc<Gpu>,
        others: &[Arc<Gpu>],
    ) -> Result<Arc<Self>> {
        let gpus = [std::slice::from_ref(first), others].concat();
        let healths = gpus.iter().map(|gpu| Health::new(gpu, &event_page));
        Ok(Arc::new(Self {
            status: Status::new()?,
            next_poll_ms: AtomicU64::new(0),
            memory_fault: Mutex::new(Arc::new(Event::new(&event_page, EventKind::MemoryFault)?)),
            reset: Event::new(&event_page, EventKind::Reset)?,
            healths: healths.collect::<Result<_>>()?,
            gpus,
            event_page,
            fault_lock: Mutex::default(),
            fault_handler: OnceLock::new(),
            code,
        }))
    }

    /// All the context's GPUs.
    pub fn gpus(&self) -> &[Arc<Gpu>] {
        &self.gpus
    }

    /// The state of `gpu`.
    ///
    /// # Panics
    ///
    /// If that is not one of its GPUs.
    pub fn health(&self, gpu: &Arc<Gpu>) -> &Arc<Health> {
        &self.healths[self.number_of(gpu)]
    }

    fn number_of(&self, gpu: &Arc<Gpu>) -> usize {
        let found = self.gpus.iter().position(|own| Arc::ptr_eq(own, gpu));
        found.expect("the GPU is one of the context's")
    }

    /// Sets the fault handler. Later calls do nothing.
    pub fn set_fault_handler(&self, fault_handler: impl FaultHandler + 'static) {
        self.fault_handler.get_or_init(|| Box::new(fault_handler));
    }

    /// Shows debuggers that `elf` is loaded at this address.
    pub fn register_code_object(&self, load_address: u64, elf: Box<[u8]>) {
        self.code.add(load_address, elf);
    }

    /// Undoes [`register_code_object`](Self::register_code_object), if that was called.
    pub fn unregister_code_object(&self, load_address: u64) {
        self.code.remove(load_address);
    }

    /// Fails if every GPU is known to have failed, or this is a forked child. This costs one load.
    #[inline]
    pub fn check(&self) -> Result<()> {
        self.status.check()
    }

    /// Whether this process is a fork of the one that made the context.
    pub fn is_forked(&self) -> bool {
        matches!(self.check(), Err(Error::Forked))
    }

    /// As [`check`](Self::check), but also asks the driver, if nobody has in the last 20 ms.
    pub fn poll(&self) -> Result<()> {
        self.poll_status(&self.status)
    }

    /// As [`poll`](Self::poll), for one GPU.
    pub fn poll_gpu(&self, health: &Health) -> Result<()> {
        self.poll_status(&health.status)
    }

    #[inline]
    fn poll_status(&self, status: &Status) -> Result<()> {
        status.check()?;
        let now = coarse_milliseconds();
        // Relaxed: this only paces the calls, and one too many does no harm.
        if now < self.next_poll_ms.load(Ordering::Relaxed) {
            return Ok(());
        }
        let next = now + POLL_INTERVAL_MS;
        self.next_poll_ms.store(next, Ordering::Relaxed);
        self.ask_driver()?;
        status.check()
    }

    fn ask_driver(&self) -> Result<()> {
        let events = [&self.reset, &*self.memory_event()];
        self.check_for_faults(Event::wait_any(events, Duration::ZERO)?)
    }

    pub(super) fn sleep(&self, health: &Health, signal: &Event) -> Result<()> {
        health.check()?;
        let events = [
            signal,
            &self.reset,
            &self.memory_event(),
            &health.error_event,
        ];
        self.check_for_faults(Event::wait_any(events, LONGEST_SLEEP)?)?;
        // An older driver's reset cannot be told from a signal, except by asking for faults alone.
        self.poll_gpu(health)
    }

    fn memory_event(&self) -> Arc<Event> {
        self.memory_fault.lock().clone()
    }

    fn healthy(&self) -> impl Iterator<Item = (usize, &Arc<Health>)> {
        (self.healths.iter().enumerate()).filter(|(_, health)| health.status.is_healthy())
    }

    /// Records the faults that the driver, the trap handlers and the queues have reported.
    fn check_for_faults(&self, report: Option<Report>) -> Result<()> {
        report.map_or(Ok(()), |report| self.handle_report(report))?;
        for (gpu, health) in self.healthy() {
            let had_page_fault = health.trap().is_some_and(Trap::is_page_fault);
            if had_page_fault {
                self.await_address(health)?;
            }
            self.record_fault(gpu, || match health.trap() {
                // The page fault came just now, so the next check will wait for its address.
                Some(trap) if trap.is_page_fault() && !had_page_fault => None,
                Some(trap) => Some(trap.fault()),
                None => health.queue_fault(),
            });
        }
        // Work that was submitted since may wait for a GPU that failed before.
        (0..self.healths.len()).for_each(|gpu| self.propagate_fault(gpu, false));
        Ok(())
    }

    /// A page fault traps its wave too, but only the driver knows the address.
    #[cold]
    fn await_address(&self, health: &Health) -> Result<()> {
        let start = Instant::now();
        while health.status.is_healthy() && start.elapsed() < ADDRESS_DELAY {
            let report = Event::wait_any([&*self.memory_event()], LONGEST_SLEEP)?;
            report.map_or(Ok(()), |report| self.handle_report(report))?;
        }
        Ok(())
    }

    #[cold]
    fn handle_report(&self, report: Report) -> Result<()> {
        self.record_report(report);
        if matches!(report, Report::MemoryFault(_)) && self.status.is_healthy() {
            // The event cannot be cleared, and the other GPUs' threads must sleep again. One that
            // clears itself would lose a fault that comes just as a wait times out.
            let fresh = Arc::new(Event::new(&self.event_page, EventKind::MemoryFault)?);
            let spent = std::mem::replace(&mut *self.memory_fault.lock(), fresh);
            if let Some(latest) = Event::wait_any([&*spent], Duration::ZERO)? {
                self.record_report(latest);
            }
        }
        Ok(())
    }

    fn record_report(&self, report: Report) {
        for (gpu, health) in self.healths.iter().enumerate() {
            self.record_fault(gpu, || match report {
                Report::MemoryFault(it) if it.gpu_id != health.gpu.node().gpu_id => None,
                Report::MemoryFault(it) if it.error_type != 0 => Some(Fault::Corruption),
                Report::MemoryFault(it) => Some(Fault::Memory {
                    page: Some(it.va),
                    cause: match (it.read_only, it.no_execute) {
                        (0, 0) => PageFaultCause::NotMapped,
                        (0, _) => PageFaultCause::NotExecutable,
                        _ => PageFaultCause::ReadOnly,
                    },
                }),
                Report::Reset(it)
                    if (it.reset_cause, it.gpu_id) == (RESET_FOR_ECC, health.gpu.node().gpu_id) =>
                {
                    Some(Fault::Corruption)
                }
                _ => Some(Fault::Reset),
            });
        }
    }

    /// Runs `start`, which makes a queue and registers it with `health`, unless that GPU has
    /// failed.
    ///
    /// A queue that started while a fault was being recorded would run on. It could also get the
    /// doorbell of a stopped one, which a late launch still rings.
    pub(super) fn start_queue<T>(
        &self,
        health: &Health,
        start: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let _guard = self.fault_lock.lock();
        health.check()?;
        start()
    }

    /// Fails `gpu`, for a cause that only the host knows.
    pub(super) fn fail(&self, gpu: &Arc<Gpu>, fault: Fault) {
        self.record_fault(self.number_of(gpu), || Some(fault));
    }

    /// Records the fault that `find` gives. `find` runs under the fault lock, so that a fault from
    /// before a recovery is not taken for a new one.
    fn record_fault(&self, gpu: usize, find: impl FnOnce() -> Option<Fault>) {
        let guard = self.fault_lock.lock();
        let (health, Some(fault)) = (&self.healths[gpu], find()) else {
            return;
        };
        // The first fault is kept, unless it was recoverable and this one is not.
        let earlier = health.status.failure();
        if earlier
            .is_some_and(|earlier| earlier.fault.is_unrecoverable() || !fault.is_unrecoverable())
        {
            return;
        }
        // Callers free their memory once they have the error, so no kernel may go on.
        health.stop_queues();
        let text = match self.fault_handler.get() {
            Some(fault_handler) => fault_handler.on_fault(gpu, &fault, health.trap().map(Trap::pc)),
            None => fault.to_string(),
        };
        let failure = Some(Arc::new(Failure { fault, text }));
        health.status.set(failure.clone());
        if self.healthy().next().is_none() {
            self.status.set(failure);
        }
        drop(guard);
        // If this fails, sleepers still wake when their time is up.
        let _ = health.error_event.set();
        self.propagate_fault(gpu, true);
    }

    /// If the GPU `failed` has a fault, fails the GPUs that would wait for it for ever.
    fn propagate_fault(&self, failed: usize, is_new: bool) {
        let status = &self.healths[failed].status;
        let Some(fault_handler) = self.fault_handler.get().filter(|_| !status.is_healthy()) else {
            return;
        };
        for (gpu, _) in self.healthy() {
            self.record_fault(gpu, || {
                let failure = status.failure()?;
                // Every GPU is about to record the reset as its own fault.
                let is_shared = matches!(failure.fault, Fault::Reset);
                (!is_shared && fault_handler.depends(gpu, failed, is_new))
                    .then_some(Fault::Dependency(failure))
            });
        }
    }

    /// Makes a failed GPU usable again, if the driver allows that. `restart` must
    /// [restart](crate::Queue::restart) all of its queues, and make no wait or query.
    pub fn recover(&self, health: &Health, restart: impl FnOnce() -> Result<()>) -> Result<()> {
        if self.is_forked() {
            return Err(Error::Forked);
        }
        // A worse fault may have followed, and no other GPU may go on as if this one had finished.
        self.ask_driver()?;
        let _guard = self.fault_lock.lock();
        match health.status.failure() {
            None => return Ok(()),
            Some(failure) if failure.fault.is_unrecoverable() => return Err(Error::Fault(failure)),
            Some(_) => health.begin_recovery(),
        }
        restart()?;
        health.end_recovery();
        self.status.set(None);
        Ok(())
    }

    /// Stops every queue, whoever still holds it, and ends all waits with an error. Nobody may
    /// submit or recover from now on.
    ///
    /// This does not take `fault_lock`, under which a fault handler may drop the context's last
    /// user.
    pub fn close(&self) {
        self.healths.iter().for_each(|health| health.stop_queues());
        let failure = Some(Arc::new(Failure {
            fault: Fault::Queue("the end of its runtime"),
            text: "the runtime was dropped before this work finished; synchronize first".into(),
        }));
        for (_, health) in self.healthy() {
            health.status.set(failure.clone());
            // If this fails, sleepers still wake when their time is up.
            let _ = health.error_event.set();
        }
        self.status.set(failure);
    }

    pub(super) fn new_signal_event(&self) -> Result<Event> {
        Ok(Event::new(&self.event_page, EventKind::Signal)?)
    }
}

/// The kernel's tick-based clock, which is read without a system call on every machine.
pub fn coarse_milliseconds() -> u64 {
    let now = ClockId::CLOCK_MONOTONIC_COARSE.now();
    now.map_or(0, |now| {
        now.tv_sec().cast_unsigned() * 1000 + now.tv_nsec().cast_unsigned() / 1_000_000
    })
}
