//! How many blocks of a kernel fit on the GPU at once.
//!
//! One model serves the occupancy functions, the checks of a launch and `barehip inspect`. The figure that
//! LLVM prints can be higher. LLVM does not round down to whole blocks, and it counts 10 wave slots before
//! gfx90a and 20 on RDNA 1, where this counts 8 and 16 as ROCm does.

use amdgpu_loader::Kernel;
use aql_queue::{MAX_KERNARG_SIZE, scratch_waves_per_engine};
use kfd_ioctl::topology::GpuNode;
use kfd_ioctl::{Chip, Generation, Gpu};

use super::plan::Plan;

/// The descriptor's bit that spreads a group over both compute units of a work-group processor.
const PROCESSOR_MODE: u32 = 1 << 29;
/// The dispatcher tracks no more for each compute unit, whatever its SIMDs could hold.
const WAVES_PER_COMPUTE_UNIT: u32 = 32;

/// What keeps more blocks of a kernel from being resident.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OccupancyLimit {
    /// Nothing in the kernel: every slot for a wave is taken.
    WaveSlots,
    /// Its vector registers.
    VectorRegisters,
    /// Its scalar registers.
    ScalarRegisters,
    /// Its LDS, with that which the launch adds.
    Lds,
    /// The kernel refuses such a block, or whole blocks leave slots over.
    BlockSize,
    /// A wave needs more scratch memory than it can have.
    Scratch,
}

/// How full a kernel's blocks keep a GPU.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Occupancy {
    /// As [`Function::blocks_per_unit`](crate::Function::blocks_per_unit).
    pub blocks_per_unit: u32,
    /// The waves of those blocks on the fullest SIMD unit.
    pub waves_per_simd: u32,
    /// The waves that a SIMD unit has slots for.
    pub most_waves_per_simd: u32,
    /// Why there are no more.
    pub limit: OccupancyLimit,
}

impl Occupancy {
    /// Of `kernel` on `chip`, with no device. A dynamic stack counts as empty.
    pub fn of(kernel: &Kernel, chip: &Chip, block_size: u32, dynamic_lds: u32) -> Self {
        let hardware = Hardware::usual_for(chip);
        let residency = Residency::on(kernel, chip, &hardware);
        let largest = kernel.max_workgroup_size.min(chip.family.max_group_size);
        let lds = kernel.lds_size.saturating_add(dynamic_lds);
        let (blocks, limit) = if !takes_block(kernel, largest, block_size) {
            (0, OccupancyLimit::BlockSize)
        } else if lds > hardware.lds_size {
            (0, OccupancyLimit::Lds)
        } else if !scratch_fits(kernel, chip, kernel.private_size) {
            (0, OccupancyLimit::Scratch)
        } else {
            residency.blocks(kernel, block_size, lds)
        };
        let waves = blocks * block_size.div_ceil(kernel.wave_size);
        Self {
            blocks_per_unit: blocks,
            waves_per_simd: waves.div_ceil(residency.simds_per_unit),
            most_waves_per_simd: hardware.waves_per_simd,
            limit,
        }
    }
}

/// The figures of a compute unit that come from the driver.
struct Hardware {
    simds: u32,
    waves_per_simd: u32,
    wave_size: u32,
    lds_size: u32,
    compute_units: u32,
}

impl Hardware {
    fn of(node: &GpuNode) -> Self {
        Self {
            simds: node.simds_per_unit,
            waves_per_simd: (node.waves_per_simd).min(WAVES_PER_COMPUTE_UNIT / node.simds_per_unit),
            wave_size: node.wave_size,
            lds_size: node.lds_size,
            compute_units: node.compute_units,
        }
    }

    /// What the driver says of every such chip. Their counts of compute units vary.
    fn usual_for(chip: &Chip) -> Self {
        let is_rdna = chip.family.generation >= Generation::Gfx10_1;
        let (simds, wave_size) = if is_rdna { (2, 32) } else { (4, 64) };
        Self {
            simds,
            waves_per_simd: WAVES_PER_COMPUTE_UNIT / simds,
            wave_size,
            lds_size: chip.lds_bytes,
            compute_units: 0,
        }
    }
}

/// What a kernel's registers allow. A *unit* is where one of its blocks runs: a compute unit, or
/// from gfx10 on usually a pair of them.
#[derive(Clone, Copy)]
pub(crate) struct Residency {
    pub(super) waves_per_unit: u32,
    pub(crate) units: u32,
    simds_per_unit: u32,
    /// A pair has the LDS of both, though one block can have only half of that.
    lds_per_unit: u32,
    lds_granule: u32,
    /// What sets `waves_per_unit`.
    limit: OccupancyLimit,
}

impl Residency {
    pub(super) fn of(kernel: &Kernel, gpu: &Gpu) -> Self {
        Self::on(kernel, gpu.chip(), &Hardware::of(gpu.node()))
    }

    fn on(kernel: &Kernel, chip: &Chip, hardware: &Hardware) -> Self {
        let joined = match kernel.descriptor.rsrc1 & PROCESSOR_MODE {
            0 => 1,
            _ => chip.family.units_per_processor,
        };
        let waves_by =
            |file: u32, used: u32, granule: u32| file / granule / used.div_ceil(granule).max(1);
        let by_vectors = waves_by(
            chip.vector_register_bytes / hardware.simds / kernel.wave_size / 4,
            kernel.vgpr_count,
            chip.vector_register_granule * hardware.wave_size / kernel.wave_size,
        );
        let (scalar_file, scalar_granule) = chip.family.scalar_registers;
        let by_scalars = waves_by(scalar_file, kernel.sgpr_count, scalar_granule);
        let waves_per_simd = hardware.waves_per_simd.min(by_vectors).min(by_scalars);
        Self {
            waves_per_unit: waves_per_simd * hardware.simds * joined,
            units: hardware.compute_units / joined,
            simds_per_unit: hardware.simds * joined,
            lds_per_unit: hardware.lds_size * joined,
            lds_granule: chip.lds_granule,
            limit: if waves_per_simd == hardware.waves_per_simd {
                OccupancyLimit::WaveSlots
            } else if waves_per_simd == by_vectors {
                OccupancyLimit::VectorRegisters
            } else {
                OccupancyLimit::ScalarRegisters
            },
        }
    }

    /// The most LDS that each of `blocks` blocks on one unit can have.
    pub(crate) fn lds_share(&self, blocks: u32) -> Option<u32> {
        Some(self.lds_per_unit.checked_div(blocks)? / self.lds_granule * self.lds_granule)
    }

    /// The blocks that fit on a unit, if each has `lds` bytes in all.
    fn blocks(&self, kernel: &Kernel, block_size: u32, lds: u32) -> (u32, OccupancyLimit) {
        let waves = block_size.div_ceil(kernel.wave_size);
        let by_waves = self.waves_per_unit / waves;
        let leaves_slots = !self.waves_per_unit.is_multiple_of(waves);
        let allocated = lds.next_multiple_of(self.lds_granule);
        match (self.lds_per_unit.checked_div(allocated), self.limit) {
            (Some(by_lds), _) if by_lds < by_waves => (by_lds, OccupancyLimit::Lds),
            (_, OccupancyLimit::WaveSlots) if leaves_slots => (by_waves, OccupancyLimit::BlockSize),
            (_, limit) => (by_waves, limit),
        }
    }
}

pub(crate) fn required_size(kernel: &Kernel) -> Option<u32> {
    let sides = kernel.required_workgroup_size?;
    Some(sides.into_iter().fold(1, u32::saturating_mul))
}

fn takes_block(kernel: &Kernel, largest: u32, block_size: u32) -> bool {
    (1..=largest).contains(&block_size)
        && required_size(kernel).is_none_or(|only| only == block_size)
}

fn scratch_fits(kernel: &Kernel, chip: &Chip, private_size: u32) -> bool {
    let per_wave = u64::from(private_size) * u64::from(kernel.wave_size);
    per_wave <= chip.family.scratch.max_wave_bytes.into()
}

impl Plan {
    pub(crate) fn blocks_per_unit(&self, block_size: u32, dynamic_lds: usize) -> u32 {
        let kernel = &self.kernel;
        let can_launch = takes_block(kernel, self.max_block_size, block_size)
            && dynamic_lds <= self.max_dynamic_lds() as usize
            && scratch_fits(
                kernel,
                self.queue_pool.agent.gpu.chip(),
                self.private_size(),
            )
            && self.kernarg_size.saturating_add(self.kernarg_slack) <= MAX_KERNARG_SIZE;
        if !can_launch {
            return 0;
        }
        let lds = kernel.lds_size + dynamic_lds as u32;
        let blocks = self.residency.blocks(kernel, block_size, lds).0;
        blocks.min(self.blocks_with_scratch(block_size))
    }

    /// The blocks of each unit that the most scratch memory which a dispatch gets has room for.
    fn blocks_with_scratch(&self, block_size: u32) -> u32 {
        let (gpu, wave_size) = (&self.queue_pool.agent.gpu, self.kernel.wave_size);
        let per_wave = u64::from(self.private_size()) * u64::from(wave_size);
        if per_wave == 0 {
            return u32::MAX;
        }
        // A block lies within one shader engine.
        let per_engine = scratch_waves_per_engine(gpu, per_wave) / block_size.div_ceil(wave_size);
        per_engine * gpu.node().shader_engines / self.residency.units
    }
}
