use std::fmt;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use amdgpu_loader::Target;
use aql_queue::Context;
use kfd_ioctl::{Gpu, Memory};

use crate::error::error;
use crate::lanes::{Fence, Lanes};
use crate::memory::Heap;
use crate::segment::CodeMemory;
use crate::services::Services;
use crate::stream::StreamState;
use crate::transfer::Kernels;
use crate::{Properties, Result, Runtime};

/// As in ROCm.
const DEFAULT_STACK_SIZE: u32 = 1024;

/// One GPU. Clones are cheap, and refer to the same one.
#[derive(Clone)]
pub struct Device {
    pub(crate) state: Arc<DeviceState>,
    pub(crate) runtime: Runtime,
}

pub(crate) struct DeviceState {
    /// First, so that queues stop before any memory goes.
    pub(crate) lanes: Lanes,
    pub(crate) null_stream: Arc<StreamState>,
    /// Raised after each upload of code, so that queues invalidate their caches.
    pub(crate) code_version: AtomicU64,
    pub(crate) stack_size: AtomicU32,
    pub(crate) ordinal: usize,
    pub(crate) properties: Properties,
    pub(crate) target: Target,
    pub(crate) heap: Heap,
    pub(crate) gpu: Arc<Gpu>,
    #[allow(dead_code)]
    pub(crate) memory: crate::memory::DeviceMemory,
    #[allow(dead_code)]
    pub(crate) engines: crate::transfer::Engines,
    pub(crate) graphs: crate::graph::DeviceGraphs,
    // These wait for their first use, which keeps start-up short.
    pub(crate) code: OnceLock<CodeMemory>,
    pub(crate) transfer_kernels: OnceLock<Kernels>,
    timestamp_khz: OnceLock<u32>,
    l2_cache_size: OnceLock<u64>,
    /// Last, since the heaps above can keep queues alive.
    pub(crate) services: Services,
}

impl DeviceState {
    pub(crate) fn new(
        ordinal: usize,
        gpu: &Arc<Gpu>,
        context: &Arc<Context>,
        xnack: bool,
        queues: usize,
    ) -> Result<Self> {
        let target = (gpu.chip().name.parse::<Target>()?)
            .with_sramecc(gpu.node().sram_ecc)
            .with_xnack(xnack);
        Ok(Self {
            lanes: Lanes::new(context, gpu, queues),
            null_stream: Arc::default(),
            code_version: AtomicU64::new(0),
            stack_size: AtomicU32::new(DEFAULT_STACK_SIZE),
            ordinal,
            properties: Properties::new(gpu, target),
            target,
            heap: Heap::new(Memory::Device, gpu, &[]),
            gpu: gpu.clone(),
            memory: Default::default(),
            engines: Default::default(),
            graphs: Default::default(),
            code: OnceLock::new(),
            transfer_kernels: OnceLock::new(),
            timestamp_khz: OnceLock::new(),
            l2_cache_size: OnceLock::new(),
            services: Services::default(),
        })
    }
}

impl Device {
    /// Its number in its runtime.
    pub fn ordinal(&self) -> usize {
        self.state.ordinal
    }

    /// The runtime that it belongs to.
    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// What it is, and its limits.
    pub fn properties(&self) -> &Properties {
        &self.state.properties
    }

    /// Bytes of level 2 cache, or 0 if the driver does not say.
    pub fn l2_cache_size(&self) -> u64 {
        let gpu = &self.state.gpu;
        let read = || gpu.node().read_l2_cache_size(gpu.kfd().driver());
        *self.state.l2_cache_size.get_or_init(read)
    }

    /// The rate of the clock that events and `wall_clock64()` read, in kHz.
    pub fn timestamp_khz(&self) -> Result<u32> {
        if let Some(&rate) = self.state.timestamp_khz.get() {
            return Ok(rate);
        }
        match self.state.gpu.read_timestamp_khz()? {
            0 => Err(error!(
                Driver,
                "the driver reports no rate for the GPU's clock"
            )),
            rate => Ok(*self.state.timestamp_khz.get_or_init(|| rate)),
        }
    }

    /// Bytes of device memory that could be allocated now, in one piece or several.
    pub fn free_memory(&self) -> Result<u64> {
        self.runtime.0.context.check()?;
        Ok(self.state.gpu.available_memory()? + self.state.heap.unused_bytes())
    }

    /// Bytes of stack for each work-item of a kernel that recurses or calls through pointers.
    pub fn stack_size(&self) -> u32 {
        // Relaxed: the value stands alone.
        self.state.stack_size.load(Ordering::Relaxed)
    }

    /// Sets [`stack_size`](Self::stack_size) for later launches.
    pub fn set_stack_size(&self, bytes: usize) -> Result<()> {
        let per_wave = self.state.gpu.chip().family.scratch.max_wave_bytes;
        let limit = per_wave / self.properties().wave_size;
        let bytes = u32::try_from(bytes)
            .ok()
            .filter(|&bytes| bytes <= limit)
            .ok_or_else(|| {
                error!(
                    InvalidValue,
                    "a stack of {bytes} bytes is over the limit of {limit}"
                )
            })?;
        // Relaxed: the value stands alone.
        self.state.stack_size.store(bytes, Ordering::Relaxed);
        Ok(())
    }

    /// Whether [`synchronize`](Self::synchronize) has nothing left to wait for. It never waits.
    pub fn is_idle(&self) -> Result<bool> {
        self.runtime.0.context.poll()?;
        self.work_in_flight().query()
    }

    /// Waits for all work that was submitted to the device so far, on any stream.
    pub fn synchronize(&self) -> Result<()> {
        self.runtime.0.context.poll()?;
        self.work_in_flight().wait()?;
        self.reclaim_memory();
        Ok(())
    }

    /// All work that its queues may still be doing.
    pub(crate) fn work_in_flight(&self) -> Fence {
        Fence::after(self.state.lanes.queues())
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.state, &other.state)
    }
}

impl Eq for Device {}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({}, {})", self.ordinal(), self.state.target)
    }
}
