//! Device memory with no address.

use std::fmt;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;

use kfd_ioctl::Buffer;

use super::check_size;
use crate::error::error;
use crate::memory::Placement;
use crate::memory::heap::as_visible_as_can_be;
use crate::{Device, Error, Result};

/// Device memory with no address. Clones refer to the same memory, which lasts until they and its
/// mappings are gone.
#[derive(Clone)]
pub struct PhysicalMemory {
    pub(super) pages: Arc<Pages>,
    pub(super) device: Device,
}

pub(super) struct Pages {
    buffer: Buffer,
    pub(super) device: usize,
    tag: u32,
}

impl PhysicalMemory {
    /// Its size in bytes.
    pub fn size(&self) -> usize {
        self.pages.buffer.size()
    }

    /// The device that holds it.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The note that it was made with.
    pub fn tag(&self) -> u32 {
        self.pages.tag
    }

    /// A number that no other living `PhysicalMemory` has, but for its clones.
    pub fn id(&self) -> u64 {
        self.pages.buffer.address()
    }

    /// A dma-buf for [`Device::import_physical`], in this process or another.
    pub fn export(&self) -> Result<OwnedFd> {
        self.device.check_sharing()?;
        Ok(self.pages.buffer.export()?)
    }
}

impl fmt::Debug for PhysicalMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PhysicalMemory({} on {:?})", self.size(), self.device)
    }
}

impl Device {
    /// Allocates `size` bytes of device memory, a multiple of [`MAPPING_GRANULE`](super::MAPPING_GRANULE), to be mapped with
    /// [`Runtime::map_raw`](crate::Runtime::map_raw). `tag` is kept with it.
    #[doc(hidden)]
    pub fn create_physical(
        &self,
        placement: Placement,
        size: usize,
        tag: u32,
    ) -> Result<PhysicalMemory> {
        self.check_sharing()?;
        check_size(size)?;
        if placement.is_on_host() {
            return Err(error!(
                NotSupported,
                "only device memory can be mapped at a chosen address"
            ));
        }
        let gpu = &self.state.gpu;
        let memory = as_visible_as_can_be(placement.memory(), gpu);
        let allocate = || Buffer::unmapped(gpu, memory, size).map_err(Error::from);
        let buffer = self.making_room(placement, size as u64, allocate);
        Ok(self.physical(buffer?, tag))
    }

    /// The memory behind a dma-buf. It counts as this device's if the runtime does not have the GPU
    /// that holds it. `tag` is kept with it.
    #[doc(hidden)]
    pub fn import_physical(&self, dma_buf: BorrowedFd<'_>, tag: u32) -> Result<PhysicalMemory> {
        self.check_sharing()?;
        let (memory, holder) = self.examine(dma_buf)?;
        Ok(holder.physical(Buffer::import(&holder.state.gpu, memory)?, tag))
    }

    fn physical(&self, buffer: Buffer, tag: u32) -> PhysicalMemory {
        let device = self.ordinal();
        PhysicalMemory {
            pages: Arc::new(Pages {
                buffer,
                device,
                tag,
            }),
            device: self.clone(),
        }
    }
}
