//! What running kernels need from the host: a trap handler, `printf` and `malloc`.
//!
//! AMD's device library makes its requests through a [`hostcall`] buffer, and waits for the answers
//! of the device's [`server`] thread.

mod buffered;
mod console;
mod format;
mod hostcall;
mod malloc;
mod messages;
mod server;
mod trap;

use std::sync::OnceLock;

use aql_queue::Queue;
use parking_lot::Mutex;

use crate::{Device, Result};
use server::Server;

/// What the device library's allocator takes for its own records. All zeros is an empty heap.
const HEAP_RECORDS_SIZE: u64 = 128 << 10;

/// One device's services. Each starts at its first use.
#[derive(Default)]
pub(crate) struct Services {
    has_trap_handler: Mutex<bool>,
    /// `None` if kernels cannot reach a server.
    server: OnceLock<Option<Server>>,
    starting: Mutex<()>,
    heap_records: OnceLock<u64>,
    buffered: buffered::BufferedPrintf,
}

impl Services {
    /// Drops what stopped waves were asking for. No wave may be left.
    pub(crate) fn forget_requests(&self) {
        if let Some(Some(server)) = self.server.get() {
            server.forget_requests();
        }
    }
}

impl Device {
    /// The address of the hostcall buffer for kernels on `queue`. It is out of line, so that the
    /// launch path of other kernels does not grow.
    #[inline(never)]
    pub(crate) fn hostcall_buffer(&self, queue: &Queue) -> Result<u64> {
        match self.known_hostcall_buffer(queue) {
            Some(address) => Ok(address),
            None => self.create_hostcall_buffer(queue),
        }
    }

    #[inline]
    fn known_hostcall_buffer(&self, queue: &Queue) -> Option<u64> {
        match self.state.services.server.get()? {
            Some(server) => server.buffer_of(queue),
            None => Some(0),
        }
    }

    #[cold]
    fn create_hostcall_buffer(&self, queue: &Queue) -> Result<u64> {
        let (services, gpu) = (&self.state.services, &self.state.gpu);
        let _one_at_a_time = services.starting.lock();
        if services.server.get().is_none() {
            // Without atomics a request would spin for ever. Unoptimised kernels list the buffer
            // without using it, so they are not refused: one that does use it faults at address 0.
            let start = || Server::start(&self.runtime.0.context, gpu);
            let server = self.has_host_atomics().then(start).transpose()?;
            services.server.get_or_init(|| server);
        }
        match (self.known_hostcall_buffer(queue), services.server.get()) {
            (None, Some(Some(server))) => server.add_buffer(queue),
            (address, _) => Ok(address.unwrap_or(0)),
        }
    }

    /// The address of the records that device `malloc` keeps, for all modules of the device.
    pub(crate) fn heap_records(&self) -> Result<u64> {
        let records = &self.state.services.heap_records;
        if let Some(&address) = records.get() {
            return Ok(address);
        }
        let segment = self.zeroed_segment(HEAP_RECORDS_SIZE)?;
        // Of two threads that get here, the loser's memory is freed.
        Ok(*records.get_or_init(|| segment.keep()))
    }
}

#[cfg(fuzzing)]
pub use buffered::fuzz_printf;
