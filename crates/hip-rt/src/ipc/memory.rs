//! Handles for device memory.

use std::os::fd::AsFd;
use std::sync::Arc;

use kfd_ioctl::Buffer;

use super::{IpcHandle, Subject, Ticket};
use crate::error::error;
use crate::memory::{Backing, MemoryKind};
use crate::{Device, Result, Runtime};

impl Runtime {
    /// A handle for the whole allocation of device memory that `address` lies in.
    ///
    /// The driver shares whole blocks, so whoever opens it can also reach the allocations beside it.
    /// If it is freed while another process has it open, it is not reused until that one closes it.
    #[doc(hidden)]
    pub fn share_raw(&self, address: u64) -> Result<IpcHandle> {
        self.devices()
            .try_for_each(|device| device.check_sharing())?;
        let found = self.0.registry.update(address, |found, backing| {
            let can_be_shared =
                found.kind == MemoryKind::Device && !matches!(backing, Backing::Borrowed);
            found.has_attachments |= can_be_shared;
            can_be_shared.then_some(*found)
        });
        let found = found.flatten().ok_or_else(|| {
            error!(
                InvalidValue,
                "{address:#x} is in no allocation of device memory; \
                 host memory, variables and virtual memory have no such handles"
            )
        })?;
        let runtime = Arc::downgrade(&self.0);
        let ticket = self.0.memory.sharing.offer(found.address, move || {
            let export = |it: &mut Buffer| {
                Some((
                    it.export().ok()?,
                    [found.address - it.address(), found.size],
                ))
            };
            Runtime(runtime.upgrade()?).with_buffer(&found, export)?
        });
        Ok(ticket?.to_handle(Subject::Memory))
    }
}

impl Device {
    /// Maps the allocation that [`Runtime::share_raw`] made `handle` for, and returns its start here.
    /// It counts as this device's memory until [`Runtime::close_raw`].
    #[doc(hidden)]
    pub fn open_raw(&self, handle: &IpcHandle) -> Result<u64> {
        self.check()?;
        let ticket = Ticket::from_handle(handle, Subject::Memory)?;
        let (fd, [offset, size], receipt) =
            self.runtime.0.memory.sharing.connections.open(ticket)?;
        self.import(fd.as_fd(), offset, size, receipt)
    }
}
