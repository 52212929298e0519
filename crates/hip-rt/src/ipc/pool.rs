//! A pool as a file descriptor. It says only where the pool is and who has access, since each
//! allocation travels by its own handle.

use std::fs::File;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;

use super::socket::shared_file;
use crate::error::error;
use crate::{Device, IpcHandle, MemoryPool, PoolSettings, Result};

const MARK: u32 = u32::from_le_bytes(*b"pool");

/// The mark, the driver's id of the pool's GPU, and those of the GPUs that have access, or zeros.
type Description = [u32; 256];

fn gpu_id(device: &Device) -> u32 {
    device.state.gpu.node().gpu_id
}

impl MemoryPool {
    /// As [`Device::open_raw`] on its device, and maps the memory on the others that have access.
    pub fn open_raw(&self, handle: &IpcHandle) -> Result<u64> {
        let (address, runtime) = (self.device().open_raw(handle)?, &self.device().runtime);
        let opened = runtime.0.registry.find(address);
        opened
            .map_or(Ok(()), |opened| self.share(&opened))
            .map(|()| address)
    }

    /// A descriptor for [`Device::import_pool`], in this process or another.
    pub fn export(&self) -> Result<OwnedFd> {
        self.device().check_sharing()?;
        let users = self
            .device()
            .runtime
            .devices()
            .filter(|it| self.is_accessible_by(it));
        let words = [MARK, gpu_id(self.device())]
            .into_iter()
            .chain(users.map(|it| gpu_id(&it)));
        let write = || {
            let file = shared_file(size_of::<Description>())?;
            file.write_all_at(bytemuck::cast_slice(&Vec::from_iter(words)), 0)?;
            std::io::Result::Ok(file.into())
        };
        write().map_err(|why| error!(Driver, "cannot make a file for the pool: {why}"))
    }
}

impl Device {
    /// A pool with the device and the access of an [exported](MemoryPool::export) one. It is on this
    /// device if the runtime does not have that one.
    #[doc(hidden)]
    pub fn import_pool(&self, exported: BorrowedFd<'_>) -> Result<MemoryPool> {
        self.check_sharing()?;
        let mut description: Description = [0; _];
        let read = exported
            .try_clone_to_owned()
            .map(File::from)
            .and_then(|file| file.read_exact_at(bytemuck::cast_slice_mut(&mut description), 0));
        let (Ok(()), [MARK, home, users @ ..]) = (read, description) else {
            return Err(error!(InvalidValue, "the descriptor is no exported pool"));
        };
        let device = self.runtime.devices().find(|device| gpu_id(device) == home);
        let pool = device
            .as_ref()
            .unwrap_or(self)
            .create_pool(PoolSettings::default());
        let mut users = self
            .runtime
            .devices()
            .filter(|device| users.contains(&gpu_id(device)));
        users.try_for_each(|device| pool.grant_access(&device))?;
        Ok(pool)
    }
}
