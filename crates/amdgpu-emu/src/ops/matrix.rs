//! Matrix fused multiply-add: `D = A * B + C`, with each matrix spread over the whole wave.

use crate::exec::Context;
use crate::float::{F16, Float};
use crate::instruction::{Instruction, Operand, Sharing};
use crate::op::{Action, Op, Type, Value};
use crate::row::{LANES, Row, join};

/// What A and B hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Element {
    I8,
    F16,
    Bf16,
    F32,
    F64,
}

/// `blocks` separate products of a `size` by `depth` matrix and a `depth` by `size` one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    element: Element,
    size: usize,
    depth: usize,
    blocks: usize,
}

pub(crate) fn mfma(element: Element, size: usize, depth: usize, blocks: usize) -> Op {
    Op::bare(Action::Matrix(Shape {
        element,
        size,
        depth,
        blocks,
    }))
}

impl Shape {
    fn element_bits(self) -> usize {
        match self.element {
            Element::I8 => 8,
            Element::F16 | Element::Bf16 => 16,
            Element::F32 => 32,
            Element::F64 => 64,
        }
    }

    /// How many elements of A, and of B, each lane holds.
    fn factors_per_lane(self) -> usize {
        self.size * self.depth * self.blocks / LANES
    }

    pub(crate) fn factor_dwords(self) -> u8 {
        (self.factors_per_lane() * self.element_bits() / 32) as u8
    }

    pub(crate) fn sum_type(self) -> Type {
        match self.element {
            Element::I8 => Type::B32,
            Element::F64 => Type::F64,
            _ => Type::F32,
        }
    }

    pub(crate) fn sum_dwords(self) -> u8 {
        (self.size * self.size * self.blocks / LANES) as u8 * self.sum_type().dwords()
    }

    /// The block, row and column of the `item`th element that `lane` holds of C and D.
    fn locate(self, item: usize, lane: usize) -> (usize, usize, usize) {
        let (group, column) = (lane / self.size, lane % self.size);
        match (self.element, self.size) {
            (Element::F64, 4) => (group % 4, group / 4, column),
            (Element::F64, _) => (0, 4 * item + group, column),
            (_, 4) => (group, item, column),
            // Four rows at a time go to each group of lanes in turn.
            _ => {
                let row = 4 * (item / 4 * (LANES / self.size) + group) + item % 4;
                (row / self.size, row % self.size, column)
            }
        }
    }

    /// The values that each lane holds of A or B. Sixteen-bit denormals are flushed.
    fn factors(self, cx: &Context, operand: &Operand) -> [[f64; 4]; LANES] {
        let (low, high) = (
            cx.row(operand, 0),
            cx.row(operand, usize::from(operand.dwords) - 1),
        );
        std::array::from_fn(|lane| {
            std::array::from_fn(|item| {
                let bits =
                    join(low[lane], high[lane]).wrapping_shr((item * self.element_bits()) as u32);
                match self.element {
                    Element::I8 => (bits as i8).into(),
                    Element::F16 => F16::from_raw(bits).flushed().wide(),
                    Element::Bf16 => f32::from_raw(bits << 16).flushed().wide(),
                    Element::F32 => f32::from_raw(bits).wide(),
                    Element::F64 => f64::from_raw(bits),
                }
            })
        })
    }

    fn accumulate(self, sum: u64, pairs: impl Iterator<Item = (f64, f64)>) -> u64 {
        match self.element {
            Element::I8 => pairs
                .fold(sum as i32, |sum, (a, b)| sum.wrapping_add((a * b) as i32))
                .raw(),
            Element::F32 => pairs
                .fold(f32::from_raw(sum), |sum, (a, b)| {
                    (a as f32).mul_add(b as f32, sum)
                })
                .raw(),
            Element::F64 => pairs
                .fold(f64::from_raw(sum), |sum, (a, b)| a.mul_add(b, sum))
                .raw(),
            Element::F16 | Element::Bf16 => {
                let sum = pairs.fold(f32::from_raw(sum).flushed().wide(), |sum, (a, b)| {
                    sum + a * b
                });
                f32::nearest(sum).flushed().raw()
            }
        }
    }

    /// Ignores EXEC and the rounding mode, as the hardware does.
    pub(crate) fn multiply(self, cx: &mut Context, inst: &Instruction, sharing: Sharing) {
        let [a, b, c, _] = &inst.sources;
        let (a, b) = (self.factors(cx, a), self.factors(cx, b));
        let (width, per_lane) = (
            usize::from(self.sum_type().dwords()),
            self.factors_per_lane(),
        );
        let sharing = if self.element == Element::F64 {
            Sharing {
                cbsz: 0,
                abid: 0,
                blgp: 0,
            }
        } else {
            sharing
        };
        let mut sums = [Row::ZERO; 32];
        let sums = &mut sums[..self.sum_dwords().into()];
        for (item, words) in sums.chunks_exact_mut(width).enumerate() {
            // A constant stands for every element.
            let first = if cx.wave.rows(c).is_some() {
                item * width
            } else {
                0
            };
            let (low, high) = (cx.row(c, first), cx.row(c, first + width - 1));
            for lane in 0..LANES {
                let (block, row, column) = self.locate(item, lane);
                let holder =
                    |block, index, k| index + self.size * (block + self.blocks * (k / per_lane));
                let pairs = (0..self.depth).map(|k| {
                    let a_lane = holder(sharing.a_block(block) % self.blocks, row, k);
                    (
                        a[a_lane][k % per_lane],
                        b[sharing.b_lane(holder(block, column, k))][k % per_lane],
                    )
                });
                let sum = self.accumulate(join(low[lane], high[lane]), pairs);
                words[width - 1][lane] = (sum >> 32) as u32;
                words[0][lane] = sum as u32;
            }
        }
        cx.wave.write_rows(&inst.result, sums, u64::MAX);
    }
}

impl Sharing {
    /// The block whose A stands in for that of `block`.
    fn a_block(self, block: usize) -> usize {
        let group = (1 << self.cbsz) - 1;
        block & !group | usize::from(self.abid) & group
    }

    /// The lane whose B stands in for that of `lane`.
    fn b_lane(self, lane: usize) -> usize {
        match usize::from(self.blgp) {
            0 => lane,
            pattern @ (1 | 2) => lane % 32 + 32 * (pattern - 1),
            3 => (lane + 16) % LANES,
            pattern => lane % 16 + 16 * (pattern - 4),
        }
    }
}
