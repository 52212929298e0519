//! What a program can set on a device, and a reset restores.

use std::sync::atomic::{AtomicU8, AtomicU64, Ordering};

use crate::error::error;
use crate::{Device, Result};

// As in ROCm.
pub(super) const DEFAULT_STACK_SIZE: u32 = 1024;
const DEFAULT_HEAP_SIZE: u64 = 8 << 20;
const STACK_ALIGNMENT: u32 = 16;

/// How a program would have its threads wait for a device.
///
/// No policy keeps a core busy through a long wait: a thread always ends up asleep.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum WaitPolicy {
    /// As the runtime sees fit.
    Auto,
    /// With the least delay.
    #[default]
    Spin,
    /// Giving way to other threads.
    Yield,
    /// With the least use of the CPU.
    Block,
}

impl WaitPolicy {
    const ALL: [Self; 4] = [Self::Auto, Self::Spin, Self::Yield, Self::Block];
}

/// The settings that launches do not read.
pub(crate) struct Settings {
    wait_policy: AtomicU8,
    heap_size: AtomicU64,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            wait_policy: AtomicU8::new(WaitPolicy::default() as u8),
            heap_size: AtomicU64::new(DEFAULT_HEAP_SIZE),
        }
    }
}

impl Device {
    /// Bytes of stack for each work-item of a kernel that recurses or calls through pointers.
    pub fn stack_size(&self) -> u32 {
        // Relaxed: the value stands alone.
        self.state.stack_size.load(Ordering::Relaxed)
    }

    /// Sets [`stack_size`](Self::stack_size) for later launches, rounded up to 16 bytes.
    pub fn set_stack_size(&self, bytes: usize) -> Result<()> {
        let per_wave = self.state.gpu.chip().family.scratch.max_wave_bytes;
        let limit = per_wave / self.properties().wave_size / STACK_ALIGNMENT * STACK_ALIGNMENT;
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
        (self.state.stack_size).store(bytes.next_multiple_of(STACK_ALIGNMENT), Ordering::Relaxed);
        Ok(())
    }

    /// Bytes that kernels expect to take with `malloc`. As in ROCm it is no bound: the heap grows
    /// for as long as the device has memory.
    pub fn heap_size(&self) -> u64 {
        // Relaxed: the value stands alone.
        self.state.settings.heap_size.load(Ordering::Relaxed)
    }

    /// Sets [`heap_size`](Self::heap_size), if the device is large enough.
    pub fn set_heap_size(&self, bytes: u64) -> Result<()> {
        let total = self.properties().total_memory;
        if bytes >= total {
            return Err(error!(
                InvalidValue,
                "a heap of {bytes} bytes does not fit in the device's {total}"
            ));
        }
        // Relaxed: the value stands alone.
        (self.state.settings.heap_size).store(bytes, Ordering::Relaxed);
        Ok(())
    }

    /// How threads wait for it.
    pub fn wait_policy(&self) -> WaitPolicy {
        // Relaxed: the value stands alone.
        WaitPolicy::ALL[usize::from(self.state.settings.wait_policy.load(Ordering::Relaxed))]
    }

    /// Sets [`wait_policy`](Self::wait_policy).
    pub fn set_wait_policy(&self, policy: WaitPolicy) {
        // Relaxed: the value stands alone.
        (self.state.settings.wait_policy).store(policy as u8, Ordering::Relaxed);
    }

    /// Waits for the device, frees all memory that was allocated on it, and restores its settings.
    /// Modules stay loaded, and a fault stays.
    ///
    /// # Safety
    ///
    /// None of that memory is used or dropped afterwards.
    pub unsafe fn reset_raw(&self) -> Result<()> {
        // SAFETY: the caller's terms are the same.
        unsafe { self.free_all_raw() }?;
        self.set_wait_policy(WaitPolicy::default());
        self.set_stack_size(DEFAULT_STACK_SIZE as usize)?;
        // Relaxed: the value stands alone.
        (self.state.settings.heap_size).store(DEFAULT_HEAP_SIZE, Ordering::Relaxed);
        Ok(())
    }
}
