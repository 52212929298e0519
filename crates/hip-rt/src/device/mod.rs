//! A device and its runtime, which own the subsystems below and wire them together.

mod captures;
mod exposed;
mod faults;
mod machine;
mod opening;
mod runtime;
mod settings;

use std::borrow::Cow;
use std::fmt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use easy_ext::ext;
use kfd_ioctl::Gpu;
use memmap2::MmapMut;

use crate::base::{Agent, DEFAULT_STACK_SIZE, Mutex, Properties, Result, error, rank};
use crate::code::{Choice, CodeStore};
use crate::kernel::BuiltInKernels;
use crate::memory::{Allocator, DeviceAllocator, PeerLink};
use crate::queue::{Engines, QueuePool, SyncPoint, Watchers};
use crate::services::Services;
pub(crate) use captures::StreamCapture;
pub use machine::{Machine, MachineGpu};
pub use opening::open_runtimes;
pub use runtime::{Runtime, RuntimeExt, open_hidden};
use settings::DEFAULT_HEAP_SIZE;
pub use settings::WaitPolicy;

/// One GPU. Clones are cheap, and refer to the same one.
#[derive(Clone)]
#[doc(alias = "hipDevice_t")]
pub struct Device {
    pub(crate) state: Arc<DeviceState>,
    pub(crate) runtime: Runtime,
}

pub(crate) struct DeviceState {
    pub(crate) agent: Agent,
    pub(crate) queue_pool: Arc<QueuePool>,
    pub(crate) engines: Engines,
    pub(crate) watchers: Watchers,
    pub(crate) kernels: BuiltInKernels,
    pub(crate) code: Arc<CodeStore>,
    pub(crate) services: Arc<Services>,
    /// Keeps the packets of one cooperative launch together.
    pub(crate) cooperating: Mutex<(), { rank::COOPERATIVE_LAUNCH }>,
    pub(crate) streams_created: AtomicU64,
    /// Bytes that were staged since a staged copy last waited. Relaxed: it only paces the waits.
    pub(crate) staged: AtomicUsize,
    heap_size: AtomicU64,
    // These are read on first use, which keeps start-up short.
    timestamp_khz: OnceLock<u32>,
    l2_cache_size: OnceLock<u64>,
    has_host_atomics: OnceLock<bool>,
}

impl DeviceState {
    fn new(queue_pool: &Arc<QueuePool>, allocator: &Arc<Allocator>) -> Self {
        let agent = &queue_pool.agent;
        let services = Arc::new(Services::new(agent, allocator));
        let code = Arc::new(CodeStore::new(queue_pool, allocator, &services));
        Self {
            agent: agent.clone(),
            queue_pool: queue_pool.clone(),
            engines: Engines::new(agent),
            watchers: Watchers::default(),
            kernels: BuiltInKernels::new(&code),
            code,
            services,
            cooperating: Mutex::default(),
            streams_created: AtomicU64::new(0),
            staged: AtomicUsize::new(0),
            heap_size: AtomicU64::new(DEFAULT_HEAP_SIZE),
            timestamp_khz: OnceLock::new(),
            l2_cache_size: OnceLock::new(),
            has_host_atomics: OnceLock::new(),
        }
    }
}

impl Device {
    /// Its number in its runtime.
    pub fn ordinal(&self) -> usize {
        self.state.agent.ordinal
    }

    /// The runtime that it belongs to.
    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// The device's description and limits.
    #[doc(alias("hipGetDeviceProperties", "hipDeviceGetAttribute"))]
    pub fn properties(&self) -> &Properties {
        &self.state.agent.properties
    }

    /// Bytes of device memory that could be allocated now. What pools keep does not count.
    #[doc(alias = "hipMemGetInfo")]
    pub fn free_memory(&self) -> Result<u64> {
        self.check()?;
        self.state.queue_pool.release_unused_scratch();
        Ok(self.memory().free_memory()? + self.state.queue_pool.idle_surplus_scratch())
    }

    /// Whether [`synchronize`](Self::synchronize) has nothing left to wait for. It never waits.
    pub fn is_idle(&self) -> Result<bool> {
        self.poll()?;
        self.work_in_flight().query()
    }

    /// Waits for all work that was submitted to the device so far, on any stream.
    #[doc(alias = "hipDeviceSynchronize")]
    pub fn synchronize(&self) -> Result<()> {
        self.memory().wait_and_reclaim()?;
        self.runtime.0.sharing.watch.check_device(self.ordinal())
    }

    /// Fails if it is known to have had a fault, or this is a forked child.
    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        self.state.agent.check()
    }

    /// As [`check`](Self::check), but now and then also asks the driver.
    #[inline]
    pub(crate) fn poll(&self) -> Result<()> {
        self.state.agent.poll()
    }

    /// All work that its queues may still be doing.
    pub(crate) fn work_in_flight(&self) -> SyncPoint {
        self.state.queue_pool.work_in_flight()
    }

    /// Its link to `peer`, if its kernels could reach that one's memory. It has none to itself.
    #[doc(alias("hipDeviceCanAccessPeer", "hipDeviceGetP2PAttribute"))]
    pub fn link_to(&self, peer: &Self) -> Option<PeerLink> {
        self.memory().link_to(&peer.memory())
    }

    /// Lets this device's kernels use `peer`'s allocations, present and future.
    #[doc(alias = "hipDeviceEnablePeerAccess")]
    pub fn enable_peer_access(&self, peer: &Self) -> Result<()> {
        self.memory().enable_peer_access(&peer.memory())
    }

    /// Undoes [`enable_peer_access`](Self::enable_peer_access). Work in flight keeps its access.
    #[doc(alias = "hipDeviceDisablePeerAccess")]
    pub fn disable_peer_access(&self, peer: &Self) -> Result<()> {
        self.memory().disable_peer_access(&peer.memory())
    }

    /// Whether [`LaunchConfig::cooperative`](crate::LaunchConfig::cooperative) can be used. That depends on firmware and driver.
    pub fn supports_cooperative_launch(&self) -> bool {
        self.gpu().node().gws_count > 0
    }

    #[inline]
    pub(crate) fn gpu(&self) -> &Arc<Gpu> {
        &self.state.agent.gpu
    }

    #[inline(always)]
    pub(crate) fn allocator(&self) -> &Allocator {
        &self.runtime.0.allocator
    }

    /// The allocator, acting for this device.
    #[inline(always)]
    pub(crate) fn memory(&self) -> DeviceAllocator<'_> {
        self.allocator().device(self.ordinal())
    }
}

/// A device's less common attributes, its code objects, and `hipDeviceReset`.
#[ext(DeviceExt)]
impl Device {
    /// Bytes of level 2 cache, or 0 if the driver does not say.
    pub fn l2_cache_size(&self) -> u64 {
        let gpu = self.gpu();
        let read = || gpu.node().read_l2_cache_size(gpu.kfd().driver());
        *self.state.l2_cache_size.get_or_init(read)
    }

    /// Whether its atomic operations reach host memory.
    pub fn has_host_atomics(&self) -> bool {
        let gpu = self.gpu();
        let read = || gpu.node().read_has_host_atomics(gpu.kfd().driver());
        *self.state.has_host_atomics.get_or_init(read)
    }

    /// The host's NUMA node that it is attached to.
    pub fn numa_node(&self) -> u32 {
        self.gpu().numa_node()
    }

    /// The rate of the clock that events and `wall_clock64()` read, in kHz.
    pub fn timestamp_khz(&self) -> Result<u32> {
        if let Some(&rate) = self.state.timestamp_khz.get() {
            return Ok(rate);
        }
        match self.gpu().read_timestamp_khz()? {
            0 => Err(error!(
                Driver,
                "the driver reports no rate for the GPU's clock"
            )),
            rate => Ok(*self.state.timestamp_khz.get_or_init(|| rate)),
        }
    }

    /// What `CLOCK_BOOTTIME` was when that clock read `ticks`.
    pub fn host_time(&self, ticks: u64) -> Result<Duration> {
        let khz = i128::from(self.timestamp_khz()?);
        let (ticks_now, now) = self.gpu().read_clocks()?;
        let age = (i128::from(ticks_now) - i128::from(ticks)) * 1_000_000 / khz;
        let time = u64::try_from(i128::from(now) - age).unwrap_or(0);
        Ok(Duration::from_nanos(time))
    }

    /// Whether any work has been submitted to it.
    pub fn has_been_used(&self) -> bool {
        self.state.queue_pool.queues().next().is_some()
    }

    /// Whether kernels may use gfx12's expert scheduling, which the driver must save with a wave.
    pub fn has_expert_scheduling(&self) -> bool {
        const FIRST_MINOR: u32 = 20;
        self.properties().version[0] >= 12 && self.gpu().kfd().version().minor >= FIRST_MINOR
    }

    /// Whether memory can be shared with other processes and mapped at chosen addresses. Both need
    /// the driver of Linux 6.8 or later.
    pub fn supports_sharing(&self) -> bool {
        self.memory().supports_sharing()
    }

    /// The code in `image` for the target from `HSA_OVERRIDE_GFX_VERSION`, or else for the chip's own.
    pub fn select<'a>(&self, image: &'a [u8]) -> Result<Choice<Cow<'a, [u8]>>> {
        self.state.code.select(image)
    }

    /// As [`select`](DeviceExt::select), for one translation unit of a binary that keeps its code in `archives`.
    pub fn select_split(
        &self,
        archives: &mut amdgpu_loader::kpack::Search,
        unit: u32,
    ) -> Result<Vec<u8>> {
        self.state.code.select_split(archives, unit)
    }

    /// The code object or bundle in a file. A plain bundle's code for other GPUs is not read: it
    /// stands there as zeros, which take no memory. The file itself is not mapped, since the process
    /// would get `SIGBUS` if another shortened it meanwhile.
    pub fn read_image(&self, path: &Path) -> Result<MmapMut> {
        self.state.code.read_image(path)
    }

    /// Whether one of its blocking streams is capturing, so that its null stream cannot be ordered
    /// with that.
    #[inline]
    pub fn is_capturing_a_blocking_stream(&self) -> bool {
        self.state.queue_pool.has_blocking_capture()
    }

    /// As [`reset`](Device::reset), and then frees all memory that was allocated on it and restores
    /// its settings.
    ///
    /// # Safety
    ///
    /// None of that memory is used or dropped afterwards.
    #[doc(alias = "hipDeviceReset")]
    pub unsafe fn reset_raw(&self) -> Result<()> {
        self.reset()?;
        self.synchronize()?;
        // SAFETY: the caller does not use the memory again.
        unsafe { self.memory().free_all() }?;
        self.set_wait_policy(WaitPolicy::default());
        self.set_stack_size(DEFAULT_STACK_SIZE as usize)?;
        self.state.queue_pool.set_kept_scratch(None)?;
        // Relaxed: the value stands alone.
        (self.state.heap_size).store(DEFAULT_HEAP_SIZE, Ordering::Relaxed);
        Ok(())
    }
}

impl PartialEq for Device {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.state, &other.state)
    }
}

impl Eq for Device {}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({}, {})", self.ordinal(), self.state.agent.target)
    }
}
