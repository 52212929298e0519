//! The node that each kind of work becomes on a capturing stream.

use super::{Capture, State, with_capture};
use crate::base::Result;
use crate::graph::memory::GraphAllocation;
use crate::graph::nodes::{GraphExt, Node, Retained};
use crate::graph::tasks::{Task, in_order};
use crate::graph::uses::ReplayUses;
use crate::graph::work::{Action, Work, WorkExt};
use crate::kernel::{LaunchConfig, PackedArguments};
use crate::module::Function;
use crate::resource::MemoryPool;
use crate::stream::Stream;

pub(crate) fn capture_work(stream: &Stream, work: Work) -> Result<()> {
    with_capture(stream, |state, member| state.add(member, work))
}

/// `pack` writes the kernel's parameters. `None` means that the stream is not capturing.
///
/// An engine does this for every kernel of every token, so the node is made in its place, and each lock
/// is taken once.
#[inline(always)]
pub(crate) fn capture_launch(
    stream: &Stream,
    function: &Function,
    config: &LaunchConfig,
    pack: impl FnOnce(&mut PackedArguments) -> Result<()>,
) -> Option<Result<()>> {
    stream.capture.with_membership(|own| {
        let mut state = Capture::behind(&own.capture).state.lock();
        let state = state.as_mut()?;
        Some(state.add_launch(own.member, stream, function, config, pack))
    })
}

impl State {
    #[inline(always)]
    fn add_launch(
        &mut self,
        member: usize,
        stream: &Stream,
        function: &Function,
        config: &LaunchConfig,
        pack: impl FnOnce(&mut PackedArguments) -> Result<()>,
    ) -> Result<()> {
        stream.device().check()?;
        function.plan.check_quickly(config, &stream.order.pool)?;
        self.check()?;
        let dependencies = &mut self.members[member].dependencies;
        let node = self
            .graph
            .add_launch(function, config, dependencies, pack)?;
        match &mut dependencies[..] {
            [only] => only.index = node.index,
            _ => *dependencies = vec![node],
        }
        Ok(())
    }
}

/// Adds the enabled `tasks` of an executable with their edges, and retains its `objects`.
pub(in crate::graph) fn capture_tasks<'a>(
    stream: &Stream,
    tasks: &[Task],
    objects: impl Iterator<Item = &'a Retained>,
) -> Result<()> {
    let order = in_order(tasks, |_| false)?;
    let uses = ReplayUses::of(tasks);
    let uses = uses.as_ref().map_or(&[][..], |uses| &uses.all);
    with_capture(stream, |state, member| {
        state.await_uses(member, uses);
        let (graph, dependencies) = (&state.graph, &mut state.members[member].dependencies);
        objects.for_each(|object| graph.retain(object.clone(), 1));
        // The node after which each task has finished, unless that is the start.
        let mut ends = vec![None; tasks.len()];
        let mut is_last = vec![true; tasks.len()];
        let distinct = |mut nodes: Vec<Node>| {
            nodes.sort_by_key(|node| node.index);
            nodes.dedup();
            nodes
        };
        for index in order {
            let task = &tasks[index as usize];
            (task.before.iter()).for_each(|&from| is_last[from as usize] = false);
            let before =
                distinct((task.before.iter().filter_map(|&it| ends[it as usize])).collect());
            let after = if before.is_empty() {
                &*dependencies
            } else {
                &before
            };
            let is_empty = matches!(task.work.action(), Action::Empty | Action::Child(_))
                && task.work.uses().is_empty();
            ends[index as usize] = match (task.is_enabled && !is_empty, &before[..]) {
                (true, _) => Some(graph.add(task.work.clone(), after)?),
                (false, [] | [_]) => before.first().copied(),
                (false, _) => Some(graph.add(Action::Empty, after)?),
            };
        }
        let last =
            (ends.into_iter().zip(is_last)).filter_map(|(end, is_last)| end.filter(|_| is_last));
        if let last @ [_, ..] = &distinct(last.collect())[..] {
            *dependencies = last.to_vec();
        }
        state.note_uses(member, uses);
        Ok(())
    })
}

/// The memory is the graph's, but lies where the pool's does and has its access.
pub(crate) fn capture_allocation(stream: &Stream, pool: &MemoryPool, size: usize) -> Result<u64> {
    let owner = pool.device();
    with_capture(stream, |state, member| {
        let freed = &mut state.members[member].freed;
        let fits = |old: &GraphAllocation| old.suits(owner, size);
        let memory = match freed.iter().rposition(fits) {
            Some(index) => freed.swap_remove(index).reuse(size),
            None => GraphAllocation::new(owner, size)?,
        };
        for peer in owner.runtime().devices() {
            if pool.is_accessible_by(&peer) {
                memory.share_with(&peer)?;
            }
        }
        state.add(member, Action::Allocate(memory.clone()).into())?;
        Ok(memory.address())
    })
}

pub(crate) fn capture_free(stream: &Stream, address: u64) -> Result<()> {
    let memory = GraphAllocation::at(stream.device().runtime(), address)?;
    with_capture(stream, |state, member| {
        state.add(member, Action::Free(memory.clone()).into())?;
        if memory.suits(memory.device(), memory.room()) {
            state.members[member].freed.push(memory);
        }
        Ok(())
    })
}
