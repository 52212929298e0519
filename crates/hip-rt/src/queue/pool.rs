//! The few hardware queues that a device's streams share.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use aql_queue::{Queue, QueueOptions, SequenceNumber, WaitMode};

use super::assignment::{Assignments, MAX_HELD, MAX_MASKED};
use super::hardware_queue::{HardwareQueue, Purpose};
use super::order::NullStream;
use super::sync_point::SyncPoint;
use crate::base::{Agent, Mutex, Result, rank};

const PRIORITIES: usize = 3;

/// The numbers of the two queues that every pool has. No queue has 0, where new streams end.
pub(super) const PRIVATE: u16 = 1;
const COOPERATIVE: u16 = 2;

/// Set in the code version while every launch must take the slow path. No queue has seen such a
/// version, so the fast path's usual comparison fails, and it needs no test of its own.
const SLOW_PATH_ONLY: u64 = 1 << 63;

/// One device's hardware queues.
pub(crate) struct QueuePool {
    pub(crate) agent: Agent,
    pub(super) null_stream: NullStream,
    /// By number, from 1. They are filled in from the front as they are needed, and never go.
    table: Box<[OnceLock<Box<HardwareQueue>>]>,
    pub(super) assignments: Mutex<Assignments, { rank::ASSIGNMENTS }>,
    /// Counts uploads of code. A queue that has not seen the latest invalidates its instruction cache.
    code_version: AtomicU64,
    /// The wait mode of all queues. The lock also serialises queue creation.
    wait_mode: Mutex<WaitMode, { rank::DEVICE_SETUP }>,
    /// The most scratch memory that a queue keeps. Relaxed: it changes under the lock of `wait_mode`.
    kept_scratch: AtomicU64,
}

impl QueuePool {
    pub(crate) fn new(agent: &Agent) -> Self {
        let places =
            usize::from(COOPERATIVE) + PRIORITIES * (agent.settings.queues + MAX_HELD + MAX_MASKED);
        let places = places.min(SequenceNumber::QUEUE_NUMBERS - 1);
        let pool = Self {
            agent: agent.clone(),
            null_stream: NullStream::default(),
            table: (0..places).map(|_| OnceLock::new()).collect(),
            assignments: Mutex::default(),
            code_version: AtomicU64::new(0),
            wait_mode: Mutex::default(),
            kept_scratch: AtomicU64::new(first_kept_scratch(agent)),
        };
        pool.add_queue(Purpose::Private);
        pool.add_queue(Purpose::Cooperative);
        pool
    }

    /// Makes each queue invalidate `range` in the GPU's caches before its next dispatch.
    pub(crate) fn note_code_upload(&self, range: Range<u64>) {
        let version = self.agent.health.note_code_upload(range);
        let raise = |old: u64| Some(old.max(old & SLOW_PATH_ONLY | version));
        // Release: pairs with the load in `fast_path_code_version`, so that a queue which has seen
        // this version has invalidated after the upload.
        let _ = (self.code_version).fetch_update(Ordering::Release, Ordering::Relaxed, raise);
    }

    /// The code version for a dispatch that gives up if its queue has not seen that.
    #[inline(always)]
    pub(crate) fn fast_path_code_version(&self) -> u64 {
        // Acquire: pairs with the update in `note_code_upload`.
        self.code_version.load(Ordering::Acquire)
    }

    /// The code version for any other dispatch.
    #[inline]
    pub(crate) fn code_version(&self) -> u64 {
        self.fast_path_code_version() & !SLOW_PATH_ONLY
    }

    /// Turns the fast paths of launches and copies off, or on again.
    pub(crate) fn set_slow_path_only(&self, is_on: bool) {
        // Relaxed: work that races with the change may fall on either side of it.
        let version = &self.code_version;
        match is_on {
            true => version.fetch_or(SLOW_PATH_ONLY, Ordering::Relaxed),
            false => version.fetch_and(!SLOW_PATH_ONLY, Ordering::Relaxed),
        };
    }

    #[inline]
    pub(crate) fn is_slow_path_only(&self) -> bool {
        // Relaxed: see `set_slow_path_only`.
        self.code_version.load(Ordering::Relaxed) & SLOW_PATH_ONLY != 0
    }

    /// All work that the queues may still be doing.
    pub(crate) fn work_in_flight(&self) -> SyncPoint {
        SyncPoint::after(self.queues())
    }

    #[inline]
    pub(super) fn all(&self) -> impl Iterator<Item = &HardwareQueue> {
        self.table.iter().map_while(|it| Some(&**it.get()?))
    }

    pub(super) fn with_purpose(&self, purpose: Purpose) -> impl Iterator<Item = &HardwareQueue> {
        self.all().filter(move |it| it.purpose == purpose)
    }

    /// The queue that `sequence` is a point of. [`SequenceNumber::ZERO`] has none.
    #[inline]
    pub(crate) fn queue_with(&self, sequence: SequenceNumber) -> Option<&HardwareQueue> {
        let place = usize::from(sequence.queue_number()).wrapping_sub(1);
        Some(self.table.get(place)?.get()?)
    }

    /// The queue to which the driver gives the whole GPU.
    pub(crate) fn cooperative(&self) -> &HardwareQueue {
        let found = self.queue_with(SequenceNumber::start_of(COOPERATIVE));
        found.expect("a pool is made with its cooperative queue")
    }

    /// A new hardware queue, if there is room. The caller holds `assignments`, or has the pool to itself.
    pub(super) fn add_queue(&self, purpose: Purpose) -> Option<&HardwareQueue> {
        let place = self.all().count();
        let new = || HardwareQueue::new(place as u16 + 1, purpose);
        Some(self.table.get(place)?.get_or_init(new))
    }

    /// The `Queue` of `hardware_queue`, which is created if need be.
    #[inline]
    pub(crate) fn queue_of<'a>(&self, hardware_queue: &'a HardwareQueue) -> Result<&'a Arc<Queue>> {
        hardware_queue
            .queue()
            .map_or_else(|| self.create_queue(hardware_queue), Ok)
    }

    #[cold]
    fn create_queue<'a>(&self, hardware_queue: &'a HardwareQueue) -> Result<&'a Arc<Queue>> {
        // A forked child may have inherited the lock from a thread that it does not have.
        self.agent.check()?;
        let wait_mode = self.wait_mode.lock();
        if let Some(queue) = hardware_queue.queue() {
            return Ok(queue);
        }
        let (chip, wish) = (
            self.agent.gpu.chip(),
            self.agent.settings.arguments_on_device,
        );
        let options = QueueOptions {
            priority: hardware_queue.purpose.priority(),
            arguments_on_device: wish.unwrap_or(chip.family.arguments_on_device)
                && chip.flushes_arguments,
            cooperative: hardware_queue.purpose == Purpose::Cooperative,
        };
        let (context, gpu) = (&self.agent.context, &self.agent.gpu);
        let queue = Arc::new(Queue::numbered(
            context,
            gpu,
            options,
            hardware_queue.number,
        )?);
        queue.set_wait_mode(*wait_mode);
        queue.set_kept_scratch_limit(self.kept_scratch());
        Ok(hardware_queue.queue.get_or_init(|| queue))
    }

    pub(crate) fn kept_scratch(&self) -> u64 {
        self.kept_scratch.load(Ordering::Relaxed)
    }

    /// Sets the most scratch memory that a queue comes to keep. `None` stands for what it was at first.
    pub(crate) fn set_kept_scratch(&self, bytes: Option<u64>) -> Result<()> {
        // A forked child may have inherited the lock from a thread that it does not have.
        self.agent.check()?;
        let bytes = bytes.unwrap_or_else(|| first_kept_scratch(&self.agent));
        let _creating = self.wait_mode.lock();
        self.kept_scratch.store(bytes, Ordering::Relaxed);
        (self.queues()).for_each(|queue| queue.set_kept_scratch_limit(bytes));
        Ok(())
    }

    /// Sets how threads wait for the device from now on.
    pub(crate) fn set_wait_mode(&self, wait_mode: WaitMode) {
        // Nothing waits in a forked child, which may have inherited the lock.
        if !self.agent.context.is_forked() {
            let mut current = self.wait_mode.lock();
            *current = wait_mode;
            self.queues()
                .for_each(|queue| queue.set_wait_mode(wait_mode));
        }
    }

    pub(crate) fn queues(&self) -> impl Iterator<Item = &Arc<Queue>> {
        self.all()
            .filter_map(|hardware_queue| hardware_queue.queue())
    }

    /// Frees the scratch memory that finished kernels were lent. This takes no queue's lock.
    pub(crate) fn release_unused_scratch(&self) {
        self.queues().for_each(|it| it.release_unused_scratch());
    }

    /// Frees the scratch memory that idle queues keep only while memory is plentiful. This waits for no
    /// queue's lock.
    pub(crate) fn release_surplus_scratch(&self) {
        self.queues().for_each(|it| it.release_surplus_scratch());
    }

    /// The bytes that this would free now.
    pub(crate) fn idle_surplus_scratch(&self) -> u64 {
        let idle = |queue: &&Arc<Queue>| queue.surplus_scratch() > 0 && queue.progress().is_idle();
        self.queues()
            .filter(idle)
            .map(|it| it.surplus_scratch())
            .sum()
    }

    /// Waits until every host function that was submitted has returned.
    pub(crate) fn finish_host_work(&self) {
        self.all()
            .for_each(|hardware_queue| hardware_queue.host_worker.finish());
    }
}

fn first_kept_scratch(agent: &Agent) -> u64 {
    (agent.settings.kept_scratch).unwrap_or_else(|| aql_queue::default_kept_scratch(&agent.gpu))
}
