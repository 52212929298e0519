//! The command processor's handling of one AQL queue.

mod fetch;

use std::sync::atomic::Ordering::SeqCst;

use self::fetch::{Fetcher, Slots};
use super::descriptor::Descriptor;
use super::firmware::Firmware;
use super::launch::{self, Launch, MAX_OVERLAPPING_DISPATCHES};
use super::packet::{DispatchPacket, Kind, Packet};
use super::pm4::{Envelope, Jump, Processor};
use super::queue::Pass;
use super::queue_state::{QueueError, QueueFailure};
use super::schedule::{Delay, Schedule};
use super::signal::Signal;
use crate::memory::Hazards;

/// Keeps one full ring from holding up the other queues and the driver.
const MAX_PACKETS_IN_A_PASS: usize = 512;
const NEED_WAVE64_SCRATCH: u64 = 1;
const NEED_WAVE32_SCRATCH: u64 = 0x400;
const RECLAIM_SCRATCH: u64 = 512;
/// No runtime knows this code. AMD's simulator rocjitsu writes it.
const IDLE_NOTICE: u64 = 0x10;

struct Running {
    index: u64,
    packet: Packet,
    started: u64,
    launch: Launch,
}

/// A PM4 packet, with the commands that it has still to run.
struct IndirectBuffer {
    packet: Packet,
    started: u64,
    processor: Box<Processor>,
}

/// Where the queue stands in asking the host for scratch, through the inactive signal.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stall {
    None,
    /// With a request that it will make once more.
    AwaitingScratch {
        again: Option<u64>,
    },
    /// It has drained, and said so.
    AwaitingIdleAnswer,
    /// A dispatch has use-once scratch, which the host reclaims after it.
    UsingScratchOnce,
    AwaitingReclaim,
}

pub(super) struct AqlQueue {
    fetcher: Fetcher,
    /// The firmware's copy of `amd_queue_t`, taken at the first packet after the queue was mapped.
    firmware: Option<Firmware>,
    running: Vec<Running>,
    indirect: Option<IndirectBuffer>,
    stall: Stall,
    /// When the packet at the head of the queue first came up, and how long it is held back.
    head: Option<(u64, Delay)>,
    schedule: Schedule,
}

impl AqlQueue {
    pub(super) fn new(schedule: Schedule) -> Self {
        Self {
            fetcher: Fetcher::default(),
            firmware: None,
            running: Vec::new(),
            indirect: None,
            stall: Stall::None,
            head: None,
            schedule,
        }
    }

    pub(super) fn remap(&mut self) {
        self.firmware = None;
        self.fetcher.remap();
    }

    fn is_idle(&self) -> bool {
        self.fetcher.is_drained()
            && self.running.is_empty()
            && self.indirect.is_none()
            && self.stall == Stall::None
    }

    pub(super) fn poll(&mut self, pass: &Pass) -> Result<bool, QueueFailure> {
        let mut moved = self.fetcher.poll_doorbell(pass, &mut self.schedule)?;
        if self.is_idle() {
            return Ok(moved);
        }
        let slots = Slots::new(pass)?;
        let firmware = match self.firmware {
            Some(firmware) => firmware,
            None => self.load_firmware(pass)?,
        };
        while let Some(position) = self
            .running
            .iter()
            .position(|running| running.launch.dispatch.is_finished())
        {
            let Running {
                packet,
                started,
                launch,
                ..
            } = self.running.remove(position);
            launch.end_packet(pass, &packet);
            self.complete(pass, &slots, &firmware, &packet, started)?;
            moved = true;
        }
        if self.stall != Stall::None {
            return Ok(self.continue_stall(pass, &firmware)? | moved);
        }
        moved |= self.run_indirect_buffer(pass, &slots, &firmware)?;
        for _ in 0..MAX_PACKETS_IN_A_PASS {
            if self.indirect.is_some()
                || self.stall != Stall::None
                || !self.start_next(pass, &slots, &firmware)?
            {
                break;
            }
            moved = true;
        }
        if moved || pass.audit {
            self.free_slots(&slots, !moved);
        }
        if pass.machine.config.quirks.idle_notice
            && firmware.inactive_signal() != 0
            && self.is_idle()
        {
            self.stall = Stall::AwaitingIdleAnswer;
            set_inactive_signal(pass, &firmware, IDLE_NOTICE)?;
        }
        Ok(moved)
    }

    fn load_firmware(&mut self, pass: &Pass) -> Result<Firmware, QueueFailure> {
        let firmware = Firmware::load(pass)?;
        pass.queue
            .inactive_signal
            .store(firmware.inactive_signal(), SeqCst);
        Ok(*self.firmware.insert(firmware))
    }

    /// Moves the read index. It passes the oldest running dispatch, and so says nothing of
    /// completion; a hostile schedule also lets it lag, unless it must `catch_up`.
    fn free_slots(&mut self, slots: &Slots, catch_up: bool) {
        // A host that reclaims scratch frees it when the index has passed its last user.
        let may_reclaim = self.firmware.is_some_and(|it| it.has_async_reclaim);
        let end = self.running.first().map_or(self.fetcher.head(), |oldest| {
            oldest.index + u64::from(!(may_reclaim && oldest.launch.uses_scratch))
        });
        let lag = if catch_up { 0 } else { self.schedule.below(8) };
        self.fetcher.free_up_to(slots, end.saturating_sub(lag));
    }

    /// Returns whether the packet at the head of the queue could be started.
    fn start_next(
        &mut self,
        pass: &Pass,
        slots: &Slots,
        firmware: &Firmware,
    ) -> Result<bool, QueueFailure> {
        let Some(packet) = self.fetcher.peek(pass, slots) else {
            return Ok(false);
        };
        let kind = packet.kind()?;
        if self.running.len()
            >= if packet.has_barrier_bit() {
                1
            } else {
                MAX_OVERLAPPING_DISPATCHES
            }
        {
            return Ok(false);
        }
        let now = || {
            if firmware.is_profiling() && packet.completion_signal() != 0 {
                pass.gpu.ticks()
            } else {
                0
            }
        };
        let (started, delay) = *self
            .head
            .get_or_insert_with(|| (now(), self.schedule.delay()));
        if !delay.is_over() {
            return Ok(false);
        }
        let execute = pass.gpu.executes;
        let body = (kind == Kind::Dispatch)
            .then(|| packet.dispatch(pass.gpu.chip))
            .transpose()?;
        let ready = match &body {
            Some(body) => self.has_scratch(pass, slots, firmware, body)?,
            None => dependencies_met(pass, &packet, kind)?,
        };
        if !ready {
            return Ok(false);
        }
        if execute && let Some(field) = firmware.first_difference(&Firmware::peek(pass)?) {
            return Err(QueueFailure::Hang(format!(
                "amd_queue_t's {field} was edited while the firmware held its copy; suspend the queue first"
            )));
        }

        self.head = None;
        let (index, early) = self.fetcher.take(pass, slots);
        count(pass, &packet, kind);
        if execute {
            acquire(pass, index, &packet, body.as_ref());
        }
        let commands = (kind == Kind::Pm4)
            .then(|| Jump::of_packet(&packet)?.fetch(pass, &early.commands))
            .transpose()?;
        pass.machine.recorder.write(|| {
            let mut entry = packet.record(kind);
            (entry["gpu"], entry["queue"], entry["index"]) =
                (pass.gpu.index.into(), pass.queue.id.into(), index.into());
            entry["signal"] = Signal::record(&pass.gpu.space(), packet.completion_signal());
            body.inspect(|body| launch::record(pass, body, &mut entry));
            commands
                .iter()
                .for_each(|commands| entry["commands"] = commands.words.clone().into());
            entry
        });
        if let Some(commands) = commands {
            let (acquires, schedule) = (packet.acquires_system(), self.schedule.fork());
            let indirect = IndirectBuffer {
                packet,
                started,
                processor: Processor::for_packet(index, commands, acquires, schedule),
            };
            self.indirect = Some(indirect);
            return (self.run_indirect_buffer(pass, slots, firmware)).map(|_| true);
        }
        if body.is_some_and(|body| body.private_bytes > 0) {
            firmware.note_scratch_use(pass, index)?;
            if firmware.uses_scratch_once() {
                self.stall = Stall::UsingScratchOnce;
            }
        }
        match body.filter(|_| execute) {
            Some(body) => {
                let hazards = match pass.machine.config.fast {
                    true => None,
                    false => Hazards::new(&pass.gpu.space(), packet.acquires(), packet.releases()),
                };
                let launch = Launch::start(
                    pass,
                    firmware,
                    index,
                    body,
                    early.arguments,
                    hazards,
                    self.schedule.fork(),
                )?;
                self.running.push(Running {
                    index,
                    packet,
                    started,
                    launch,
                });
            }
            None => self.complete(pass, slots, firmware, &packet, started)?,
        }
        Ok(true)
    }

    /// Runs a PM4 packet's commands until one has to wait. Returns whether anything moved.
    fn run_indirect_buffer(
        &mut self,
        pass: &Pass,
        slots: &Slots,
        firmware: &Firmware,
    ) -> Result<bool, QueueFailure> {
        let Some(indirect) = &mut self.indirect else {
            return Ok(false);
        };
        let envelope = Envelope {
            firmware,
            is_drained: self.running.is_empty(),
        };
        let moved = indirect.processor.run(pass, Some(envelope))?;
        match self.indirect.take_if(|it| it.processor.is_done()) {
            Some(done) => {
                (self.complete(pass, slots, firmware, &done.packet, done.started)).map(|()| true)
            }
            None => Ok(moved),
        }
    }

    /// If the queue has too little scratch for a dispatch, asks the host for more.
    fn has_scratch(
        &mut self,
        pass: &Pass,
        slots: &Slots,
        firmware: &Firmware,
        packet: &DispatchPacket,
    ) -> Result<bool, QueueFailure> {
        if packet.private_bytes == 0 {
            return Ok(true);
        }
        let chip = pass.gpu.chip;
        // With `no-execute`, the kernel that uploads the descriptor has not run, so the descriptor is not
        // read.
        let lanes = if pass.gpu.executes {
            Descriptor::read(&pass.gpu.space(), packet.kernel_object)?.lanes(chip)
        } else {
            chip.lanes
        };
        if firmware.has_scratch_for(self.fetcher.head(), packet.private_bytes, lanes) {
            firmware.check_scratch(pass)?;
            return Ok(!self
                .running
                .iter()
                .any(|running| running.launch.uses_scratch));
        }
        if !self.running.is_empty() {
            return Ok(false);
        }
        if firmware.inactive_signal() == 0 {
            let edited = firmware.first_difference(&Firmware::peek(pass)?).is_some();
            return Err(QueueFailure::Hang(format!(
                "a dispatch needs {} bytes of scratch for each lane, more than the queue has, and there is no inactive signal{}",
                packet.private_bytes,
                if edited {
                    "; amd_queue_t was edited while the firmware held its copy"
                } else {
                    ""
                },
            )));
        }
        // The host finds the packet by the read index.
        self.fetcher.free_up_to(slots, self.fetcher.head());
        let need = if lanes == 32 {
            NEED_WAVE32_SCRATCH
        } else {
            NEED_WAVE64_SCRATCH
        };
        let again = pass.machine.config.quirks.repeated_scratch.then_some(need);
        self.stall = Stall::AwaitingScratch { again };
        set_inactive_signal(pass, firmware, need)?;
        Ok(false)
    }

    fn continue_stall(&mut self, pass: &Pass, firmware: &Firmware) -> Result<bool, QueueFailure> {
        let answered = match self.stall {
            Stall::UsingScratchOnce if self.running.is_empty() => {
                self.stall = Stall::AwaitingReclaim;
                return set_inactive_signal(pass, firmware, RECLAIM_SCRATCH).map(|()| true);
            }
            Stall::None | Stall::UsingScratchOnce => false,
            Stall::AwaitingScratch { .. } | Stall::AwaitingIdleAnswer => {
                Signal::at(&pass.gpu.space(), firmware.inactive_signal())?.value() == 0
            }
            Stall::AwaitingReclaim => !Firmware::peek(pass)?.uses_scratch_once(),
        };
        if answered && let Stall::AwaitingScratch { again: Some(need) } = self.stall {
            self.stall = Stall::AwaitingScratch { again: None };
            set_inactive_signal(pass, firmware, need)?;
        } else if answered {
            (self.stall, self.firmware) = (Stall::None, None);
        }
        Ok(answered)
    }

    fn complete(
        &mut self,
        pass: &Pass,
        slots: &Slots,
        firmware: &Firmware,
        packet: &Packet,
        started: u64,
    ) -> Result<(), QueueFailure> {
        let machine = pass.machine;
        if pass.gpu.executes && packet.releases_system() {
            release_to_system(pass);
        }
        if pass.gpu.executes {
            if packet.releases() {
                pass.gpu.space().l1.release();
            }
            pass.gpu.update_shadow();
        }
        let handle = packet.completion_signal();
        if handle == 0 {
            return Ok(());
        }
        self.free_slots(slots, false);
        let space = pass.gpu.space();
        let signal = Signal::at(&space, handle)?;
        if !signal.is_user_signal() {
            pass.report(&format!(
                "the completion signal at {handle:#x} is not of the user kind"
            ));
        }
        if self.schedule.injects_delay() {
            signal.notify_spuriously(machine, &space)?;
            std::thread::yield_now();
        }
        if firmware.is_profiling() {
            signal.stamp(started, pass.gpu.ticks());
        }
        signal.complete(machine, &space)
    }
}

/// HSA promises only the write-back, and Linux's own fence on gfx10 asks for no more. ROCm leaves
/// out the system-scope acquire that follows a system-scope release, so L2 is also invalidated unless
/// `strict-flush` is set.
fn release_to_system(pass: &Pass) {
    if pass.machine.config.strict_flush {
        pass.gpu.space().write_back();
    } else {
        pass.gpu.space_mut().evict(..);
    }
}

/// Lets a packet see what was written before it, as far as its fence says.
fn acquire(pass: &Pass, index: u64, packet: &Packet, dispatch: Option<&DispatchPacket>) {
    let (gpu, strict) = (pass.gpu, pass.machine.config.strict_flush);
    if packet.acquires() {
        gpu.space().l1.acquire();
    }
    if packet.acquires_system() {
        if !strict {
            gpu.hdp.flush();
        }
        gpu.space_mut().invalidate();
    } else if strict && dispatch.is_some() && gpu.chip.major() >= 12 {
        pass.report(&format!(
            "packet {index} has no system-scope acquire, so on gfx12 its kernel may miss the host's writes"
        ));
    }
    if let Some(dispatch) = dispatch.filter(|_| gpu.chip.is_gfx9_4()) {
        (gpu.space().buffer_at(dispatch.kernarg)).inspect(|buffer| buffer.note_read_back());
    }
}

fn set_inactive_signal(pass: &Pass, firmware: &Firmware, value: u64) -> Result<(), QueueFailure> {
    let space = pass.gpu.space();
    Signal::at(&space, firmware.inactive_signal())?.set(pass.machine, &space, value)
}

fn count(pass: &Pass, packet: &Packet, kind: Kind) {
    let counters = &pass.machine.counters;
    counters.packets.add_single_writer(1);
    match kind {
        Kind::Dispatch => counters.dispatches.add_single_writer(1),
        Kind::BarrierAnd | Kind::BarrierOr | Kind::BarrierValue => {
            counters.barriers.add_single_writer(1)
        }
        Kind::Pm4 => {}
    }
    counters
        .signals
        .add_single_writer((packet.completion_signal() != 0).into());
    counters.system_fences.add_single_writer(
        u64::from(packet.acquires_system()) + u64::from(packet.releases_system()),
    );
}

fn dependencies_met(pass: &Pass, packet: &Packet, kind: Kind) -> Result<bool, QueueFailure> {
    let value = |handle| Ok::<_, QueueFailure>(Signal::at(&pass.gpu.space(), handle)?.value());
    match kind {
        Kind::BarrierAnd | Kind::BarrierOr => {
            let (mut any, mut all) = (false, true);
            for handle in (1..=5)
                .map(|field| packet.field(8 * field))
                .filter(|&handle| handle != 0)
            {
                let done = value(handle)? == 0;
                (any, all) = (any || done, all && done);
            }
            Ok(if kind == Kind::BarrierAnd { all } else { any })
        }
        Kind::BarrierValue if packet.field(8) != 0 => {
            let masked = (value(packet.field(8))? & packet.field(24)).cast_signed();
            let reference = packet.field(16).cast_signed();
            match packet.0[8] {
                0 => Ok(masked == reference),
                1 => Ok(masked != reference),
                2 => Ok(masked < reference),
                3 => Ok(masked >= reference),
                other => Err(QueueFailure::Error(
                    QueueError::VendorPacket,
                    format!("a barrier-value packet has condition {other}"),
                )),
            }
        }
        _ => Ok(true),
    }
}
