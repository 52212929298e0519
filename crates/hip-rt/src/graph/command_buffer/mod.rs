//! The steps of an executable's replay, with its packets and arguments built ahead.

mod build;
mod encodings;
mod in_flight;
mod loans;
mod resident;
mod run;
mod submission;

use std::collections::BTreeSet;

use aql_queue::Trace;

use super::memory::MemoryPlan;
use super::tasks::Task;
use super::work::{Action, Work, WorkExt, perform};
use crate::base::Result;
use crate::device::Device;
use crate::stream::{Recorder, Recording};
use crate::sync::Event;
pub(super) use in_flight::InFlight;
use loans::Loans;
use run::Run;

enum Step {
    /// Packets that go to the ring as they are.
    Run(usize),
    /// A task that needs the host at every replay.
    Task(usize),
    Record(usize),
    Wait(usize),
}

/// What the stream of one branch needs.
struct Branch {
    recorder: Recorder,
    /// Where its runs name their kernels, if they go as PM4.
    trace: Option<Trace>,
    /// Whether it must wait for the start of the replay, since it waits for no other branch at first.
    is_root: bool,
    /// Whether the end of the replay must wait for it, since no other branch does.
    is_leaf: bool,
}

/// What a task has become.
#[derive(Clone, Copy)]
enum Built {
    /// Nothing that a change of its work outdates: it is disabled, empty, or run anew at each replay.
    Nothing,
    Dispatch {
        branch: u32,
        run: u32,
        index: u32,
    },
    /// Something that cannot be changed in place.
    Fixed,
}

/// How much of a task has changed.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Change {
    #[default]
    None,
    /// Only a kernel's parameters.
    Parameters,
    Work,
    /// Whether it is enabled, or can wait for ever.
    Switch,
}

/// Its owner must [`release`](Self::release) it.
pub(super) struct CommandBuffer {
    /// Each with its branch.
    steps: Vec<(usize, Step)>,
    runs: Vec<Run>,
    branches: Vec<Branch>,
    /// For the steps between branches.
    events: Vec<Event>,
    /// By task.
    built: Vec<Built>,
    loans: Loans,
    pub(super) memory: MemoryPlan,
}

impl Branch {
    fn device(&self) -> &Device {
        self.recorder.0.device()
    }

    /// Gives `keep` the packets of `work`, unless that needs the host. Any real error of such work comes
    /// again when it is run.
    fn record<T>(&self, work: &Work, keep: impl FnOnce(&Recording) -> T) -> Option<T> {
        let is_here = match work.action() {
            Action::Kernel(function, ..) => function.device() == self.device(),
            _ => work.is_device_work(),
        };
        // A trace times each node by itself.
        let is_here = is_here && !crate::trace::is_on();
        // SAFETY: the stream submits nothing, and touches none of the program's memory.
        let is_kept = is_here && unsafe { perform(&self.recorder.0, work) }.is_ok();
        self.recorder.with(|recording| {
            let kept = is_kept.then(|| keep(recording));
            recording.clear();
            kept
        })
    }
}

impl CommandBuffer {
    /// Takes in a `change` of one of the `tasks`. If it cannot, it must be built anew.
    #[inline]
    pub(super) fn follow(&mut self, tasks: &[Task], task: usize, change: Change) -> bool {
        match (self.built[task], change, tasks[task].work.action()) {
            (Built::Fixed, ..) | (_, Change::Switch, _) => false,
            (Built::Nothing, ..) => true,
            (
                Built::Dispatch { run, index, .. },
                Change::Parameters,
                Action::Kernel(function, _, bytes),
            ) if function
                .plan
                .hidden
                .start()
                .is_none_or(|it| it >= function.plan.parameters_end) =>
            {
                let parameters = &bytes[..function.plan.parameters_end as usize];
                self.runs[run as usize].set_parameters(index as usize, parameters);
                true
            }
            (Built::Dispatch { branch, run, index }, ..) => {
                let (work, run) = (&tasks[task].work, &mut self.runs[run as usize]);
                let branch = branch as usize;
                let replace = |recording: &Recording| run.replace(index as usize, recording);
                let is_replaced = self.branches[branch].record(work, replace);
                self.loans.note(task, work, branch, &self.branches);
                is_replaced == Some(true)
            }
        }
    }

    /// Whether its copies and fills still reach their memory as they did when they were built.
    #[inline]
    pub(super) fn reaches_its_memory(&mut self) -> bool {
        self.loans.still_hold(&self.branches)
    }

    /// Whether a replay has no memory to claim or to check.
    #[inline]
    pub(super) fn is_plain(&self) -> bool {
        self.memory.is_empty() && self.loans.is_empty()
    }

    /// How many dispatches are built ahead.
    pub(super) fn dispatches(&self) -> usize {
        self.runs.iter().map(|run| run.recording.len()).sum()
    }

    /// A sentence for each reason why some of its `tasks` are not PM4.
    pub(super) fn fallbacks(&self, tasks: &[Task]) -> BTreeSet<String> {
        let mut all = BTreeSet::new();
        for (branch, step) in &self.steps {
            let (branch, device) = (&self.branches[*branch], self.branches[*branch].device());
            let name_of = |kernel| device.state.code.catalogue.name_of(kernel);
            match *step {
                _ if branch.trace.is_none() => all.extend([format!(
                    "device {} runs graphs as AQL: it is a {}, and PM4 needs gfx10.3, gfx11 or gfx12",
                    device.ordinal(),
                    device.gpu().chip().name
                )]),
                Step::Run(run) => all.extend(self.runs[run].refusals().map(|(kernel, why)| {
                    format!("kernel {} goes as AQL: {why}", name_of(kernel))
                })),
                Step::Task(task) => all.extend(as_in_a_stream(&tasks[task].work)),
                Step::Record(_) | Step::Wait(_) => {}
            }
        }
        all
    }

    /// Uploads the arguments that depend on no queue.
    pub(super) fn upload(&mut self, in_flight: &InFlight) -> Result<()> {
        (self.runs.iter_mut()).try_for_each(|run| run.prepare(None, in_flight))
    }

    /// Frees its arguments, once the latest replay has finished.
    pub(super) fn release(mut self, in_flight: &InFlight) {
        self.runs.iter_mut().for_each(|run| run.release(in_flight));
    }
}

/// Why a launch, copy or fill has no packets that are built ahead.
fn as_in_a_stream(work: &Work) -> Option<String> {
    let (what, why) = match work.action() {
        Action::Kernel(function, config, _) => (
            format!("kernel {:?}", function.plan.kernel.name),
            match () {
                () if config.cooperative => "a cooperative launch has a queue of its own",
                () if function.plan.has_printf_buffer() => "the host must print its buffer",
                () => "its arguments need more than 64 bytes of alignment",
            },
        ),
        Action::Copy(_) | Action::Fill(_) => (
            format!("a {} node", work.kind()),
            "it needs the host, or another device",
        ),
        _ => return None,
    };
    let why = if crate::trace::is_on() {
        "a trace times each node"
    } else {
        why
    };
    Some(format!("{what} goes as in a stream: {why}"))
}
