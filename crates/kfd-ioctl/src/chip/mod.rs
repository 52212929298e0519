//! All that the runtime knows of each GPU, beyond what the driver reports.

mod table;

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
    /// What it shares with the other chips of its generation.
    pub family: &'static Family,
    /// Whether it is part of a CPU, so that its memory is the host's.
    pub is_integrated: bool,
    /// Bytes of vector registers in a compute unit.
    pub vector_register_bytes: u32,
    /// A wave of the default size gets its vector registers in multiples of this. From gfx10 on,
    /// one of 64 lanes gets them in multiples of half.
    pub vector_register_granule: u32,
    /// How its copy engines are driven.
    pub copy_engine: CopyEngineFormat,
    /// Bytes of LDS in a compute unit.
    pub lds_bytes: u32,
    /// A work-group's LDS is allocated in units of this many bytes.
    pub lds_granule: u32,
    /// Whether it filters 3D and layered textures.
    pub filters_volumes: bool,
    /// Whether ROCm trusts its flush of kernel arguments that lie in device memory.
    pub flushes_arguments: bool,
    /// The most bytes of scratch memory that ROCm leaves with a queue, for each XCC.
    pub kept_scratch_per_xcc: u64,
    /// Whether its waves can be preempted safely only if they run with `PRIV` set.
    pub has_privileged_waves: bool,
    /// Bytes of accumulation registers in a compute unit, where they are a file of their own.
    pub(crate) accumulator_bytes: u32,
    /// Bytes of vector registers that older drivers count in a compute unit, if that is too few.
    pub(crate) miscounted_register_bytes: Option<u32>,
    /// Whether a process can ask for matrix products of higher precision.
    pub(crate) has_high_precision: bool,
    /// A bit for each thing that compilers rely on here, and that some of its siblings lack.
    traits: u8,
}

/// What a generation of chips has in common.
#[derive(Debug)]
#[non_exhaustive]
pub struct Family {
    /// The generation.
    pub generation: Generation,
    /// The most work-items in a work-group.
    pub max_group_size: u32,
    /// The scalar registers of a SIMD unit, and the multiple in which a wave gets them. From
    /// gfx10 on there are enough for every wave.
    pub scalar_registers: (u32, u32),
    /// Compute units that share a work-group's waves and LDS: 2 in a work-group processor, else 1.
    pub units_per_processor: u32,
    /// Whether only a system-scope acquire shows a dispatch what the host wrote to its own memory.
    pub needs_system_acquire: bool,
    /// Whether ROCm keeps kernel arguments in device memory unless told not to.
    pub arguments_on_device: bool,
    /// Whether cooperative kernels meet at a hardware barrier, which `ds_gws_init` must set first.
    pub has_grid_barrier: bool,
    /// Whether it has textures and surfaces.
    pub has_images: bool,
    /// How a queue's scratch memory is described to the firmware.
    pub scratch: ScratchFormat,
    /// The PM4 command that invalidates the instruction, scalar and vector caches.
    pub invalidate_caches: &'static [u32],
    /// How kernels are dispatched with PM4 commands, where the runtime does that.
    pub pm4: Option<Pm4Format>,
    pub(crate) saved_waves: SavedWaves,
}

/// Names a [`Family`], for choosing its machine code. Older generations compare as less.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Generation {
    /// gfx9, up to gfx90a.
    Gfx9,
    /// gfx942 and gfx950.
    Gfx9_4,
    /// RDNA 1.
    Gfx10_1,
    /// RDNA 2.
    Gfx10_3,
    /// RDNA 3 and 3.5.
    Gfx11,
    /// RDNA 4.
    Gfx12,
}

/// A generation's scratch registers.
#[derive(Debug)]
#[non_exhaustive]
pub struct ScratchFormat {
    /// The unit of a wave's size, in bytes.
    pub granule: u32,
    /// The most bytes that one wave can have.
    pub max_wave_bytes: u32,
    /// Whether the count of waves is that of one shader engine. Otherwise it is that of one XCC.
    pub counts_per_engine: bool,
    /// The swizzle flag in the second word of the buffer descriptor.
    pub descriptor_word_1: u32,
    /// The fourth word of the buffer descriptor.
    pub descriptor_word_3: u32,
}

/// What differs between generations in the PM4 commands that dispatch kernels.
#[derive(Debug)]
#[non_exhaustive]
pub struct Pm4Format {
    /// The bit of `COMPUTE_PGM_RSRC2` that gives waves their trap handler, or 0 if they always have it.
    pub trap_present: u32,
    /// Whether a register holds the address of scratch memory. Otherwise user SGPRs do.
    pub has_scratch_base: bool,
    /// The bits of `GCR_CNTL` that write L2 back and invalidate it.
    pub flush_l2: u32,
}

/// What differs between the packets of copy engines.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct CopyEngineFormat {
    /// The width of a linear copy's byte count.
    pub count_bits: u32,
    /// The first word of a fence.
    pub fence_header: u32,
    /// Whether the engine can flush the host data path.
    pub flushes_hdp: bool,
    /// Whether copies must lie between two cache-control packets.
    pub controls_caches: bool,
    /// The fewest bytes by which one ring of the doorbell may advance the write pointer.
    pub least_submission: u32,
    /// Whether a poll can be trusted to last until its word has changed.
    pub polls_reliably: bool,
}

/// How many waves a preemption may have to save, and their share of the control stack.
#[derive(Debug)]
pub(crate) struct SavedWaves {
    pub(crate) per_unit: u32,
    pub(crate) per_engine: u32,
    pub(crate) stack_bytes_each: u32,
    pub(crate) most_stack_bytes: u32,
}

impl Chip {
    /// Every chip that the runtime can drive.
    pub fn all() -> &'static [Self] {
        table::CHIPS
    }

    /// The chip of a topology node.
    pub fn of(node: &GpuNode) -> Result<&'static Self> {
        (Self::all().iter())
            .find(|chip| chip.gfx_target_version == node.gfx_target_version)
            .ok_or_else(|| Error::UnknownChip {
                name: node.processor(),
                supported: Vec::from_iter(Self::all().iter().map(|chip| chip.name)).join(", "),
            })
    }

    /// The chip with this name in LLVM.
    pub fn named(name: &str) -> Option<&'static Self> {
        Self::all().iter().find(|chip| chip.name == name)
    }

    /// Whether `other` starts its waves and encodes its instructions as this one does, so that an
    /// override may load its code here. That code may still use an instruction that this one lacks.
    pub fn is_sibling_of(&self, other: &Self) -> bool {
        std::ptr::eq(self.family, other.family)
    }

    /// Whether it has all that code compiled for `other` can rely on.
    pub fn runs_code_of(&self, other: &Self) -> bool {
        self.is_sibling_of(other) && other.traits & !self.traits == 0
    }
}
