//! The one way into a stream, for all work that is not on a fast path.

mod ordered;

use std::sync::Arc;

use easy_ext::ext;

use crate::base::{Error, Result};
use crate::device::Runtime;
use crate::graph::{self, Action, Executable, Work, WorkExt};
use crate::kernel::{LaunchConfig, PackedArguments};
use crate::launch;
use crate::module::Function;
use crate::stream::Stream;
use crate::sync::{self, Event, ValueOperation};
use crate::trace::{self, Label, Timing};
use crate::transfer::{self, Completion, Memcpy, Memset};
pub(crate) use ordered::{
    await_use, submit_ordered_copy, submit_ordered_fill, submit_ordered_launch, submit_using,
};

/// What is submitted to a stream, as an [`Observer`] is told.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Operation<'a> {
    /// A kernel, and the shape of its launch.
    Launch(&'a Function, &'a LaunchConfig),
    /// A copy, whose extent gives the bytes. [`Memcpy::actual_direction`] gives the direction.
    Copy(&'a Memcpy),
    /// A fill.
    Fill(&'a Memset),
    /// A whole graph.
    Replay(&'a Executable),
    /// The launches of a batch.
    Batch,
    /// A wait for an event.
    WaitEvent(&'a Event),
    /// Any other work: an event's record, a host function, or an operation on a pool or a word.
    Other,
}

impl<'a> Operation<'a> {
    pub(crate) fn of(work: &'a Work) -> Self {
        match work.action() {
            Action::Kernel(function, config, _) => Self::Launch(function, config),
            Action::Copy(copy) => Self::Copy(copy),
            Action::Fill(fill) => Self::Fill(fill),
            _ => Self::Other,
        }
    }

    fn label(self, stream: &Stream) -> Option<Label> {
        match self {
            Self::Launch(function, _) => Some(Label::kernel(function.name())),
            Self::Copy(copy) => Label::copy(copy, stream.device()),
            Self::Fill(fill) => Label::fill(fill),
            Self::Replay(_) => Some(Label::replay()),
            Self::Batch => Some(Label::batch()),
            _ => None,
        }
    }
}

/// The hook for tracing, which [`ObserverExt::set_observer`] installs.
///
/// It is called on the submitting thread, and not for work that is captured. It may submit work of
/// its own, such as events that time the operation, and is then told of that too. The launches of a
/// multi-grid nest: `before` is called for each of them, and then `after` in reverse order.
pub trait Observer: Send + Sync {
    /// Called before `operation` takes its place in `stream`.
    fn before(&self, stream: &Stream, operation: Operation<'_>);

    /// Called after that, with the error if it failed. The GPU may not have run it yet.
    fn after(&self, stream: &Stream, operation: Operation<'_>, error: Option<&Error>);
}

/// Tracing.
#[ext(ObserverExt)]
impl Runtime {
    /// Installs the observer of all its streams, or removes it. While there is one, no work takes a fast path.
    pub fn set_observer(&self, observer: Option<Arc<dyn Observer>>) -> Result<()> {
        self.0.allocator.check_not_forked()?;
        let mut current = self.0.observer.lock();
        for device in &self.0.devices {
            device
                .queue_pool
                .set_slow_path_only(observer.is_some() || trace::is_on());
        }
        let old = std::mem::replace(&mut *current, observer.map(|it| Box::new(it) as _));
        // The old one's drop is the caller's code, which runs with no lock held.
        drop(current);
        drop(old);
        Ok(())
    }
}

/// Submits one operation:
///
/// 1. A forked child, or a device that has had a fault, gets its error.
/// 2. A capturing stream calls `capture` to make a node. Without one the capture is invalidated.
/// 3. Else `run` does the work, between the calls of any observer. It gets its queue from
///    [`Stream::begin_work`], which orders that against the null stream.
#[inline(always)]
pub(crate) fn submit<T>(
    stream: &Stream,
    operation: Operation<'_>,
    capture: Option<&dyn Fn() -> Result<T>>,
    run: impl FnOnce() -> Result<T>,
) -> Result<T> {
    stream.device().check()?;
    // A wait for a captured event brings the stream into that capture.
    let joins = matches!(operation, Operation::WaitEvent(event) if event.captured.get().is_some());
    match capture {
        Some(capture) if joins || stream.is_capturing() => return capture(),
        Some(_) => {}
        None => stream.check_is_live()?,
    }
    let is_observed = stream.order.pool.is_slow_path_only();
    let observer = is_observed.then(|| observer_of(stream)).flatten();
    if let Some(observer) = &observer {
        observer.before(stream, operation);
    }
    let label = || operation.label(stream);
    let timing = is_observed.then(|| Timing::begin(stream, label)).flatten();
    let outcome = run();
    if let Some(timing) = timing {
        timing.end(stream, outcome.as_ref().err());
    }
    if let Some(observer) = &observer {
        observer.after(stream, operation, outcome.as_ref().err());
    }
    outcome
}

/// The runtime's observer, unless the stream only records packets.
#[cold]
fn observer_of(stream: &Stream) -> Option<Arc<dyn Observer>> {
    let installed = &stream.device().runtime.0.observer;
    let observer = installed.lock().as_ref()?.downcast_ref().cloned();
    observer.filter(|_| !stream.is_recording())
}

#[inline]
pub(crate) fn submit_record(stream: &Stream, event: &Event) -> Result<()> {
    let capture = || graph::capture_record(stream, event);
    submit(stream, Operation::Other, Some(&capture), || {
        sync::record_event(stream, event)
    })
}

/// The slow path of a launch. A capture calls `pack` to write the parameters, and a live stream
/// calls `write` with the address of the kernel's arguments.
///
/// # Safety
///
/// The kernel is safe to run with those parameters, and `write` stays within its argument size.
#[inline(never)]
pub(crate) unsafe fn submit_launch(
    stream: &Stream,
    function: &Function,
    config: LaunchConfig,
    pack: impl Fn(&mut PackedArguments) -> Result<()>,
    write: &dyn Fn(*mut u8) -> Result<()>,
) -> Result<()> {
    if stream.capture.is_active()
        && let Some(captured) = graph::capture_launch(stream, function, &config, &pack)
    {
        return captured;
    }
    let launch = Operation::Launch(function, &config);
    // Another thread may begin a capture meanwhile.
    let capture = || {
        graph::capture_launch(stream, function, &config, &pack)
            .unwrap_or_else(|| Err(graph::not_capturing()))
    };
    // SAFETY: the kernel is safe to run, and `write` stays within its arguments.
    let run = || unsafe { launch::slow_path(stream, &function.plan, &config, write) };
    submit(stream, launch, Some(&capture), run)
}

/// # Safety
///
/// Host memory that the runtime does not know is valid for the copy. The host leaves pinned and
/// registered memory alone until the copy has finished.
#[inline(never)]
pub(crate) unsafe fn submit_copy(
    stream: &Stream,
    copy: &Memcpy,
    completion: Completion,
) -> Result<()> {
    let capture = || graph::capture_work(stream, copy.clone().into());
    let capture = (completion == Completion::InStream).then_some(&capture as _);
    // SAFETY: the host's memory is valid until the copy has finished.
    let run = || unsafe { transfer::run_copy(stream, copy, completion) };
    submit(stream, Operation::Copy(copy), capture, run)
}

/// # Safety
///
/// The host leaves the memory alone until the fill has finished.
#[inline]
pub(crate) unsafe fn submit_fill(
    stream: &Stream,
    fill: &Memset,
    completion: Completion,
) -> Result<()> {
    let capture = || graph::capture_work(stream, fill.clone().into());
    let capture = (completion == Completion::InStream).then_some(&capture as _);
    // SAFETY: the host leaves the memory alone until the fill has finished.
    let run = || unsafe { transfer::run_fill(stream, fill, completion) };
    submit(stream, Operation::Fill(fill), capture, run)
}

/// # Safety
///
/// The device may use the word until the operation has run, or the last replay of a graph that captures it.
pub(crate) unsafe fn submit_value(stream: &Stream, operation: ValueOperation) -> Result<()> {
    let capture = || graph::capture_work(stream, Action::Value([operation].into()).into());
    // SAFETY: the device may use the word until then.
    let run = || unsafe { operation.submit(stream) };
    submit(stream, Operation::Other, Some(&capture), run)
}
