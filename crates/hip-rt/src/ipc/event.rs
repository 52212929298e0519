//! Events in a page of host memory that every sharing process maps on its GPUs.
//!
//! Each record takes the next number, and its stream writes that number into a slot. A wait is for
//! the slot of the latest record. With one word for all, a record that an older one outlasted would
//! be undone by it.

mod owed;
mod page;
mod recorder;
mod watch;

use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, io};

use kfd_ioctl::PAGE_SIZE;

pub(super) use self::owed::Owed;
use self::page::{Page, Progress, SLOTS};
use self::recorder::Recorder;
pub(super) use self::watch::Watch;
use super::socket::shared_file;
use super::{IpcHandle, Subject, Ticket};
use crate::error::error;
use crate::{Comparison, Device, Error, Result, Runtime, Stream};

/// No interrupt reaches another process, so the host polls: without a pause for this long, and then
/// with pauses that grow to the longest.
const SPIN: Duration = Duration::from_micros(100);
const LONGEST_PAUSE: Duration = Duration::from_millis(1);

/// An untimed event that several processes can record and wait for.
pub struct SharedEvent {
    page: Arc<Page>,
    file: Arc<File>,
    /// This process.
    own: Recorder,
    runtime: Runtime,
}

impl Device {
    /// An event that is not yet recorded.
    #[doc(hidden)]
    pub fn create_shared_event(&self) -> Result<SharedEvent> {
        self.check()?;
        self.shared_event(shared_file(PAGE_SIZE))
    }

    /// The event that [`SharedEvent::share`] made `handle` for. It outlives its maker's.
    #[doc(hidden)]
    pub fn open_shared_event(&self, handle: &IpcHandle) -> Result<SharedEvent> {
        self.check()?;
        let ticket = Ticket::from_handle(handle, Subject::Event)?;
        let (fd, ..) = self.runtime.0.memory.sharing.connections.open(ticket)?;
        self.shared_event(Ok(fd.into()))
    }

    fn shared_event(&self, file: io::Result<File>) -> Result<SharedEvent> {
        let (page, file) = Page::map(self, file)?;
        Ok(SharedEvent {
            page: Arc::new(page),
            file: Arc::new(file),
            own: Recorder::this_process(),
            runtime: self.runtime.clone(),
        })
    }
}

impl SharedEvent {
    /// A handle for [`Device::open_shared_event`], good while this value lives.
    pub fn share(&self) -> Result<IpcHandle> {
        self.runtime.0.context.check()?;
        let file = self.file.clone();
        let open = move || Some((file.try_clone().ok()?.into(), [0; 2]));
        let ticket = (self.runtime.0.memory.sharing).offer(self.page.address(), open)?;
        Ok(ticket.to_handle(Subject::Event))
    }

    fn check_stream(&self, stream: &Stream) -> Result<()> {
        stream.device().check()?;
        stream.check_runtime(&self.runtime.device(0)?, "event")?;
        stream.check_is_live()
    }

    /// Holds `stream` until a record is reached or its recorder ends. If the stream `depends` on the
    /// work before that record, the second is an error for it.
    fn hold_until(
        &self,
        stream: &Stream,
        number: u64,
        recorder: Recorder,
        depends: bool,
    ) -> Result<()> {
        match self.page.progress(number) {
            Progress::Abandoned if depends => return Err(abandoned()),
            Progress::Abandoned | Progress::Reached => return Ok(()),
            Progress::Pending => {}
        }
        // A record of this process's own is abandoned if its GPU fails.
        if self.own.can_watch(recorder) || depends && recorder == self.own {
            let watch = &self.runtime.0.memory.sharing.watch;
            watch.add(&self.page, number, recorder, depends.then_some(stream))?;
        }
        let (slot, value) = self.page.write_for(number);
        // SAFETY: the page outlives all work in flight.
        unsafe { stream.wait_for_value(slot, Comparison::AtLeast, value, u64::MAX) }
    }

    /// Moves it to the end of `stream`. Waits that were already begun keep its old place.
    pub fn record(&self, stream: &Stream) -> Result<()> {
        self.check_stream(stream)?;
        let (number, predecessor) = self.page.take_number(self.own);
        let (slot, value) = self.page.write_for(number);
        stream.device().owe(&self.page, number);
        (self.hold_until(
            stream,
            number.saturating_sub(SLOTS as u64),
            predecessor,
            false,
        ))
        // SAFETY: the page outlives all work in flight.
        .and_then(|()| unsafe { stream.write_value(slot, value) })
        .inspect_err(|_| self.page.abandon(number))?;
        self.page.publish(number);
        Ok(())
    }

    /// Makes `stream`'s later work wait for its latest record. The host does not wait. If the
    /// recording process ends first, the stream goes on, and the next wait for it or its device fails.
    pub fn wait_in(&self, stream: &Stream) -> Result<()> {
        self.check_stream(stream)?;
        let number = self.page.latest();
        self.hold_until(stream, number, self.page.recorder_of(number), true)
    }

    /// Whether its latest record was reached. It fails if the recording process ended before that,
    /// and never waits.
    pub fn is_reached(&self) -> Result<bool> {
        let number = self.page.latest();
        self.has_reached(number, self.page.recorder_of(number), true)
    }

    /// Waits until its latest record is reached. It fails if the recording process ends first.
    pub fn synchronize(&self) -> Result<()> {
        let (number, start) = (self.page.latest(), Instant::now());
        let recorder = self.page.recorder_of(number);
        while !self.has_reached(number, recorder, start.elapsed() > LONGEST_PAUSE)? {
            let waited = start.elapsed();
            if waited > SPIN {
                std::thread::sleep((waited / 8).min(LONGEST_PAUSE));
            }
        }
        Ok(())
    }

    fn has_reached(&self, number: u64, recorder: Recorder, checks_life: bool) -> Result<bool> {
        self.runtime.0.context.poll()?;
        if checks_life
            && self.page.progress(number) == Progress::Pending
            && self.own.can_watch(recorder)
            && recorder.has_ended()
        {
            self.page.abandon(number);
        }
        match self.page.progress(number) {
            Progress::Abandoned => Err(abandoned()),
            progress => Ok(progress == Progress::Reached),
        }
    }
}

fn abandoned() -> Error {
    error!(
        InvalidHandle,
        "the process that recorded a shared event ended before reaching it, or its GPU failed; \
         do not trust what it was to write, and record the event again to go on using it"
    )
}

impl Drop for SharedEvent {
    fn drop(&mut self) {
        let runtime = &self.runtime;
        if !runtime.0.context.is_forked() {
            runtime.0.memory.sharing.withdraw(self.page.address());
            runtime.retire(self.page.clone(), runtime.work_in_flight());
        }
    }
}

impl fmt::Debug for SharedEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SharedEvent({} records)", self.page.latest())
    }
}
