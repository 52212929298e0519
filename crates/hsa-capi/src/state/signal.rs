//! Signals. With no HSA queues only the host changes them, so they are plain words, and need no GPU.
//!
//! All sleepers share one futex, since a wait may be for several signals. A change makes a system call only if
//! there is a sleeper. Every access is sequentially consistent: a sleeper counts itself and then reads the
//! value, a changer writes the value and then reads the count, and so one of them sees the other.

use std::collections::HashMap;
use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU32, AtomicU64};
use std::time::{Duration, Instant};

use hip_rt::raw::hsa;
use memmap2::{MmapOptions, MmapRaw};
use parking_lot::Mutex;

use super::Kind;
use crate::failure::{Result, failure};

/// How long a wait spins before it sleeps. A small copy takes less.
const SPIN: Duration = Duration::from_micros(50);
/// The longest sleep on a signal that can change with no wake.
const NAP: Duration = Duration::from_micros(500);

/// Counts the changes that were made while a thread slept.
static CHANGES: AtomicU32 = AtomicU32::new(0);

pub(crate) struct Signal {
    own_value: AtomicI64,
    /// The page of one that other processes may share, whose first word is the value.
    pub(crate) page: Option<(MmapRaw, Arc<File>)>,
    /// Whether another process, or a store through its address, may change it.
    pub(crate) changes_unseen: AtomicBool,
    /// Whether its maker said that the host will not wait for it. Only then is its address given out.
    pub(crate) is_for_polling: bool,
}

impl Signal {
    pub(crate) fn new(value: i64, is_for_polling: bool) -> Self {
        Self {
            own_value: AtomicI64::new(value),
            page: None,
            changes_unseen: AtomicBool::new(false),
            is_for_polling,
        }
    }

    pub(crate) fn in_page(file: File) -> Result<Self> {
        let page = (MmapOptions::new().map_raw(&file).ok())
            .filter(|page| page.len() >= size_of::<i64>())
            .ok_or_else(|| failure!(OUT_OF_RESOURCES, "cannot map a signal's page"))?;
        let mut signal = Self::new(0, true);
        signal.page = Some((page, Arc::new(file)));
        signal.changes_unseen.store(true, SeqCst);
        Ok(signal)
    }

    /// # Safety
    ///
    /// `handle` is zero, or is that of a signal which is not destroyed while the result is in use.
    pub(crate) unsafe fn from_handle<'a>(handle: u64) -> Option<&'a Self> {
        // SAFETY: a handle is its signal's address, and the table keeps that alive.
        unsafe { std::ptr::with_exposed_provenance::<Self>(handle as usize).as_ref() }
    }

    pub(crate) fn value(&self) -> &AtomicI64 {
        match &self.page {
            // SAFETY: the word is aligned, lives as long as the mapping, and is only used atomically.
            Some((page, _)) => unsafe { AtomicI64::from_ptr(page.as_mut_ptr().cast()) },
            None => &self.own_value,
        }
    }

    /// Changes the value, and wakes those who wait for it.
    pub(crate) fn change<T>(&self, change: impl FnOnce(&AtomicI64) -> T) -> T {
        // The signal's owner may destroy it as soon as it sees the change, so it is not read afterwards.
        let result = change(self.value());
        if SLEEPERS.load(SeqCst) > 0 {
            wake_all();
        }
        result
    }
}

impl Drop for Signal {
    fn drop(&mut self) {
        if let (Some((page, _)), Some(runtime)) = (&self.page, hsa::open_runtimes().next()) {
            hsa::withdraw_page(runtime, page.as_ptr().addr() as u64);
        }
    }
}

/// How many threads sleep on signals, or are about to.
static SLEEPERS: AtomicU32 = AtomicU32::new(0);

pub(super) fn wake_all() {
    CHANGES.fetch_add(1, SeqCst);
    let operation = libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the word is a static.
    unsafe { libc::syscall(libc::SYS_futex, CHANGES.as_ptr(), operation, i32::MAX) };
}

/// Calls `check` until it has a result or `deadline` has passed, and sleeps between changes of signals.
/// Its `Err` says whether any of its signals can change unseen.
pub(crate) fn wait<T>(
    deadline: Option<Instant>,
    mut check: impl FnMut() -> std::result::Result<T, bool>,
) -> Option<T> {
    let start = Instant::now();
    loop {
        if let Ok(result) = check() {
            return Some(result);
        }
        let now = Instant::now();
        let left = deadline.map(|deadline| deadline.saturating_duration_since(now));
        if left == Some(Duration::ZERO) {
            return None;
        } else if now - start < SPIN {
            std::hint::spin_loop();
            continue;
        }
        SLEEPERS.fetch_add(1, SeqCst);
        let seen = CHANGES.load(SeqCst);
        let outcome = check();
        if let Err(must_poll) = outcome {
            sleep(seen, left.into_iter().chain(must_poll.then_some(NAP)).min());
        }
        SLEEPERS.fetch_sub(1, SeqCst);
        if let Ok(result) = outcome {
            return Some(result);
        }
    }
}

fn sleep(seen: u32, limit: Option<Duration>) {
    let limit = limit.map(nix::sys::time::TimeSpec::from_duration);
    let limit = (limit.as_ref()).map_or(std::ptr::null(), |it| std::ptr::from_ref(it.as_ref()));
    let operation = libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the word is a static, and the limit is null or outlives the call.
    unsafe { libc::syscall(libc::SYS_futex, CHANGES.as_ptr(), operation, seen, limit) };
}

/// An `hsa_signal_condition_t`, with the value that it compares with.
#[derive(Clone, Copy)]
pub(crate) struct Condition(pub(crate) u32, pub(crate) i64);

impl Condition {
    pub(crate) const IS_ZERO: Self = Self(0, 0);

    pub(crate) fn is_known(self) -> bool {
        self.0 <= 3
    }

    /// The signal's value if that meets it, and otherwise whether the signal can change unseen. An unknown
    /// condition is met at once, so that no wait for one hangs.
    pub(crate) fn check(self, signal: &Signal) -> std::result::Result<i64, bool> {
        let (value, Self(condition, other)) = (signal.value().load(SeqCst), self);
        let is_met = match condition {
            0 => value == other,
            1 => value != other,
            2 => value < other,
            3 => value >= other,
            _ => true,
        };
        is_met
            .then_some(value)
            .ok_or_else(|| signal.changes_unseen.load(SeqCst))
    }
}

/// The signals and groups that exist.
#[derive(Default)]
pub(crate) struct Signals {
    by_handle: Mutex<HashMap<u64, Arc<Signal>>>,
    groups: Mutex<HashMap<u64, Arc<[Arc<Signal>]>>>,
    groups_made: AtomicU64,
}

pub(crate) fn handle_of(signal: &Arc<Signal>) -> u64 {
    Arc::as_ptr(signal).expose_provenance() as u64
}

impl Signals {
    pub(crate) fn add(&self, signal: Signal) -> u64 {
        let signal = Arc::new(signal);
        let handle = handle_of(&signal);
        self.by_handle.lock().insert(handle, signal);
        handle
    }

    pub(crate) fn get(&self, handle: u64) -> Result<Arc<Signal>> {
        let found = self.by_handle.lock().get(&handle).cloned();
        found.ok_or_else(|| match handle {
            0 => failure!(INVALID_ARGUMENT, "the signal is null"),
            _ => failure!(INVALID_SIGNAL, "{handle:#x} is no signal"),
        })
    }

    pub(crate) fn all_of(&self, handles: &[u64]) -> Result<Vec<Arc<Signal>>> {
        handles.iter().map(|&handle| self.get(handle)).collect()
    }

    pub(crate) fn remove(&self, handle: u64) -> Result {
        // Dropped after the lock is.
        let _signal = self.get(handle)?;
        self.by_handle.lock().remove(&handle);
        Ok(())
    }

    pub(crate) fn add_group(&self, signals: Vec<Arc<Signal>>) -> u64 {
        let handle = Kind::SignalGroup.handle(self.groups_made.fetch_add(1, SeqCst));
        self.groups.lock().insert(handle, signals.into());
        handle
    }

    pub(crate) fn group(&self, handle: u64) -> Result<Arc<[Arc<Signal>]>> {
        let found = self.groups.lock().get(&handle).cloned();
        found.ok_or_else(|| failure!(INVALID_SIGNAL_GROUP, "{handle:#x} is no group of signals"))
    }

    pub(crate) fn remove_group(&self, handle: u64) -> Result {
        let _group = self.group(handle)?;
        self.groups.lock().remove(&handle);
        Ok(())
    }

    pub(super) fn clear(&self) {
        let groups = std::mem::take(&mut *self.groups.lock());
        let signals = std::mem::take(&mut *self.by_handle.lock());
        drop((groups, signals));
    }
}
