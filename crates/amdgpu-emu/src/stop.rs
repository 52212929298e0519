//! Why a work-group stopped running.

use crate::Fault;

/// Why [`WorkGroup::run`](crate::WorkGroup::run) returned.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    /// Every wave has ended.
    Finished,
    /// The budget is spent. Run the group again.
    Yielded,
    /// Every wave that can run has just slept (`s_sleep`), so the group is probably waiting for
    /// someone else. Let others run, then run it again.
    Sleeping,
    /// No wave can run: each is halted, or waits at a barrier for one that is.
    Halted,
    /// One wave needs the caller's attention.
    Event(Event),
}

/// Something that one instruction of one wave did.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{kind}, in wave {wave} at pc {pc:#x}")]
pub struct Event {
    /// The wave's index in its group.
    pub wave: usize,
    /// The instruction's address.
    pub pc: u64,
    /// What happened.
    pub kind: EventKind,
}

/// What an instruction did.
///
/// After a fault, a violation or an illegal instruction the wave stays where it is, so running it
/// again repeats the event. After the others it stands at the next instruction.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EventKind {
    /// `s_trap`. Call [`Wave::enter_trap_handler`](crate::Wave::enter_trap_handler), or run on to
    /// step over it.
    #[error("s_trap {id}")]
    Trap {
        /// The trap's number: 2 is abort, 3 a debug trap.
        id: u8,
    },
    /// `s_sendmsg`, other than the doorbell query, which the wave answers itself.
    #[error("s_sendmsg {message} with m0 = {m0:#x}")]
    Message {
        /// The instruction's immediate: 1 is an interrupt.
        message: u16,
        /// The payload.
        m0: u32,
    },
    /// [`Memory`](crate::Memory) refused an access.
    #[error("{fault}")]
    MemoryFault {
        /// The refusal.
        fault: Fault,
        /// The first lane that touches the address, for a vector access.
        lane: Option<u8>,
    },
    /// An access that the compute unit itself refuses: a misaligned atomic, or a flat address
    /// past the group's LDS. Hardware raises [`TrapCause::MemoryViolation`](crate::TrapCause).
    #[error("memory violation at {address:#x}")]
    MemoryViolation {
        /// The address.
        address: u64,
    },
    /// Arithmetic exceptions that the wave has enabled.
    #[error("arithmetic exceptions {flags:#04x}")]
    Arithmetic {
        /// In the order of MODE's enable bits.
        flags: u8,
        /// The first lane that raised one.
        lane: u8,
    },
    /// A wave's first store past [the end of its stack](crate::Wave::set_stack_end).
    /// Hardware does not notice.
    #[error("a store overruns the stack into another wave's; raise the stack size")]
    StackOverrun {
        /// The first lane that made one.
        lane: u8,
    },
    /// Bytes that are no instruction, or one that cannot be executed.
    #[error("cannot execute {instruction}: {reason}")]
    IllegalInstruction {
        /// Its text if it has a name, else its encoding in hexadecimal.
        instruction: String,
        /// Why not.
        reason: &'static str,
    },
}

impl EventKind {
    /// The lane that caused it, where one can be told.
    pub fn lane(&self) -> Option<u8> {
        match *self {
            Self::MemoryFault { lane, .. } => lane,
            Self::Arithmetic { lane, .. } | Self::StackOverrun { lane, .. } => Some(lane),
            _ => None,
        }
    }
}
