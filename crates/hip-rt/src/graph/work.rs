//! What one node of a graph does.
//!
//! Kernels, and copies and fills whose ends the GPU can reach, are built ahead as packets. A replay submits
//! all other work as a stream would, between the runs of those packets.
//!
//! As PM4, a chain of up to about 55,000 kernels is one packet. So is a graph in layers that each wait for
//! the whole layer before, unless its parallel kernels need scratch memory. Any other graph keeps its
//! branches, and a replay costs the host something for each edge between them, for each allocating node, and
//! in Rust for each distinct buffer.
//!
//! A kernel with scratch memory is PM4 only while its queue keeps enough for all such kernels of the run. So
//! the first replay may be AQL for those, and they stay AQL if one needs a loan.

use std::any::Any;
use std::borrow::Borrow;
use std::fmt;
use std::sync::Arc;

use easy_ext::ext;

use super::capture::capture_wait;
use super::executable::replay;
use super::memory::GraphAllocation;
use super::nodes::Graph;
use super::uses::uses_of_arguments;
use crate::base::{Result, error};
use crate::device::Device;
use crate::kernel::{Arguments, LaunchConfig, PackedArguments};
use crate::launch;
use crate::module::{Arg, Function};
use crate::queue::StreamKind;
use crate::stream::Stream;
use crate::sync::{self, Event, ValueOperation};
use crate::transfer::{self, Completion, Memcpy, Memset, Storage};

/// An event that a graph keeps alive, such as an `Arc<Event>`.
pub type GraphEvent = Arc<dyn Borrow<Event> + Send + Sync>;

/// The kinds of [`Work`].
#[derive(Clone)]
#[non_exhaustive]
pub enum Action {
    /// Nothing. It only joins its dependencies.
    Empty,
    /// A launch, with its arguments at the kernel's offsets.
    Kernel(Function, LaunchConfig, PackedArguments),
    /// A copy. Pageable memory is read or written when the graph is replayed.
    Copy(Arc<Memcpy>),
    /// A fill.
    Fill(Arc<Memset>),
    /// A host function, as for [`Stream::run_on_host`]. It is not called after a GPU's failure.
    Host(Arc<dyn Fn() + Send + Sync>),
    /// A whole graph. A node gets a copy of its own.
    Child(Graph),
    /// Records an event.
    Record(GraphEvent),
    /// Waits for an event, as that stands when the graph is replayed.
    Wait(GraphEvent),
    /// Starts the use of memory whose address is the same in every replay.
    Allocate(GraphAllocation),
    /// Ends the use of such memory.
    Free(GraphAllocation),
    /// Changes words in memory and waits for them, one after another.
    Value(Arc<[ValueOperation]>),
}

/// What one node of a graph does. Clones are cheap.
#[derive(Clone)]
pub struct Work {
    action: Action,
    note: Option<Arc<dyn Any + Send + Sync>>,
}

impl From<Action> for Work {
    #[inline(always)]
    fn from(action: Action) -> Self {
        Self { action, note: None }
    }
}

impl From<Memcpy> for Work {
    fn from(copy: Memcpy) -> Self {
        Action::Copy(copy.into()).into()
    }
}

impl From<Memset> for Work {
    fn from(fill: Memset) -> Self {
        Action::Fill(fill.into()).into()
    }
}

impl Work {
    /// A launch, whose arguments are checked and copied as by [`Stream::launch`]. It keeps the function,
    /// and the buffers and textures among the arguments, alive.
    pub fn kernel(
        function: &Function,
        config: LaunchConfig,
        arguments: &[&dyn Arg],
    ) -> Result<Self> {
        let work = Self::from(Action::Kernel(
            function.clone(),
            config,
            function.pack(arguments)?,
        ));
        Ok(work.with_uses(uses_of_arguments(function.device(), arguments)))
    }

    /// Refuses a launch's shape, or a copy's or fill's range, as running it would.
    pub(super) fn check(&self, device: &Device) -> Result<()> {
        match &self.action {
            Action::Kernel(function, config, arguments) => {
                function.check_on(function.device(), config, arguments)
            }
            Action::Copy(copy) => copy.check(device),
            Action::Fill(fill) => fill.check(device),
            Action::Value(batch) => batch.iter().try_for_each(ValueOperation::check),
            _ => Ok(()),
        }
    }

    pub(super) fn action_mut(&mut self) -> &mut Action {
        &mut self.action
    }

    #[inline]
    pub(super) fn has_note_of(&self, other: &Self) -> bool {
        let address = |work: &Self| work.note.as_ref().map(|it| Arc::as_ptr(it).cast::<()>());
        address(self) == address(other) || self.has_uses_of(other)
    }

    #[inline]
    pub(super) fn is_like(&self, other: &Self) -> bool {
        std::mem::discriminant(&self.action) == std::mem::discriminant(&other.action)
    }

    /// Whether it sends nothing to a queue, so that no barrier has to wait for it.
    pub(super) fn is_instant(&self) -> bool {
        use Action::*;
        matches!(self.action, Empty | Child(_) | Allocate(_) | Free(_))
    }

    /// Whether it is a launch, a copy or a fill.
    pub(super) fn is_device_work(&self) -> bool {
        use Action::*;
        matches!(self.action, Kernel(..) | Copy(_) | Fill(_))
    }

    /// Whether it may hold its stream until the program, or another branch, has done something.
    pub(super) fn may_wait_for_ever(&self) -> bool {
        match &self.action {
            Action::Host(_) | Action::Wait(_) => true,
            Action::Value(batch) => batch.iter().any(ValueOperation::is_wait),
            _ => false,
        }
    }

    /// The addresses of a copy's or fill's ends, but for arrays.
    pub(super) fn addresses(&self) -> impl Iterator<Item = u64> {
        let ends = match &self.action {
            Action::Copy(copy) => [Some(&copy.target), Some(&copy.source)],
            Action::Fill(fill) => [Some(&fill.target), None],
            _ => [None; 2],
        };
        (ends.into_iter().flatten()).filter_map(|end| match end.storage {
            Storage::Linear { address, .. } => Some(address),
            Storage::Array(_) => None,
        })
    }

    pub(super) fn has_pageable_memory(&self, device: &Device) -> bool {
        (self.addresses()).any(|address| device.allocator().find(address).is_none())
    }

    pub(super) fn kind(&self) -> &'static str {
        match self.action {
            Action::Empty => "empty",
            Action::Kernel(..) => "kernel",
            Action::Copy(_) => "copy",
            Action::Fill(_) => "fill",
            Action::Host(_) => "host",
            Action::Child(_) => "child",
            Action::Record(_) => "record",
            Action::Wait(_) => "wait",
            Action::Allocate(_) => "allocate",
            Action::Free(_) => "free",
            Action::Value(_) => "value",
        }
    }

    /// Gives it another graph, if it has one.
    pub(super) fn replace_child(
        &mut self,
        other: impl FnOnce(&Graph) -> Result<Graph>,
    ) -> Result<()> {
        if let Action::Child(graph) = &mut self.action {
            *graph = other(graph)?;
        }
        Ok(())
    }
}

/// What a node does, and the caller's note on it.
#[ext(WorkExt)]
impl Work {
    /// What it does.
    pub fn action(&self) -> &Action {
        &self.action
    }

    /// The same, with a value of the caller's that goes wherever the work does.
    pub fn with_note(mut self, note: impl Any + Send + Sync) -> Self {
        self.note = Some(Arc::new(note));
        self
    }

    /// Its note, if it has one of this type.
    pub fn note<T: Any>(&self) -> Option<&T> {
        self.note.as_deref()?.downcast_ref()
    }
}

/// Does `work` after the earlier work of a stream that is not capturing.
///
/// # Safety
///
/// As for [`replay`].
pub(crate) unsafe fn perform(stream: &Stream, work: &Work) -> Result<()> {
    // SAFETY: the kernels are safe to run, and the memory that the work names is allocated.
    unsafe {
        match &work.action {
            Action::Empty => Ok(()),
            Action::Kernel(function, config, arguments) => {
                let (plan, arguments) = (&function.plan, Arguments::Packed(arguments));
                let write = |kernarg| plan.write_arguments(kernarg, arguments);
                on_device(stream, function.device(), |there| {
                    launch::slow_path(there, plan, config, &write)
                })
            }
            Action::Copy(copy) => transfer::run_copy(stream, copy, Completion::InStream),
            Action::Fill(fill) => transfer::run_fill(stream, fill, Completion::InStream),
            Action::Host(function) => {
                let function = function.clone();
                sync::launch_host_function(stream, move |reached| {
                    reached.map_or((), |()| function())
                })
            }
            Action::Child(graph) => {
                stream.check_runtime(graph.device(), "graph")?;
                replay(stream, &graph.instantiate()?)
            }
            Action::Record(event) => sync::record_event(stream, (**event).borrow()),
            Action::Wait(event) => capture_wait(stream, (**event).borrow()),
            Action::Allocate(_) | Action::Free(_) => Err(error!(
                InvalidValue,
                "only a graph's replay can allocate or free a graph's memory"
            )),
            Action::Value(batch) => batch.iter().try_for_each(|it| it.submit(stream)),
        }
    }
}

/// Gives `work` a stream of `device`, whose work takes the next place in this one.
fn on_device(
    stream: &Stream,
    device: &Device,
    work: impl FnOnce(&Stream) -> Result<()>,
) -> Result<()> {
    if device == stream.device() {
        return work(stream);
    }
    stream.check_runtime(device, "kernel")?;
    let there = device.create_stream(StreamKind::NonBlocking);
    sync::follow_stream(&there, stream)?;
    work(&there)?;
    sync::follow_stream(stream, &there)
}

impl fmt::Debug for Work {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.action {
            Action::Kernel(function, config, _) => {
                write!(
                    f,
                    "kernel {}<<<{}, {}>>>",
                    function.name(),
                    config.grid,
                    config.block
                )
            }
            Action::Allocate(memory) | Action::Free(memory) => {
                write!(
                    f,
                    "{} {} bytes at {:#x}",
                    self.kind(),
                    memory.size(),
                    memory.address()
                )
            }
            _ => f.write_str(self.kind()),
        }
    }
}

impl fmt::Debug for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Work::from(self.clone()).fmt(f)
    }
}
