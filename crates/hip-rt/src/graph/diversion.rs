//! Where a stream's work goes when it does not go to the GPU.

use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use super::capture::Membership;
use super::recorder::Recording;
use crate::error::error;
use crate::{Result, Stream};

#[derive(Default)]
pub(crate) struct Diversion {
    /// All that a launch reads. Relaxed throughout: `target` is only used under its lock, and work
    /// that races with the start of a capture may fall on either side of it.
    is_active: AtomicBool,
    target: Mutex<Option<Target>>,
}

pub(super) enum Target {
    Capture(Membership),
    Recording(Recording),
}

impl Diversion {
    #[inline(always)]
    pub(crate) fn is_active(&self) -> bool {
        self.is_active.load(Ordering::Relaxed)
    }

    /// A capture ends without telling its streams, so this is where they notice.
    #[cold]
    pub(super) fn with<T>(&self, work: impl FnOnce(&mut Option<Target>) -> T) -> T {
        let mut target = self.target.lock();
        let has_ended = |target: &mut _| matches!(target, Target::Capture(own) if own.has_ended());
        let ended = target.take_if(has_ended);
        let result = work(&mut target);
        self.is_active.store(target.is_some(), Ordering::Relaxed);
        drop(target);
        drop(ended);
        result
    }

    #[inline]
    fn goes_to(&self, is_wanted: impl FnOnce(&Target) -> bool) -> bool {
        self.is_active() && self.with(|target| target.as_ref().is_some_and(is_wanted))
    }
}

impl Stream {
    /// Whether its work becomes nodes of a graph.
    #[inline]
    pub fn is_capturing(&self) -> bool {
        (self.diversion()).goes_to(|target| matches!(target, Target::Capture(_)))
    }

    /// Whether its dispatches are kept as packets, and all other work is refused.
    #[inline]
    pub(crate) fn is_recording(&self) -> bool {
        (self.diversion()).goes_to(|target| matches!(target, Target::Recording(_)))
    }

    /// Refuses work that has to reach the GPU now. That spoils a capture, which would lack it.
    #[inline]
    pub(crate) fn check_is_live(&self) -> Result<()> {
        if !self.diversion().is_active() {
            return Ok(());
        }
        self.diversion().with(|target| match target {
            None => Ok(()),
            Some(Target::Recording(_)) => Err(self.cannot_record()),
            Some(Target::Capture(own)) => Err(own.capture.spoil(error!(
                CaptureUnsupported,
                "the stream is capturing a graph, which cannot hold this call; end the capture first"
            ))),
        })
    }
}
