//! The operand codes of gfx9.

use crate::float::{F16, Float};
use crate::instruction::{Operand, Place, Supplied, Undecodable, Words};
use crate::op::{Type, Value};

pub(super) const SDWA: u32 = 249;
pub(super) const DPP: u32 = 250;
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

pub(super) fn scalar_register(code: u32) -> Result<Place, Undecodable> {
    match code {
        0..=124 | 126 | 127 => Ok(Place::Scalar(code as u8)),
        _ => Err(RESERVED),
    }
}

pub(super) fn vector_register(index: u32, accumulator: bool) -> Place {
    if accumulator {
        Place::Accumulator(index as u16)
    } else {
        Place::Vector(index as u16)
    }
}

/// A source in an encoding that has no room for a literal.
pub(super) fn source(code: u32, ty: Type) -> Result<Operand, Undecodable> {
    let integer = |value: i64| {
        Place::Inline(if ty.dwords() == 1 {
            (value as i32).raw()
        } else {
            value.raw()
        })
    };
    let place = match code {
        0..=127 => scalar_register(code)?,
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
                _ if ty.dwords() == 1 => f32::nearest(value).raw(),
                _ => value.raw(),
            })
        }
        251 => Place::Supplied(Supplied::VccIsZero),
        252 => Place::Supplied(Supplied::ExecIsZero),
        253 => Place::Supplied(Supplied::Scc),
        FIRST_VGPR.. if ty != Type::Mask => vector_register(code - FIRST_VGPR, false),
        _ => return Err(RESERVED),
    };
    Ok(Operand::typed(place, ty))
}

/// A source in an encoding of one word, which a literal may follow.
pub(super) fn source_or_literal(
    code: u32,
    ty: Type,
    words: &mut Words,
) -> Result<Operand, Undecodable> {
    if code != LITERAL {
        return source(code, ty);
    }
    let word = words.get(1)?.0;
    let value = match ty {
        Type::F64 => u64::from(word) << 32,
        Type::I64 => i64::from(word as i32).raw(),
        _ => word.into(),
    };
    Ok(Operand::typed(Place::Literal(value), ty))
}
