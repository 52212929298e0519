//! Memory and events that several processes share.
//!
//! A handle is plain bytes, which a program passes on as it likes. It names a Unix socket of the
//! process that made it, and one thing that is on offer there. Whoever opens it connects and gets a
//! file descriptor: a dma-buf for memory, or a page of shared memory for an event. Both ends check
//! that the other runs as the same user.

mod client;
mod event;
mod memory;
mod pool;
mod server;
mod socket;

use std::sync::{Arc, OnceLock};

pub use event::SharedEvent;

use crate::error::error;
use crate::{Result, Runtime};

/// Names memory or an event for another process of the same user, on the same machine and in the
/// same network namespace. It holds nothing open, and dies with what it names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct IpcHandle(pub [u8; 64]);

/// What a handle's first bytes say that it names.
#[derive(Clone, Copy, Debug)]
enum Subject {
    Memory,
    Event,
}

impl Subject {
    fn mark(self) -> u128 {
        u128::from_le_bytes(match self {
            Self::Memory => *b"barehip memory 1",
            Self::Event => *b"barehip event  1",
        })
    }
}

/// A server's random name, and the number of one of its offers.
#[derive(Clone, Copy)]
struct Ticket {
    server: u128,
    key: u64,
}

impl Ticket {
    fn to_handle(self, subject: Subject) -> IpcHandle {
        IpcHandle(bytemuck::cast([
            subject.mark(),
            self.server,
            self.key.into(),
            0,
        ]))
    }

    fn from_handle(handle: &IpcHandle, subject: Subject) -> Result<Self> {
        let [mark, server, key, _]: [u128; 4] = bytemuck::cast(handle.0);
        let key = key as u64;
        (mark == subject.mark())
            .then_some(Self { server, key })
            .ok_or_else(|| {
                let subject = format!("{subject:?}").to_lowercase();
                error!(
                    InvalidValue,
                    "the bytes are no {subject} handle of this version of barehip"
                )
            })
    }
}

/// A runtime's two ends. Neither exists until it is needed.
#[derive(Default)]
pub(crate) struct Sharing {
    server: OnceLock<server::Server>,
    connections: client::Connections,
    watch: Arc<event::Watch>,
    owed: event::Owed,
}

impl Sharing {
    /// Ends every process's waits for this runtime's unfinished records. Its queues are stopped.
    pub(crate) fn abandon_records(&mut self) {
        self.owed.abandon();
    }
}

impl Runtime {
    /// Whether this runtime made `handle`.
    #[doc(hidden)]
    pub fn is_maker_of(&self, handle: &IpcHandle) -> bool {
        let [_, name, ..]: [u128; 4] = bytemuck::cast(handle.0);
        (self.0.memory.sharing.server.get()).is_some_and(|server| server.name() == name)
    }
}
