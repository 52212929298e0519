//! What a program says about how it will use managed memory.
//!
//! It is checked and kept for each page, so that it can be read back whatever the driver is. Where the
//! memory can migrate, the driver is told too.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use kfd_ioctl::PAGE_SIZE;

use super::Allocator;
use super::migration::Migration;
use super::table::{Allocation, MemoryKind};
use crate::base::{Mutex, Result, error};

const PAGE: u64 = PAGE_SIZE as u64;

/// The host, or a device by its number.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Processor {
    /// A device.
    Device(usize),
    /// The host.
    Host,
}

/// One statement about a range of memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Advice {
    /// Whether it is seldom written.
    ReadMostly(bool),
    /// Where it would best be kept.
    PreferredPlace(Option<Processor>),
    /// Whether this processor will use it.
    UsedBy(Processor, bool),
    /// Whether it need be coherent only between kernels.
    CoarseGrained(bool),
}

/// The advice that holds for every page of a range.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Advised {
    /// Whether all of it is seldom written.
    pub is_read_mostly: bool,
    /// Where all of it would best be kept.
    pub preferred_place: Option<Processor>,
    /// Where all of it was last asked to go.
    pub last_prefetch: Option<Processor>,
    /// Those that will use all of it, in order.
    pub users: Vec<Processor>,
    /// Whether it need be coherent only between kernels, or `None` if its pages differ.
    pub is_coarse_grained: Option<bool>,
}

impl Advised {
    fn nothing(allocation: &Allocation) -> Self {
        Self {
            is_read_mostly: false,
            preferred_place: None,
            last_prefetch: None,
            users: Vec::new(),
            is_coarse_grained: Some(!allocation.is_coherent),
        }
    }

    fn take(&mut self, advice: Advice) {
        match advice {
            Advice::ReadMostly(is) => self.is_read_mostly = is,
            Advice::PreferredPlace(place) => self.preferred_place = place,
            Advice::CoarseGrained(is) => self.is_coarse_grained = Some(is),
            Advice::UsedBy(user, is) => match (self.users.binary_search(&user), is) {
                (Err(index), true) => self.users.insert(index, user),
                (Ok(index), false) => drop(self.users.remove(index)),
                _ => {}
            },
        }
    }

    fn in_common_with(mut self, other: &Self) -> Self {
        fn same<T: PartialEq>(one: Option<T>, other: Option<T>) -> Option<T> {
            if one == other { one } else { None }
        }
        self.users.retain(|user| other.users.contains(user));
        Self {
            is_read_mostly: self.is_read_mostly && other.is_read_mostly,
            preferred_place: same(self.preferred_place, other.preferred_place),
            last_prefetch: same(self.last_prefetch, other.last_prefetch),
            is_coarse_grained: same(self.is_coarse_grained, other.is_coarse_grained),
            users: self.users,
        }
    }
}

#[derive(Default)]
pub(super) struct AdviceTable {
    /// For each managed or registered allocation's address, what holds from each listed page up to the next.
    notes: Mutex<HashMap<u64, BTreeMap<u64, Advised>>>,
    /// Relaxed: it is set before the pages go back to their heap, whose lock orders that before their reuse.
    has_left_any: AtomicBool,
}

impl AdviceTable {
    /// Whether the driver may still have advice on pages that were freed.
    pub(super) fn has_left_any(&self) -> bool {
        self.has_left_any.load(Ordering::Relaxed)
    }
}

fn pages_around(address: u64, size: usize) -> Range<u64> {
    address / PAGE..(address + size as u64).div_ceil(PAGE)
}

impl Allocator {
    /// Drops the notes on an allocation that has ended. The driver's go when its pages are reused.
    pub(super) fn forget_advice(&self, ended: &Allocation) {
        if self.advice.notes.lock().remove(&ended.address).is_some() && ended.is_managed {
            self.advice.has_left_any.store(true, Ordering::Relaxed);
        }
    }

    /// Takes advice for the pages around a range.
    pub(crate) fn advise(&self, address: u64, size: usize, advice: Advice) -> Result<()> {
        let allocation = self.allocation_around(address, size)?;
        if self.can_migrate(allocation.as_ref()) {
            self.tell_driver(address, size, advice)?;
        }
        if let Some(allocation) = allocation {
            self.note(&allocation, pages_around(address, size), |it| {
                it.take(advice)
            });
        }
        Ok(())
    }

    /// What holds for all the pages around a range of one allocation.
    pub(crate) fn advised(&self, address: u64, size: usize) -> Result<Advised> {
        let allocation = self.allocation_around(address, size)?;
        if allocation.is_none() && self.has_svm() {
            return self.ask_driver(address, size);
        }
        let allocation = allocation
            .ok_or_else(|| error!(InvalidValue, "{address:#x} is in no live allocation"))?;
        let (notes, pages) = (self.advice.notes.lock(), pages_around(address, size));
        let common = notes.get(&allocation.address).and_then(|stretches| {
            let (_, first) = stretches.range(..=pages.start).next_back()?;
            let later = stretches.range(pages).map(|(_, advised)| advised);
            Some(later.fold(first.clone(), Advised::in_common_with))
        });
        Ok(common.unwrap_or_else(|| Advised::nothing(&allocation)))
    }

    /// The allocation that holds a range, or `None` for the program's own memory.
    pub(crate) fn allocation_around(
        &self,
        address: u64,
        size: usize,
    ) -> Result<Option<Allocation>> {
        let found = self.allocation_at(address)?;
        let room = match found {
            Some(found) => found.size - found.offset_of(address),
            None if address == 0 || self.holds(address) => 0,
            None => u64::MAX - address,
        };
        (1..=room)
            .contains(&(size as u64))
            .then_some(found)
            .ok_or_else(|| {
                error!(
                    InvalidValue,
                    "{size} bytes at {address:#x} are not in one allocation"
                )
            })
    }

    fn note(&self, allocation: &Allocation, pages: Range<u64>, change: impl Fn(&mut Advised)) {
        if !allocation.is_managed && allocation.kind != MemoryKind::Registered {
            return;
        }
        (self.table).update(allocation.address, |found, _| found.has_attachments = true);
        let mut notes = self.advice.notes.lock();
        let stretches = notes.entry(allocation.address).or_default();
        for boundary in [0, pages.start, pages.end] {
            let before = stretches.range(..=boundary).next_back();
            let same = before.map_or_else(|| Advised::nothing(allocation), |(_, it)| it.clone());
            stretches.insert(boundary, same);
        }
        stretches
            .range_mut(pages)
            .for_each(|(_, advised)| change(advised));
    }

    /// Notes that later work wants a range at `place`, and returns the move that this takes.
    pub(crate) fn prefetch(
        &self,
        address: u64,
        size: usize,
        place: Processor,
    ) -> Result<Option<Migration>> {
        let allocation = self.allocation_around(address, size)?;
        match allocation {
            Some(found) => self.note(&found, pages_around(address, size), |it| {
                it.last_prefetch = Some(place)
            }),
            None if place == Processor::Host || self.reaches_pageable => {}
            None => {
                return Err(error!(
                    NotSupported,
                    "devices cannot reach the pageable memory at {address:#x}; register it, use managed memory, or set HSA_XNACK=1 on a GPU that has that"
                ));
            }
        }
        let can_migrate = self.can_migrate(allocation.as_ref());
        Ok(can_migrate
            .then(|| self.migration(address, size, place))
            .flatten())
    }
}
