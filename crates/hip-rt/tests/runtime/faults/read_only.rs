//! The runtime maps nothing read-only, so a driver that does stands in for memory that is.

use std::ffi::{c_int, c_void};
use std::io;
use std::os::fd::RawFd;

use kfd_ioctl::Driver;
use kfd_ioctl::uapi::{AllocFlags, AllocMemoryOfGpu, Request};
use kfd_sim::SoftwareGpu;

/// Large enough for a buffer of its own.
pub(super) const SIZE: usize = 74 << 20;

/// Makes buffers of [`SIZE`] bytes read-only.
pub(super) struct Protective(pub(super) SoftwareGpu);

// SAFETY: every call is passed on to a driver, on the same terms.
#[allow(
    clippy::undocumented_unsafe_blocks,
    reason = "the line above covers all"
)]
unsafe impl Driver for Protective {
    fn read_to_string(&self, path: &str) -> io::Result<String> {
        self.0.read_to_string(path)
    }

    fn open(&self, path: &str) -> io::Result<RawFd> {
        self.0.open(path)
    }

    unsafe fn close(&self, fd: RawFd) {
        unsafe { self.0.close(fd) }
    }

    unsafe fn ioctl(&self, fd: RawFd, request: u32, argument: *mut c_void) -> io::Result<()> {
        if request == AllocMemoryOfGpu::NUMBER {
            let allocation = unsafe { &mut *argument.cast::<AllocMemoryOfGpu>() };
            if allocation.size == SIZE as u64 {
                allocation.flags &= !AllocFlags::WRITABLE.bits();
            }
        }
        unsafe { self.0.ioctl(fd, request, argument) }
    }

    unsafe fn mmap(
        &self,
        address: *mut c_void,
        length: usize,
        protection: c_int,
        flags: c_int,
        fd: RawFd,
        offset: u64,
    ) -> io::Result<*mut c_void> {
        unsafe { self.0.mmap(address, length, protection, flags, fd, offset) }
    }
}
