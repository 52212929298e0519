//! Completion signals, and their reuse.

use std::collections::VecDeque;

use kfd_ioctl::GpuAddress;

use crate::Result;
use crate::hardware::{Hardware, SignalMemory};
use crate::sync::Arc;
use crate::sync::atomic::Ordering;

/// A signal that is 1 until the command processor decrements it.
///
/// A signal is armed again only when no clone of it is left. So a sleeping thread, or another
/// queue's barrier packet, cannot miss its zero.
#[derive(Clone)]
pub(crate) struct Signal(Arc<SignalMemory>);

impl Signal {
    /// The handle by which packets refer to the signal: the address of its `amd_signal_t`.
    pub(crate) fn handle(&self) -> GpuAddress {
        self.0.address()
    }

    #[inline]
    pub(crate) fn is_done(&self) -> bool {
        // Acquire: pairs with the command processor's decrement, which follows its release fence.
        self.0.value().load(Ordering::Acquire) <= 0
    }

    #[inline]
    pub(crate) fn interrupts(&self) -> bool {
        self.0.interrupts()
    }

    /// Begins to take its cache line back from the GPU, so that the store that arms it need not wait.
    #[inline]
    fn prefetch(&self) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: it is only a hint, which cannot fault.
        unsafe {
            let line = std::ptr::from_ref(self.0.value());
            std::arch::asm!("prefetchw [{}]", in(reg) line, options(nostack, readonly, preserves_flags));
        }
    }

    /// When its packet ended, in GPU ticks.
    pub(crate) fn end_time(&self) -> Option<u64> {
        // Relaxed: the time is written before the decrement that `is_done` acquires.
        self.is_done()
            .then(|| self.0.end_time().load(Ordering::Relaxed))
    }
}

/// The signal of a barrier packet. Its queue waits until the host drops this.
pub struct HostBarrier(pub(crate) Signal);

impl Drop for HostBarrier {
    fn drop(&mut self) {
        // Release: pairs with the command processor's poll, and publishes the host's work.
        self.0.0.value().store(0, Ordering::Release);
    }
}

pub(crate) struct SignalPool {
    /// One queue's finished signals, oldest first: the silent ones, and those that interrupt.
    free: [VecDeque<Signal>; 2],
    /// Kept for a wait, which must not fail for lack of memory while kernels use the caller's.
    reserve: Option<Signal>,
}

impl SignalPool {
    /// Enough for the markers of a full ring, so that launching alone never allocates.
    pub(crate) const WARM: usize = if cfg!(loom) { 0 } else { 16 };

    pub(crate) fn new(hardware: &Hardware) -> Result<Self> {
        let warm = |interrupts| {
            let new = |_| Ok(Signal(Arc::new(hardware.new_signal(interrupts)?)));
            (0..Self::WARM).map(new).collect::<Result<_>>()
        };
        let free = [warm(false)?, warm(true)?];
        Ok(Self {
            free,
            reserve: None,
        })
    }

    pub(crate) fn has_free(&self, interrupts: bool) -> bool {
        !self.free[usize::from(interrupts)].is_empty()
    }

    /// An armed signal.
    pub(crate) fn take(&mut self, hardware: &Hardware, interrupts: bool) -> Result<Signal> {
        if self.reserve.is_none() {
            self.reserve = Some(self.arm(hardware, false)?);
        }
        self.arm(hardware, interrupts)
    }

    /// The reserve, for when [`take`](Self::take) has failed. The next `take` replaces it first.
    pub(crate) fn take_reserve(&mut self) -> Option<Signal> {
        self.reserve.take()
    }

    fn arm(&mut self, hardware: &Hardware, interrupts: bool) -> Result<Signal> {
        let signal = loop {
            let Some(mut signal) = self.free[usize::from(interrupts)].pop_front() else {
                break Signal(Arc::new(hardware.new_signal(interrupts)?));
            };
            // A signal that still has clones is dropped here, and the last of them frees its
            // memory.
            if Arc::get_mut(&mut signal.0).is_some() {
                break signal;
            }
        };
        // Relaxed: the header of the packet that names the signal publishes this.
        signal.0.value().store(1, Ordering::Relaxed);
        if let Some(next) = self.free[usize::from(interrupts)].front() {
            next.prefetch();
        }
        Ok(signal)
    }

    pub(crate) fn give_back(&mut self, signal: Signal) {
        self.free[usize::from(signal.interrupts())].push_back(signal);
    }
}
