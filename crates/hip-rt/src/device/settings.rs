//! What a program can set on a device, and a reset restores.

use std::sync::atomic::Ordering;

use aql_queue::WaitMode;

use super::Device;
use crate::base::{Result, error};

// As in ROCm.
pub(super) const DEFAULT_HEAP_SIZE: u64 = 8 << 20;
/// What the descriptor of a queue's scratch memory can cover.
const SCRATCH_PER_XCC: u64 = 4 << 30;

/// How a program would have its threads wait.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum WaitPolicy {
    /// They spin for a moment, and then sleep.
    #[default]
    Auto,
    /// With the least delay: they keep a core busy.
    Spin,
    /// As `Spin`, but giving way to other threads.
    Yield,
    /// With the least use of the CPU: they sleep at once.
    Block,
}

impl WaitPolicy {
    /// `None` for `Auto`.
    #[inline]
    pub(crate) fn mode(self) -> Option<WaitMode> {
        match self {
            Self::Auto => None,
            Self::Spin => Some(WaitMode::Spin),
            Self::Yield => Some(WaitMode::Yield),
            Self::Block => Some(WaitMode::Block),
        }
    }
}

impl Device {
    /// Bytes of stack for each work-item of a kernel that recurses or calls through pointers.
    #[doc(alias = "hipDeviceGetLimit")]
    pub fn stack_size(&self) -> u32 {
        // Relaxed: the value stands alone.
        self.state.agent.stack_size.load(Ordering::Relaxed)
    }

    /// Sets [`stack_size`](Self::stack_size) for later launches.
    #[doc(alias = "hipDeviceSetLimit")]
    pub fn set_stack_size(&self, bytes: usize) -> Result<()> {
        let per_wave = self.gpu().chip().family.scratch.max_wave_bytes;
        let limit = per_wave / self.properties().wave_size;
        let bytes = u32::try_from(bytes)
            .ok()
            .filter(|&bytes| bytes <= limit)
            .ok_or_else(|| {
                error!(
                    InvalidValue,
                    "a stack of {bytes} bytes is over the limit of {limit}"
                )
            })?;
        // Relaxed: the value stands alone.
        self.state.agent.stack_size.store(bytes, Ordering::Relaxed);
        Ok(())
    }

    /// Bytes that kernels expect to take with `malloc`. As in ROCm it is no bound: the heap grows
    /// for as long as the device has memory.
    #[doc(alias = "hipDeviceGetLimit")]
    pub fn heap_size(&self) -> u64 {
        // Relaxed: the value stands alone.
        self.state.heap_size.load(Ordering::Relaxed)
    }

    /// Sets [`heap_size`](Self::heap_size), if the device is large enough.
    #[doc(alias = "hipDeviceSetLimit")]
    pub fn set_heap_size(&self, bytes: u64) -> Result<()> {
        let total = self.properties().total_memory;
        if bytes >= total {
            return Err(error!(
                InvalidValue,
                "a heap of {bytes} bytes does not fit in the device's {total}"
            ));
        }
        // Relaxed: the value stands alone.
        (self.state.heap_size).store(bytes, Ordering::Relaxed);
        Ok(())
    }

    /// The most scratch memory that a queue keeps between launches. A kernel that needs more borrows it
    /// for each launch, which is slower.
    #[doc(alias = "hipExtLimitScratchCurrent")]
    pub fn scratch_limit(&self) -> u64 {
        (self.state.queue_pool.kept_scratch()).min(self.max_scratch_limit())
    }

    /// The largest [`scratch_limit`](Self::scratch_limit).
    #[doc(alias = "hipExtLimitScratchMax")]
    pub fn max_scratch_limit(&self) -> u64 {
        SCRATCH_PER_XCC * u64::from(self.properties().xccs)
    }

    /// Sets [`scratch_limit`](Self::scratch_limit) for later launches. Queues keep what they have.
    #[doc(alias = "hipDeviceSetLimit")]
    pub fn set_scratch_limit(&self, bytes: u64) -> Result<()> {
        let most = self.max_scratch_limit();
        if bytes > most {
            return Err(error!(
                InvalidValue,
                "{bytes} bytes of scratch memory are over the limit of {most}"
            ));
        }
        self.state.queue_pool.set_kept_scratch(Some(bytes))
    }

    /// Sets how threads wait for it.
    #[doc(alias = "hipSetDeviceFlags")]
    pub fn set_wait_policy(&self, policy: WaitPolicy) {
        (self.state.queue_pool).set_wait_mode(policy.mode().unwrap_or_default());
    }
}
