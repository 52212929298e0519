//! VOPD: two vector operations in one instruction.

use super::operand::{FIRST_VGPR, VCC, with_third_source};
use super::vector::Codes;
use super::{Decoded, Decoder};
use crate::instruction::{Form, Instruction, Operand, Place, Undecodable, Word};
use crate::op::{Opcode, Type};

/// The number of `v_dual_mov_b32`.
const MOVE: u32 = 8;

impl Decoder<'_, '_> {
    /// Both halves read before either writes. They run one after the other, so if the second reads
    /// the first's destination, a move that saves it comes before them.
    pub(super) fn dual(&mut self, x: &'static Opcode, y: &'static Opcode) -> Decoded {
        if self.lanes != 32 {
            return Err(Undecodable::Invalid("dual issue needs a wave of 32 lanes"));
        }
        let (first, second) = (self.word(0)?, self.word(1)?);
        self.literal_at = Some(2);
        let x_result = second.bits(31, 24);
        let mut x = self.half(x, x_result, first)?;
        let mut y = self.half(y, second.bits(23, 17) << 1 | !x_result & 1, second)?;
        let mut overlaps = false;
        for source in y
            .sources
            .iter_mut()
            .filter(|source| source.place == x.result.place)
        {
            (source.place, overlaps) = (Place::SPARE, true);
        }
        x.then = Some(Box::new(y));
        if !overlaps {
            return Ok(x);
        }
        let mut save = self.start(self.opcode("vopd", MOVE)?, Form::Dual);
        save.sources[0] = Operand::words(x.result.place, 1);
        Ok(Instruction {
            result: Operand::words(Place::SPARE, 1),
            then: Some(Box::new(x)),
            ..save
        })
    }

    fn half(&mut self, opcode: &'static Opcode, result: u32, word: Word) -> Decoded {
        let sources = with_third_source(
            opcode.traits,
            word.bits(8, 0),
            FIRST_VGPR + word.bits(16, 9),
        );
        let mut inst = self.build(
            opcode,
            Form::Dual,
            Codes {
                result,
                flag: VCC,
                sources,
            },
        )?;
        inst.sources[2].implicit |= inst.sources[2].ty == Type::Mask;
        Ok(inst)
    }
}
