//! Instruction sets and their wavefronts. A handle has its target's processor and features.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::NonNull;

use amdgpu_loader::{Feature, Processor, Target};

use crate::abi::{FBARRIER_MAX_SIZE, GRID_MAX_DIM, WORKGROUP_MAX_SIZE, isa_info as info};
use crate::entry::export;
use crate::failure::{Result, failure};
use crate::foreign::{Out, Visitor, required, unknown_attribute, visit};
use crate::state::Kind;
use crate::state::system::System;

const TRIPLE: &str = "amdgcn-amd-amdhsa--";
const FEATURES: [Feature; 3] = [Feature::Any, Feature::Off, Feature::On];

pub(super) fn handle_of(target: Target) -> u64 {
    let processor = Processor::all().position(|it| it == target.processor());
    let [sramecc, xnack] =
        [target.sramecc(), target.xnack()].map(|own| FEATURES.iter().position(|it| *it == own));
    let digits = [processor, sramecc, xnack].map(|digit| digit.unwrap_or(0) as u64);
    Kind::Isa.handle(digits[0] << 4 | digits[1] << 2 | digits[2])
}

fn target_of(handle: u64) -> Result<Target> {
    let decode = |number: u64| {
        let feature = |shift: u32| FEATURES.get((number >> shift & 3) as usize).copied();
        let target = Target::new(Processor::all().nth((number >> 4) as usize)?);
        Some(target.with_sramecc(feature(2)?).with_xnack(feature(0)?))
    };
    (Kind::Isa.number(handle).and_then(decode))
        .ok_or_else(|| failure!(INVALID_ISA, "{handle:#x} is no instruction set"))
}

#[export]
fn hsa_agent_iterate_isas(
    system: &'static System,
    agent: u64,
    visitor: Visitor,
    data: usize,
) -> Result {
    let own = system.agent(agent)?.gpu().map(|gpu| gpu.target);
    let generic = own.and_then(|own| {
        let family = Target::new(own.processor().family()?);
        Some(family.with_sramecc(own.sramecc()).with_xnack(own.xnack()))
    });
    visit(own.into_iter().chain(generic).map(handle_of), visitor, data)
}

#[export]
fn hsa_isa_from_name(_: &System, name: Option<NonNull<c_char>>, isa: Out<u64>) -> Result {
    // SAFETY: by HSA's contract the name is terminated.
    let name = unsafe { CStr::from_ptr(required(name, "the name")?.as_ptr()) }.to_string_lossy();
    let isa = isa.required()?;
    let target =
        (name.strip_prefix(TRIPLE).and_then(|rest| rest.parse().ok())).ok_or_else(|| {
            failure!(
                INVALID_ISA_NAME,
                "{name:.80?} is no instruction set; write it as {TRIPLE}gfx90a"
            )
        })?;
    isa.set(handle_of(target))
}

fn describe(isa: u64, attribute: u32, value: Out<c_void>) -> Result {
    let value = value.required()?;
    let name = format!("{TRIPLE}{}", target_of(isa)?);
    match attribute {
        info::NAME_LENGTH => value.put(name.len() as u32 + 1),
        info::NAME => value.put_text(&name, name.len() + 1),
        // HSAIL's one calling convention, which ROCr describes alike for every processor.
        info::CALL_CONVENTION_COUNT => value.put(1u32),
        info::WAVEFRONT_SIZE => value.put(64u32),
        info::WAVEFRONTS_PER_COMPUTE_UNIT => value.put(40u32),
        info::MACHINE_MODELS => value.put([false, true]),
        info::PROFILES => value.put([true, false]),
        info::ROUNDING_MODES | info::BASE_PROFILE_ROUNDING_MODES => value.put([false, false, true]),
        info::FAST_F16_OPERATION => value.put(true),
        info::WORKGROUP_MAX_DIM => value.put([WORKGROUP_MAX_SIZE as u16; 3]),
        info::WORKGROUP_MAX_SIZE => value.put(WORKGROUP_MAX_SIZE),
        info::GRID_MAX_DIM => value.put(GRID_MAX_DIM),
        info::GRID_MAX_SIZE => value.put(u64::MAX),
        info::FBARRIER_MAX_SIZE => value.put(FBARRIER_MAX_SIZE),
        _ => unknown_attribute(attribute),
    }
}

#[export]
fn hsa_isa_get_info_alt(_: &System, isa: u64, attribute: u32, value: Out<c_void>) -> Result {
    describe(isa, attribute, value)
}

#[export]
fn hsa_isa_get_info(
    _: &System,
    isa: u64,
    attribute: u32,
    index: u32,
    value: Out<c_void>,
) -> Result {
    match index {
        0 => describe(isa, attribute, value),
        _ => Err(failure!(
            INVALID_INDEX,
            "there is only calling convention 0, and no {index}"
        )),
    }
}

#[export]
fn hsa_isa_get_exception_policies(_: &System, isa: u64, profile: u32, mask: Out<u16>) -> Result {
    super::agent::exception_policies(profile, mask)?;
    target_of(isa).map(drop)
}

/// A multiply-add is rounded once.
#[export]
fn hsa_isa_get_round_method(
    _: &System,
    isa: u64,
    float_type: u32,
    flush_mode: u32,
    method: Out<u32>,
) -> Result {
    if !matches!((float_type, flush_mode), (1 | 2 | 4, 1 | 2)) {
        return Err(failure!(
            INVALID_ARGUMENT,
            "{float_type} is no type of float, or {flush_mode} is no mode of flushing"
        ));
    }
    target_of(isa)?;
    method.set(1)
}

#[export]
fn hsa_isa_compatible(_: &System, code: u64, agent: u64, result: Out<bool>) -> Result {
    result
        .required()?
        .set(target_of(code)?.runs_on(&target_of(agent)?))
}

#[export]
fn hsa_isa_iterate_wavefronts(_: &System, isa: u64, visitor: Visitor, data: usize) -> Result {
    let is_rdna = target_of(isa)?.processor().name().starts_with("gfx1");
    visit(
        [Kind::Wavefront.handle(if is_rdna { 32 } else { 64 })],
        visitor,
        data,
    )
}

#[export]
fn hsa_wavefront_get_info(
    _: &System,
    wavefront: u64,
    attribute: u32,
    value: Out<c_void>,
) -> Result {
    let value = value.required()?;
    match (Kind::Wavefront.number(wavefront), attribute) {
        (Some(size @ (32 | 64)), 0) => value.put(size as u32),
        (Some(32 | 64), _) => unknown_attribute(attribute),
        _ => Err(failure!(
            INVALID_WAVEFRONT,
            "{wavefront:#x} is no wavefront"
        )),
    }
}
