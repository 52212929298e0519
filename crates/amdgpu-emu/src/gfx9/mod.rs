//! The encodings of gfx9, with the opcodes of gfx90a.

mod memory;
mod memory_opcodes;
mod operand;
mod scalar;
mod scalar_opcodes;
mod vector;
mod vector_opcodes;

use std::sync::LazyLock;

use crate::instruction::{Form, Instruction, Space, Undecodable, Words};
use crate::op::{Opcode, Table};

// Why an opcode is not executed. docs/instruction-set.md lists them all.
const BRANCH_STACK: &str = "the fork and join branch stack is not modelled";
const DISCARD: &str = "cache lines and address translation are not modelled";
const FORMATS: &str = "buffer format conversion is not modelled";
const GRAPHICS: &str = "it serves the graphics pipeline";
const IMAGES: &str = "images are not modelled";

type Decoded = Result<Instruction, Undecodable>;

/// One chip's opcodes, for each encoding.
struct Tables {
    sop1: Table,
    sop2: Table,
    sopc: Table,
    sopk: Table,
    sopp: Table,
    vop1: Table,
    vop2: Table,
    vopc: Table,
    vop3: Table,
    vop3p: Table,
    smem: Table,
    ds: Table,
    flat: Table,
    global: Table,
    scratch: Table,
    mubuf: Table,
    mtbuf: Table,
    mimg: Table,
}

static GFX90A: LazyLock<Tables> = LazyLock::new(|| Tables {
    sop1: scalar_opcodes::sop1(),
    sop2: scalar_opcodes::sop2(),
    sopc: scalar_opcodes::sopc(),
    sopk: scalar_opcodes::sopk(),
    sopp: scalar_opcodes::sopp(),
    vop1: vector_opcodes::vop1(),
    vop2: vector_opcodes::vop2(),
    vopc: vector_opcodes::vopc(),
    vop3: vector_opcodes::vop3(),
    vop3p: vector_opcodes::vop3p(),
    smem: memory_opcodes::smem(),
    ds: memory_opcodes::ds(),
    flat: memory_opcodes::flat(),
    global: memory_opcodes::global(),
    scratch: memory_opcodes::scratch(),
    mubuf: memory_opcodes::mubuf(),
    mtbuf: memory_opcodes::mtbuf(),
    mimg: memory_opcodes::mimg(),
});

pub(crate) fn decode_gfx90a(words: &mut Words) -> Decoded {
    decode(&GFX90A, words)
}

fn decode(tables: &'static Tables, words: &mut Words) -> Decoded {
    let word = words.get(0)?;
    let find = |table: &'static Table, high, low| {
        table.get(word.bits(high, low)).ok_or(Undecodable::UNKNOWN)
    };
    // The top nine bits tell every encoding from the others.
    match word.bits(31, 23) {
        0x000..=0x0F7 => vector::short(find(&tables.vop2, 30, 25)?, words),
        0x0F8..=0x0FB => vector::short(find(&tables.vopc, 24, 17)?, words),
        0x0FC..=0x0FF => vector::short(find(&tables.vop1, 16, 9)?, words),
        0x100..=0x15F => scalar::registers(find(&tables.sop2, 29, 23)?, words),
        0x160..=0x17C => scalar::with_immediate(find(&tables.sopk, 27, 23)?, words),
        0x17D => scalar::registers(find(&tables.sop1, 15, 8)?, words),
        0x17E => scalar::registers(find(&tables.sopc, 22, 16)?, words),
        0x17F => scalar::with_immediate(find(&tables.sopp, 22, 16)?, words),
        0x180..=0x187 => memory::scalar(find(&tables.smem, 25, 18)?, words),
        0x1A0..=0x1A6 => {
            let (opcode, form) = match word.bits(25, 16) {
                number @ ..0x100 => (tables.vopc.get(number), Form::Promoted),
                number @ ..0x140 => (tables.vop2.get(number - 0x100), Form::Promoted),
                number @ ..0x1C0 => (tables.vop1.get(number - 0x140), Form::Promoted),
                number => (tables.vop3.get(number), Form::Long),
            };
            vector::long(opcode.ok_or(Undecodable::UNKNOWN)?, form, words)
        }
        0x1A7 => vector::packed(find(&tables.vop3p, 22, 16)?, words),
        0x1B0..=0x1B7 => memory::lds(find(&tables.ds, 24, 17)?, words),
        0x1B8..=0x1BF => match word.bits(15, 14) {
            0 => memory::flat(find(&tables.flat, 24, 18)?, Space::Flat, words),
            1 => memory::flat(find(&tables.scratch, 24, 18)?, Space::Scratch, words),
            2 => memory::flat(find(&tables.global, 24, 18)?, Space::Global, words),
            _ => Err(Undecodable::UNKNOWN),
        },
        0x1C0..=0x1C7 => memory::buffer(find(&tables.mubuf, 24, 18)?, words),
        0x1D0..=0x1D7 => without_operands(find(&tables.mtbuf, 18, 15)?, words),
        0x1E0..=0x1E7 => without_operands(find(&tables.mimg, 24, 18)?, words),
        _ => Err(Undecodable::UNKNOWN),
    }
}

/// An instruction of two words whose fields do not matter.
fn without_operands(opcode: &'static Opcode, words: &mut Words) -> Decoded {
    words.get(1)?;
    Ok(Instruction::new(opcode, Form::Scalar))
}
