//! What the hardware and the driver's first-level trap handler do for a wave, and the report of it.

use std::sync::atomic::Ordering::SeqCst;

use amdgpu_emu::{Event, EventKind, Fault, Stop, TrapCause, TrapHandler, Wave, disassemble};

use super::{Dispatch, Resident};
use crate::engine::bus::Bus;
use crate::engine::image::{Image, bytes_at};
use crate::engine::port::{Halt, QueueError};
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

/// An event, and where it happened.
pub(super) struct Scene<'a> {
    pub machine: &'a Machine,
    pub space: &'a AddressSpace,
    pub resident: &'a mut Resident,
    pub event: &'a Event,
}

impl Scene<'_> {
    fn wave(&mut self) -> &mut Wave {
        &mut self.resident.group.waves_mut()[self.event.wave]
    }

    fn is_trapped(&self) -> bool {
        self.resident.trapped & 1 << self.event.wave != 0
    }
}

impl Dispatch {
    pub(super) fn attend(&self, mut scene: Scene, bus: &mut Bus) {
        let (machine, trapped) = (scene.machine, scene.is_trapped());
        // The workaround is the debugger's, which Linux 6.1 does not have.
        let privileged =
            machine.gpus[self.port.gpu].chip.has_privileged_waves() && !machine.config.linux_6_1;
        let cause = match scene.event.kind {
            EventKind::Message { message, m0 } => {
                if message & 0xf == INTERRUPT_MESSAGE {
                    self.interrupt(&scene, m0, trapped || privileged);
                }
                return;
            }
            EventKind::MemoryFault { fault, .. } => return self.page_fault(scene, bus, fault),
            EventKind::StackOverrun { .. } => return self.report_event("", &scene),
            // LLVM knows this as the bug that makes `s_trap 2` a no-op.
            EventKind::Trap { id: ABORT_TRAP } if privileged && !trapped => return,
            EventKind::Trap { id } => TrapCause::Trap(id),
            EventKind::MemoryViolation { .. } => TrapCause::MemoryViolation,
            EventKind::IllegalInstruction { .. } => TrapCause::IllegalInstruction,
            EventKind::Arithmetic { .. } => TrapCause::Arithmetic,
        };
        let fatal = cause != TrapCause::Trap(DEBUG_TRAP);
        match (self.handler(&scene), cause) {
            (Some(handler), _) => {
                if fatal {
                    scene.resident.trapped |= 1 << scene.event.wave;
                    self.report_event("", &scene);
                }
                scene.wave().enter_trap_handler(handler, cause);
            }
            (None, TrapCause::Trap(_)) if !fatal => {}
            (None, TrapCause::Trap(_)) => {
                self.report_event("with no trap handler, this is stepped over: ", &scene);
            }
            // It may be a gap in the emulator, so it must not pass for a kernel that hangs.
            (None, TrapCause::IllegalInstruction) => {
                let what = format!("{}, {}", scene.event.kind, self.locate(&scene));
                let halt = Halt::Error(QueueError::IllegalInstruction, what);
                self.port.halt(machine, scene.space, halt, "");
            }
            (None, _) => {
                self.report_event("with no trap handler, this halts the wave: ", &scene);
                scene.wave().halt();
            }
        }
    }

    fn handler(&self, scene: &Scene) -> Option<TrapHandler> {
        lock(&scene.machine.gpus[self.port.gpu].trap_handler).filter(|_| !scene.is_trapped())
    }

    /// The wave traps, and the driver gets an interrupt. They race on hardware; here the handler
    /// wins, so that its runtime hears of the fault before it can know the address.
    fn page_fault(&self, mut scene: Scene, bus: &mut Bus, fault: Fault) {
        let (machine, space, culprit) = (scene.machine, scene.space, self.locate(&scene));
        if let Some(handler) = self.handler(&scene) {
            let others = scene.resident.group.waves_mut().iter_mut().enumerate();
            (others.filter(|(index, _)| *index != scene.event.wave)).for_each(|(_, it)| it.halt());
            (scene.wave()).enter_trap_handler(handler, TrapCause::PageFault);
            scene.resident.trapped = u32::MAX;
            let (resident, code) = (scene.resident, &machine.gpus[self.port.gpu].code.decoded);
            for _ in 0..HANDLER_TURNS {
                match resident.group.run(code, bus, HANDLER_BUDGET) {
                    Stop::Event(
                        ref event @ Event {
                            kind: EventKind::Message { .. },
                            ..
                        },
                    ) => {
                        self.attend(
                            Scene {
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
        self.port.halt(machine, space, fault.into(), &culprit);
    }

    /// From a privileged wave, the payload holds a doorbell and exception bits (`kfd_int_process_v9.c`).
    fn interrupt(&self, scene: &Scene, payload: u32, privileged: bool) {
        let (machine, exceptions) = (scene.machine, u64::from(payload >> 10 & 0x3f));
        if privileged
            && exceptions != 0
            && payload & 0x3ff == self.port.doorbell
            && machine.runtime_enabled.load(SeqCst)
        {
            if !scene.is_trapped() {
                self.report_event("a wave aborted: ", scene);
            }
            self.port.send_exceptions(machine, exceptions);
        } else {
            machine.interrupt(payload & 0xff_ffff);
        }
    }

    fn report_event(&self, preface: &str, scene: &Scene) {
        let is_overrun = matches!(scene.event.kind, EventKind::StackOverrun { .. });
        let reported = &self.reported_events[usize::from(is_overrun)];
        // Other threads wait, so that none of their waves ends the process before the line is out.
        reported.call_once(|| {
            let message = format!("{preface}{}, {}", scene.event.kind, self.locate(scene));
            self.port.report(scene.machine, &message);
        });
    }

    /// The work-item, kernel, instruction and source line, as far as each can be found.
    fn locate(&self, scene: &Scene) -> String {
        let Scene {
            machine,
            space,
            resident,
            event,
        } = scene;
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

        let arch = machine.gpus[self.port.gpu].chip.arch();
        let instruction = bytes_at(space, event.pc, LONGEST_INSTRUCTION)
            .and_then(|code| disassemble(arch?, self.kernel.lanes, &code).ok());
        if let Some(instruction) = instruction {
            text += &format!(": `{}`", instruction.text);
        }
        let lines = Image::holding(space, self.kernel.descriptor_address()).and_then(|image| {
            let offset = event.pc.checked_sub(image.base)?;
            source::lines(machine.r_debug.load(SeqCst), image.base, offset)
        });
        text + &lines
            .map(|lines| format!(", from {lines}"))
            .unwrap_or_default()
    }

    pub(super) fn describe(&self, space: &AddressSpace, resident: &Resident) -> String {
        let (group, descriptor) = (resident.id, self.kernel.descriptor_address());
        match Image::holding(space, descriptor).and_then(|image| image.kernel_name(descriptor)) {
            Some(name) => format!("work-group {group:?} of kernel {name:?}"),
            None => format!(
                "work-group {group:?} of the kernel whose code starts at {:#x}",
                self.kernel.entry
            ),
        }
    }
}
