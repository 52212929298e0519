//! Large copies of pageable memory, which the device reaches in place for as long as they take.

use std::ptr::NonNull;

use aql_queue::Route;
use kfd_ioctl::{Buffer, PAGE_SIZE};

use super::Extent;
use super::shape::Strided;
use crate::lanes::Fence;
use crate::{Result, Stream};

/// Up to this many bytes, a copy on the host costs less than the driver's four calls.
const MOST_UNPINNED: usize = 1 << 20;
/// Bytes that are pinned at a time, as in ROCm. The next part is pinned while one is copied.
const PART_LIMIT: usize = 128 << 20;

/// Pinned pages, and the end of the copy that uses them.
struct Part {
    copied: Fence,
    _pages: Buffer,
}

impl Drop for Part {
    fn drop(&mut self) {
        // Unmapping under the copy would fault. The wait fails only if the GPU has stopped.
        let _ = self.copied.wait();
    }
}

impl Stream {
    /// Copies between `device` and the pageable memory at `host`, which is free again on return.
    ///
    /// # Safety
    ///
    /// The device can reach `device`, and the host's range is valid for the copy.
    pub(super) unsafe fn copy_pageable(
        &self,
        route: Route,
        device: Strided,
        host: Strided,
        extent: Extent,
    ) -> Result<()> {
        if !extent.is_linear() || extent.width <= MOST_UNPINNED {
            // SAFETY: the caller's terms are the same.
            return unsafe { self.stage(route, device, host, extent) };
        }
        let mut in_flight = None;
        for tile in extent.tiles(PART_LIMIT) {
            let (device, host) = (device.at(&tile), host.at(&tile));
            // SAFETY: the caller keeps the memory for this call, and no part outlives that.
            let Some(pages) = (unsafe { self.pin(host.address, tile.extent.width) }) else {
                // SAFETY: the tile is inside both ranges.
                unsafe { self.stage(route, device, host, tile.extent) }?;
                continue;
            };
            let view = Strided::linear(pages.address() + host.address % PAGE_SIZE as u64);
            let (target, source) = match route {
                Route::Inbound => (device, view),
                _ => (view, device),
            };
            // SAFETY: the tile is inside both ranges, and its pages stay until it has ended.
            unsafe { self.copy_with_host(route, target, source, tile.extent) }?;
            let copied = self.fence()?;
            drop(in_flight.replace(Part {
                copied,
                _pages: pages,
            }));
        }
        self.synchronize()
    }

    /// The driver refuses some memory, such as that which is read-only.
    ///
    /// # Safety
    ///
    /// The pages stay mapped while the result lives.
    unsafe fn pin(&self, address: u64, size: usize) -> Option<Buffer> {
        let start = NonNull::new(std::ptr::with_exposed_provenance_mut(address as usize))?;
        // SAFETY: the caller's terms are the same, and the device only writes a copy's target.
        unsafe { Buffer::from_user_pages(&self.device().state.gpu, start, size) }.ok()
    }
}
