//! The state that a queue shares with its running dispatches, and how a failure stops the queue.

use std::mem::offset_of;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use amdgpu_emu::Fault;
use kfd_ioctl::uapi::SaveAreaHeader;

use super::signal::Signal;
use crate::driver::user;
use crate::machine::Machine;
use crate::memory::AddressSpace;

/// The driver's exception codes (`enum kfd_dbg_trap_exception_code`).
#[derive(Clone, Copy)]
pub(super) enum QueueError {
    Trap = 2,
    IllegalInstruction = 4,
    Dimensions = 16,
    LdsSize = 17,
    Code = 18,
    PacketType = 20,
    GroupSize = 21,
    Registers = 22,
    VendorPacket = 23,
}

impl QueueError {
    /// The value that reports this error through the queue's inactive signal.
    fn signal_value(self) -> u64 {
        match self {
            Self::Dimensions => 2,
            Self::LdsSize => 4,
            Self::Code => 8,
            Self::PacketType => 32,
            Self::GroupSize => 64,
            Self::Registers => 128,
            Self::VendorPacket => 256,
            Self::IllegalInstruction => 0x4000_0000,
            Self::Trap => 0x8000_0000,
        }
    }
}

/// Why a queue cannot go on.
pub(super) enum QueueFailure {
    Fault(Fault),
    /// Hardware reports this to the process.
    Error(QueueError, String),
    /// Hardware would hang or misbehave, and report nothing.
    Hang(String),
}

impl QueueFailure {
    pub(super) fn found_by_sanitizer() -> Self {
        let why = "the sanitizer found a bug; with sanitize=report, the program goes on";
        Self::Error(QueueError::Trap, why.into())
    }
}

impl From<Fault> for QueueFailure {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

pub(crate) struct QueueState {
    pub id: u32,
    pub gpu: usize,
    pub doorbell: u32,
    pub(super) save_area: u64,
    pub(super) inactive_signal: AtomicU64,
    pub(super) suspended: AtomicBool,
    pub(super) stopped: AtomicBool,
}

impl QueueState {
    pub(crate) fn report(&self, machine: &Machine, message: &str) {
        machine
            .diagnostics
            .add(format!("GPU {}, queue {}: {message}", self.gpu, self.id));
    }

    pub(super) fn may_run(&self, machine: &Machine) -> bool {
        !(self.suspended.load(SeqCst)
            || self.stopped.load(SeqCst)
            || machine.gpus[self.gpu].has_faulted())
    }

    /// Stops the queue for good. `culprit` says what it was doing, should this be a fault.
    pub(super) fn stop(
        &self,
        machine: &Machine,
        space: &AddressSpace,
        failure: QueueFailure,
        culprit: &str,
    ) {
        if self.stopped.swap(true, SeqCst) {
            return;
        }
        match failure {
            QueueFailure::Fault(fault) => {
                machine.page_fault(
                    &machine.gpus[self.gpu],
                    fault,
                    &format!("queue {}: {culprit}", self.id),
                );
            }
            QueueFailure::Hang(message) => self.report(machine, &format!("stopped: {message}")),
            QueueFailure::Error(error, message) => {
                self.report(
                    machine,
                    &format!("stopped with queue error {}: {message}", error as u32),
                );
                if machine.runtime_enabled.load(SeqCst) {
                    self.send_exceptions(machine, 1 << (error as u32 - 1));
                } else if let Ok(signal) = Signal::at(space, self.inactive_signal.load(SeqCst)) {
                    let _ = signal.set(machine, space, error.signal_value());
                }
            }
        }
    }

    /// Adds to the error word that the save area's header names. Like the driver, this goes
    /// through the process's own mappings.
    pub(super) fn send_exceptions(&self, machine: &Machine, mask: u64) {
        let field = |offset: usize| self.save_area.wrapping_add(offset as u64);
        let send = || {
            let word =
                user::read::<u64>(field(offset_of!(SaveAreaHeader, err_payload_addr)), 1)?[0];
            user::write(word, &[user::read::<u64>(word, 1)?[0] | mask])?;
            machine
                .events
                .set(user::read::<u32>(field(offset_of!(SaveAreaHeader, err_event_id)), 1)?[0])
        };
        if let Err(error) = send() {
            self.report(machine, &format!("a queue error was lost, since the save area's header gives no usable error word and event: {error}"));
        }
    }
}
