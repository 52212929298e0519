//! Cuts allocations from large blocks of the driver's.

use std::collections::BTreeMap;
use std::sync::Arc;

use kfd_ioctl::{Buffer, Gpu, Memory};
use parking_lot::Mutex;

use super::free_list::FreeList;
use crate::error::error;
use crate::lanes::Fence;
use crate::{ErrorKind, Result};

/// What HIP promises of every allocation.
pub(crate) const ALIGNMENT: u64 = 256;
/// The GPU's large page. Blocks are multiples of it.
const SMALLEST_BLOCK: u64 = 2 << 20;
/// Blocks grow with the heap up to this size. A larger allocation gets one to itself.
const LARGEST_SHARED_BLOCK: u64 = 32 << 20;
/// An empty block goes back to the driver when more than this lies free.
const SPARE_BYTES: u64 = 64 << 20;

/// A part of a heap.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Piece {
    pub(crate) address: u64,
    size: u64,
}

pub(crate) struct Heap {
    state: Mutex<State>,
    memory: Memory,
    gpu: Arc<Gpu>,
    peers: Vec<Arc<Gpu>>,
}

#[derive(Default)]
struct State {
    /// Freed pieces that kernels may still use. First, since it can keep queues alive.
    quarantine: Vec<(Piece, Fence)>,
    /// Unmapped pages lie between blocks, so free ranges never merge across them.
    blocks: BTreeMap<u64, Buffer>,
    free: FreeList,
}

impl Heap {
    /// A heap on `gpu`, which `peers` can reach too.
    pub(crate) fn new(memory: Memory, gpu: &Arc<Gpu>, peers: &[Arc<Gpu>]) -> Self {
        Self {
            state: Mutex::default(),
            // Programs that see a large BAR use device pointers on the host, as ROCm lets them.
            memory: match memory {
                Memory::Device if gpu.node().large_bar => Memory::DeviceVisible,
                other => other,
            },
            gpu: gpu.clone(),
            peers: peers.to_vec(),
        }
    }

    /// When memory is short, this waits for the kernels that hold freed pieces back.
    pub(crate) fn allocate(&self, size: u64) -> Result<Piece> {
        let size = size.max(1).checked_next_multiple_of(ALIGNMENT);
        let size = size.filter(|&size| size < 1 << 47).ok_or_else(|| {
            error!(
                OutOfMemory,
                "cannot allocate more than a process's address space"
            )
        })?;
        if let Some(piece) = self.state.lock().take(size) {
            return Ok(piece);
        }
        if let Some(piece) = self.reuse_quarantined(size, Fence::query)? {
            return Ok(piece);
        }
        let heap_size = self.state.lock().blocks.len() as u64 * SMALLEST_BLOCK;
        let roomy = size.max(heap_size.min(LARGEST_SHARED_BLOCK));
        match self.grow(size, roomy.next_multiple_of(SMALLEST_BLOCK)) {
            Err(error) if error.kind() == ErrorKind::OutOfMemory && self.could_hold(size) => {}
            result => return result,
        }
        if let Some(piece) = self.reuse_quarantined(size, Fence::wait)? {
            return Ok(piece);
        }
        self.trim();
        self.grow(size, size)
    }

    /// Whether waiting for memory to come back could be of any use.
    fn could_hold(&self, size: u64) -> bool {
        self.memory == Memory::HostPages || size <= self.gpu.node().vram_size
    }

    fn reuse_quarantined<T>(
        &self,
        size: u64,
        advance: impl Fn(&Fence) -> Result<T>,
    ) -> Result<Option<Piece>> {
        // Fences only move on, so the newest one's marks answer for all.
        let newest = self.state.lock().quarantine.last().cloned();
        let Some((_, fence)) = newest else {
            return Ok(None);
        };
        advance(&fence)?;
        self.reclaim();
        Ok(self.state.lock().take(size))
    }

    fn grow(&self, size: u64, block_size: u64) -> Result<Piece> {
        let mut block = Buffer::new(&self.gpu, self.memory, block_size as usize)?;
        for peer in &self.peers {
            block.share_with(peer)?;
        }
        let (address, block_size) = (block.address(), block.size() as u64);
        let mut state = self.state.lock();
        state.blocks.insert(address, block);
        // The rest of a large block goes with its one allocation, so that nothing small pins it.
        if size > LARGEST_SHARED_BLOCK || size == block_size {
            let size = block_size;
            return Ok(Piece { address, size });
        }
        state.free.give(address + size, block_size - size);
        Ok(Piece { address, size })
    }

    /// Frees a piece, for reuse once `fence` is passed.
    pub(crate) fn free(&self, piece: Piece, fence: Fence) {
        let mut state = self.state.lock();
        if !fence.has_passed() {
            return state.quarantine.push((piece, fence));
        }
        let empty_block = state.give(piece);
        // The driver's calls are slow, so they are made outside the lock.
        drop(state);
        drop(empty_block);
    }

    /// Takes back the freed pieces whose kernels are known to have finished.
    pub(crate) fn reclaim(&self) {
        let mut state = self.state.lock();
        let passed = |(_, fence): &mut (Piece, Fence)| fence.has_passed();
        let pieces = Vec::from_iter(state.quarantine.extract_if(.., passed));
        let empty_blocks = Vec::from_iter(pieces.iter().map(|(piece, _)| state.give(*piece)));
        drop(state);
        drop(empty_blocks);
    }

    /// Gives every empty block back to the driver.
    pub(crate) fn trim(&self) {
        let mut guard = self.state.lock();
        let State { blocks, free, .. } = &mut *guard;
        let is_empty =
            |&start: &u64, block: &mut Buffer| free.take_whole(start, block.size() as u64);
        let empty_blocks = Vec::from_iter(blocks.extract_if(.., is_empty));
        drop(guard);
        drop(empty_blocks);
    }

    /// Bytes that it holds and has not handed out.
    pub(crate) fn unused_bytes(&self) -> u64 {
        self.reclaim();
        self.state.lock().free.total()
    }

    /// Whether the block that holds `address` is mapped on `gpu`.
    pub(super) fn is_mapped_on(&self, address: u64, gpu: &Arc<Gpu>) -> bool {
        let state = self.state.lock();
        let block = state.blocks.range(..=address).next_back();
        block.is_some_and(|(_, block)| block.is_shared_with(gpu))
    }

    /// Maps the block that holds `address` on `gpu`. Returns false if the GPUs have no link.
    pub(super) fn map_on(&self, address: u64, gpu: &Arc<Gpu>) -> Result<bool> {
        let mut state = self.state.lock();
        let Some((_, block)) = state.blocks.range_mut(..=address).next_back() else {
            return Ok(false);
        };
        match block.share_with(gpu) {
            Err(error) if error.errno() == Some(libc::EINVAL) => Ok(false),
            other => Ok(other.map(|()| true)?),
        }
    }

    /// Whether `address` is in one of its blocks, allocated or not.
    pub(crate) fn contains(&self, address: u64) -> bool {
        let state = self.state.lock();
        let block = state.blocks.range(..=address).next_back();
        block.is_some_and(|(start, block)| address - start < block.size() as u64)
    }
}

impl State {
    fn take(&mut self, size: u64) -> Option<Piece> {
        let address = self.free.take(size)?;
        Some(Piece { address, size })
    }

    /// Returns the piece's block, if that is now empty and not worth keeping.
    fn give(&mut self, piece: Piece) -> Option<Buffer> {
        let (start, size) = self.free.give(piece.address, piece.size);
        let is_surplus = size > LARGEST_SHARED_BLOCK || self.free.total() > SPARE_BYTES;
        if !is_surplus || self.blocks.get(&start)?.size() as u64 != size {
            return None;
        }
        self.free.take_whole(start, size);
        self.blocks.remove(&start)
    }
}
