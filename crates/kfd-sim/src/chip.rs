//! What differs between GPUs, one row to a chip.

use crate::memory::PAGE;

pub(crate) struct Chip {
    pub name: &'static str,
    /// What the driver calls it in the topology's `name` file.
    pub driver_name: &'static str,
    pub arch: amdgpu_emu::Arch,
    pub gfx_target_version: u32,
    pub device_id: u32,
    pub family: u32,
    pub external_revision: u32,
    pub firmware_version: u32,
    pub gb_addr_config: u32,
    pub sram_ecc: bool,
    /// The debugger's bits of `capability` in Linux 6.12. ROCr asks for queue errors only if it sees them.
    pub debug_capability: u32,

    pub compute_units: u32,
    pub shader_engines: u32,
    pub arrays_per_engine: u32,
    pub simds_per_cu: u32,
    pub waves_per_simd: u32,
    pub lanes: u32,
    pub lds_bytes: u32,
    pub vgpr_bytes_per_cu: u32,
    /// Registers to one unit of the kernel descriptor's VGPR count.
    pub vgpr_granule: u32,
    pub l2_kib: u32,
    pub gws_barriers: u32,

    pub scratch_slots_per_cu: u32,
    pub scratch_granule: u32,
    pub scratch_wavesize_bits: u32,
    /// The flags in word 1 of the scratch descriptor, and all of word 3.
    pub scratch_descriptor: [u32; 2],

    pub sdma_engines: u32,
    pub sdma_xgmi_engines: u32,
    pub sdma_queues_per_engine: u32,
    /// The width of a linear copy's byte count.
    pub sdma_copy_bits: u32,

    pub vram_bytes: u64,
    pub memory_bus_bits: u32,
    pub engine_mhz: u32,
    pub memory_mhz: u32,
    pub counter_khz: u32,
}

pub(crate) const CHIPS: &[Chip] = &[
    // An Instinct MI210.
    Chip {
        name: "gfx90a",
        driver_name: "aldebaran",
        arch: amdgpu_emu::Arch::Gfx90a,
        gfx_target_version: 90010,
        device_id: 0x740f,
        family: 141,
        external_revision: 0x3d,
        firmware_version: 83,
        gb_addr_config: 0x2a11_4042,
        sram_ecc: true,
        debug_capability: 0x2007_8000,
        compute_units: 104,
        shader_engines: 8,
        arrays_per_engine: 1,
        simds_per_cu: 4,
        waves_per_simd: 8,
        lanes: 64,
        lds_bytes: 0x1_0000,
        vgpr_bytes_per_cu: 0x8_0000,
        vgpr_granule: 8,
        l2_kib: 8192,
        gws_barriers: 64,
        scratch_slots_per_cu: 32,
        scratch_granule: 1024,
        scratch_wavesize_bits: 13,
        scratch_descriptor: [1 << 31, 0x00ea_4fac],
        sdma_engines: 2,
        sdma_xgmi_engines: 3,
        sdma_queues_per_engine: 8,
        sdma_copy_bits: 30,
        vram_bytes: 64 << 30,
        memory_bus_bits: 4096,
        engine_mhz: 1700,
        memory_mhz: 1600,
        counter_khz: 25_000,
    },
];

/// The sizes that Linux expects of a compute queue's context-save area (`kfd_queue.c`).
pub(crate) struct SaveArea {
    pub control_stack: u32,
    pub size: u32,
    pub debug: u32,
}

impl Chip {
    pub(crate) fn save_area(&self) -> SaveArea {
        const HEADER_AND_STACK_END: u32 = 48;
        const SGPRS_LDS_AND_REGISTERS: u32 = 0x1_5000;
        let (waves, stack_bytes_per_wave) = if self.gfx_target_version < 100_100 {
            ((40 * self.compute_units).min(512 * self.shader_engines), 8)
        } else {
            (32 * self.compute_units, 12)
        };
        let page_up = |bytes: u32| bytes.next_multiple_of(PAGE as u32);
        let control_stack = page_up(HEADER_AND_STACK_END + waves * stack_bytes_per_wave);
        let groups = self.compute_units * (self.vgpr_bytes_per_cu + SGPRS_LDS_AND_REGISTERS);
        SaveArea {
            control_stack,
            size: control_stack + page_up(groups),
            debug: (32 * waves).next_multiple_of(64),
        }
    }
}

impl std::fmt::Debug for Chip {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name)
    }
}
