//! The instruction sets, and the one table of what differs between them.

use crate::gfx9;
use crate::instruction::{Instruction, Undecodable, Words};

/// An instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Arch {
    /// CDNA 2: the MI200 series.
    Gfx90a,
}

/// All that the rest of the crate knows of one instruction set.
pub(crate) struct Generation {
    pub(crate) name: &'static str,
    pub(crate) decode: fn(&mut Words) -> Result<Instruction, Undecodable>,
    pub(crate) lanes: u32,
    pub(crate) max_waves: u32,
    pub(crate) max_lds_bytes: u32,
    pub(crate) max_vgprs: u32,
    /// How many scalar registers have a number rather than a name.
    pub(crate) numbered_sgprs: u8,
}

const GFX90A: Generation = Generation {
    name: "gfx90a",
    decode: gfx9::decode_gfx90a,
    lanes: 64,
    max_waves: 16,
    max_lds_bytes: 65536,
    max_vgprs: 512,
    numbered_sgprs: 102,
};

impl Arch {
    /// The instruction set of an LLVM processor name, such as `gfx90a`.
    pub fn from_name(name: &str) -> Option<Self> {
        [Self::Gfx90a].into_iter().find(|arch| arch.name() == name)
    }

    /// The LLVM processor name.
    pub fn name(self) -> &'static str {
        self.generation().name
    }

    pub(crate) fn generation(self) -> &'static Generation {
        match self {
            Self::Gfx90a => &GFX90A,
        }
    }
}
