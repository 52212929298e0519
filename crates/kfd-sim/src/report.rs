//! What the model tells its user: counts, and the rules that were broken.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::host::{self, lock};

const MAX_DIAGNOSTICS: usize = 100;

macro_rules! counters {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// How much the model has been asked to do. A packet is counted before its signal is set.
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct Counters { $($(#[$doc])* pub $name: u64,)* }

        #[derive(Default)]
        pub(crate) struct AtomicCounters { $(pub $name: Count,)* }

        impl AtomicCounters {
            pub(crate) fn read(&self) -> Counters {
                Counters { $($name: self.$name.0.load(Relaxed),)* }
            }
        }
    };
}

counters! {
    /// Calls of `ioctl`, refused ones included.
    ioctls,
    /// AQL packets of every kind.
    packets,
    /// Kernel dispatches, by AQL and by PM4.
    dispatches,
    /// Those by PM4.
    pm4_dispatches,
    /// PM4 commands of every kind, which AMD also calls packets.
    pm4_commands,
    /// The words of those.
    pm4_words,
    /// Those that wait: for the dispatches before them, or for a value in memory.
    pm4_waits,
    /// Those that invalidate or write back a cache.
    pm4_cache_actions,
    /// Instructions that waves have executed, each counted once for all its lanes.
    wave_instructions,
    /// Barrier packets.
    barriers,
    /// Completion signals that AQL packets carried.
    signals,
    /// Acquire and release fences of system scope in AQL packets.
    system_fences,
    /// Interrupts that the GPUs raised.
    interrupts,
    /// Copy-engine packets, padding aside.
    sdma_packets,
    /// Queues ever created.
    queues_created,
    /// Queues that exist now.
    live_queues,
    /// Buffers that exist now.
    live_buffers,
    /// Events that exist now.
    live_events,
    /// Bytes of device memory in buffers that exist now.
    live_vram_bytes,
}

/// Relaxed, since a reader who needs an exact figure has synchronised through a signal.
#[derive(Default)]
pub(crate) struct Count(AtomicU64);

impl Count {
    pub(crate) fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    pub(crate) fn subtract(&self, amount: u64) {
        self.0.fetch_sub(amount, Relaxed);
    }

    /// A cheaper `add`, for a count that only the command processor's thread changes.
    pub(crate) fn add_single_writer(&self, amount: u64) {
        self.0.store(self.0.load(Relaxed) + amount, Relaxed);
    }
}

#[derive(Default)]
pub(crate) struct Diagnostics(Mutex<Vec<String>>);

impl Diagnostics {
    pub(crate) fn add(&self, message: String) {
        let mut all = lock(&self.0);
        if all.len() < MAX_DIAGNOSTICS {
            host::write_stderr(&format!("kfd-sim: {message}\n"));
            all.push(message);
        }
    }

    pub(crate) fn all(&self) -> Vec<String> {
        lock(&self.0).clone()
    }
}
