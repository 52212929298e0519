//! The words of each PM4 command.

use kfd_ioctl::{GpuAddress, Pm4Format};

use crate::Scope;

const DISPATCH_DIRECT: u32 = 0x15;
const WRITE_DATA: u32 = 0x37;
const EVENT_WRITE: u32 = 0x46;
const ACQUIRE_MEM: u32 = 0x58;
const SET_SH_REG: u32 = 0x76;
/// The header's shader type.
const COMPUTE: u32 = 1 << 1;

/// The header of a command with so many more words.
const fn header(opcode: u32, words: usize) -> u32 {
    3 << 30 | (words as u32 - 1) << 16 | opcode << 8
}

pub(super) fn halves(value: u64) -> [u32; 2] {
    [value as u32, (value >> 32) as u32]
}

/// `CS_PARTIAL_FLUSH`, which holds later commands until all waves have ended.
pub(super) const WAIT: [u32; 2] = [header(EVENT_WRITE, 1), 7 | 4 << 8];

/// Lets later dispatches see all that was written within `scope`. It does not wait for waves.
pub(super) fn acquire(format: &Pm4Format, scope: Scope) -> [u32; 8] {
    const SCALAR_VECTOR_AND_GL1: u32 = 1 << 7 | 1 << 8 | 1 << 9;
    const POLL_INTERVAL: u32 = 10;
    let caches = match scope {
        Scope::System => SCALAR_VECTOR_AND_GL1 | format.flush_l2,
        _ => SCALAR_VECTOR_AND_GL1,
    };
    let first = header(ACQUIRE_MEM, 7);
    // The size and the base take in all addresses.
    [first, 0, !0, 0xff_ffff, 0, 0, POLL_INTERVAL, caches]
}

/// What comes before the values of `count` registers.
pub(super) fn set_registers(first: usize, count: usize) -> [u32; 2] {
    [header(SET_SH_REG, 1 + count) | COMPUTE, first as u32]
}

/// What comes before `count` words that go to memory. Later commands do not wait for the write.
pub(super) fn write_data(target: GpuAddress, count: usize) -> [u32; 4] {
    const TO_MEMORY: u32 = 5 << 8;
    let [low, high] = halves(target.0);
    [header(WRITE_DATA, 3 + count), TO_MEMORY, low, high]
}

pub(super) fn dispatch(grid: [u32; 3], group: [u16; 3], is_wave32: bool) -> [u32; 5] {
    const COMPUTE_SHADER_EN: u32 = 1;
    const FORCE_START_AT_000: u32 = 1 << 2;
    const USE_THREAD_DIMENSIONS: u32 = 1 << 5;
    const CS_W32_EN: u32 = 1 << 15;
    let sides = [0, 1, 2].map(|side| (grid[side], u32::from(group[side].max(1))));
    let ([x, y, z], unit) = match sides.iter().all(|(items, size)| items % size == 0) {
        true => (sides.map(|(items, size)| items / size), 0),
        false => (grid, USE_THREAD_DIMENSIONS),
    };
    let lanes = if is_wave32 { CS_W32_EN } else { 0 };
    let initiator = COMPUTE_SHADER_EN | FORCE_START_AT_000 | unit | lanes;
    [header(DISPATCH_DIRECT, 4) | COMPUTE, x, y, z, initiator]
}
