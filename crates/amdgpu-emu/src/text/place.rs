//! Registers and constants.

use crate::Arch;
use crate::float::{Bf16, F16, Float};
use crate::instruction::{Operand, Place, Supplied};
use crate::op::{Type, Value};
use crate::wave::sreg;

pub(super) fn registers(file: &str, first: impl Into<u16>, count: u8) -> String {
    let first = first.into();
    if count == 1 {
        format!("{file}{first}")
    } else {
        format!("{file}[{first}:{}]", first + u16::from(count) - 1)
    }
}

pub(super) fn place(operand: &Operand, arch: Arch) -> String {
    let dwords = operand.dwords;
    match operand.place {
        Place::None => String::new(),
        Place::Null => "null".into(),
        Place::Scalar(first) if first < arch.generation().numbered_sgprs => {
            registers("s", first, dwords)
        }
        Place::Vector(first) => registers("v", first, dwords),
        Place::Accumulator(first) => registers("a", first, dwords),
        Place::Scalar(first) => named_registers(first, dwords),
        Place::Inline(value) => inline_constant(value, operand),
        Place::Literal(value) if operand.ty == Type::F64 => format!("{:#x}", value >> 32),
        Place::Literal(value) if operand.ty.is_half() && operand.high_reading.field.width == 32 => {
            format!("{:#x}", value as u16)
        }
        Place::Literal(value) => format!("{:#x}", value as u32),
        Place::Immediate(value) => (value as i32).to_string(),
        Place::Supplied(which) => match which {
            Supplied::SharedBase => "src_shared_base",
            Supplied::SharedLimit => "src_shared_limit",
            Supplied::PrivateBase => "src_private_base",
            Supplied::PrivateLimit => "src_private_limit",
            Supplied::VccIsZero => "src_vccz",
            Supplied::ExecIsZero => "src_execz",
            Supplied::Scc => "src_scc",
        }
        .into(),
    }
}

fn named_registers(first: u8, count: u8) -> String {
    let pair = match first & !1 {
        sreg::FLAT_SCRATCH => "flat_scratch",
        sreg::XNACK_MASK => "xnack_mask",
        sreg::VCC => "vcc",
        sreg::M0 => return "m0".into(),
        sreg::EXEC => "exec",
        _ => return registers("ttmp", first - sreg::TTMP, count),
    };
    format!(
        "{pair}{}",
        if count > 1 {
            ""
        } else {
            ["_lo", "_hi"][usize::from(first & 1)]
        }
    )
}

fn inline_constant(value: u64, operand: &Operand) -> String {
    let ty = operand.ty;
    let narrow = ty.dwords() == 1 || (ty == Type::Mask && operand.dwords == 1);
    let integer = if narrow {
        i64::from(value as i32)
    } else {
        value as i64
    };
    match ty {
        _ if (-16..=64).contains(&integer) => integer.to_string(),
        Type::F16 | Type::F16x2 => format!("{:?}", F16::from_raw(value).wide()),
        Type::Bf16 | Type::Bf16x2 => format!("{:?}", Bf16::from_raw(value).wide()),
        _ if narrow => format!("{:?}", f32::from_raw(value)),
        _ => format!("{:?}", f64::from_raw(value)),
    }
}
