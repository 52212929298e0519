//! The process's HSA state, and the count of those who have started it.
//!
//! AMD's HIP calls `hsa_init` and never shuts down, and RCCL counts on that. So HIP's first use counts as a start.

use std::collections::{BTreeMap, HashMap};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, Ordering};
use std::sync::{Once, OnceLock};

use hip_rt::raw::prelude::*;
use hip_rt::raw::{PhysicalMemory, hsa};
use kfd_ioctl::topology::Cache;
use parking_lot::Mutex;

use super::copy::Copier;
use super::locks::Locks;
use super::notes::Notes;
use super::signal::Signals;
use super::watcher::Watcher;
use crate::failure::{Result, failure};

type NamedCaches = Vec<(Cache, String)>;

pub(crate) struct System {
    pub(crate) machine: hsa::Machine,
    /// For each agent.
    pub(super) caches: Box<[OnceLock<NamedCaches>]>,
    pub(crate) signals: Signals,
    pub(crate) handlers: Watcher,
    pub(crate) copier: Copier,
    pub(crate) locks: Locks,
    pub(crate) notes: Notes,
    /// The handles of virtual memory's pages, each with how often it was given out.
    pub(crate) physical: Mutex<HashMap<u64, (PhysicalMemory, u32)>>,
    /// The size of each reserved range of addresses, and whether it counts as registered.
    pub(crate) reservations: Mutex<HashMap<u64, (usize, bool)>>,
    /// The size of each mapping in those.
    pub(crate) mappings: Mutex<BTreeMap<u64, usize>>,
    /// Relaxed: it changes under `turn`, and the program orders its calls after its start.
    starts: AtomicU32,
    /// Held while the count changes, so that no start overlaps a shut-down. It comes before all other locks.
    turn: Mutex<()>,
}

/// It is never freed. A forked child forgets its parent's, whose threads it lacks and whose locks may be taken.
static SYSTEM: AtomicPtr<System> = AtomicPtr::new(null_mut());
/// Relaxed: it stands alone.
static HAS_HIP_STARTED: AtomicBool = AtomicBool::new(false);

/// Counts HIP's use of the runtime as one start, which is never undone.
#[inline]
pub fn start_with_hip() {
    HAS_HIP_STARTED.store(true, Ordering::Relaxed);
}

impl System {
    pub(crate) fn existing() -> Option<&'static Self> {
        // SAFETY: it is null or was leaked. Acquire: pairs with the exchange in `get`.
        unsafe { SYSTEM.load(Ordering::Acquire).as_ref() }
    }

    fn get() -> Result<&'static Self> {
        extern "C" fn in_child() {
            // Relaxed: the child has one thread.
            SYSTEM.store(null_mut(), Ordering::Relaxed);
        }
        static HANDLER: Once = Once::new();

        if let Some(system) = Self::existing() {
            return Ok(system);
        }
        let machine = hsa::Machine::read()?;
        // SAFETY: the handler only changes an atomic, and the library is never unmapped.
        HANDLER.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
        let agents = 0..machine.cpus.len() + machine.gpus.len();
        let new = Box::into_raw(Box::new(Self {
            caches: agents.map(|_| OnceLock::new()).collect(),
            signals: Signals::default(),
            handlers: Watcher::new("hsa-handlers"),
            copier: Copier::new(machine.gpus.len()),
            locks: Locks::default(),
            notes: Notes::default(),
            physical: Mutex::default(),
            reservations: Mutex::default(),
            mappings: Mutex::default(),
            starts: AtomicU32::new(0),
            turn: Mutex::default(),
            machine,
        }));
        let first = SYSTEM.compare_exchange(null_mut(), new, Ordering::Release, Ordering::Acquire);
        // SAFETY: the one that was stored is leaked, and nothing else has seen one that lost the race.
        Ok(unsafe { &*first.map_or_else(|first| (drop(Box::from_raw(new)), first).1, |_| new) })
    }

    /// The system, if HIP or `hsa_init` has started it.
    pub(crate) fn started() -> Result<&'static Self> {
        match Self::existing() {
            Some(system) if system.starts.load(Ordering::Relaxed) > 0 => Ok(system),
            _ if HAS_HIP_STARTED.load(Ordering::Relaxed) => Self::get(),
            _ => Err(failure!(NOT_INITIALIZED, "call hsa_init first")),
        }
    }

    pub(crate) fn start() -> Result {
        let system = Self::get()?;
        hsa::expect_host_stores();
        let _turn = system.turn.lock();
        match system.starts.load(Ordering::Relaxed).checked_add(1) {
            Some(starts) => system.starts.store(starts, Ordering::Relaxed),
            None => return Err(failure!(REFCOUNT_OVERFLOW, "hsa_init was called too often")),
        }
        Ok(())
    }

    /// Undoes one start. The last gives up all that was made through HSA. The driver stays open, since
    /// Linux lets a process have it only once.
    pub(crate) fn shut_down(&self) -> Result {
        let _turn = self.turn.lock();
        let Some(starts) = self.starts.load(Ordering::Relaxed).checked_sub(1) else {
            return Err(failure!(
                NOT_INITIALIZED,
                "every hsa_init has been undone already"
            ));
        };
        self.starts.store(starts, Ordering::Relaxed);
        if starts == 0 && !HAS_HIP_STARTED.load(Ordering::Relaxed) {
            self.release_all();
        }
        Ok(())
    }

    fn release_all(&self) {
        self.handlers.clear();
        self.copier.clear();
        self.signals.clear();
        self.locks.clear();
        self.notes.clear();
        let physical = std::mem::take(&mut *self.physical.lock());
        let reservations = std::mem::take(&mut *self.reservations.lock());
        let mappings = std::mem::take(&mut *self.mappings.lock());
        drop(physical);
        // These fail only after a GPU fault, which leaves the memory to the process's end.
        for runtime in hsa::open_runtimes() {
            for address in hsa::allocations(runtime) {
                // SAFETY: in HSA the last shut-down ends all allocations.
                let _ = unsafe { runtime.free_later_raw(address) };
            }
        }
        if let Some(runtime) = hsa::open_runtimes().next() {
            for (start, size) in mappings {
                // SAFETY: in HSA the last shut-down ends all mappings.
                let _ = unsafe { runtime.unmap_raw(start, size) };
            }
            for (start, (size, _)) in reservations {
                let _ = runtime.unreserve_raw(start, size);
            }
        }
    }
}
