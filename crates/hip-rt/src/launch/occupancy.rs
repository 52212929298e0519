//! How many blocks of a kernel fit on a compute unit at once.

use super::Function;

impl Function {
    /// How many blocks of `block_size` work-items can be resident on one compute unit. It is zero
    /// when a launch of such blocks would be refused for their size or their LDS.
    pub fn blocks_per_unit(&self, block_size: u32, dynamic_lds: usize) -> u32 {
        let (plan, kernel) = (&*self.plan, &self.plan.kernel);
        if !(1..=plan.max_block_size).contains(&block_size)
            || dynamic_lds > plan.max_dynamic_lds() as usize
        {
            return 0;
        }
        let gpu = &self.device().state.gpu;
        let (node, chip) = (gpu.node(), gpu.chip());
        let lane_registers =
            chip.vector_register_bytes / node.simds_per_unit / kernel.wave_size / 4;
        let waves_by =
            |file: u32, used: u32, granule: u32| file / granule / used.div_ceil(granule).max(1);
        let (scalar_file, scalar_granule) = chip.family.scalar_registers;
        let waves_per_simd = (node.waves_per_simd)
            .min(waves_by(
                lane_registers,
                kernel.vgpr_count,
                chip.vector_register_granule,
            ))
            .min(waves_by(scalar_file, kernel.sgpr_count, scalar_granule));

        let by_waves = waves_per_simd * node.simds_per_unit / block_size.div_ceil(kernel.wave_size);
        let by_lds = node
            .lds_size
            .checked_div(kernel.lds_size + dynamic_lds as u32);
        by_waves.min(by_lds.unwrap_or(u32::MAX))
    }

    /// The block size, at most `limit`, that keeps the most work-items resident; of equals, the
    /// largest. `None` means that no block can have this much LDS.
    pub fn best_block_size(&self, limit: u32, dynamic_lds: usize) -> Option<u32> {
        let (largest, wave) = (
            limit.min(self.plan.max_block_size),
            self.plan.kernel.wave_size,
        );
        let sizes = (1..=largest.div_ceil(wave)).map(|waves| largest.min(waves * wave));
        let resident = |size: &u32| size * self.blocks_per_unit(*size, dynamic_lds);
        sizes.max_by_key(resident).filter(|size| resident(size) > 0)
    }
}
