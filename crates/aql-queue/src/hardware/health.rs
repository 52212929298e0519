//! Whether one GPU can be used, and where its faults show.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use kfd_ioctl::{Event, EventKind, EventPage, ForkSentinel, Gpu, HdpFlush, QueueStopper};
use parking_lot::Mutex;

use super::code_uploads::CodeUploads;
use super::control_page::ControlPage;
use super::scratch_handler::ScratchHandler;
use super::traces::Traces;
use super::trap_page::{Trap, TrapPage};
use crate::host_stores::Owed;
use crate::{Error, Failure, Fault, Result};

/// The values of the status word. A fork wipes it to zero.
const HEALTHY: u32 = 1;
const FAILED: u32 = 2;

/// One word that says that there was no fault and no fork.
pub(super) struct Status {
    word: ForkSentinel,
    failure: Mutex<Option<Arc<Failure>>>,
}

impl Status {
    pub(super) fn new() -> Result<Self> {
        Ok(Self {
            word: ForkSentinel::new(HEALTHY)?,
            failure: Mutex::default(),
        })
    }

    #[inline]
    fn word(&self) -> u32 {
        // Relaxed: `failure` synchronises its own contents, and so do queues.
        self.word.word().load(Ordering::Relaxed)
    }

    #[inline]
    pub(super) fn is_healthy(&self) -> bool {
        self.word() == HEALTHY
    }

    #[inline]
    pub(super) fn check(&self) -> Result<()> {
        match self.is_healthy() {
            true => Ok(()),
            false => self.error(),
        }
    }

    #[cold]
    fn error(&self) -> Result<()> {
        match self.word() {
            // A forked child may have inherited the lock from a thread that it does not have.
            0 => Err(Error::Forked),
            _ => self.failure().map_or(Ok(()), |it| Err(Error::Fault(it))),
        }
    }

    pub(super) fn failure(&self) -> Option<Arc<Failure>> {
        self.failure.lock().clone()
    }

    pub(super) fn set(&self, failure: Option<Arc<Failure>>) {
        let word = if failure.is_some() { FAILED } else { HEALTHY };
        *self.failure.lock() = failure;
        // Relaxed: see `word`.
        self.word.word().store(word, Ordering::Relaxed);
    }
}

pub(super) struct WatchedQueue {
    pub(super) page: ControlPage,
    pub(super) stopper: Arc<QueueStopper>,
    pub(super) scratch_handler: Arc<ScratchHandler>,
}

/// The state of one GPU of a [`Context`](super::Context).
pub struct Health {
    pub(super) status: Status,
    pub(super) gpu: Arc<Gpu>,
    /// Wakes the GPU's waiters at a trap or a queue's error. The cause itself is left in memory.
    pub(super) error_event: Arc<Event>,
    /// A queue can be stuck behind another one's error, so every waiter looks at all of them.
    queues: Mutex<Vec<WatchedQueue>>,
    trap_pages: Mutex<Vec<TrapPage>>,
    pub(super) code_uploads: Mutex<CodeUploads>,
    pub(super) traces: Mutex<Traces>,
    pub(super) owed: Owed,
    host_data_path: OnceLock<Option<HdpFlush>>,
    recoveries: AtomicU64,
    /// The failure that the latest recovery ended.
    recovered_from: Mutex<Option<Arc<Failure>>>,
}

impl Health {
    pub(super) fn new(gpu: &Arc<Gpu>, events: &Arc<EventPage>) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            status: Status::new()?,
            gpu: gpu.clone(),
            error_event: Arc::new(Event::new(events, EventKind::Signal)?),
            queues: Mutex::default(),
            trap_pages: Mutex::default(),
            code_uploads: Mutex::default(),
            traces: Mutex::default(),
            owed: Owed::new(),
            host_data_path: OnceLock::new(),
            recoveries: AtomicU64::new(0),
            recovered_from: Mutex::default(),
        }))
    }

    /// Fails if a fault of this GPU was already noticed, or this is a forked child. This costs one
    /// load.
    #[inline]
    pub fn check(&self) -> Result<()> {
        self.status.check()
    }

    /// Makes `code` the GPU's trap handler, so that a wave's trap or exception becomes a [`Fault`].
    /// Without one, a trap is stepped over and an exception hangs its queue.
    ///
    /// # Safety
    ///
    /// `code` is a position-independent handler for the GPU, which takes a `TrapReport`.
    pub unsafe fn set_trap_handler(&self, code: &[u8]) -> Result<()> {
        self.check()?;
        // SAFETY: `code` is a trap handler for this GPU. The page lives as long as `self`, which
        // every queue of the GPU keeps alive.
        let page = unsafe { TrapPage::install(&self.gpu, code, &self.error_event) }?;
        self.trap_pages.lock().push(page);
        Ok(())
    }

    /// Makes each queue flush before its next dispatch, if [stores are expected](crate::expect_stores_through_bar).
    pub fn owe_flush(&self) {
        self.owed.add_flush();
    }

    pub(super) fn flush_host_stores(&self) {
        let find = || (self.gpu.node().large_bar).then(|| HdpFlush::new(&self.gpu).ok())?;
        if let Some(path) = self.host_data_path.get_or_init(find) {
            path.start();
        }
    }

    /// Notes that code was written at `range`, and returns the [version](crate::Needs::code_version) for
    /// dispatches from now on. Queues then invalidate only those addresses. Note all of a GPU's uploads, or none.
    pub fn note_code_upload(&self, range: Range<u64>) -> u64 {
        self.code_uploads.lock().add(range)
    }

    pub(super) fn trap(&self) -> Option<Trap> {
        self.trap_pages.lock().iter().find_map(TrapPage::trap)
    }

    /// Counts a recovery. Call this before the recovery makes any marker look reached.
    pub(super) fn begin_recovery(&self) {
        *self.recovered_from.lock() = self.status.failure();
        // Release: pairs with the load in `recoveries`.
        self.recoveries.fetch_add(1, Ordering::Release);
    }

    /// Clears the fault. Call this only when no wave is left.
    pub(super) fn end_recovery(&self) {
        self.trap_pages.lock().iter().for_each(TrapPage::clear);
        self.traces.lock().clear();
        self.status.set(None);
    }

    #[inline]
    pub(super) fn recoveries(&self) -> u64 {
        // Acquire: pairs with the increment, and so finds `recovered_from` set.
        self.recoveries.load(Ordering::Acquire)
    }

    /// Fails if the GPU was recovered since a wait began with the count `recoveries`, because the
    /// recovery gave that wait's work up.
    #[inline]
    pub(super) fn check_since(&self, recoveries: u64) -> Result<()> {
        let ended = (self.recoveries() != recoveries).then(|| self.recovered_from.lock().clone());
        ended.flatten().map_or(Ok(()), |it| Err(Error::Fault(it)))
    }

    pub(super) fn queue_fault(&self) -> Option<Fault> {
        let by_driver = self.gpu.kfd().reports_queue_errors();
        let queues = self.queues.lock();
        for queue in queues.iter() {
            if by_driver && queue.page.dismiss_unknown_code() {
                // More will come, perhaps when nobody polls. If this fails, the next poll tries again.
                let _ = queue.scratch_handler.start(queue.page);
            }
        }
        queues.iter().find_map(|it| it.page.fault(by_driver))
    }

    pub(super) fn stop_queues(&self) {
        self.queues.lock().iter().for_each(|it| it.stopper.stop());
    }

    pub(super) fn watch(&self, queue: WatchedQueue) {
        self.queues.lock().push(queue);
    }

    pub(super) fn unwatch(&self, page: ControlPage) {
        self.queues.lock().retain(|it| it.page != page);
    }
}
