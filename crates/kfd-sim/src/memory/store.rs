//! The pages behind buffers: one sparse file in memory, so that only touched pages cost anything.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};

use super::PAGE;
use crate::host::{self, require};

/// Offsets are never reused, so a stale CPU mapping cannot reach a newer buffer.
const FILE_BYTES: u64 = 1 << 56;

pub(crate) struct Store {
    file: Arc<File>,
    end: AtomicU64,
}

impl Store {
    pub(crate) fn new() -> io::Result<Self> {
        let file = host::memfd(c"kfd-sim memory")?;
        file.set_len(FILE_BYTES)?;
        Ok(Self {
            file: Arc::new(file),
            end: AtomicU64::new(0),
        })
    }

    /// Zeroed pages, after a spare one that describes them if they are exported.
    pub(crate) fn allocate(&self, size: u64) -> io::Result<Region> {
        let offset = self.end.fetch_add(PAGE + size, Relaxed) + PAGE;
        require(offset + size <= FILE_BYTES, libc::ENOMEM)?;
        Region::new(self.file.clone(), offset, size)
    }
}

/// A run of a store's pages, with the model's own view of them.
pub(crate) struct Region {
    pub file: Arc<File>,
    pub offset: u64,
    pub size: u64,
    /// Set once another holder may exist, after which the pages outlive this value.
    pub shared: AtomicBool,
    view: usize,
}

impl Region {
    pub(crate) fn new(file: Arc<File>, offset: u64, size: u64) -> io::Result<Self> {
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: the kernel picks the address, so nothing is replaced.
        let view = unsafe {
            map(
                std::ptr::null_mut(),
                size as usize,
                protection,
                libc::MAP_SHARED,
                &file,
                offset,
            )?
        };
        Ok(Self {
            file,
            offset,
            size,
            shared: AtomicBool::new(false),
            view: view as usize,
        })
    }

    /// Another view of some of the pages, which outlive it.
    pub(crate) fn shared_part(&self, offset: u64, size: u64) -> io::Result<Self> {
        let mut part = Self::new(self.file.clone(), self.offset + offset, size)?;
        *part.shared.get_mut() = true;
        Ok(part)
    }

    pub(crate) fn base(&self) -> *mut u8 {
        self.view as *mut u8
    }

    pub(crate) fn word64(&self, index: usize) -> &AtomicU64 {
        assert!(index < self.size as usize / 8);
        // SAFETY: in bounds and aligned, and mapped for as long as `self` lives.
        unsafe { AtomicU64::from_ptr(self.base().cast::<u64>().add(index)) }
    }

    pub(crate) fn first_word32(&self) -> &AtomicU32 {
        // SAFETY: a region is at least a page, mapped for as long as `self` lives.
        unsafe { AtomicU32::from_ptr(self.base().cast()) }
    }

    /// Whether nobody has touched the page at `offset`.
    pub(crate) fn is_untouched(&self, offset: u64) -> bool {
        self.next_touched(offset) != offset
    }

    /// The first page from `offset` on that has been touched, or the region's size.
    pub(super) fn next_touched(&self, offset: u64) -> u64 {
        let at = (self.offset + offset).cast_signed();
        // SAFETY: no pointers are involved, and nothing depends on this file's position.
        let found = unsafe { libc::lseek(self.file.as_raw_fd(), at, libc::SEEK_DATA) };
        u64::try_from(found).map_or(self.size, |found| (found - self.offset).min(self.size))
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        // SAFETY: the view is this value's own, and every borrow of it has ended.
        unsafe {
            if !*self.shared.get_mut() {
                libc::madvise(self.base().cast(), self.size as usize, libc::MADV_REMOVE);
            }
            libc::munmap(self.base().cast(), self.size as usize);
        }
    }
}

/// # Safety
///
/// With `MAP_FIXED`, the caller owns the range that is replaced.
pub(crate) unsafe fn map(
    address: *mut c_void,
    length: usize,
    protection: c_int,
    flags: c_int,
    file: &File,
    offset: u64,
) -> io::Result<*mut c_void> {
    let (fd, offset) = (file.as_raw_fd(), offset.cast_signed());
    // SAFETY: passed on to the caller.
    let mapped = unsafe { libc::mmap(address, length, protection, flags, fd, offset) };
    if mapped == libc::MAP_FAILED {
        Err(io::Error::last_os_error())
    } else {
        Ok(mapped)
    }
}
