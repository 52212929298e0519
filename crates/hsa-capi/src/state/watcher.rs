//! A thread that does things once signals say so. It starts with its first task.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use hip_rt::raw::hsa::spawn_helper;
use parking_lot::{Condvar, Mutex};

use super::signal::{self, Condition, Signal};
use crate::failure::{Result, failure};

pub(crate) struct Task {
    /// These must each have been met, in this order.
    pub(crate) awaited: Vec<(Arc<Signal>, Condition)>,
    /// How many have been.
    met: usize,
    /// Gets the last signal's value, and returns whether to wait for the signals again.
    work: Box<dyn FnMut(i64) -> bool + Send>,
}

impl Task {
    pub(crate) fn new(
        awaited: Vec<(Arc<Signal>, Condition)>,
        work: impl FnMut(i64) -> bool + Send + 'static,
    ) -> Self {
        let (met, work) = (0, Box::new(work));
        Self { awaited, met, work }
    }

    /// As [`Condition::check`], for all its signals.
    fn check(&mut self) -> std::result::Result<i64, bool> {
        let mut value = 0;
        while let Some((signal, condition)) = self.awaited.get(self.met) {
            value = condition.check(signal)?;
            self.met += 1;
        }
        Ok(value)
    }
}

#[derive(Default)]
struct State {
    tasks: Vec<Task>,
    has_thread: bool,
}

pub(crate) struct Watcher {
    name: &'static str,
    state: Mutex<State>,
    /// With no task the thread sleeps here, so that changes of signals cost no system call.
    has_tasks: Condvar,
}

impl Watcher {
    pub(super) fn new(name: &'static str) -> Self {
        let (state, has_tasks) = Default::default();
        Self {
            name,
            state,
            has_tasks,
        }
    }

    pub(crate) fn add(&'static self, task: Task) -> Result {
        let mut state = self.state.lock();
        if !state.has_thread {
            spawn_helper(self.name, || self.serve()).map_err(|why| {
                failure!(
                    OUT_OF_RESOURCES,
                    "cannot start a thread for signals: {why}; raise `ulimit -u`"
                )
            })?;
            state.has_thread = true;
        }
        state.tasks.push(task);
        drop(state);
        self.has_tasks.notify_one();
        signal::wake_all();
        Ok(())
    }

    pub(super) fn clear(&self) {
        let tasks = std::mem::take(&mut self.state.lock().tasks);
        drop(tasks);
        signal::wake_all();
    }

    /// Takes out the first task that is due, or gives none if there is no task left.
    fn take_due(&self) -> std::result::Result<Option<(Task, i64)>, bool> {
        let (tasks, mut must_poll) = (&mut self.state.lock().tasks, false);
        for index in 0..tasks.len() {
            match tasks[index].check() {
                Ok(value) => return Ok(Some((tasks.remove(index), value))),
                Err(changes_unseen) => must_poll |= changes_unseen,
            }
        }
        if tasks.is_empty() {
            Ok(None)
        } else {
            Err(must_poll)
        }
    }

    fn serve(&self) {
        loop {
            (self.has_tasks).wait_while(&mut self.state.lock(), |it| it.tasks.is_empty());
            if let Some(Some((mut task, value))) = signal::wait(None, || self.take_due())
                // A panic has been printed, and must not end the thread.
                && catch_unwind(AssertUnwindSafe(|| (task.work)(value))).unwrap_or(false)
            {
                task.met = 0;
                self.state.lock().tasks.push(task);
            }
        }
    }
}
