//! Memory that GPUs can reach.

use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::Arc;

use crate::mapping::Mapping;
use crate::uapi::{self, AllocFlags};
use crate::{Error, Gpu, PAGE_SIZE, Result};

/// Where a buffer lives.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Memory {
    /// Device memory that the host cannot touch.
    Device,
    /// Device memory that the host maps too. It needs a large BAR, and an [`HdpFlush`] after the
    /// host writes.
    DeviceVisible,
    /// Host memory of the driver's (GTT), which never moves. GPUs do not cache it, and it starts as
    /// zeros. Linux maps it as device memory, so direct I/O and RDMA refuse it.
    Host,
    /// As `Host`, but ordinary pages of the process, which any system call accepts. If Linux moves
    /// one, all queues pause until it is mapped again.
    HostPages,
}

/// The command processor fetches rings with execute permission, so everything has it.
const USABLE: AllocFlags = AllocFlags::WRITABLE
    .union(AllocFlags::EXECUTABLE)
    .union(AllocFlags::NO_SUBSTITUTE);
const USER_PAGES: AllocFlags = AllocFlags::USERPTR.union(AllocFlags::COHERENT);
const FINE_GRAINED: AllocFlags = AllocFlags::COHERENT.union(AllocFlags::UNCACHED);

/// One allocation of the driver's, mapped on its own GPU and on any that it was shared with.
///
/// Dropping it does not wait for kernels: the owner must know that none still uses it.
pub struct Buffer {
    handle: u64,
    gpu: Arc<Gpu>,
    mapped_on: Vec<Arc<Gpu>>,
    host: Option<NonNull<u8>>,
    range: ManuallyDrop<Mapping>,
}

// SAFETY: the host pointer is only handed out raw, and is valid on every thread.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// Allocates `size` bytes, rounded up to whole pages. Where the host can reach the buffer, it
    /// does so at the GPU's address.
    pub fn new(gpu: &Arc<Gpu>, memory: Memory, size: usize) -> Result<Self> {
        let (flags, what) = match memory {
            Memory::Device => (AllocFlags::VRAM, "device memory"),
            Memory::DeviceVisible => (AllocFlags::VRAM | AllocFlags::PUBLIC, "device memory"),
            Memory::Host => (AllocFlags::GTT | FINE_GRAINED, "pinned host memory"),
            Memory::HostPages => (USER_PAGES, "pinned host memory"),
        };
        let range = Mapping::reserve(size)?;
        let mut user_address = 0;
        if memory == Memory::HostPages {
            range.populate()?;
            range.keep_from_children();
            user_address = range.address();
        }
        let (mut buffer, offset) = Self::allocate(gpu, flags | USABLE, what, range, user_address)?;
        if matches!(memory, Memory::DeviceVisible | Memory::Host) {
            gpu.render_node.map_over(&buffer.range, offset)?;
        }
        buffer.host = (memory != Memory::Device).then(|| buffer.range.start());
        buffer.share_with(gpu)?;
        Ok(buffer)
    }

    /// Lets the GPU reach the whole pages around `size` bytes of the process's own memory. The
    /// GPU's [`address`](Self::address) of the first page differs from the host's.
    ///
    /// # Safety
    ///
    /// The pages stay mapped while the buffer lives, and the GPU may write to them.
    pub unsafe fn from_user_pages(gpu: &Arc<Gpu>, start: NonNull<u8>, size: usize) -> Result<Self> {
        let lead = start.addr().get() % PAGE_SIZE;
        let first_page = start.as_ptr().wrapping_sub(lead);
        let (mut buffer, _) = Self::allocate(
            gpu,
            USER_PAGES | USABLE,
            "registered host memory",
            Mapping::reserve(size.saturating_add(lead))?,
            first_page.expose_provenance() as u64,
        )?;
        buffer.host = NonNull::new(first_page);
        buffer.share_with(gpu)?;
        Ok(buffer)
    }

    /// Returns the unmapped buffer, and the offset at which the host can map it.
    fn allocate(
        gpu: &Arc<Gpu>,
        flags: AllocFlags,
        what: &'static str,
        range: Mapping,
        user_address: u64,
    ) -> Result<(Self, u64)> {
        let size = range.size();
        let request = uapi::AllocMemoryOfGpu {
            va_addr: range.address(),
            size: range.size() as u64,
            mmap_offset: user_address,
            gpu_id: gpu.node().gpu_id,
            flags: flags.bits(),
            handle: 0,
        };
        // SAFETY: the GPU address is reserved for this buffer, and the caller of
        // `from_user_pages` vouches for the user address.
        let answer = unsafe { gpu.kfd().file.request(request) }.map_err(|error| match error {
            Error::Request { source, .. } => Error::Allocate { what, size, source },
            other => other,
        })?;
        let buffer = Self {
            handle: answer.handle,
            gpu: gpu.clone(),
            mapped_on: Vec::new(),
            host: None,
            range: ManuallyDrop::new(range),
        };
        Ok((buffer, answer.mmap_offset))
    }

    /// Whether it is mapped on `gpu`.
    pub fn is_shared_with(&self, gpu: &Arc<Gpu>) -> bool {
        self.mapped_on.iter().any(|other| Arc::ptr_eq(other, gpu))
    }

    /// Maps the buffer on another GPU, at the same address.
    pub fn share_with(&mut self, gpu: &Arc<Gpu>) -> Result<()> {
        if self.is_shared_with(gpu) {
            return Ok(());
        }
        let mut request = uapi::MapMemoryToGpu {
            handle: self.handle,
            device_ids_array_ptr: id_address(gpu),
            n_devices: 1,
            n_success: 0,
        };
        // SAFETY: the driver reads one id, which `gpu` holds.
        let result = unsafe { gpu.kfd().file.request_in_place(&mut request) };
        // The driver can map, and then fail while it waits for the page tables.
        if result.is_ok() || request.n_success == 1 {
            self.mapped_on.push(gpu.clone());
        }
        result
    }

    /// The GPU's address of the first byte.
    #[inline]
    pub fn address(&self) -> u64 {
        self.range.address()
    }

    /// Its size in bytes: a whole number of pages.
    pub fn size(&self) -> usize {
        self.range.size()
    }

    /// The host's pointer to the first byte, if the host can reach it.
    #[inline]
    pub fn host(&self) -> Option<NonNull<u8>> {
        self.host
    }

    pub(crate) fn handle(&self) -> u64 {
        self.handle
    }

    fn release(&mut self) -> Result<()> {
        let kfd = &self.gpu.kfd().file;
        for gpu in &self.mapped_on {
            let unmap = uapi::UnmapMemoryFromGpu {
                handle: self.handle,
                device_ids_array_ptr: id_address(gpu),
                n_devices: 1,
                n_success: 0,
            };
            // SAFETY: the driver reads one id, which `gpu` holds.
            unsafe { kfd.request(unmap) }?;
        }
        let handle = self.handle;
        // SAFETY: the request holds no address.
        unsafe { kfd.request(uapi::FreeMemoryOfGpu { handle }) }.map(drop)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // If the driver keeps the buffer, its addresses must not go to another one.
        if self.release().is_ok() {
            // SAFETY: the field is not used again.
            unsafe { ManuallyDrop::drop(&mut self.range) };
        }
    }
}

fn id_address(gpu: &Gpu) -> u64 {
    std::ptr::from_ref(&gpu.node().gpu_id).expose_provenance() as u64
}

/// The register that pushes the host's writes to device memory out of the GPU's host data path.
pub struct HdpFlush(Buffer);

impl HdpFlush {
    /// Maps the register. Some systems have none, and this then fails with `ENOMEM`.
    pub fn new(gpu: &Arc<Gpu>) -> Result<Self> {
        let flags = AllocFlags::MMIO_REMAP
            | AllocFlags::WRITABLE
            | AllocFlags::COHERENT
            | AllocFlags::NO_SUBSTITUTE;
        let range = Mapping::reserve(PAGE_SIZE)?;
        let (page, offset) = Buffer::allocate(gpu, flags, "GPU registers", range, 0)?;
        gpu.kfd().file.map_over(&page.range, offset)?;
        Ok(Self(page))
    }

    /// Returns once the GPU can see this thread's earlier writes to device memory.
    pub fn flush(&self) {
        let register = self.0.range.start().cast::<u32>();
        crate::queue::store_fence();
        // SAFETY: the page is mapped, and its first word is the register. Reading it back waits
        // for the posted write.
        unsafe {
            register.write_volatile(1);
            register.read_volatile();
        }
    }
}
