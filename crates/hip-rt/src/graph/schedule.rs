//! Which stream runs each task of a graph, and what it waits for there.
//!
//! A *branch* is the tasks that one stream runs. A task joins a branch whose last task it must wait for in
//! any case, so a chain is one branch, and no task waits for one that it does not depend on. Only a graph
//! that is wider than its limit has branches with unrelated tasks, whose packets then overlap.

use smallvec::SmallVec;

use super::tasks::{Task, in_order};
use super::work::{Action, Work, WorkExt};
use crate::base::{Result, error};
use crate::device::Device;

/// The most branches on one device of a graph with tasks that can wait for ever. Without those, more
/// branches than hardware queues would only take turns.
const MAX_BRANCHES: usize = 32;

/// Where the tasks of one device go that do not depend on each other.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Spread {
    OverBranches,
    /// All in one branch.
    None,
}

pub(super) struct Branch {
    pub(super) device: Device,
    tasks: Vec<u32>,
    /// How many tasks of each branch are known to finish before its next one starts.
    known: Vec<u32>,
    /// Whether its first task waits for no other branch.
    pub(super) is_root: bool,
}

/// Where a task runs. An instant one runs nowhere.
#[derive(Clone, Default)]
pub(super) struct Place {
    pub(super) branch: usize,
    /// How many tasks of its branch come before it.
    pub(super) position: u32,
    /// How many of those must have finished before it starts.
    pub(super) after: u32,
    /// The tasks of other branches that it waits for.
    pub(super) waits: SmallVec<[u32; 2]>,
    /// Whether another branch waits for it.
    pub(super) is_awaited: bool,
    /// Whether a later task of its branch carries its chain on.
    is_continued: bool,
}

pub(super) struct Schedule {
    /// The tasks in the order of their submission.
    pub(super) order: Vec<u32>,
    /// By task.
    pub(super) places: Vec<Place>,
    pub(super) branches: Vec<Branch>,
    /// The clocks of all tasks, each `width` long.
    clocks: Vec<u32>,
    width: usize,
    /// For each task, how many of its dependents have no place yet.
    unplaced: Vec<u32>,
    /// The most branches on one device.
    limit: usize,
}

fn device_of(work: &Work) -> Option<&Device> {
    match work.action() {
        Action::Kernel(function, ..) => Some(function.device()),
        _ => None,
    }
}

fn merge(clock: &mut [u32], other: &[u32]) {
    for (own, other) in clock.iter_mut().zip(other) {
        *own = (*own).max(*other);
    }
}

impl Schedule {
    /// Work that any device can do goes to `home`, unless it carries on a branch of another.
    pub(super) fn of(tasks: &[Task], home: &Device, spread: Spread) -> Result<Self> {
        let (mut devices, mut unplaced) = (vec![home], vec![0; tasks.len()]);
        let mut limit = home.state.agent.settings.queues.min(MAX_BRANCHES);
        for task in tasks {
            devices.extend(device_of(&task.work).filter(|it| !devices.contains(it)));
            (task.before.iter()).for_each(|&from| unplaced[from as usize] += 1);
            if task.work.may_wait_for_ever() {
                limit = MAX_BRANCHES;
            }
        }
        if spread == Spread::None {
            limit = 1;
        }
        if !(devices.iter()).all(|it| std::sync::Arc::ptr_eq(&it.runtime.0, &home.runtime.0)) {
            return Err(error!(
                InvalidDevice,
                "a kernel belongs to another runtime than its graph"
            ));
        }
        // A copy of pageable memory can hold up the thread that submits the other branches.
        let order = in_order(tasks, |work| work.has_pageable_memory(home))?;
        let width = (limit * devices.len()).min(tasks.len());
        let mut schedule = Self {
            order: Vec::new(),
            places: vec![Place::default(); tasks.len()],
            branches: Vec::new(),
            clocks: vec![0; tasks.len() * width],
            width,
            unplaced,
            limit,
        };
        let mut clock = vec![0; width];
        for &index in &order {
            let task = &tasks[index as usize];
            clock.fill(0);
            for &from in &task.before {
                merge(&mut clock, schedule.clock(from));
                schedule.unplaced[from as usize] -= 1;
            }
            if !task.work.is_instant() {
                let branch = schedule.choose(&clock, device_of(&task.work), home);
                schedule.place(index, branch, &mut clock);
            }
            schedule.clocks[index as usize * width..][..width].copy_from_slice(&clock);
        }
        schedule.order = order;
        Ok(schedule)
    }

    /// For each branch, how many of its tasks have finished when this one has.
    pub(super) fn clock(&self, task: u32) -> &[u32] {
        &self.clocks[task as usize * self.width..][..self.width]
    }

    /// Whether no other branch waits for the end of this one.
    pub(super) fn is_leaf(&self, branch: &Branch) -> bool {
        (branch.tasks.last()).is_some_and(|&last| !self.places[last as usize].is_awaited)
    }

    /// The last task of `branch` that a task with this `clock` depends on.
    fn latest(&self, branch: usize, clock: &[u32]) -> Option<u32> {
        let position = clock[branch].checked_sub(1)?;
        Some(self.branches[branch].tasks[position as usize])
    }

    /// Whether that task finishes before one of another branch that it depends on too.
    fn is_implied(&self, branch: usize, clock: &[u32]) -> bool {
        let others = (0..self.branches.len()).filter(|&other| other != branch);
        (others.filter_map(|other| self.latest(other, clock)))
            .any(|task| self.clock(task)[branch] >= clock[branch])
    }

    fn choose(&mut self, clock: &[u32], device: Option<&Device>, home: &Device) -> usize {
        let all = || 0..self.branches.len();
        let suits = |&branch: &usize| device.is_none_or(|it| *it == self.branches[branch].device);
        let length = |branch: usize| self.branches[branch].tasks.len();

        // A last task with other dependents is better left to one of those.
        let finished = (all().filter(suits)).filter(|&it| clock[it] as usize == length(it));
        let is_wanted = |task: u32| self.unplaced[task as usize] > 0;
        let cost = |&it: &usize| {
            let is_wanted = self.latest(it, clock).is_some_and(is_wanted);
            (is_wanted, self.is_implied(it, clock))
        };
        if let Some(branch) = finished.min_by_key(cost) {
            return branch;
        }

        let device = device.unwrap_or(home);
        let here = || all().filter(|&branch| self.branches[branch].device == *device);
        if here().count() == self.limit {
            let ends_chain = |task: u32| !self.places[task as usize].is_continued;
            let cost = |&it: &usize| (!self.latest(it, clock).is_some_and(ends_chain), length(it));
            return here().min_by_key(cost).expect("the limit is at least one");
        }
        self.branches.push(Branch {
            device: device.clone(),
            tasks: Vec::new(),
            known: vec![0; self.width],
            is_root: false,
        });
        self.branches.len() - 1
    }

    /// Appends `task` to `branch`, and enters it in its own `clock`.
    fn place(&mut self, task: u32, branch: usize, clock: &mut [u32]) {
        let mut known = std::mem::take(&mut self.branches[branch].known);
        let is_needed = |&other: &usize| {
            other != branch && clock[other] > known[other] && !self.is_implied(other, clock)
        };
        let others = (0..self.branches.len()).filter(is_needed);
        let waits = SmallVec::from_iter(others.filter_map(|other| self.latest(other, clock)));
        for &awaited in &waits {
            self.places[awaited as usize].is_awaited = true;
        }
        if let Some(previous) = self.latest(branch, clock) {
            self.places[previous as usize].is_continued = true;
        }
        merge(&mut known, clock);

        let own = &mut self.branches[branch];
        let position = own.tasks.len() as u32;
        own.known = known;
        own.is_root |= position == 0 && waits.is_empty();
        own.tasks.push(task);
        self.places[task as usize] = Place {
            branch,
            position,
            after: std::mem::replace(&mut clock[branch], position + 1),
            waits,
            ..Place::default()
        };
    }
}
