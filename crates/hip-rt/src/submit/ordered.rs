//! Work on Rust's buffers, which is ordered by them and keeps them alive in a capture.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use smallvec::SmallVec;

use super::{Operation, submit};
use crate::base::Result;
use crate::graph::{self, Action, Work};
use crate::kernel::LaunchConfig;
use crate::launch;
use crate::module::{Arg, Function};
use crate::resource::{Use, UseRef, lend};
use crate::stream::{Stream, holding, ordered, ordered_despite_holds};
use crate::transfer::{self, Completion, Memcpy, Memset};

type SortedUses<'a> = SmallVec<[UseRef<'a>; 32]>;

fn sorted<'a>(uses: impl Iterator<Item = UseRef<'a>>) -> SortedUses<'a> {
    let mut uses = SortedUses::from_iter(uses);
    uses.sort_unstable_by_key(Use::key);
    uses
}

/// Makes the stream wait before a trace starts to time the work, which would else seem to last longer.
fn wait_ahead_of_trace<'a>(stream: &Stream, uses: impl Iterator<Item = UseRef<'a>>) -> Result<()> {
    if !stream.order.pool.is_slow_path_only() || stream.is_capturing() {
        return Ok(());
    }
    stream.device().check()?;
    ordered(stream, &sorted(uses), || Ok(()))
}

fn capture_with_uses(stream: &Stream, work: Work, uses: &[UseRef<'_>]) -> Result<()> {
    graph::capture_work(stream, work.with_uses(uses.iter().map(Use::kept).collect()))
}

/// A launch that the fast path has refused, perhaps only because its queue does not own the buffers.
///
/// # Safety
///
/// The kernel is safe to run with `arguments`.
#[inline(never)]
pub(crate) unsafe fn submit_ordered_launch(
    stream: &Stream,
    function: &Function,
    config: LaunchConfig,
    arguments: &[&dyn Arg],
) -> Result<()> {
    let plan = &**function.plan;
    plan.check_typed(arguments, stream.device())?;
    let capture = || {
        plan.check_quickly(&config, &stream.order.pool)?;
        graph::capture_work(stream, Work::kernel(function, config, arguments)?)
    };
    let source = |index: usize| arguments[index].bytes().0.as_ptr();
    let write = |kernarg| {
        // SAFETY: each source has its parameter's size.
        unsafe { plan.gather(kernarg, source) }
    };
    let in_order = |slow_path: &dyn Fn() -> Result<()>| {
        let uses = sorted(arguments.iter().filter_map(|argument| argument.usage()));
        let run = || {
            // SAFETY: each source has its parameter's size, and the kernel is safe to run.
            unsafe { launch::fast_path(stream, plan, &config, source) }.unwrap_or_else(slow_path)
        };
        match plan.has_printf_buffer() {
            // The console is locked, and a thread that holds a buffer may need it.
            true => ordered_despite_holds(stream, &uses, run),
            false => ordered(stream, &uses, run),
        }
    };
    wait_ahead_of_trace(stream, arguments.iter().filter_map(|it| it.usage()))?;
    let operation = Operation::Launch(function, &config);
    submit(stream, operation, Some(&capture), || {
        if plan.has_printf_buffer() {
            submit_uses(stream, arguments)?;
        }
        // SAFETY: `write` stays within the parameters, and the kernel is safe to run.
        unsafe { launch::slow_path_within(stream, &function.plan, &config, &write, in_order) }
    })
}

/// A copy that the host does not wait for.
///
/// # Safety
///
/// Both ends lie in `uses`. The host leaves pinned memory alone until the copy has finished.
pub(crate) unsafe fn submit_ordered_copy(
    stream: &Stream,
    copy: &Memcpy,
    mut uses: [UseRef<'_>; 2],
) -> Result<()> {
    uses.sort_unstable_by_key(Use::key);
    let capture = || capture_with_uses(stream, copy.clone().into(), &uses);
    // SAFETY: the runtime knows both ends, and the host leaves them alone.
    let run = || unsafe {
        transfer::copy_on_fast_path(stream, copy)
            .unwrap_or_else(|| transfer::run_copy(stream, copy, Completion::InStream))
    };
    wait_ahead_of_trace(stream, uses.into_iter())?;
    submit(stream, Operation::Copy(copy), Some(&capture), || {
        ordered(stream, &uses, run)
    })
}

/// A fill that the host does not wait for.
///
/// # Safety
///
/// It lies in `target`, into which the host has no reference.
pub(crate) unsafe fn submit_ordered_fill(
    stream: &Stream,
    fill: &Memset,
    target: UseRef<'_>,
) -> Result<()> {
    let capture = || capture_with_uses(stream, fill.clone().into(), &[target]);
    // SAFETY: the host has no reference into the memory.
    let run = || unsafe { transfer::run_fill(stream, fill, Completion::InStream) };
    wait_ahead_of_trace(stream, std::iter::once(target))?;
    submit(stream, Operation::Fill(fill), Some(&capture), || {
        ordered(stream, &[target], run)
    })
}

/// Orders a stream that is not capturing as if it now had work with this use. That is all that a call
/// needs which then waits for its work, and it holds no lock while it waits.
pub(crate) fn await_use(stream: &Stream, usage: UseRef<'_>) -> Result<()> {
    stream.device().check()?;
    stream.check_is_live()?;
    ordered(stream, &[usage], || Ok(()))
}

/// Runs `work`, all of whose submissions count as one launch with `arguments`.
pub(crate) fn submit_using<T>(
    stream: &Stream,
    arguments: &[&dyn Arg],
    work: impl FnOnce() -> T,
) -> Result<T> {
    stream.device().check()?;
    let uses = sorted(arguments.iter().filter_map(|argument| argument.usage()));
    let work_and_mark = || {
        lend(uses.iter().map(Use::key), || {
            // What it has submitted before a panic uses the buffers too.
            let value = catch_unwind(AssertUnwindSafe(work));
            let marked = submit_uses(stream, arguments);
            let value = value.unwrap_or_else(|panic| resume_unwind(panic));
            marked.map(|()| value)
        })
    };
    if !stream.is_capturing() {
        return holding(stream, &uses, work_and_mark)?;
    }
    submit_uses(stream, arguments)?;
    work_and_mark()
}

/// Submits or captures no work, but as if that had `arguments`.
fn submit_uses(stream: &Stream, arguments: &[&dyn Arg]) -> Result<()> {
    stream.device().check()?;
    if stream.is_capturing() {
        let uses = graph::uses_of_arguments(stream.device(), arguments);
        return graph::capture_work(stream, Work::from(Action::Empty).with_uses(uses));
    }
    let uses = sorted(arguments.iter().filter_map(|argument| argument.usage()));
    ordered(stream, &uses, || Ok(()))
}
