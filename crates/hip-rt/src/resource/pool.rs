//! The handle of a memory pool.

use std::fmt;
use std::sync::Arc;

use crate::base::{Result, error};
use crate::device::Device;
use crate::memory::{PoolSettings, PoolState, PoolUsage};

/// A source of stream-ordered allocations on one device. Clones refer to the same pool, which lasts
/// until they and its allocations are gone.
///
/// ```
/// # let device = hip_rt::Runtime::with_driver(kfd_sim::SoftwareGpu::from_env()?)?.device(0)?;
/// # let stream = device.default_stream();
/// let pool = device.create_pool(hip_rt::PoolSettings::default());
/// // Keep freed memory for the next allocation, even when the host waits.
/// pool.configure(|settings| settings.release_threshold = u64::MAX);
///
/// let buffer = stream.allocate_from::<f32>(&pool, 1024)?;
/// assert_eq!(pool.usage().used, 4096);
/// stream.free(buffer)?;
/// assert_eq!(pool.usage().used, 0);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[doc(alias = "hipMemPool_t")]
pub struct MemoryPool {
    pub(crate) state: Arc<PoolState>,
    device: Device,
}

impl MemoryPool {
    pub(crate) fn of(device: &Device, state: Arc<PoolState>) -> Self {
        let device = device.clone();
        Self { state, device }
    }

    /// The device whose memory it holds.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The pool's settings.
    #[doc(alias = "hipMemPoolGetAttribute")]
    pub fn settings(&self) -> PoolSettings {
        self.state.settings()
    }

    /// Changes the pool's settings. `change` must not use the pool, and holds up its other users and
    /// waits on its device.
    #[doc(alias = "hipMemPoolSetAttribute")]
    pub fn configure(&self, change: impl FnOnce(&mut PoolSettings)) {
        self.state.configure(&self.device.memory(), change)
    }

    /// The pool's used and reserved bytes.
    pub fn usage(&self) -> PoolUsage {
        self.state.usage()
    }

    /// Sets [`PoolUsage::peak_used`] to zero, until the next allocation.
    pub fn reset_peak_used(&self) {
        self.state.reset_peak_used()
    }

    /// Sets [`PoolUsage::peak_reserved`] to zero, until the next allocation.
    pub fn reset_peak_reserved(&self) {
        self.state.reset_peak_reserved()
    }

    /// Lets go of idle memory until it keeps at most `keep` bytes of freed memory. It never waits.
    #[doc(alias = "hipMemPoolTrimTo")]
    pub fn trim(&self, keep: u64) -> Result<()> {
        self.state.trim(&self.device.memory(), keep)
    }

    /// Whether `device`'s kernels may use its allocations.
    #[doc(alias = "hipMemPoolGetAccess")]
    pub fn is_accessible_by(&self, device: &Device) -> bool {
        *device == self.device || self.state.has_peer(device.ordinal())
    }

    /// Lets `device`'s kernels use its allocations, present and future.
    #[doc(alias = "hipMemPoolSetAccess")]
    pub fn grant_access(&self, device: &Device) -> Result<()> {
        if self.is_accessible_by(device) {
            return Ok(());
        }
        self.state
            .grant_access(&self.device.memory(), &device.memory())
    }

    /// Makes it its device's [current pool](Device::current_pool).
    #[doc(alias = "hipDeviceSetMemPool")]
    pub fn make_current(&self) {
        self.device.memory().set_current_pool(&self.state);
    }

    /// Takes it out of use, as `hipMemPoolDestroy` does. Its allocations stay, but it keeps no freed
    /// memory, and is not the current pool. A default pool cannot be retired.
    #[doc(alias = "hipMemPoolDestroy")]
    pub fn retire(&self) -> Result<()> {
        if Arc::ptr_eq(&self.state, &self.device.memory().default_pool()) {
            return Err(error!(
                InvalidValue,
                "a device's default pool cannot be destroyed"
            ));
        }
        self.device.memory().unset_current_pool(&self.state);
        self.configure(|settings| settings.release_threshold = 0);
        Ok(())
    }
}

impl PartialEq for MemoryPool {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.state, &other.state)
    }
}

impl Eq for MemoryPool {}

impl fmt::Debug for MemoryPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MemoryPool({:?}, {:?})", self.device, self.usage())
    }
}
