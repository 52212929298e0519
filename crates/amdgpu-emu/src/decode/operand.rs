//! Operand codes.

use super::Decoder;
use crate::float::{F16, Float};
use crate::instruction::{Operand, Place, Supplied, Undecodable};
use crate::op::{Traits, Type, Value};
use crate::wave::sreg;

pub(super) const SDWA: u32 = 249;
pub(super) const VCC: u32 = sreg::VCC as u32;
pub(super) const LITERAL: u32 = 255;
pub(super) const FIRST_VGPR: u32 = 256;

const RESERVED: Undecodable = Undecodable::Invalid("an operand has a code that is reserved there");

/// The constants from code 240 on. The last is 1/(2 pi), as the hardware has it.
const FLOATS: [f64; 9] = [
    0.5,
    -0.5,
    1.0,
    -1.0,
    2.0,
    -2.0,
    4.0,
    -4.0,
    f64::from_bits(0x3FC4_5F30_6DC9_C882),
];

pub(super) fn vector_register(index: u32, accumulator: bool) -> Place {
    if accumulator {
        Place::Accumulator(index as u16)
    } else {
        Place::Vector(index as u16)
    }
}

pub(super) fn to_accumulator(operand: &mut Operand) {
    if let Place::Vector(index) = operand.place {
        operand.place = Place::Accumulator(index);
    }
}

impl Decoder<'_, '_> {
    pub(super) fn scalar_register(&self, code: u32) -> Result<Place, Undecodable> {
        match (code, self.major) {
            (125, 10) | (124, 11..) => Ok(Place::Null),
            (125, 11..) => Ok(Place::Scalar(sreg::M0)),
            (0..=124 | 126 | 127, _) => Ok(Place::Scalar(code as u8)),
            _ => Err(RESERVED),
        }
    }

    /// A mask takes as many registers as the wave's lanes need.
    pub(super) fn typed(&self, place: Place, ty: Type) -> Operand {
        let dwords = if ty == Type::Mask {
            (self.lanes / 32) as u8
        } else {
            ty.dwords()
        };
        Operand {
            ty,
            ..Operand::words(place, dwords)
        }
    }

    pub(super) fn source(&mut self, code: u32, ty: Type) -> Result<Operand, Undecodable> {
        let narrow = self.typed(Place::None, ty).dwords == 1;
        let integer = |value: i64| {
            Place::Inline(if narrow {
                (value as i32).raw()
            } else {
                value.raw()
            })
        };
        let place = match code {
            0..=127 => self.scalar_register(code)?,
            128..=192 => integer(i64::from(code) - 128),
            193..=208 => integer(192 - i64::from(code)),
            235 => Place::Supplied(Supplied::SharedBase),
            236 => Place::Supplied(Supplied::SharedLimit),
            237 => Place::Supplied(Supplied::PrivateBase),
            238 => Place::Supplied(Supplied::PrivateLimit),
            240..=248 => {
                let value = FLOATS[code as usize - 240];
                Place::Inline(match ty {
                    Type::F16 | Type::F16x2 => F16::nearest(value).raw(),
                    Type::Bf16 | Type::Bf16x2 => f32::nearest(value).raw() >> 16,
                    _ if narrow => f32::nearest(value).raw(),
                    _ => value.raw(),
                })
            }
            251 => Place::Supplied(Supplied::VccIsZero),
            252 => Place::Supplied(Supplied::ExecIsZero),
            253 => Place::Supplied(Supplied::Scc),
            LITERAL => {
                let word = self.word(self.literal_at.ok_or(RESERVED)?)?.0;
                Place::Literal(match ty {
                    Type::F64 => u64::from(word) << 32,
                    Type::I64 => i64::from(word as i32).raw(),
                    _ => word.into(),
                })
            }
            FIRST_VGPR.. if ty != Type::Mask => vector_register(code - FIRST_VGPR, false),
            _ => return Err(RESERVED),
        };
        Ok(self.typed(place, ty))
    }
}

/// The codes of three sources, in an encoding that has fields for two.
pub(super) fn with_third_source(traits: Traits, first: u32, second: u32) -> [u32; 3] {
    if traits.contains(Traits::LITERAL_FACTOR) {
        [first, LITERAL, second]
    } else if traits.contains(Traits::LITERAL_ADDEND) {
        [first, second, LITERAL]
    } else {
        [first, second, VCC]
    }
}
