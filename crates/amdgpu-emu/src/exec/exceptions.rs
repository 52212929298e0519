//! Arithmetic exceptions, which are worked out only for a wave that has enabled some.

use super::{Break, Context, Step};
use crate::float::{Env, F16, Float, Mode};
use crate::instruction::Instruction;
use crate::op::{Action, Inputs, LaneOp, Type, Value};
use crate::ops::lane_sources;
use crate::row::lanes_of;

const INVALID: u8 = 1 << 0;
const DENORMAL_SOURCE: u8 = 1 << 1;
const DIVISION_BY_ZERO: u8 = 1 << 2;
const OVERFLOW: u8 = 1 << 3;
const UNDERFLOW: u8 = 1 << 4;
const INEXACT: u8 = 1 << 5;
const INTEGER_DIVISION_BY_ZERO: u8 = 1 << 6;

/// MODE's rounding fields, for all precisions at once.
const UP: u32 = 0b0101;
const DOWN: u32 = 0b1010;
const TO_ZERO: u32 = 0b1111;

/// What an instruction has raised, and the first lane that raised one that is enabled.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Raised {
    flags: u8,
    lane: Option<u8>,
}

#[derive(Clone, Copy)]
struct Number {
    value: f64,
    is_denormal: bool,
    is_signalling: bool,
}

impl Number {
    fn new(ty: Type, bits: u64) -> Option<Self> {
        let (value, least_normal, quiet_bit) = match ty {
            Type::F16 => (F16::from_raw(bits).wide(), 2f64.powi(-14), 9),
            Type::F32 => (f32::from_raw(bits).into(), f32::MIN_POSITIVE.into(), 22),
            Type::F64 => (f64::from_raw(bits), f64::MIN_POSITIVE, 51),
            _ => return None,
        };
        Some(Self {
            value,
            is_denormal: value != 0.0 && value.abs() < least_normal,
            is_signalling: value.is_nan() && bits >> quiet_bit & 1 == 0,
        })
    }
}

impl Raised {
    #[cold]
    pub(super) fn add(
        &mut self,
        inst: &Instruction,
        op: &LaneOp,
        env: Env,
        all: &Inputs,
        lanes: u64,
    ) {
        for lane in lanes_of(lanes) {
            let sources = lane_sources(all, lane);
            let result = |rounding| {
                let mode = Mode(env.mode.0 & !Mode::ROUNDING | rounding);
                let lane = lane as u32;
                (op.one)(&Env { mode, lane, ..env }, sources).0
            };
            let flags = flags_of(inst, &sources, env.mode.0 & Mode::ROUNDING, result);
            self.flags |= flags;
            if flags & env.mode.enabled_exceptions() != 0 {
                self.lane.get_or_insert(lane as u8);
            }
        }
    }
}

/// IEEE 754's rules, for an operation whose `result` can be had under any rounding.
fn flags_of(inst: &Instruction, sources: &[u64], rounding: u32, result: impl Fn(u32) -> u64) -> u8 {
    let name = inst.opcode.name;
    let rounded = |rounding| Number::new(inst.result.ty, result(rounding));
    let Some(own) = rounded(rounding).filter(|_| !name.starts_with("v_div_scale")) else {
        return 0;
    };
    // A division's last step goes by its operands, and not by the quotient so far.
    let skipped = usize::from(name.starts_with("v_div_fixup"));
    let operands = (inst.sources.iter().zip(sources).take(inst.arity.into())).skip(skipped);
    let any = |test: fn(Number) -> bool| {
        (operands.clone()).any(|(operand, &bits)| Number::new(operand.ty, bits).is_some_and(test))
    };
    let when = |flags, holds| if holds { flags } else { 0 };
    if name.starts_with("v_rcp_iflag") {
        return when(INTEGER_DIVISION_BY_ZERO, any(|it| it.value == 0.0));
    }
    let of_result = if own.value.is_nan() {
        when(INVALID, !any(|it| it.value.is_nan()))
    } else if own.value.is_infinite() {
        let is_pole =
            any(|it| it.value == 0.0) && rounded(TO_ZERO).is_some_and(|it| it.value == own.value);
        let flags = if is_pole {
            DIVISION_BY_ZERO
        } else {
            OVERFLOW | INEXACT
        };
        when(flags, !any(|it| it.value.is_infinite()))
    } else {
        let [up, down] = [UP, DOWN].map(|rounding| rounded(rounding).map(|it| it.value));
        let is_tiny = own.value == 0.0 || own.is_denormal;
        when(INEXACT | when(UNDERFLOW, is_tiny), up != down)
    };
    of_result
        | when(INVALID, any(|it| it.is_signalling))
        | when(DENORMAL_SOURCE, any(|it| it.is_denormal))
}

impl Context<'_> {
    /// Completes a lane-wise instruction, and then raises what it should.
    #[inline(never)]
    pub(super) fn compute_and_raise(&mut self, inst: &Instruction) -> Step {
        for part in std::iter::successors(Some(inst), |part| part.then.as_deref()) {
            if let Action::Lanes(op) = &part.action {
                self.compute_lanes(part, op);
            }
        }
        let Raised { flags, lane } = std::mem::take(&mut self.workspace.raised);
        self.wave.note_exceptions(flags);
        let flags = flags & self.wave.mode.enabled_exceptions();
        lane.map_or(Ok(()), |lane| Err(Break::Arithmetic(flags, lane)))
    }
}
