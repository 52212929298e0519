//! Fetches commands from indirect buffers, and checks that they do not change in flight.
//!
//! Hardware fetches ahead by an amount that nobody states. Here it is the whole buffer.

use super::{command, malformed, memory};
use crate::engine::packet::{Packet, pair};
use crate::engine::queue::Pass;
use crate::engine::queue_state::QueueFailure;
use crate::memory::Intent;

/// The shader-type bit may be set too.
const JUMP_HEADER: u32 = 0xc002_3f00;
const SHADER_TYPE: u32 = 1 << 1;
const CHAIN: u32 = 1 << 20;
const VALID: u32 = 1 << 23;
const WORDS_AFTER_JUMP: u32 = 10;
/// Bounds what is kept for each packet that has only been fetched.
const MOST_EARLY_WORDS: usize = 1 << 14;

#[derive(Clone, Copy)]
pub(in crate::engine) struct Jump {
    address: u64,
    words: usize,
    /// Whether the buffer takes the place of the one that jumps.
    chains: bool,
}

impl Jump {
    pub(super) fn new(low: u32, high: u32, control: u32) -> Option<Self> {
        (control & VALID != 0).then_some(Self {
            address: pair(low & !3, high),
            words: (control & 0xf_ffff) as usize,
            chains: control & CHAIN != 0,
        })
    }

    pub(in crate::engine) fn of_packet(packet: &Packet) -> Result<Self, QueueFailure> {
        let [_, header, low, high, control, remaining, ..] = packet.0;
        let is_jump = header & !SHADER_TYPE == JUMP_HEADER && remaining == WORDS_AFTER_JUMP;
        let jump = Self::new(low, high, control).filter(|jump| is_jump && !jump.chains);
        jump.ok_or_else(|| {
            malformed(format!(
                "a vendor packet holds no jump to a PM4 buffer: {:08x?}",
                &packet.0[..6]
            ))
        })
    }

    /// The start of the buffer of a packet that has only been fetched. One in device memory is left alone,
    /// since a kernel that is still to run may write it.
    pub(in crate::engine) fn early(self, pass: &Pass) -> Option<Vec<u32>> {
        (pass.gpu.space().buffer_at(self.address)).filter(|it| !it.is_vram() && !it.is_cached())?;
        memory::read(pass, self.address, self.words.min(MOST_EARLY_WORDS)).ok()
    }

    pub(in crate::engine) fn fetch(
        self,
        pass: &Pass,
        early: &[u32],
    ) -> Result<Buffer, QueueFailure> {
        let Self { address, words, .. } = self;
        let mut words = if memory::uses_l2(pass) || words == 0 {
            memory::read_cached(pass, address, words, Intent::Execute)?
        } else {
            let (space, bytes) = (pass.gpu.space(), 4 * words as u64);
            (space.window(address, bytes, Intent::Execute)?).check_flushed(&space);
            if let Some(address) = space.first_dirty(address..address + bytes) {
                pass.report(&format!(
                    "the commands at {address:#x} are still in L2, past which a gfx12 fetches them; write it back with GL2_WB"
                ));
            }
            drop(space);
            memory::read(pass, address, words)?
        };
        words[..early.len()].copy_from_slice(early);
        Ok(Buffer {
            address: Some(address),
            words,
            position: 0,
            is_watched: pass.gpu.executes,
            signalled: 0,
        })
    }
}

pub(in crate::engine) struct Buffer {
    /// `None` for a part of a PM4 queue's ring.
    address: Option<u64>,
    pub words: Vec<u32>,
    position: usize,
    /// Until a change has been reported.
    is_watched: bool,
    /// The position at the last write to memory, which may have told the host that it can change what lies before.
    signalled: usize,
}

impl Buffer {
    pub(super) fn in_ring(words: Vec<u32>) -> Self {
        Self {
            address: None,
            words,
            position: 0,
            is_watched: false,
            signalled: 0,
        }
    }

    /// Holds the commands from word `first` to `end` against memory. A NOP's payload may hold data.
    fn check(&mut self, pass: &Pass, first: usize, end: usize) -> Result<(), QueueFailure> {
        let Some(address) = self.address.filter(|_| self.is_watched && first < end) else {
            return Ok(());
        };
        let address = address + 4 * first as u64;
        let (then, now) = (
            &self.words[first..end],
            memory::read(pass, address, end - first)?,
        );
        let mut at = 0;
        while let Some(&header) = then.get(at) {
            let next = then.len().min(at + command::length(header));
            let mut words = at..if command::is_nop(header) {
                at + 1
            } else {
                next
            };
            if let Some(changed) = words.find(|&word| then[word] != now[word]) {
                pass.report(&format!(
                    "the PM4 command word at {:#x} changed while its buffer was in flight, or L2 held an old copy",
                    address + 4 * changed as u64
                ));
                self.is_watched = false;
                break;
            }
            at = next;
        }
        Ok(())
    }
}

/// The buffer that is running, after those that called it.
#[derive(Default)]
pub(super) struct Buffers(Vec<Buffer>);

impl Buffers {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn begin(&mut self, buffer: Buffer) {
        self.0.push(buffer);
    }

    /// The words of the ring that are still needed, unless an indirect buffer is running.
    pub(super) fn words_left_in_ring(&self) -> Option<u64> {
        match &self.0[..] {
            [] => Some(0),
            [ring] => Some((ring.words.len() - ring.position) as u64),
            _ => None,
        }
    }

    /// The next command, or as much of it as its buffer holds.
    pub(super) fn peek(&mut self, pass: &Pass) -> Result<Option<&[u32]>, QueueFailure> {
        while (self.0.last()).is_some_and(|it| it.position == it.words.len()) {
            self.leave(pass)?;
        }
        Ok(self.0.last().map(|buffer| {
            let rest = &buffer.words[buffer.position..];
            &rest[..rest.len().min(command::length(rest[0]))]
        }))
    }

    fn leave(&mut self, pass: &Pass) -> Result<(), QueueFailure> {
        match self.0.pop() {
            Some(mut buffer) => buffer.check(pass, buffer.signalled, buffer.position),
            None => Ok(()),
        }
    }

    /// Moves past the command that `peek` gave.
    pub(super) fn pass(&mut self, pass: &Pass, words: usize) -> Result<(), QueueFailure> {
        let buffer = self.0.last_mut().expect("a command lies in a buffer");
        buffer.position += words;
        buffer.check(pass, buffer.position - words, buffer.position)
    }

    pub(super) fn skip(&mut self, words: usize) {
        if let Some(buffer) = self.0.last_mut() {
            buffer.position = buffer.words.len().min(buffer.position + words);
        }
    }

    pub(super) fn note_signal(&mut self) {
        self.0.iter_mut().for_each(|it| it.signalled = it.position);
    }

    pub(super) fn jump(&mut self, pass: &Pass, jump: Jump) -> Result<(), QueueFailure> {
        let depth = self.0.iter().filter(|it| it.address.is_some()).count();
        match (jump.chains, depth) {
            (true, 0) => return Err(malformed("a ring chains to an indirect buffer".into())),
            (true, _) => self.leave(pass)?,
            (false, 0) => {}
            (false, 1) if pass.machine.config.strict_ring => pass.report(
                "an indirect buffer calls another, which RADV never has a compute queue do; chain them",
            ),
            (false, 1) => {}
            (false, _) => return Err(malformed("indirect buffers are nested three deep".into())),
        }
        self.0.push(jump.fetch(pass, &[])?);
        Ok(())
    }
}
