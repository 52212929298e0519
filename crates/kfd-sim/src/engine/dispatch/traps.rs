//! What the hardware and the driver's first-level trap handler do for a wave, and the report of it.

use std::sync::atomic::Ordering::SeqCst;

use amdgpu_emu::{Event, EventKind, Fault, Stop, TrapCause, TrapHandler, Wave, disassemble};

use super::{Dispatch, Resident};
use crate::engine::bus::Bus;
use crate::engine::image::{Image, bytes_at};
use crate::engine::queue_state::{QueueError, QueueFailure};
use crate::engine::source;
use crate::host::lock;
use crate::machine::Machine;
use crate::memory::AddressSpace;

const ABORT_TRAP: u8 = 2;
const DEBUG_TRAP: u8 = 3;
const INTERRUPT_MESSAGE: u16 = 1;
const LONGEST_INSTRUCTION: u64 = 20;
/// How often a handler may run on after a page fault, before the driver evicts its queue.
const HANDLER_TURNS: usize = 8;
const HANDLER_BUDGET: u64 = 1024;

/// A wave's event, with the work-group and address space in which it happened.
pub(super) struct TrapContext<'a> {
    pub machine: &'a Machine,
    pub space: &'a AddressSpace,
    pub resident: &'a mut Resident,
    pub event: &'a Event,
}

impl TrapContext<'_> {
    fn wave(&mut self) -> &mut Wave {
        &mut self.resident.group.waves_mut()[self.event.wave]
    }

    fn is_trapped(&self) -> bool {
        self.resident.trapped & 1 << self.event.wave != 0
    }
}

impl Dispatch {
    pub(super) fn handle_event(&self, mut trap: TrapContext, bus: &mut Bus) {
        let (machine, trapped) = (trap.machine, trap.is_trapped());
        if !trapped {
            self.note_stray_access(&trap);
        }
        let privileged =
            self.kernel.is_privileged && machine.gpus[self.queue.gpu].chip.has_privileged_waves();
        let cause = match trap.event.kind {
            EventKind::Message { message, m0 } => {
                if message & 0xf == INTERRUPT_MESSAGE {
                    self.interrupt(&trap, m0, trapped || privileged);
                }
                return;
            }
            EventKind::MemoryFault { fault, .. } => return self.page_fault(trap, bus, fault),
            EventKind::StackOverrun { .. } => return self.report_event("", &trap),
            // LLVM knows this as the bug that makes `s_trap 2` a no-op.
            EventKind::Trap { id: ABORT_TRAP } if privileged && !trapped => return,
            EventKind::Trap { id } => TrapCause::Trap(id),
            EventKind::MemoryViolation { .. } => TrapCause::MemoryViolation,
            EventKind::IllegalInstruction { .. } => TrapCause::IllegalInstruction,
            EventKind::Arithmetic { .. } => TrapCause::Arithmetic,
        };
        let fatal = cause != TrapCause::Trap(DEBUG_TRAP);
        match (self.handler(&trap), cause) {
            (Some(handler), _) => {
                if fatal {
                    trap.resident.trapped |= 1 << trap.event.wave;
                    self.report_event("", &trap);
                }
                trap.wave().enter_trap_handler(handler, cause);
            }
            (None, TrapCause::Trap(_)) if !fatal => {}
            (None, TrapCause::Trap(_)) => {
                self.report_event("with no trap handler, this is stepped over: ", &trap);
            }
            // The emulator may only lack the instruction, so the queue stops with an error and does not hang.
            (None, TrapCause::IllegalInstruction) => {
                let what = format!("{}, {}", trap.event.kind, self.locate(&trap));
                let failure = QueueFailure::Error(QueueError::IllegalInstruction, what);
                self.queue.stop(machine, trap.space, failure, "");
            }
            (None, _) => {
                self.report_event("with no trap handler, this halts the wave: ", &trap);
                trap.wave().halt();
            }
        }
    }

    fn handler(&self, trap: &TrapContext) -> Option<TrapHandler> {
        lock(&trap.machine.gpus[self.queue.gpu].trap_handler)
            .filter(|_| self.kernel.has_trap_handler && !trap.is_trapped())
    }

    /// The wave traps, and the driver gets an interrupt. They race on hardware; here the handler
    /// wins, so that its runtime hears of the fault before it can know the address.
    fn page_fault(&self, mut trap: TrapContext, bus: &mut Bus, fault: Fault) {
        let (machine, space, culprit) = (trap.machine, trap.space, self.locate(&trap));
        if let Some(handler) = self.handler(&trap) {
            let others = trap.resident.group.waves_mut().iter_mut().enumerate();
            (others.filter(|(index, _)| *index != trap.event.wave)).for_each(|(_, it)| it.halt());
            (trap.wave()).enter_trap_handler(handler, TrapCause::PageFault);
            trap.resident.trapped = u32::MAX;
            let (resident, code) = (trap.resident, &machine.gpus[self.queue.gpu].code.decoded);
            for _ in 0..HANDLER_TURNS {
                match resident.group.run(code, bus, HANDLER_BUDGET) {
                    Stop::Event(
                        ref event @ Event {
                            kind: EventKind::Message { .. },
                            ..
                        },
                    ) => {
                        self.handle_event(
                            TrapContext {
                                machine,
                                space,
                                resident,
                                event,
                            },
                            bus,
                        );
                    }
                    Stop::Yielded | Stop::Sleeping => {}
                    _ => break,
                }
            }
        }
        self.queue.stop(machine, space, fault.into(), &culprit);
    }

    /// From a privileged wave, the payload holds a doorbell and exception bits (`kfd_int_process_v9.c`).
    fn interrupt(&self, trap: &TrapContext, payload: u32, privileged: bool) {
        let (machine, exceptions) = (trap.machine, u64::from(payload >> 10 & 0x3f));
        if privileged
            && exceptions != 0
            && payload & 0x3ff == self.queue.doorbell
            && machine.runtime_enabled.load(SeqCst)
        {
            if !trap.is_trapped() {
                self.report_event("a wave aborted: ", trap);
            }
            self.queue.send_exceptions(machine, exceptions);
        } else if !machine.config.quirks.lost_interrupts {
            machine.interrupt(payload & 0xff_ffff);
        }
    }

    fn report_event(&self, preface: &str, trap: &TrapContext) {
        let is_overrun = matches!(trap.event.kind, EventKind::StackOverrun { .. });
        let reported = &self.reported_events[usize::from(is_overrun)];
        // Other threads wait, so that none of their waves ends the process before the line is out.
        reported.call_once(|| {
            let message = format!("{preface}{}, {}", trap.event.kind, self.locate(trap));
            self.queue.report(trap.machine, &message);
        });
    }

    /// The work-item, kernel, instruction and source line, as far as each can be found.
    fn locate(&self, trap: &TrapContext) -> String {
        let TrapContext {
            machine,
            space,
            resident,
            event,
        } = trap;
        let active = resident.group.waves()[event.wave].exec();
        let item = |lane| self.kernel.work_item(resident.id, event.wave as u32, lane);
        let who = match event.kind.lane() {
            Some(lane) => format!("work-item {:?}", item(lane.into())),
            None if active.count_ones() == 1 => {
                format!("work-item {:?}", item(active.trailing_zeros()))
            }
            None => format!(
                "the wave of work-item {:?}",
                item(active.trailing_zeros() % 64)
            ),
        };
        let mut text = format!(
            "in {who} of {}, at pc {:#x}",
            self.describe(space, resident),
            event.pc
        );

        if let Some(instruction) = self.instruction_at(machine, space, event.pc) {
            text += &format!(": `{instruction}`");
        }
        if let Some(lines) = self.source_of(machine, space, event.pc) {
            text += &format!(", from {lines}");
        }
        text
    }

    pub(super) fn instruction_at(
        &self,
        machine: &Machine,
        space: &AddressSpace,
        pc: u64,
    ) -> Option<String> {
        let arch = machine.gpus[self.queue.gpu].chip.arch;
        let code = bytes_at(space, pc, LONGEST_INSTRUCTION)?;
        Some(disassemble(arch, self.kernel.lanes, &code).ok()?.text)
    }

    pub(super) fn source_of(
        &self,
        machine: &Machine,
        space: &AddressSpace,
        pc: u64,
    ) -> Option<String> {
        let image = Image::holding(space, self.kernel.descriptor_address())?;
        let offset = pc.checked_sub(image.base)?;
        source::lines(machine.r_debug.load(SeqCst), image.base, offset)
    }

    pub(super) fn describe(&self, space: &AddressSpace, resident: &Resident) -> String {
        let group = self.kernel.grid.number_of(resident.id);
        match self.kernel.name(space) {
            Some(name) => format!("work-group {group:?} of kernel {name:?}"),
            None => format!(
                "work-group {group:?} of the kernel whose code starts at {:#x}",
                self.kernel.entry
            ),
        }
    }
}
