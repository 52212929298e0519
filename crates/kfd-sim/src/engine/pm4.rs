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
const WRITE_BACK_L2: u32 = 1 << 18;
const INVALIDATE_L1: u32 = 1 << 22;
const INVALIDATE_L2: u32 = 1 << 23;
const INVALIDATE_INSTRUCTIONS: u32 = 1 << 29;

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
            (3, ACQUIRE_MEM, Some(&[actions, _, _, _, _, _])) => acquire_memory(gpu, actions),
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

fn acquire_memory(gpu: &Gpu, actions: u32) {
    let mut space = gpu.space_mut();
    if actions & WRITE_BACK_L2 != 0 {
        space.l1.release();
        space.write_back();
    }
    if actions & (INVALIDATE_L1 | INVALIDATE_L2) != 0 {
        space.l1.acquire();
    }
    if actions & INVALIDATE_L2 != 0 {
        space.invalidate();
    }
    if actions & INVALIDATE_INSTRUCTIONS != 0 {
        gpu.code.invalidate();
    }
}
