//! Replays, which take turns.

use std::sync::Arc;

use super::changes::Version;
use super::{Executable, GraphForm};
use crate::base::Result;
use crate::device::Device;
use crate::graph::capture::capture_tasks;
use crate::graph::command_buffer::{Change, CommandBuffer};
use crate::graph::tasks::Task;
use crate::graph::uses::ReplayUses;
use crate::queue::QueueMarker;
use crate::stream::Stream;

/// What one replay leaves for the next.
pub(super) struct Replays {
    form: GraphForm,
    /// `None` after a failure to build them.
    commands: Option<CommandBuffer>,
    /// Room for the changes that a replay takes in.
    changes: Vec<(usize, Change)>,
    /// The end of the latest replay, unless that is known to be passed.
    latest: Option<QueueMarker>,
    /// The id of that replay's stream.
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
            latest: None,
            stream: 0,
            uses: ReplayUses::of(tasks),
        };
        let commands = CommandBuffer::build(tasks, device, form)?;
        replays.commands.insert(commands).upload(None)?;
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

    /// Brings the commands up to date with `tasks`, and returns them with the end of the latest replay.
    #[inline]
    fn refresh(
        &mut self,
        tasks: &[Task],
        device: &Device,
    ) -> Result<(&mut CommandBuffer, Option<&QueueMarker>)> {
        let (mut changes, latest) = (self.changes.drain(..), self.latest.as_ref());
        let is_outdated = |commands: &mut CommandBuffer| {
            !changes.all(|(task, change)| commands.follow(tasks, task, change))
                || !commands.reaches_its_memory()
        };
        if let Some(outdated) = self.commands.take_if(is_outdated) {
            outdated.release(latest);
        }
        let commands = match &mut self.commands {
            Some(commands) => commands,
            none => none.insert(CommandBuffer::build(tasks, device, self.form)?),
        };
        Ok((commands, latest))
    }

    /// # Safety
    ///
    /// As for [`replay`].
    unsafe fn submit(&mut self, stream: &Stream, version: &Version, device: &Device) -> Result<()> {
        let is_same_stream = self.stream == stream.id();
        let (commands, latest) = self.refresh(&version.tasks, device)?;
        stream.check_takes_work()?;
        let claims = commands.memory.claim(stream, version.frees_on_replay)?;
        // The latest replay may use the same memory.
        for earlier in (latest.filter(|_| !is_same_stream).into_iter()).chain(claims.earlier()) {
            earlier.lead(stream.begin_work()?)?;
        }

        // Memory and user objects go to others when this replay ends, so its writes must have arrived.
        let needs_fence = version.objects.is_some() || !claims.is_empty();
        // SAFETY: the kernels are safe to run, their memory is allocated, and `version` keeps the work alive.
        let outcome = unsafe { commands.submit(stream, &version.tasks, latest, needs_fence) };
        let (outcome, end) = match outcome {
            Ok(Some(end)) => (Ok(()), Ok(Some(end))),
            outcome => (outcome.map(drop), mark_end(stream)),
        };
        // The latest end stays if this one has no marker, since no wait for it can then succeed either.
        let marked = end.map(|end| (self.latest, self.stream) = (end, stream.id()));
        if let Some(objects) = &version.objects {
            objects.latest.lock().clone_from(&self.latest);
        }
        claims.settle(stream, self.latest.as_ref());
        outcome.and(marked)
    }
}

/// A marker right behind the stream's work, where no later kernel can delay it. With no memory for one,
/// this waits for that work instead.
fn mark_end(stream: &Stream) -> Result<Option<QueueMarker>> {
    let queue = stream.begin_work()?;
    let end = stream.order.end();
    let marker =
        (queue.marker_covering(end)).or_else(|_| queue.wait_through(end).map(|()| None))?;
    Ok(marker.map(|marker| QueueMarker::new(&stream.order.pool, marker)))
}

impl Drop for Replays {
    fn drop(&mut self) {
        if let Some(commands) = self.commands.take() {
            commands.release(self.latest.as_ref());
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
    loop {
        let mut replays = executable.replays.lock();
        let version = replays.take_version(executable);
        let uses = replays.uses.clone();
        // SAFETY: the kernels are safe to run, and their memory is allocated.
        let mut submit = || unsafe { replays.submit(stream, &version, &executable.device) };
        let outcome = match &uses {
            Some(uses) => uses.around(stream, submit),
            None => Ok(submit()),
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
    let outcome = (replays.refresh(&version.tasks, &executable.device))
        .and_then(|(commands, latest)| commands.prepare_for(stream, latest));
    drop(replays);
    outcome
}

/// Adds the enabled work of `executable` to the stream's capture.
pub(crate) fn capture_replay(stream: &Stream, executable: &Executable) -> Result<()> {
    let version = executable.state.lock().version.clone();
    let objects = version.objects.iter().flat_map(|objects| &objects.all);
    capture_tasks(stream, &version.tasks, objects.map(|(_, object)| object))
}
