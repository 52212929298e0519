//! PM4's commands, decoded.

use super::buffers::Jump;
use super::caches::Actions;
use super::malformed;
use crate::chip::Chip;
use crate::engine::packet::pair;
use crate::engine::queue_state::QueueFailure;

const NOP: u32 = 0x10;
const DISPATCH_DIRECT: u32 = 0x15;
const PRED_EXEC: u32 = 0x23;
const WRITE_DATA: u32 = 0x37;
const WAIT_REG_MEM: u32 = 0x3c;
const INDIRECT_BUFFER: u32 = 0x3f;
const COPY_DATA: u32 = 0x40;
const EVENT_WRITE: u32 = 0x46;
const RELEASE_MEM: u32 = 0x49;
const ACQUIRE_MEM: u32 = 0x58;
const SET_SH_REG: u32 = 0x76;
const WAIT_REG_MEM64: u32 = 0x93;

/// Events, each with the index that it needs in bits 8 to 11.
const CS_PARTIAL_FLUSH: u32 = 0x407;
const CACHE_FLUSH_TS: u32 = 0x504;
const CACHE_FLUSH_AND_INV_TS_EVENT: u32 = 0x514;
const BOTTOM_OF_PIPE_TS: u32 = 0x528;
const CS_DONE: u32 = 0x62f;
const EVENT: u32 = 0xf3f;

pub(super) enum Command {
    Nop,
    Skip { words: usize },
    Jump(Jump),
    SetRegisters { first: u32, values: Vec<u32> },
    Dispatch { size: [u32; 3], initiator: u32 },
    PartialFlush,
    Wait(Wait),
    FlushHdp,
    Acquire(Actions),
    Release(Release),
    Write { source: Source, target: Target },
}

pub(super) struct Wait {
    pub function: u32,
    pub address: u64,
    pub words: usize,
    pub reference: u64,
    pub mask: u64,
}

/// What happens once all earlier dispatches have ended. The processor does not wait for it.
pub(super) struct Release {
    pub actions: Actions,
    pub data: Option<Source>,
    pub target: Target,
    pub interrupt: Option<u32>,
}

pub(super) enum Source {
    Words(Vec<u32>),
    Clock { words: usize },
    Memory { address: u64, words: usize },
}

#[derive(Clone, Copy)]
pub(super) struct Target {
    pub address: u64,
    pub is_in_l2: bool,
}

impl Target {
    /// By the DST_SEL of WRITE_DATA and COPY_DATA.
    fn selected(control: u32, low: u32, high: u32) -> Option<Self> {
        let selector = control >> 8 & 0xf;
        matches!(selector, 2 | 5).then_some(Self {
            address: pair(low, high),
            is_in_l2: selector == 2,
        })
    }
}

pub(super) fn is_nop(header: u32) -> bool {
    header >> 8 & 0xff == NOP
}

/// The words of the command that has this header. A NOP with the largest count has no more.
pub(super) fn length(header: u32) -> usize {
    match header >> 16 & 0x3fff {
        0x3fff if is_nop(header) => 1,
        count => count as usize + 2,
    }
}

impl Command {
    pub(super) fn decode(chip: &Chip, words: &[u32]) -> Result<Self, QueueFailure> {
        let header = words[0];
        let is_whole = header >> 30 == 3 && words.len() == length(header);
        let command = is_whole.then(|| Self::of(chip, header >> 8 & 0xff, &words[1..]));
        command.flatten().ok_or_else(|| {
            malformed(format!(
                "PM4 command {header:#010x} is unknown, has the wrong length, or asks for what is not modelled: {:08x?}",
                &words[1..words.len().min(8)]
            ))
        })
    }

    fn of(chip: &Chip, opcode: u32, body: &[u32]) -> Option<Self> {
        let is_gfx9 = chip.major() < 10;
        let polls_memory = |control: u32| control >> 4 & 0xf == 1 && control & 7 != 7;
        Some(match (opcode, body) {
            (NOP, _) => Self::Nop,
            // One command processor stands for those of all XCCs.
            (PRED_EXEC, &[control]) if chip.xccs > 1 => Self::Skip {
                words: match control >> 24 {
                    0 => (control & 0x3fff) as usize,
                    _ => 0,
                },
            },
            (INDIRECT_BUFFER, &[low, high, control]) => Self::Jump(Jump::new(low, high, control)?),
            (SET_SH_REG, &[first, _, ..]) => Self::SetRegisters {
                first: first & 0xffff,
                values: body[1..].to_vec(),
            },
            // Only AQL's firmware shares a grid out among XCCs.
            (DISPATCH_DIRECT, &[x, y, z, initiator]) if chip.xccs == 1 => Self::Dispatch {
                size: [x, y, z],
                initiator,
            },
            (EVENT_WRITE, &[event]) if event & EVENT == CS_PARTIAL_FLUSH => Self::PartialFlush,
            (WAIT_REG_MEM, &[function, low, high, reference, mask, _])
                if polls_memory(function) && low % 4 == 0 =>
            {
                Self::Wait(Wait {
                    function,
                    address: pair(low, high),
                    words: 1,
                    reference: reference.into(),
                    mask: mask.into(),
                })
            }
            (WAIT_REG_MEM64, &[function, low, high, wanted, wanted_high, mask, mask_high, _])
                if polls_memory(function) && low % 8 == 0 =>
            {
                Self::Wait(Wait {
                    function,
                    address: pair(low, high),
                    words: 2,
                    reference: pair(wanted, wanted_high),
                    mask: pair(mask, mask_high),
                })
            }
            // Writing one register and waiting for another is how the host data path is flushed.
            (WAIT_REG_MEM, &[control, _, _, _, _, _]) if control >> 4 & 0xf == 4 => Self::FlushHdp,
            (ACQUIRE_MEM, &[asked, size, size_high, base, base_high, _]) if is_gfx9 => {
                let range = Actions::range(pair(base, base_high), pair(size, size_high));
                Self::Acquire(Actions::of_coher_cntl(asked, range))
            }
            (ACQUIRE_MEM, &[_, size, size_high, base, base_high, _, asked]) if !is_gfx9 => {
                let range = Actions::range(pair(base, base_high), pair(size, size_high));
                Self::Acquire(Actions::of_gcr_cntl(asked, range)?)
            }
            (RELEASE_MEM, &[event, control, low, high, data, data_high, context]) => {
                let (data, alignment) = match control >> 29 {
                    0 => (None, 1),
                    1 => (Some(Source::Words(vec![data])), 4),
                    2 => (Some(Source::Words(vec![data, data_high])), 8),
                    3 => (Some(Source::Clock { words: 2 }), 8),
                    _ => return None,
                };
                let is_at_end = matches!(
                    event & EVENT,
                    CACHE_FLUSH_TS | CACHE_FLUSH_AND_INV_TS_EVENT | BOTTOM_OF_PIPE_TS | CS_DONE
                );
                (is_at_end && low % alignment == 0 && control >> 16 & 3 < 2).then_some(())?;
                Self::Release(Release {
                    actions: Actions::at_end_of_pipe(chip, event)?,
                    data,
                    target: Target {
                        address: pair(low, high),
                        is_in_l2: control >> 16 & 3 == 1,
                    },
                    interrupt: matches!(control >> 24 & 7, 1 | 2).then_some(context),
                })
            }
            (WRITE_DATA, &[control, low, high, _, ..]) if low % 4 == 0 => {
                let stays = control & 1 << 16 != 0;
                Self::Write {
                    source: Source::Words(body[if stays { body.len() - 1 } else { 3 }..].to_vec()),
                    target: Target::selected(control, low, high)?,
                }
            }
            (COPY_DATA, &[control, from, from_high, low, high]) => {
                let words = 1 + (control >> 16 & 1) as usize;
                let is_aligned = |address: u32| (address as usize).is_multiple_of(4 * words);
                let source = match control & 0xf {
                    1 | 2 if is_aligned(from) => Source::Memory {
                        address: pair(from, from_high),
                        words,
                    },
                    5 => Source::Words([from, from_high][..words].to_vec()),
                    9 => Source::Clock { words },
                    _ => return None,
                };
                let target = Target::selected(control, low, high).filter(|_| is_aligned(low))?;
                Self::Write { source, target }
            }
            _ => return None,
        })
    }
}
