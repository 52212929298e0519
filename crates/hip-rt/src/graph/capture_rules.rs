//! Which calls may be made while graphs are captured.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use super::capture::Capture;
use crate::error::error;
use crate::{Result, Runtime};

/// Whose captures forbid a [`Hazard`], which a replay would not repeat. A capture has a mode, and so
/// has the thread that makes the call. The laxer of the two counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum CaptureMode {
    /// Every thread's.
    Global,
    /// The calling thread's own.
    ThreadLocal,
    /// Nobody's.
    Relaxed,
}

/// A kind of call that HIP's C interface forbids during a capture.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Hazard {
    /// It allocates or frees, outside any stream.
    Immediate,
    /// It waits for all streams, which no mode allows.
    Synchronize,
    /// It is work of the null stream, which would have to wait for a capturing blocking stream.
    NullStream,
}

/// A runtime's captures that have not ended.
#[derive(Default)]
pub(crate) struct Captures {
    all: Mutex<Vec<Arc<Capture>>>,
    /// Relaxed: a call that races with a capture's start may fall on either side of it.
    is_any: AtomicBool,
}

impl Captures {
    pub(super) fn change(&self, change: impl FnOnce(&mut Vec<Arc<Capture>>)) {
        let mut all = self.all.lock();
        change(&mut all);
        self.is_any.store(!all.is_empty(), Ordering::Relaxed);
    }

    fn current(&self) -> Vec<Arc<Capture>> {
        self.all.lock().clone()
    }
}

impl Runtime {
    /// Whether any stream is capturing.
    #[doc(hidden)]
    pub fn is_capturing(&self) -> bool {
        self.0.captures.is_any.load(Ordering::Relaxed)
    }

    /// Whether a blocking stream is capturing, so that the null stream cannot be ordered with it.
    #[doc(hidden)]
    pub fn is_capturing_a_blocking_stream(&self) -> bool {
        (self.0.captures.current().iter()).any(|capture| capture.has_blocking_stream())
    }

    /// Applies HIP's rule to a call that this thread, in `mode`, is about to make. A refusal
    /// spoils the captures that cause it. The runtime's own methods do not ask.
    #[doc(hidden)]
    pub fn check_hazard(&self, hazard: Hazard, mode: CaptureMode) -> Result<()> {
        let mut verdict = Ok(());
        for capture in self.0.captures.current() {
            let is_forbidden = match mode.max(capture.mode) {
                CaptureMode::Global => true,
                CaptureMode::ThreadLocal => capture.is_this_threads(),
                CaptureMode::Relaxed => false,
            };
            verdict = Err(capture.spoil(match hazard {
                Hazard::NullStream if is_forbidden || capture.has_blocking_stream() => error!(
                    CaptureImplicit,
                    "the null stream cannot be used during a capture; use the Async form on the capturing stream"
                ),
                Hazard::Immediate if is_forbidden => error!(
                    CaptureUnsupported,
                    "a replay would not repeat this call; make it before the capture, or capture in relaxed mode"
                ),
                Hazard::Synchronize => error!(
                    CaptureUnsupported,
                    "a capturing stream cannot be waited for; end the capture first"
                ),
                _ => continue,
            }));
        }
        verdict
    }
}
