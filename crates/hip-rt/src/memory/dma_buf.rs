//! Memory that came as a dma-buf, and memory that leaves as one.

use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;

use kfd_ioctl::{Buffer, DmaBuf};

use super::peer_buffer::{PeerBuffer, Term};
use super::table::{Allocation, Backing, MemoryKind};
use super::{Allocator, DeviceAllocator};
use crate::base::{Mutex, Result, error, rank};
use crate::ipc::{IpcHandle, Subject};
use crate::queue::SyncPoint;

pub(crate) struct ImportedBuffer {
    pub(super) buffer: Mutex<PeerBuffer, { rank::MAPPINGS }>,
    /// Dropped after the buffer, to tell the memory's owner.
    _receipt: Box<dyn Send + Sync>,
}

impl ImportedBuffer {
    /// The unfinished work that could be using `allocation`, which is this memory.
    pub(super) fn users(&self, allocator: &Allocator, allocation: &Allocation) -> SyncPoint {
        allocator.work_since(allocation.born, |gpu| {
            self.buffer.lock().is_shared_with(gpu)
        })
    }
}

impl DeviceAllocator<'_> {
    /// Whether memory can be shared with other processes and mapped at chosen addresses.
    pub(crate) fn supports_sharing(&self) -> bool {
        self.gpu().kfd().exports_buffers()
    }

    pub(crate) fn check_sharing(&self) -> Result<()> {
        self.check()?;
        self.supports_sharing().then_some(()).ok_or_else(|| {
            error!(
                NotSupported,
                "this driver cannot share memory as a dma-buf; use Linux 6.8 or later"
            )
        })
    }

    /// Examines `fd`, and finds the device that holds its memory. If the runtime does not have
    /// that GPU, this device counts as the owner.
    pub(super) fn examine<'a>(&self, fd: BorrowedFd<'a>) -> Result<(DmaBuf<'a>, Self)> {
        self.check_sharing()?;
        let memory = DmaBuf::new(self.gpu().kfd(), fd)
            .map_err(|why| error!(InvalidValue, "the descriptor is no GPU's memory: {why}"))?;
        let mut devices = self.allocator.devices();
        let owner = devices.find(|device| device.gpu().node().gpu_id == memory.gpu_id());
        Ok((memory, owner.unwrap_or(*self)))
    }

    pub(crate) fn import(
        &self,
        fd: BorrowedFd<'_>,
        offset: u64,
        size: u64,
        receipt: impl Send + Sync + 'static,
    ) -> Result<u64> {
        let (memory, owner) = self.examine(fd)?;
        let whole = memory.size() as u64;
        if offset >= whole || size > whole - offset {
            return Err(error!(
                InvalidValue,
                "{size} bytes from offset {offset} are not within a buffer of {whole}"
            ));
        }
        let bytes = offset as usize..(offset + size.max(1)) as usize;
        let mut buffer = PeerBuffer::new(Buffer::import_part(owner.gpu(), memory, bytes)?);
        if buffer.lend(self.gpu(), Term::Life)?.is_none() {
            return Err(error!(
                PeerAccessUnsupported,
                "device {} has no link to the GPU that holds the memory",
                self.ordinal()
            ));
        }
        // Held, so that a concurrent `enable_peer_access` either sees the import or is seen here.
        let with_access = self.state.peers.with_access.lock();
        for peer_gpu in with_access.iter() {
            buffer.lend(peer_gpu, Term::Submission)?;
        }
        let address = buffer.address() + offset - buffer.export_offset();
        let import = Arc::new(ImportedBuffer {
            buffer: Mutex::new(buffer),
            _receipt: Box::new(receipt),
        });
        let allocation = self.describe(MemoryKind::Device, address, size, 0);
        (self.allocator.table).insert(allocation, Backing::Import(import));
        Ok(address)
    }
}

impl Allocator {
    /// Unmaps the imported memory at `address`, after the work that can reach it. If that work stands
    /// still, the call returns first.
    ///
    /// # Safety
    ///
    /// The caller owns the allocation, and the host does not touch it again.
    pub(crate) unsafe fn close(&self, address: u64) -> Result<()> {
        self.context.check()?;
        if let (Some(found), Some(Backing::Import(import))) =
            (self.table.find(address), self.table.backing_at(address))
        {
            self.wait_patiently(&import.users(self, &found))?;
        }
        let is_import = |backing: &Backing| matches!(backing, Backing::Import(_));
        let Some((ended, import)) = self.table.remove(address, is_import) else {
            return Err(error!(
                InvalidValue,
                "{address:#x} is not the start of memory that was opened from a handle"
            ));
        };
        self.give_back(&ended, import);
        Ok(())
    }

    /// An IPC handle for the whole allocation of device memory that `address` lies in.
    pub(crate) fn share(&self, address: u64) -> Result<IpcHandle> {
        self.devices().try_for_each(|it| it.check_sharing())?;
        let found = self.table.update(address, |found, backing| {
            let can_be_shared =
                found.kind == MemoryKind::Device && !matches!(backing, Backing::Borrowed);
            found.has_attachments |= can_be_shared;
            found.is_behind_bar = false;
            can_be_shared.then_some(*found)
        });
        let found = found.flatten().ok_or_else(|| {
            error!(
                InvalidValue,
                "{address:#x} is in no allocation of device memory; \
                 host memory, variables and virtual memory have no such handles"
            )
        })?;
        let allocator = self.this.clone();
        let ticket = self.sharing.offer(found.address, move || {
            let export = |it: &mut PeerBuffer| {
                let offset = it.export_offset() + found.address - it.address();
                Some((it.export().ok()?, [offset, found.size]))
            };
            allocator.upgrade()?.with_buffer(&found, export)?
        });
        Ok(ticket?.to_handle(Subject::Memory))
    }

    /// A dma-buf whose first `size` bytes are the device memory at `address`.
    pub(crate) fn export(&self, address: u64, size: u64) -> Result<OwnedFd> {
        let found = self.allocation_at(address)?.filter(|found| {
            found.kind == MemoryKind::Device
                && (1..=found.size - found.offset_of(address)).contains(&size)
        });
        let found = found.ok_or_else(|| {
            error!(
                InvalidValue,
                "{size} bytes at {address:#x} are not in one allocation of device memory"
            )
        })?;
        self.device(found.device).check_sharing()?;
        (self.table).update(address, |found, _| found.is_behind_bar = false);
        let fd = match self.mapping_at(address)? {
            Some((mapped, pages)) => (mapped.start == address && size <= mapped.end - address)
                .then(|| self.device(pages.device).export_physical(&pages)),
            None => {
                let export = |it: &mut PeerBuffer| {
                    (it.address() == address && it.export_offset() == 0).then(|| Ok(it.export()?))
                };
                self.with_buffer(&found, export).flatten()
            }
        };
        fd.unwrap_or_else(|| {
            Err(error!(
                NotSupported,
                "{address:#x} does not start a buffer of the driver's that holds the range; \
                 allocate it as contiguous or virtual memory, or make it larger than 32 MiB"
            ))
        })
    }
}
