//! The vector encodings of gfx9.

use super::Decoded;
use super::operand::{
    DPP, FIRST_VGPR, LITERAL, SDWA, scalar_register, source, source_or_literal, vector_register,
};
use crate::instruction::{
    Dpp, Field, Form, Instruction, Operand, Place, Reading, Rest, Sharing, Shuffle, Undecodable,
    Word, Words,
};
use crate::op::{Action, Opcode, Traits, Type};
use crate::ops::matrix::Shape;
use crate::wave::sreg;

const VCC: u32 = sreg::VCC as u32;
const BAD_MODIFIER: Undecodable = Undecodable::Invalid("a modifier has a reserved value");

/// The output modifier's powers of two.
const SCALES: [i8; 4] = [0, 1, 2, -1];

/// The operand fields that every vector encoding has, wherever it keeps them.
struct Codes {
    result: u32,
    flag: u32,
    sources: [u32; 3],
}

/// Builds an instruction without modifiers.
fn build(opcode: &'static Opcode, form: Form, codes: Codes, words: &mut Words) -> Decoded {
    let (op, traits) = (&opcode.op, opcode.traits);
    let mut inst = Instruction::new(opcode, form);
    if let Some(ty) = op.result {
        let place = if traits.contains(Traits::SCALAR_RESULT) {
            scalar_register(codes.result)?
        } else {
            vector_register(codes.result, traits.contains(Traits::ACCUMULATOR_RESULT))
        };
        inst.result = Operand::typed(place, ty);
    }
    if op.flag {
        inst.flag = Operand::typed(scalar_register(codes.flag)?, Type::Mask);
    }
    if traits.contains(Traits::KEEPS_HALF) {
        inst.writing.field = Field::element(16, traits.contains(Traits::HIGH_HALF));
        inst.writing.rest = Rest::Keep;
    }
    for (index, &ty) in op.sources.iter().enumerate() {
        inst.sources[index] = match codes.sources.get(index) {
            None => source(VCC, ty)?.implicit(),
            Some(_) if index == 2 && traits.contains(Traits::ACCUMULATES) => inst.result.implicit(),
            Some(&code) if matches!(form, Form::Short) => source_or_literal(code, ty, words)?,
            Some(&code) => source(code, ty)?,
        };
    }
    if traits.contains(Traits::ACCUMULATOR_SOURCE) {
        to_accumulator(&mut inst.sources[0]);
    }
    for operand in inst
        .sources
        .iter_mut()
        .chain([&mut inst.result])
        .filter(|operand| operand.is_some())
    {
        if traits.contains(Traits::PACKED) || operand.ty.is_pair() {
            let width = if operand.ty.is_half() || operand.ty.is_pair() {
                16
            } else {
                32
            };
            operand.dwords = width / 16;
            operand.reading.field = Field::element(width, false);
            operand.high_reading.field = Field::element(width, true);
        }
    }
    Ok(inst)
}

fn to_accumulator(operand: &mut Operand) {
    if let Place::Vector(index) = operand.place {
        operand.place = Place::Accumulator(index);
    }
}

/// The sources that the encoding names, with their positions.
fn named_sources(inst: &mut Instruction) -> impl Iterator<Item = (u32, &mut Operand)> {
    (0..)
        .zip(&mut inst.sources)
        .filter(|(_, source)| source.is_some() && !source.implicit && source.ty != Type::Mask)
}

/// VOP1, VOP2 and VOPC, with or without a second word for SDWA or DPP.
pub(super) fn short(opcode: &'static Opcode, words: &mut Words) -> Decoded {
    let word = words.get(0)?;
    let (first, second) = (word.bits(8, 0), FIRST_VGPR + word.bits(16, 9));
    let sources = if opcode.traits.contains(Traits::LITERAL_FACTOR) {
        [first, LITERAL, second]
    } else if opcode.traits.contains(Traits::LITERAL_ADDEND) {
        [first, second, LITERAL]
    } else {
        [first, second, VCC]
    };
    let codes = Codes {
        result: word.bits(24, 17),
        flag: VCC,
        sources,
    };
    match first {
        SDWA | DPP if !matches!(opcode.op.action, Action::Lanes(_)) => Err(Undecodable::UNKNOWN),
        SDWA => sdwa(opcode, codes, words),
        DPP => dpp(opcode, codes, words),
        _ => build(opcode, Form::Short, codes, words),
    }
}

fn sdwa_field(selector: u32) -> Result<Field, Undecodable> {
    match selector as u8 {
        byte @ 0..=3 => Ok(Field {
            shift: 8 * byte,
            width: 8,
        }),
        half @ (4 | 5) => Ok(Field::element(16, half == 5)),
        6 => Ok(Field::WHOLE),
        _ => Err(BAD_MODIFIER),
    }
}

fn sdwa(opcode: &'static Opcode, mut codes: Codes, words: &mut Words) -> Decoded {
    let extra = words.get(1)?;
    codes.sources[0] = extra.bits(7, 0) + if extra.bit(23) { 0 } else { FIRST_VGPR };
    if extra.bit(31) {
        codes.sources[1] %= FIRST_VGPR;
    }
    let is_comparison = opcode.op.result.is_none();
    if is_comparison && extra.bit(15) {
        codes.flag = extra.bits(14, 8);
    }
    let mut inst = build(opcode, Form::Sdwa, codes, words)?;
    if inst.result.dwords > 1 || named_sources(&mut inst).any(|(_, source)| source.dwords > 1) {
        return Err(Undecodable::UNKNOWN);
    }
    if opcode.traits.contains(Traits::PACKED) || opcode.op.sources[0].is_pair() {
        return Err(Undecodable::UNKNOWN);
    }
    for (index, source) in named_sources(&mut inst) {
        let byte = Word(extra.0 >> (16 + 8 * index));
        let field = sdwa_field(byte.bits(2, 0))?;
        source.reading = Reading {
            field,
            sign_extend: byte.bit(3),
            negate: byte.bit(4),
            absolute: byte.bit(5),
        };
    }
    if !is_comparison {
        inst.writing.field = sdwa_field(extra.bits(10, 8))?;
        inst.writing.rest = *[Rest::Zero, Rest::Sign, Rest::Keep]
            .get(extra.bits(12, 11) as usize)
            .ok_or(BAD_MODIFIER)?;
        inst.writing.clamp = extra.bit(13);
        inst.writing.scale = SCALES[extra.bits(15, 14) as usize];
    }
    Ok(inst)
}

fn dpp(opcode: &'static Opcode, mut codes: Codes, words: &mut Words) -> Decoded {
    let extra = words.get(1)?;
    let low = extra.bits(11, 8) as u8;
    let shuffle = match extra.bits(16, 8) {
        selectors @ ..=0xFF => Shuffle::Quad(selectors as u8),
        0x101..=0x10F => Shuffle::RowShiftLeft(low),
        0x111..=0x11F => Shuffle::RowShiftRight(low),
        0x121..=0x12F => Shuffle::RowRotateRight(low),
        0x130 => Shuffle::WaveShiftLeft,
        0x134 => Shuffle::WaveRotateLeft,
        0x138 => Shuffle::WaveShiftRight,
        0x13C => Shuffle::WaveRotateRight,
        0x140 => Shuffle::RowMirror,
        0x141 => Shuffle::HalfRowMirror,
        0x142 => Shuffle::Broadcast15,
        0x143 => Shuffle::Broadcast31,
        0x150..=0x15F => Shuffle::RowBroadcast(low),
        _ => return Err(BAD_MODIFIER),
    };
    let dpp = Dpp {
        shuffle,
        row_mask: extra.bits(31, 28) as u8,
        bank_mask: extra.bits(27, 24) as u8,
        zero_fill: extra.bit(19),
    };
    codes.sources[0] = FIRST_VGPR + extra.bits(7, 0);
    let mut inst = build(opcode, Form::Dpp(dpp), codes, words)?;
    for (index, source) in named_sources(&mut inst) {
        source.reading.negate = extra.bit(20 + 2 * index);
        source.reading.absolute = extra.bit(21 + 2 * index);
    }
    Ok(inst)
}

fn long_sources(second: Word) -> [u32; 3] {
    [second.bits(8, 0), second.bits(17, 9), second.bits(26, 18)]
}

/// VOP3. An operation with both a result and a flag keeps the flag's register where the others
/// have `abs` and `op_sel`.
pub(super) fn long(opcode: &'static Opcode, form: Form, words: &mut Words) -> Decoded {
    if opcode
        .traits
        .intersects(Traits::LITERAL_FACTOR | Traits::LITERAL_ADDEND)
    {
        return Err(Undecodable::UNKNOWN);
    }
    let (first, second) = (words.get(0)?, words.get(1)?);
    let has_both = opcode.op.flag && opcode.op.result.is_some();
    let flag = if has_both {
        first.bits(14, 8)
    } else {
        first.bits(7, 0)
    };
    let mut inst = build(
        opcode,
        form,
        Codes {
            result: first.bits(7, 0),
            flag,
            sources: long_sources(second),
        },
        words,
    )?;
    let selects_high =
        |index: u32, ty: Type| matches!(form, Form::Long) && ty.is_half() && first.bit(11 + index);
    for (index, source) in named_sources(&mut inst) {
        source.reading.negate = second.bit(29 + index);
        source.reading.absolute = !has_both && first.bit(8 + index);
        if selects_high(index, source.ty) {
            source.reading.field = Field::element(16, true);
        }
    }
    if selects_high(3, inst.result.ty) {
        inst.writing.field = Field::element(16, true);
        inst.writing.rest = Rest::Keep;
    }
    inst.writing.clamp = first.bit(15);
    inst.writing.scale = SCALES[second.bits(28, 27) as usize];
    Ok(inst)
}

/// VOP3P.
pub(super) fn packed(opcode: &'static Opcode, words: &mut Words) -> Decoded {
    let (first, second) = (words.get(0)?, words.get(1)?);
    if let Action::Matrix(shape) = opcode.op.action {
        return matrix(opcode, shape, first, second);
    }
    let sources = long_sources(second);
    let mut inst = build(
        opcode,
        Form::Packed,
        Codes {
            result: first.bits(7, 0),
            flag: VCC,
            sources,
        },
        words,
    )?;
    let op_sel_hi = Word(second.bits(28, 27) | first.bits(14, 14) << 2);
    for (index, operand) in named_sources(&mut inst) {
        let (select, select_high) = (first.bit(11 + index), op_sel_hi.bit(index));
        let (negate, negate_high) = (second.bit(29 + index), first.bit(8 + index));
        if opcode.traits.contains(Traits::MIXED) {
            if select_high {
                *operand = source(sources[index as usize], Type::F16)?;
                operand.reading.field = Field::element(16, select);
            }
            operand.reading.absolute = negate_high;
        } else if opcode.traits.contains(Traits::PACKED) || operand.ty.is_pair() {
            let width = operand.reading.field.width;
            operand.reading.field = Field::element(width, select);
            operand.high_reading.field = Field::element(width, select_high);
        }
        operand.high_reading.negate = negate_high;
        operand.reading.negate = negate;
    }
    inst.writing.clamp = first.bit(15);
    Ok(inst)
}

fn matrix(opcode: &'static Opcode, shape: Shape, first: Word, second: Word) -> Decoded {
    let sharing = Sharing {
        cbsz: first.bits(10, 8) as u8,
        abid: first.bits(14, 11) as u8,
        blgp: second.bits(31, 29) as u8,
    };
    let mut inst = Instruction::new(opcode, Form::Matrix(sharing));
    inst.result = Operand::words(
        vector_register(first.bits(7, 0), first.bit(15)),
        shape.sum_dwords(),
    );
    let factor = (Type::B32, shape.factor_dwords());
    let operands = [
        (factor, second.bit(27)),
        (factor, second.bit(28)),
        ((shape.sum_type(), shape.sum_dwords()), first.bit(15)),
    ];
    for (index, (((ty, dwords), accumulator), code)) in
        operands.into_iter().zip(long_sources(second)).enumerate()
    {
        let mut operand = Operand {
            dwords,
            ..source(code, ty)?
        };
        if !matches!(
            (operand.place, index),
            (Place::Vector(_), _) | (Place::Inline(_), 2)
        ) {
            return Err(Undecodable::Invalid("a matrix must be in vector registers"));
        }
        if accumulator {
            to_accumulator(&mut operand);
        }
        inst.sources[index] = operand;
    }
    Ok(inst)
}
