//! Which pools a device has.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;

use super::stream::Waits;
use super::{MemoryPool, PoolSettings, PoolState, Stock};
use crate::error::error;
use crate::{Device, Result};

/// The pools of one device.
#[derive(Default)]
pub(in crate::memory) struct Pools {
    default: OnceLock<Arc<PoolState>>,
    chosen: Mutex<Option<Arc<PoolState>>>,
    all: Mutex<Vec<Weak<PoolState>>>,
    /// Whether one may hold more than its threshold. Relaxed: each pool's lock orders a store of
    /// `true` after the store of `false` that comes before a look at that pool.
    has_surplus: AtomicBool,
    pub(super) waits: Waits,
}

impl Pools {
    pub(super) fn note_surplus(&self) {
        self.has_surplus.store(true, Ordering::Relaxed);
    }
}

impl MemoryPool {
    /// Makes it its device's [current pool](Device::current_pool).
    pub fn make_current(&self) {
        *self.device.state.memory.pools.chosen.lock() = Some(self.state.clone());
    }

    /// Takes it out of use, as `hipMemPoolDestroy` does. Its allocations stay, but it keeps no freed
    /// memory, and is not the current pool. A default pool cannot be retired.
    #[doc(hidden)]
    pub fn retire(&self) -> Result<()> {
        if *self == self.device.default_pool() {
            return Err(error!(
                InvalidValue,
                "a device's default pool cannot be destroyed"
            ));
        }
        let chosen = &self.device.state.memory.pools.chosen;
        chosen.lock().take_if(|pool| Arc::ptr_eq(pool, &self.state));
        self.configure(|settings| settings.release_threshold = 0);
        Ok(())
    }
}

impl Device {
    /// A new, empty pool.
    #[doc(hidden)]
    pub fn create_pool(&self, settings: PoolSettings) -> MemoryPool {
        let state = Arc::new(PoolState {
            stock: Mutex::new(Stock {
                settings,
                ..Stock::default()
            }),
            device: self.ordinal(),
            runtime: Arc::downgrade(&self.runtime.0),
        });
        let mut all = self.state.memory.pools.all.lock();
        all.retain(|pool| pool.strong_count() > 0);
        all.push(Arc::downgrade(&state));
        self.pool(state)
    }

    /// The pool that it starts with.
    #[doc(hidden)]
    pub fn default_pool(&self) -> MemoryPool {
        let create = || self.create_pool(PoolSettings::default()).state;
        self.pool(self.state.memory.pools.default.get_or_init(create).clone())
    }

    /// The pool for allocations that name none.
    #[doc(hidden)]
    pub fn current_pool(&self) -> MemoryPool {
        let chosen = self.state.memory.pools.chosen.lock().clone();
        chosen.map_or_else(|| self.default_pool(), |state| self.pool(state))
    }

    pub(super) fn pool(&self, state: Arc<PoolState>) -> MemoryPool {
        let device = self.clone();
        MemoryPool { state, device }
    }

    fn pools(&self) -> Vec<Arc<PoolState>> {
        let all = self.state.memory.pools.all.lock();
        all.iter().filter_map(Weak::upgrade).collect()
    }

    /// Brings each pool down to its threshold, as far as its pieces are known to be idle.
    #[inline]
    pub(in crate::memory) fn release_from_pools(&self) {
        let has_surplus = &self.state.memory.pools.has_surplus;
        if has_surplus.load(Ordering::Relaxed) {
            has_surplus.store(false, Ordering::Relaxed);
            for pool in self.pools() {
                pool.release(&self.state.heap, |stock| stock.settings.release_threshold);
                pool.note_surplus(&self.runtime, &pool.stock.lock());
            }
        }
    }

    /// Gives the heap all that pools keep, after waiting for the work that uses it.
    pub(in crate::memory) fn drain_pools(&self) {
        (self.pools().iter()).for_each(|pool| pool.drain(&self.state.heap));
    }

    /// Gives the heap all that pools keep and know to be idle.
    pub(in crate::memory) fn empty_idle_pools(&self) {
        (self.pools().iter()).for_each(|pool| pool.release(&self.state.heap, |_| 0));
    }

    pub(in crate::memory) fn reset_pools(&self) {
        *self.state.memory.pools.chosen.lock() = None;
        if let Some(pool) = self.state.memory.pools.default.get() {
            let mut stock = pool.stock.lock();
            stock.settings = PoolSettings::default();
            (stock.peak_used, stock.peak_reserved) = (0, 0);
            stock.peers.clear();
        }
    }
}
