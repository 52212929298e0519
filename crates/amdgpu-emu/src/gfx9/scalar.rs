//! The scalar encodings of gfx9.

use super::Decoded;
use super::operand::{LITERAL, scalar_register, source_or_literal};
use crate::instruction::{Form, Instruction, Operand, Place, Undecodable, Words};
use crate::op::{Opcode, Traits, Type};

/// The result, if there is one, and the source that it doubles as. Returns the other sources' types.
fn start(
    opcode: &'static Opcode,
    words: &mut Words,
) -> Result<(Instruction, &'static [Type]), Undecodable> {
    let mut inst = Instruction::new(opcode, Form::Scalar);
    let mut types = opcode.op.sources;
    if let Some(ty) = opcode.op.result {
        inst.result = Operand::typed(scalar_register(words.get(0)?.bits(22, 16))?, ty);
    }
    if opcode.traits.contains(Traits::ACCUMULATES) {
        types = &types[..types.len() - 1];
        inst.sources[types.len()] = inst.result.implicit();
    }
    Ok((inst, types))
}

fn immediate(value: u32) -> Operand {
    Operand::typed(Place::Immediate(value.into()), Type::B32)
}

/// SOP1, SOP2 and SOPC.
pub(super) fn registers(opcode: &'static Opcode, words: &mut Words) -> Decoded {
    let word = words.get(0)?;
    let (mut inst, types) = start(opcode, words)?;
    for (index, (&ty, code)) in types
        .iter()
        .zip([word.bits(7, 0), word.bits(15, 8)])
        .enumerate()
    {
        inst.sources[index] = if index == 1 && opcode.traits.contains(Traits::UNSIGNED_IMMEDIATE) {
            immediate(code)
        } else {
            source_or_literal(code, ty, words)?
        };
    }
    Ok(inst)
}

/// SOPK and SOPP. The last source is the immediate.
pub(super) fn with_immediate(opcode: &'static Opcode, words: &mut Words) -> Decoded {
    let word = words.get(0)?;
    let (mut inst, types) = start(opcode, words)?;
    let is_sopp = word.bits(27, 23) == 0x1F;
    let unsigned = is_sopp || opcode.traits.contains(Traits::UNSIGNED_IMMEDIATE);
    if let Some(last) = types.len().checked_sub(1) {
        inst.sources[last] = immediate(if unsigned {
            word.bits(15, 0)
        } else {
            word.signed(15, 0) as u32
        });
    }
    if let [ty, _] = *types {
        let code = if opcode.traits.contains(Traits::LITERAL_VALUE) {
            LITERAL
        } else {
            word.bits(22, 16)
        };
        inst.sources[0] = source_or_literal(code, ty, words)?;
    }
    Ok(inst)
}
