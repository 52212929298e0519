//! The command processor's handling of PM4, in AQL's vendor packet and in PM4 queues.
//!
//! Commands and registers are as in Linux's `nvd.h`, `soc15d.h` and `gc_*_offset.h`. What a stream must
//! hold is what RADV, AMD's kfdtest, IREE, hipfire and tinygrad send to hardware. Where they differ,
//! `strict-ring` and `strict-flush` ask for the more careful way.
//!
//! The processor runs ahead until a command has to wait, and only then do the dispatches that it has
//! passed begin. So which of them overlap depends on the commands alone, and not on the host's timing.

mod buffers;
mod caches;
mod command;
mod costs;
mod memory;
mod pipe;
mod registers;
mod ring;
mod start;

use serde_json::{Value, json};

use self::buffers::Buffers;
pub(super) use self::buffers::{Buffer, Jump};
use self::command::{Command, Source};
use self::costs::Costs;
use self::pipe::Pipe;
use self::registers::Registers;
pub(super) use self::ring::Pm4Queue;
use self::start::Start;
use super::firmware::Firmware;
use super::launch::Name;
use super::queue::Pass;
use super::queue_state::{QueueError, QueueFailure};
use super::schedule::Schedule;

/// Keeps a long or endless buffer from holding up the other queues and the driver.
const MAX_COMMANDS_IN_A_PASS: usize = 4096;

fn malformed(what: String) -> QueueFailure {
    QueueFailure::Error(QueueError::VendorPacket, what)
}

/// The state of the AQL queue around a vendor packet.
#[derive(Clone, Copy)]
pub(super) struct Envelope<'a> {
    pub firmware: &'a Firmware,
    /// Whether the dispatches of earlier packets have all ended.
    pub is_drained: bool,
}

/// Runs one vendor packet's commands, or all of a PM4 queue's. Registers last as long as it does.
pub(super) struct Processor {
    /// The vendor packet's index.
    packet: Option<u64>,
    buffers: Buffers,
    registers: Registers,
    pipe: Pipe,
    costs: Costs,
    /// What `costs` was at the last dispatch.
    dispatched: Costs,
    schedule: Schedule,
}

impl Processor {
    fn new(packet: Option<u64>, schedule: Schedule) -> Self {
        Self {
            packet,
            buffers: Buffers::default(),
            registers: Registers::default(),
            pipe: Pipe::default(),
            costs: Costs::default(),
            dispatched: Costs::default(),
            schedule,
        }
    }

    pub(super) fn for_packet(
        index: u64,
        buffer: Buffer,
        acquires_system: bool,
        schedule: Schedule,
    ) -> Box<Self> {
        let mut processor = Box::new(Self::new(Some(index), schedule));
        processor.buffers.begin(buffer);
        processor.pipe.lacks_system_acquire = !acquires_system;
        processor
    }

    /// Whether every command has run, and all that they began has ended.
    pub(super) fn is_done(&self) -> bool {
        self.buffers.is_empty() && self.pipe.is_empty()
    }

    /// Runs commands until one has to wait. Returns whether anything moved.
    pub(super) fn run(
        &mut self,
        pass: &Pass,
        envelope: Option<Envelope>,
    ) -> Result<bool, QueueFailure> {
        let is_drained = envelope.is_none_or(|it| it.is_drained);
        let mut moved = false;
        for _ in 0..MAX_COMMANDS_IN_A_PASS {
            let was_running = !self.buffers.is_empty();
            let Some(words) = self.buffers.peek(pass)? else {
                if was_running {
                    self.end_of_commands(pass);
                }
                // The vendor packet has been reported if this waits for a dispatch.
                let flushed = envelope.is_some()
                    && self.pipe.has_unordered_dispatches()
                    && self.pipe.flush(pass, is_drained)?;
                return Ok(self.pipe.advance(pass, is_drained)? | flushed | was_running | moved);
            };
            let length = words.len();
            let command = Command::decode(pass.gpu.chip, words)?;
            if self.may_pass(pass, &command, is_drained)? {
                self.buffers.pass(pass, length)?;
                self.costs.add(&pass.machine.counters, &command, length);
                self.execute(pass, envelope, command)?;
            } else if !self.pipe.advance(pass, is_drained)? {
                return Ok(moved);
            }
            moved = true;
        }
        Ok(true)
    }

    fn may_pass(
        &mut self,
        pass: &Pass,
        command: &Command,
        is_drained: bool,
    ) -> Result<bool, QueueFailure> {
        match command {
            Command::PartialFlush => self.pipe.flush(pass, is_drained),
            Command::Wait(wait) => memory::is_over(pass, wait),
            Command::Dispatch { .. } | Command::Release(_) => self.pipe.make_room(pass),
            _ => Ok(true),
        }
    }

    fn execute(
        &mut self,
        pass: &Pass,
        envelope: Option<Envelope>,
        command: Command,
    ) -> Result<(), QueueFailure> {
        match command {
            Command::Nop | Command::PartialFlush | Command::Wait(_) => {}
            Command::Skip { words } => self.buffers.skip(words),
            Command::Jump(jump) => self.buffers.jump(pass, jump)?,
            Command::SetRegisters { first, values } => {
                for (offset, value) in (first..).zip(values) {
                    (self.registers).write(pass, envelope.map(|it| it.firmware), offset, value);
                }
            }
            Command::Dispatch { size, initiator } => {
                self.registers.set_dispatch(size, initiator);
                self.dispatch(pass)?;
            }
            Command::FlushHdp => pass.gpu.hdp.flush(),
            Command::Acquire(actions) => {
                self.pipe.lacks_system_acquire &= actions.invalidate_l2.is_none();
                actions.apply(pass.gpu);
            }
            Command::Release(release) => {
                self.buffers.note_signal();
                self.pipe.add_release(release);
                (self.pipe).release(pass, envelope.is_none_or(|it| it.is_drained))?;
            }
            Command::Write { source, target } => {
                self.buffers.note_signal();
                let words = match source {
                    Source::Words(words) => words,
                    Source::Clock { words } => memory::clock(pass)[..words].to_vec(),
                    Source::Memory { address, words } => memory::read(pass, address, words)?,
                };
                memory::write(pass, target, &words)?;
            }
        }
        Ok(())
    }

    fn dispatch(&mut self, pass: &Pass) -> Result<(), QueueFailure> {
        let name = Name::Pm4 {
            packet: self.packet,
            number: self.pipe.issued(),
        };
        let start = Start::read(pass, &self.registers, name)?;
        let before = std::mem::replace(&mut self.dispatched, self.costs);
        pass.machine.recorder.write(|| {
            let mut entry = self.entry(pass, "pm4_dispatch", self.costs.since(&before));
            entry["registers"] = self.registers.record(pass.gpu.chip);
            start.record(pass, &mut entry);
            entry
        });
        if !pass.gpu.executes {
            self.pipe.add_dispatch(pass, None);
            return Ok(());
        }
        if std::mem::take(&mut self.pipe.lacks_system_acquire)
            && self.packet.is_some()
            && pass.machine.config.strict_flush
            && pass.gpu.chip.major() >= 12
        {
            pass.report(&format!(
                "{name} has no system-scope acquire or GL2_INV before it, so on gfx12 its kernel may miss the host's writes"
            ));
        }
        let launch = start.prepare(pass, self.schedule.fork())?;
        self.pipe.add_dispatch(pass, Some(launch));
        Ok(())
    }

    fn end_of_commands(&mut self, pass: &Pass) {
        if let Some(index) = self.packet.filter(|_| self.pipe.has_unordered_dispatches()) {
            pass.report(&format!(
                "the commands of packet {index} end with no wait for their last dispatch, which the packet may not outlast"
            ));
        }
        pass.report_unflushed_stores();
        let costs = std::mem::take(&mut self.costs);
        if self.packet.is_none() || self.pipe.issued() > 0 {
            (pass.machine.recorder).write(|| self.entry(pass, "pm4_costs", costs));
        }
        self.dispatched = Costs::default();
    }

    fn entry(&self, pass: &Pass, kind: &str, costs: Costs) -> Value {
        json!({
            "kind": kind, "gpu": pass.gpu.index, "queue": pass.queue.id, "index": self.packet,
            "costs": costs.record(),
        })
    }
}
