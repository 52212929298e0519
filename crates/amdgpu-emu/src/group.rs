//! A work-group: its waves, LDS and barrier.

use crate::{Arch, CodeCache, Event, EventKind, Memory, Stop, Wave};

/// What a work-group is given when it is launched. Start from [`GroupConfig::new`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GroupConfig {
    /// The instruction set.
    pub arch: Arch,
    /// The number of waves.
    pub waves: u32,
    /// The size of LDS, fixed and dynamic together.
    pub lds_bytes: u32,
    /// Scalar registers for each wave. Naming a numbered register past them is illegal.
    pub sgprs: u32,
    /// Vector registers for each wave, accumulation registers included.
    pub vgprs: u32,
    /// Where among those the accumulation registers start. `None` leaves it none.
    pub accum_offset: Option<u32>,
    /// The base of the 4 GiB of flat addresses that mean LDS.
    pub shared_aperture: u64,
    /// The base of the 4 GiB of flat addresses that mean scratch.
    pub private_aperture: u64,
    /// The answer to `s_sendmsg sendmsg(MSG_GET_DOORBELL)`.
    pub doorbell_id: u32,
    /// The first wave's HW_ID register. Later waves count up in its low four bits.
    pub hardware_id: u32,
}

impl GroupConfig {
    /// One wave with every scalar register, 256 vector registers, no LDS, and Linux's apertures.
    pub fn new(arch: Arch) -> Self {
        Self {
            arch,
            waves: 1,
            lds_bytes: 0,
            sgprs: 102,
            vgprs: 256,
            accum_offset: None,
            shared_aperture: 1 << 48,
            private_aperture: 2 << 48,
            doorbell_id: 0,
            hardware_id: 0,
        }
    }
}

/// A work-group that asks for more than a compute unit has.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a work-group asks for {asked} {resource}, but the limit is {limit}")]
pub struct ConfigError {
    /// What it asks for.
    pub resource: &'static str,
    /// How many.
    pub asked: u32,
    /// The most that it may have.
    pub limit: u32,
}

/// A work-group in flight.
#[derive(Debug)]
pub struct WorkGroup {
    waves: Vec<Wave>,
    executed: u64,
}

impl WorkGroup {
    /// A group whose registers and LDS hold poison.
    pub fn new(config: &GroupConfig) -> Result<Self, ConfigError> {
        for (resource, asked, limit) in [
            ("waves", config.waves, 16),
            ("bytes of LDS", config.lds_bytes, 65536),
            ("vector registers", config.vgprs, 512),
        ] {
            if asked > limit {
                return Err(ConfigError {
                    resource,
                    asked,
                    limit,
                });
            }
        }
        let waves = (0..config.waves).map(|_| Wave::new(config)).collect();
        Ok(Self { waves, executed: 0 })
    }

    /// Makes this a new group, as [`new`](Self::new) does, but reuses its allocations.
    pub fn reset(&mut self, config: &GroupConfig) -> Result<(), ConfigError> {
        *self = Self::new(config)?;
        Ok(())
    }

    /// The waves.
    pub fn waves(&self) -> &[Wave] {
        &self.waves
    }

    /// The waves, to set their registers.
    pub fn waves_mut(&mut self) -> &mut [Wave] {
        &mut self.waves
    }

    /// How many wave-instructions the group has executed.
    pub fn executed(&self) -> u64 {
        self.executed
    }

    /// Runs the waves in turn, for at most `budget` wave-instructions in all.
    pub fn run(&mut self, _code: &CodeCache, memory: &mut dyn Memory, budget: u64) -> Stop {
        const S_ENDPGM: u32 = 0xBF81_0000;
        let mut live = self
            .waves
            .iter_mut()
            .enumerate()
            .filter(|(_, wave)| !wave.ended);
        for (index, wave) in live.by_ref().take(budget as usize) {
            let kind = match memory.fetch(wave.pc) {
                Ok(S_ENDPGM) => {
                    wave.ended = true;
                    self.executed += 1;
                    continue;
                }
                Ok(word) => EventKind::IllegalInstruction {
                    instruction: format!("{word:#010x}"),
                    reason: "only s_endpgm is executed",
                },
                Err(fault) => EventKind::MemoryFault { fault, lane: None },
            };
            return Stop::Event(Event {
                wave: index,
                pc: wave.pc,
                kind,
            });
        }
        if live.next().is_some() {
            Stop::Yielded
        } else {
            Stop::Finished
        }
    }
}
