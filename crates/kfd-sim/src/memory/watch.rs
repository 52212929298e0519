//! Watches the accesses of a PM4 dispatch, which no packet's fences cover: for loads that a
//! first-level cache may answer with old data, and for what overlapping dispatches share.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use amdgpu_emu::{Access, Scope, Unit};

use super::l1::Cache;
use super::ranges::{Log, Ranges};
use super::{AddressSpace, PAGE};
use crate::host::lock;

#[derive(Default)]
struct Logs {
    loads: Log,
    stores: Log,
    atomics: Log,
}

/// What a dispatch has touched. Loads that miss the first-level caches may be polls, and are left out.
pub(crate) struct Footprint {
    loads: Ranges,
    stores: Ranges,
    atomics: Ranges,
}

impl Footprint {
    pub(crate) fn written(&self) -> Ranges {
        self.stores.iter().chain(self.atomics.iter()).collect()
    }

    /// An address that one of the two writes and the other uses, unless both do so atomically.
    pub(crate) fn first_conflict(&self, other: &Self) -> Option<u64> {
        [(self, other), (other, self)]
            .into_iter()
            .flat_map(|(a, b)| {
                [
                    (&a.stores, &b.loads),
                    (&a.stores, &b.stores),
                    (&a.atomics, &b.loads),
                    (&a.atomics, &b.stores),
                ]
            })
            .find_map(|(written, used)| written.first_in_both(used))
    }
}

pub(crate) struct Watch {
    /// What each cache may hold an old copy of.
    stale: [Arc<Ranges>; 3],
    /// Its own stores to those addresses, which its vector loads then see.
    renewed: Mutex<Ranges>,
    /// Whether the kernel has invalidated its scalar and its vector caches by itself.
    acquired: [AtomicBool; 2],
    /// Each wave has scratch of its own.
    scratch: Range<u64>,
    overlaps: AtomicBool,
    logs: Mutex<Logs>,
}

impl Watch {
    pub(crate) fn new(space: &AddressSpace, scratch: Range<u64>) -> Self {
        Self {
            stale: space.stale_ranges(),
            renewed: Mutex::default(),
            acquired: Default::default(),
            scratch,
            overlaps: AtomicBool::new(false),
            logs: Mutex::default(),
        }
    }

    /// Loads are logged only for a dispatch that may overlap another. Call this before it starts.
    pub(crate) fn expect_overlap(&self) {
        self.overlaps.store(true, SeqCst);
    }

    pub(crate) fn note_acquire(&self, unit: Unit) {
        self.acquired[Cache::of(unit) as usize].store(true, SeqCst);
    }

    pub(crate) fn footprint(&self) -> Footprint {
        let mut logs = lock(&self.logs);
        Footprint {
            loads: logs.loads.take(),
            stores: logs.stores.take(),
            atomics: logs.atomics.take(),
        }
    }

    fn is_stale_anywhere(&self, range: &Range<u64>) -> bool {
        self.stale.iter().any(|it| it.first_in(range).is_some())
    }
}

/// One thread's part in a [`Watch`].
pub(crate) struct Watcher<'a> {
    pub watch: &'a Watch,
    overlaps: bool,
    logs: Logs,
}

impl<'a> Watcher<'a> {
    pub(crate) fn new(watch: &'a Watch) -> Self {
        Self {
            watch,
            overlaps: watch.overlaps.load(SeqCst),
            logs: Logs::default(),
        }
    }

    /// Whether it has to see each load from the page that holds `address`.
    pub(crate) fn needs_loads(&self, address: u64) -> bool {
        let page = address & !(PAGE - 1);
        self.overlaps || (self.watch).is_stale_anywhere(&(page..page.saturating_add(PAGE)))
    }

    /// Takes note of a load that may hit, and returns a cache that may answer it with old data.
    pub(crate) fn load(&mut self, range: Range<u64>, unit: Unit) -> Option<Cache> {
        let (watch, first) = (self.watch, Cache::of(unit));
        if watch.scratch.contains(&range.start) || watch.acquired[first as usize].load(SeqCst) {
            return None;
        }
        if self.overlaps {
            self.logs.loads.add(range.clone());
        }
        [first, Cache::Gl1]
            .into_iter()
            .find(|&cache| watch.stale[cache as usize].first_in(&range).is_some())
            .filter(|_| unit != Unit::Vector || !lock(&watch.renewed).covers(&range))
    }

    pub(crate) fn store(&mut self, range: Range<u64>, access: Access) {
        let watch = self.watch;
        if watch.scratch.contains(&range.start) {
            return;
        }
        if watch.stale[Cache::Vector as usize..]
            .iter()
            .any(|it| it.first_in(&range).is_some())
        {
            lock(&watch.renewed).extend([range.clone()]);
        }
        match access.scope {
            Scope::Local => self.logs.stores.add(range),
            _ => self.atomic(range),
        }
    }

    pub(crate) fn atomic(&mut self, range: Range<u64>) {
        self.logs.atomics.add(range);
    }

    /// Hands in what it has seen. That must come before the dispatch can end.
    pub(crate) fn publish(&mut self) {
        let mut all = lock(&self.watch.logs);
        self.logs.loads.move_to(&mut all.loads);
        self.logs.stores.move_to(&mut all.stores);
        self.logs.atomics.move_to(&mut all.atomics);
    }
}
