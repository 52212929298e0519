//! Copies and fills.

use hip_rt::raw::Extent;

use crate::abi::PitchedPointer;
use crate::entry::export;
use crate::failure::{Result, failure};
use crate::foreign::{List, Out, nonzero, required};
use crate::state::agent::Agent;
use crate::state::copy::{End, Transfer};
use crate::state::memory::around;
use crate::state::system::System;

fn linear(target: u64, source: u64, size: usize) -> Result<Transfer> {
    Ok(Transfer::linear(
        nonzero(target, "the target")?,
        nonzero(source, "the source")?,
        size,
    ))
}

#[export]
fn hsa_memory_copy(system: &System, target: u64, source: u64, size: usize) -> Result {
    match linear(target, source, size)? {
        _ if size == 0 => Ok(()),
        // SAFETY: by HSA's contract both ranges are valid, and the copy has finished when this returns.
        copy => unsafe { system.copier.copy(copy) },
    }
}

#[export]
fn hsa_amd_memory_fill(system: &System, address: u64, value: u32, count: usize) -> Result {
    if !nonzero(address, "the address")?.is_multiple_of(4) {
        return Err(failure!(
            INVALID_ARGUMENT,
            "{address:#x} is not a multiple of 4"
        ));
    } else if count == 0 {
        return Ok(());
    }
    let size = count.saturating_mul(4);
    let lock = system.locks.around(address);
    let start = match around(address, size as u64) {
        Ok(found) if found.is_on_device() => {
            return system.copier.fill(&found.device(), address, value, size);
        }
        Ok(found) => found.on_host(address),
        Err(_) if lock.is_some_and(|it| size as u64 <= it.start + it.size - address) => address,
        Err(failure) => return Err(failure),
    };
    let start = std::ptr::with_exposed_provenance_mut::<u32>(start as usize);
    // SAFETY: the words are aligned and lie in host memory that we know, which the caller lets us write.
    unsafe { std::slice::from_raw_parts_mut(start, count) }.fill(value);
    Ok(())
}

/// As in ROCr, a copy of nothing leaves the signal alone.
fn copy_later(system: &'static System, copy: Transfer, after: &[u64], completion: u64) -> Result {
    let (after, completion) = (
        system.signals.all_of(after)?,
        system.signals.get(completion)?,
    );
    match copy.extent.is_empty() {
        true => Ok(()),
        // SAFETY: by HSA's contract both ranges are valid, and are left alone until the signal says so.
        false => unsafe { system.copier.copy_later(copy, after, completion) },
    }
}

#[export]
fn hsa_amd_memory_async_copy(
    system: &'static System,
    target: u64,
    target_agent: u64,
    source: u64,
    source_agent: u64,
    size: usize,
    count: u32,
    after: List<u64>,
    completion: u64,
) -> Result {
    let (copy, after) = (
        linear(target, source, size)?,
        after.exactly(count as usize, "the list of signals")?,
    );
    system.agents_in(&[target_agent, source_agent])?;
    copy_later(system, copy, after, completion)
}

/// A bit for each copy engine of the GPU that would copy between two agents.
fn engines(system: &'static System, target: u64, source: u64) -> Result<(u32, Agent, Agent)> {
    let (target, source) = (system.agent(target)?, system.agent(source)?);
    let (own, other) = if source.gpu().is_some() {
        (source, target)
    } else {
        (target, source)
    };
    let gpu = own
        .gpu()
        .ok_or_else(|| failure!(INVALID_AGENT, "neither agent is a GPU"))?;
    let count = gpu.details.sdma_engines + gpu.node.xgmi_engines;
    Ok((
        1u32.checked_shl(count).map_or(u32::MAX, |bit| bit - 1),
        own,
        other,
    ))
}

/// The runtime chooses the engine, as it does for HIP, so each that exists counts as free.
#[export]
fn hsa_amd_memory_copy_engine_status(
    system: &'static System,
    target: u64,
    source: u64,
    mask: Out<u32>,
) -> Result {
    mask.set(engines(system, target, source)?.0)
}

#[export]
fn hsa_amd_memory_get_preferred_copy_engine(
    system: &'static System,
    target: u64,
    source: u64,
    mask: Out<u32>,
) -> Result {
    let (_, own, other) = engines(system, target, source)?;
    mask.set(
        own.link_to(other)
            .map_or(0, |link| link.recommended_engines),
    )
}

#[export]
fn hsa_amd_memory_async_copy_on_engine(
    system: &'static System,
    target: u64,
    target_agent: u64,
    source: u64,
    source_agent: u64,
    size: usize,
    count: u32,
    after: List<u64>,
    completion: u64,
    engine: u32,
    _must_use_engine: bool,
) -> Result {
    let (copy, after) = (
        linear(target, source, size)?,
        after.exactly(count as usize, "the list of signals")?,
    );
    let (all, ..) = engines(system, target_agent, source_agent)?;
    if !engine.is_power_of_two() || engine & all == 0 {
        return Err(failure!(
            INVALID_ARGUMENT,
            "{engine:#x} is not one of the engines {all:#x}"
        ));
    }
    copy_later(system, copy, after, completion)
}

fn end_of_box(
    memory: Option<&PitchedPointer>,
    origin: Option<&[u32; 3]>,
    extent: Extent,
) -> Result<End> {
    let PitchedPointer { base, pitch, slice } = *required(memory, "the memory")?;
    let [x, y, z] = required(origin, "the offset")?.map(|it| it as usize);
    let has_slices = z > 0 || extent.slices > 1;
    let fits = x + extent.width <= pitch
        && (!has_slices
            || slice.is_multiple_of(pitch) && (y + extent.rows).saturating_mul(pitch) <= slice);
    let offset = (y.checked_mul(pitch).zip(z.checked_mul(slice)))
        .and_then(|(rows, slices)| rows.checked_add(slices)?.checked_add(x));
    match offset.and_then(|offset| base.checked_add(offset as u64)) {
        Some(address) if base != 0 && (fits || extent.is_empty()) => Ok(End {
            address,
            pitches: [pitch, if has_slices { slice } else { 0 }],
        }),
        _ => Err(failure!(
            INVALID_ARGUMENT,
            "the box does not fit the rows of {pitch} bytes and slices of {slice} at {base:#x}"
        )),
    }
}

#[export]
fn hsa_amd_memory_async_copy_rect(
    system: &'static System,
    target: Option<&PitchedPointer>,
    target_origin: Option<&[u32; 3]>,
    source: Option<&PitchedPointer>,
    source_origin: Option<&[u32; 3]>,
    range: Option<&[u32; 3]>,
    agent: u64,
    direction: u32,
    count: u32,
    after: List<u64>,
    completion: u64,
) -> Result {
    let [width, rows, slices] = required(range, "the range")?.map(|it| it as usize);
    let extent = Extent {
        width,
        rows,
        slices,
    };
    let copy = Transfer {
        target: end_of_box(target, target_origin, extent)?,
        source: end_of_box(source, source_origin, extent)?,
        extent,
    };
    let after = after.exactly(count as usize, "the list of signals")?;
    if !(1..=3).contains(&direction) {
        return Err(failure!(
            INVALID_ARGUMENT,
            "{direction} is no direction with a device in it"
        ));
    }
    (system.agent(agent)?.gpu())
        .ok_or_else(|| failure!(INVALID_AGENT, "only a GPU copies boxes"))?;
    copy_later(system, copy, after, completion)
}
