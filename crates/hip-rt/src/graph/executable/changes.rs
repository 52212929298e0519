//! An executable's work, and which of it has changed since the latest replay.

use std::collections::HashMap;
use std::sync::Arc;

use crate::base::{Result, error};
use crate::graph::command_buffer::Change;
use crate::graph::nodes::Node;
use crate::graph::tasks::Task;
use crate::graph::user_objects::UserObjects;
use crate::graph::work::{Action, Work, WorkExt};
use crate::kernel::copy_argument;

/// What a replay does. It takes a clone, so a change copies the tasks only while one is being submitted.
#[derive(Clone)]
pub(super) struct Version {
    pub(super) tasks: Arc<Vec<Task>>,
    pub(super) objects: Option<Arc<UserObjects>>,
    pub(super) frees_on_replay: bool,
}

pub(super) struct State {
    pub(super) version: Version,
    pub(super) changes: Changes,
    /// The task of each node, worked out when one is first named that is not at its own index.
    places: HashMap<Node, usize>,
}

pub(super) struct Changes {
    by_task: Vec<Change>,
    /// The tasks that have one.
    tasks: Vec<u32>,
}

impl State {
    pub(super) fn new(version: Version) -> Self {
        let changes = Changes {
            by_task: vec![Change::None; version.tasks.len()],
            tasks: Vec::new(),
        };
        Self {
            version,
            changes,
            places: HashMap::new(),
        }
    }

    #[inline]
    pub(super) fn place(&mut self, node: Node) -> Result<usize> {
        let index = node.index as usize;
        let is_first =
            |task: &Task| task.source == node && (task.span > 1 || !task.work.is_instant());
        match self.version.tasks.get(index).is_some_and(is_first) {
            true => Ok(index),
            false => self.look_up(node),
        }
    }

    fn look_up(&mut self, node: Node) -> Result<usize> {
        if self.places.is_empty() {
            // Backwards, so that a child graph's opening task replaces its closing one.
            let places = self.version.tasks.iter().enumerate().rev();
            (self.places).extend(places.map(|(index, task)| (task.source, index)));
        }
        (self.places.get(&node).copied()).ok_or_else(|| {
            error!(
                InvalidValue,
                "the node was not in the graph when the executable was made from that"
            )
        })
    }

    /// The task of a node that can be disabled.
    pub(super) fn switchable(&mut self, node: Node) -> Result<usize> {
        let place = self.place(node)?;
        let work = &self.version.tasks[place].work;
        if !work.is_device_work() {
            let kind = work.kind();
            return Err(error!(
                InvalidValue,
                "only a kernel, copy or fill can be disabled, and this is a {kind} node"
            ));
        }
        Ok(place)
    }

    /// Gives the tasks from `start` the work of `new`. Returns what they had, whose drop may run the
    /// program's code.
    #[inline]
    pub(super) fn assign<'a>(
        &mut self,
        start: usize,
        new: impl Iterator<Item = &'a Work>,
    ) -> Vec<Work> {
        let (tasks, mut replaced) = (Arc::make_mut(&mut self.version.tasks), Vec::new());
        for ((index, task), new) in (start..).zip(&mut tasks[start..]).zip(new) {
            let change = match (task.work.action(), new.action()) {
                (Action::Kernel(function, config, _), Action::Kernel(same, shape, parameters))
                    if function == same && config == shape && task.work.has_note_of(new) =>
                {
                    self.changes.set_parameters(index, task, parameters);
                    continue;
                }
                (Action::Copy(old), Action::Copy(new)) if old == new => Change::None,
                (Action::Fill(old), Action::Fill(new)) if old == new => Change::None,
                // It could hold up the unrelated tasks that share its branch, so it needs a new schedule.
                _ if new.may_wait_for_ever() && !task.work.may_wait_for_ever() => Change::Switch,
                _ => Change::Work,
            };
            self.changes.note(index, change);
            replaced.push(std::mem::replace(&mut task.work, new.clone()));
        }
        replaced
    }
}

impl Changes {
    #[inline]
    pub(super) fn note(&mut self, task: usize, change: Change) {
        let known = &mut self.by_task[task];
        if change > *known && std::mem::replace(known, change) == Change::None {
            self.tasks.push(task as u32);
        }
    }

    /// Gives a kernel's `task`, which has this `index`, other parameters.
    #[inline]
    pub(super) fn set_parameters(&mut self, index: usize, task: &mut Task, new: &[u8]) {
        let Action::Kernel(function, _, old) = task.work.action_mut() else {
            return;
        };
        let size = function.plan.parameters_end as usize;
        let (old, new) = (&mut old[..size], &new[..size]);
        if old != new {
            // SAFETY: both are slices of that length.
            unsafe { copy_argument(old.as_mut_ptr(), new.as_ptr(), size) };
            self.note(index, Change::Parameters);
        }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.tasks.is_empty()
    }

    /// Forgets them all, and yields each.
    pub(super) fn drain(&mut self) -> impl Iterator<Item = (usize, Change)> {
        let take = |task: u32| {
            (
                task as usize,
                std::mem::take(&mut self.by_task[task as usize]),
            )
        };
        self.tasks.drain(..).map(take)
    }
}
