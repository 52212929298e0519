//! Best-fit bookkeeping of free address ranges.

use std::collections::{BTreeMap, BTreeSet};

use kfd_ioctl::GpuAddress;

/// A block's place in the order in which blocks were made.
pub(super) type Serial = u64;

/// Free ranges, merged wherever they touch. Every operation takes logarithmic time.
#[derive(Default)]
pub(super) struct FreeList {
    by_address: BTreeMap<GpuAddress, (u64, Serial)>,
    by_size: BTreeSet<(u64, Serial, GpuAddress)>,
    total: u64,
}

impl FreeList {
    pub(super) fn total(&self) -> u64 {
        self.total
    }

    /// The bytes in ranges of at least `least`.
    pub(super) fn total_from(&self, least: u64) -> u64 {
        self.by_size
            .range((least, 0, GpuAddress::NULL)..)
            .map(|range| range.0)
            .sum()
    }

    /// Takes the front of the smallest range that is large enough. Of equals it takes the one in the
    /// oldest block, so that what is lost to holes does not depend on where Linux put the blocks.
    pub(super) fn take(&mut self, size: u64) -> Option<GpuAddress> {
        let &(length, block, start) = self.by_size.range((size, 0, GpuAddress::NULL)..).next()?;
        self.remove(start);
        if length > size {
            self.insert(start + size, length - size, block);
        }
        Some(start)
    }

    pub(super) fn give(&mut self, mut start: GpuAddress, mut size: u64, block: Serial) {
        if size == 0 {
            return;
        }
        size += self.remove(start + size);
        if let Some((&before, &(length, _))) = self.by_address.range(..start).next_back()
            && before + length == start
        {
            self.remove(before);
            (start, size) = (before, size + length);
        }
        self.insert(start, size, block);
    }

    /// Takes exactly this range, if it is one whole free range.
    pub(super) fn take_whole(&mut self, start: GpuAddress, size: u64) -> bool {
        let is_whole = self.by_address.get(&start).is_some_and(|it| it.0 == size);
        if is_whole {
            self.remove(start);
        }
        is_whole
    }

    fn insert(&mut self, start: GpuAddress, size: u64, block: Serial) {
        self.by_address.insert(start, (size, block));
        self.by_size.insert((size, block, start));
        self.total += size;
    }

    /// Returns the length of the range that began at `start`, which is zero if none did.
    fn remove(&mut self, start: GpuAddress) -> u64 {
        let Some((size, block)) = self.by_address.remove(&start) else {
            return 0;
        };
        self.by_size.remove(&(size, block, start));
        self.total -= size;
        size
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_equal_ranges_the_oldest_blocks_is_taken_wherever_it_lies() {
        for (older, newer) in [(0x1000, 0x9000), (0x9000, 0x1000)] {
            let mut list = FreeList::default();
            list.give(GpuAddress(newer), 256, 2);
            list.give(GpuAddress(older), 256, 1);
            assert_eq!(list.take(256), Some(GpuAddress(older)));
        }
    }

    #[test]
    fn random_use_never_hands_out_a_unit_twice_and_merges_back_into_one() {
        const UNITS: u64 = 4096;
        let mut random = fastrand::Rng::with_seed(1);
        let mut list = FreeList::default();
        list.give(GpuAddress::NULL, UNITS, 0);
        let mut used = vec![false; UNITS as usize];
        let mut live = Vec::new();
        for _ in 0..5000 {
            if live.is_empty() || random.f32() < 0.55 {
                let size = random.u64(1..200);
                let Some(start) = list.take(size) else {
                    let longest = used.split(|&used| used).map(<[bool]>::len).max();
                    assert!(longest < Some(size as usize));
                    continue;
                };
                let units = &mut used[start.0 as usize..][..size as usize];
                assert!(!units.contains(&true));
                units.fill(true);
                live.push((start, size));
            } else {
                let (start, size) = live.swap_remove(random.usize(..live.len()));
                used[start.0 as usize..][..size as usize].fill(false);
                list.give(start, size, 0);
            }
            assert_eq!(
                list.total(),
                used.iter().filter(|&&used| !used).count() as u64
            );
        }
        for (start, size) in live {
            list.give(start, size, 0);
        }
        assert!(list.take_whole(GpuAddress::NULL, UNITS));
    }
}
