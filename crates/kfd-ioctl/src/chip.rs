//! All that the runtime knows of each GPU, beyond what the driver reports.

use crate::topology::GpuNode;
use crate::{Error, Result};

/// One GPU processor.
#[derive(Debug)]
#[non_exhaustive]
pub struct Chip {
    /// Its name in LLVM.
    pub name: &'static str,
    /// The product line that it is sold in.
    pub product: &'static str,
    /// Its number in the topology.
    pub gfx_target_version: u32,
    /// What it shares with its relatives.
    pub family: &'static Family,
    /// Bytes of vector registers in a compute unit.
    pub vector_register_bytes: u32,
    /// A wave gets its vector registers in multiples of this.
    pub vector_register_granule: u32,
}

/// What a generation of chips has in common.
#[derive(Debug)]
#[non_exhaustive]
pub struct Family {
    /// Which one it is.
    pub generation: Generation,
    /// The most work-items in a work-group.
    pub max_group_size: u32,
    /// The scalar registers of a SIMD unit, and the multiple in which a wave gets them.
    pub scalar_registers: (u32, u32),
    /// How a queue's scratch memory is described to the firmware.
    pub scratch: ScratchFormat,
    /// The PM4 command that invalidates the instruction, scalar and vector caches.
    pub invalidate_caches: &'static [u32],
    pub(crate) saved_waves_per_unit: u32,
    pub(crate) saved_waves_per_engine: u32,
    pub(crate) control_stack_bytes_per_wave: u32,
}

/// Names a [`Family`], for what cannot stand in its table: its machine code.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Generation {
    /// gfx9, up to gfx90a.
    Gfx9,
}

/// A generation's scratch registers.
#[derive(Debug)]
#[non_exhaustive]
pub struct ScratchFormat {
    /// The unit of a wave's size, in bytes.
    pub granule: u32,
    /// The most bytes that one wave can have.
    pub max_wave_bytes: u32,
    /// The swizzle flag in the second word of the buffer descriptor.
    pub descriptor_word_1: u32,
    /// The fourth word of the buffer descriptor.
    pub descriptor_word_3: u32,
}

const GFX9: Family = Family {
    generation: Generation::Gfx9,
    max_group_size: 1024,
    scalar_registers: (800, 16),
    scratch: ScratchFormat {
        granule: 1024,
        max_wave_bytes: ((1 << 13) - 1) * 1024,
        descriptor_word_1: 1 << 31,
        descriptor_word_3: 0x00ea_4fac,
    },
    // ACQUIRE_MEM over the whole address range.
    invalidate_caches: &[0xc005_5800, 0x2884_0000, !0, 0xff, 0, 0, 0],
    saved_waves_per_unit: 40,
    saved_waves_per_engine: 512,
    control_stack_bytes_per_wave: 8,
};

const CHIPS: &[Chip] = &[Chip {
    name: "gfx90a",
    product: "AMD Instinct MI200 series",
    gfx_target_version: 90010,
    family: &GFX9,
    vector_register_bytes: 0x8_0000,
    vector_register_granule: 8,
}];

impl Chip {
    /// The chip of a topology node.
    pub fn of(node: &GpuNode) -> Result<&'static Self> {
        CHIPS
            .iter()
            .find(|chip| chip.gfx_target_version == node.gfx_target_version)
            .ok_or_else(|| Error::UnknownChip {
                name: node.processor(),
                supported: Vec::from_iter(CHIPS.iter().map(|chip| chip.name)).join(", "),
            })
    }
}
