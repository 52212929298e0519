//! The memory encodings of gfx9.

use super::operand::{scalar_register, source, vector_register};
use super::{Decoded, without_operands};
use crate::instruction::{
    Addressing, Form, Instruction, Operand, Place, Space, Undecodable, Words, slot,
};
use crate::op::{Action, Opcode, Traits, Type};
use crate::ops::transfer::{Part, Transfer};
use crate::{Access, Unit};

/// The code of an absent scalar base.
const OFF: u32 = 0x7F;

/// An instruction with its data and result. An atomic returns the old value if it has `glc`.
fn transfer_between(
    opcode: &'static Opcode,
    transfer: Transfer,
    addressing: Addressing,
    data: Place,
    result: Place,
) -> Decoded {
    let mut inst = Instruction::new(opcode, Form::Memory(addressing));
    if transfer.operands() > 0 {
        inst.sources[slot::DATA] = Operand::words(data, transfer.dwords() * transfer.operands());
    }
    match transfer {
        Transfer::Load {
            bytes: ..=4,
            part: Part::Whole,
            ..
        } if addressing.to_lds => {}
        _ if addressing.to_lds => {
            return Err(Undecodable::Invalid(
                "only loads of up to a word can go to LDS",
            ));
        }
        Transfer::Load { .. } => inst.result = Operand::words(result, transfer.dwords()),
        Transfer::Atomic(_) if addressing.access.glc => {
            inst.result = Operand::words(result, transfer.dwords())
        }
        _ => {}
    }
    Ok(inst)
}

/// SMEM.
pub(super) fn scalar(opcode: &'static Opcode, words: &mut Words) -> Decoded {
    let (first, second) = (words.get(0)?, words.get(1)?);
    let data = scalar_register(first.bits(12, 6))?;
    let Action::Transfer(transfer) = opcode.op.action else {
        let result = opcode
            .op
            .result
            .map_or(Operand::NONE, |ty| Operand::typed(data, ty));
        return Ok(Instruction {
            result,
            ..without_operands(opcode, words)?
        });
    };
    let (is_buffer, has_immediate) = (opcode.traits.contains(Traits::BUFFER), first.bit(17));
    let offset = match (has_immediate, is_buffer) {
        (false, _) => 0,
        (true, false) => second.signed(20, 0),
        (true, true) => second.bits(19, 0) as i32,
    };
    let access = Access {
        glc: first.bit(16),
        ..Access::plain(Unit::Scalar)
    };
    let addressing = Addressing {
        space: Space::Scalar,
        offset,
        access,
        to_lds: false,
    };
    let mut inst = transfer_between(opcode, transfer, addressing, data, data)?;
    inst.result.implicit = transfer.operands() > 0;
    inst.sources[slot::BASE] = Operand::words(
        scalar_register(2 * first.bits(5, 0))?,
        if is_buffer { 4 } else { 2 },
    );
    if first.bit(14) || !has_immediate {
        let code = if first.bit(14) {
            second.bits(31, 25)
        } else {
            second.bits(6, 0)
        };
        inst.sources[slot::OFFSET] = source(code, Type::B32)?;
    }
    Ok(inst)
}

/// DS.
pub(super) fn lds(opcode: &'static Opcode, words: &mut Words) -> Decoded {
    let (first, second) = (words.get(0)?, words.get(1)?);
    let (op, traits) = (&opcode.op, opcode.traits);
    if first.bit(16) != traits.contains(Traits::GLOBAL_SYNC) {
        return Err(Undecodable::Invalid(
            "gfx90a has the gds bit on ds_gws_* and nowhere else",
        ));
    }
    let addressing = Addressing {
        space: Space::Lds,
        offset: first.bits(15, 0) as i32,
        access: Access::plain(Unit::Vector),
        to_lds: false,
    };
    let mut inst = Instruction::new(opcode, Form::Memory(addressing));
    let register = |low, dwords| {
        Operand::words(
            vector_register(second.bits(low + 7, low), first.bit(25)),
            dwords,
        )
    };
    let (has_address, data, dwords, result_dwords) = match op.action {
        Action::Transfer(transfer) => {
            let accesses = if traits.contains(Traits::PAIRED) {
                2
            } else {
                1
            };
            let returns = transfer.operands() == 0 || traits.contains(Traits::RETURNS);
            let result_dwords = if returns {
                accesses * transfer.dwords()
            } else {
                0
            };
            (
                !traits.contains(Traits::LANE_ADDRESSED),
                accesses * transfer.operands(),
                transfer.dwords(),
                result_dwords,
            )
        }
        _ => (
            !op.sources.is_empty(),
            op.sources.len().saturating_sub(1) as u8,
            1,
            op.result.map_or(0, Type::dwords),
        ),
    };
    if has_address {
        let accumulator = first.bit(25) && traits.contains(Traits::GLOBAL_SYNC);
        inst.sources[slot::ADDRESS] =
            Operand::words(vector_register(second.bits(7, 0), accumulator), 1);
    }
    for (slot, low) in [(slot::DATA, 8), (slot::DATA_2, 16)]
        .into_iter()
        .take(data.into())
    {
        inst.sources[slot] = register(low, dwords);
    }
    if result_dwords > 0 {
        inst.result = register(24, result_dwords);
    }
    Ok(inst)
}

/// FLAT, with its global and scratch segments.
pub(super) fn flat(opcode: &'static Opcode, space: Space, words: &mut Words) -> Decoded {
    let (first, second) = (words.get(0)?, words.get(1)?);
    let Action::Transfer(transfer) = opcode.op.action else {
        return without_operands(opcode, words);
    };
    let addressing = Addressing {
        space,
        offset: if space == Space::Flat {
            first.bits(11, 0) as i32
        } else {
            first.signed(12, 0)
        },
        access: Access {
            unit: Unit::Vector,
            glc: first.bit(16),
            slc: first.bit(17),
            scc: first.bit(25),
        },
        to_lds: first.bit(13),
    };
    let register = |low| vector_register(second.bits(low + 7, low), second.bit(23));
    let mut inst = transfer_between(opcode, transfer, addressing, register(8), register(24))?;
    let base = second.bits(22, 16);
    let (address_dwords, base_dwords) = match (space, base) {
        (Space::Scratch, OFF) => (1, 0),
        (Space::Scratch, _) => (0, 1),
        (Space::Flat, _) | (_, OFF) => (2, 0),
        _ => (1, 2),
    };
    if address_dwords > 0 {
        inst.sources[slot::ADDRESS] =
            Operand::words(vector_register(second.bits(7, 0), false), address_dwords);
    }
    if base_dwords > 0 {
        inst.sources[slot::BASE] = Operand::words(scalar_register(base)?, base_dwords);
    }
    Ok(inst)
}

/// MUBUF.
pub(super) fn buffer(opcode: &'static Opcode, words: &mut Words) -> Decoded {
    let (first, second) = (words.get(0)?, words.get(1)?);
    let Action::Transfer(transfer) = opcode.op.action else {
        return without_operands(opcode, words);
    };
    let (offset, indexed) = (first.bit(12), first.bit(13));
    let addressing = Addressing {
        space: Space::Buffer { indexed, offset },
        offset: first.bits(11, 0) as i32,
        access: Access {
            unit: Unit::Vector,
            glc: first.bit(14),
            slc: first.bit(17),
            scc: first.bit(15),
        },
        to_lds: first.bit(16),
    };
    let data = vector_register(second.bits(15, 8), second.bit(23));
    let mut inst = transfer_between(opcode, transfer, addressing, data, data)?;
    inst.result.implicit = transfer.operands() > 0;
    if indexed || offset {
        let dwords = u8::from(indexed) + u8::from(offset);
        inst.sources[slot::ADDRESS] =
            Operand::words(vector_register(second.bits(7, 0), false), dwords);
    }
    inst.sources[slot::BASE] = Operand::words(scalar_register(4 * second.bits(20, 16))?, 4);
    inst.sources[slot::OFFSET] = source(second.bits(31, 24), Type::B32)?;
    Ok(inst)
}
