//! The scalar encodings.

use super::operand::{LITERAL, with_third_source};
use super::{Decoded, Decoder};
use crate::instruction::{Field, Form, Instruction, Operand, Place, Undecodable};
use crate::op::{Opcode, Traits, Type};

fn immediate(value: u32) -> Operand {
    Operand::words(Place::Immediate(value.into()), 1)
}

impl Decoder<'_, '_> {
    /// The result, if there is one, and the source that it doubles as. Returns the other sources' types.
    fn start_scalar(
        &mut self,
        opcode: &'static Opcode,
    ) -> Result<(Instruction, &'static [Type]), Undecodable> {
        let mut inst = self.start(opcode, Form::Scalar);
        let mut types = opcode.op.sources;
        if let Some(ty) = opcode.op.result {
            let code = self.word(0)?.bits(22, 16);
            inst.result = self.typed(self.scalar_register(code)?, ty);
        }
        if opcode.traits.contains(Traits::ACCUMULATES) {
            types = &types[..types.len() - 1];
            inst.sources[types.len()] = inst.result.implicit();
        }
        Ok((inst, types))
    }

    /// SOP1, SOP2 and SOPC.
    pub(super) fn scalar(&mut self, opcode: &'static Opcode) -> Decoded {
        let (word, traits) = (self.word(0)?, opcode.traits);
        let (mut inst, types) = self.start_scalar(opcode)?;
        let codes = with_third_source(traits, word.bits(7, 0), word.bits(15, 8));
        for (index, (&ty, code)) in types.iter().zip(codes).enumerate() {
            let is_field = index + 1 == types.len() && traits.contains(Traits::UNSIGNED_IMMEDIATE);
            inst.sources[index] = if is_field {
                immediate(code)
            } else {
                self.source(code, ty)?
            };
        }
        if traits.contains(Traits::HIGH_HALF) {
            inst.sources[0].reading.field = Field::element(16, true);
        }
        Ok(inst)
    }

    /// SOPK and SOPP. The last source is the immediate.
    pub(super) fn with_immediate(&mut self, opcode: &'static Opcode) -> Decoded {
        let word = self.word(0)?;
        let (mut inst, types) = self.start_scalar(opcode)?;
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
            inst.sources[0] = self.source(code, ty)?;
        }
        Ok(inst)
    }
}
