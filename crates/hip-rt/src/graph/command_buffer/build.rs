//! From tasks to steps.

use std::collections::{HashMap, HashSet};

use aql_queue::Trace;

use super::loans::Loans;
use super::run::Run;
use super::{Branch, Built, CommandBuffer, Step};
use crate::base::Result;
use crate::device::Device;
use crate::graph::executable::GraphForm;
use crate::graph::layers::in_wide_layers;
use crate::graph::memory::MemoryPlan;
use crate::graph::schedule::{Place, Schedule, Spread};
use crate::graph::tasks::Task;
use crate::graph::work::{Action, Work, WorkExt};
use crate::stream::{Recorder, Recording};
use crate::sync::Event;

/// The run to which a branch's next packets are added.
#[derive(Clone, Copy)]
struct OpenRun {
    index: usize,
    /// How many tasks of the branch have finished when a packet starts that waits for none.
    finished: Option<u32>,
}

struct Builder {
    commands: CommandBuffer,
    /// By branch.
    open: Vec<Option<OpenRun>>,
    /// The event that follows each task that another branch waits for.
    events: HashMap<u32, usize>,
    /// The tasks that begin with a fence.
    fenced: HashSet<usize>,
}

impl CommandBuffer {
    /// Takes linear time, and submits nothing.
    pub(in crate::graph) fn build(tasks: &[Task], home: &Device, form: GraphForm) -> Result<Self> {
        let schedule = Schedule::of(tasks, home, Spread::OverBranches)?;
        if form.is_pm4_on(home)
            && schedule.branches.iter().all(|it| it.device == *home)
            && let Some(is_wide) = in_wide_layers(tasks, &schedule.order)
        {
            let flat = Self::of(tasks, &Schedule::of(tasks, home, Spread::None)?, form)?;
            let keeps_pace = |task: usize| !tasks[task].is_enabled || flat.may_overlap(task);
            if (0..tasks.len()).all(|task| !is_wide[task] || keeps_pace(task)) {
                return Ok(flat.commands);
            }
        }
        Ok(Self::of(tasks, &schedule, form)?.commands)
    }

    fn of(tasks: &[Task], schedule: &Schedule, form: GraphForm) -> Result<Builder> {
        let (memory, mut follows_alias) = MemoryPlan::of(tasks, schedule);
        let branches = schedule.branches.iter().map(|branch| {
            let (device, recorder) = (&branch.device, Recorder::new(&branch.device));
            let is_pm4 = form.is_pm4_on(device);
            let trace = is_pm4.then(|| device.state.agent.health.new_trace());
            Ok(Branch {
                recorder: if is_pm4 { recorder.for_pm4() } else { recorder },
                trace: trace.transpose()?,
                is_root: branch.is_root,
                is_leaf: schedule.is_leaf(branch),
            })
        });
        let mut builder = Builder {
            commands: Self {
                steps: Vec::new(),
                runs: Vec::new(),
                branches: branches.collect::<Result<_>>()?,
                events: Vec::new(),
                built: vec![Built::Nothing; tasks.len()],
                loans: Loans::default(),
                memory,
            },
            open: vec![None; schedule.branches.len()],
            events: HashMap::new(),
            fenced: HashSet::new(),
        };
        for &index in &schedule.order {
            let (at, task) = (index as usize, &tasks[index as usize]);
            let needs_fence = (task.before.iter()).any(|&from| follows_alias[from as usize]);
            if !task.work.is_instant() {
                builder.add(index, task, &schedule.places[at], needs_fence);
                continue;
            }
            follows_alias[at] |= needs_fence;
            if let Action::Allocate(_) | Action::Free(_) = task.work.action() {
                builder.commands.built[at] = Built::Fixed;
            }
        }
        Ok(builder)
    }
}

impl Builder {
    /// Whether a task runs beside its neighbours in an indirect buffer, where it does not depend on them.
    fn may_overlap(&self, task: usize) -> bool {
        let Built::Dispatch { run, index, .. } = self.commands.built[task] else {
            return false;
        };
        let recording = &self.commands.runs[run as usize].recording;
        recording.is_always_pm4(index as usize) && !self.fenced.contains(&task)
    }

    fn add(&mut self, index: u32, task: &Task, place: &Place, needs_fence: bool) {
        let branch = place.branch;
        for awaited in &place.waits {
            self.add_step(branch, Step::Wait(self.events[awaited]));
        }
        if needs_fence {
            self.fenced.insert(index as usize);
            let open = self.open_run(branch);
            open.finished = None;
            let run = open.index;
            self.commands.runs[run].recording.packets.push_fence();
        }
        if task.is_enabled && !self.add_packets(index as usize, &task.work, place) {
            self.add_step(branch, Step::Task(index as usize));
        }
        if place.is_awaited {
            let event = self.commands.events.len();
            self.commands.events.push(Event::new().untimed());
            self.events.insert(index, event);
            self.add_step(branch, Step::Record(event));
        }
    }

    fn add_step(&mut self, branch: usize, step: Step) {
        self.open[branch] = None;
        self.commands.steps.push((branch, step));
    }

    fn open_run(&mut self, branch: usize) -> &mut OpenRun {
        let CommandBuffer {
            steps,
            runs,
            branches,
            ..
        } = &mut self.commands;
        self.open[branch].get_or_insert_with(|| {
            let index = runs.len();
            let trace = branches[branch].trace.as_ref().map(Trace::address);
            runs.push(Run::new(branches[branch].device(), trace));
            steps.push((branch, Step::Run(index)));
            let finished = None;
            OpenRun { index, finished }
        })
    }

    /// Returns false if the work needs the host.
    fn add_packets(&mut self, task: usize, work: &Work, place: &Place) -> bool {
        let branch = place.branch;
        let was_open = self.open[branch].is_some();
        let OpenRun { index, finished } = *self.open_run(branch);
        let run = &mut self.commands.runs[index].recording;
        let first = run.len();
        let append = |recording: &Recording| run.append(recording);
        let is_kept = (self.commands.branches[branch].record(work, append)).is_some();
        let count = run.len() - first;
        if count == 1 && finished.is_some_and(|finished| place.after <= finished) {
            run.packets.clear_last_barrier_bit();
        } else if count > 0 {
            self.open_run(branch).finished = Some(place.position);
        } else if !was_open {
            self.open[branch] = None;
            self.commands.runs.pop();
            self.commands.steps.pop();
        }
        if is_kept {
            (self.commands.loans).note(task, work, branch, &self.commands.branches);
            self.commands.built[task] = match count {
                1 => Built::Dispatch {
                    branch: branch as u32,
                    run: index as u32,
                    index: first as u32,
                },
                _ => Built::Fixed,
            };
        }
        is_kept
    }
}
