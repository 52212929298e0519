//! Buffers as file descriptors, which other processes and other addresses can import.

use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::Buffer;
use crate::mapping::Mapping;
use crate::{AddressRange, Gpu, Kfd, Result, uapi};

const EXPORT_MINOR: u32 = 12;

impl Kfd {
    /// Whether the driver has [`Buffer::export`], as those of Linux 6.4 and later do.
    pub fn exports_buffers(&self) -> bool {
        self.version().minor >= EXPORT_MINOR
    }
}

/// A descriptor that the driver knows for an exported buffer.
#[derive(Clone, Copy)]
pub struct DmaBuf<'a> {
    fd: BorrowedFd<'a>,
    size: usize,
    gpu_id: u32,
}

impl<'a> DmaBuf<'a> {
    /// Fails if `fd` is any other kind of file.
    pub fn new(kfd: &Kfd, fd: BorrowedFd<'a>) -> Result<Self> {
        let query = uapi::GetDmabufInfo {
            dmabuf_fd: fd.as_raw_fd().cast_unsigned(),
            ..Default::default()
        };
        // SAFETY: the request's one address, for metadata, is null.
        let answer = unsafe { kfd.file.request(query) }?;
        let (size, gpu_id) = (answer.size as usize, answer.gpu_id);
        Ok(Self { fd, size, gpu_id })
    }

    /// The size of the whole buffer, in bytes.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The GPU that holds it.
    pub fn gpu_id(&self) -> u32 {
        self.gpu_id
    }
}

impl Buffer {
    /// A descriptor for all of the buffer, which keeps its memory allocated. It is closed on `exec`.
    /// The driver exports its own memory only, and not the process's pages.
    pub fn export(&self) -> Result<OwnedFd> {
        (self.gpu.kfd().shares_buffers).store(true, Ordering::Relaxed);
        let request = uapi::ExportDmabuf {
            handle: self.handle,
            flags: libc::O_CLOEXEC.cast_unsigned(),
            dmabuf_fd: 0,
        };
        // SAFETY: the request holds no address.
        let fd = unsafe { self.gpu.kfd().file.request(request) }?.dmabuf_fd;
        // SAFETY: the driver just opened it for us.
        Ok(unsafe { OwnedFd::from_raw_fd(fd.cast_signed()) })
    }

    /// Makes the driver settle now what a later export of this new buffer hands out.
    ///
    /// Linux 6.12 gives an import the exporter's own GEM handle, and each of them deletes it when
    /// freed. The second deletion can hit a newer buffer that was given the number meanwhile. Only
    /// a buffer's first export goes by that number, so it is made before any such free.
    pub(super) fn secure_export(&self) {
        if self.gpu.kfd().shares_buffers.load(Ordering::Relaxed) {
            // The buffer is of use without it, and a real export reports its own failure.
            let _ = self.export();
        }
    }

    /// The exported memory at a new address, mapped nowhere yet. The host cannot reach it.
    pub fn import(gpu: &Arc<Gpu>, memory: DmaBuf<'_>) -> Result<Self> {
        Self::import_over(gpu, memory, Mapping::reserve(memory.size)?)
    }

    /// As [`import`](Self::import), at `offset` in `range`.
    ///
    /// # Panics
    ///
    /// If it does not fit there.
    pub fn import_at(
        gpu: &Arc<Gpu>,
        memory: DmaBuf<'_>,
        range: &AddressRange,
        offset: usize,
    ) -> Result<Self> {
        Self::import_over(gpu, memory, range.part(offset, memory.size))
    }

    fn import_over(gpu: &Arc<Gpu>, memory: DmaBuf<'_>, range: Mapping) -> Result<Self> {
        gpu.kfd().shares_buffers.store(true, Ordering::Relaxed);
        let request = uapi::ImportDmabuf {
            va_addr: range.address(),
            handle: 0,
            gpu_id: gpu.node().gpu_id,
            dmabuf_fd: memory.fd.as_raw_fd().cast_unsigned(),
        };
        // SAFETY: the GPU address is reserved for this buffer.
        let answer = unsafe { gpu.kfd().file.request(request) }?;
        Ok(Self::owning(answer.handle, gpu, range))
    }
}
