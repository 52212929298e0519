//! The vendor packet that runs a buffer of PM4 commands, by which runtimes reach the caches.

use super::packet::Packet;
use super::port::{Halt, QueueError};
use crate::gpu::Gpu;
use crate::memory::{CachedView, Intent};

const JUMP_HEADER: u32 = 0xc002_3f00;
const BUFFER_VALID: u32 = 1 << 23;
const WORDS_AFTER_JUMP: u32 = 10;

const NOP: u32 = 0x10;
const ACQUIRE_MEM: u32 = 0x58;

/// The bits that ask for each action on the caches.
struct Actions {
    write_back_l2: u32,
    invalidate_l1: u32,
    invalidate_l2: u32,
    invalidate_instructions: u32,
}

/// Up to gfx9.
const COHER_CNTL: Actions = Actions {
    write_back_l2: 1 << 18,
    invalidate_l1: 1 << 22,
    invalidate_l2: 1 << 23,
    invalidate_instructions: 1 << 29,
};

/// From gfx10 on.
const GCR_CNTL: Actions = Actions {
    write_back_l2: 1 << 15,
    invalidate_l1: 1 << 8,
    invalidate_l2: 1 << 14,
    invalidate_instructions: 3,
};

fn malformed(what: String) -> Halt {
    Halt::Error(QueueError::VendorPacket, what)
}

pub(super) fn read_commands(gpu: &Gpu, packet: &Packet) -> Result<Vec<u32>, Halt> {
    let [_, jump, _, _, control, remaining, ..] = packet.0;
    if jump != JUMP_HEADER || control & BUFFER_VALID == 0 || remaining != WORDS_AFTER_JUMP {
        return Err(malformed(format!(
            "a vendor packet holds no jump to a PM4 buffer: {:08x?}",
            &packet.0[..6]
        )));
    }
    let mut words = vec![[0; 4]; (control & 0xf_ffff) as usize];
    <CachedView>::new(&gpu.space()).read(
        packet.field(8) & !3,
        words.as_flattened_mut(),
        Intent::Execute,
    )?;
    Ok(words.into_iter().map(u32::from_le_bytes).collect())
}

pub(super) fn run(gpu: &Gpu, mut words: &[u32]) -> Result<(), Halt> {
    while let Some(&header) = words.first() {
        let length = (header >> 16 & 0x3fff) as usize + 2;
        match (header >> 30, header >> 8 & 0xff, words.get(1..length)) {
            (3, NOP, Some(_)) => {}
            (3, ACQUIRE_MEM, Some(&[asked, _, _, _, _, _])) if gpu.chip.major() < 10 => {
                acquire_memory(gpu, asked, &COHER_CNTL)
            }
            (3, ACQUIRE_MEM, Some(&[_, _, _, _, _, _, asked])) if gpu.chip.major() >= 10 => {
                acquire_memory(gpu, asked, &GCR_CNTL)
            }
            _ => {
                return Err(malformed(format!(
                    "PM4 command {header:#010x} is unknown, or has the wrong length"
                )));
            }
        }
        words = &words[length..];
    }
    Ok(())
}

fn acquire_memory(gpu: &Gpu, asked: u32, bits: &Actions) {
    let mut space = gpu.space_mut();
    if asked & bits.write_back_l2 != 0 {
        space.l1.release();
        space.write_back();
    }
    if asked & (bits.invalidate_l1 | bits.invalidate_l2) != 0 {
        space.l1.acquire();
    }
    if asked & bits.invalidate_l2 != 0 {
        space.invalidate();
    }
    if asked & bits.invalidate_instructions != 0 {
        gpu.code.invalidate();
    }
}
