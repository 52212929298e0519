//! What all queues of a process share: the driver's events, and whether a GPU has failed.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use kfd_ioctl::{Event, EventKind, EventPage, ForkSentinel, Gpu, Report};

use super::control_page::ControlPage;
use super::trap_page::{Trap, TrapPage};
use crate::sync::lock;
use crate::{Error, Fault, Result};

/// The values of the status word. A fork wipes it to zero.
const HEALTHY: u32 = 1;
const FAILED: u32 = 2;

/// How often callers that do not sleep ask the driver about faults.
const POLL_INTERVAL_MS: u64 = 20;
/// Bounds the cost of a fault or a completion whose interrupt was lost.
const LONGEST_SLEEP: Duration = Duration::from_millis(50);

/// A fault is noticed within 100 ms, even if both waits come one after the other.
const _: () = assert!(LONGEST_SLEEP.as_millis() + POLL_INTERVAL_MS as u128 <= 100);

/// The GPUs of a process, made ready for queues.
///
/// The driver reports faults for the whole process, so the first one fails all of them, for good.
pub struct Context {
    status: ForkSentinel,
    fault: OnceLock<Fault>,
    next_poll_ms: AtomicU64,
    gpus: Vec<Arc<Gpu>>,
    event_page: Arc<EventPage>,
    memory_fault: Event,
    reset: Event,
    queue_error: Arc<Event>,
    /// A queue can be stuck behind another one's error, so every waiter looks at all of them.
    queues: Mutex<Vec<ControlPage>>,
    trap_pages: Mutex<Vec<TrapPage>>,
}

impl Context {
    /// Sets up events and error reports for `first` and `others`, which share one driver. That is
    /// possible once in a process.
    pub fn new(first: &Arc<Gpu>, others: &[Arc<Gpu>]) -> Result<Arc<Self>> {
        first.kfd().report_queue_errors()?;
        let event_page = EventPage::new(first, others)?;
        Ok(Arc::new(Self {
            status: ForkSentinel::new(HEALTHY)?,
            fault: OnceLock::new(),
            next_poll_ms: AtomicU64::new(0),
            gpus: [std::slice::from_ref(first), others].concat(),
            memory_fault: Event::new(&event_page, EventKind::MemoryFault)?,
            reset: Event::new(&event_page, EventKind::Reset)?,
            queue_error: Arc::new(Event::new(&event_page, EventKind::Latch)?),
            event_page,
            queues: Mutex::default(),
            trap_pages: Mutex::default(),
        }))
    }

    /// All its GPUs.
    pub fn gpus(&self) -> &[Arc<Gpu>] {
        &self.gpus
    }

    /// Makes `code` the trap handler of `gpu`, so that a wave's trap or exception becomes a
    /// [`Fault`]. Without one, a trap is stepped over and an exception hangs its queue.
    ///
    /// # Safety
    ///
    /// `code` is a position-independent handler for the GPU, which takes a `TrapReport`.
    pub unsafe fn set_trap_handler(&self, gpu: &Arc<Gpu>, code: &[u8]) -> Result<()> {
        self.check()?;
        // SAFETY: the caller vouches for the code. The page lives as long as this context, which
        // every queue keeps alive.
        let page = unsafe { TrapPage::install(gpu, code, &self.queue_error) }?;
        lock(&self.trap_pages).push(page);
        Ok(())
    }

    /// Fails if a fault was already noticed, or this is a forked child. It is one load.
    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.is_healthy() {
            Ok(())
        } else {
            Err(self.failure())
        }
    }

    #[inline]
    pub(super) fn is_healthy(&self) -> bool {
        self.status() == HEALTHY
    }

    #[inline]
    fn status(&self) -> u32 {
        // Relaxed: `fault` synchronises its own contents.
        self.status.word().load(Ordering::Relaxed)
    }

    #[cold]
    fn failure(&self) -> Error {
        match self.status() {
            FAILED => Error::Fault(*self.fault.wait()),
            _ => Error::Forked,
        }
    }

    /// Whether this process is a fork of the one that made the context.
    pub fn is_forked(&self) -> bool {
        matches!(self.check(), Err(Error::Forked))
    }

    /// As [`check`](Self::check), but also asks the driver, if nobody has in the last 20 ms.
    pub fn poll(&self) -> Result<()> {
        self.check()?;
        let now = coarse_milliseconds();
        // Relaxed: this only paces the calls, and one too many does no harm.
        if now < self.next_poll_ms.load(Ordering::Relaxed) {
            return Ok(());
        }
        let next = now + POLL_INTERVAL_MS;
        self.next_poll_ms.store(next, Ordering::Relaxed);
        self.examine(Event::wait_any(
            [&self.memory_fault, &self.reset],
            Duration::ZERO,
        )?)
    }

    pub(super) fn sleep(&self, signal: &Event) -> Result<()> {
        self.check()?;
        let events = [signal, &self.memory_fault, &self.reset, &self.queue_error];
        self.examine(Event::wait_any(events, LONGEST_SLEEP)?)?;
        // An older driver's reset cannot be told from a signal, except by asking for faults alone.
        self.poll()
    }

    fn examine(&self, report: Option<Report>) -> Result<()> {
        let trap = lock(&self.trap_pages).iter().find_map(TrapPage::trap);
        // A page fault traps its wave too, but only the driver knows the address.
        let report = match (report, trap) {
            (None, Some(trap)) if trap.is_page_fault() => {
                Event::wait_any([&self.memory_fault], LONGEST_SLEEP)?
            }
            _ => report,
        };
        let fault = match report {
            Some(Report::MemoryFault(fault)) => Some(Fault::Memory {
                gpu_id: fault.gpu_id,
                page: fault.va,
                read_only: fault.read_only != 0,
                no_execute: fault.no_execute != 0,
            }),
            Some(Report::Reset(reset)) => Some(Fault::Reset {
                gpu_id: reset.gpu_id,
            }),
            _ => (trap.map(Trap::fault))
                .or_else(|| lock(&self.queues).iter().find_map(ControlPage::fault)),
        };
        fault.map_or(Ok(()), |fault| Err(self.fail(fault)))
    }

    /// Records a fault, unless one came first, and returns the error that all calls now give.
    pub(super) fn fail(&self, fault: Fault) -> Error {
        let first = *self.fault.get_or_init(|| fault);
        // Relaxed: see `status`.
        self.status.word().store(FAILED, Ordering::Relaxed);
        Error::Fault(first)
    }

    pub(super) fn new_signal_event(&self) -> Result<Event> {
        Ok(Event::new(&self.event_page, EventKind::Signal)?)
    }

    pub(super) fn error_event(&self) -> &Arc<Event> {
        &self.queue_error
    }

    pub(super) fn watch(&self, queue: ControlPage) {
        lock(&self.queues).push(queue);
    }

    pub(super) fn unwatch(&self, queue: ControlPage) {
        lock(&self.queues).retain(|other| *other != queue);
    }
}

/// The kernel's tick-based clock, which is read without a system call on every machine.
fn coarse_milliseconds() -> u64 {
    let mut now = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `now` is valid for the write.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_COARSE, &raw mut now) };
    now.tv_sec.cast_unsigned() * 1000 + now.tv_nsec.cast_unsigned() / 1_000_000
}
