//! An open device file of some [`Driver`].

use std::ffi::c_void;
use std::io;
use std::os::fd::RawFd;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::mapping::Mapping;
use crate::uapi::{self, Request};
use crate::{Driver, Error, Result};

/// `EAGAIN` is transient, as when user pages move during a call, but it must not become a hang.
const MAX_RETRIES: u32 = 10_000;

/// How often a request that [cannot be left undone](must_not_fail) is made again after a failure.
pub(crate) const MAX_EXTRA_ATTEMPTS: usize = 3;

pub(crate) struct DeviceFile {
    pub(crate) driver: Arc<dyn Driver>,
    pub(crate) fd: RawFd,
    /// Held while a queue is made or destroyed. Linux can destroy one and still fail, and the
    /// second try must not then meet a new queue with the same number.
    queue_numbers: Mutex<()>,
}

impl DeviceFile {
    pub(crate) fn open(driver: Arc<dyn Driver>, path: &str) -> Result<Self> {
        match retrying(|| driver.open(path)) {
            Ok(fd) => Ok(Self {
                driver,
                fd,
                queue_numbers: Mutex::new(()),
            }),
            Err(source) => Err(Error::Open {
                path: path.to_owned(),
                source,
            }),
        }
    }

    /// Makes a request, and returns its arguments as the driver left them.
    ///
    /// # Safety
    ///
    /// Each address in `arguments` is valid for what the request does with it.
    pub(crate) unsafe fn request<R: Request>(&self, mut arguments: R) -> Result<R> {
        // SAFETY: `R::NUMBER` encodes the size of `R`, and each address in it is valid for the
        // request.
        unsafe { self.request_in_place(&mut arguments) }.map(|()| arguments)
    }

    /// As [`request`](Self::request), for those that report progress even when they fail.
    ///
    /// # Safety
    ///
    /// Each address in `arguments` is valid for what the request does with it.
    pub(crate) unsafe fn request_in_place<R: Request>(&self, arguments: &mut R) -> Result<()> {
        let pointer = std::ptr::from_mut(arguments).cast();
        // SAFETY: `R::NUMBER` encodes the size of `R`, and each address in it is valid for the
        // request.
        unsafe { self.ioctl(R::NAME, R::NUMBER, pointer) }
    }

    /// # Safety
    ///
    /// `pointer` is valid for the size that `number` encodes, and each address in those bytes is
    /// valid for what the request does with it.
    pub(crate) unsafe fn ioctl(
        &self,
        request: &'static str,
        number: u32,
        pointer: *mut c_void,
    ) -> Result<()> {
        let _numbers = matches!(
            number,
            uapi::CreateQueue::NUMBER | uapi::DestroyQueue::NUMBER
        )
        .then(|| self.queue_numbers.lock());
        // SAFETY: `pointer` and the addresses behind it are valid for this request, on each
        // attempt.
        let attempt = || retrying(|| unsafe { self.driver.ioctl(self.fd, number, pointer) });
        let mut result = attempt();
        for _ in 0..MAX_EXTRA_ATTEMPTS {
            let errno = result.as_ref().err().and_then(io::Error::raw_os_error);
            if matches!(errno, Some(libc::ENOMEM | libc::EIO)) && must_not_fail(number) {
                result = attempt();
            }
        }
        result.map_err(|source| Error::Request { request, source })
    }

    /// Puts the part of this device at `offset` in place of `mapping`'s pages.
    pub(crate) fn map_over(&self, mapping: &Mapping, offset: u64) -> Result<()> {
        self.map_over_as(mapping, offset, libc::PROT_READ | libc::PROT_WRITE)
    }

    /// As [`map_over`](Self::map_over), with `mmap`'s `protection`.
    pub(crate) fn map_over_as(
        &self,
        mapping: &Mapping,
        offset: u64,
        protection: i32,
    ) -> Result<()> {
        let flags = libc::MAP_SHARED | libc::MAP_FIXED;
        let (start, size) = (mapping.start().as_ptr().cast(), mapping.size());
        // SAFETY: `mapping` owns the range, and hands out only raw pointers into it.
        retrying(|| unsafe {
            self.driver
                .mmap(start, size, protection, flags, self.fd, offset)
        })
        .map_err(|source| Error::Request {
            request: "mmap",
            source,
        })?;
        mapping.dont_fork();
        Ok(())
    }
}

impl Drop for DeviceFile {
    fn drop(&mut self) {
        // SAFETY: this value owns the descriptor.
        unsafe { self.driver.close(self.fd) };
    }
}

/// Whether a request has no caller who could make it again: it gives something back, wakes a
/// thread, or is a helper thread's sleep. Each of these is safe to repeat after a failure.
fn must_not_fail(number: u32) -> bool {
    matches!(
        number,
        uapi::UnmapMemoryFromGpu::NUMBER
            | uapi::FreeMemoryOfGpu::NUMBER
            | uapi::DestroyQueue::NUMBER
            | uapi::DestroyEvent::NUMBER
            | uapi::AmdgpuGemVa::NUMBER
            | uapi::GemClose::NUMBER
            | uapi::SetEvent::NUMBER
            | uapi::WaitEvents::NUMBER
    )
}

fn retrying<T>(mut call: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    for _ in 0..MAX_RETRIES {
        match call() {
            Err(error) if matches!(error.raw_os_error(), Some(libc::EINTR | libc::EAGAIN)) => {
                std::thread::yield_now();
            }
            result => return result,
        }
    }
    call()
}
