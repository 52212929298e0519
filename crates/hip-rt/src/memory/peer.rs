//! One device's reach into another's memory.

use super::{Allocation, Heap, MemoryKind};
use crate::{Device, Result};

#[allow(dead_code)]
impl Device {
    /// Whether its kernels and copy engines can use `allocation` now, at its `device_address`.
    #[inline]
    pub(crate) fn reaches(&self, allocation: &Allocation) -> bool {
        self.is_at_home(allocation)
            || (self.heap_holding(allocation))
                .is_some_and(|heap| heap.is_mapped_on(allocation.address, &self.state.gpu))
    }

    /// Makes [`reaches`](Self::reaches) true for the rest of the allocation's life, whether or not
    /// the program enabled peer access. Returns false where the hardware has no way.
    #[inline]
    pub(crate) fn reach(&self, allocation: &Allocation) -> Result<bool> {
        if self.is_at_home(allocation) {
            return Ok(true);
        }
        match self.heap_holding(allocation) {
            Some(heap) => heap.map_on(allocation.address, &self.state.gpu),
            None => Ok(false),
        }
    }

    #[inline]
    fn is_at_home(&self, allocation: &Allocation) -> bool {
        allocation.kind != MemoryKind::Device || allocation.device == self.ordinal()
    }

    fn heap_holding(&self, allocation: &Allocation) -> Option<&Heap> {
        let runtime = &self.runtime.0;
        let owner = &runtime.devices[allocation.device];
        let code = owner.code.get().map(|code| &code.heap);
        ([&owner.heap, &runtime.host_heap].into_iter().chain(code))
            .find(|heap| heap.contains(allocation.address))
    }
}
