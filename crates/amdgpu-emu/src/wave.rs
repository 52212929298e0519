//! One wave's registers.

use crate::GroupConfig;

/// What registers and LDS hold until written: a NaN, and as half of a pointer, unmapped.
pub const POISON: u32 = 0xFFDE_ADBF;

/// The most lanes that a wave has.
pub(crate) const LANES: usize = 64;

/// One vector register: a word for each lane.
pub(crate) type Row = [u32; LANES];

/// Places in the scalar file, after the numbered registers.
pub(crate) mod sreg {
    pub(crate) const TTMP: u8 = 108;
    pub(crate) const EXEC: u8 = 126;
    pub(crate) const COUNT: usize = 128;
}

/// Bits of the STATUS register.
pub(crate) mod status {
    pub(crate) const PRIV: u32 = 1 << 5;
    pub(crate) const HALT: u32 = 1 << 13;
}

/// A second-level trap handler, as given to the driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TrapHandler {
    /// The address of its code (TBA).
    pub code: u64,
    /// The address of its data (TMA).
    pub data: u64,
}

/// Why a wave enters its trap handler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TrapCause {
    /// The `s_trap` with this number that the wave has just reported.
    Trap(u8),
    /// The instruction at which the wave stands is illegal.
    IllegalInstruction,
    /// The instruction at which the wave stands made an access outside every aperture.
    MemoryViolation,
}

/// The registers of one wave.
///
/// A new wave has every lane enabled, a MODE of zero and [`POISON`] in its registers.
#[derive(Clone, Debug)]
pub struct Wave {
    pub(crate) pc: u64,
    pub(crate) scalars: [u32; sreg::COUNT],
    pub(crate) vectors: Vec<Row>,
    pub(crate) mode: u32,
    pub(crate) status: u32,
    pub(crate) trap_status: u32,
    pub(crate) ended: bool,
}

impl Wave {
    pub(crate) fn new(config: &GroupConfig) -> Self {
        let mut wave = Self {
            pc: 0,
            scalars: [POISON; sreg::COUNT],
            vectors: vec![[POISON; LANES]; config.vgprs as usize],
            mode: 0,
            status: 0,
            trap_status: 0,
            ended: false,
        };
        wave.set_exec(u64::MAX);
        wave
    }

    /// The address of the next instruction.
    pub fn pc(&self) -> u64 {
        self.pc
    }

    /// Sets the address of the next instruction.
    pub fn set_pc(&mut self, pc: u64) {
        self.pc = pc & !3;
    }

    /// The mask of enabled lanes.
    pub fn exec(&self) -> u64 {
        self.pair(sreg::EXEC)
    }

    /// Sets the mask of enabled lanes.
    pub fn set_exec(&mut self, exec: u64) {
        self.set_pair(sreg::EXEC, exec);
    }

    /// Sets MODE: rounding in bits 0-3, denormals in 4-7, DX10_CLAMP in 8, IEEE in 9 and
    /// FP16_OVFL in 23.
    pub fn set_mode(&mut self, mode: u32) {
        self.mode = mode;
    }

    /// The numbered scalar registers, from `s0`.
    pub fn sgprs(&self) -> &[u32] {
        &self.scalars[..102]
    }

    /// The numbered scalar registers, to set.
    pub fn sgprs_mut(&mut self) -> &mut [u32] {
        &mut self.scalars[..102]
    }

    /// The sixteen trap temporaries, to set.
    pub fn ttmps_mut(&mut self) -> &mut [u32] {
        &mut self.scalars[sreg::TTMP as usize..][..16]
    }

    /// The lanes of a vector register, or `None` past the wave's allocation.
    pub fn vgpr(&self, index: usize) -> Option<&[u32]> {
        self.vectors.get(index).map(|row| &row[..])
    }

    /// The lanes of a vector register, to set.
    pub fn vgpr_mut(&mut self, index: usize) -> Option<&mut [u32]> {
        self.vectors.get_mut(index).map(|row| &mut row[..])
    }

    /// Stops the wave, as `s_sethalt 1` does.
    pub fn halt(&mut self) {
        self.status |= status::HALT;
    }

    /// Does what the hardware and the driver's first-level handler do between an exception and
    /// the second-level handler: the instruction's address and the trap's number go to
    /// `ttmp[0:1]`, STATUS to `ttmp12`, the handler's data to `ttmp[14:15]` and the cause to
    /// TRAPSTS. The wave is privileged until `s_rfe_b64`.
    pub fn enter_trap_handler(&mut self, handler: TrapHandler, cause: TrapCause) {
        let (pc, id, exception) = match cause {
            TrapCause::Trap(id) => (self.pc.wrapping_sub(4), id, 0),
            TrapCause::IllegalInstruction => (self.pc, 0, 1 << 11),
            TrapCause::MemoryViolation => (self.pc, 0, 1 << 8),
        };
        self.trap_status |= exception;
        self.set_pair(sreg::TTMP, pc & 0xFFFF_FFFF_FFFF | u64::from(id) << 48);
        self.status |= status::PRIV;
        self.scalars[sreg::TTMP as usize + 12] = self.status;
        self.set_pair(sreg::TTMP + 14, handler.data);
        self.set_pc(handler.code);
    }

    pub(crate) fn pair(&self, index: u8) -> u64 {
        let index = index as usize;
        u64::from(self.scalars[index]) | u64::from(self.scalars[index + 1]) << 32
    }

    pub(crate) fn set_pair(&mut self, index: u8, value: u64) {
        self.scalars[index as usize] = value as u32;
        self.scalars[index as usize + 1] = (value >> 32) as u32;
    }
}
