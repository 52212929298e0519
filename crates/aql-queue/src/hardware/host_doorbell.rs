//! The signal by which running kernels call the host.

use std::sync::Arc;
use std::time::Duration;

use kfd_ioctl::{Event, Gpu};

use super::Context;
use super::signal_memory::{SignalMemory, SignalSlabs};
use crate::{Fault, Result};

/// Bounds the cost of a lost interrupt.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

/// A signal that kernels ring, and on which one thread sleeps.
pub struct HostDoorbell {
    signal: SignalMemory,
    event: Event,
    gpu_id: u32,
    context: Arc<Context>,
}

impl HostDoorbell {
    /// One for the kernels of `gpu`.
    pub fn new(context: &Arc<Context>, gpu: &Arc<Gpu>) -> Result<Self> {
        context.check()?;
        let event = context.new_signal_event()?;
        Ok(Self {
            signal: SignalSlabs::new(gpu, &[], &event).take()?,
            event,
            gpu_id: gpu.node().gpu_id,
            context: context.clone(),
        })
    }

    /// The name by which kernels refer to it.
    pub fn handle(&self) -> u64 {
        self.signal.address()
    }

    /// Sleeps until it is rung, unless it was since the last sleep. It may return early.
    pub fn sleep(&self) -> Result<()> {
        Event::wait_any([&self.event], LONGEST_SLEEP)?;
        Ok(())
    }

    /// Rings it from the host.
    pub fn ring(&self) -> Result<()> {
        Ok(self.event.set()?)
    }

    /// Fails the context, because `what` will never be answered and so its kernel never end.
    pub fn give_up(&self, what: &'static str) {
        let gpu_id = self.gpu_id;
        self.context.fail(Fault::Queue { gpu_id, what });
    }

    /// Whether this process is a fork of the one that made it.
    pub fn is_forked(&self) -> bool {
        self.context.is_forked()
    }
}
