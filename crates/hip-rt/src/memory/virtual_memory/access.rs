//! Who may use a mapping, and how.

use std::ops::Range;
use std::sync::Arc;

use super::{Mapping, PhysicalPages, Reservation};
use crate::base::{Result, error};
use crate::memory::peer_buffer::map_if_linked;
use crate::memory::table::Allocation;
use crate::memory::{Allocator, DeviceAllocator};

/// What a device or the host may do with mapped memory.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Access {
    /// Nothing: its kernels fault.
    #[default]
    None,
    /// Read it: a kernel that writes faults, and a copy to it is refused.
    Read,
    /// Read and write it.
    ReadWrite,
}

impl Mapping {
    fn is_inaccessible(&self) -> bool {
        self.buffer.host().is_none() && self.access.iter().all(|&access| access == Access::None)
    }
}

impl Allocator {
    /// Whether any part of `range` is a mapping that nobody has access to.
    pub(crate) fn is_partly_inaccessible(&self, range: Range<u64>) -> bool {
        self.any_mapping(range, Mapping::is_inaccessible)
    }

    /// Sets what the host may do with a range of whole mappings.
    pub(crate) fn set_host_access(&self, address: u64, size: usize, access: Access) -> Result<()> {
        self.context.check()?;
        self.reservations.with(address, size, |reservation, range| {
            reservation.check_is_tiled(&range)?;
            let mut pages = reservation
                .mappings
                .range(range.clone())
                .map(|it| &it.1.pages);
            let is_hidden = |pages: &&Arc<PhysicalPages>| {
                !pages.is_on_host && !self.device(pages.device).gpu().node().large_bar
            };
            if let Some(hidden) = pages.find(is_hidden).filter(|_| access != Access::None) {
                return Err(error!(
                    NotSupported,
                    "the host cannot reach the memory of device {}, whose BAR is small; \
                     turn on resizable BAR in the firmware, or use host memory",
                    hidden.device
                ));
            }
            reservation.known_to.clear();
            // The host may read what a blocking copy wrote as soon as that has returned.
            reservation.is_used_by_host = true;
            self.table
                .update(address, |run, _| run.is_synchronous = true);
            for (
                _,
                Mapping {
                    buffer,
                    host_access,
                    ..
                },
            ) in reservation.mappings.range_mut(range)
            {
                match access {
                    Access::None => buffer.unshare_import_with_host(),
                    _ => buffer.share_import_with_host(access == Access::ReadWrite)?,
                }
                *host_access = access;
            }
            Ok(())
        })
    }

    /// What the host may do with the mapping that `address` lies in.
    pub(crate) fn host_access(&self, address: u64) -> Result<Access> {
        self.access_at(address, |mapping| mapping.host_access)
    }

    fn access_at(&self, address: u64, pick: impl Fn(&Mapping) -> Access) -> Result<Access> {
        self.check_not_forked()?;
        let access = |it: &mut Reservation| it.mapping_at(address).map(pick);
        (self.reservations.find(address, access).flatten())
            .ok_or_else(|| error!(InvalidValue, "nothing is mapped at {address:#x}"))
    }

    fn any_mapping(&self, range: Range<u64>, is_meant: impl Fn(&Mapping) -> bool) -> bool {
        let found = self.reservations.find(range.start, |reservation| {
            let below = reservation.mappings.range(..range.end).rev();
            let mut within = below.take_while(|(_, mapping)| mapping.end() > range.start);
            within.any(|(_, mapping)| is_meant(mapping))
        });
        found == Some(true)
    }
}

impl DeviceAllocator<'_> {
    /// Sets what this device may do with a range of whole mappings.
    pub(crate) fn set_access(&self, address: u64, size: usize, access: Access) -> Result<()> {
        self.check()?;
        let range = address..address.saturating_add(size as u64);
        // A mapping is gone for a moment while its rights change.
        if access != Access::ReadWrite || self.may_only_read(range) {
            let is_own = |gpu: &_| Arc::ptr_eq(gpu, self.gpu());
            (self.allocator.users_of_mappings(address, size, is_own)?).wait()?;
        }
        let (gpu, reservations) = (self.gpu(), &self.allocator.reservations);
        reservations.with(address, size, |reservation, range| {
            reservation.check_is_tiled(&range)?;
            reservation.known_to.clear();
            for (_, mapping) in reservation.mappings.range_mut(range) {
                let (own, owner) = (self.ordinal(), mapping.pages.device);
                if access != Access::None && own != owner && !mapping.pages.is_on_host {
                    self.check_link(&self.allocator.device(owner))?;
                }
                let before = std::mem::take(&mut mapping.access[own]);
                match access {
                    Access::None => mapping.buffer.unshare(gpu)?,
                    _ if access == before => {}
                    // A copy may have mapped it already, and kernels may be using that.
                    Access::ReadWrite if before == Access::None => {
                        mapping.buffer.share_with(gpu)?
                    }
                    _ => mapping
                        .buffer
                        .share_import_with(gpu, access == Access::ReadWrite)?,
                }
                mapping.access[own] = access;
            }
            Ok(())
        })
    }

    /// What this device may do with the mapping that `address` lies in.
    pub(crate) fn access(&self, address: u64) -> Result<Access> {
        (self.allocator).access_at(address, |mapping| mapping.access[self.ordinal()])
    }

    /// Whether it has read-only access to any part of `range`.
    pub(crate) fn may_only_read(&self, range: Range<u64>) -> bool {
        (self.allocator).any_mapping(range, |it| it.access[self.ordinal()] == Access::Read)
    }

    /// Maps `run` for a copy, which can use any part that some device has access to.
    pub(in crate::memory) fn map_run(&self, run: &Allocation) -> Result<bool> {
        let reservations = &self.allocator.reservations;
        reservations.with(run.address, run.size as usize, |reservation, range| {
            if reservation.known_to.contains(&self.ordinal()) {
                return Ok(true);
            }
            for (_, mapping) in reservation.mappings.range_mut(range) {
                if !mapping.is_inaccessible() && !map_if_linked(&mut mapping.buffer, self.gpu())? {
                    return Ok(false);
                }
            }
            let mut all = reservation.mappings.values();
            if all.all(|it| it.is_inaccessible() || it.buffer.is_shared_with(self.gpu())) {
                reservation.known_to.push(self.ordinal());
            }
            Ok(true)
        })
    }
}
