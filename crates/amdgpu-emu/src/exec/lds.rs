//! A work-group's local data share. As on hardware, words past its end read as zero and are not
//! written.

use crate::POISON;
use crate::row::{Row, lanes_of, whole_wave};

/// As many lanes as one vector of the host holds.
const RUN: usize = 8;

/// LDS is allocated in blocks of this many bytes.
const GRANULE: u32 = 512;

#[derive(Debug, Default)]
pub(crate) struct Lds {
    words: Vec<u32>,
}

impl Lds {
    pub(crate) fn reset(&mut self, bytes: u32) {
        self.words.clear();
        self.words
            .resize(bytes.next_multiple_of(GRANULE) as usize / 4, POISON);
    }

    pub(super) fn holds(&self, address: u32, bytes: usize) -> bool {
        address as usize + bytes <= 4 * self.words.len()
    }

    /// Reads up to eight bytes, at any alignment.
    pub(crate) fn read(&self, address: u32, bytes: usize) -> u64 {
        let word = |index: usize| {
            u128::from(
                self.words
                    .get(address as usize / 4 + index)
                    .copied()
                    .unwrap_or(0),
            )
        };
        let window = (word(0) | word(1) << 32 | word(2) << 64) >> (8 * (address % 4));
        window as u64 & u64::MAX >> (64 - 8 * bytes)
    }

    /// Writes up to eight bytes, at any alignment.
    pub(crate) fn write(&mut self, address: u32, bytes: usize, value: u64) {
        let shift = 8 * (address % 4);
        let (mask, value) = (
            u128::from(u64::MAX >> (64 - 8 * bytes)) << shift,
            u128::from(value) << shift,
        );
        for (index, word) in self
            .words
            .iter_mut()
            .skip(address as usize / 4)
            .take(3)
            .enumerate()
        {
            let mask = (mask >> (32 * index)) as u32;
            *word = *word & !mask | (value >> (32 * index)) as u32 & mask;
        }
    }

    /// The index of each lane's first word, if all `lanes` access whole words within the share.
    /// The other lanes get zero.
    #[inline(always)]
    fn word_indices(&self, addresses: &Row, lanes: u64, bytes: usize) -> Option<Row> {
        let mut indices = Row::ZERO;
        indices.blend(addresses, lanes);
        let (mut any, mut highest) = (bytes as u32, 0);
        for index in indices.iter_mut() {
            (any, highest) = (any | *index, highest.max(*index));
            *index /= 4;
        }
        (any % 4 == 0 && self.holds(highest, bytes)).then_some(indices)
    }

    /// Loads `bytes` for each of `lanes`. The other lanes of `rows` are left meaningless.
    #[inline(always)]
    pub(super) fn load(&self, addresses: &Row, lanes: u64, bytes: usize, rows: &mut [Row]) {
        let rows = &mut rows[..bytes.div_ceil(4)];
        let Some(indices) = self.word_indices(addresses, lanes, bytes) else {
            return self.load_anywhere(addresses, lanes, bytes, rows);
        };
        let runs = (64 - lanes.leading_zeros() as usize).div_ceil(RUN);
        let indices = &indices.as_chunks().0[..runs];
        match rows {
            [a] => self.load_runs(indices, [a]),
            [a, b] => self.load_runs(indices, [a, b]),
            [a, b, c] => self.load_runs(indices, [a, b, c]),
            [a, b, c, d, ..] => self.load_runs(indices, [a, b, c, d]),
            [] => {}
        }
    }

    /// Neighbouring lanes mostly read one word, or consecutive ones, which takes no gather.
    #[inline(always)]
    fn load_runs<const WORDS: usize>(&self, indices: &[[u32; RUN]], mut rows: [&mut Row; WORDS]) {
        // If the compiler sees that the first step is zero, it compares the other seven one by one.
        let steps: [u32; RUN] = std::hint::black_box(std::array::from_fn(|lane| lane as u32));
        for (run, indices) in indices.iter().enumerate() {
            let first = indices[0];
            let words = &self.words[first as usize..];
            let targets = rows
                .iter_mut()
                .map(|row| &mut row.as_chunks_mut::<RUN>().0[run])
                .enumerate();
            if *indices == [first; RUN] {
                let words = &words[..WORDS];
                targets.for_each(|(word, lanes)| lanes.fill(words[word]));
            } else if *indices == steps.map(|step| first.wrapping_add(step)) {
                let words = &words[..WORDS + RUN - 1];
                targets.for_each(|(word, lanes)| lanes.copy_from_slice(&words[word..][..RUN]));
            } else {
                targets.for_each(|(word, lanes)| {
                    *lanes = std::array::from_fn(|lane| self.words[indices[lane] as usize + word])
                });
            }
        }
    }

    fn load_anywhere(&self, addresses: &Row, lanes: u64, bytes: usize, rows: &mut [Row]) {
        for (word, row) in rows.iter_mut().enumerate() {
            for lane in lanes_of(lanes) {
                row[lane] =
                    self.read(addresses[lane].wrapping_add(4 * word as u32), bytes.min(4)) as u32;
            }
        }
    }

    /// Stores `bytes` for each of `lanes`.
    #[inline(always)]
    pub(super) fn store(&mut self, addresses: &Row, lanes: u64, bytes: usize, rows: &[Row]) {
        let indices = self.word_indices(addresses, lanes, bytes);
        if let (Some(indices), [row], Some(count)) = (&indices, rows, whole_wave(lanes))
            && is_consecutive(&indices[..count])
        {
            return self.words[indices[0] as usize..][..count].copy_from_slice(&row[..count]);
        }
        for (word, row) in rows.iter().enumerate() {
            match &indices {
                Some(indices) => lanes_of(lanes)
                    .for_each(|lane| self.words[indices[lane] as usize + word] = row[lane]),
                None => lanes_of(lanes).for_each(|lane| {
                    self.write(
                        addresses[lane].wrapping_add(4 * word as u32),
                        bytes.min(4),
                        row[lane].into(),
                    );
                }),
            }
        }
    }
}

#[inline(always)]
fn is_consecutive(indices: &[u32]) -> bool {
    let expected = |lane: usize| indices[0].wrapping_add(lane as u32);
    (0..indices.len()).fold(0, |any, lane| any | indices[lane] ^ expected(lane)) == 0
}
