//! The bytes of an IPC handle.

use crate::base::{Error, Result, error};

/// Names memory or an event for another process of the same user, on the same machine and in the
/// same network namespace. It holds nothing open, and dies with what it names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[doc(alias("hipIpcMemHandle_t", "hipIpcEventHandle_t"))]
pub struct IpcHandle(pub [u8; 64]);

/// What a handle's first bytes say that it names.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Subject {
    Memory,
    Event,
}

impl Subject {
    fn not_a_handle(self) -> Error {
        let subject = format!("{self:?}").to_lowercase();
        error!(
            InvalidValue,
            "the bytes are no {subject} handle of this version of barehip"
        )
    }

    fn magic(self) -> u128 {
        u128::from_le_bytes(match self {
            Self::Memory => *b"barehip memory 1",
            Self::Event => *b"barehip event  1",
        })
    }
}

/// A server's random name, and the number of one of its offers.
#[derive(Clone, Copy)]
pub(crate) struct Ticket {
    pub(super) server: u128,
    pub(super) key: u64,
}

impl Ticket {
    pub(crate) fn to_handle(self, subject: Subject) -> IpcHandle {
        IpcHandle(bytemuck::cast([
            subject.magic(),
            self.server,
            self.key.into(),
            0,
        ]))
    }

    /// The half-sized form, in which each subject's magic is folded into one word.
    pub(crate) fn to_short(self, subject: Subject) -> [u8; 32] {
        let [low, high]: [u64; 2] = bytemuck::cast(subject.magic());
        bytemuck::cast([
            u128::from(low ^ high) | u128::from(self.key) << 64,
            self.server,
        ])
    }

    pub(crate) fn from_short(bytes: &[u8; 32], subject: Subject) -> Result<Self> {
        let [first, server]: [u128; 2] = bytemuck::cast(*bytes);
        let key = (first >> 64) as u64;
        let ticket = Self { server, key };
        (ticket.to_short(subject) == *bytes)
            .then_some(ticket)
            .ok_or_else(|| subject.not_a_handle())
    }

    pub(crate) fn from_handle(handle: &IpcHandle, subject: Subject) -> Result<Self> {
        let [magic, server, key, _]: [u128; 4] = bytemuck::cast(handle.0);
        let key = key as u64;
        (magic == subject.magic())
            .then_some(Self { server, key })
            .ok_or_else(|| subject.not_a_handle())
    }
}
