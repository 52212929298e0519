use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use crate::available::Usage;
use crate::buffer::GemHandles;
use crate::doorbell::Doorbells;
use crate::file::DeviceFile;
use crate::save_area::SaveArea;
use crate::topology::GpuNode;
use crate::{Chip, Kfd, Result, uapi};

/// `KFD_PROC_FLAG_MFMA_HIGH_PRECISION`
const HIGH_PRECISION: u32 = 1;

/// What is fixed when a GPU is acquired.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct GpuOptions {
    /// Whether gfx950's matrix products take their slower mode of higher precision.
    pub high_precision: bool,
    /// Whether queues get the context-save area that older drivers demand for gfx1151. It cannot hold all
    /// waves, so a preemption may hang the GPU.
    pub small_save_area: bool,
}

/// A GPU whose address space this process has acquired.
pub struct Gpu {
    /// All of this process's doorbells on the GPU, mapped with its first queue.
    pub(crate) doorbells: OnceLock<Doorbells>,
    pub(crate) render_node: DeviceFile,
    pub(crate) gem_handles: GemHandles,
    pub(crate) usage: Mutex<Usage>,
    kfd: Arc<Kfd>,
    node: GpuNode,
    chip: &'static Chip,
    apertures: uapi::Apertures,
    is_integrated: OnceLock<bool>,
    numa_node: OnceLock<u32>,
}

impl Gpu {
    /// Opens the node's render device, and binds its address space to the compute driver. Linux
    /// allows that once for each process and GPU. After a failure, it can be tried again on the
    /// same `kfd`.
    pub fn acquire(kfd: &Arc<Kfd>, node: GpuNode) -> Result<Arc<Self>> {
        Self::acquire_with(kfd, node, GpuOptions::default())
    }

    /// As [`acquire`](Self::acquire), with these options.
    pub fn acquire_with(
        kfd: &Arc<Kfd>,
        mut node: GpuNode,
        options: GpuOptions,
    ) -> Result<Arc<Self>> {
        let chip = Chip::of(&node)?;
        if options.small_save_area {
            let small = SaveArea::miscounted_sizes(chip, &node);
            node.stated_save_sizes = node.stated_save_sizes.or(small);
        }
        let flags = HIGH_PRECISION * u32::from(options.high_precision && chip.has_high_precision);
        let mut bound = kfd.bound_nodes.lock();
        kfd.bind(&mut bound, &node, flags)?;
        let apertures = kfd.apertures(node.gpu_id)?;
        let render_node = bound.remove(&node.gpu_id).expect("the node was just bound");

        let gpu = Arc::new(Self {
            doorbells: OnceLock::new(),
            render_node,
            gem_handles: GemHandles::default(),
            usage: Mutex::default(),
            kfd: kfd.clone(),
            node,
            chip,
            apertures,
            is_integrated: OnceLock::new(),
            numa_node: OnceLock::new(),
        });
        (kfd.fencers.lock()).insert(gpu.node.gpu_id, Arc::downgrade(&gpu));
        Ok(gpu)
    }

    /// The driver.
    pub fn kfd(&self) -> &Arc<Kfd> {
        &self.kfd
    }

    /// What the topology says of it.
    pub fn node(&self) -> &GpuNode {
        &self.node
    }

    /// What is known of its processor.
    pub fn chip(&self) -> &'static Chip {
        self.chip
    }

    /// Where LDS, scratch and ordinary memory lie in its flat address space.
    pub fn apertures(&self) -> &uapi::Apertures {
        &self.apertures
    }

    /// Whether it is part of a CPU, so that its memory is the host's.
    pub fn is_integrated(&self) -> bool {
        // One processor can be a card or an APU, as in the MI300X and the MI300A.
        let is_fused = || {
            let flags = self.read_device_info().map_or(0, |info| info.ids_flags);
            flags & u64::from(uapi::AMDGPU_IDS_FLAGS_FUSION) != 0
        };
        self.chip.is_integrated
            || self.node.is_coherent_with_host && *self.is_integrated.get_or_init(is_fused)
    }

    /// The host's NUMA node that it is attached to.
    pub fn numa_node(&self) -> u32 {
        *(self.numa_node).get_or_init(|| self.node.read_cpu_node(self.kfd.driver()))
    }

    /// The rate of the clock that stamps signals, in kHz. The rate that `GET_CLOCK_COUNTERS`
    /// reports is the host clock's, so this asks the render node.
    pub fn read_timestamp_khz(&self) -> Result<u32> {
        Ok(self.read_device_info()?.gpu_counter_freq)
    }

    /// The driver's number for its family of chips, an `AMDGPU_FAMILY`.
    pub fn read_family(&self) -> Result<u32> {
        Ok(self.read_device_info()?.family)
    }

    fn read_device_info(&self) -> Result<uapi::AmdgpuDeviceInfo> {
        // Linux cuts its answer to fit, but a simulator may want room for all of it.
        let mut room =
            [uapi::AmdgpuDeviceInfo::default(); 512 / size_of::<uapi::AmdgpuDeviceInfo>() + 1];
        let query = uapi::AmdgpuInfo {
            return_pointer: (&raw mut room).expose_provenance() as u64,
            return_size: size_of_val(&room) as u32,
            query: uapi::AMDGPU_INFO_DEV_INFO,
            ..Default::default()
        };
        // SAFETY: the driver writes at most `return_size` bytes, into `room`.
        unsafe { self.render_node.request(query) }?;
        Ok(room[0])
    }

    /// The clock that stamps signals, and `CLOCK_BOOTTIME` in nanoseconds, at one moment.
    pub fn read_clocks(&self) -> Result<(u64, u64)> {
        let query = uapi::GetClockCounters {
            gpu_id: self.node.gpu_id,
            ..Default::default()
        };
        // SAFETY: the request holds no address.
        let clocks = unsafe { self.kfd.file.request(query) }?;
        Ok((clocks.gpu_clock_counter, clocks.system_clock_counter))
    }

    /// Has the driver's trap handler pass traps and exceptions on to the one at `code`, which is
    /// given the address `data`.
    ///
    /// # Safety
    ///
    /// `code` is a handler for this chip. It and `data` stay mapped for as long as waves can run.
    pub unsafe fn set_trap_handler(&self, code: u64, data: u64) -> Result<()> {
        let request = uapi::SetTrapHandler {
            tba_addr: code,
            tma_addr: data,
            gpu_id: self.node.gpu_id,
            pad: 0,
        };
        // SAFETY: `code` is a handler for this chip, and both addresses stay mapped while waves can
        // run.
        unsafe { self.kfd.file.request(request) }.map(drop)
    }
}
