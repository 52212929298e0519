//! Where the image hardware looks for the texels of a linear image, as AMD's addrlib has it.
//!
//! Each slice holds all its levels, and a level's sides are rounded up in memory, not down.

use kfd_ioctl::Generation;

use super::{ArrayShape, Format, TEXTURE_ALIGNMENT};

#[derive(Clone, Copy, Default)]
pub(super) struct Level {
    /// Bytes from the start of its slice.
    pub(super) offset: usize,
    pub(super) pitch: usize,
}

pub(super) struct Layout {
    levels: Box<[Level]>,
    pub(super) slice_pitch: usize,
}

impl Layout {
    pub(super) fn new(
        generation: Generation,
        format: Format,
        shape: ArrayShape,
        count: u32,
    ) -> Self {
        let [width, height, _] = shape.size();
        let is_gfx9 = generation < Generation::Gfx10_1;
        let row_alignment = match generation {
            Generation::Gfx12 => TEXTURE_ALIGNMENT / 2,
            _ => TEXTURE_ALIGNMENT,
        };
        let mut levels = vec![Level::default(); count as usize].into_boxed_slice();
        let mut offset = 0;
        for place in 0..levels.len() {
            // gfx9 starts with the largest level and keeps its pitch. Later ones start with the smallest.
            let level = if is_gfx9 {
                place
            } else {
                levels.len() - 1 - place
            };
            let row = format.size()
                * if is_gfx9 {
                    width
                } else {
                    width.div_ceil(1 << level)
                };
            let pitch = row.next_multiple_of(row_alignment);
            levels[level] = Level { offset, pitch };
            offset += row.next_multiple_of(TEXTURE_ALIGNMENT) * height.div_ceil(1 << level);
        }
        let slice_pitch = offset;
        Self {
            levels,
            slice_pitch,
        }
    }

    pub(super) fn levels(&self) -> u32 {
        self.levels.len() as u32
    }

    pub(super) fn level(&self, level: u32) -> Level {
        self.levels[level as usize]
    }
}
