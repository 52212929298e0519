//! A mutex with a place in the lock order, which debug builds check.
//!
//! # The lock order
//!
//! A thread that holds a lock takes only locks of later rows, or those that follow it by a "then" in its own
//! row. The table covers all of the runtime's crates, and a new lock gets its place here. Only this crate's
//! mutexes have ranks. The dynamic loader's lock comes before them all, since a library's constructors call
//! HIP while they hold it.
//!
//! | Row | Locks | Where |
//! |---|---|---|
//! | 1 | HSA's count of starts | hsa-capi's `state/system.rs` |
//! | 2 | The tools' unreported work, then their submitted work; the same pair for a trace | hip-capi's `tools/timing.rs`; `trace/timing.rs` |
//! | 3 | The tools, then the observer that they want, then opening the runtime | hip-capi's `tools/` and `state/process.rs`; `device/opening.rs` |
//! | 4 | Texture references, then their bindings; mipmaps, then arrays; textures; surfaces; graphs; pools; physical memory; execution contexts; detached streams; a link; the watch for captures | hip-capi's `api/`, `legacy/`, `state/streams.rs` and `entry/capture.rs` |
//! | 5 | A library's code | hip-capi's `api/module/` |
//! | 6 | The registry of fat binaries, then the address map; an image's modules, then its unpacked code; under either, its managed variables, then each one's mapping | hip-capi's `state/fat_binary/`; `module/unpacked.rs`, `resource/managed_variable.rs` |
//! | 7 | A module's function handles, then the known kernels, then a table's free slots or a handle's slot | hip-capi's `api/module/`, `state/fat_binary/functions.rs` and `state/handles.rs` |
//! | 8 | An executable's replays, then its work | `graph/executable/` |
//! | 9 | Buffers' ledgers, in the order of `Use::key`. They have no rank, since a thread holds any number at once. | `resource/history.rs` |
//! | 10 | A module's plans; its managed variables | `module/` |
//! | 11 | A queue's buffer for `printf` | `services/buffered_printf.rs` |
//! | 12 | Cooperative launches, by device number | `launch/` |
//! | 13 | A batch, then a stream's capture state, then a capture, then a graph, then its children, then a device's graph memory; a stream's side streams | `stream/`, `graph/`, `memory/graph/` |
//! | 14 | A queue's host functions; its last copy on the copy engines | `queue/host_worker.rs`; aql-queue's `copy_engine/` |
//! | 15 | Binding a stream, then the streams of each queue, then making a queue; installing the trap handler | `queue/`, `services/trap.rs` |
//! | 16 | The fault lock, which covers recording a fault, recovering from one and starting a queue in the driver. Any wait or query may take it. | aql-queue's `hardware/context.rs` |
//! | 17 | A queue's producer side. Only a recovery holds several. | aql-queue's `lock.rs` |
//! | 18 | Starting the hostcall thread; its state; the copy engines' rings; a queue's scratch thread, then its memory; the free list of signals | `services/`; aql-queue's `copy_engine/` and `hardware/` |
//! | 19 | Registrations; reservations; a device's peers, then an imported buffer | `memory/` |
//! | 20 | A device's pools, then a pool, then a heap | `memory/` |
//! | 21 | A queue's sleepers, then a device's pending futures | aql-queue's `sleepers.rs`; `queue/watcher.rs` |
//! | 22 | All others, such as those of the address table, events, advice, IPC, exposed buffers, the profiler's records, the rest of HSA's state, PM4's traces and kfd-ioctl | |
//!
//! A warm launch on a stream that has kept its queue takes only row 17. Two rules follow from the order:
//!
//! - Under row 16 or later, nothing waits for a queue or queries one, and nothing allocates or frees memory,
//!   which may query one.
//! - Under row 20, nothing allocates from the driver, since a shortage takes that row to give idle blocks
//!   back.
//!
//! # What a waiting thread holds up
//!
//! A thread that waits for the GPU holds no lock that others need, so a kernel may wait for another thread's
//! calls. Host functions, stream callbacks, user objects' destructors and futures' wakers run with no lock
//! held. These are the exceptions:
//!
//! | While a thread | These wait for it |
//! |---|---|
//! | Waits for room in a full ring | The queue's other submitters, and other users of the Rust buffers in its work. If it makes a cooperative launch or a replay, so do the device's other cooperative launches or the executable's other replays. |
//! | Replays a graph that copies pageable memory, which waits for the stream | Other replays of that executable, which come after it in any case |
//! | Launches a kernel with buffered `printf`, and waits for it | Other such launches on the same hardware queue, which also come after it |
//! | Loads a fat binary or a library, which runs its constructors | Other first uses of that binary or library |
//! | Waits for freed memory because none is left | Other users of the capture, executable, fat binary or library that it allocates for |
//! | Runs the closure of `Stream::using` | Other threads' conflicting work on those buffers |
//! | Runs a tool's callback for finished work, or writes that work to a trace | Other threads' waits, queries and blocking copies, so that none returns before its work is reported |

use std::cell::Cell;
use std::ops::{Deref, DerefMut};

use aql_queue::{SpinGuard, SpinLock};

/// The ranks of locks, outermost first. A thread may take a lock of the same rank as one that it
/// holds, or of a later one. They follow the module's table, but are not its row numbers.
pub(crate) mod rank {
    pub(crate) const OPENING: usize = 0;
    pub(crate) const FAT_BINARY: usize = 1;
    pub(crate) const EXECUTABLE: usize = 2;
    pub(crate) const MODULE: usize = 3;
    pub(crate) const PRINTF_BUFFER: usize = 4;
    pub(crate) const COOPERATIVE_LAUNCH: usize = 5;
    pub(crate) const CAPTURE_STATE: usize = 6;
    pub(crate) const CAPTURE: usize = 7;
    pub(crate) const GRAPH: usize = 8;
    pub(crate) const HOST_WORKER: usize = 9;
    pub(crate) const REBINDING: usize = 10;
    pub(crate) const ASSIGNMENTS: usize = 11;
    pub(crate) const DEVICE_SETUP: usize = 12;
    pub(crate) const HOSTCALL: usize = 13;
    pub(crate) const MAPPINGS: usize = 14;
    pub(crate) const POOL_LIST: usize = 15;
    pub(crate) const POOL: usize = 16;
    pub(crate) const HEAP: usize = 17;
    pub(crate) const FUTURES: usize = 18;
    pub(crate) const LEAF: usize = 19;
}

#[derive(Debug, Default)]
pub(crate) struct Mutex<T, const RANK: usize = { rank::LEAF }>(parking_lot::Mutex<T>);

pub(crate) struct MutexGuard<'a, T, const RANK: usize> {
    /// For a condition variable to wait on.
    pub(crate) inner: parking_lot::MutexGuard<'a, T>,
    _held: Held<RANK>,
}

impl<T, const RANK: usize> Mutex<T, RANK> {
    pub(crate) const fn new(value: T) -> Self {
        Self(parking_lot::Mutex::new(value))
    }

    #[inline(always)]
    #[cfg_attr(debug_assertions, track_caller)]
    pub(crate) fn lock(&self) -> MutexGuard<'_, T, RANK> {
        let _held = Held::new();
        let inner = self.0.lock();
        MutexGuard { inner, _held }
    }

    /// The lock without its rank, for an attempt that gives up and so cannot deadlock.
    pub(crate) fn unranked(&self) -> &parking_lot::Mutex<T> {
        &self.0
    }

    pub(crate) fn get_mut(&mut self) -> &mut T {
        self.0.get_mut()
    }
}

impl<T, const RANK: usize> Deref for MutexGuard<'_, T, RANK> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.inner
    }
}

impl<T, const RANK: usize> DerefMut for MutexGuard<'_, T, RANK> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.inner
    }
}

/// As [`Mutex`], at half the cost. It is for what each captured launch or change of a node locks, which
/// two threads seldom do at once.
pub(crate) struct SpinMutex<T, const RANK: usize>(SpinLock<T>);

pub(crate) struct SpinMutexGuard<'a, T, const RANK: usize> {
    inner: SpinGuard<'a, T>,
    _held: Held<RANK>,
}

impl<T, const RANK: usize> SpinMutex<T, RANK> {
    pub(crate) fn new(value: T) -> Self {
        Self(SpinLock::new(value))
    }

    #[inline(always)]
    #[cfg_attr(debug_assertions, track_caller)]
    pub(crate) fn lock(&self) -> SpinMutexGuard<'_, T, RANK> {
        let _held = Held::new();
        let inner = self.0.lock();
        SpinMutexGuard { inner, _held }
    }
}

impl<T: Default, const RANK: usize> Default for SpinMutex<T, RANK> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T, const RANK: usize> Deref for SpinMutexGuard<'_, T, RANK> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.inner
    }
}

impl<T, const RANK: usize> DerefMut for SpinMutexGuard<'_, T, RANK> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.inner
    }
}

/// Counts a lock as held by this thread. In a release build it does nothing.
struct Held<const RANK: usize>;

thread_local! {
    static HELD: [Cell<u32>; rank::LEAF + 1] = const { [const { Cell::new(0) }; _] };
}

impl<const RANK: usize> Held<RANK> {
    #[inline(always)]
    #[cfg_attr(debug_assertions, track_caller)]
    fn new() -> Self {
        if cfg!(debug_assertions) {
            let later = HELD.with(|held| (RANK + 1..held.len()).find(|&rank| held[rank].get() > 0));
            assert_eq!(
                later, None,
                "a lock of rank {RANK} is taken under a later one"
            );
            HELD.with(|held| held[RANK].update(|count| count + 1));
        }
        Self
    }
}

impl<const RANK: usize> Drop for Held<RANK> {
    #[inline(always)]
    fn drop(&mut self) {
        if cfg!(debug_assertions) {
            HELD.with(|held| held[RANK].update(|count| count - 1));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_debug_build_refuses_locks_out_of_order() {
        let pool = Mutex::<(), { rank::POOL }>::new(());
        let heap = Mutex::<(), { rank::HEAP }>::new(());
        drop((pool.lock(), heap.lock()));
        let backwards = std::panic::AssertUnwindSafe(|| drop((heap.lock(), pool.lock())));
        let outcome = std::panic::catch_unwind(backwards);
        assert_eq!(outcome.is_err(), cfg!(debug_assertions));
        drop((pool.lock(), heap.lock()));
    }
}
