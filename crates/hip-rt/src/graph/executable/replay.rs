//! Replays, which take turns.

use std::sync::Arc;

use aql_queue::Marker;

use super::changes::Version;
use super::{Executable, GraphForm};
use crate::base::{ErrorKind, Result};
use crate::device::Device;
use crate::graph::capture::capture_tasks;
use crate::graph::command_buffer::{Change, CommandBuffer, InFlight};
use crate::graph::tasks::Task;
use crate::graph::uses::ReplayUses;
use crate::stream::Stream;

/// What one replay leaves for the next.
pub(super) struct Replays {
    form: GraphForm,
    /// `None` after a failure to build them.
    commands: Option<CommandBuffer>,
    /// Room for the changes that a replay takes in.
    changes: Vec<(usize, Change)>,
    in_flight: InFlight,
    /// The id of the latest replay's stream.
    stream: u64,
    /// The buffers of the latest version, if it has any.
    uses: Option<Arc<ReplayUses>>,
}

impl Replays {
    pub(super) fn new(tasks: &[Task], device: &Device, form: GraphForm) -> Result<Self> {
        let mut replays = Self {
            form,
            commands: None,
            changes: Vec::new(),
            in_flight: InFlight::default(),
            stream: 0,
            uses: ReplayUses::of(tasks),
        };
        let commands = CommandBuffer::build(tasks, device, form)?;
        replays
            .commands
            .insert(commands)
            .upload(&replays.in_flight)?;
        Ok(replays)
    }

    pub(super) fn fallbacks(&self, tasks: &[Task]) -> Vec<String> {
        let commands = self.commands.iter().filter(|_| self.form == GraphForm::Pm4);
        commands.flat_map(|it| it.fallbacks(tasks)).collect()
    }

    /// The executable's work as it stands. [`refresh`](Self::refresh) must follow.
    #[inline]
    fn take_version(&mut self, executable: &Executable) -> Version {
        let mut state = executable.state.lock();
        if state.changes.is_empty() {
            return state.version.clone();
        }
        self.changes.extend(state.changes.drain());
        let tasks = &state.version.tasks;
        let changes_uses = |&(task, change): &(usize, Change)| {
            change >= Change::Work && (self.uses.is_some() || !tasks[task].work.uses().is_empty())
        };
        if self.changes.iter().any(changes_uses) {
            self.uses = ReplayUses::of(tasks);
        }
        state.version.clone()
    }

    /// Brings the commands up to date with `tasks`, and returns them with their earlier replays.
    #[inline]
    fn refresh(
        &mut self,
        tasks: &[Task],
        device: &Device,
    ) -> Result<(&mut CommandBuffer, &InFlight)> {
        let (mut changes, in_flight) = (self.changes.drain(..), &self.in_flight);
        let is_outdated = |commands: &mut CommandBuffer| {
            !changes.all(|(task, change)| commands.follow(tasks, task, change))
                || !commands.reaches_its_memory()
        };
        if let Some(outdated) = self.commands.take_if(is_outdated) {
            outdated.release(in_flight);
        }
        let commands = match &mut self.commands {
            Some(commands) => commands,
            none => none.insert(CommandBuffer::build(tasks, device, self.form)?),
        };
        Ok((commands, in_flight))
    }

    /// Builds and uploads what a replay in `stream` needs.
    fn prepare(&mut self, stream: &Stream, tasks: &[Task], device: &Device) -> Result<()> {
        let (commands, in_flight) = self.refresh(tasks, device)?;
        commands.prepare_for(stream, in_flight)
    }

    /// Prepares the changes of PM4 ahead of their replay, where it can wait for the old copies if there is no
    /// memory for new ones.
    fn prepare_or_wait(&mut self, stream: &Stream, tasks: &[Task], device: &Device) -> Result<()> {
        if self.form != GraphForm::Pm4 || self.changes.is_empty() {
            return Ok(());
        }
        let outcome = self.prepare(stream, tasks, device);
        match (&outcome, self.in_flight.latest()) {
            (Err(error), Some(latest)) if error.kind() == ErrorKind::OutOfMemory => {
                latest.sync_point().wait()?;
                self.prepare(stream, tasks, device)
            }
            _ => outcome,
        }
    }

    /// Submits a replay that only repeats the latest one in its stream, and has no buffers, memory or user
    /// objects to see to. For any other it does nothing.
    ///
    /// # Safety
    ///
    /// As for [`replay`].
    #[inline]
    unsafe fn repeat(&mut self, stream: &Stream, version: &Version) -> Option<Result<()>> {
        let is_same = self.changes.is_empty() && self.stream == stream.id();
        let is_bare = self.uses.is_none() && version.objects.is_none();
        let commands = (self.commands.as_mut()).filter(|it| is_same && is_bare && it.is_plain())?;
        if let Err(error) = stream.check_takes_work() {
            return Some(Err(error));
        }
        // SAFETY: the kernels are safe to run, nothing has changed, and `version` keeps the work alive.
        let outcome = unsafe { commands.submit(stream, &version.tasks, &self.in_flight, false) };
        Some(self.note_end(stream, outcome))
    }

    /// Takes in the `outcome` of a submission, part of which may have happened even if it failed.
    #[inline]
    fn note_end(&mut self, stream: &Stream, outcome: Result<Option<Marker>>) -> Result<()> {
        let (outcome, end) = match outcome {
            Ok(Some(end)) => (Ok(()), Ok(Some(end))),
            outcome => (outcome.map(drop), mark_end(stream)),
        };
        let as_pm4 = (self.commands.as_ref()).filter(|_| self.form == GraphForm::Pm4);
        self.in_flight.add(|| as_pm4.map(CommandBuffer::dispatches));
        // The latest end stays if this one has no marker, since no wait for it can then succeed either.
        outcome.and(end.map(|end| {
            self.in_flight.set_end(stream, end);
            self.stream = stream.id();
        }))
    }

    /// # Safety
    ///
    /// As for [`replay`].
    #[inline(never)]
    unsafe fn submit(&mut self, stream: &Stream, version: &Version, device: &Device) -> Result<()> {
        let is_same_stream = self.stream == stream.id();
        let (commands, in_flight) = self.refresh(&version.tasks, device)?;
        let latest = in_flight.latest();
        stream.check_takes_work()?;
        let claims = commands.memory.claim(stream, version.frees_on_replay)?;
        // The latest replay may use the same memory.
        for earlier in (latest.filter(|_| !is_same_stream).into_iter()).chain(claims.earlier()) {
            earlier.lead(stream.begin_work()?)?;
        }

        // Memory and user objects go to others when this replay ends, so its writes must have arrived.
        let needs_fence = version.objects.is_some() || !claims.is_empty();
        // SAFETY: the kernels are safe to run, their memory is allocated, and `version` keeps the work alive.
        let outcome = unsafe { commands.submit(stream, &version.tasks, in_flight, needs_fence) };
        let outcome = self.note_end(stream, outcome);
        if let Some(objects) = &version.objects {
            *objects.latest.lock() = self.in_flight.latest().cloned();
        }
        claims.settle(stream, self.in_flight.latest());
        outcome
    }
}

/// A marker right behind the stream's work, where no later kernel can delay it. With no memory for one,
/// this waits for that work instead.
fn mark_end(stream: &Stream) -> Result<Option<Marker>> {
    let queue = stream.begin_work()?;
    let end = stream.order.end();
    Ok((queue.marker_covering(end)).or_else(|_| queue.wait_through(end).map(|()| None))?)
}

impl Drop for Replays {
    fn drop(&mut self) {
        if let Some(commands) = self.commands.take() {
            commands.release(&self.in_flight);
        }
    }
}

/// Runs `executable` after the stream's earlier work and its own earlier replays.
///
/// # Safety
///
/// As for [`launch`](Stream::launch), for each kernel. Memory that its work names by address
/// alone must still be allocated.
pub(crate) unsafe fn replay(stream: &Stream, executable: &Executable) -> Result<()> {
    let device = &executable.device;
    loop {
        let mut replays = executable.replays.lock();
        replays.in_flight.make_room(stream)?;
        let version = replays.take_version(executable);
        // SAFETY: the kernels are safe to run, and their memory is allocated.
        let outcome = if let Some(outcome) = unsafe { replays.repeat(stream, &version) } {
            Ok(outcome)
        } else if let Err(error) = replays.prepare_or_wait(stream, &version.tasks, device) {
            Ok(Err(error))
        } else {
            let uses = replays.uses.clone();
            // SAFETY: the kernels are safe to run, and their memory is allocated.
            let mut submit = || unsafe { replays.submit(stream, &version, device) };
            match &uses {
                Some(uses) => uses.around(stream, submit),
                None => Ok(submit()),
            }
        };
        // If a change has replaced that version, its drop may run the program's code.
        drop(replays);
        match outcome {
            Ok(outcome) => return outcome,
            Err(held) => held.wait(),
        }
    }
}

/// Builds now what the next replay on this stream would have to.
pub(crate) fn prepare_replay(stream: &Stream, executable: &Executable) -> Result<()> {
    stream.check_runtime(&executable.device, "graph")?;
    stream.device().check()?;
    let mut replays = executable.replays.lock();
    let version = replays.take_version(executable);
    let outcome = replays.prepare(stream, &version.tasks, &executable.device);
    drop(replays);
    outcome
}

/// Adds the enabled work of `executable` to the stream's capture.
pub(crate) fn capture_replay(stream: &Stream, executable: &Executable) -> Result<()> {
    let version = executable.state.lock().version.clone();
    let objects = version.objects.iter().flat_map(|objects| &objects.all);
    capture_tasks(stream, &version.tasks, objects.map(|(_, object)| object))
}
