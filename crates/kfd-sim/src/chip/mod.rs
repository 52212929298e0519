//! What differs between GPUs, one row to a chip.

mod table;

use amdgpu_emu::Arch;

pub(crate) use table::CHIPS;

use crate::memory::PAGE;

pub(crate) const AMD_GPU_VENDOR: u16 = 0x1002;
pub(crate) const PCI_REVISION: u8 = 2;

pub(crate) struct Chip {
    pub name: &'static str,
    /// The chip's name in the topology's `name` file.
    pub driver_name: &'static str,
    pub arch: Arch,
    pub gfx_target_version: u32,
    pub device_id: u32,
    pub family: u32,
    pub external_revision: u32,
    pub firmware_version: u32,
    pub gb_addr_config: u32,
    pub sram_ecc: bool,
    /// The debugger's bits of `capability` in Linux 6.12. ROCr asks for queue errors only if it sees them.
    pub debug_capability: u32,
    pub is_in_linux_6_1: bool,

    /// Counted over all XCCs, like the shader engines.
    pub compute_units: u32,
    pub xccs: u32,
    pub shader_engines: u32,
    pub arrays_per_engine: u32,
    pub simds_per_cu: u32,
    pub waves_per_simd: u32,
    /// The default wave size. A kernel may ask for 64.
    pub lanes: u32,
    pub lds_bytes: u32,
    pub vgpr_bytes_per_cu: u32,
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

    /// `None` for an APU, which has no VRAM.
    pub vram_bytes: Option<u64>,
    pub memory_bus_bits: u32,
    pub engine_mhz: u32,
    pub memory_mhz: u32,
    pub counter_khz: u32,
}

/// The sizes that Linux expects of each XCC's part of a context-save area (`kfd_queue.c`).
pub(crate) struct SaveArea {
    pub control_stack: u32,
    pub size: u32,
    pub debug: u32,
}

impl Chip {
    /// 9 for gfx90a.
    pub(crate) fn major(&self) -> u32 {
        self.gfx_target_version / 10_000
    }

    pub(crate) fn is_gfx9_4(&self) -> bool {
        (90_400..100_000).contains(&self.gfx_target_version)
    }

    /// Whether the chip has a unified VGPR and AGPR file and kernarg preloading, as gfx90a has.
    pub(crate) fn is_cdna_2_or_later(&self) -> bool {
        self.gfx_target_version == 90_010 || self.is_gfx9_4()
    }

    pub(crate) fn is_apu(&self) -> bool {
        self.vram_bytes.is_none()
    }

    /// Whether it shares its package and its caches' coherence with the CPU, as the MI300A does.
    pub(crate) fn is_app_apu(&self) -> bool {
        self.is_apu() && self.is_gfx9_4()
    }

    /// Whether it is no obstacle to retried faults as Linux starts it (`amdgpu_gmc_noretry_set`).
    pub(crate) fn retries_faults(&self) -> bool {
        self.major() < 9 || self.major() == 9 && self.is_apu() && !self.is_gfx9_4()
    }

    /// Whether hardware points each wave to its scratch, with no descriptor in registers.
    pub(crate) fn has_architected_scratch(&self) -> bool {
        self.is_gfx9_4() || self.major() >= 11
    }

    /// Whether a shader array has a cache between its first-level caches and L2.
    pub(crate) fn has_gl1(&self) -> bool {
        (10..12).contains(&self.major())
    }

    /// Whether its firmware lets the host take scratch back from a running queue.
    pub(crate) fn has_async_reclaim(&self) -> bool {
        self.is_gfx9_4() && self.firmware_version >= 177
    }

    /// Whether tinygrad's way of programming a queue is known to work on this chip.
    pub(crate) fn runs_tinygrad(&self) -> bool {
        self.is_gfx9_4() || self.major() >= 11
    }

    /// Whether ALLOC_QUEUE_GWS is more than a flag (`pqm_set_gws`).
    pub(crate) fn has_gws_unit(&self) -> bool {
        !self.is_gfx9_4() && self.major() < 11
    }

    /// Whether the driver starts every wave as if in a trap handler (`kfd_dbg_has_cwsr_workaround`).
    pub(crate) fn has_privileged_waves(&self) -> bool {
        (110_000..=110_003).contains(&self.gfx_target_version)
    }

    /// The fewest bytes that ROCr gives a copy engine at once.
    pub(crate) fn least_sdma_submission(&self) -> u64 {
        match self.gfx_target_version {
            90_000..=90_004 | 90_012 => 256,
            _ => 0,
        }
    }

    /// Whether its copy engine's poll can end before the word has changed (ROCr's `SubmitCommand`).
    pub(crate) fn polls_end_early(&self) -> bool {
        self.major() == 9 && !self.is_cdna_2_or_later()
    }

    /// The sizes that a driver from before December 2025 expects.
    pub(crate) fn old_save_area(&self) -> SaveArea {
        self.save_area_with(match self.gfx_target_version {
            110_501 => 0x4_0000,
            _ => self.vgpr_bytes_per_cu,
        })
    }

    pub(crate) fn save_area(&self) -> SaveArea {
        self.save_area_with(self.vgpr_bytes_per_cu)
    }

    fn save_area_with(&self, vgpr_bytes: u32) -> SaveArea {
        const HEADER_AND_STACK_END: u32 = 48;
        const SGPRS_AND_REGISTERS: u32 = 0x5000;
        let units = self.compute_units / self.xccs;
        let (waves, stack_bytes_per_wave) = if self.major() < 10 {
            ((40 * units).min(512 * self.shader_engines / self.xccs), 8)
        } else {
            (32 * units, 12)
        };
        let page_up = |bytes: u32| bytes.next_multiple_of(PAGE as u32);
        let mut control_stack = page_up(HEADER_AND_STACK_END + waves * stack_bytes_per_wave);
        if self.major() == 10 {
            control_stack = control_stack.min(0x7000);
        }
        let groups = units * (vgpr_bytes + self.lds_bytes + SGPRS_AND_REGISTERS);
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
