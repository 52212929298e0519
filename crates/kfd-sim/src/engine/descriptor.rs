//! Kernel descriptors (LLVM's `AMDHSAKernelDescriptor.h`).

use amdgpu_emu::{Arch, Fault};
use serde_json::Value;

use super::packet::pair;
use crate::chip::Chip;
use crate::memory::{AddressSpace, CachedView, Intent};
use crate::record;

/// How many user SGPRs each of the first bits of the properties asks for.
const USER_SGPRS: [u32; 7] = [4, 2, 2, 2, 2, 2, 1];
const KERNARG_POINTER: u32 = 3;
/// The bits for the private segment's buffer, for flat scratch and for the private segment's size.
const FOR_SCRATCH: u32 = 1 | 1 << 5 | 1 << 6;
const WAVE32: u32 = 1 << 10;

#[derive(Clone, Copy)]
pub(super) struct Descriptor([u32; 16]);

impl Descriptor {
    pub(super) fn read(space: &AddressSpace, address: u64) -> Result<Self, Fault> {
        <CachedView>::new(space)
            .words(address, Intent::Read)
            .map(Self)
    }

    pub(super) fn in_memory(space: &AddressSpace, address: u64) -> Option<Self> {
        let window = space.window(address, size_of::<Self>() as u64, Intent::Read);
        Some(Self(window.ok()?.words(0)))
    }

    /// What COMPUTE_PGM_RSRC1 to 3 and the dispatch's initiator say of a kernel.
    pub(super) fn of_registers([rsrc1, rsrc2, rsrc3]: [u32; 3], is_wave32: bool) -> Self {
        let mut words = [0; 16];
        words[11..15].copy_from_slice(&[rsrc3, rsrc1, rsrc2, WAVE32 * u32::from(is_wave32)]);
        Self(words)
    }

    /// The first of the user SGPRs that this bit of the properties, or the preload after them, asks for.
    fn first_sgpr(&self, bit: u32) -> u32 {
        let before = (0..bit).filter(|bit| self.properties() >> bit & 1 != 0);
        before.map(|bit| USER_SGPRS[bit as usize]).sum()
    }

    pub(super) fn kernarg_sgpr(&self) -> Option<usize> {
        (self.properties() >> KERNARG_POINTER & 1 != 0)
            .then(|| self.first_sgpr(KERNARG_POINTER) as usize)
    }

    /// A bit for each user SGPR that the kernel may read.
    pub(super) fn used_sgprs(&self, has_scratch: bool) -> u32 {
        let used = self.properties() & if has_scratch { !0 } else { !FOR_SCRATCH };
        let counts = (0..)
            .zip(USER_SGPRS)
            .filter(|(bit, _)| used >> bit & 1 != 0);
        let all = counts.chain([(USER_SGPRS.len() as u32, self.preload().1.min(16))]);
        all.fold(0, |mask, (bit, count)| {
            mask | ((1 << count) - 1) << self.first_sgpr(bit)
        })
    }

    pub(super) fn fixed_lds_bytes(&self) -> u32 {
        self.0[0]
    }

    pub(super) fn fixed_private_bytes(&self) -> u32 {
        self.0[1]
    }

    pub(super) fn kernarg_bytes(&self) -> u32 {
        self.0[2]
    }

    pub(super) fn reads_its_packet(&self) -> bool {
        self.properties() & 1 << 1 != 0
    }

    pub(super) fn entry_offset(&self) -> u64 {
        pair(self.0[4], self.0[5])
    }

    pub(super) fn lanes(&self, chip: &Chip) -> u32 {
        if chip.major() >= 10 && self.properties() & WAVE32 != 0 {
            32
        } else {
            64
        }
    }

    /// The compute units over which a work-group is spread: both of a work-group processor, or one.
    pub(super) fn units(&self, chip: &Chip) -> u32 {
        1 + u32::from(chip.major() >= 10 && self.rsrc1() & 1 << 29 != 0)
    }

    /// With the accumulation registers, of which gfx908 gives as many as the descriptor asks for of the others.
    pub(super) fn vgprs(&self, chip: &Chip) -> u32 {
        let has_accumulators = chip.is_cdna_2_or_later() || chip.arch == Arch::Gfx908;
        let granule = if has_accumulators || self.lanes(chip) == 32 {
            8
        } else {
            4
        };
        ((self.rsrc1() & 0x3f) + 1) * granule
    }

    /// Where among those the accumulation registers start.
    pub(super) fn accum_offset(&self, chip: &Chip) -> Option<u32> {
        match chip.arch {
            Arch::Gfx908 => Some(self.vgprs(chip) / 2),
            _ => (chip.is_cdna_2_or_later()).then(|| ((self.rsrc3() & 0x3f) + 1) * 4),
        }
    }

    pub(super) fn rsrc1(&self) -> u32 {
        self.0[12]
    }

    pub(super) fn rsrc2(&self) -> u32 {
        self.0[13]
    }

    pub(super) fn rsrc3(&self) -> u32 {
        self.0[11]
    }

    pub(super) fn properties(&self) -> u32 {
        self.0[14] & 0xffff
    }

    /// The first word of the arguments to preload, and how many.
    pub(super) fn preload(&self) -> (u32, u32) {
        (self.0[14] >> 23, self.0[14] >> 16 & 0x7f)
    }

    pub(super) fn record(&self) -> Value {
        const LAYOUT: &[(&str, usize, usize)] = &[
            ("group_segment_fixed_size", 0, 4),
            ("private_segment_fixed_size", 4, 4),
            ("kernarg_size", 8, 4),
            ("kernel_code_entry_byte_offset", 16, 8),
            ("compute_pgm_rsrc3", 44, 4),
            ("compute_pgm_rsrc1", 48, 4),
            ("compute_pgm_rsrc2", 52, 4),
            ("kernel_code_properties", 56, 2),
            ("kernarg_preload", 58, 2),
        ];
        record::fields(LAYOUT, self.0.map(u32::to_le_bytes).as_flattened())
    }
}
