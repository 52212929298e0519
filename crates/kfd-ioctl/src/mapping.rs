//! Ranges of this process's address space.

use std::io;
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicU32;

use crate::{Error, Result};

/// The size of a GPU page, and of a host page on x86-64.
pub const PAGE_SIZE: usize = 4096;

/// Ranges this large are aligned to it, so that the GPU can translate them as large pages.
const LARGE_PAGE_SIZE: usize = 2 << 20;

/// An owned range of addresses, inaccessible until something is mapped over it.
///
/// A GPU address is chosen by reserving the same host address, so one pointer serves both. At
/// least one page after the range stays unmapped, where an overrun faults.
pub(crate) struct Mapping {
    reserved: NonNull<u8>,
    reserved_size: usize,
    start: NonNull<u8>,
    size: usize,
}

// SAFETY: the value only owns addresses, which mean the same on every thread.
unsafe impl Send for Mapping {}
// SAFETY: as above; `&Mapping` reads and writes none of the memory.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// Reserves `size` bytes, rounded up to whole pages.
    pub(crate) fn reserve(size: usize) -> Result<Self> {
        let failed = |source| Error::Allocate {
            what: "address space",
            size,
            source,
        };
        let alignment = if size >= LARGE_PAGE_SIZE {
            LARGE_PAGE_SIZE
        } else {
            PAGE_SIZE
        };
        let reserved_size = size
            .checked_next_multiple_of(PAGE_SIZE)
            .and_then(|size| size.checked_add(alignment))
            .ok_or_else(|| failed(io::Error::from_raw_os_error(libc::ENOMEM)))?;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: without `MAP_FIXED`, this replaces nothing.
        let mapped = unsafe {
            libc::mmap(
                ptr::null_mut(),
                reserved_size,
                libc::PROT_NONE,
                flags,
                -1,
                0,
            )
        };
        let reserved = NonNull::new(mapped.cast::<u8>())
            .filter(|_| mapped != libc::MAP_FAILED)
            .ok_or_else(|| failed(io::Error::last_os_error()))?;
        Ok(Self {
            reserved,
            reserved_size,
            // SAFETY: the reservation is `alignment` longer than the range.
            start: unsafe { reserved.add(reserved.align_offset(alignment)) },
            size: reserved_size - alignment,
        })
    }

    pub(crate) fn start(&self) -> NonNull<u8> {
        self.start
    }

    pub(crate) fn address(&self) -> u64 {
        self.start.as_ptr().expose_provenance() as u64
    }

    pub(crate) fn size(&self) -> usize {
        self.size
    }

    /// Makes the range ordinary zeroed memory, in large pages where Linux has them.
    pub(crate) fn populate(&self) -> Result<()> {
        let start = self.start.as_ptr().cast();
        // SAFETY: these calls change only our own range, which holds nothing yet.
        let failed = unsafe {
            // NUMA balancing skips a range with a policy. Each of its scans would pause all queues.
            libc::syscall(
                libc::SYS_mbind,
                start,
                self.size,
                libc::MPOL_LOCAL,
                0usize,
                0usize,
                0u32,
            );
            libc::madvise(start, self.size, libc::MADV_HUGEPAGE);
            libc::mprotect(start, self.size, libc::PROT_READ | libc::PROT_WRITE) != 0
        };
        self.check(failed, "host memory")
    }

    fn check(&self, failed: bool, what: &'static str) -> Result<()> {
        if failed {
            let (size, source) = (self.size, io::Error::last_os_error());
            return Err(Error::Allocate { what, size, source });
        }
        Ok(())
    }

    /// Keeps a forked child away from memory that its parent's GPU queues use.
    pub(crate) fn keep_from_children(&self) {
        // SAFETY: advice about our own range, which changes nothing in this process.
        unsafe { libc::madvise(self.start.as_ptr().cast(), self.size, libc::MADV_DONTFORK) };
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this value owns the range, and its pointers are valid only while it lives.
        unsafe { libc::munmap(self.reserved.as_ptr().cast(), self.reserved_size) };
    }
}

/// A word that reads as zero in a forked child.
///
/// A child inherits neither queues nor doorbells. With this, it finds that out by one load.
pub struct ForkSentinel(Mapping);

impl ForkSentinel {
    /// Makes a word that holds `value`.
    pub fn new(value: u32) -> Result<Self> {
        let page = Mapping::reserve(PAGE_SIZE)?;
        page.populate()?;
        let start = page.start.as_ptr().cast();
        // SAFETY: advice about our own page, which changes nothing in this process.
        let failed = unsafe { libc::madvise(start, PAGE_SIZE, libc::MADV_WIPEONFORK) } != 0;
        page.check(failed, "memory that is wiped on fork")?;
        // SAFETY: the page is writable, and nobody else has it yet.
        unsafe { page.start.cast().write(value) };
        Ok(Self(page))
    }

    /// The word.
    #[inline]
    pub fn word(&self) -> &AtomicU32 {
        // SAFETY: the page is aligned, writable and ours, and is only reached through this.
        unsafe { self.0.start.cast().as_ref() }
    }
}
