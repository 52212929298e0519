//! The ring of an AQL queue: its doorbell, its indices, and the fetching of packets.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Release, SeqCst};

use crate::engine::launch::Arguments;
use crate::engine::packet::{BYTES, INVALID, Kind, Packet};
use crate::engine::pm4::Jump;
use crate::engine::queue::{NEVER_RUNG, Pass};
use crate::engine::queue_state::QueueFailure;
use crate::engine::schedule::{Schedule, Watchdog};
use crate::memory::{Intent, Window};

const MAX_PREFETCHED: usize = 256;

/// The ring and the read index, for the length of one pass.
pub(super) struct Slots {
    ring: Window,
    read_index: Window,
}

impl Slots {
    pub(super) fn new(pass: &Pass) -> Result<Self, QueueFailure> {
        let space = pass.gpu.space();
        space.window(pass.ring.address, pass.ring.bytes, Intent::Execute)?;
        Ok(Self {
            ring: space.window(pass.ring.address, pass.ring.bytes, Intent::Write)?,
            read_index: space.window(pass.given.read_pointer_address, 8, Intent::Write)?,
        })
    }

    fn offset(&self, index: u64) -> u64 {
        index.wrapping_mul(BYTES) & (self.ring.len() - 1)
    }

    fn packet(&self, index: u64) -> Packet {
        Packet(self.ring.words(self.offset(index)))
    }
}

/// What a packet pointed to when it was fetched.
#[derive(Default)]
pub(super) struct Early {
    pub arguments: Option<Arguments>,
    pub commands: Vec<u32>,
}

impl Early {
    fn of(pass: &Pass, packet: &Packet) -> Self {
        let mut early = Self::default();
        match packet.kind() {
            Ok(Kind::Dispatch) => early.arguments = Arguments::early(pass, packet),
            Ok(Kind::Pm4) => {
                let jump = Jump::of_packet(packet).ok();
                early.commands = jump.and_then(|it| it.early(pass)).unwrap_or_default();
            }
            _ => {}
        }
        early
    }
}

pub(super) struct Fetcher {
    doorbell: u64,
    /// The read index, as the host sees it.
    freed: u64,
    /// The next packet to start.
    head: u64,
    /// The doorbell has announced the packets below this index.
    limit: u64,
    /// The packets fetched ahead, starting with the head of the queue.
    prefetched: VecDeque<(Packet, Option<Early>)>,
    remapped: bool,
    /// Whether the doorbell has ever named the last packet under the write index.
    ever_exact: bool,
    watchdog: Watchdog,
    /// For `strict-ring`: the write index at the last two polls, the newer first.
    seen: [u64; 2],
}

impl Default for Fetcher {
    fn default() -> Self {
        Self {
            doorbell: NEVER_RUNG,
            freed: 0,
            head: 0,
            limit: 0,
            prefetched: VecDeque::new(),
            remapped: false,
            ever_exact: false,
            watchdog: Watchdog::default(),
            seen: [0; 2],
        }
    }
}

impl Fetcher {
    pub(super) fn head(&self) -> u64 {
        self.head
    }

    pub(super) fn is_drained(&self) -> bool {
        self.freed == self.limit
    }

    /// A queue that is put back on the hardware goes by its write index, doorbell or not.
    pub(super) fn remap(&mut self) {
        self.remapped = true;
    }

    /// Learns of new packets, and returns whether there are any.
    pub(super) fn poll_doorbell(
        &mut self,
        pass: &Pass,
        schedule: &mut Schedule,
    ) -> Result<bool, QueueFailure> {
        let previous = std::mem::replace(&mut self.doorbell, pass.doorbell);
        let rung = previous != pass.doorbell;
        // The scheduler may remap a queue at any time.
        let remapped = std::mem::take(&mut self.remapped) || schedule.one_in(16);
        let strict = pass.machine.config.strict_ring;
        if !(rung || remapped || pass.audit || strict) {
            return Ok(false);
        }
        let written = pass.write_pointer()?;
        let before = self.limit;
        // Producers reserve slots before they are free, so the write index may be further on.
        let end_of_ring = self.freed + pass.ring.bytes / BYTES;
        let announced = pass.doorbell.wrapping_add(1);
        if announced > written {
            return Err(QueueFailure::Hang(format!(
                "the doorbell holds {}, but the write index is {written}; ring the index of the last packet, after moving the write index",
                pass.doorbell
            )));
        }
        if announced > end_of_ring {
            return Err(QueueFailure::Hang(format!(
                "packet {} overwrote a slot that the read index, {}, had not freed",
                pass.doorbell, self.freed
            )));
        }
        if strict {
            self.check_strictly(pass, written, end_of_ring, previous)?;
            self.limit = self.limit.max(announced);
        }
        // Threads ring out of order, and polling misses a value that a lower one has replaced.
        // So any doorbell write announces all packets below the write index.
        if (rung && !strict) || remapped {
            self.limit = self.limit.max(written.min(end_of_ring));
        }
        self.ever_exact |= rung && announced == written && !strict;
        if pass.audit {
            self.audit(pass, written.min(end_of_ring), announced)?;
        }
        Ok(self.limit > before)
    }

    /// Reports a state of the write index, doorbell and packets that `strict-ring` forbids.
    fn check_strictly(
        &mut self,
        pass: &Pass,
        written: u64,
        end_of_ring: u64,
        previous_doorbell: u64,
    ) -> Result<(), QueueFailure> {
        let [last, earlier] = self.seen;
        self.seen = [written, last];
        // A new doorbell was stored after the last look at it, and so after the write index
        // `earlier` was read. It may be older than `last`.
        let least = earlier.max(previous_doorbell.wrapping_add(1));
        if pass.doorbell != previous_doorbell && pass.doorbell.wrapping_add(1) < least {
            pass.report(&format!(
                "the doorbell was rung with {}, when the write index had reached {least}",
                pass.doorbell
            ));
        }
        if written < last {
            pass.report(&format!(
                "the write index went back from {last} to {written}"
            ));
        } else if written > last {
            let slots = Slots::new(pass)?;
            let unwritten =
                |&index: &u64| index >= end_of_ring || !slots.packet(index).is_published();
            if let Some(index) = (last.max(self.head)..written).find(unwritten) {
                report_unwritten(pass, written, index);
            }
        }
        Ok(())
    }

    /// Reports a write index that stays ahead of the packets or of the doorbell.
    fn audit(&mut self, pass: &Pass, written: u64, announced: u64) -> Result<(), QueueFailure> {
        let next = self.head + self.prefetched.len() as u64;
        let unwritten = next < written && !Slots::new(pass)?.packet(next).is_published();
        let unannounced = self.limit < written || (announced < written && !self.ever_exact);
        if !self
            .watchdog
            .expires((unwritten || unannounced).then_some(next))
        {
            return Ok(());
        }
        if unwritten {
            report_unwritten(pass, written, next);
        } else {
            pass.report(&format!(
                "the write index is {written}, but the doorbell announced only {announced} packets"
            ));
            // Hardware also finds unannounced packets, when the queue is next remapped.
            self.limit = written;
        }
        Ok(())
    }

    /// The packet at the head of the queue. Those behind it are fetched as early as they can be.
    pub(super) fn peek(&mut self, pass: &Pass, slots: &Slots) -> Option<Packet> {
        let strict = pass.gpu.executes;
        while self.prefetched.len() < if strict { MAX_PREFETCHED } else { 1 } {
            let index = self.head + self.prefetched.len() as u64;
            let Some(packet) = (index < self.limit)
                .then(|| slots.packet(index))
                .filter(Packet::is_published)
            else {
                break;
            };
            let early = strict.then(|| Early::of(pass, &packet));
            self.prefetched.push_back((packet, early));
        }
        self.prefetched.front().map(|&(packet, _)| packet)
    }

    /// Moves past the packet that `peek` gave. Returns its index, and what it pointed to when fetched.
    pub(super) fn take(&mut self, pass: &Pass, slots: &Slots) -> (u64, Early) {
        let index = self.head;
        self.head += 1;
        let early = self.prefetched.pop_front().and_then(|(packet, early)| {
            if pass.gpu.executes && slots.packet(index) != packet {
                pass.report(&format!(
                    "packet {index} changed after its header was published"
                ));
            }
            early
        });
        (index, early.unwrap_or_default())
    }

    pub(super) fn free_up_to(&mut self, slots: &Slots, end: u64) {
        if end <= self.freed {
            return;
        }
        // These releases pair with the producer's load of the read index, before it reuses a slot.
        for index in self.freed..end {
            let first_word = slots.ring.u32(slots.offset(index));
            first_word.store(first_word.load(SeqCst) & !0xffff | INVALID, Release);
        }
        slots.read_index.u64(0).store(end, Release);
        self.freed = end;
    }
}

fn report_unwritten(pass: &Pass, written: u64, index: u64) {
    pass.report(&format!(
        "the write index, {written}, covers slot {index}, which has not been written"
    ));
}
