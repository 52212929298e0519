//! Branches, EXEC, hardware registers, messages and the other operations on a wave's state.

use crate::exec::{Break, Context, Step};
use crate::float::Mode;
use crate::instruction::{Instruction, Place, Word};
use crate::op::{Action, Op, Type};
use crate::wave::{Wave, sreg, status};
use crate::{CacheControl, Clock};

/// Every access completes at once, and there is no priority, trace or exception flag to keep.
pub(crate) fn no_effect() -> Op {
    Op::bare(Action::Nothing)
}

/// The same, with an immediate.
pub(crate) fn hint() -> Op {
    Op {
        sources: &[Type::B32],
        ..no_effect()
    }
}

special_ops! { cx, inst;
    s_endpgm() = Err(Break::End);
    s_barrier() = Err(Break::Barrier);
    s_sleep(B32) = Err(Break::Sleep);
    s_setkill(B32) = if cx.source(inst, 0) & 1 != 0 { Err(Break::End) } else { Ok(()) };
    s_sethalt(B32) = set_halt(cx, cx.source(inst, 0) & 1 != 0);
    s_trap(B32) = Err(Break::Trap(cx.source(inst, 0) as u8));
    s_icache_inv() = Err(Break::InvalidateCode);
    s_sendmsg(B32) = send_message(cx, inst);
    s_sendmsghalt(B32) = { cx.wave.halt(); send_message(cx, inst).and(Err(Break::Reschedule)) };

    s_branch(B32) = branch(cx, inst, true);
    s_cbranch_scc0(B32) = branch(cx, inst, !cx.wave.scc);
    s_cbranch_scc1(B32) = branch(cx, inst, cx.wave.scc);
    s_cbranch_vccz(B32) = branch(cx, inst, cx.wave.mask(sreg::VCC) == 0);
    s_cbranch_vccnz(B32) = branch(cx, inst, cx.wave.mask(sreg::VCC) != 0);
    s_cbranch_execz(B32) = branch(cx, inst, cx.wave.exec() == 0);
    s_cbranch_execnz(B32) = branch(cx, inst, cx.wave.exec() != 0);
    branch_if_debugged(B32) = branch(cx, inst, false);
    s_call_b64(B32) -> B64 = cx.finish(inst, cx.wave.pc).and_then(|()| branch(cx, inst, true));
    s_getpc_b64() -> B64 = cx.finish(inst, cx.wave.pc);
    s_setpc_b64(B64) = { cx.wave.set_pc(cx.source(inst, 0)); Ok(()) };
    s_swappc_b64(B64) -> B64 = {
        let next = cx.wave.pc;
        cx.wave.set_pc(cx.source(inst, 0));
        cx.finish(inst, next)
    };
    s_rfe_b64(B64) = return_from_trap(cx, inst);
    s_rfe_restore_b64(B64, B32) = return_from_trap(cx, inst);

    s_and_saveexec_b64(B64) -> B64 = save_exec(cx, inst, |a, exec| a & exec);
    s_or_saveexec_b64(B64) -> B64 = save_exec(cx, inst, |a, exec| a | exec);
    s_xor_saveexec_b64(B64) -> B64 = save_exec(cx, inst, |a, exec| a ^ exec);
    s_andn1_saveexec_b64(B64) -> B64 = save_exec(cx, inst, |a, exec| !a & exec);
    s_andn2_saveexec_b64(B64) -> B64 = save_exec(cx, inst, |a, exec| a & !exec);
    s_orn1_saveexec_b64(B64) -> B64 = save_exec(cx, inst, |a, exec| !a | exec);
    s_orn2_saveexec_b64(B64) -> B64 = save_exec(cx, inst, |a, exec| a | !exec);
    s_nand_saveexec_b64(B64) -> B64 = save_exec(cx, inst, |a, exec| !(a & exec));
    s_nor_saveexec_b64(B64) -> B64 = save_exec(cx, inst, |a, exec| !(a | exec));
    s_xnor_saveexec_b64(B64) -> B64 = save_exec(cx, inst, |a, exec| !(a ^ exec));
    s_andn1_wrexec_b64(B64) -> B64 = save_exec(cx, inst, |a, exec| !a & exec).and_then(|()| cx.finish(inst, cx.wave.exec()));
    s_andn2_wrexec_b64(B64) -> B64 = save_exec(cx, inst, |a, exec| a & !exec).and_then(|()| cx.finish(inst, cx.wave.exec()));

    s_movrels_b32(B32) -> B32 = move_from_relative(cx, inst);
    s_movrels_b64(B64) -> B64 = move_from_relative(cx, inst);
    s_movreld_b32(B32) -> B32 = move_to_relative(cx, inst);
    s_movreld_b64(B64) -> B64 = move_to_relative(cx, inst);
    s_set_gpr_idx_idx(B32) = set_m0_bits(cx, 0xFF, cx.source(inst, 0));
    s_set_gpr_idx_mode(B32) = set_m0_bits(cx, 0xF000, cx.source(inst, 0) << 12);
    s_set_gpr_idx_on(B32, B32) = {
        set_m0_bits(cx, 0xF0FF, cx.source(inst, 0) & 0xFF | cx.source(inst, 1) << 12)?;
        set_mode_bit(cx, Mode::INDEX_VGPRS, true)
    };
    s_set_gpr_idx_off() = set_mode_bit(cx, Mode::INDEX_VGPRS, false);
    s_setvskip(B32, B32) = set_mode_bit(cx, Mode::SKIP_VECTOR, cx.source(inst, 0) >> (cx.source(inst, 1) & 31) & 1 != 0);

    s_getreg_b32(B32) -> B32 = {
        let (register, shift, mask) = register_field(cx.source(inst, 0));
        cx.finish(inst, ((read_register(cx, register)? & mask) >> shift).into())
    };
    s_setreg_b32(B32, B32) = {
        let (register, shift, mask) = register_field(cx.source(inst, 1));
        let value = read_register(cx, register)? & !mask | (cx.source(inst, 0) as u32) << shift & mask;
        write_register(cx.wave, register, value);
        Ok(())
    };

    s_memtime() -> B64 = { let now = cx.memory.clock(Clock::Shader); cx.finish(inst, now) };
    s_memrealtime() -> B64 = { let now = cx.memory.clock(Clock::RealTime); cx.finish(inst, now) };
    s_dcache_inv() = control_cache(cx, CacheControl::InvalidateScalar);
    s_dcache_wb() = control_cache(cx, CacheControl::WriteBackScalar);
    buffer_wbl2() = control_cache(cx, CacheControl::WriteBackL2);
    buffer_invl2() = control_cache(cx, CacheControl::InvalidateL2);
    buffer_wbinvl1() = control_cache(cx, CacheControl::InvalidateVectorL1);
}

fn branch(cx: &mut Context, inst: &Instruction, taken: bool) -> Step {
    if taken {
        cx.wave.pc = cx
            .wave
            .pc
            .wrapping_add_signed(4 * i64::from(cx.source(inst, 0) as i16));
    }
    Ok(())
}

fn save_exec(cx: &mut Context, inst: &Instruction, combine: fn(u64, u64) -> u64) -> Step {
    let old = cx.wave.exec();
    let new = combine(cx.source(inst, 0), old);
    cx.finish(inst, old)?;
    cx.wave.set_exec(new);
    cx.wave.scc = new != 0;
    Ok(())
}

fn set_halt(cx: &mut Context, halt: bool) -> Step {
    cx.wave.status = cx.wave.status & !status::HALT | if halt { status::HALT } else { 0 };
    Err(Break::Reschedule)
}

fn return_from_trap(cx: &mut Context, inst: &Instruction) -> Step {
    if cx.wave.status & status::PRIV == 0 {
        return Err(Break::Illegal("the wave is not in a trap handler"));
    }
    cx.wave.status &= !status::PRIV;
    cx.wave.set_pc(cx.source(inst, 0) & Wave::PC_MASK);
    Err(Break::Reschedule)
}

fn send_message(cx: &mut Context, inst: &Instruction) -> Step {
    const GET_DOORBELL: u16 = 10;
    let message = cx.source(inst, 0) as u16;
    if message & 0xF != GET_DOORBELL {
        return Err(Break::Message(message));
    }
    cx.wave.scalars[usize::from(sreg::EXEC)] = cx.config.doorbell_id & 0xFFF;
    Ok(())
}

fn control_cache(cx: &mut Context, control: CacheControl) -> Step {
    cx.memory.cache_control(control);
    Ok(())
}

fn set_m0_bits(cx: &mut Context, mask: u32, value: u64) -> Step {
    cx.wave.scalars[usize::from(sreg::M0)] = cx.wave.m0() & !mask | value as u32 & mask;
    Ok(())
}

fn set_mode_bit(cx: &mut Context, bit: u32, set: bool) -> Step {
    cx.wave.mode.0 = cx.wave.mode.0 & !bit | if set { bit } else { 0 };
    Ok(())
}

/// The register M0 places after `place`, if the wave has it.
fn relative(wave: &Wave, place: Place, dwords: u8) -> Option<Place> {
    let Place::Scalar(first) = place else {
        return None;
    };
    let index = u64::from(first) + u64::from(wave.m0());
    (index + u64::from(dwords) <= wave.has.scalar.into()).then_some(Place::Scalar(index as u8))
}

/// A source out of range is `s0`, as on hardware: compilers may index speculatively.
fn move_from_relative(cx: &mut Context, inst: &Instruction) -> Step {
    let mut source = inst.sources[0];
    source.place = relative(cx.wave, source.place, source.dwords).unwrap_or(Place::Scalar(0));
    cx.finish(inst, cx.scalar(&source))
}

/// A destination out of range is not written, as on hardware.
fn move_to_relative(cx: &mut Context, inst: &Instruction) -> Step {
    let mut result = inst.result;
    result.place = relative(cx.wave, result.place, result.dwords).unwrap_or(Place::None);
    cx.wave.write_scalar(&result, cx.source(inst, 0));
    Ok(())
}

/// The numbers of the hardware registers.
mod register {
    pub(super) const MODE: u32 = 1;
    pub(super) const STATUS: u32 = 2;
    pub(super) const TRAPSTS: u32 = 3;
    pub(super) const HW_ID: u32 = 4;
    pub(super) const GPR_ALLOC: u32 = 5;
    pub(super) const LDS_ALLOC: u32 = 6;
    pub(super) const IB_STS: u32 = 7;
    pub(super) const SH_MEM_BASES: u32 = 15;
}

/// The register, first bit and mask that `hwreg(...)` names.
fn register_field(immediate: u64) -> (u32, u32, u32) {
    let word = Word(immediate as u32);
    let shift = word.bits(10, 6);
    (
        word.bits(5, 0),
        shift,
        u32::MAX >> (31 - word.bits(15, 11)) << shift,
    )
}

fn read_register(cx: &Context, register: u32) -> Result<u32, Break> {
    let (wave, config) = (&*cx.wave, cx.config);
    let granules = |count: u32, granule: u32| count.div_ceil(granule).saturating_sub(1);
    Ok(match register {
        register::MODE => wave.mode.0,
        register::STATUS => wave.status_register(),
        register::TRAPSTS => wave.trap_status,
        register::HW_ID => wave.hardware_id,
        register::GPR_ALLOC => {
            granules(config.vgprs, 8) << 6 | granules(wave.has.scalar.into(), 16) << 24
        }
        register::LDS_ALLOC => config.lds_bytes.div_ceil(256) << 12,
        // No access is ever outstanding.
        register::IB_STS => 0,
        register::SH_MEM_BASES => {
            (config.shared_aperture >> 48 << 16 | config.private_aperture >> 48) as u32
        }
        _ => return Err(Break::Illegal("this hardware register is not modelled")),
    })
}

/// Writes to read-only registers are dropped, as on hardware.
fn write_register(wave: &mut Wave, register: u32, value: u32) {
    match register {
        register::MODE => wave.mode.0 = value,
        register::TRAPSTS => wave.trap_status = value,
        register::STATUS if wave.status & status::PRIV != 0 => {
            wave.scc = value & status::SCC != 0;
            wave.status = value & !(status::SCC | status::EXECZ | status::VCCZ) | status::PRIV;
        }
        _ => {}
    }
}
