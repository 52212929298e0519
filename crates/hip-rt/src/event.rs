use std::fmt;
use std::sync::Arc;

use aql_queue::{Mark, Queue, Scope};
use parking_lot::Mutex;

use crate::error::error;
use crate::graph::CapturedPoint;
use crate::{Device, Result, Stream};

/// A point in a stream, which the host and other streams can wait for, and which the GPU stamps
/// with its clock. One that was never recorded counts as reached.
#[derive(Default)]
pub struct Event(Mutex<Option<Recording>>, pub(crate) CapturedPoint);

#[derive(Clone)]
struct Recording {
    mark: Mark,
    queue: Arc<Queue>,
    device: Device,
}

impl Event {
    /// An event that is not yet recorded.
    pub fn new() -> Self {
        Self::default()
    }

    fn recording(&self) -> Option<Recording> {
        self.0.lock().clone()
    }

    /// Whether its stream has reached it. It never waits.
    pub fn is_reached(&self) -> Result<bool> {
        self.check_is_not_captured()?;
        match self.recording() {
            Some(at) => Ok(at.queue.query(at.mark.position())?),
            None => Ok(true),
        }
    }

    /// Waits until its stream has reached it.
    pub fn synchronize(&self) -> Result<()> {
        self.check_is_not_captured()?;
        match self.recording() {
            Some(at) => Ok(at.queue.wait(&at.mark)?),
            None => Ok(()),
        }
    }

    /// The GPU's time from `start` to this event, which is negative if this one came first. Both
    /// must have been reached, on one device.
    pub fn milliseconds_since(&self, start: &Self) -> Result<f64> {
        let (Some(start), Some(end)) = (start.recording(), self.recording()) else {
            return Err(error!(
                NotRecorded,
                "an event was never recorded, and so has no time"
            ));
        };
        if start.device != end.device {
            return Err(error!(
                NotRecorded,
                "the events were recorded on devices {} and {}, which have separate clocks",
                start.device.ordinal(),
                end.device.ordinal()
            ));
        }
        end.device.runtime.0.context.poll()?;
        let (Some(from), Some(to)) = (start.mark.timestamp(), end.mark.timestamp()) else {
            return Err(error!(
                NotReady,
                "an event is not yet reached; synchronize it first"
            ));
        };
        let ticks = to.wrapping_sub(from).cast_signed();
        Ok(ticks as f64 / f64::from(end.device.timestamp_khz()?))
    }
}

impl Stream {
    /// Moves `event` to the end of this stream. Waits that were already begun keep its old place.
    pub fn record(&self, event: &Event) -> Result<()> {
        if self.capture_record(event)? {
            return Ok(());
        }
        let queue = self.begin_work()?;
        let mark = queue.mark()?;
        self.end_work(mark.position());
        let mut recording = event.0.lock();
        match &mut *recording {
            // The usual case, which touches no count that other threads share.
            Some(old) if Arc::ptr_eq(&old.queue, queue) => old.mark = mark,
            other => {
                *other = Some(Recording {
                    mark,
                    queue: queue.clone(),
                    device: self.device().clone(),
                });
            }
        }
        Ok(())
    }

    /// Makes this stream's later work wait for `event`, which may be of another device. The host
    /// does not wait.
    pub fn wait_for(&self, event: &Event) -> Result<()> {
        self.device().runtime.0.context.check()?;
        if self.capture_wait(event)? {
            return Ok(());
        }
        let Some(at) = event.recording().filter(|at| !at.mark.is_reached()) else {
            return Ok(());
        };
        self.check_runtime(&at.device, "event")?;
        let queue = self.begin_work()?;
        let position = if Arc::ptr_eq(queue, &at.queue) {
            at.mark.position()
        } else if at.device == *self.device() {
            queue.wait_on_device(&at.mark, Scope::None)?
        } else {
            queue.wait_on_device(&at.mark, Scope::System)?
        };
        self.end_work(position);
        Ok(())
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let device = self.recording().map(|at| at.device);
        f.debug_struct("Event")
            .field("recorded_on", &device)
            .finish()
    }
}
