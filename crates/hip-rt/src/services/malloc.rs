//! The memory behind device `malloc`, which asks for slabs to cut up and for large blocks.
//!
//! A block outlives its kernel, and any kernel of the same device can free it. Copies and `hipFree` do not
//! know it. A reset keeps the heap as the fault left it, which is not safe to use if a wave was stopped
//! inside `malloc` or `free`.

use std::collections::HashMap;
use std::sync::Arc;

use kfd_ioctl::{Gpu, Memory};

use crate::memory::{Fragment, Heap};
use crate::queue::SyncPoint;

/// Device `free` finds a block's slab by rounding down to this.
const SLAB_SIZE: u64 = 2 << 20;
/// Device `free` knows a large block by this alignment.
const BLOCK_ALIGNMENT: u64 = 4096;

/// Device `malloc` has heaps of its own. The device's heap waits for kernels when memory is short,
/// and that would deadlock with the kernel that waits for this answer.
///
/// Each heap's fragments are aligned because all their sizes are.
pub(super) struct DeviceMalloc {
    slabs: Heap,
    blocks: Heap,
    /// By address, with whether it is a slab.
    live: HashMap<u64, (Fragment, bool)>,
}

impl DeviceMalloc {
    pub(super) fn new(gpu: &Arc<Gpu>) -> Self {
        Self {
            slabs: Heap::new(Memory::Device, gpu, &[]),
            blocks: Heap::new(Memory::Device, gpu, &[]),
            live: HashMap::new(),
        }
    }

    /// Frees `address`, or if that is null allocates `size` bytes. Failure is a null answer.
    pub(super) fn serve(&mut self, address: u64, size: u64) -> u64 {
        if address == 0 {
            return self.allocate(size).unwrap_or(0);
        }
        if let Some((fragment, is_slab)) = self.live.remove(&address) {
            self.heap(is_slab).free(fragment, SyncPoint::default());
        }
        0
    }

    fn allocate(&mut self, size: u64) -> Option<u64> {
        let size = size.max(1).checked_next_multiple_of(BLOCK_ALIGNMENT)?;
        let is_slab = size == SLAB_SIZE;
        let fragment = self.heap(is_slab).allocate(size).ok()?;
        self.live.insert(fragment.address.0, (fragment, is_slab));
        Some(fragment.address.0)
    }

    fn heap(&self, is_slab: bool) -> &Heap {
        if is_slab { &self.slabs } else { &self.blocks }
    }
}
