//! Lets a stream go on when the process that it waits for has ended.
//!
//! The GPU does that waiting, and the host may be asleep in any call, so a thread looks on. It runs
//! only while there is such a wait.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use aql_queue::spawn_helper;
use parking_lot::Mutex;

use super::{Page, Progress, Recorder, abandoned};
use crate::error::error;
use crate::{Device, Result, Stream};

const BETWEEN_LOOKS: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(in crate::ipc) struct Watch {
    state: Mutex<State>,
    /// Whether `state` may list anything. It changes under the lock. Relaxed: a wait is added before
    /// the work that it holds is submitted.
    is_any: AtomicBool,
}

#[derive(Default)]
struct State {
    waits: Vec<Wait>,
    /// The streams that went on without their record, and have not yet said so.
    let_down: Vec<StreamName>,
    has_thread: bool,
}

/// A device's number, and a stream's id there.
type StreamName = (usize, u64);

struct Wait {
    page: Weak<Page>,
    number: u64,
    recorder: Recorder,
    dependent: Option<StreamName>,
}

impl State {
    /// Ends the waits that are over, and those for a recorder that `has_ended`.
    fn sweep(&mut self, mut has_ended: impl FnMut(Recorder) -> bool) {
        self.waits.retain(|wait| {
            let Some(page) = wait.page.upgrade() else {
                return false;
            };
            if page.progress(wait.number) == Progress::Pending && has_ended(wait.recorder) {
                page.abandon(wait.number);
            }
            let progress = page.progress(wait.number);
            if progress == Progress::Abandoned {
                self.let_down.extend(wait.dependent);
            }
            progress == Progress::Pending
        });
    }
}

impl Watch {
    /// Watches the `recorder` of a record that a GPU is about to wait for.
    pub(super) fn add(
        self: &Arc<Self>,
        page: &Arc<Page>,
        number: u64,
        recorder: Recorder,
        dependent: Option<&Stream>,
    ) -> Result<()> {
        let mut state = self.state.lock();
        if !state.has_thread {
            let watch = self.clone();
            spawn_helper("hip-peers", move || watch.look_on()).map_err(|why| {
                error!(
                    OutOfMemory,
                    "cannot start a thread to watch the event's recorder: {why}; raise `ulimit -u`"
                )
            })?;
            state.has_thread = true;
        }
        state.waits.push(Wait {
            page: Arc::downgrade(page),
            number,
            recorder,
            dependent: dependent.map(|it| (it.device().ordinal(), it.id())),
        });
        self.is_any.store(true, Ordering::Relaxed);
        Ok(())
    }

    fn look_on(&self) {
        loop {
            std::thread::sleep(BETWEEN_LOOKS);
            let (mut state, mut known) = (self.state.lock(), HashMap::new());
            state.sweep(|recorder| {
                *known
                    .entry(recorder)
                    .or_insert_with(|| recorder.has_ended())
            });
            state.has_thread = !state.waits.is_empty();
            if !state.has_thread {
                return;
            }
        }
    }

    /// Fails, once, if a stream that `is_meant` went on without its record.
    #[inline]
    fn check(&self, is_meant: impl Fn(&StreamName) -> bool) -> Result<()> {
        match self.is_any.load(Ordering::Relaxed) {
            true => self.check_closely(&is_meant),
            false => Ok(()),
        }
    }

    #[cold]
    fn check_closely(&self, is_meant: &dyn Fn(&StreamName) -> bool) -> Result<()> {
        let mut state = self.state.lock();
        // Another process may have abandoned the record since the thread last looked.
        state.sweep(|_| false);
        let count = state.let_down.extract_if(.., |name| is_meant(name)).count();
        let is_any = !(state.waits.is_empty() && state.let_down.is_empty());
        self.is_any.store(is_any, Ordering::Relaxed);
        (count == 0).then_some(()).ok_or_else(abandoned)
    }
}

impl Stream {
    /// Fails, once, if it went on because a process that it waited for had ended.
    #[inline]
    pub(crate) fn check_recorders(&self) -> Result<()> {
        self.device().check_recorders_of(self.id())
    }
}

impl Device {
    /// As [`Stream::check_recorders`], by the stream's id.
    #[inline]
    pub(crate) fn check_recorders_of(&self, stream: u64) -> Result<()> {
        let watch = &self.runtime.0.memory.sharing.watch;
        watch.check(|name| *name == (self.ordinal(), stream))
    }

    /// As [`Stream::check_recorders`], for all its streams.
    #[inline]
    pub(crate) fn check_recorders(&self) -> Result<()> {
        let watch = &self.runtime.0.memory.sharing.watch;
        watch.check(|name| name.0 == self.ordinal())
    }

    /// For when a reset has given up its streams' waits, of which nothing is then left to report.
    pub(crate) fn forget_recorders(&self) {
        let mut state = self.runtime.0.memory.sharing.watch.state.lock();
        let is_other = |name: &StreamName| name.0 != self.ordinal();
        (state.waits).retain(|wait| wait.dependent.as_ref().is_none_or(is_other));
        state.let_down.retain(is_other);
    }
}
