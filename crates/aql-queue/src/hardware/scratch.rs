//! The size and registers of scratch memory: private arrays, spilled registers and call stacks.
//!
//! The GPU spreads waves evenly over its shader engines, and each has an equal part of the memory.

use std::sync::Arc;

use kfd_ioctl::{Buffer, Chip, Generation, Gpu, Memory};

use crate::scratch_demand::ScratchDemand;
use crate::{Error, Result};

/// The wave count's field is 12 bits wide, and the wave size's follows it.
const WAVE_COUNT_BITS: u32 = 12;
/// A queue that keeps more than this share of device memory gives it back when memory is short.
const KEPT_SHARE_OF_VRAM: u64 = 32;
/// No dispatch gets more than this share of it, unless one group on each engine needs more.
const LENT_SHARE_OF_VRAM: u64 = 2;
/// From gfx10 on an engine takes groups in batches of this many work-items, or of this many groups.
const BATCH: (u32, u32) = (256, 16);

pub(super) struct ScratchRegisters {
    pub(super) ring_size: u32,
    pub(super) descriptor: [u32; 4],
    pub(super) address: u64,
    /// For a wave of 64 lanes, whatever the kernel's.
    pub(super) bytes_per_lane: u32,
}

impl ScratchRegisters {
    pub(super) fn none(chip: &Chip) -> Self {
        Self::new(chip, 0, 0, 0, 0)
    }

    /// For as many waves of `per_wave` bytes as `buffer` has room for, and the GPU slots.
    pub(super) fn of(gpu: &Gpu, buffer: &Buffer, per_wave: u32) -> Self {
        let per_engine = waves_per_engine_in(gpu, buffer.size() as u64, per_wave);
        let waves_per_xcc = per_engine * engines_per_xcc(gpu);
        let counted = per_engine * counted_engines(gpu);
        Self::new(
            gpu.chip(),
            buffer.address(),
            per_wave,
            counted,
            waves_per_xcc,
        )
    }

    fn new(
        chip: &Chip,
        address: u64,
        per_wave: u32,
        counted_waves: u32,
        waves_per_xcc: u32,
    ) -> Self {
        let format = &chip.family.scratch;
        Self {
            ring_size: counted_waves | (per_wave / format.granule) << WAVE_COUNT_BITS,
            descriptor: [
                address as u32,
                (address >> 32) as u32 | format.descriptor_word_1,
                per_wave * waves_per_xcc,
                format.descriptor_word_3,
            ],
            address,
            bytes_per_lane: per_wave / 64,
        }
    }
}

fn engines_per_xcc(gpu: &Gpu) -> u32 {
    (gpu.node().shader_engines / gpu.node().xccs).max(1)
}

/// The engines whose waves the register counts.
fn counted_engines(gpu: &Gpu) -> u32 {
    match gpu.chip().family.scratch.counts_per_engine {
        true => 1,
        false => engines_per_xcc(gpu),
    }
}

/// How many waves of one engine can have scratch memory, however much there is.
fn slots_per_engine(gpu: &Gpu) -> u32 {
    let node = gpu.node();
    // Some engines may have more compute units than others.
    let resident = node.compute_units.div_ceil(node.shader_engines) * node.scratch_waves_per_unit;
    let most_counted =
        (node.compute_units * node.scratch_waves_per_unit).min((1 << WAVE_COUNT_BITS) - 1);
    resident.min(most_counted / counted_engines(gpu))
}

/// How many waves of each engine can use `bytes` of memory. The descriptor has 32 bits for an XCC's part.
fn waves_per_engine_in(gpu: &Gpu, bytes: u64, per_wave: u32) -> u32 {
    let in_memory = bytes / u64::from(gpu.node().shader_engines) / u64::from(per_wave);
    let in_descriptor = u32::MAX / engines_per_xcc(gpu) / per_wave;
    in_memory.min(in_descriptor.min(slots_per_engine(gpu)).into()) as u32
}

/// The bytes that a wave gets if it needs `needed`.
pub(super) fn wave_size(gpu: &Gpu, needed: u64) -> Result<u32> {
    let format = &gpu.chip().family.scratch;
    match needed <= format.max_wave_bytes.into() {
        true => Ok((needed as u32).max(1).next_multiple_of(format.granule)),
        false => Err(Error::ScratchTooLarge {
            bytes: needed,
            limit: format.max_wave_bytes,
        }),
    }
}

/// How many waves each shader engine of `gpu` can run at once, if each needs `bytes` of scratch memory.
/// A dispatch gets room for that many, unless device memory is short.
pub fn scratch_waves_per_engine(gpu: &Gpu, bytes: u64) -> u32 {
    let most = gpu.node().vram_size / LENT_SHARE_OF_VRAM;
    wave_size(gpu, bytes).map_or(0, |per_wave| waves_per_engine_in(gpu, most, per_wave))
}

/// The most scratch memory that a queue keeps, until it is told otherwise.
pub fn default_kept_limit(gpu: &Gpu) -> u64 {
    let limit = gpu.chip().kept_scratch_per_xcc * u64::from(gpu.node().xccs);
    // These are the chips on which ROCm, too, keeps much and takes it back.
    match gpu.chip().family.generation {
        Generation::Gfx9_4 => limit,
        _ => limit.min(most_kept_for_good(gpu)),
    }
}

/// Kept memory that is larger than this is *surplus*.
pub(super) fn most_kept_for_good(gpu: &Gpu) -> u64 {
    gpu.node().vram_size / KEPT_SHARE_OF_VRAM
}

fn bytes_for(gpu: &Gpu, per_wave: u32, waves_per_engine: u32) -> u64 {
    u64::from(per_wave) * u64::from(waves_per_engine * gpu.node().shader_engines)
}

/// The bytes that give every slot of the GPU `per_wave`, if one dispatch may have so many.
pub(super) fn bytes_for_all_slots(gpu: &Gpu, per_wave: u32) -> Option<u64> {
    let slots = slots_per_engine(gpu);
    (scratch_waves_per_engine(gpu, per_wave.into()) == slots)
        .then(|| bytes_for(gpu, per_wave, slots))
}

/// The least memory that lets a dispatch run at all, and the most that it can use.
pub(super) fn bytes_for_dispatch(gpu: &Gpu, demand: &ScratchDemand) -> Result<(u64, u64)> {
    let (node, family) = (gpu.node(), gpu.chip().family);
    let per_wave = wave_size(gpu, demand.per_wave)?;
    let items = demand.items_per_group.clamp(1, family.max_group_size);
    let waves_per_group = items.div_ceil(demand.lanes.unwrap_or(node.wave_size));
    // The descriptor's 32 bits must cover one group on each engine.
    let limit = u32::MAX / engines_per_xcc(gpu) / waves_per_group;
    if per_wave > limit {
        let bytes = demand.per_wave;
        return Err(Error::ScratchTooLarge { bytes, limit });
    }

    // In each round over all compute units, the engines that have one more take one more group.
    let (units, engines) = (
        u64::from(node.compute_units),
        u64::from(node.shader_engines),
    );
    let (rounds, odd_units) = (demand.groups / units, units % engines);
    let mut groups =
        (demand.groups - rounds * odd_units).div_ceil(engines) + rounds * odd_units.min(1);
    if family.generation >= Generation::Gfx10_1 {
        groups = groups.max(BATCH.0.div_ceil(items).min(BATCH.1).into());
    }
    let most = scratch_waves_per_engine(gpu, demand.per_wave);
    let waves = groups
        .saturating_mul(waves_per_group.into())
        .min(most.into()) as u32;
    let bytes = |waves| bytes_for(gpu, per_wave, waves);
    Ok((bytes(waves_per_group), bytes(waves.max(waves_per_group))))
}

pub(super) fn allocate(gpu: &Arc<Gpu>, bytes: u64) -> kfd_ioctl::Result<Arc<Buffer>> {
    Buffer::new(gpu, Memory::Device, bytes as usize).map(Arc::new)
}
