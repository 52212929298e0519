//! Checks agent-scope fences: one kernel's stores reach another only after a release and
//! then an acquire.
//!
//! The first-level caches hold no data here. A dispatch is told which bytes it may not rely on,
//! and that set is empty unless some packet has left a fence out.
//!
//! PM4 invalidates each cache by itself, so what its commands and dispatches write is kept for
//! each. They need no release, since these caches write through.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard};

use amdgpu_emu::Unit;

use super::l2::lines;
use super::{ALL_ADDRESSES, AddressSpace, Ranges};
use crate::host::lock;

/// 4 MiB. Stores past this go unwatched.
const MAX_LINES: usize = 1 << 16;
const MAX_CACHED_ARGUMENTS: usize = 4096;

/// A cache between the shaders and L2.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cache {
    Scalar,
    Vector,
    /// On gfx10 and gfx11, a shader array has this one behind both of the others.
    Gl1,
}

impl Cache {
    pub(super) fn of(unit: Unit) -> Self {
        match unit {
            Unit::Vector => Self::Vector,
            _ => Self::Scalar,
        }
    }

    /// The bit of GCR_CNTL that empties it.
    pub(crate) fn invalidation(self) -> &'static str {
        ["GLK_INV", "GLV_INV", "GL1_INV"][self as usize]
    }
}

/// What the caches may hold old copies of.
#[derive(Default)]
struct Stale {
    written: [Arc<Ranges>; 3],
    /// The arguments of PM4 dispatches by their addresses, each with the caches that may still have them.
    arguments: HashMap<u64, (Vec<u8>, Vec<Cache>)>,
}

impl Stale {
    fn add(&mut self, stores: &Ranges) {
        for written in self.written.iter_mut().filter(|_| !stores.is_empty()) {
            Arc::make_mut(written).extend(stores.iter());
        }
    }

    fn invalidate(&mut self, cache: Cache, range: &Range<u64>) {
        let written = &mut self.written[cache as usize];
        if !written.is_empty() {
            Arc::make_mut(written).remove(range);
        }
        self.arguments.retain(|address, (_, caches)| {
            caches.retain(|&it| it != cache || !range.contains(address));
            !caches.is_empty()
        });
    }
}

/// A mask of bytes for each line's address.
#[derive(Clone, Default)]
struct Bytes(HashMap<u64, u64>);

impl Bytes {
    fn extend(&mut self, lines: impl IntoIterator<Item = (u64, u64)>) {
        for (line, mask) in lines {
            if self.0.len() < MAX_LINES {
                *self.0.entry(line).or_default() |= mask;
            }
        }
    }

    fn remove(&mut self, address: u64, length: usize) {
        for (line, mask) in lines(address, length) {
            self.0.entry(line).and_modify(|bytes| *bytes &= !mask);
        }
    }

    fn overlaps(&self, address: u64, length: usize) -> bool {
        lines(address, length)
            .any(|(line, mask)| self.0.get(&line).is_some_and(|bytes| bytes & mask != 0))
    }
}

/// A fence on any queue acts on the caches of the whole GPU.
#[derive(Default)]
pub(crate) struct FirstLevel {
    acquires: AtomicU64,
    /// Stores of dispatches that have ended since the last release.
    unreleased: Mutex<Bytes>,
    stale: Mutex<Stale>,
    // These flags are relaxed, since only the command processor's thread uses them.
    /// Whether `stale` may hold anything, so that AQL alone never pays for it.
    has_stale: AtomicBool,
    /// Whether an AQL dispatch has ended since `stale` last took in its stores, of which only L2 knows.
    has_unlogged_stores: AtomicBool,
    has_logged_stores: AtomicBool,
}

impl FirstLevel {
    pub(super) fn epoch(&self) -> u64 {
        self.acquires.load(SeqCst)
    }

    pub(crate) fn acquire(&self) {
        self.acquires.fetch_add(1, SeqCst);
        self.has_unlogged_stores.store(false, Relaxed);
        if self.has_stale.load(Relaxed) {
            self.has_stale.store(false, Relaxed);
            *lock(&self.stale) = Stale::default();
        }
    }

    fn stale_mut(&self) -> MutexGuard<'_, Stale> {
        self.has_stale.store(true, Relaxed);
        lock(&self.stale)
    }

    /// An AQL dispatch has ended.
    pub(crate) fn note_unlogged_stores(&self) {
        self.has_unlogged_stores.store(true, Relaxed);
    }

    /// Whether PM4 has ever written memory.
    pub(crate) fn has_logged_stores(&self) -> bool {
        self.has_logged_stores.load(Relaxed)
    }

    /// A PM4 dispatch reads its arguments. Returns a cache that may have others from the same address.
    pub(crate) fn cache_arguments(&self, address: u64, bytes: Vec<u8>) -> Option<Cache> {
        let all = &mut self.stale_mut().arguments;
        if all.len() == MAX_CACHED_ARGUMENTS {
            all.clear();
        }
        let differs = |old: &[u8]| std::iter::zip(old, &bytes).any(|(old, new)| old != new);
        let stale = (all.get(&address)).and_then(|(old, caches)| differs(old).then(|| caches[0]));
        all.insert(address, (bytes, vec![Cache::Scalar, Cache::Gl1]));
        stale
    }

    pub(crate) fn release(&self) {
        *lock(&self.unreleased) = Bytes::default();
    }
}

impl AddressSpace {
    fn stale(&self) -> MutexGuard<'_, Stale> {
        let mut stale = self.l1.stale_mut();
        if self.l1.has_unlogged_stores.swap(false, Relaxed) {
            let mut stores = Vec::new();
            self.l2.written_in(self.l1.epoch(), |line, mut mask| {
                while mask != 0 {
                    let first = mask.trailing_zeros();
                    let end = first + (mask >> first).trailing_ones();
                    stores.push(line + u64::from(first)..line + u64::from(end));
                    mask &= u64::MAX.unbounded_shl(end);
                }
            });
            stale.add(&Ranges::from_iter(stores));
        }
        stale
    }

    pub(super) fn stale_ranges(&self) -> [Arc<Ranges>; 3] {
        self.stale().written.clone()
    }

    /// PM4 has written these addresses.
    pub(crate) fn note_logged_stores(&self, stores: &Ranges) {
        self.l1.has_logged_stores.store(true, Relaxed);
        self.l1.stale_mut().add(stores);
    }

    /// Invalidates each cache for the addresses that it is given.
    pub(crate) fn invalidate_first_level(&self, asked: [(Cache, Option<Range<u64>>); 3]) {
        if asked.iter().all(|it| it.1 == Some(ALL_ADDRESSES)) {
            return self.l1.acquire();
        }
        let mut stale = self.stale();
        self.l1.acquires.fetch_add(1, SeqCst);
        for (cache, range) in asked {
            range.inspect(|range| stale.invalidate(cache, range));
        }
    }
}

/// The bytes that one dispatch may read stale, and its own stores that later dispatches may.
pub(crate) struct Hazards(Mutex<Sets>);

struct Sets {
    unreleased: Bytes,
    unacquired: Bytes,
    /// Its own stores, if it ends with no release.
    stored: Option<Bytes>,
}

impl Hazards {
    /// For a dispatch that starts now; `None` if there is nothing to watch.
    pub(crate) fn new(space: &AddressSpace, acquires: bool, releases: bool) -> Option<Self> {
        let unreleased = lock(&space.l1.unreleased).clone();
        let mut unacquired = Bytes::default();
        if !acquires {
            space.l2.written_in(space.l1.epoch(), |line, mask| {
                unacquired.extend([(line, mask)])
            });
            for written in &lock(&space.l1.stale).written {
                let all =
                    (written.iter()).flat_map(|it| lines(it.start, (it.end - it.start) as usize));
                unacquired.extend(all.take(MAX_LINES));
            }
        }
        let is_safe = releases && unreleased.0.is_empty() && unacquired.0.is_empty();
        let stored = (!releases).then(Bytes::default);
        (!is_safe).then(|| {
            Self(Mutex::new(Sets {
                unreleased,
                unacquired,
                stored,
            }))
        })
    }

    /// The fence that a load of these bytes lacks.
    #[inline(never)]
    pub(crate) fn missing_fence(&self, address: u64, length: usize) -> Option<&'static str> {
        let sets = lock(&self.0);
        if sets.unreleased.overlaps(address, length) {
            Some("release")
        } else {
            sets.unacquired
                .overlaps(address, length)
                .then_some("acquire")
        }
    }

    #[inline(never)]
    pub(crate) fn note_store(&self, address: u64, length: usize) {
        let mut sets = lock(&self.0);
        sets.unreleased.remove(address, length);
        sets.unacquired.remove(address, length);
        if let Some(stored) = &mut sets.stored {
            stored.extend(lines(address, length));
        }
    }

    /// The kernel has invalidated a first-level cache by itself.
    pub(crate) fn note_acquire(&self) {
        lock(&self.0).unacquired = Bytes::default();
    }

    pub(crate) fn end(&self, space: &AddressSpace) {
        let stored = lock(&self.0).stored.take().unwrap_or_default();
        lock(&space.l1.unreleased).extend(stored.0);
    }
}
