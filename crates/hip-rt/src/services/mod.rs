//! What running kernels need from the host: a trap handler, `printf` and `malloc`.
//!
//! AMD's device library makes its requests through a [`hostcall`] buffer, and waits for the answers
//! of the device's [`server`] thread.
//!
//! A kernel's metadata says which services it needs, though an unoptimised kernel lists them all. Nothing is
//! set up before it is needed, and later launches then allocate nothing:
//!
//! | First launch that lists | Cost |
//! |---|---|
//! | Hostcalls, on a device | The server's thread |
//! | Hostcalls, on a hardware queue | 4 KiB of pinned memory for each wave that the GPU can hold, which is 13 MiB with 104 compute units |
//! | The heap, on a device | 128 KiB of device memory |
//!
//! Any other hostcall, such as a host function's or the address sanitiser's, fails the device.

mod buffered_printf;
mod console;
mod format;
mod hostcall;
mod malloc;
mod messages;
mod pace;
mod server;
mod trap;

use std::sync::{Arc, OnceLock};

use aql_queue::Queue;

use crate::base::{Agent, Mutex, Result, rank};
use crate::memory::Allocator;
use buffered_printf::BufferedPrintf;
use server::Server;

/// One device's services. Each starts at its first use.
pub(crate) struct Services {
    has_trap_handler: Mutex<bool, { rank::DEVICE_SETUP }>,
    /// `None` if kernels cannot reach a server.
    server: OnceLock<Option<Server>>,
    starting: Mutex<(), { rank::HOSTCALL }>,
    buffered: BufferedPrintf,
    allocator: Arc<Allocator>,
    agent: Agent,
}

impl Services {
    pub(crate) fn new(agent: &Agent, allocator: &Arc<Allocator>) -> Self {
        Self {
            has_trap_handler: Mutex::default(),
            server: OnceLock::new(),
            starting: Mutex::default(),
            buffered: BufferedPrintf::default(),
            allocator: allocator.clone(),
            agent: agent.clone(),
        }
    }

    /// Drops what stopped waves were asking for. No wave may be left.
    pub(crate) fn forget_requests(&self) {
        if let Some(Some(server)) = self.server.get() {
            server.forget_requests();
        }
    }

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
        match self.server.get()? {
            Some(server) => server.buffer_of(queue),
            None => Some(0),
        }
    }

    #[cold]
    fn create_hostcall_buffer(&self, queue: &Queue) -> Result<u64> {
        let gpu = &self.agent.gpu;
        let _one_at_a_time = self.starting.lock();
        if self.server.get().is_none() {
            // Without atomics a request would spin for ever. Unoptimised kernels list the buffer
            // without using it, so they are not refused: one that does use it faults at address 0.
            let start = || Server::start(&self.agent.context, gpu);
            let has_atomics = gpu.node().read_has_host_atomics(gpu.kfd().driver());
            let server = has_atomics.then(start).transpose()?;
            self.server.get_or_init(|| server);
        }
        match (self.known_hostcall_buffer(queue), self.server.get()) {
            (None, Some(Some(server))) => server.add_buffer(queue),
            (address, _) => Ok(address.unwrap_or(0)),
        }
    }
}

#[cfg(fuzzing)]
pub use buffered_printf::fuzz_printf;
