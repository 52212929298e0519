//! Buffers as file descriptors, which other processes and other addresses can import.

use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::sync::{Arc, OnceLock};

use super::gem::Imported;
use super::gem_handle::GemHandle;
use super::{Buffer, Origin};
use crate::mapping::Mapping;
use crate::{AddressRange, Error, Gpu, Kfd, PAGE_SIZE, Result, uapi};

/// Version 1.12 exports buffers, but only this one mends a render node's mappings after an eviction.
const SHARING_MINOR: u32 = 15;

impl Kfd {
    /// Whether the driver can [export](Buffer::export) and import memory, as those of Linux 6.8 and
    /// later can.
    pub fn exports_buffers(&self) -> bool {
        self.version().minor >= SHARING_MINOR
    }
}

/// A dma-buf descriptor that the driver has recognised as an exported buffer.
#[derive(Clone, Copy)]
pub struct DmaBuf<'a> {
    fd: BorrowedFd<'a>,
    size: usize,
    gpu_id: u32,
    is_on_host: bool,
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
        Ok(Self {
            fd,
            size: answer.size as usize,
            gpu_id: answer.gpu_id,
            is_on_host: answer.flags & uapi::AllocFlags::VRAM.bits() == 0,
        })
    }

    /// The size of the whole buffer, in bytes.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Whether it is host memory.
    pub fn is_on_host(&self) -> bool {
        self.is_on_host
    }

    /// The GPU that holds it.
    pub fn gpu_id(&self) -> u32 {
        self.gpu_id
    }
}

/// What an allocation needs in order to be exported.
#[derive(Default)]
pub(super) struct Export {
    mmap_offset: u64,
    /// From the first export on, this frees the allocation, after the process's imports of it.
    handle: OnceLock<GemHandle>,
}

impl Export {
    pub(super) fn frees_the_allocation(&self) -> bool {
        self.handle.get().is_some()
    }
}

impl Buffer {
    /// Readies a new allocation for export.
    ///
    /// The compute driver exports by a GEM handle, from a table that all processes share. An import gets
    /// the number that its memory has already, and every free deletes that number, whoever has it by then.
    /// A buffer that was exported once keeps its dma-buf, and no longer needs the number.
    pub(super) fn prepare_export(&mut self, handle: u64, mmap_offset: u64) {
        self.export.mmap_offset = mmap_offset;
        if self.is_charged && self.gpu.kfd().exports_buffers() {
            // If this fails, a later export finds out whether it mattered.
            let _ = self.new_descriptor(handle);
        }
    }

    /// A descriptor for all of the buffer, which keeps its memory allocated. It is closed on
    /// `exec`. The driver exports its own memory only, and not the process's pages.
    pub fn export(&self) -> Result<OwnedFd> {
        let handle = match &self.origin {
            Origin::Allocated(handle) => *handle,
            Origin::Imported(imported) => return imported.export(),
            // The driver's answer for user pages, of which a range is made too.
            Origin::Shared(_) => {
                let (request, source) = (
                    "EXPORT_DMABUF",
                    std::io::Error::from_raw_os_error(libc::EPERM),
                );
                return Err(crate::Error::Request { request, source });
            }
        };
        let fd = self.new_descriptor(handle)?;
        if !self.export.frees_the_allocation() {
            let opened = GemHandle::open(&self.gpu, fd.as_fd())?;
            if opened.mmap_offset()? != self.export.mmap_offset {
                let source = std::io::Error::from_raw_os_error(libc::ENOENT);
                let request = <uapi::ExportDmabuf as uapi::Request>::NAME;
                return Err(Error::Request { request, source });
            }
            opened.adopt(handle, self.is_charged.then_some(self.size() as u64));
            // Another thread's handle is as good.
            let _ = self.export.handle.set(opened);
        }
        Ok(fd)
    }

    fn new_descriptor(&self, handle: u64) -> Result<OwnedFd> {
        let request = uapi::ExportDmabuf {
            handle,
            flags: libc::O_CLOEXEC.cast_unsigned(),
            dmabuf_fd: 0,
        };
        // SAFETY: the request holds no address.
        let fd = unsafe { self.gpu.kfd().file.request(request) }?.dmabuf_fd;
        // SAFETY: the driver just opened the descriptor, and nothing else owns it.
        Ok(unsafe { OwnedFd::from_raw_fd(fd.cast_signed()) })
    }

    /// The exported memory at a new address, mapped nowhere yet. The host cannot reach it.
    pub fn import(gpu: &Arc<Gpu>, memory: DmaBuf<'_>) -> Result<Self> {
        Self::import_part(gpu, memory, 0..memory.size)
    }

    /// As [`import`](Self::import), for only the pages around `bytes`, which lie within the memory.
    pub fn import_part(gpu: &Arc<Gpu>, memory: DmaBuf<'_>, bytes: Range<usize>) -> Result<Self> {
        let offset = bytes.start / PAGE_SIZE * PAGE_SIZE;
        Self::import_over(gpu, memory, Mapping::reserve(bytes.end - offset)?, offset)
    }

    /// Where it starts in what [`export`](Self::export) gives, which is all of the memory even if only
    /// a part was imported.
    pub fn export_offset(&self) -> u64 {
        match &self.origin {
            Origin::Allocated(_) | Origin::Shared(_) => 0,
            Origin::Imported(imported) => imported.offset,
        }
    }

    /// As [`import`](Self::import), at `offset` in `range`, for only `bytes`, which are whole pages of
    /// the memory.
    ///
    /// # Panics
    ///
    /// If it does not fit there.
    pub fn import_part_at(
        gpu: &Arc<Gpu>,
        memory: DmaBuf<'_>,
        bytes: Range<usize>,
        range: &AddressRange,
        offset: usize,
    ) -> Result<Self> {
        Self::import_over(gpu, memory, range.part(offset, bytes.len()), bytes.start)
    }

    fn import_over(
        gpu: &Arc<Gpu>,
        memory: DmaBuf<'_>,
        range: Mapping,
        offset: usize,
    ) -> Result<Self> {
        let imported = Imported::open(
            gpu,
            memory.fd,
            memory.gpu_id,
            memory.is_on_host,
            offset as u64,
        )?;
        Ok(Self::owning(Origin::Imported(imported), gpu, range))
    }

    /// Lets the host read a buffer that was [imported into a range](Self::import_part_at), or write it too,
    /// at the GPU's address. Device memory needs a large BAR. Any other buffer is left as it is.
    pub fn share_import_with_host(&mut self, is_writable: bool) -> Result<()> {
        if let Origin::Imported(imported) = &self.origin {
            imported.map_on_host(&self.range, is_writable)?;
            self.host = Some(self.range.start());
        }
        Ok(())
    }

    /// Undoes [`share_import_with_host`](Self::share_import_with_host).
    pub fn unshare_import_with_host(&mut self) {
        if matches!(self.origin, Origin::Imported(_)) && self.host.take().is_some() {
            self.range.vacate();
        }
    }

    /// Maps an imported buffer on `gpu` anew, so that its kernels can only read it, or can write it
    /// too. Any other buffer is always writable, and is left as it is.
    pub fn share_import_with(&mut self, gpu: &Arc<Gpu>, is_writable: bool) -> Result<()> {
        if self.handle().is_none() {
            self.unshare(gpu)?;
        }
        let Origin::Imported(imported) = &mut self.origin else {
            return self.share_with(gpu);
        };
        imported.map(gpu, &self.range, is_writable)?;
        self.mapped_on.push(gpu.clone());
        Ok(())
    }
}
