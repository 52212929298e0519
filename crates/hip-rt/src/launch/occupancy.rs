//! How many blocks of a kernel fit on the GPU at once.

use amdgpu_loader::Kernel;
use aql_queue::MAX_KERNARG_SIZE;
use kfd_ioctl::Gpu;

use super::{Function, Plan};
use crate::Device;

/// The descriptor's bit that spreads a group over both compute units of a work-group processor.
const PROCESSOR_MODE: u32 = 1 << 29;

/// What a kernel's registers allow. A *unit* is where one of its blocks runs: a compute unit, or
/// from gfx10 on usually a pair of them.
#[derive(Clone, Copy)]
pub(super) struct Residency {
    pub(super) waves_per_unit: u32,
    pub(super) units: u32,
    /// A pair has the LDS of both, though one block can have only half of that.
    lds_per_unit: u32,
}

impl Residency {
    pub(super) fn of(kernel: &Kernel, gpu: &Gpu) -> Self {
        let (node, chip) = (gpu.node(), gpu.chip());
        let pair = chip.family.units_per_processor;
        let joined = match kernel.descriptor.rsrc1 & PROCESSOR_MODE {
            0 => 1,
            _ => pair,
        };
        let waves_by =
            |file: u32, used: u32, granule: u32| file / granule / used.div_ceil(granule).max(1);
        let by_vectors = waves_by(
            chip.vector_register_bytes / node.simds_per_unit / kernel.wave_size / 4,
            kernel.vgpr_count,
            chip.vector_register_granule * node.wave_size / kernel.wave_size,
        );
        let (scalar_file, scalar_granule) = chip.family.scalar_registers;
        // The dispatcher tracks 32 waves for each compute unit, whatever its SIMDs could hold.
        let waves_per_simd = (node.waves_per_simd.min(32 / node.simds_per_unit))
            .min(by_vectors)
            .min(waves_by(scalar_file, kernel.sgpr_count, scalar_granule));
        Self {
            waves_per_unit: waves_per_simd * node.simds_per_unit * joined,
            units: node.compute_units / joined,
            lds_per_unit: node.lds_size * joined,
        }
    }
}

impl Plan {
    pub(super) fn blocks_per_unit(
        &self,
        device: &Device,
        block_size: u32,
        dynamic_lds: usize,
    ) -> u32 {
        let (kernel, gpu) = (&self.kernel, &device.state.gpu);
        let scratch_per_wave = u64::from(self.private_size(device)) * u64::from(kernel.wave_size);
        let can_launch = (1..=self.max_block_size).contains(&block_size)
            && dynamic_lds <= self.max_dynamic_lds() as usize
            && (kernel.required_workgroup_size).is_none_or(|sides| {
                sides.into_iter().try_fold(1, u32::checked_mul) == Some(block_size)
            })
            && scratch_per_wave <= gpu.chip().family.scratch.max_wave_bytes.into()
            && self.kernarg_size.saturating_add(self.kernarg_slack) <= MAX_KERNARG_SIZE;
        if !can_launch {
            return 0;
        }
        let by_waves = self.residency.waves_per_unit / block_size.div_ceil(kernel.wave_size);
        let by_lds =
            (self.residency.lds_per_unit).checked_div(kernel.lds_size + dynamic_lds as u32);
        by_waves.min(by_lds.unwrap_or(u32::MAX))
    }
}

impl Function {
    /// How many blocks of `block_size` work-items can be resident on one compute unit. It is zero
    /// exactly when a launch of such blocks would be refused.
    pub fn blocks_per_unit(&self, block_size: u32, dynamic_lds: usize) -> u32 {
        self.plan
            .blocks_per_unit(self.device(), block_size, dynamic_lds)
    }

    /// As [`blocks_per_unit`](Self::blocks_per_unit), on the whole device. A cooperative launch can
    /// have no more.
    pub fn resident_blocks(&self, block_size: u32, dynamic_lds: usize) -> u32 {
        self.blocks_per_unit(block_size, dynamic_lds) * self.plan.residency.units
    }

    /// The block size, at most `limit`, that keeps the most work-items resident; of equals, the
    /// largest. `None` means that no such block can be launched.
    pub fn best_block_size(&self, limit: u32, dynamic_lds: usize) -> Option<u32> {
        let (largest, kernel) = (limit.min(self.plan.max_block_size), &self.plan.kernel);
        let wave = kernel.wave_size;
        let sizes = (1..=largest.div_ceil(wave)).map(|waves| largest.min(waves * wave));
        let required = (kernel.required_workgroup_size)
            .and_then(|sides| sides.into_iter().try_fold(1, u32::checked_mul))
            .filter(|&size| size <= largest);
        let resident = |size: &u32| size * self.blocks_per_unit(*size, dynamic_lds);
        sizes
            .chain(required)
            .max_by_key(resident)
            .filter(|size| resident(size) > 0)
    }

    /// The most bytes of dynamic LDS with which `blocks` blocks of `block_size` work-items still
    /// fit on a compute unit. `None` means that they do not fit with none.
    pub fn spare_lds(&self, blocks: u32, block_size: u32) -> Option<u32> {
        let share = self.device().properties().lds_size.checked_div(blocks)?;
        let spare = share.checked_sub(self.plan.kernel.lds_size)?;
        (self.blocks_per_unit(block_size, 0) >= blocks)
            .then(|| spare.min(self.plan.max_dynamic_lds()))
    }
}
