//! The transport for memory and events that several processes share.
//!
//! A handle is plain bytes, which a program passes on as it likes. It names a Unix socket of the
//! process that made it, and one export there. Whoever opens it connects and gets a file descriptor:
//! a dma-buf for memory, or a page of shared memory for an event. Both ends check that the other
//! runs as the same user.
//!
//! The opener maps only the allocation's pages, but the descriptor that it gets is the whole block's. So this
//! guards against mistakes, and not against malice.
//!
//! | When this ends | The other processes see |
//! |---|---|
//! | The maker of memory | What is open stays usable, and opening it anew fails |
//! | An opener | Nothing. Memory that was freed under it is reused. |
//! | The recorder of an event, or its GPU, before the record is reached | The event's queries and waits fail until its next record. Streams that wait for it go on within 100 ms, and the next wait or query for each fails once. |

mod client;
mod event;
mod handle;
mod memfd;
mod server;
mod socket;

use std::sync::{Arc, OnceLock};

use client::Connections;
use event::{PendingRecords, Watch};
pub(crate) use event::{Process, Progress, SLOTS, SharedPage, abandoned};
pub use handle::IpcHandle;
pub(crate) use handle::{Subject, Ticket};
pub(crate) use memfd::shared_file;
use server::Server;

/// A runtime's server and connections. Neither exists until it is needed.
#[derive(Default)]
pub(crate) struct Sharing {
    server: OnceLock<Server>,
    pub(crate) connections: Connections,
    pub(crate) watch: Arc<Watch>,
    pub(crate) pending_records: PendingRecords,
}

impl Sharing {
    pub(crate) fn is_maker_of(&self, handle: &IpcHandle) -> bool {
        let [_, name, ..]: [u128; 4] = bytemuck::cast(handle.0);
        (self.server.get()).is_some_and(|server| server.name() == name)
    }
}
