//! Imported memory, which is mapped through each GPU's render node, as ROCr maps virtual memory. The
//! compute driver could map only all of it, and only for writing.

use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::sync::Arc;

use super::gem_handle::GemHandle;
use crate::mapping::Mapping;
use crate::{Error, Gpu, Result, uapi};

impl GemHandle {
    fn change(&self, operation: u32, flags: u32, range: &Mapping, offset: u64) -> Result<()> {
        let request = uapi::AmdgpuGemVa {
            handle: self.number,
            operation,
            flags,
            va_address: range.address(),
            offset_in_bo: offset,
            map_size: range.size() as u64,
            ..Default::default()
        };
        // SAFETY: the GPU address is reserved for this memory.
        unsafe { self.gpu.render_node.request(request) }.map(drop)
    }
}

/// The memory behind a dma-buf. It holds no descriptor, since programs import thousands.
pub(super) struct Imported {
    /// The first is that of the GPU which imported it.
    handles: Vec<GemHandle>,
    /// The handle that keeps it fenced against eviction, if that is another GPU's.
    _fence: Option<GemHandle>,
    is_on_host: bool,
    /// Where the part that is mapped starts.
    pub(super) offset: u64,
}

impl Imported {
    pub(super) fn open(
        gpu: &Arc<Gpu>,
        dma_buf: BorrowedFd<'_>,
        owner: u32,
        is_on_host: bool,
        offset: u64,
    ) -> Result<Self> {
        let handles = vec![GemHandle::open(gpu, dma_buf)?];
        let fencer = gpu.fencer_of(owner);
        let fence = (!Arc::ptr_eq(&fencer, gpu)).then(|| GemHandle::open(&fencer, dma_buf));
        let fence = fence.transpose()?;
        fence.as_ref().unwrap_or(&handles[0]).fence(dma_buf)?;
        Ok(Self {
            handles,
            _fence: fence,
            is_on_host,
            offset,
        })
    }

    pub(super) fn export(&self) -> Result<OwnedFd> {
        let GemHandle { gpu, number } = &self.handles[0];
        let request = uapi::PrimeHandleToFd {
            handle: *number,
            flags: (libc::O_CLOEXEC | libc::O_RDWR).cast_unsigned(),
            fd: 0,
        };
        // SAFETY: the request holds no address.
        let fd = unsafe { gpu.render_node.request(request) }?.fd;
        // SAFETY: the driver just opened the descriptor, and nothing else owns it.
        Ok(unsafe { OwnedFd::from_raw_fd(fd) })
    }

    fn handle_on(&mut self, gpu: &Arc<Gpu>) -> Result<&GemHandle> {
        let known = self.handles.iter().position(|it| Arc::ptr_eq(&it.gpu, gpu));
        if let Some(index) = known {
            return Ok(&self.handles[index]);
        }
        // The render node would move the memory to the host, where the compute driver refuses.
        let owner = self.handles[0].gpu.node();
        if !self.is_on_host && gpu.node().read_link_to(gpu.kfd().driver(), owner).is_none() {
            let source = std::io::Error::from_raw_os_error(libc::EINVAL);
            return Err(Error::Request {
                request: "a mapping on a GPU with no link to the memory",
                source,
            });
        }
        let handle = GemHandle::open(gpu, self.export()?.as_fd())?;
        Ok(self.handles.push_mut(handle))
    }

    pub(super) fn map(&mut self, gpu: &Arc<Gpu>, range: &Mapping, is_writable: bool) -> Result<()> {
        let mut flags = uapi::AMDGPU_VM_PAGE_READABLE | uapi::AMDGPU_VM_PAGE_EXECUTABLE;
        if is_writable {
            flags |= uapi::AMDGPU_VM_PAGE_WRITEABLE;
        }
        let (offset, handle) = (self.offset, self.handle_on(gpu)?);
        handle.change(uapi::AMDGPU_VA_OP_MAP, flags, range, offset)?;
        gpu.await_page_tables()
            .inspect_err(|_| drop(handle.change(uapi::AMDGPU_VA_OP_UNMAP, 0, range, 0)))
    }

    pub(super) fn map_on_host(&self, range: &Mapping, is_writable: bool) -> Result<()> {
        let (handle, write) = (&self.handles[0], libc::PROT_WRITE * i32::from(is_writable));
        let offset = handle.mmap_offset()? + self.offset;
        (handle.gpu.render_node).map_over_as(range, offset, libc::PROT_READ | write)
    }

    pub(super) fn unmap(&mut self, gpu: &Arc<Gpu>, range: &Mapping) -> Result<()> {
        self.handle_on(gpu)?
            .change(uapi::AMDGPU_VA_OP_UNMAP, 0, range, 0)?;
        // The mapping is gone either way, and the next one waits again.
        let _ = gpu.await_page_tables();
        Ok(())
    }
}
