//! Allocations in order of address.
//!
//! A search of the tree takes logarithmic time, and two things avoid even that. Each address that
//! was looked up leaves a hint at its record. And a record stays in the tree when its allocation
//! ends, so that the next one at that address only fills it in again.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};

use kfd_ioctl::PAGE_SIZE;

use super::{Allocation, Backing, Neighbour, Piece, Placement};

const HINT_BITS: u32 = 9;
/// Ended records are swept out when they outnumber the live ones by this many.
const ENDED_SLACK: usize = 1024;
/// A sweep spares those of the latest frees, which a fault's message may have to name.
const SPARED_ENDS: u32 = 512;

struct Record {
    /// Its allocation's addresses, or none if it is not in the tree.
    span: Range<u64>,
    allocation: Allocation,
    /// `None` once the allocation has ended.
    backing: Option<Backing>,
    /// The index's `ends` when it ended.
    ended_at: u32,
}

pub(super) struct Index {
    records: Vec<Record>,
    /// The numbers of records whose spans never overlap, by their start.
    tree: BTreeMap<u64, u32>,
    /// The records that are not in the tree.
    vacant: Vec<u32>,
    live: usize,
    last_id: u32,
    /// How many allocations have ended. It wraps.
    ends: u32,
    /// Relaxed: a hint is checked against its record, which the registry's lock guards.
    hints: Box<[AtomicU32; 1 << HINT_BITS]>,
}

impl Default for Index {
    fn default() -> Self {
        Self {
            records: Vec::new(),
            tree: BTreeMap::new(),
            vacant: Vec::new(),
            live: 0,
            last_id: 0,
            ends: 0,
            hints: Box::new([const { AtomicU32::new(0) }; 1 << HINT_BITS]),
        }
    }
}

impl Index {
    #[inline]
    fn hint_for(&self, address: u64) -> &AtomicU32 {
        // Fibonacci hashing spreads addresses that differ by any power of two.
        let hash = (address >> 8).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        &self.hints[(hash >> (64 - HINT_BITS)) as usize]
    }

    #[inline]
    fn hinted(&self, address: u64) -> Option<usize> {
        let number = self.hint_for(address).load(Ordering::Relaxed) as usize;
        (self.records.get(number)?.span.contains(&address)).then_some(number)
    }

    /// The record, live or ended, whose span has `address`.
    #[inline]
    fn locate(&self, address: u64) -> Option<usize> {
        self.hinted(address).or_else(|| self.search(address))
    }

    #[inline(never)]
    fn search(&self, address: u64) -> Option<usize> {
        let (_, &number) = self.tree.range(..=address).next_back()?;
        self.records[number as usize]
            .span
            .contains(&address)
            .then(|| {
                self.hint_for(address).store(number, Ordering::Relaxed);
                number as usize
            })
    }

    #[inline]
    pub(super) fn get(&self, address: u64) -> Option<(&Allocation, &Backing)> {
        let record = &self.records[self.locate(address)?];
        Some((&record.allocation, record.backing.as_ref()?))
    }

    pub(super) fn get_mut(&mut self, address: u64) -> Option<(&mut Allocation, &mut Backing)> {
        let number = self.locate(address)?;
        let record = &mut self.records[number];
        Some((&mut record.allocation, record.backing.as_mut()?))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&Allocation, &Backing)> {
        (self.records.iter()).filter_map(|it| Some((&it.allocation, it.backing.as_ref()?)))
    }

    pub(super) fn touches(&self, range: Range<u64>) -> bool {
        let below = self.tree.range(..range.end).rev();
        (below.map(|(_, &number)| &self.records[number as usize]))
            .take_while(|record| record.span.end > range.start)
            .any(|it| it.backing.is_some())
    }

    /// The allocation, live or ended, that touches `range` or else lies closest to it.
    pub(super) fn nearest(&self, range: Range<u64>) -> Option<Neighbour> {
        let below = self.tree.range(..range.end).next_back();
        let records = below.into_iter().chain(self.tree.range(range.end..).next());
        // Overruns are commoner than underruns, so of equals the one below is chosen.
        let gap = |span: &Range<u64>| match span.start.checked_sub(range.end) {
            Some(gap) => gap + PAGE_SIZE as u64,
            None => range.start.saturating_sub(span.end),
        };
        let record = (records.map(|(_, &number)| &self.records[number as usize]))
            .min_by_key(|it| gap(&it.span))?;
        Some(Neighbour {
            allocation: record.allocation,
            is_live: record.backing.is_some(),
        })
    }

    /// Gives `allocation` its id. It takes the place of whatever it overlaps.
    #[inline(always)]
    pub(super) fn insert(&mut self, mut allocation: Allocation, backing: Backing) {
        self.last_id = self.last_id.wrapping_add(1);
        allocation.id = self.last_id;
        let start = allocation.device_address;
        let span = start..start + allocation.size.max(1);
        if let Some(number) = self.hinted(start)
            && let record @ Record { backing: None, .. } = &mut self.records[number]
            && record.span.start == start
            && record.span.end >= span.end
        {
            (record.span, record.allocation) = (span, allocation);
            record.backing = Some(backing);
        } else {
            let backing = Some(backing);
            self.add(Record {
                span,
                allocation,
                backing,
                ended_at: 0,
            });
        }
        self.live += 1;
    }

    #[inline(never)]
    fn add(&mut self, record: Record) {
        let start = record.span.start;
        self.clear(record.span.clone());
        if self.tree.len() > 2 * self.live + ENDED_SLACK {
            self.sweep();
        }
        let number = self.vacant.pop().unwrap_or(self.records.len() as u32);
        match self.records.get_mut(number as usize) {
            Some(place) => *place = record,
            None => self.records.push(record),
        }
        self.tree.insert(start, number);
        self.hint_for(start).store(number, Ordering::Relaxed);
    }

    /// Takes every record that `range` touches out of the tree.
    pub(super) fn clear(&mut self, range: Range<u64>) {
        while let Some((&start, &number)) = self.tree.range(..range.end).next_back()
            && let record = &mut self.records[number as usize]
            && record.span.end > range.start
        {
            record.span = 0..0;
            self.live -= usize::from(record.backing.take().is_some());
            self.tree.remove(&start);
            self.vacant.push(number);
        }
    }

    fn sweep(&mut self) {
        self.tree.retain(|_, &mut number| {
            let record = &mut self.records[number as usize];
            let is_kept =
                record.backing.is_some() || self.ends.wrapping_sub(record.ended_at) < SPARED_ENDS;
            if !is_kept {
                record.span = 0..0;
                self.vacant.push(number);
            }
            is_kept
        });
    }

    /// As [`remove`](Self::remove), for a piece of a heap with nothing attached. Also returns its
    /// device.
    #[inline]
    pub(super) fn remove_piece(&mut self, start: u64) -> Option<(Placement, usize, Piece)> {
        let number = self.locate(start)?;
        let record = &mut self.records[number];
        let Some(Backing::Heap(placement, piece)) = record.backing else {
            return None;
        };
        if piece.address != start || record.allocation.has_attachments {
            return None;
        }
        record.backing = None;
        self.live -= 1;
        self.ends = self.ends.wrapping_add(1);
        record.ended_at = self.ends;
        Some((placement, record.allocation.device, piece))
    }

    pub(super) fn remove(
        &mut self,
        start: u64,
        is_meant: impl FnOnce(&Backing) -> bool,
    ) -> Option<(Allocation, Backing)> {
        let number = self.locate(start)?;
        let record = Some(&mut self.records[number]).filter(|it| it.span.start == start)?;
        let backing = record.backing.take_if(|backing| is_meant(backing))?;
        self.live -= 1;
        self.ends = self.ends.wrapping_add(1);
        record.ended_at = self.ends;
        Some((record.allocation, backing))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::MemoryKind;

    fn insert(index: &mut Index, range: Range<u64>) {
        let size = range.end - range.start;
        let allocation = Allocation::new(MemoryKind::Device, range.start, size, 0);
        index.insert(allocation, Backing::Borrowed);
    }

    #[test]
    fn a_smaller_allocation_in_an_ended_record_survives_a_neighbour() {
        let mut index = Index::default();
        insert(&mut index, 4096..8192);
        index.remove(4096, |_| true);
        insert(&mut index, 4096..4104);
        insert(&mut index, 4104..4112);
        assert_eq!(index.get(4096).map(|(found, _)| found.size), Some(8));
    }

    #[test]
    fn the_latest_frees_are_remembered_across_sweeps() {
        let mut index = Index::default();
        for number in 1..5000u64 {
            insert(&mut index, number << 16..(number << 16) + 8);
            index.remove(number << 16, |_| true);
            let oldest = number.saturating_sub(511).max(1) << 16;
            let found = index.nearest(oldest..oldest + 4096).unwrap();
            assert_eq!((found.allocation.address, found.is_live), (oldest, false));
        }
    }

    #[test]
    fn it_answers_as_a_plain_list_does_and_ended_records_do_not_pile_up() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut index, mut list) = (Index::default(), Vec::<Range<u64>>::new());
        for step in 0..40_000 {
            // Half stay in a corner, where they meet ended records, and half move on for good.
            let base = if random.bool() { 0 } else { step * 4096 };
            let start = base + random.u64(1..64) * 256;
            let range = start..start + random.u64(1..1000);
            let overlaps = |other: &Range<u64>| other.start < range.end && range.start < other.end;
            assert_eq!(index.touches(range.clone()), list.iter().any(overlaps));
            if !list.iter().any(overlaps) {
                insert(&mut index, range.clone());
                list.push(range);
            }
            if list.len() > 20 {
                let gone = list.swap_remove(random.usize(..list.len()));
                assert!(index.remove(gone.start + 1, |_| true).is_none());
                assert!(index.remove(gone.start, |_| true).is_some());
                assert!(index.remove(gone.start, |_| true).is_none());
            }
            assert!(list.iter().all(|range| index.get(range.start).is_some()));
            let address = random.u64(0..70 * 256);
            assert_eq!(
                index.get(address).map(|(found, _)| found.address),
                (list.iter().find(|range| range.contains(&address))).map(|range| range.start)
            );
        }
        assert!(index.records.len() < 2 * ENDED_SLACK);
    }
}
