//! Instructions as assembly text, printed from the decoded form that is executed.

use std::fmt::{self, Display};

use crate::float::{F16, Float};
use crate::instruction::{
    Addressing, Dpp, Field, Form, Instruction, Operand, Place, Reading, Rest, Shuffle, Space,
    Supplied, Undecodable, Words, slot,
};
use crate::op::{Action, Traits, Type, Value};
use crate::wave::sreg;
use crate::{Arch, Fault, FaultKind};

/// One instruction, as [`disassemble`] reads it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Disassembly {
    /// LLVM's syntax, with numbers where LLVM has symbols such as `vmcnt(0)`. An instruction that
    /// is never executed has only its name.
    pub text: String,
    /// Its length.
    pub bytes: usize,
}

/// Decodes the instruction at the start of `code`, or says why there is none.
///
/// ```
/// use amdgpu_emu::{Arch, disassemble};
///
/// let instruction = disassemble(Arch::Gfx90a, &[0xF2, 0x02, 0x00, 0x02])?;
/// assert_eq!(instruction.text, "v_add_f32_e32 v0, 1.0, v1");
/// # Ok::<(), &str>(())
/// ```
pub fn disassemble(arch: Arch, code: &[u8]) -> Result<Disassembly, &'static str> {
    let mut fetch = |index: usize| {
        let word = code
            .as_chunks()
            .0
            .get(index)
            .copied()
            .map(u32::from_le_bytes);
        word.ok_or(Fault {
            address: 4 * index as u64,
            kind: FaultKind::NotPresent,
        })
    };
    match Instruction::decode(arch, &mut Words::new(&mut fetch)) {
        Ok(inst) => Ok(Disassembly {
            text: inst.to_string(),
            bytes: inst.bytes.into(),
        }),
        Err(Undecodable::Fetch(_)) => Err("the code ends within the instruction"),
        Err(Undecodable::Invalid(reason)) => Err(reason),
    }
}

impl Display for Instruction {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.opcode.name)?;
        if matches!(self.opcode.op.action, Action::Refused(_)) {
            return Ok(());
        }
        f.write_str(self.suffix())?;
        let mut separator = " ";
        for operand in self.operands() {
            write!(f, "{}{operand}", std::mem::replace(&mut separator, ", "))?;
        }
        self.modifiers()
            .0
            .iter()
            .try_for_each(|modifier| write!(f, " {modifier}"))
    }
}

#[derive(Default)]
struct Modifiers(Vec<String>);

impl Modifiers {
    fn flag(&mut self, name: &str, set: bool) {
        self.0.extend(set.then(|| name.into()));
    }

    fn value(&mut self, name: &str, value: impl Display) {
        self.0.push(format!("{name}:{value}"));
    }

    fn nonzero(&mut self, name: &str, value: impl Into<i64>) {
        match value.into() {
            0 => {}
            value => self.value(name, value),
        }
    }

    /// A bit for each operand, unless all are `usual`.
    fn bits(&mut self, name: &str, bits: impl Iterator<Item = bool>, usual: bool) {
        let bits: Vec<_> = bits.collect();
        if bits.contains(&!usual) {
            self.value(name, list(bits.into_iter().map(u8::from)));
        }
    }
}

fn list(numbers: impl Iterator<Item = u8>) -> String {
    format!(
        "[{}]",
        numbers
            .map(|number| number.to_string())
            .collect::<Vec<_>>()
            .join(",")
    )
}

impl Instruction {
    fn suffix(&self) -> &'static str {
        let single_form =
            Traits::LITERAL_FACTOR | Traits::LITERAL_ADDEND | Traits::ACCUMULATOR_RESULT;
        let has_forms = matches!(self.opcode.op.action, Action::Lanes(_))
            && !self.opcode.traits.intersects(single_form);
        match self.form {
            Form::Short if has_forms => "_e32",
            Form::Promoted if has_forms => "_e64",
            Form::Sdwa => "_sdwa",
            Form::Dpp(_) => "_dpp",
            _ => "",
        }
    }

    fn named_sources(&self) -> impl Iterator<Item = &Operand> {
        self.sources
            .iter()
            .filter(|source| source.is_some() && !source.implicit)
    }

    fn operands(&self) -> Vec<String> {
        let [address, data, base, offset] =
            [slot::ADDRESS, slot::DATA, slot::BASE, slot::OFFSET].map(|slot| &self.sources[slot]);
        let named = |operand: &Operand| {
            (operand.is_some() && !operand.implicit).then(|| self.operand(operand))
        };
        let or_off = |operand: &Operand| named(operand).or(Some("off".into()));
        let mut operands = vec![named(&self.result), named(&self.flag)];
        match self.form {
            Form::Memory(Addressing {
                space: Space::Global | Space::Scratch,
                ..
            }) => {
                operands.extend([or_off(address), named(data), or_off(base)]);
            }
            Form::Memory(Addressing {
                space: Space::Buffer { .. },
                ..
            }) => {
                operands.extend([named(data), or_off(address), named(base), named(offset)]);
            }
            Form::Memory(Addressing {
                space: Space::Scalar,
                offset: bytes,
                ..
            }) => {
                operands.extend([
                    named(data),
                    named(base),
                    named(offset).or(Some(signed_hex(bytes))),
                ]);
            }
            _ if self.opcode.traits.contains(Traits::REVERSED) => {
                operands.extend(self.sources.iter().rev().map(named))
            }
            _ => operands.extend(self.sources.iter().map(named)),
        }
        operands.into_iter().flatten().collect()
    }

    fn operand(&self, operand: &Operand) -> String {
        let mut text = place(operand);
        let Reading {
            absolute,
            negate,
            sign_extend,
            ..
        } = operand.reading;
        if matches!(self.form, Form::Packed) && !self.opcode.traits.contains(Traits::MIXED) {
            return text;
        }
        if absolute {
            text = format!("|{text}|");
        }
        if negate {
            let is_number =
                matches!(operand.place, Place::Inline(_) | Place::Literal(_)) && !absolute;
            text = if is_number {
                format!("neg({text})")
            } else {
                format!("-{text}")
            };
        }
        if sign_extend {
            format!("sext({text})")
        } else {
            text
        }
    }

    fn modifiers(&self) -> Modifiers {
        let mut out = Modifiers::default();
        let sources = || {
            self.named_sources()
                .filter(|source| source.ty != Type::Mask)
        };
        let op_sel = || sources().map(|source| source.reading.field.shift != 0);
        match self.form {
            Form::Long => out.bits(
                "op_sel",
                op_sel().chain([self.writing.field.shift != 0]),
                false,
            ),
            Form::Packed if self.opcode.traits.contains(Traits::MIXED) => {
                out.bits("op_sel", op_sel(), false);
                out.bits(
                    "op_sel_hi",
                    sources().map(|source| source.ty == Type::F16),
                    false,
                );
            }
            Form::Packed => {
                out.bits("op_sel", op_sel(), false);
                let has_elements = |source: &Operand| {
                    source.ty.is_pair() || self.opcode.traits.contains(Traits::PACKED)
                };
                out.bits(
                    "op_sel_hi",
                    sources().map(|source| {
                        source.high_reading.field.shift != 0 || !has_elements(source)
                    }),
                    true,
                );
                out.bits(
                    "neg_lo",
                    sources().map(|source| source.reading.negate),
                    false,
                );
                out.bits(
                    "neg_hi",
                    sources().map(|source| source.high_reading.negate),
                    false,
                );
            }
            Form::Dpp(dpp) => dpp_modifiers(&mut out, dpp),
            Form::Matrix(sharing) => {
                out.nonzero("cbsz", sharing.cbsz);
                out.nonzero("abid", sharing.abid);
                out.nonzero("blgp", sharing.blgp);
            }
            Form::Memory(addressing) => self.memory_modifiers(&mut out, addressing),
            Form::Scalar | Form::Short | Form::Promoted | Form::Sdwa => {}
        }
        out.flag("clamp", self.writing.clamp);
        match self.writing.scale {
            0 => {}
            ..0 => out.value("div", 2),
            power => out.value("mul", 1 << power),
        }
        if matches!(self.form, Form::Sdwa) {
            if self.result.is_some() {
                out.value("dst_sel", selector(self.writing.field));
                let rest = match self.writing.rest {
                    Rest::Zero => "UNUSED_PAD",
                    Rest::Sign => "UNUSED_SEXT",
                    Rest::Keep => "UNUSED_PRESERVE",
                };
                out.value("dst_unused", rest);
            }
            for (index, source) in sources().enumerate() {
                out.value(&format!("src{index}_sel"), selector(source.reading.field));
            }
        }
        out
    }

    fn memory_modifiers(
        &self,
        out: &mut Modifiers,
        Addressing {
            space,
            offset,
            access,
            to_lds,
        }: Addressing,
    ) {
        if let Space::Buffer { indexed, offset } = space {
            out.flag("idxen", indexed);
            out.flag("offen", offset);
        }
        if self.opcode.traits.contains(Traits::PAIRED) {
            out.nonzero("offset0", offset & 0xFF);
            out.nonzero("offset1", offset >> 8);
        } else if space != Space::Scalar {
            out.nonzero("offset", offset);
        } else if self.sources[slot::OFFSET].is_some() && offset != 0 {
            out.value("offset", signed_hex(offset));
        }
        out.flag("gds", self.opcode.traits.contains(Traits::GLOBAL_SYNC));
        for (name, set) in [
            ("glc", access.glc),
            ("slc", access.slc),
            ("scc", access.scc),
            ("lds", to_lds),
        ] {
            out.flag(name, set);
        }
    }
}

fn dpp_modifiers(out: &mut Modifiers, dpp: Dpp) {
    match dpp.shuffle {
        Shuffle::Quad(selectors) => out.value(
            "quad_perm",
            list((0..4).map(|lane| selectors >> (2 * lane) & 3)),
        ),
        Shuffle::RowShiftLeft(by) => out.value("row_shl", by),
        Shuffle::RowShiftRight(by) => out.value("row_shr", by),
        Shuffle::RowRotateRight(by) => out.value("row_ror", by),
        Shuffle::WaveShiftLeft => out.value("wave_shl", 1),
        Shuffle::WaveRotateLeft => out.value("wave_rol", 1),
        Shuffle::WaveShiftRight => out.value("wave_shr", 1),
        Shuffle::WaveRotateRight => out.value("wave_ror", 1),
        Shuffle::RowMirror => out.flag("row_mirror", true),
        Shuffle::HalfRowMirror => out.flag("row_half_mirror", true),
        Shuffle::Broadcast15 => out.value("row_bcast", 15),
        Shuffle::Broadcast31 => out.value("row_bcast", 31),
        Shuffle::RowBroadcast(column) => out.value("row_newbcast", column),
    }
    out.value("row_mask", format_args!("{:#x}", dpp.row_mask));
    out.value("bank_mask", format_args!("{:#x}", dpp.bank_mask));
    out.nonzero("bound_ctrl", dpp.zero_fill);
}

fn selector(field: Field) -> String {
    match field.width {
        8 => format!("BYTE_{}", field.shift / 8),
        16 => format!("WORD_{}", field.shift / 16),
        _ => "DWORD".into(),
    }
}

fn signed_hex(value: i32) -> String {
    format!(
        "{}{:#x}",
        if value < 0 { "-" } else { "" },
        value.unsigned_abs()
    )
}

fn registers(file: &str, first: impl Into<u16>, count: u8) -> String {
    let first = first.into();
    if count == 1 {
        format!("{file}{first}")
    } else {
        format!("{file}[{first}:{}]", first + u16::from(count) - 1)
    }
}

fn place(operand: &Operand) -> String {
    let dwords = operand.dwords;
    match operand.place {
        Place::None => String::new(),
        Place::Vector(first) => registers("v", first, dwords),
        Place::Accumulator(first) => registers("a", first, dwords),
        Place::Scalar(first) => scalar_registers(first, dwords),
        Place::Inline(value) => inline_constant(value, operand.ty),
        Place::Literal(value) if operand.ty == Type::F64 => format!("{:#x}", value >> 32),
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

fn scalar_registers(first: u8, count: u8) -> String {
    let pair = match first & !1 {
        ..sreg::FLAT_SCRATCH => return registers("s", first, count),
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

fn inline_constant(value: u64, ty: Type) -> String {
    let integer = if ty.dwords() == 1 {
        i64::from(value as i32)
    } else {
        value as i64
    };
    match ty {
        _ if (-16..=64).contains(&integer) => integer.to_string(),
        Type::F16 | Type::F16x2 => format!("{:?}", F16::from_raw(value).wide()),
        _ if ty.dwords() == 1 => format!("{:?}", f32::from_raw(value)),
        _ => format!("{:?}", f64::from_raw(value)),
    }
}
