//! Memory with no address.

use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;

use kfd_ioctl::{Buffer, Memory};

use super::check_size;
use crate::base::{Error, Result, error};
use crate::memory::DeviceAllocator;
use crate::memory::heap::as_visible_as_can_be;
use crate::memory::placement::Placement;

pub(crate) struct PhysicalPages {
    pub(crate) buffer: Buffer,
    /// For host memory, the device whose driver allocated it.
    pub(crate) device: usize,
    pub(crate) is_on_host: bool,
    pub(crate) tag: u32,
}

impl DeviceAllocator<'_> {
    /// Allocates `size` bytes with no address.
    pub(crate) fn create_physical(
        &self,
        placement: Placement,
        size: usize,
        tag: u32,
    ) -> Result<Arc<PhysicalPages>> {
        self.check_sharing()?;
        check_size(size)?;
        let gpu = self.gpu();
        // The driver exports its own host memory, and not the process's pages.
        let memory = match placement {
            Placement::Managed => {
                return Err(error!(
                    NotSupported,
                    "managed memory cannot be mapped at a chosen address"
                ));
            }
            Placement::PinnedCached => Memory::HostCached,
            _ if placement.is_on_host() => Memory::Host,
            _ => as_visible_as_can_be(placement.memory(), gpu),
        };
        let allocate = || Buffer::unmapped(gpu, memory, size).map_err(Error::from);
        let buffer = self.making_room(placement, size as u64, allocate);
        Ok(self.physical(buffer?, placement.is_on_host(), tag))
    }

    /// The memory behind a dma-buf.
    pub(crate) fn import_physical(
        &self,
        dma_buf: BorrowedFd<'_>,
        tag: u32,
    ) -> Result<Arc<PhysicalPages>> {
        let (memory, owner) = self.examine(dma_buf)?;
        let buffer = Buffer::import(owner.gpu(), memory)?;
        Ok(owner.physical(buffer, memory.is_on_host(), tag))
    }

    fn physical(&self, buffer: Buffer, is_on_host: bool, tag: u32) -> Arc<PhysicalPages> {
        let device = self.ordinal();
        Arc::new(PhysicalPages {
            buffer,
            device,
            is_on_host,
            tag,
        })
    }

    pub(crate) fn export_physical(&self, pages: &PhysicalPages) -> Result<OwnedFd> {
        self.check_sharing()?;
        Ok(pages.buffer.export()?)
    }
}
