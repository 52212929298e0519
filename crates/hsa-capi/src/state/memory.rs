//! Finding an address in either runtime.

use hip_rt::raw::prelude::*;
use hip_rt::raw::{Allocation, MemoryKind, hsa};
use hip_rt::{Device, Runtime};

use crate::failure::{Result, failure};

/// An allocation, whether HIP or HSA made it.
#[derive(Clone, Copy)]
pub(crate) struct Found {
    pub(crate) runtime: &'static Runtime,
    pub(crate) allocation: Allocation,
}

/// The allocation that `address` lies in. This opens no runtime.
pub(crate) fn find(address: u64) -> Option<Found> {
    hsa::open_runtimes().find_map(|runtime| {
        let allocation = runtime.allocation_at(address).ok()??;
        Some(Found {
            runtime,
            allocation,
        })
    })
}

/// The allocation that holds all of a range.
pub(crate) fn around(address: u64, size: u64) -> Result<Found> {
    let holds = |Found { allocation, .. }: &Found| {
        size <= allocation
            .size
            .saturating_sub(allocation.offset_of(address))
    };
    find(address).filter(holds).ok_or_else(|| {
        failure!(
            INVALID_ALLOCATION,
            "{size} bytes at {address:#x} are not in one allocation"
        )
    })
}

/// As [`around`], for a range that may have been rounded out to pages. ROCr's allocations are whole pages,
/// and ours share theirs.
pub(crate) fn around_pages(address: u64, size: u64) -> Result<Found> {
    around(address, size).or_else(|failure| {
        let found = hsa::open_runtimes().find_map(|runtime| {
            let allocation = hsa::in_pages_of(runtime, address..address.checked_add(size)?)?;
            Some(Found {
                runtime,
                allocation,
            })
        });
        found.ok_or(failure)
    })
}

impl Found {
    /// The device that it was made for.
    pub(crate) fn device(&self) -> Device {
        let device = self.runtime.device(self.allocation.device);
        device.expect("an allocation's device is its runtime's")
    }

    pub(crate) fn is_on_device(&self) -> bool {
        self.allocation.kind == MemoryKind::Device
    }

    pub(crate) fn is_import(&self) -> bool {
        hsa::is_import(self.runtime, self.allocation.address)
    }

    /// What the host calls `address`, which may be a kernel's.
    pub(crate) fn on_host(&self, address: u64) -> u64 {
        self.allocation.address + self.allocation.offset_of(address)
    }
}
