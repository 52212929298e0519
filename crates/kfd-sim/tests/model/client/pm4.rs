//! PM4 commands and queues, in the words that RADV, kfdtest and tinygrad send.

use std::cell::Cell;
use std::sync::atomic::Ordering::SeqCst;

use super::*;

pub(crate) const GLI_INV: u32 = 1;
pub(crate) const GLK_INV: u32 = 0x80;
pub(crate) const GLV_INV: u32 = 0x100;
pub(crate) const GL1_INV: u32 = 0x200;
pub(crate) const GL2_INV: u32 = 0x4000;
pub(crate) const GL2_WB: u32 = 0x8000;
pub(crate) const FIRST_LEVEL: u32 = GLK_INV | GLV_INV | GL1_INV;
pub(crate) const CHAIN: u32 = 1 << 20;

pub(crate) fn command(opcode: u32, body: &[&[u32]]) -> Vec<u32> {
    let mut words = body.concat();
    words.insert(0, 3 << 30 | (words.len() as u32 - 1) << 16 | opcode << 8);
    words
}

pub(crate) fn set(register: u32, values: &[u32]) -> Vec<u32> {
    command(0x76, &[&[register], values])
}

pub(crate) fn flush() -> Vec<u32> {
    vec![0xc000_4600, 0x407]
}

pub(crate) fn acquire(gcr_cntl: u32) -> Vec<u32> {
    command(0x58, &[&[0, !0, 0xff_ffff, 0, 0, 10, gcr_cntl]])
}

/// Writes `value` at the end of the pipe, after the actions of `gcr`.
pub(crate) fn release(gcr: u32, address: u64, value: u32) -> Vec<u32> {
    command(
        0x49,
        &[&[0x514 | gcr, 1 << 29], &halves(address), &[value, 0, 0]],
    )
}

pub(crate) fn wait_until(address: u64, value: u32) -> Vec<u32> {
    command(0x3c, &[&[0x13], &halves(address), &[value, !0, 4]])
}

pub(crate) fn write_data(address: u64, values: &[u32]) -> Vec<u32> {
    command(0x37, &[&[0x10_0500], &halves(address), values])
}

/// Puts `commands` in a buffer, and returns the command that runs them.
pub(crate) fn indirect(client: &Client, commands: &[Vec<u32>], flags: u32) -> Vec<u32> {
    let (buffer, words) = (client.buffer(PAGE, GTT), commands.concat());
    buffer.set(0, &words);
    command(
        0x3f,
        &[
            &halves(buffer.address),
            &[words.len() as u32 | 1 << 23 | flags],
        ],
    )
}

/// One dispatch's registers, for a test to corrupt.
#[derive(Clone)]
pub(crate) struct Launch {
    pub registers: Vec<(u32, u32)>,
    pub size: [u32; 3],
    pub initiator: u32,
    pub kernarg: u64,
}

impl Launch {
    /// `groups` work-groups of 64, on the chip of this name.
    pub(crate) fn new(code: &Code, chip: &str, name: &str, groups: u32, arguments: &[u64]) -> Self {
        let kernarg = code.dispatch(name, 0, arguments).kernarg();
        let word = |offset| u32_at(code.address(&format!("{name}.kd")) + offset).load(SeqCst);
        let [low, high] = halves(code.address(name) >> 8);
        let (private, trap_present) = (u32::from(chip == "gfx1100"), u32::from(chip != "gfx1201"));
        let pointer = 0x240 + 4 * (word(56) & 1);
        let registers = vec![
            (0x20c, low),
            (0x20d, high),
            (0x212, word(48) | private << 20),
            (
                0x213,
                word(52) | trap_present << 6 | word(0).div_ceil(512) << 15,
            ),
            (if chip == "gfx90a" { 0x22d } else { 0x228 }, word(44)),
            (0x215, 0),
            (0x207, 64),
            (0x208, 1),
            (0x209, 1),
            (pointer, halves(kernarg)[0]),
            (pointer + 1, halves(kernarg)[1]),
        ];
        Self {
            registers,
            size: [groups, 1, 1],
            initiator: 5 | (word(56) >> 10 & 1) << 15,
            kernarg,
        }
    }

    /// Changes a register, which counts as zero if it was not set.
    pub(crate) fn edit(mut self, register: u32, change: impl FnOnce(u32) -> u32) -> Self {
        let old = self.registers.iter().find(|it| it.0 == register);
        let value = change(old.map_or(0, |it| it.1));
        self = self.without(register);
        self.registers.push((register, value));
        self
    }

    pub(crate) fn with(self, first: u32, values: &[u32]) -> Self {
        (first..)
            .zip(values)
            .fold(self, |all, (at, &value)| all.edit(at, |_| value))
    }

    pub(crate) fn without(mut self, register: u32) -> Self {
        self.registers.retain(|it| it.0 != register);
        self
    }

    pub(crate) fn dispatch(&self) -> Vec<u32> {
        command(0x15, &[&self.size, &[self.initiator]])
    }

    pub(crate) fn words(&self) -> Vec<u32> {
        let writes = self
            .registers
            .iter()
            .flat_map(|&(at, value)| set(at, &[value]));
        writes.chain(self.dispatch()).collect()
    }
}

/// A queue of type KFD_IOC_QUEUE_TYPE_COMPUTE, whose ring holds 1024 words.
pub(crate) struct Pm4Queue<'a> {
    pub queue: Queue<'a>,
    written: Cell<u64>,
}

impl<'a> Pm4Queue<'a> {
    pub(crate) fn new(client: &'a Client, mut plan: Plan) -> Self {
        plan.arguments.queue_type = 0;
        Self {
            queue: plan.create(client),
            written: Cell::new(0),
        }
    }

    pub(crate) fn submit(&self, commands: &[Vec<u32>]) {
        for word in commands.concat() {
            let index = self.written.replace(self.written.get() + 1);
            self.queue.plan.ring.set(index % 1024, &[word]);
        }
        self.queue.set_write_index(self.written.get());
        self.queue.ring(self.written.get());
    }

    /// Submits commands, and waits until the read pointer has passed them.
    #[track_caller]
    pub(crate) fn run(&self, commands: &[Vec<u32>]) {
        self.submit(commands);
        eventually(|| self.queue.read_index() == self.written.get() % 1024);
    }
}
