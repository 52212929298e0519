//! What ACQUIRE_MEM and RELEASE_MEM do to the caches.

use std::ops::Range;

use crate::chip::Chip;
use crate::gpu::Gpu;
use crate::memory::{ALL_ADDRESSES, Cache};

/// The addresses for which each action is asked.
#[derive(Default)]
pub(super) struct Actions {
    pub invalidate_instructions: Option<Range<u64>>,
    pub invalidate_scalar: Option<Range<u64>>,
    pub invalidate_vector: Option<Range<u64>>,
    pub invalidate_gl1: Option<Range<u64>>,
    pub invalidate_l2: Option<Range<u64>>,
    pub write_back_l2: Option<Range<u64>>,
}

fn if_set(word: u32, bit: u32, range: &Range<u64>) -> Option<Range<u64>> {
    (word >> bit & 1 != 0).then(|| range.clone())
}

/// By GL1_RANGE, GL2_RANGE or GLI_INV. Linux calls 3 "first and last", and IREE means the whole range by it.
/// In GL2_RANGE, 1 selects the volatile lines, of which there are none here.
fn selected(selector: u32, range: &Range<u64>) -> Range<u64> {
    match selector & 3 {
        0 => ALL_ADDRESSES,
        1 => 0..0,
        _ => range.clone(),
    }
}

impl Actions {
    /// Both are in units of 256 bytes.
    pub(super) fn range(base: u64, size: u64) -> Range<u64> {
        base << 8..(base << 8).saturating_add(size << 8)
    }

    /// ACQUIRE_MEM's, up to gfx9. ROCr leaves TCL1_ACTION_ENA out beside TC_ACTION_ENA.
    pub(super) fn of_coher_cntl(asked: u32, range: Range<u64>) -> Self {
        Self {
            write_back_l2: if_set(asked, 18, &range),
            invalidate_vector: if_set(asked | asked >> 1, 22, &ALL_ADDRESSES),
            invalidate_l2: if_set(asked, 23, &range),
            invalidate_scalar: if_set(asked, 27, &ALL_ADDRESSES),
            invalidate_instructions: if_set(asked, 29, &range),
            invalidate_gl1: None,
        }
    }

    /// ACQUIRE_MEM's, from gfx10 on. `None` for GL2_DISCARD and RANGE_IS_PA.
    pub(super) fn of_gcr_cntl(asked: u32, range: Range<u64>) -> Option<Self> {
        let (first, second) = (selected(asked >> 2, &range), selected(asked >> 11, &range));
        (asked & (1 << 13 | 1 << 18) == 0).then(|| Self {
            invalidate_instructions: match asked & 3 {
                0 => None,
                1 => Some(ALL_ADDRESSES),
                _ => Some(range),
            },
            invalidate_scalar: if_set(asked, 7, &first),
            invalidate_vector: if_set(asked, 8, &first),
            invalidate_gl1: if_set(asked, 9, &first),
            invalidate_l2: if_set(asked, 14, &second),
            write_back_l2: if_set(asked, 15, &second),
        })
    }

    /// RELEASE_MEM's, which reach the scalar cache only from gfx11 on, and never the instruction cache.
    pub(super) fn at_end_of_pipe(chip: &Chip, event: u32) -> Option<Self> {
        let all = &ALL_ADDRESSES;
        if chip.major() < 10 {
            return Some(Self {
                write_back_l2: if_set(event, 15, all),
                invalidate_vector: if_set(event | event >> 1, 16, all),
                invalidate_l2: if_set(event, 17, all),
                ..Self::default()
            });
        }
        let second = selected(event >> 17, &(0..0));
        (event & 1 << 19 == 0).then(|| Self {
            invalidate_vector: if_set(event, 14, all),
            invalidate_gl1: if_set(event, 15, all),
            invalidate_l2: if_set(event, 20, &second),
            write_back_l2: if_set(event, 21, &second),
            invalidate_scalar: if_set(event, 30, all).filter(|_| chip.major() >= 11),
            invalidate_instructions: None,
        })
    }

    /// Whether each is asked for, in the order of the fields.
    pub(super) fn asked(&self) -> [bool; 6] {
        [
            &self.invalidate_instructions,
            &self.invalidate_scalar,
            &self.invalidate_vector,
            &self.invalidate_gl1,
            &self.invalidate_l2,
            &self.write_back_l2,
        ]
        .map(Option::is_some)
    }

    pub(super) fn apply(&self, gpu: &Gpu) {
        if !gpu.executes {
            return;
        }
        // A chip with no such cache has nothing old in it.
        let gl1 = match gpu.chip.has_gl1() {
            true => self.invalidate_gl1.clone(),
            false => Some(ALL_ADDRESSES),
        };
        if self.invalidate_scalar.is_some()
            || self.invalidate_vector.is_some()
            || self.invalidate_gl1.is_some()
        {
            gpu.space().invalidate_first_level([
                (Cache::Scalar, self.invalidate_scalar.clone()),
                (Cache::Vector, self.invalidate_vector.clone()),
                (Cache::Gl1, gl1),
            ]);
        }
        if let Some(range) = &self.write_back_l2 {
            let space = gpu.space_mut();
            space.l1.release();
            space.write_back_range(range);
        }
        if let Some(range) = &self.invalidate_l2 {
            gpu.space_mut().invalidate_range(range);
        }
        if let Some(range) = self.invalidate_instructions.clone() {
            let _no_shader_runs = gpu.space_mut();
            gpu.code.invalidate(range);
        }
    }
}
