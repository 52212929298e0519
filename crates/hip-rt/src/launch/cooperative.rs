//! Launches whose blocks wait for each other.
//!
//! All blocks of a cooperative grid must be resident at once, so it runs on the one queue to which
//! the driver gives the whole GPU. Its stream waits for that queue, which first waits for the stream.
//! A blocked stream must not hold that queue up, so a host function submits its grid when its turn comes.
//!
//! If there is no memory for the grid by then, no call is left to report that, so the device fails.

use std::sync::Arc;

use aql_queue::{Marker, Queue, Scope};
use kfd_ioctl::GpuAddress;

use super::slow_path::reserve;
use crate::base::Result;
use crate::device::{Device, Runtime};
use crate::kernel::{Arguments, LaunchConfig, Plan};
use crate::queue::{Lease, SyncPoint};
use crate::stream::{self, Stream};

/// What `grid.sync()` and `this_multi_grid()` read: `mg_info` of AMD's device library.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub(super) struct GridInfo {
    /// The counter at which the grids of several devices meet.
    pub(super) shared_counter: GpuAddress,
    pub(super) rank: u32,
    /// The number of grids, or 0 for a grid on its own.
    pub(super) grids: u32,
    pub(super) items_before: u64,
    pub(super) items_in_all: u64,
    /// Where the blocks meet on a GPU with no barrier for that.
    pub(super) counter: GpuAddress,
    pub(super) blocks: u32,
}

/// Atomics on the counter keep clear of the arguments' cache lines.
const INFO_ALIGNMENT: usize = 128;
const INFO_ROOM: u32 = (INFO_ALIGNMENT + size_of::<GridInfo>()) as u32;

/// A cooperative launch's place in its stream.
pub(super) struct Turn<'a> {
    own: Lease<'a>,
    /// The end of the work before it, unless that has finished.
    after: Option<Marker>,
}

fn cooperative_queue(device: &Device) -> Result<&Arc<Queue>> {
    let queue_pool = &device.state.queue_pool;
    queue_pool.queue_of(queue_pool.cooperative())
}

/// # Safety
///
/// As for [`dispatch`](super::dispatch).
#[cold]
pub(super) unsafe fn dispatch_cooperative(
    stream: &Stream,
    plan: &Arc<Plan>,
    config: &LaunchConfig,
    write: impl FnOnce(*mut u8) -> Result<()>,
) -> Result<()> {
    plan.check(config, &stream.order.pool)?;
    if stream.is_recording() {
        return Err(stream::cannot_record());
    }
    prepare_cooperative(stream, plan, config)?;
    let together = stream.device().state.cooperating.lock();
    let turn = take_turn(stream)?;
    if turn.is_held_up() {
        drop(together);
        let mut arguments = vec![0; plan.kernarg_size as usize];
        write(arguments.as_mut_ptr())?;
        // SAFETY: the launch was checked, and the kernel is safe to run.
        return unsafe { defer(stream, turn.own, plan.clone(), *config, arguments) };
    }
    // SAFETY: the launch was checked, the lock is held, and the kernel is safe to run.
    unsafe { cooperate(stream, turn, plan, config, GridInfo::default(), write) }
}

/// Submits the grid from the stream's thread for host functions, which then waits for it.
///
/// # Safety
///
/// The launch was checked, and the kernel is safe to run with `arguments`.
unsafe fn defer(
    stream: &Stream,
    own: Lease<'_>,
    plan: Arc<Plan>,
    config: LaunchConfig,
    arguments: Vec<u8>,
) -> Result<()> {
    let device = stream.device();
    // Work that waits must not keep its runtime alive, whose end is what gives it up.
    let (runtime, ordinal) = (Arc::downgrade(&device.runtime.0), device.ordinal());
    let (printf_buffer, queue) = (device.state.services.printf_buffer(&own), own.clone());
    let counted = device.runtime.0.deferred_grids.clone();
    let run = move |reached: Result<()>| {
        let _until_it_has_run = counted;
        reached?;
        let Some(device) = runtime
            .upgrade()
            .map(|it| Runtime(it).known_device(ordinal))
        else {
            return Ok(());
        };
        let shared = cooperative_queue(&device)?.clone();
        let together = device.state.cooperating.lock();
        // SAFETY: the launch was checked, the lock is held, and the arguments have the kernel's size.
        // The stream's queue is held meanwhile, and with it the kernel's code and memory.
        unsafe {
            let write = |kernarg| plan.write_arguments(kernarg, Arguments::Packed(&arguments));
            let parts = (GridInfo::default(), printf_buffer);
            // The stream's marker has shown its work to the host, whose writes the grid must see too.
            shared.acquire_at_next_dispatch();
            submit_grid(&device, &plan, &config, parts, write)?;
        }
        let end = shared.marker_covering(shared.sequence_number())?;
        drop(together);
        drop(device);
        Result::Ok(end.map_or(Ok(()), |end| shared.wait(&end))?)
    };
    own.run_on_host(Box::new(move |reached| {
        if run(reached).is_err_and(|error| !error.is_gpu_fault()) {
            queue.fail("a cooperative launch for which there was no memory when its turn came");
        }
    }))
}

impl Turn<'_> {
    /// Whether the work before it may wait for work that is not yet submitted.
    pub(super) fn is_held_up(&self) -> bool {
        let queue = self.own.hardware_queue;
        (self.after.as_ref()).is_some_and(|it| queue.holds_up(it.sequence_number()))
    }

    /// Gives the place up, for the point that the host can wait for instead.
    pub(super) fn give_up(self) -> SyncPoint {
        SyncPoint::at((self.after.iter()).map(|it| (&*self.own, it.sequence_number())))
    }
}

pub(super) fn take_turn(stream: &Stream) -> Result<Turn<'_>> {
    let own = stream.begin_work()?;
    let after = own.marker_covering(own.sequence_number())?;
    Ok(Turn { own, after })
}

/// Does all that can fail for want of memory, before any grid begins to wait for another.
pub(super) fn prepare_cooperative(
    stream: &Stream,
    plan: &Plan,
    config: &LaunchConfig,
) -> Result<()> {
    let device = stream.device();
    let own = stream.begin_work()?;
    if plan.has_printf_buffer() {
        device.state.services.make_printf_buffer(&own)?;
    }
    if device.gpu().chip().family.has_grid_barrier {
        device.state.kernels.stream()?;
    }
    let packet = plan.packet(config, plan.private_size());
    let slot = reserve(plan, device, cooperative_queue(device)?, &packet, INFO_ROOM)?;
    // SAFETY: the slot has room for all of the kernel's arguments. It is never submitted.
    unsafe {
        (plan.hidden).write(
            slot.kernarg().as_ptr(),
            config,
            &device.state.services,
            Some(cooperative_queue(device)?),
        )
    }
}

/// # Safety
///
/// As for [`dispatch_cooperative`]. The launch was checked, and the caller holds `cooperating`.
pub(super) unsafe fn cooperate(
    stream: &Stream,
    turn: Turn<'_>,
    plan: &Plan,
    config: &LaunchConfig,
    info: GridInfo,
    write: impl FnOnce(*mut u8) -> Result<()>,
) -> Result<()> {
    let device = stream.device();
    let (shared, queue) = (
        device.state.queue_pool.cooperative(),
        cooperative_queue(device)?,
    );
    if let Some(marker) = &turn.after {
        // The grids of a multi-grid cannot be put off, since they must have one order on all devices.
        let is_hold = turn.is_held_up();
        is_hold.then(|| shared.open_hold());
        let waited = queue.wait_on_device(marker, Scope::None);
        is_hold.then(|| shared.close_hold());
        waited?;
    }
    // Buffered `printf` writes to the buffer of the stream's own queue.
    let printf_buffer = device.state.services.printf_buffer(&turn.own);
    // SAFETY: the launch was checked, the lock is held, and the kernel is safe to run.
    unsafe { submit_grid(device, plan, config, (info, printf_buffer), write) }?;
    (stream.order.follow(turn.own, queue.sequence_number())).map(drop)
}

/// Puts the grid in the cooperative queue.
///
/// # Safety
///
/// As for [`cooperate`].
unsafe fn submit_grid(
    device: &Device,
    plan: &Plan,
    config: &LaunchConfig,
    (info, printf_buffer): (GridInfo, u64),
    write: impl FnOnce(*mut u8) -> Result<()>,
) -> Result<()> {
    let (queue, blocks) = (cooperative_queue(device)?, config.counts().0 as u32);
    if device.gpu().chip().family.has_grid_barrier {
        let (plan, alone) = (
            &device.state.kernels.stream()?.set_grid_barrier,
            LaunchConfig::new(1, 1),
        );
        let packet = plan.packet(&alone, 0);
        let slot = reserve(plan, device, queue, &packet, 0)?;
        // SAFETY: the kernel takes this one word, and touches no memory.
        unsafe {
            slot.kernarg().cast::<u32>().write(blocks - 1);
            slot.dispatch_single(&packet, |_| ());
        }
    }

    let packet = plan.packet(config, plan.private_size());
    let slot = reserve(plan, device, queue, &packet, INFO_ROOM)?;
    let kernarg = slot.kernarg().as_ptr();
    write(kernarg)?;
    // SAFETY: the slot has room for the arguments and the description, and the kernel is safe to run.
    unsafe {
        plan.hidden
            .write(kernarg, config, &device.state.services, Some(queue))?;
        if let Some(offset) = plan.hidden.printf_buffer {
            let pointer = kernarg.add(offset as usize).cast::<u64>();
            pointer.write_unaligned(printf_buffer);
        }
        if let Some(offset) = plan.hidden.grid_sync {
            let end = kernarg.add(plan.kernarg_size as usize);
            let place = end.add(end.align_offset(INFO_ALIGNMENT));
            place.cast::<GridInfo>().write(GridInfo { blocks, ..info });
            let pointer = kernarg.add(offset as usize).cast::<u64>();
            pointer.write_unaligned(place.expose_provenance() as u64);
        }
        slot.dispatch_single(&packet, |_| ());
    }
    Ok(())
}
