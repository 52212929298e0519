//! Memory with no address.

use std::fmt;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use crate::base::Result;
use crate::device::{Device, Runtime};
use crate::memory::PhysicalPages;

/// Device or host memory with no address. Clones refer to the same memory, which lasts until they and its
/// mappings are gone.
#[derive(Clone)]
#[doc(alias = "hipMemGenericAllocationHandle_t")]
pub struct PhysicalMemory {
    pub(crate) pages: Arc<PhysicalPages>,
    pub(crate) device: Device,
}

impl PhysicalMemory {
    pub(crate) fn of(runtime: &Runtime, pages: Arc<PhysicalPages>) -> Self {
        let device = runtime.known_device(pages.device);
        Self { pages, device }
    }

    /// Its size in bytes.
    pub fn size(&self) -> usize {
        self.pages.buffer.size()
    }

    /// Whether it is host memory.
    pub fn is_on_host(&self) -> bool {
        self.pages.is_on_host
    }

    /// The device that holds it, or that it was made for if it is host memory.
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

    /// A dma-buf for [`Device::import_physical`](crate::raw::DeviceMemoryExt::import_physical), in this process or another.
    #[doc(alias = "hipMemExportToShareableHandle")]
    pub fn export(&self) -> Result<OwnedFd> {
        self.device.memory().export_physical(&self.pages)
    }
}

impl fmt::Debug for PhysicalMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PhysicalMemory({} on {:?})", self.size(), self.device)
    }
}
