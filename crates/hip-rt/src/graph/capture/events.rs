//! Events within a capture, where they make edges and bring other streams in.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use super::{Capture, Membership, Target};
use crate::error::error;
use crate::{Action, Event, Node, Result, Stream};

/// Where an event was recorded, if that was last done in a capture.
#[derive(Default)]
pub(crate) struct CapturedPoint {
    /// Spares ordinary events the lock. Relaxed: `point` is only used under that.
    is_set: AtomicBool,
    point: Mutex<Option<(Arc<Capture>, Vec<Node>)>>,
}

impl CapturedPoint {
    fn set(&self, point: Option<(Arc<Capture>, Vec<Node>)>) {
        self.is_set.store(point.is_some(), Ordering::Relaxed);
        *self.point.lock() = point;
    }

    #[inline]
    fn is_set(&self) -> bool {
        self.is_set.load(Ordering::Relaxed)
    }

    #[inline]
    fn get(&self) -> Option<(Arc<Capture>, Vec<Node>)> {
        let point = self.is_set().then(|| self.point.lock().clone())??;
        let is_going = point.0.state.lock().is_some();
        is_going.then_some(point)
    }
}

impl Event {
    #[inline]
    pub(crate) fn check_is_not_captured(&self) -> Result<()> {
        self.1.get().map_or(Ok(()), |(capture, _)| {
            Err(capture.spoil(error!(
                CapturedEvent,
                "the event was recorded in a capture, where it only makes edges; nothing will reach it"
            )))
        })
    }
}

impl Stream {
    /// Returns whether recording `event` was the capture's business.
    #[inline]
    pub(crate) fn capture_record(&self, event: &Event) -> Result<bool> {
        if !self.is_capturing() {
            if event.1.is_set() {
                event.1.set(None);
            }
            return Ok(false);
        }
        let (capture, member) = self.membership()?;
        let nodes = capture.with(|state| Ok(state.members[member].dependencies.clone()))?;
        event.1.set(Some((capture, nodes)));
        Ok(true)
    }

    /// Returns whether waiting for `event` was the capture's business.
    pub(crate) fn capture_wait(&self, event: &Event) -> Result<bool> {
        let Some((capture, nodes)) = event.1.get() else {
            let is_capturing = self.is_capturing();
            // ROCm lets a capture wait for outside work. Here the first replay does that.
            if is_capturing && !event.is_reached()? {
                self.capture_work(Action::Wait(Arc::new(event.snapshot())).into())?;
            }
            return Ok(is_capturing);
        };
        if self.kind().is_none() {
            return Err(capture.spoil(error!(
                CaptureImplicit,
                "the null stream cannot join a capture"
            )));
        }
        let member = self.diversion().with(|target| match target {
            Some(Target::Capture(own)) if Arc::ptr_eq(&own.capture, &capture) => Ok(own.member),
            Some(Target::Capture(own)) => {
                let cause = error!(
                    CaptureMerge,
                    "the event belongs to another capture than the stream"
                );
                Err(capture.spoil(own.capture.spoil(cause)))
            }
            _ => capture.with(|state| {
                self.check_runtime(state.graph.device(), "event")?;
                let (capture, member) = (capture.clone(), state.join(self));
                *target = Some(Target::Capture(Membership { capture, member }));
                Ok(member)
            }),
        })?;
        capture.with(|state| {
            state.depend_on(member, &nodes);
            Ok(true)
        })
    }
}
