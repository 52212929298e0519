//! The emulator's `Memory` for one time slice: a wave's accesses through the caches and the page table.

use amdgpu_emu::{
    Access, Allocation, AtomicWidth, CacheControl, Clock, Fault, Memory, Page, Scope, Unit,
};

use crate::gpu::Gpu;
use crate::machine::Machine;
use crate::memory::{AddressSpace, Cache, CachedView, Hazards, Intent, Watch, Watcher};

pub(super) struct Bus<'a> {
    /// An atomic operation that hardware would have lost.
    pub lost_atomic: Option<u64>,
    /// A load that might have given old data, and the fence that it lacked.
    pub unfenced_load: Option<(u64, &'static str)>,
    /// The same in a PM4 dispatch, and the cache that was not invalidated.
    pub stale_load: Option<(u64, Cache)>,
    hazards: Option<&'a Hazards>,
    watcher: Option<Watcher<'a>>,
    /// Whether there is either of those.
    is_checked: bool,
    machine: &'a Machine,
    gpu: &'a Gpu,
    space: &'a AddressSpace,
    view: CachedView<'a, 128>,
}

impl<'a> Bus<'a> {
    pub(super) fn new(
        machine: &'a Machine,
        gpu: &'a Gpu,
        space: &'a AddressSpace,
        hazards: Option<&'a Hazards>,
        watch: Option<&'a Watch>,
    ) -> Self {
        Self {
            lost_atomic: None,
            unfenced_load: None,
            stale_load: None,
            hazards,
            watcher: watch.map(Watcher::new),
            is_checked: hazards.is_some() || watch.is_some(),
            machine,
            gpu,
            space,
            view: CachedView::new(space),
        }
    }

    /// Call this before the work-groups that have run can count as finished.
    pub(super) fn publish(&mut self) {
        if let Some(watcher) = &mut self.watcher {
            watcher.publish();
        }
    }

    #[inline(never)]
    fn note_store(&mut self, address: u64, length: usize, access: Access) {
        if let Some(hazards) = self.hazards {
            hazards.note_store(address, length);
        }
        if let Some(watcher) = &mut self.watcher {
            watcher.store(span(address, length), access);
        }
    }

    /// Out of line, to keep the common load short.
    #[inline(never)]
    fn load_checked(
        &mut self,
        address: u64,
        bytes: &mut [u8],
        access: Access,
    ) -> Result<(), Fault> {
        // A globally coherent load misses the first-level cache.
        let is_coherent = access.scope >= Scope::Device;
        if !is_coherent
            && let Some(hazards) = self.hazards
            && let Some(fence) = hazards.missing_fence(address, bytes.len())
        {
            self.unfenced_load.get_or_insert((address, fence));
        }
        if !is_coherent
            && let Some(watcher) = &mut self.watcher
            && let Some(cache) = watcher.load(span(address, bytes.len()), access.unit)
        {
            self.stale_load.get_or_insert((address, cache));
        }
        let intent = if is_coherent {
            Intent::Poll
        } else {
            Intent::Read
        };
        self.view.read(address, bytes, intent)
    }
}

fn span(address: u64, length: usize) -> std::ops::Range<u64> {
    address..address.saturating_add(length as u64)
}

// SAFETY: the borrow of the address space keeps every page and frame mapped for as long as the bus lives.
unsafe impl Memory for Bus<'_> {
    fn lend(&mut self, address: u64, lines: u64) -> Option<Page> {
        // Each load must be seen if it may lack a fence.
        let needs_loads = self.is_checked
            && (self.hazards.is_some()
                || (self.watcher.as_ref()).is_some_and(|it| it.needs_loads(address)));
        (!needs_loads).then(|| self.view.lend(address, lines))?
    }

    fn fetch(&mut self, address: u64) -> Result<u32, Fault> {
        let [word] = self.view.words(address, Intent::Execute)?;
        self.gpu.code.note_fetch(address, word);
        Ok(word)
    }

    #[inline]
    fn load(&mut self, address: u64, bytes: &mut [u8], access: Access) -> Result<(), Fault> {
        if access.scope >= Scope::Device || self.is_checked {
            return self.load_checked(address, bytes, access);
        }
        self.view.read(address, bytes, Intent::Read)
    }

    #[inline]
    fn store(&mut self, address: u64, bytes: &[u8], access: Access) -> Result<(), Fault> {
        if self.is_checked {
            self.note_store(address, bytes.len(), access);
        }
        self.view.write(address, bytes)
    }

    fn atomic(
        &mut self,
        address: u64,
        width: AtomicWidth,
        _: Access,
        update: &dyn Fn(u64) -> u64,
    ) -> Result<u64, Fault> {
        if self.machine.drops_atomics_at(self.space, address) {
            self.lost_atomic = Some(address);
        }
        if let Some(watcher) = &mut self.watcher {
            watcher.atomic(span(address, width.bytes()));
        }
        self.view.update(address, width, update)
    }

    fn cache_control(&mut self, control: CacheControl) {
        // First-level caches hold no data here, but their fences must still order the host's cores.
        std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
        match control {
            CacheControl::WriteBackL2 => self.space.write_back(),
            CacheControl::InvalidateL2 => self.space.invalidate_in_place(),
            CacheControl::InvalidateVectorL1 | CacheControl::InvalidateScalar => {
                self.hazards.inspect(|hazards| hazards.note_acquire());
                let unit = match control {
                    CacheControl::InvalidateScalar => Unit::Scalar,
                    _ => Unit::Vector,
                };
                (self.watcher.as_ref()).inspect(|it| it.watch.note_acquire(unit));
            }
            _ => {}
        }
    }

    fn allocation(&mut self, address: u64) -> Option<Allocation> {
        self.space.buffer_at(address).map(|buffer| Allocation {
            start: buffer.address,
            end: buffer.address + buffer.asked,
            began_as_poison: buffer.began_as_poison(address),
        })
    }

    fn clock(&mut self, clock: Clock) -> u64 {
        let chip = self.gpu.chip;
        match clock {
            Clock::RealTime => self.gpu.ticks(),
            Clock::Shader => self
                .gpu
                .ticks()
                .wrapping_mul((chip.engine_mhz * 1000 / chip.counter_khz).into()),
        }
    }
}
