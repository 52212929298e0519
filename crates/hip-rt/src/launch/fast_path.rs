//! The launch of an ordinary kernel on a queue that is ready for it.
//!
//! It calls nothing, and gives up before it has changed anything. The compiler can therefore keep
//! its values in registers, which the slow path's many rare calls prevent.

use std::sync::atomic::Ordering;

use aql_queue::{Needs, SequenceNumber};

use crate::base::Result;
use crate::kernel::{LaunchConfig, Plan, copy_argument, copy_word};
use crate::queue::HardwareQueue;
use crate::stream::Stream;

/// Launches if that takes nothing but stores. `None` leaves it, or its error, to the slow path.
///
/// # Safety
///
/// The kernel is safe to run with its arguments, as for [`Stream::launch`]. Each source is null, or
/// readable for its parameter's size.
#[inline(always)]
pub(crate) unsafe fn fast_path(
    stream: &Stream,
    plan: &Plan,
    config: &LaunchConfig,
    source: impl Fn(usize) -> *const u8,
) -> Option<Result<()>> {
    // SAFETY: each source is null or readable, and the kernel is safe to run.
    unsafe { fast_path_on_buffers(stream, plan, config, (|_| true, |_| ()), source) }
}

/// As [`fast_path`], with two calls under the queue's lock: whether the launch's buffers are ready in that
/// queue, and then to tell them its sequence number.
///
/// # Safety
///
/// The kernel is safe to run with its arguments. Each source is null, or readable for its parameter's size.
#[inline(always)]
pub(crate) unsafe fn fast_path_on_buffers(
    stream: &Stream,
    plan: &Plan,
    config: &LaunchConfig,
    buffers: (impl Fn(&HardwareQueue) -> bool, impl Fn(SequenceNumber)),
    source: impl Fn(usize) -> *const u8,
) -> Option<Result<()>> {
    // SAFETY: each source is null or readable, and the kernel is safe to run.
    unsafe {
        dispatch(
            stream,
            plan,
            config,
            buffers,
            #[inline(always)]
            |kernarg, _| match plan.fast_path.has_only_words {
                true => plan.gather_with(kernarg, source, copy_word),
                false => plan.gather(kernarg, source),
            },
        )
    }
}

/// As [`fast_path`], with the arguments at their offsets.
///
/// # Safety
///
/// The kernel is safe to run with its arguments, as for [`Stream::launch`].
#[inline(always)]
pub(crate) unsafe fn fast_path_packed(
    stream: &Stream,
    plan: &Plan,
    config: &LaunchConfig,
    bytes: &[u8],
) -> Option<Result<()>> {
    if bytes.len() < plan.parameters_end as usize {
        return None;
    }
    // SAFETY: the bytes are cut to the kernel's size, and the kernel is safe to run.
    unsafe {
        fast_path_with(
            stream,
            plan,
            config,
            #[inline(always)]
            |kernarg, room| {
                copy_argument(kernarg, bytes.as_ptr(), bytes.len().min(room as usize));
                Ok(())
            },
        )
    }
}

/// # Safety
///
/// The kernel is safe to run with its arguments, as for [`Stream::launch`]. `write` fills the
/// parameters, within the size that it is given.
#[inline(always)]
pub(crate) unsafe fn fast_path_with(
    stream: &Stream,
    plan: &Plan,
    config: &LaunchConfig,
    write: impl FnOnce(*mut u8, u32) -> Result<()>,
) -> Option<Result<()>> {
    // SAFETY: `write` stays within the parameters, and the kernel is safe to run.
    unsafe { dispatch(stream, plan, config, (|_| true, |_| ()), write) }
}

/// # Safety
///
/// The kernel is safe to run with its arguments. `write` fills the parameters, within the size that it is given.
#[inline(always)]
unsafe fn dispatch(
    stream: &Stream,
    plan: &Plan,
    config: &LaunchConfig,
    (are_ready, log): (impl Fn(&HardwareQueue) -> bool, impl Fn(SequenceNumber)),
    write: impl FnOnce(*mut u8, u32) -> Result<()>,
) -> Option<Result<()>> {
    let (fast_path, order) = (&plan.fast_path, &stream.order);
    if !plan.suits_fast_path(config, &order.pool) {
        return None;
    }
    // `suits_fast_path` checked these two fields. Stating them lets the compiler drop their branches.
    let config = &LaunchConfig {
        cooperative: false,
        missing: [0; 3],
        ..*config
    };
    let own = stream.ready_queue()?;
    let queue = own.queue()?;
    let slot = queue.try_reserve(|| Needs {
        kernarg_size: plan.kernarg_size,
        scratch_per_wave: fast_path.scratch_per_wave,

        code_version: order.pool.fast_path_code_version(),
    })?;
    if !order.is_still_on(own) || !are_ready(own) {
        return None;
    }

    let kernarg = slot.kernarg().as_ptr();
    // SAFETY: the slot has room for all of the kernel's arguments, and the kernel is safe to run. Its
    // memory is only reused behind a sync point.
    unsafe {
        // Relaxed: the slow path stores it under the queue's lock, which is held. Until then it is 0.
        let hostcall_buffer =
            || Some(own.hostcall_buffer.load(Ordering::Relaxed)).filter(|&address| address != 0);
        let descriptor = || Some(queue.descriptor_address());
        plan.hidden
            .write_common(kernarg, config, descriptor, hostcall_buffer)?;
        Some(slot.dispatch(
            &plan.packet(config, plan.kernel.private_size),
            #[inline(always)]
            |_| write(kernarg, fast_path.packed_size),
            #[inline(always)]
            |sequence| {
                order.end_dispatch_on(own, sequence);
                log(sequence);
            },
        ))
    }
}
