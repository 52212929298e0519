//! Hardware queues and their doorbells.

use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::mapping::Mapping;
use crate::save_area::SaveArea;
use crate::{Buffer, Event, Gpu, Memory, PAGE_SIZE, Result, uapi};

const DOORBELL_MAPPING_SIZE: u64 = 8192;

/// How a queue stands against the GPU's other queues. The numbers are the driver's, as ROCm uses them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// Its waves start after those of other queues.
    Low = 0,
    /// The usual one.
    #[default]
    Normal = 7,
    /// Its waves start before those of other queues.
    High = 11,
}

/// The caller's part of a new queue. The driver accepts no suballocation here.
pub struct QueueSetup {
    /// The packets: a whole buffer, whose size is a power of two.
    pub ring: Buffer,
    /// One page of host memory, which holds the three words below.
    pub control: Buffer,
    /// The offset of the 64-bit write index in `control`.
    pub write_index: usize,
    /// The offset of the 64-bit read index in `control`.
    pub read_index: usize,
    /// The offset of a 64-bit word in which the driver sets bit `code - 1` for a queue error.
    pub error_word: usize,
    /// The event that the driver then sets.
    pub error_event: Arc<Event>,
}

/// An AQL queue, with every buffer that the driver holds while it exists.
pub struct ComputeQueue {
    gpu: Arc<Gpu>,
    id: u32,
    doorbell: Doorbell,
    _setup: QueueSetup,
    _end_of_pipe: Buffer,
    _save_area: Buffer,
}

impl ComputeQueue {
    /// Makes the queue. The firmware reads `setup.control` at once, so fill that first.
    ///
    /// # Safety
    ///
    /// The offsets lie inside `setup.control` and are aligned. The GPU will do whatever the ring
    /// tells it to, with all memory that is mapped on it.
    pub unsafe fn new(gpu: &Arc<Gpu>, setup: QueueSetup, priority: Priority) -> Result<Self> {
        let control = |offset: usize| setup.control.address() + offset as u64;
        let end_of_pipe = Buffer::new(gpu, Memory::Device, PAGE_SIZE)?;

        // Host memory, because the driver reads the headers through the host's mapping.
        let sizes = SaveArea::new(gpu.chip(), gpu.node());
        let save_area = Buffer::new(gpu, Memory::Host, sizes.buffer_size())?;
        if let Some(start) = save_area.host() {
            for (offset, header) in sizes.headers(control(setup.error_word), setup.error_event.id())
            {
                // SAFETY: each header opens a part of the buffer, which nobody else has yet.
                unsafe { start.add(offset).cast().write_unaligned(header) };
            }
        }

        let request = uapi::CreateQueue {
            ring_base_address: setup.ring.address(),
            ring_size: u32::try_from(setup.ring.size()).unwrap_or(u32::MAX),
            write_pointer_address: control(setup.write_index),
            read_pointer_address: control(setup.read_index),
            gpu_id: gpu.node().gpu_id,
            queue_type: uapi::QUEUE_TYPE_COMPUTE_AQL,
            queue_percentage: uapi::MAX_QUEUE_PERCENTAGE,
            queue_priority: priority as u32,
            eop_buffer_address: end_of_pipe.address(),
            eop_buffer_size: end_of_pipe.size() as u64,
            ctx_save_restore_address: save_area.address(),
            ctx_save_restore_size: sizes.context,
            ctl_stack_size: sizes.control_stack,
            ..Default::default()
        };
        // SAFETY: every address is in a buffer that the queue owns until it is destroyed.
        let created = unsafe { gpu.kfd().file.request(request) }?;
        let doorbell = Doorbell::map(gpu, created.doorbell_offset)
            .inspect_err(|_| destroy(gpu, created.queue_id))?;
        Ok(Self {
            gpu: gpu.clone(),
            id: created.queue_id,
            doorbell,
            _setup: setup,
            _end_of_pipe: end_of_pipe,
            _save_area: save_area,
        })
    }

    /// The GPU that it runs on.
    pub fn gpu(&self) -> &Arc<Gpu> {
        &self.gpu
    }

    /// Keeps its later waves to the compute units whose bits are set, counted from bit 0 of word 0.
    pub fn set_compute_units(&self, mask: &[u32]) -> Result<()> {
        let request = uapi::SetCuMask {
            queue_id: self.id,
            num_cu_mask: u32::try_from(mask.len() * 32).unwrap_or(0),
            cu_mask_ptr: mask.as_ptr().expose_provenance() as u64,
        };
        // SAFETY: the driver reads that many bits, which `mask` holds.
        unsafe { self.gpu.kfd().file.request(request) }.map(drop)
    }

    /// Gives it the GPU to itself while it has work, and the hardware's barrier between work-groups.
    /// One queue of a process can have that on each GPU.
    pub fn make_cooperative(&self) -> Result<()> {
        let request = uapi::AllocQueueGws {
            queue_id: self.id,
            num_gws: 1,
            ..Default::default()
        };
        // SAFETY: the request holds no address.
        unsafe { self.gpu.kfd().file.request(request) }.map(drop)
    }

    /// Its doorbell.
    #[inline]
    pub fn doorbell(&self) -> &Doorbell {
        &self.doorbell
    }
}

impl Drop for ComputeQueue {
    /// The buffers follow, since the driver refuses to unmap them before.
    fn drop(&mut self) {
        destroy(&self.gpu, self.id);
    }
}

pub(crate) fn destroy(gpu: &Gpu, queue_id: u32) {
    let request = uapi::DestroyQueue { queue_id, pad: 0 };
    // SAFETY: the request holds no address. If it fails, the queue goes with the process.
    let _ = unsafe { gpu.kfd().file.request(request) };
}

/// The register that tells the command processor of new packets.
pub struct Doorbell(NonNull<AtomicU64>);

// SAFETY: the register is only written atomically, and its queue keeps the mapping alive.
unsafe impl Send for Doorbell {}
// SAFETY: as above.
unsafe impl Sync for Doorbell {}

impl Doorbell {
    pub(crate) fn map(gpu: &Gpu, offset: u64) -> Result<Self> {
        let within = offset % DOORBELL_MAPPING_SIZE;
        let mapping = match gpu.doorbells.get() {
            Some(mapping) => mapping,
            None => {
                let mapping = Mapping::reserve(DOORBELL_MAPPING_SIZE as usize)?;
                gpu.kfd().file.map_over(&mapping, offset - within)?;
                gpu.doorbells.get_or_init(|| mapping)
            }
        };
        // SAFETY: `within` is less than the mapping's size.
        Ok(Self(unsafe { mapping.start().add(within as usize).cast() }))
    }

    /// Rings, after all of this thread's earlier stores. An AQL queue takes the index of its last
    /// packet.
    #[inline]
    pub fn ring(&self, value: u64) {
        store_fence();
        // SAFETY: the driver aligns doorbells, and the mapping outlives `self`.
        let register = unsafe { self.0.as_ref() };
        // Release: pairs with the command processor's read of the doorbell.
        register.store(value, Ordering::Release);
    }
}

/// Orders earlier stores, write-combined ones too, before a later store to a device.
#[inline]
pub(crate) fn store_fence() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE.
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
    #[cfg(not(target_arch = "x86_64"))]
    compile_error!("device memory ordering is only implemented for x86-64");
}
