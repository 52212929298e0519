//! The copy engine (ROCr's `sdma_registers.h`). It reaches memory directly, not through L2.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use serde_json::json;

use super::packet::{compares, pair};
use super::queue::{NEVER_RUNG, Pass};
use super::queue_state::QueueFailure;
use super::schedule::{Delay, Schedule, Watchdog};
use crate::chip::Chip;
use crate::memory::{AddressSpace, Intent};

/// Bytes moved in one pass, so that a large copy does not hold up the other queues.
const BYTES_IN_A_PASS: u64 = 2 << 20;
/// The fixed cost of a packet against a pass's budget, in bytes.
const PACKET_COST: u64 = 4096;
const LONGEST_PACKET: usize = 13;
const ATOMIC_ADD_64: u32 = 47;
/// In the header of gfx12's fence.
const SYSTEM_MEMORY: u32 = 1 << 20;
const INVALIDATE_L2: u32 = 1 << 30;
const WRITE_BACK_L2: u32 = 1 << 31;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Command {
    Nop,
    Copy,
    CopyRectangle,
    Fence,
    Trap,
    Poll,
    Add,
    Fill,
    Timestamp,
    Caches,
}

/// The command that a header starts, its name in the record, and its length in words.
fn decode(chip: &Chip, header: u32) -> Option<(Command, &'static str, u64)> {
    Some(match (header & 0xff, header >> 8 & 0xff) {
        (0, _) => (Command::Nop, "nop", 1 + u64::from(header >> 16 & 0x3fff)),
        (1, 0) => (Command::Copy, "copy", 7),
        (1, 4) => (Command::CopyRectangle, "copy_rectangle", 13),
        (5, 0) => (Command::Fence, "fence", 4),
        (6, 0) => (Command::Trap, "trap", 2),
        (8, 0) => (Command::Poll, "poll", 6),
        (10, 0) if header >> 25 == ATOMIC_ADD_64 => (Command::Add, "add", 8),
        (11, 0) if header >> 30 == 2 => (Command::Fill, "fill", 5),
        (13, 2) => (Command::Timestamp, "timestamp", 3),
        (17, 1) if chip.major() >= 10 => (Command::Caches, "caches", 5),
        _ => return None,
    })
}

pub(super) struct SdmaQueue {
    /// The read and write pointers, in bytes since the queue was made.
    read: u64,
    limit: u64,
    /// How much of the current copy is done.
    copied: u64,
    delay: Delay,
    watchdog: Watchdog,
    schedule: Schedule,
}

impl SdmaQueue {
    pub(super) fn new(schedule: Schedule) -> Self {
        Self {
            read: 0,
            limit: 0,
            copied: 0,
            delay: Delay::default(),
            watchdog: Watchdog::default(),
            schedule,
        }
    }

    fn poll_doorbell(&mut self, pass: &Pass) -> Result<(), QueueFailure> {
        let doorbell = if pass.doorbell == NEVER_RUNG {
            0
        } else {
            pass.doorbell
        };
        if doorbell == self.limit && !pass.audit {
            return Ok(());
        }
        let written = pass.write_pointer()?;
        let behind = pass.audit
            && self
                .watchdog
                .expires((doorbell < written).then_some(doorbell));
        if behind || doorbell > written || doorbell < self.limit || !doorbell.is_multiple_of(4) {
            return Err(QueueFailure::Hang(format!(
                "the doorbell holds {doorbell} and the write pointer {written}; both must be the same growing count of bytes"
            )));
        }
        if doorbell - self.read >= pass.ring.bytes {
            return Err(QueueFailure::Hang(
                "the ring was filled, which the engine cannot tell from an empty one".into(),
            ));
        }
        let least = pass.gpu.chip.least_sdma_submission();
        if (1..least).contains(&(doorbell - self.limit)) {
            return Err(QueueFailure::Hang(format!(
                "this copy engine needs at least {least} bytes for each ring of its doorbell"
            )));
        }
        if self.read == self.limit && doorbell > self.limit {
            self.delay = self.schedule.delay();
        }
        self.limit = doorbell;
        Ok(())
    }

    pub(super) fn poll(&mut self, pass: &Pass) -> Result<bool, QueueFailure> {
        self.poll_doorbell(pass)?;
        if self.read == self.limit {
            return Ok(false);
        }
        pass.gpu.update_shadow();
        let space = pass.gpu.space();
        space.recheck_user_memory();
        let ring = space.window(pass.ring.address, pass.ring.bytes, Intent::Execute)?;
        let read_pointer = space.window(pass.given.read_pointer_address, 8, Intent::Write)?;
        let mut spent = 0;
        while self.read < self.limit && spent < BYTES_IN_A_PASS && self.delay.is_over() {
            let offset = self.read % pass.ring.bytes;
            let header = ring.u32(offset).load(SeqCst);
            let bad = |what| {
                QueueFailure::Hang(format!(
                    "the copy-engine packet {header:#010x} at byte {} {what}",
                    self.read
                ))
            };
            let (command, name, length) =
                decode(pass.gpu.chip, header).ok_or_else(|| bad("is unknown"))?;
            if offset + 4 * length > pass.ring.bytes {
                return Err(bad("straddles the end of the ring"));
            }
            if self.read + 4 * length > self.limit {
                return Err(bad("reaches past the write pointer"));
            }
            if command != Command::Nop {
                let words: [u32; LONGEST_PACKET] = std::array::from_fn(|index| {
                    if (index as u64) < length {
                        ring.u32(offset + 4 * index as u64).load(SeqCst)
                    } else {
                        0
                    }
                });
                if !self.execute(pass, &space, command, &words, &mut spent)? {
                    break;
                }
                pass.machine.recorder.write(|| {
                    json!({"kind": "sdma", "gpu": pass.gpu.index, "queue": pass.queue.id, "type": name, "words": words[..length as usize]})
                });
                pass.report_unflushed_stores();
                self.delay = self.schedule.delay();
            }
            spent += PACKET_COST;
            self.read += 4 * length;
            read_pointer.u64(0).store(self.read, SeqCst);
            // The next packet may signal the host, which may then write the same bytes.
            if !pass.gpu.hdp.is_shadow_current() {
                break;
            }
        }
        Ok(spent > 0)
    }

    /// Returns whether the packet is done.
    fn execute(
        &mut self,
        pass: &Pass,
        space: &AddressSpace,
        command: Command,
        words: &[u32; LONGEST_PACKET],
        spent: &mut u64,
    ) -> Result<bool, QueueFailure> {
        let target = |alignment: u64, length, intent| {
            let address = pair(words[1], words[2]);
            if !address.is_multiple_of(alignment) {
                return Err(QueueFailure::Hang(format!(
                    "a copy-engine packet's address, {address:#x}, is not aligned to {alignment} bytes"
                )));
            }
            Ok(space.window(address, length, intent)?)
        };
        let count = || pass.machine.counters.sdma_packets.add_single_writer(1);
        match command {
            Command::Copy => {
                let length = u64::from(words[1] & ((1 << pass.gpu.chip.sdma_copy_bits) - 1)) + 1;
                let step = length.saturating_sub(self.copied).min(BYTES_IN_A_PASS);
                let at = |low: usize| pair(words[low], words[low + 1]).wrapping_add(self.copied);
                copy(pass, space, at(3), at(5), step)?;
                *spent += step;
                self.copied = (self.copied + step) % length;
                if self.copied > 0 {
                    return Ok(false);
                }
            }
            Command::Add
                if pass
                    .machine
                    .drops_atomics_at(space, pair(words[1], words[2])) =>
            {
                return Err(QueueFailure::Hang(
                    "an atomic add to host memory, over a link with no atomics".into(),
                ));
            }
            // Without a memory address, it flushes the host data path.
            Command::Poll if words[0] >> 31 == 0 => pass.gpu.hdp.flush(),
            Command::Poll => {
                let value = target(4, 4, Intent::Read)?.u32(0).load(SeqCst) & words[4];
                if !compares(words[0] >> 28, value, words[3]) {
                    if !(pass.gpu.chip.polls_end_early() && pass.machine.config.strict_flush) {
                        return Ok(false);
                    }
                    pass.report("this copy engine's poll has ended before its word changed");
                }
            }
            Command::Fence
                if pass.gpu.chip.major() >= 12
                    && pass.machine.config.strict_flush
                    && words[0] & SYSTEM_MEMORY == 0
                    && (space.buffer_at(pair(words[1], words[2])))
                        .is_some_and(|it| !it.is_vram()) =>
            {
                pass.report("a fence's header does not say that its address is in system memory");
            }
            _ => {}
        }
        count();
        match command {
            Command::CopyRectangle => *spent += copy_rectangle(pass, space, words)?,
            Command::Fill => {
                let length = u64::from(words[4] & 0x3f_fffc) + 4;
                target(4, 4, Intent::Overwrite)?;
                fill(pass, space, pair(words[1], words[2]), length, words[3])?;
                *spent += length;
            }
            Command::Fence => target(4, 4, Intent::Write)?.u32(0).store(words[3], SeqCst),
            Command::Add => drop(
                target(8, 8, Intent::Write)?
                    .u64(0)
                    .fetch_add(pair(words[3], words[4]), SeqCst),
            ),
            Command::Timestamp => target(32, 8, Intent::Write)?
                .u64(0)
                .store(pass.gpu.ticks(), SeqCst),
            Command::Trap => pass.machine.interrupt(words[1] & 0xfff_ffff),
            Command::Caches => {
                if words[2] & WRITE_BACK_L2 != 0 {
                    space.write_back();
                }
                if words[2] & INVALIDATE_L2 != 0 {
                    space.invalidate_in_place();
                }
            }
            Command::Nop | Command::Copy | Command::Poll => {}
        }
        Ok(true)
    }
}

fn copy(
    pass: &Pass,
    space: &AddressSpace,
    from: u64,
    to: u64,
    length: u64,
) -> Result<(), QueueFailure> {
    let mut done = 0;
    while done < length {
        let (from, to) = (from.wrapping_add(done), to.wrapping_add(done));
        let source = space.window_up_to(from, length - done, Intent::Read)?;
        source.check_flushed(space);
        if space.l1.has_logged_stores()
            && let Some(address) = space.first_dirty(from..from + source.len())
        {
            pass.report(&format!(
                "the copy engine reads {address:#x}, whose newest bytes are still in L2; write it back with GL2_WB or a system-scope release"
            ));
        }
        let copied = source.copy_to(&space.window_up_to(to, source.len(), Intent::Overwrite)?);
        pass.machine.note_written(space, to, copied, Some(from));
        done += copied;
    }
    Ok(())
}

fn fill(
    pass: &Pass,
    space: &AddressSpace,
    to: u64,
    length: u64,
    word: u32,
) -> Result<(), QueueFailure> {
    let mut done = 0;
    while done < length {
        let window = space.window_up_to(to.wrapping_add(done), length - done, Intent::Overwrite)?;
        (0..window.len())
            .step_by(4)
            .for_each(|offset| window.u32(offset).store(word, Relaxed));
        (pass.machine).note_written(space, to.wrapping_add(done), window.len(), None);
        done += window.len();
    }
    Ok(())
}

/// Returns the number of bytes.
fn copy_rectangle(
    pass: &Pass,
    space: &AddressSpace,
    words: &[u32; LONGEST_PACKET],
) -> Result<u64, QueueFailure> {
    let bits =
        |word: usize, first: u32, count: u32| u64::from(words[word] >> first) & ((1 << count) - 1);
    let (xy, z_bits, pitch, slice) = if pass.gpu.chip.major() < 12 {
        (14, 11, 19, 28)
    } else {
        (16, 14, 16, 32)
    };
    let element = bits(0, 29, 3);
    // Each side is an address, an x and y, a z and pitch, and a slice pitch, all in elements.
    let row = |side: usize, y: u64, z: u64| {
        let elements = bits(side + 2, 0, xy)
            + (bits(side + 2, 16, xy) + y) * (bits(side + 3, 32 - pitch, pitch) + 1)
            + (bits(side + 3, 0, z_bits) + z) * (bits(side + 4, 0, slice) + 1);
        pair(words[side], words[side + 1]).wrapping_add(elements << element)
    };
    let (width, height, depth) = (
        (bits(11, 0, xy) + 1) << element,
        bits(11, 16, xy) + 1,
        bits(12, 0, z_bits) + 1,
    );
    for (z, y) in (0..depth).flat_map(|z| (0..height).map(move |y| (z, y))) {
        copy(pass, space, row(1, y, z), row(6, y, z), width)?;
    }
    Ok(width * height * depth)
}
