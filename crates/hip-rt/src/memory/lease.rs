//! Device memory that a graph owns and the program borrows.

use super::{Backing, MemoryKind, Piece, Placement};
use crate::{Device, Result, Runtime};

/// Device memory that stays at its address while this value exists. The program's free only ends
/// its being live. If it is live when this is dropped, it becomes an ordinary allocation.
pub(crate) struct Lease {
    piece: Piece,
    device: Device,
}

impl Device {
    /// Memory that is not yet live.
    pub(crate) fn lease(&self, size: usize) -> Result<Lease> {
        let piece = self.allocate_piece(Placement::Device, size as u64)?;
        let allocation = self.describe(MemoryKind::Device, piece.address, size as u64, 0);
        let backing = Backing::Leased { is_live: false };
        self.runtime.0.registry.insert(allocation, backing);
        let device = self.clone();
        Ok(Lease { piece, device })
    }
}

impl Lease {
    pub(crate) fn address(&self) -> u64 {
        self.piece.address
    }

    pub(crate) fn is_live(&self) -> bool {
        let backing = self.device.runtime.0.registry.backing_at(self.address());
        matches!(backing, Some(Backing::Leased { is_live: true }))
    }

    pub(crate) fn set_live(&self, is_live: bool) {
        self.set_backing(Backing::Leased { is_live });
    }

    /// Lets `device`'s kernels use it.
    pub(crate) fn share_with(&self, device: &Device) -> Result<()> {
        if *device != self.device {
            device.check_link(&self.device)?;
        }
        let found = self.device.runtime.0.registry.find(self.address());
        found.map_or(Ok(()), |found| device.reach(&found).map(drop))
    }

    fn set_backing(&self, new: Backing) -> Option<Backing> {
        let registry = &self.device.runtime.0.registry;
        registry.update(self.address(), |_, old| std::mem::replace(old, new))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let runtime = &self.device.runtime;
        if !runtime.0.context.is_forked()
            && let Some(Backing::Leased { is_live: false }) =
                self.set_backing(Backing::Heap(Placement::Device, self.piece))
        {
            runtime.release(self.address());
        }
    }
}

impl Runtime {
    /// Returns whether a live lease started at `address`.
    #[inline(never)]
    pub(super) fn end_life_of_lease(&self, address: u64) -> bool {
        let was_live = self
            .0
            .registry
            .update(address, |found, backing| match backing {
                Backing::Leased { is_live } if found.address == address => std::mem::take(is_live),
                _ => false,
            });
        was_live == Some(true)
    }
}
