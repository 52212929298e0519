//! The ioctls on queues (`kfd_queue.c`, `kfd_process_queue_manager.c`).

use std::io;

use kfd_ioctl::uapi::*;

use super::{Context, mmap, user};
use crate::engine::{self, Queue, QueueKind, Ring};
use crate::gpu::Gpu;
use crate::host::{self, errno, lock, require};
use crate::machine::Machine;
use crate::memory::{AddressSpace, PAGE};

const QUEUE_TYPE_SDMA_BY_ENGINE: u32 = 4;
const MAX_QUEUES: u32 = 1024;
const MIN_RING_BYTES: u32 = 1024;
/// The kernel's own "not supported", which leaks to the caller.
const ENOTSUPP: i32 = 524;

/// Whether `address` lies in the first page of a mapping of `size` bytes, in whole pages.
fn is_whole_mapping(space: &AddressSpace, address: u64, size: u64) -> bool {
    space.buffer_at(address).is_some_and(|buffer| {
        !buffer.is_shared()
            && buffer.address / PAGE == address / PAGE
            && (size < PAGE || buffer.size / PAGE == size / PAGE)
    })
}

/// The first rule of Linux 6.12 that a queue's buffers break.
fn misplaced_buffer(
    machine: &Machine,
    gpu: &Gpu,
    given: &CreateQueue,
    ring: Ring,
    is_old: bool,
) -> Option<&'static str> {
    let space = gpu.space();
    let whole = |address, size| is_whole_mapping(&space, address, size);
    let mut rules = vec![
        (
            whole(given.write_pointer_address, PAGE),
            "the write pointer is not in a mapping of one page",
        ),
        (
            whole(given.read_pointer_address, PAGE),
            "the read pointer is not in a mapping of one page",
        ),
        (
            whole(ring.address, ring.bytes),
            "the ring is not one whole mapping of its size",
        ),
        (
            gpu.chip.major() < 11
                || (space.buffer_at(given.write_pointer_address))
                    .is_some_and(|buffer| buffer.gpu == gpu.index),
            "the write pointer's buffer was allocated for another GPU",
        ),
    ];
    if matches!(
        given.queue_type,
        QUEUE_TYPE_COMPUTE | QUEUE_TYPE_COMPUTE_AQL
    ) {
        let area = match is_old {
            true => gpu.chip.old_save_area(),
            false => gpu.chip.save_area(),
        };
        let eop_pages = given
            .eop_buffer_size
            .checked_next_multiple_of(PAGE)
            .unwrap_or(u64::MAX);
        let each_xcc = u64::from(given.ctx_save_restore_size) + u64::from(area.debug);
        let area_pages = (each_xcc * u64::from(gpu.chip.xccs)).next_multiple_of(PAGE);
        let start = given.ctx_save_restore_address;
        let is_range = lock(&machine.svm)
            .is_always_mapped(gpu.index, &(start..start.saturating_add(area_pages)));
        rules.extend([
            (
                given.eop_buffer_address == 0
                    || (given.eop_buffer_size >= PAGE
                        && whole(given.eop_buffer_address, eop_pages)),
                "the end-of-pipe buffer is not one whole mapping of at least a page",
            ),
            (
                given.ctl_stack_size == area.control_stack,
                "the control stack has the wrong size",
            ),
            (
                given.ctx_save_restore_size >= area.size,
                "the context-save area is too small",
            ),
            (
                !is_old || given.ctx_save_restore_size == area.size,
                "the context-save area is larger than this driver expects",
            ),
            (
                whole(start, area_pages) || is_range,
                "the context-save area is not one whole mapping of its size and the debugger's",
            ),
        ]);
    }
    rules
        .into_iter()
        .find(|(holds, _)| !holds)
        .map(|(_, rule)| rule)
}

/// A doorbell for a queue on one of `engines`.
fn sdma_doorbell(
    gpu: &Gpu,
    engines: std::ops::Range<u32>,
    taken: impl Fn(u32) -> bool,
) -> Option<u32> {
    let on_each_engine = |queue: u32| {
        engines
            .clone()
            .map(move |engine| 0x100 + 10 * engine + 512 * (queue & 1) + queue / 2)
    };
    (0..gpu.chip.sdma_queues_per_engine)
        .flat_map(on_each_engine)
        .find(|&doorbell| !taken(doorbell))
}

impl Context {
    /// The ring, which is switched off if either it or the percentage is zero.
    fn ring(&self, address: u64, bytes: u32, percentage: u32, priority: u32) -> io::Result<Ring> {
        // Later kernels keep an XCC's number in the second byte.
        let percentage = if self.is_linux_6_1() {
            percentage
        } else {
            percentage & 0xff
        };
        require(
            percentage <= MAX_QUEUE_PERCENTAGE && priority <= MAX_QUEUE_PRIORITY,
            libc::EINVAL,
        )?;
        require(address < 1 << 47, libc::EFAULT)?;
        require(bytes == 0 || bytes.is_power_of_two(), libc::EINVAL)?;
        Ok(Ring {
            address,
            bytes: bytes.max(MIN_RING_BYTES).into(),
            active: percentage > 0 && address != 0,
        })
    }

    pub(super) fn create_queue(&self, arguments: &mut CreateQueue) -> io::Result<()> {
        let given = *arguments;
        let machine = &self.machine;
        let ring = self.ring(
            given.ring_base_address,
            given.ring_size,
            given.queue_percentage,
            given.queue_priority,
        )?;
        let last_type = if self.is_linux_6_1() {
            QUEUE_TYPE_SDMA_XGMI
        } else {
            QUEUE_TYPE_SDMA_BY_ENGINE
        };
        require(given.queue_type <= last_type, ENOTSUPP)?;
        let gpu = self.bound_gpu(given.gpu_id, libc::ESRCH)?;
        if gpu.chip.major() < 9 {
            let name = gpu.chip.name;
            (machine.diagnostics).add(format!(
                "a {name} is only listed; its queues are not modelled"
            ));
            return Err(errno(libc::ENOSYS));
        }
        let all_engines = gpu.chip.sdma_engines + gpu.chip.sdma_xgmi_engines;
        let engines = match given.queue_type {
            QUEUE_TYPE_COMPUTE | QUEUE_TYPE_COMPUTE_AQL => None,
            QUEUE_TYPE_SDMA => Some(0..gpu.chip.sdma_engines),
            QUEUE_TYPE_SDMA_XGMI => Some(gpu.chip.sdma_engines..all_engines),
            _ if given.sdma_engine_id < all_engines => {
                Some(given.sdma_engine_id..given.sdma_engine_id + 1)
            }
            _ => {
                let (index, engine) = (gpu.index, given.sdma_engine_id);
                (machine.diagnostics).add(format!("GPU {index} has no copy engine {engine}"));
                return Err(errno(libc::EINVAL));
            }
        };

        let mut state = lock(&self.state);
        if !self.is_linux_6_1()
            && let Some(rule) = misplaced_buffer(
                machine,
                gpu,
                &given,
                ring,
                machine.config.quirks.old_save_area,
            )
        {
            machine
                .diagnostics
                .add(format!("GPU {}: CREATE_QUEUE refused: {rule}", gpu.index));
            return Err(errno(libc::EINVAL));
        }
        if state.processor.is_none() {
            let machine = machine.clone();
            state.processor = Some(host::spawn("kfd-sim-cp", move || engine::run(&machine))?);
        }

        let mut queues = machine.queues.lock();
        let id = (0..MAX_QUEUES).find(|&id| queues.iter().all(|queue| queue.state.id != id));
        let id = id.ok_or(errno(libc::ENOMEM))?;
        let taken = |doorbell| {
            queues
                .iter()
                .any(|queue| (queue.state.gpu, queue.state.doorbell) == (gpu.index, doorbell))
        };
        let (kind, doorbell) = match engines {
            Some(_) if machine.config.lacks.sdma_queues => return Err(errno(libc::ENOMEM)),
            Some(engines) => (
                QueueKind::Sdma,
                sdma_doorbell(gpu, engines, taken).ok_or(errno(libc::ENOMEM))?,
            ),
            None => {
                let reserved = |doorbell: u32| (0x100..0x190).contains(&(doorbell % 512));
                // The model's doorbells are ordinary memory, so they are spread out to avoid false sharing.
                let stride = if gpu.executes { 1 } else { 8 };
                let mut doorbells = (0..MAX_QUEUES).step_by(stride).chain(0..MAX_QUEUES);
                let free = doorbells.find(|&doorbell| !reserved(doorbell) && !taken(doorbell));
                let kind = match given.queue_type {
                    QUEUE_TYPE_COMPUTE => QueueKind::Pm4,
                    _ => QueueKind::Aql,
                };
                (kind, free.ok_or(errno(libc::EBUSY))?)
            }
        };
        arguments.queue_id = id;
        arguments.doorbell_offset =
            mmap::kfd_offset(mmap::DOORBELLS, gpu.id) | (8 * u64::from(doorbell));
        queues.push(Queue::new(machine, gpu, kind, doorbell, arguments, ring));
        machine.counters.queues_created.add(1);
        machine.counters.live_queues.add(1);
        Ok(())
    }

    pub(super) fn destroy_queue(&self, arguments: &mut DestroyQueue) -> io::Result<()> {
        let mut queues = self.machine.queues.lock();
        let index = queues
            .iter()
            .position(|queue| queue.state.id == arguments.queue_id);
        queues
            .remove(index.ok_or(errno(libc::EINVAL))?)
            .destroy(&self.machine);
        self.machine.counters.live_queues.subtract(1);
        Ok(())
    }

    pub(super) fn update_queue(&self, arguments: &mut UpdateQueue) -> io::Result<()> {
        let UpdateQueue {
            ring_base_address,
            ring_size,
            queue_percentage,
            queue_priority,
            queue_id,
        } = *arguments;
        let ring = self.ring(
            ring_base_address,
            ring_size,
            queue_percentage,
            queue_priority,
        )?;
        let mut queues = self.machine.queues.lock();
        let queue = queues
            .iter_mut()
            .find(|queue| queue.state.id == queue_id)
            .ok_or(errno(libc::EFAULT))?;
        if ring.address != 0 && !self.is_linux_6_1() {
            let space = self.machine.gpus[queue.state.gpu].space();
            require(
                is_whole_mapping(&space, ring.address, ring.bytes),
                libc::EFAULT,
            )?;
        }
        queue.update(&self.machine, ring);
        Ok(())
    }

    /// The mask is checked, but work-groups are not tied to compute units here.
    pub(super) fn set_cu_mask(&self, arguments: &mut SetCuMask) -> io::Result<()> {
        require(
            arguments.num_cu_mask != 0 && arguments.num_cu_mask.is_multiple_of(32),
            libc::EINVAL,
        )?;
        user::read::<u32>(
            arguments.cu_mask_ptr,
            arguments.num_cu_mask.min(1024) as usize / 32,
        )?;
        let queues = self.machine.queues.lock();
        require(
            queues
                .iter()
                .any(|queue| queue.state.id == arguments.queue_id),
            libc::EFAULT,
        )
    }

    pub(super) fn alloc_queue_gws(&self, arguments: &mut AllocQueueGws) -> io::Result<()> {
        let mut queues = self.machine.queues.lock();
        let index = queues
            .iter()
            .position(|queue| queue.state.id == arguments.queue_id);
        let index = index.ok_or(errno(libc::EINVAL))?;
        let gpu = queues[index].state.gpu;
        require(
            (self.machine.config).gws_barriers(self.machine.gpus[gpu].chip) > 0,
            libc::ENODEV,
        )?;
        let wanted = arguments.num_gws != 0;
        if wanted {
            require(
                !queues
                    .iter()
                    .any(|queue| queue.state.gpu == gpu && queue.has_gws()),
                libc::EBUSY,
            )?;
        } else {
            require(queues[index].has_gws(), libc::EINVAL)?;
        }
        queues[index].set_gws(&self.machine, wanted);
        arguments.first_gws = 0;
        Ok(())
    }
}
