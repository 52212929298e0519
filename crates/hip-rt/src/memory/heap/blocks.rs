//! A heap's blocks, and what is free in them.

use std::collections::{BTreeMap, VecDeque};

use kfd_ioctl::GpuAddress;

use super::Fragment;
use super::free_list::{FreeList, Serial};
use super::sizing::{self, Counted, LARGEST_SHARED, LEAST_OWN, Sizing};
use crate::memory::peer_buffer::PeerBuffer;

/// Empty blocks are kept up to this many bytes and blocks.
const SPARE_BYTES: u64 = 64 << 20;
const SPARE_BLOCKS: usize = 64;

struct Block {
    buffer: PeerBuffer,
    role: Role,
    serial: Serial,
}

enum Role {
    /// Any fragments. What is free in it is in `holes`.
    Shared,
    /// One fragment at its start, and `slack` bytes after that.
    Own { slack: u64, _counted: Counted },
    /// It was `Own`, until a pool gave back part of the fragment. What is free in it is in `remnants`.
    Split,
    /// It is in `spares`, or the checking mode has it.
    Other,
}

/// What a new block is to be.
#[derive(Clone, Copy)]
pub(super) struct Order {
    pub(super) size: u64,
    pub(super) is_own: bool,
}

pub(super) struct Blocks {
    /// Unmapped pages lie between blocks, so free ranges never merge across them.
    all: BTreeMap<GpuAddress, Block>,
    holes: FreeList,
    /// Apart from `holes`, so that no small fragment comes to pin a huge block.
    remnants: FreeList,
    /// The start and size of each empty block, oldest first.
    spares: VecDeque<(GpuAddress, u64)>,
    spare_bytes: u64,
    shared_bytes: u64,
    slack: u64,
    made: Serial,
    sizing: Sizing,
}

impl Blocks {
    pub(super) fn new(sizing: Sizing) -> Self {
        Self {
            all: BTreeMap::new(),
            holes: FreeList::default(),
            remnants: FreeList::default(),
            spares: VecDeque::new(),
            spare_bytes: 0,
            shared_bytes: 0,
            slack: 0,
            made: 0,
            sizing,
        }
    }

    pub(super) fn order_for(&self, size: u64) -> Order {
        let is_own = self.sizing.is_alone(size, self.shared_bytes);
        let size = match is_own {
            true => self.sizing.own_block(size, self.slack),
            false => sizing::shared_block(size, self.shared_bytes),
        };
        Order { size, is_own }
    }

    /// A fragment from where one of its size belongs.
    pub(super) fn take(&mut self, size: u64) -> Option<Fragment> {
        let is_own = self.sizing.is_alone(size, self.shared_bytes);
        if (!is_own || size == LEAST_OWN)
            && let Some(address) = self.holes.take(size)
        {
            return Some(Fragment { address, size });
        }
        // The largest fragments are always new, which spares the host zeroing them.
        let largest = match is_own {
            true => (self.sizing.largest_own_block(size, self.slack)).min(LARGEST_SHARED),
            false => SPARE_BYTES,
        };
        let fits =
            (0..self.spares.len()).filter(|&at| (size..=largest).contains(&self.spares[at].1));
        let best = fits.rev().min_by_key(|&at| self.spares[at].1)?;
        let (start, block_size) = self.spares.remove(best)?;
        self.spare_bytes -= block_size;
        Some(self.occupy(start, size, is_own))
    }

    pub(super) fn take_remnant(&mut self, size: u64) -> Option<Fragment> {
        (self.remnants.take(size)).map(|address| Fragment { address, size })
    }

    /// A fragment from any free range of device memory, for when the driver has no more.
    pub(super) fn take_anywhere(&mut self, size: u64) -> Option<Fragment> {
        let Sizing::Device { .. } = self.sizing else {
            return self.take(size);
        };
        let in_hole = (self.holes.take(size)).map(|address| Fragment { address, size });
        in_hole.or_else(|| self.take_remnant(size))
    }

    /// Adds a block that has no role yet.
    pub(super) fn insert(&mut self, buffer: PeerBuffer) {
        self.made += 1;
        let start = GpuAddress(buffer.address());
        let block = Block {
            buffer,
            role: Role::Other,
            serial: self.made,
        };
        self.all.insert(start, block);
    }

    /// Cuts the first fragment from the empty block at `start`.
    pub(super) fn occupy(&mut self, start: GpuAddress, size: u64, is_own: bool) -> Fragment {
        if let Some(block) = self.all.get_mut(&start) {
            let rest = block.buffer.size() as u64 - size;
            if is_own {
                let (slack, _counted) = (rest, Counted::new());
                block.role = Role::Own { slack, _counted };
                self.slack += rest;
            } else {
                block.role = Role::Shared;
                self.shared_bytes += size + rest;
                self.holes.give(start + size, rest, block.serial);
            }
        }
        let address = start;
        Fragment { address, size }
    }

    /// Takes back a fragment, or any part or run of fragments. Surplus blocks go to `empty_blocks`.
    pub(super) fn give(&mut self, fragment: Fragment, empty_blocks: &mut Vec<PeerBuffer>) {
        let Some((&start, block)) = self.all.range_mut(..=fragment.address).next_back() else {
            return;
        };
        let size = block.buffer.size() as u64;
        if let Role::Own { slack, .. } = block.role {
            block.role = Role::Split;
            self.slack -= slack;
            self.remnants
                .give(start + (size - slack), slack, block.serial);
        }
        let is_shared = matches!(block.role, Role::Shared);
        let (free, largest_spare) = match self.sizing {
            _ if is_shared => (&mut self.holes, SPARE_BYTES),
            Sizing::Exact => (&mut self.remnants, 0),
            _ => (&mut self.remnants, LARGEST_SHARED),
        };
        free.give(fragment.address, fragment.size, block.serial);
        if !free.take_whole(start, size) {
            return;
        }
        self.shared_bytes -= if is_shared { size } else { 0 };
        if size > largest_spare {
            return empty_blocks.extend(self.remove_at(start));
        }
        block.role = Role::Other;
        block.buffer.end_terms();
        self.spares.push_back((start, size));
        self.spare_bytes += size;
        self.trim(SPARE_BYTES, empty_blocks);
    }

    /// Moves the oldest empty blocks to `empty_blocks`, until at most `keep` bytes of them are left.
    pub(super) fn trim(&mut self, keep: u64, empty_blocks: &mut Vec<PeerBuffer>) {
        while (self.spare_bytes > keep || self.spares.len() > SPARE_BLOCKS)
            && let Some((start, size)) = self.spares.pop_front()
        {
            self.spare_bytes -= size;
            empty_blocks.extend(self.remove_at(start));
        }
    }

    /// Takes out the block that holds `address`, of which no list may have a part.
    pub(super) fn remove_at(&mut self, address: GpuAddress) -> Option<PeerBuffer> {
        let start = GpuAddress(self.at(address)?.address());
        self.all.remove(&start).map(|block| block.buffer)
    }

    /// Whether `fragment` is all that was cut from a block of its own.
    pub(super) fn is_whole(&self, fragment: Fragment) -> bool {
        self.all.get(&fragment.address).is_some_and(|block| {
            let rest = block.buffer.size() as u64 - fragment.size;
            matches!(block.role, Role::Own { slack, .. } if slack == rest)
        })
    }

    /// Whether so much lies free between fragments that blocks should get every chance to empty.
    #[inline]
    pub(super) fn is_sparse(&self) -> bool {
        self.holes.total() > SPARE_BYTES
    }

    /// Bytes in empty blocks, and in free ranges as large as a block.
    pub(super) fn usable_bytes(&self) -> u64 {
        let in_ranges = [&self.holes, &self.remnants].map(|it| it.total_from(LARGEST_SHARED));
        self.spare_bytes + in_ranges[0] + in_ranges[1]
    }

    pub(super) fn at(&mut self, address: GpuAddress) -> Option<&mut PeerBuffer> {
        let (start, Block { buffer, .. }) = self.all.range_mut(..=address).next_back()?;
        (address - *start < buffer.size() as u64).then_some(buffer)
    }

    pub(super) fn buffers(&mut self) -> impl Iterator<Item = &mut PeerBuffer> {
        self.all.values_mut().map(|block| &mut block.buffer)
    }
}
