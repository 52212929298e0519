//! Sets of addresses, to the byte.

use std::ops::Range;

/// Bounds the memory of a set. Addresses in further pieces are left out, and so go unwatched.
const MOST_PIECES: usize = 1 << 16;

/// Pieces in rising order, no two of which touch.
#[derive(Clone, Default)]
pub(crate) struct Ranges(Vec<Range<u64>>);

impl Ranges {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Range<u64>> {
        self.0.iter().cloned()
    }

    /// The first piece that ends after `address`.
    fn piece_from(&self, address: u64) -> Option<&Range<u64>> {
        self.0.get(self.0.partition_point(|it| it.end <= address))
    }

    /// The lowest address of `range` that is in the set.
    pub(crate) fn first_in(&self, range: &Range<u64>) -> Option<u64> {
        let first = self.piece_from(range.start)?.start.max(range.start);
        (first < range.end).then_some(first)
    }

    pub(crate) fn covers(&self, range: &Range<u64>) -> bool {
        (self.piece_from(range.start))
            .is_some_and(|it| it.start <= range.start && range.end <= it.end)
    }

    pub(crate) fn first_in_both(&self, other: &Self) -> Option<u64> {
        self.0.iter().find_map(|piece| other.first_in(piece))
    }

    pub(crate) fn remove(&mut self, range: &Range<u64>) {
        let sides = |it: Range<u64>| {
            [
                it.start..it.end.min(range.start),
                it.start.max(range.end)..it.end,
            ]
        };
        *self = self.iter().flat_map(sides).collect();
    }
}

impl Extend<Range<u64>> for Ranges {
    fn extend<I: IntoIterator<Item = Range<u64>>>(&mut self, pieces: I) {
        self.0
            .extend(pieces.into_iter().filter(|it| !it.is_empty()));
        // The stable sort merges runs that are in order already.
        self.0.sort_by_key(|it| it.start);
        self.0.dedup_by(|next, kept| join(kept, next));
        self.0.truncate(MOST_PIECES);
    }
}

impl FromIterator<Range<u64>> for Ranges {
    fn from_iter<I: IntoIterator<Item = Range<u64>>>(pieces: I) -> Self {
        let mut set = Self::default();
        set.extend(pieces);
        set
    }
}

/// Makes `kept` hold `next` too, if that starts in it or at its end.
fn join(kept: &mut Range<u64>, next: &Range<u64>) -> bool {
    let touches = (kept.start..=kept.end).contains(&next.start);
    if touches {
        kept.end = kept.end.max(next.end);
    }
    touches
}

/// A set that is cheap to add to.
#[derive(Default)]
pub(super) struct Log {
    sorted: Ranges,
    recent: Vec<Range<u64>>,
}

impl Log {
    #[inline]
    pub(super) fn add(&mut self, range: Range<u64>) {
        if !self.recent.last_mut().is_some_and(|it| join(it, &range)) {
            self.recent.push(range);
            if self.recent.len() == MOST_PIECES {
                self.sorted.extend(self.recent.drain(..));
            }
        }
    }

    pub(super) fn move_to(&mut self, other: &mut Self) {
        (self.sorted.0.drain(..).chain(self.recent.drain(..))).for_each(|it| other.add(it));
    }

    pub(super) fn take(&mut self) -> Ranges {
        self.sorted.extend(self.recent.drain(..));
        std::mem::take(&mut self.sorted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_agrees_with_a_mask_of_bits() {
        let mask = |range: &Range<u64>| range.clone().fold(0u64, |bits, at| bits | 1 << at);
        let lowest = |bits: u64| (bits != 0).then(|| bits.trailing_zeros().into());
        for seed in 0..500 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut range = || {
                let start = rng.u64(..56);
                start..start + rng.u64(1..9)
            };
            let (mut log, mut bits) = (Log::default(), 0);
            for piece in [(); 6].map(|()| range()) {
                bits |= mask(&piece);
                log.add(piece);
            }
            let (mut set, removed, asked) = (log.take(), range(), range());
            set.remove(&removed);
            bits &= !mask(&removed);
            assert_eq!(set.iter().map(|it| mask(&it)).sum::<u64>(), bits);
            assert_eq!(set.covers(&asked), mask(&asked) & !bits == 0);
            assert_eq!(set.first_in(&asked), lowest(mask(&asked) & bits));
        }
    }
}
