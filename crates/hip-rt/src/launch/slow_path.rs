//! The launch of any kernel, with every check and all preparation of its queue.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use aql_queue::{Dispatch, Needs, Queue, Slot};

use super::cooperative::dispatch_cooperative;
use crate::base::{Result, error};
use crate::device::Device;
use crate::kernel::{Arguments, LaunchConfig, Plan};
use crate::stream::{self, Stream};

/// Fills a kernel's parameters, given the address of its arguments.
type Writer<'a> = &'a dyn Fn(*mut u8) -> Result<()>;

/// A program's own launch, on a stream that is not capturing.
///
/// # Safety
///
/// As for [`dispatch`].
pub(crate) unsafe fn slow_path(
    stream: &Stream,
    plan: &Arc<Plan>,
    config: &LaunchConfig,
    write: Writer<'_>,
) -> Result<()> {
    // SAFETY: the kernel is safe to run, and `write` stays within its arguments.
    unsafe { slow_path_within(stream, plan, config, write, |submit| submit()) }
}

/// As [`slow_path`], but `around` runs the part that submits. Any wait for the kernel comes after that.
///
/// # Safety
///
/// The kernel is safe to run, and `write` stays within its arguments.
#[inline(always)]
pub(crate) unsafe fn slow_path_within(
    stream: &Stream,
    plan: &Arc<Plan>,
    config: &LaunchConfig,
    write: Writer<'_>,
    around: impl Fn(&dyn Fn() -> Result<()>) -> Result<()>,
) -> Result<()> {
    // SAFETY: the kernel is safe to run, and `write` stays within its arguments.
    let submit = || unsafe {
        match config.cooperative {
            true => dispatch_cooperative(stream, plan, config, write),
            false => dispatch(stream, plan, config, write),
        }
    };
    let run = || around(&submit);
    if plan.has_printf_buffer() {
        return launch_and_print(stream, run);
    }
    run()?;
    if stream.device().state.agent.settings.launches_block && !stream.is_recording() {
        stream.order.sync_point()?.wait()?;
    }
    Ok(())
}

/// A launch that is not cooperative.
///
/// # Safety
///
/// The kernel is safe to run with its arguments, as for [`Stream::launch`]. `write` fills the
/// parameters, within the kernel's size.
#[inline]
pub(crate) unsafe fn dispatch(
    stream: &Stream,
    plan: &Plan,
    config: &LaunchConfig,
    write: impl FnOnce(*mut u8) -> Result<()>,
) -> Result<()> {
    // SAFETY: the kernel is safe to run, and `write` stays within its arguments.
    unsafe { dispatch_with_payload(stream, plan, config, 0, |kernarg, _| write(kernarg)) }
}

/// As [`dispatch`], with `payload` more bytes that live as long as the
/// arguments do. `write` gets the address of both.
///
/// # Safety
///
/// As for `dispatch`.
#[inline]
pub(crate) unsafe fn dispatch_with_payload(
    stream: &Stream,
    plan: &Plan,
    config: &LaunchConfig,
    payload: u32,
    write: impl FnOnce(*mut u8, *mut u8) -> Result<()>,
) -> Result<()> {
    let device = stream.device();
    plan.check(config, &stream.order.pool)?;
    let private_size = plan.private_size();
    if stream.is_recording() {
        return record_dispatch(stream, plan, config, private_size, payload, write);
    }
    let lease = stream.begin_work()?;
    let queue = &**lease;
    let packet = plan.packet(config, private_size);
    let slot = reserve(plan, device, queue, &packet, payload)?;
    let kernarg = slot.kernarg().as_ptr();
    write(kernarg, kernarg.wrapping_add(plan.kernarg_size as usize))?;
    // SAFETY: the slot has room for all of the kernel's arguments. The launch was checked, the kernel
    // is safe to run, and memory is only reused behind a sync point.
    unsafe {
        let services = &device.state.services;
        plan.hidden.write(kernarg, config, services, Some(queue))?;
        // The fast path takes the address from here. Relaxed: the queue's lock is held.
        let known = &lease.hardware_queue.hostcall_buffer;
        if known.load(Ordering::Relaxed) == 0 && plan.hidden.needs_hostcall_buffer() {
            known.store(services.hostcall_buffer(queue)?, Ordering::Relaxed);
        }
        slot.dispatch_single(&packet, |sequence| {
            stream.order.end_dispatch_on(lease.hardware_queue, sequence)
        });
    }
    Ok(())
}

/// What [`dispatch_with_payload`] does on a recording stream.
#[cold]
pub(super) fn record_dispatch(
    stream: &Stream,
    plan: &Plan,
    config: &LaunchConfig,
    private_size: u32,
    payload: u32,
    write: impl FnOnce(*mut u8, *mut u8) -> Result<()>,
) -> Result<()> {
    // A payload is the host's data of the moment, which every replay must read anew.
    if payload != 0 || plan.kernarg_slack != 0 {
        return Err(stream::cannot_record());
    }
    let scratch_per_wave = u64::from(private_size) * u64::from(plan.kernel.wave_size);
    stream.capture.keep_recorded(
        (&plan.packet(config, private_size), scratch_per_wave),
        (plan.pm4(), plan.hidden.queue_arguments()),
        |kernarg| {
            write(kernarg, kernarg)?;
            // SAFETY: there is room for all of the kernel's arguments.
            unsafe {
                plan.hidden
                    .write(kernarg, config, &stream.device().state.services, None)
            }
        },
    )
}

/// Runs one work-item of a built-in kernel.
///
/// # Safety
///
/// `words` are its arguments, and it may touch what they point to.
pub(crate) unsafe fn dispatch_one_work_item(
    stream: &Stream,
    plan: &Plan,
    words: &[u64],
) -> Result<()> {
    // SAFETY: the kernel is safe to run.
    unsafe {
        dispatch(stream, plan, &LaunchConfig::new(1, 1), |kernarg| {
            plan.write_arguments(kernarg, Arguments::Packed(bytemuck::cast_slice(words)))
        })
    }
}

/// Runs `launch`, whose kernel uses buffered `printf`, and then waits for it and prints its text.
#[cold]
pub(crate) fn launch_and_print(stream: &Stream, launch: impl FnOnce() -> Result<()>) -> Result<()> {
    if stream.is_recording() {
        return Err(error!(
            NotSupported,
            "a kernel with buffered printf must be waited for, and so cannot be in a graph; \
                 compile with -mprintf-kind=hostcall"
        ));
    }
    // A forked child may have inherited the locks from a thread that it does not have.
    stream.device().check()?;
    let launch_and_wait = || launch().and_then(|()| stream.order.sync_point()?.wait());
    let services = &stream.device().state.services;
    let queue = stream.begin_work()?;
    services.printing(&queue, launch_and_wait)
}

/// Room in `queue` for one dispatch, with its arguments aligned and `payload` bytes after them.
#[inline]
pub(super) fn reserve<'a>(
    plan: &Plan,
    device: &Device,
    queue: &'a Queue,
    packet: &Dispatch,
    payload: u32,
) -> Result<Slot<'a>> {
    let needs = Needs {
        kernarg_size: (plan.kernarg_size + plan.kernarg_slack).saturating_add(payload),
        scratch_per_wave: u64::from(packet.private_size) * u64::from(plan.kernel.wave_size),

        code_version: device.state.queue_pool.code_version(),
    };
    let mut slot = match queue.reserve_single(needs, packet) {
        Ok(slot) => slot,
        Err(error) => reserve_with_spare_memory(device, queue, (needs, packet), error)?,
    };
    if plan.kernarg_slack != 0 {
        slot.align_kernarg(plan.kernel.kernarg_alignment);
    }
    Ok(slot)
}

/// Scratch memory may fit once the heap has given its empty blocks back.
#[cold]
fn reserve_with_spare_memory<'a>(
    device: &Device,
    queue: &'a Queue,
    (needs, packet): (Needs, &Dispatch),
    error: aql_queue::Error,
) -> Result<Slot<'a>> {
    match error {
        aql_queue::Error::Driver(error) if error.is_out_of_memory() => {
            device.memory().heap().trim();
            Ok(queue.reserve_single(needs, packet)?)
        }
        error => Err(error.into()),
    }
}
