//! Memory that came as a dma-buf, and memory that leaves as one.

use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;

use kfd_ioctl::{Buffer, DmaBuf};
use parking_lot::Mutex;

use super::peer::map_if_linked;
use super::{Backing, MemoryKind};
use crate::error::error;
use crate::{Device, Result, Runtime};

pub(crate) struct Import {
    pub(super) buffer: Mutex<Buffer>,
    /// Dropped after the buffer, to tell the memory's owner.
    _receipt: Box<dyn Send + Sync>,
}

impl Device {
    /// Whether memory can be shared with other processes and mapped at chosen addresses. Both need
    /// the driver of Linux 6.4 or later.
    #[doc(hidden)]
    pub fn supports_sharing(&self) -> bool {
        self.state.gpu.kfd().exports_buffers()
    }

    pub(crate) fn check_sharing(&self) -> Result<()> {
        self.check()?;
        self.supports_sharing().then_some(()).ok_or_else(|| {
            error!(
                NotSupported,
                "this driver cannot export memory as a dma-buf; use Linux 6.4 or later"
            )
        })
    }

    /// Examines `fd`, and finds the device that holds its memory. That is this one, if the runtime
    /// does not have the true one.
    pub(super) fn examine<'a>(&self, fd: BorrowedFd<'a>) -> Result<(DmaBuf<'a>, Self)> {
        self.check()?;
        let memory = DmaBuf::new(self.state.gpu.kfd(), fd)
            .map_err(|why| error!(InvalidValue, "the descriptor is no GPU's memory: {why}"))?;
        let mut devices = self.runtime.devices();
        let holder = devices.find(|device| device.state.gpu.node().gpu_id == memory.gpu_id());
        Ok((memory, holder.unwrap_or_else(|| self.clone())))
    }

    /// Makes `size` bytes at `offset` in a dma-buf an allocation of this device's, until it is freed.
    #[doc(hidden)]
    pub fn import_raw(&self, dma_buf: BorrowedFd<'_>, offset: u64, size: u64) -> Result<u64> {
        self.import(dma_buf, offset, size, ())
    }

    pub(crate) fn import(
        &self,
        fd: BorrowedFd<'_>,
        offset: u64,
        size: u64,
        receipt: impl Send + Sync + 'static,
    ) -> Result<u64> {
        let (memory, holder) = self.examine(fd)?;
        let whole = memory.size() as u64;
        if offset >= whole || size > whole - offset {
            return Err(error!(
                InvalidValue,
                "{size} bytes from offset {offset} are not within a buffer of {whole}"
            ));
        }
        let mut buffer = Buffer::import(&holder.state.gpu, memory)?;
        if !map_if_linked(&mut buffer, &self.state.gpu)? {
            return Err(error!(
                PeerAccessUnsupported,
                "device {} has no link to the GPU that holds the memory",
                self.ordinal()
            ));
        }
        // Held, so that a peer that is being let in finds the import or is found by it.
        let guests = self.state.memory.peers.guests.lock();
        for guest in guests.iter() {
            map_if_linked(&mut buffer, guest)?;
        }
        let address = buffer.address() + offset;
        let import = Arc::new(Import {
            buffer: Mutex::new(buffer),
            _receipt: Box::new(receipt),
        });
        let allocation = self.describe(MemoryKind::Device, address, size, 0);
        (self.runtime.0.registry).insert(allocation, Backing::Import(import));
        Ok(address)
    }
}

impl Runtime {
    /// As [`free_raw`](Self::free_raw), for imported memory only. It waits for all devices, so the
    /// memory is unmapped when it returns.
    ///
    /// # Safety
    ///
    /// As for `free_raw`.
    #[doc(hidden)]
    pub unsafe fn close_raw(&self, address: u64) -> Result<()> {
        self.0.context.check()?;
        self.work_in_flight().wait()?;
        let is_import = |backing: &Backing| matches!(backing, Backing::Import(_));
        let Some((ended, import)) = self.0.registry.remove(address, is_import) else {
            return Err(error!(
                InvalidValue,
                "{address:#x} is not the start of memory that was opened from a handle"
            ));
        };
        self.give_back(&ended, import, Default::default());
        Ok(())
    }

    /// A dma-buf whose first `size` bytes are the device memory at `address`. A descriptor has no
    /// offset, so the address must be where a buffer of the driver's starts.
    #[doc(hidden)]
    pub fn export_raw(&self, address: u64, size: u64) -> Result<OwnedFd> {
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
        self.device(found.device)?.check_sharing()?;
        let fd = match self.mapping_at(address)? {
            Some((start, memory)) => {
                (start == address && size <= memory.size() as u64).then(|| memory.export())
            }
            None => {
                let export = |it: &mut Buffer| (it.address() == address).then(|| Ok(it.export()?));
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
