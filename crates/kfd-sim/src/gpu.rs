//! One GPU, as the driver and the engines share it.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use amdgpu_emu::{GlobalWaveSync, TrapHandler};

use crate::chip::Chip;
use crate::engine::InstructionCache;
use crate::memory::{AddressSpace, HostDataPath, PAGE, Region, Store};
use crate::{Config, host, topology};

pub(crate) const DOORBELL_BYTES: u64 = 8192;
pub(crate) const LDS_APERTURE: u64 = 1 << 48;
pub(crate) const SCRATCH_APERTURE: u64 = 2 << 48;

/// Bounds the memory that the model of a cache takes.
const MOST_L2_KIB: u64 = 8192;

pub(crate) struct Gpu {
    pub index: usize,
    pub id: u32,
    pub chip: &'static Chip,
    /// Whether kernels run, and packets get the checks that cost time.
    pub executes: bool,
    pub doorbells: Arc<Region>,
    pub hdp: Arc<HostDataPath>,
    pub code: InstructionCache,
    pub global_sync: Arc<GlobalWaveSync>,
    pub trap_handler: Mutex<Option<TrapHandler>>,
    /// A page fault or a reset stops every queue of the process on this GPU, for good.
    pub faulted: AtomicBool,
    /// Whether a request has bound the process to it, which keeps it awake.
    pub is_bound: AtomicBool,
    space: RwLock<AddressSpace>,
    /// Held by a thread that waits to write `space`.
    turnstile: Mutex<()>,
}

impl Gpu {
    pub(crate) fn new(index: usize, config: &Config, store: &Store) -> io::Result<Self> {
        let chip = config.chips[index];
        let executes = config.execute;
        // Reading a store back also flushes it, which the model cannot see, so this check is off by default.
        let watched = (config.hostile.is_some() || config.strict_flush)
            && executes
            && !config.fast
            && !config.lacks.hdp_flush
            // An APU's memory is the host's, and Linux flushes nothing there.
            && chip.vram_bytes.is_some();
        let hdp = Arc::new(HostDataPath::new(
            store.allocate(PAGE)?,
            watched.then_some(index),
        ));
        let l2_kib = u64::from(chip.l2_kib * chip.xccs).min(MOST_L2_KIB);
        Ok(Self {
            index,
            id: topology::gpu_id(index),
            chip,
            executes,
            doorbells: Arc::new(store.allocate(DOORBELL_BYTES)?),
            hdp: hdp.clone(),
            code: InstructionCache::new(chip.arch),
            global_sync: Arc::default(),
            trap_handler: Mutex::new(None),
            faulted: AtomicBool::new(false),
            is_bound: AtomicBool::new(false),
            space: RwLock::new(AddressSpace::new(
                if config.fast { 0 } else { l2_kib * 1024 },
                hdp,
            )),
            turnstile: Mutex::new(()),
        })
    }

    /// Locks the address space for reading.
    pub(crate) fn space(&self) -> RwLockReadGuard<'_, AddressSpace> {
        self.space.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// As [`space`](Self::space), for one time slice of a shader. It lets a waiting writer go first: the lock
    /// alone would let a kernel that never ends take it again before that thread has woken.
    pub(crate) fn space_for_slice(&self) -> RwLockReadGuard<'_, AddressSpace> {
        drop(self.turnstile.lock());
        self.space()
    }

    /// Locks the address space for writing, which waits until no shader is running.
    pub(crate) fn space_mut(&self) -> RwLockWriteGuard<'_, AddressSpace> {
        let _turn = self.turnstile.lock();
        self.space.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// Brings the host data path's copy of memory up to date with what the GPU has written. Only
    /// the command processor's thread may, since it alone writes without holding the space.
    pub(crate) fn update_shadow(&self) {
        if !self.hdp.is_shadow_current() {
            let _no_shader_runs = self.space_mut();
            self.hdp.update_shadow();
        }
    }

    pub(crate) fn has_faulted(&self) -> bool {
        self.faulted.load(SeqCst)
    }

    /// The constant-rate counter. Its origin is no host clock's, as on hardware.
    pub(crate) fn ticks(&self) -> u64 {
        let nanoseconds = u128::from(host::nanoseconds(nix::time::ClockId::CLOCK_MONOTONIC_RAW));
        let origin = (self.index as u64 + 1) << 36;
        origin + (nanoseconds * u128::from(self.chip.counter_khz) / 1_000_000) as u64
    }
}
