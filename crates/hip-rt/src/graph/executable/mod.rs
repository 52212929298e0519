//! A graph that is ready for replay, and changes to it.
//!
//! A change only notes which tasks it touched. The next replay brings the packets up to date, so no change
//! waits for a replay, or for the GPU.

mod changes;
mod replay;

use std::fmt;
use std::sync::Arc;

use easy_ext::ext;

use super::command_buffer::Change;
use super::nodes::{Graph, Node, check_replacement};
use super::tasks::{Flattened, Mismatch, compare, match_by_index};
use super::user_objects::UserObjects;
use super::work::{Action, Work, WorkExt};
use crate::base::{Mutex, Result, SpinMutex, error, rank};
use crate::device::Device;
use crate::kernel::{Arguments, LaunchConfig, PackedArguments};
use crate::module::Function;
use changes::{State, Version};
use replay::Replays;
pub(crate) use replay::{capture_replay, prepare_replay, replay};

/// How an [`Executable`] gives the GPU its kernels, copies and fills.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum GraphForm {
    /// An AQL packet for each, as a stream does.
    Aql,
    /// One packet for each run of them, which names PM4 commands that stay on the GPU. That needs gfx10.3,
    /// gfx11 or gfx12, and has not run on a real one. What cannot go so [stays AQL](Executable::fallbacks).
    Pm4,
}

impl GraphForm {
    pub(super) fn is_pm4_on(self, device: &Device) -> bool {
        self == Self::Pm4 && device.gpu().chip().family.pm4.is_some()
    }
}

/// A graph's work as ready-made packets. Later changes to the graph do not reach it.
///
/// It may be changed or dropped while replays are in flight, which go on as they were.
#[doc(alias("hipGraphExec_t", "GraphExec"))]
pub struct Executable {
    /// Held for the whole submission of a replay, and taken before `state`.
    replays: Mutex<Replays, { rank::EXECUTABLE }>,
    state: SpinMutex<State, { rank::EXECUTABLE }>,
    pub(crate) device: Device,
}

impl Graph {
    /// Checks the edges, and builds the packets and their arguments, in linear time. The form is
    /// AQL, unless `BAREHIP_GRAPH_PM4` is set.
    #[doc(alias = "hipGraphInstantiate")]
    pub fn instantiate(&self) -> Result<Executable> {
        self.instantiate_as(match self.device().state.agent.settings.graphs_use_pm4 {
            true => GraphForm::Pm4,
            false => GraphForm::Aql,
        })
    }

    /// As [`instantiate`](Self::instantiate), in this `form`.
    pub fn instantiate_as(&self, form: GraphForm) -> Result<Executable> {
        let device = self.device().clone();
        device.runtime.0.context.check()?;
        let Flattened { tasks, objects } = Flattened::of(self)?;
        let replays = Mutex::new(Replays::new(&tasks, &device, form)?);
        let state = SpinMutex::new(State::new(Version {
            tasks: Arc::new(tasks),
            objects: UserObjects::new(objects, &device),
            frees_on_replay: false,
        }));
        Ok(Executable {
            replays,
            state,
            device,
        })
    }
}

impl Executable {
    /// If its form is PM4, a sentence for each kernel, copy or fill that its latest replay gave the GPU in
    /// another way, with the reason.
    pub fn fallbacks(&self) -> Vec<String> {
        let replays = self.replays.lock();
        let tasks = self.state.lock().version.tasks.clone();
        let fallbacks = replays.fallbacks(&tasks);
        // If a change has replaced those tasks, their drop may run the program's code.
        drop(replays);
        fallbacks
    }

    /// What `node`, of the graph that it was made from or a child of that, does here.
    pub fn work(&self, node: Node) -> Result<Work> {
        let mut state = self.state.lock();
        let place = state.place(node)?;
        Ok(state.version.tasks[place].work.clone())
    }

    /// Gives `node` other work of the same kind, for later replays. A child graph keeps its shape.
    #[doc(alias = "hipGraphExecNodeSetParams")]
    pub fn set_work(&self, node: Node, work: impl Into<Work>) -> Result<()> {
        let work = work.into();
        check_replacement(&self.work(node)?, &work)?;
        let alone = Graph::new(&self.device);
        alone.add(work, &[])?;
        let new = Flattened::of(&alone)?;

        let mut state = self.state.lock();
        let start = state.place(node)?;
        let span = start..start + state.version.tasks[start].span;
        let own = (start, &state.version.tasks[span.clone()]);
        compare(own, &new.tasks, &self.device)
            .map_err(|why| error!(InvalidValue, "the executable cannot take this work: {why}"))?;
        let old_work = state.assign(start, new.tasks.iter().map(|task| &task.work));
        let old_objects = (span.len() > 1).then(|| {
            let others = (state.version.objects.iter().flat_map(|it| &it.all))
                .filter(|(owner, _)| !owner.is_some_and(|task| span.contains(&task)));
            let own =
                (new.objects.iter()).map(|(owner, it)| (owner.map(|at| start + at), it.clone()));
            let objects = UserObjects::new(others.cloned().chain(own).collect(), &self.device);
            std::mem::replace(&mut state.version.objects, objects)
        });
        drop(state);
        drop((old_work, old_objects));
        Ok(())
    }

    /// Takes all its work from `graph`, whose nodes were added in the same order, of the same
    /// kinds and with the same edges as its own. At a mismatch it stays as it was.
    #[doc(alias = "hipGraphExecUpdate")]
    pub fn update(&self, graph: &Graph) -> Result<std::result::Result<(), Mismatch>> {
        // Declared first, so that it is dropped with no lock held.
        let mut new = Flattened::default();
        let mut state = self.state.lock();
        let contents = graph.contents();
        let old_work = if match_by_index(&state.version.tasks, &contents, &self.device) {
            (new.objects).extend(contents.objects().map(|object| (None, object)));
            let old = state.assign(0, contents.entries().map(|(_, entry)| &entry.work));
            drop(contents);
            old
        } else {
            drop(contents);
            new = Flattened::of(graph)?;
            if let Err(mismatch) = compare((0, &state.version.tasks), &new.tasks, &self.device) {
                return Ok(Err(mismatch));
            }
            state.assign(0, new.tasks.iter().map(|task| &task.work))
        };
        let objects = UserObjects::new(std::mem::take(&mut new.objects), &self.device);
        let old_objects = std::mem::replace(&mut state.version.objects, objects);
        drop(state);
        drop((old_work, old_objects));
        Ok(Ok(()))
    }

    /// Whether replays run a kernel, copy or fill.
    #[doc(alias = "hipGraphNodeGetEnabled")]
    pub fn is_enabled(&self, node: Node) -> Result<bool> {
        let mut state = self.state.lock();
        let place = state.switchable(node)?;
        Ok(state.version.tasks[place].is_enabled)
    }

    /// Makes later replays run or skip a kernel, copy or fill. Its edges hold either way.
    #[doc(alias = "hipGraphNodeSetEnabled")]
    pub fn set_enabled(&self, node: Node, is_enabled: bool) -> Result<()> {
        let mut state = self.state.lock();
        let place = state.switchable(node)?;
        if state.version.tasks[place].is_enabled != is_enabled {
            Arc::make_mut(&mut state.version.tasks)[place].is_enabled = is_enabled;
            state.changes.note(place, Change::Switch);
        }
        Ok(())
    }
}

/// Changes as C makes them.
#[ext(ExecutableExt)]
impl Executable {
    /// Lets a replay take over memory that an earlier one allocated and nobody freed, which is
    /// otherwise an error.
    #[doc(alias = "hipGraphInstantiateFlagAutoFreeOnLaunch")]
    pub fn free_on_replay(&self) {
        self.state.lock().version.frees_on_replay = true;
    }

    /// Gives a kernel's `node` another launch, for later replays. It keeps its note, and stays
    /// cooperative if it is.
    ///
    /// # Safety
    ///
    /// [`Arguments::Pointers`] is as [`Stream::launch_raw`](crate::raw::StreamExt::launch_raw) needs it.
    #[inline]
    #[doc(alias = "hipGraphExecKernelNodeSetParams")]
    pub unsafe fn set_launch(
        &self,
        node: Node,
        function: &Function,
        mut config: LaunchConfig,
        arguments: Arguments<'_>,
    ) -> Result<()> {
        let mut parameters = PackedArguments::new();
        // SAFETY: each pointer is null, or readable for its parameter's size.
        unsafe { function.plan.pack_raw(&mut parameters, arguments) }?;
        let mut guard = self.state.lock();
        let state = &mut *guard;
        let place = state.place(node)?;
        let task = &mut Arc::make_mut(&mut state.version.tasks)[place];
        let Action::Kernel(old_function, old_config, _) = task.work.action() else {
            return Err(error!(InvalidValue, "this is no kernel node"));
        };
        config.cooperative = old_config.cooperative;
        (function.plan).check_quickly(&config, &function.device().state.queue_pool)?;
        if old_function == function && *old_config == config {
            state.changes.set_parameters(place, task, &parameters);
            return Ok(());
        }
        let new = Action::Kernel(function.clone(), config, parameters);
        let old = std::mem::replace(task.work.action_mut(), new);
        state.changes.note(place, Change::Work);
        drop(guard);
        drop(old);
        Ok(())
    }
}

impl fmt::Debug for Executable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = self.state.lock().version.tasks.len();
        write!(f, "Executable({count} tasks)")
    }
}
