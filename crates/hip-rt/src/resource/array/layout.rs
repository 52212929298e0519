//! Where the image hardware looks for the texels of a linear image, as AMD's addrlib has it.
//!
//! Each slice holds all its levels, and a level's sides are rounded up in memory, not down.
//!
//! This was compared with ROCm 6.3's addrlib on 4,000 random images for each of gfx9, gfx10.1, gfx10.3, gfx11
//! and gfx12. addrlib differs in two ways that move no texel. On gfx12 it trims the padding after an image's
//! only slice, and on gfx9 its offsets of levels wrap at 4 GiB.

use kfd_ioctl::Generation;

use super::TEXTURE_ALIGNMENT;
use super::format::Format;
use super::shape::ArrayShape;

#[derive(Clone, Copy, Default)]
pub(crate) struct Level {
    /// Bytes from the start of its slice.
    pub(super) offset: usize,
    pub(crate) pitch: usize,
}

pub(crate) struct Layout {
    levels: Box<[Level]>,
    pub(crate) slice_pitch: usize,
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

    pub(crate) fn levels(&self) -> u32 {
        self.levels.len() as u32
    }

    pub(crate) fn level(&self, level: u32) -> Level {
        self.levels[level as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::ArrayShape::{Cubes, LayeredLine, LayeredPlane, Volume};
    use super::Generation::{Gfx9, Gfx10_1, Gfx10_3, Gfx11, Gfx12};
    use super::*;
    use crate::Channel::{F32, U8};

    /// What ROCm 6.3's addrlib computes on gfx9, on gfx10 and gfx11, and on gfx12: the bytes of a
    /// slice, and then the offset and pitch of each of three levels.
    #[test]
    #[rustfmt::skip]
    fn levels_lie_where_addrlib_puts_them() {
        for (channel, channels, shape, [gfx9, gfx10, gfx12]) in [
            (F32, 4, LayeredPlane(20, 5, 2), [
                [5120, 0, 512, 2560, 512, 4096, 512],
                [3840, 1280, 512, 512, 256, 0, 256],
                [3840, 1280, 384, 512, 256, 0, 128],
            ]),
            (F32, 1, LayeredLine(100, 3), [
                [1536, 0, 512, 512, 512, 1024, 512],
                [1024, 512, 512, 256, 256, 0, 256],
                [1024, 512, 512, 256, 256, 0, 128],
            ]),
            (U8, 4, Cubes(70, 1), [
                [62976, 0, 512, 35840, 512, 53760, 512],
                [49408, 13568, 512, 4608, 256, 0, 256],
                [49408, 13568, 384, 4608, 256, 0, 128],
            ]),
            (U8, 1, Volume(300, 9, 5), [
                [8704, 0, 512, 4608, 512, 7168, 512],
                [6656, 2048, 512, 768, 256, 0, 256],
                [6656, 2048, 384, 768, 256, 0, 128],
            ]),
        ] {
            let format = Format::new(channel, channels).unwrap();
            for (generation, expected) in [
                (Gfx9, gfx9), (Gfx10_1, gfx10), (Gfx10_3, gfx10), (Gfx11, gfx10), (Gfx12, gfx12),
            ] {
                let layout = Layout::new(generation, format, shape, 3);
                let mut found = vec![layout.slice_pitch];
                found.extend(layout.levels.iter().flat_map(|level| [level.offset, level.pitch]));
                assert_eq!(found, expected, "{shape:?} on {generation:?}");
            }
        }
    }
}
