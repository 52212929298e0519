//! Ranges of this process's address space.

use std::collections::btree_map::{BTreeMap, Entry};
use std::io;
use std::num::NonZeroUsize;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use nix::sys::mman::{self, MapFlags, MmapAdvise, ProtFlags};
use parking_lot::{Condvar, Mutex};

use crate::{Error, Result};

/// The size of a GPU page, and of a host page on x86-64.
pub const PAGE_SIZE: usize = 4096;

/// Ranges this large are aligned to it, so that the GPU can translate them as large pages.
const LARGE_PAGE_SIZE: usize = 2 << 20;

/// Reference counts of the program's own pages that GPUs map at the host's address, by start and
/// end. A program may unmap such a range too early, and no new reservation must then land on it.
/// The table is static because the address space is the process's.
static CLAIMED: Mutex<BTreeMap<(usize, usize), usize>> = Mutex::new(BTreeMap::new());
/// The claims that last for one copy. The lock comes after that of `CLAIMED`.
static COPYING: Mutex<Vec<(usize, usize)>> = Mutex::new(Vec::new());
static COPY_ENDED: Condvar = Condvar::new();
/// A copy's stream may be waiting for the very thread that wants its pages.
const LONGEST_WAIT_FOR_A_COPY: Duration = Duration::from_secs(1);

/// A range of addresses that no other `Mapping` overlaps, except the whole that it is part of.
///
/// A GPU address is chosen by reserving the same host address, so one pointer serves both. A
/// reserved range is inaccessible until something is mapped over it, and at least one page after it
/// stays unmapped, where an overrun faults.
pub(crate) struct Mapping {
    start: NonNull<u8>,
    size: usize,
    ownership: Ownership,
}

enum Ownership {
    /// The range lies in this reservation, which is unmapped with it.
    Reserved { _pages: Reservation },
    /// The range is the program's own memory, and is listed in `CLAIMED`.
    Claimed,
    /// The same, and in `COPYING`.
    ClaimedForCopy,
    /// The range is part of a larger one.
    Part { whole: Arc<Mapping> },
}

// SAFETY: the value only owns addresses, which mean the same on every thread.
unsafe impl Send for Mapping {}
// SAFETY: `&Mapping` reads and writes none of the memory.
unsafe impl Sync for Mapping {}

/// Inaccessible pages that use no memory.
///
/// # Safety
///
/// If `flags` has `MAP_FIXED`, the caller owns the range that is replaced.
unsafe fn map_inaccessible(hint: usize, size: usize, flags: MapFlags) -> nix::Result<NonNull<u8>> {
    let flags = flags | MapFlags::MAP_PRIVATE | MapFlags::MAP_NORESERVE;
    let size = NonZeroUsize::new(size).ok_or(nix::Error::EINVAL)?;
    // SAFETY: only `MAP_FIXED` replaces a mapping, and the caller then owns the range.
    let start = unsafe {
        mman::mmap_anonymous(NonZeroUsize::new(hint), size, ProtFlags::PROT_NONE, flags)
    }?;
    Ok(start.cast())
}

struct Reservation(NonNull<u8>, usize);

impl Reservation {
    /// Linux puts the reservation at `hint` if that is free.
    fn new(hint: usize, size: usize) -> io::Result<Self> {
        // SAFETY: without `MAP_FIXED`, this replaces nothing.
        let start = unsafe { map_inaccessible(hint, size, MapFlags::empty()) }?;
        Ok(Self(start, size))
    }

    /// As [`new`](Self::new), clear of all that is claimed.
    fn unclaimed(hint: usize, size: usize) -> io::Result<Self> {
        let mut obstacles = Vec::new();
        loop {
            let attempt = Self::new(hint, size)?;
            let start = attempt.0.addr().get();
            let below = CLAIMED
                .lock()
                .range(..(start + size, 0))
                .next_back()
                .map(|claim| *claim.0);
            let Some((claim, _)) = below.filter(|&(_, end)| end > start) else {
                return Ok(attempt);
            };
            // Linux fills a hole from the top, so this blocks the rest of it in one step.
            if claim < start {
                obstacles.extend(Self::new(claim, start - claim));
            }
            obstacles.push(attempt);
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        // SAFETY: this value owns the range, and its pointers are valid only while it lives.
        let _ = unsafe { mman::munmap(self.0.cast(), self.1) };
    }
}

impl Mapping {
    /// Reserves `size` bytes, rounded up to whole pages.
    pub(crate) fn reserve(size: usize) -> Result<Self> {
        Self::reserve_near(0, size, PAGE_SIZE)
    }

    /// As [`reserve`](Self::reserve), as the middle part of a range with `margin` more on each
    /// side.
    pub(crate) fn with_margins(size: usize, margin: usize) -> Result<Self> {
        if margin == 0 {
            return Self::reserve(size);
        }
        // A size that saturates cannot be reserved.
        let margin = margin.div_ceil(PAGE_SIZE).saturating_mul(PAGE_SIZE);
        let total = size.saturating_add(margin.saturating_mul(2));
        let whole = AddressRange::reserve(total, PAGE_SIZE, 0)?;
        Ok(whole.part(margin, whole.size() - 2 * margin))
    }

    fn reserve_near(hint: usize, size: usize, alignment: usize) -> Result<Self> {
        let failed = |source| Error::Allocate {
            what: "address space",
            size,
            source,
        };
        let is_large = size >= LARGE_PAGE_SIZE && hint.is_multiple_of(LARGE_PAGE_SIZE);
        let alignment = alignment.max(if is_large { LARGE_PAGE_SIZE } else { PAGE_SIZE });
        let reserved_size = size
            .checked_next_multiple_of(PAGE_SIZE)
            .and_then(|size| size.checked_add(alignment))
            .ok_or_else(|| failed(io::Error::from_raw_os_error(libc::ENOMEM)))?;
        let reserved = Reservation::unclaimed(hint, reserved_size).map_err(failed)?;
        Ok(Self {
            // SAFETY: the reservation is `alignment` longer than the range.
            start: unsafe { reserved.0.add(reserved.0.align_offset(alignment)) },
            size: reserved_size - alignment,
            ownership: Ownership::Reserved { _pages: reserved },
        })
    }

    /// The addresses of whole pages of the program's own. It waits for copies that have any of them.
    pub(crate) fn claim(start: NonNull<u8>, size: usize) -> Self {
        let first = start.addr().get();
        *CLAIMED.lock().entry((first, first + size)).or_default() += 1;
        let is_in_the_way = |copies: &mut Vec<(usize, usize)>| {
            (copies.iter()).any(|&(from, to)| from < first + size && to > first)
        };
        COPY_ENDED.wait_while_for(&mut COPYING.lock(), is_in_the_way, LONGEST_WAIT_FOR_A_COPY);
        let ownership = Ownership::Claimed;
        Self {
            start,
            size,
            ownership,
        }
    }

    /// As [`claim`](Self::claim) for one copy, unless another claim is seen to be in the way.
    pub(crate) fn claim_for_copy(start: NonNull<u8>, size: usize) -> Option<Self> {
        let (first, end) = (start.addr().get(), start.addr().get() + size);
        let mut claimed = CLAIMED.lock();
        let below = claimed.range(..(end, 0)).next_back();
        if below.is_some_and(|(&(_, its_end), _)| its_end > first) {
            return None;
        }
        *claimed.entry((first, end)).or_default() += 1;
        COPYING.lock().push((first, end));
        let ownership = Ownership::ClaimedForCopy;
        Some(Self {
            start,
            size,
            ownership,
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

    /// Puts the range's pages on a NUMA node while that has room. With `None`, or a node that the
    /// process may not use, it is that of the thread that first touches them. NUMA balancing, each
    /// of whose scans would pause all queues, skips a range with a policy.
    pub(crate) fn bind_to_node(&self, node: Option<u32>) {
        let (start, mut nodes) = (self.start.as_ptr(), [0u64; 16]);
        let bind = |mode: libc::c_int, nodes: &[u64]| {
            // Linux reads one bit fewer than it is told.
            let bits = 64 * nodes.len() + 1;
            // SAFETY: advice about our own range, which changes no contents. nix has no `mbind`.
            unsafe {
                libc::syscall(
                    libc::SYS_mbind,
                    start,
                    self.size,
                    mode,
                    nodes.as_ptr(),
                    bits,
                    0u32,
                ) == 0
            }
        };
        if let Some(node) = node.filter(|&node| (node as usize) < 64 * nodes.len()) {
            nodes[node as usize / 64] = 1 << (node % 64);
            if bind(libc::MPOL_PREFERRED, &nodes) {
                return;
            }
        }
        bind(libc::MPOL_LOCAL, &[0]);
    }

    /// Makes the range ordinary zeroed memory, in large pages where Linux has them.
    pub(crate) fn populate(&self) -> Result<()> {
        self.populate_in(true)
    }

    /// As [`populate`](Self::populate), or in small pages only.
    pub(crate) fn populate_in(&self, large_pages: bool) -> Result<()> {
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        let advice = match large_pages {
            true => MmapAdvise::MADV_HUGEPAGE,
            false => MmapAdvise::MADV_NOHUGEPAGE,
        };
        // SAFETY: these calls change only our own range, which holds nothing yet.
        let outcome = unsafe {
            let _ = mman::madvise(self.start.cast(), self.size, advice);
            mman::mprotect(self.start.cast(), self.size, access)
        };
        self.check(outcome, "host memory")
    }

    /// Puts new zeroed pages in the place of the range's. After an error, it has the old ones.
    ///
    /// # Safety
    ///
    /// The caller owns the pages, and nothing uses them.
    pub(crate) unsafe fn replace_pages(&self) -> Result<()> {
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        let flags = MapFlags::MAP_FIXED | MapFlags::MAP_PRIVATE | MapFlags::MAP_NORESERVE;
        let outcome = (NonZeroUsize::new(self.size).ok_or(nix::Error::EINVAL)).and_then(|size| {
            // SAFETY: the caller owns the range that is replaced.
            unsafe { mman::mmap_anonymous(Some(self.start.addr()), size, access, flags) }
        });
        self.check(outcome.map(drop), "host memory")
    }

    /// The larger range that it is part of.
    pub(crate) fn whole(&self) -> Option<AddressRange> {
        match &self.ownership {
            Ownership::Part { whole } => Some(AddressRange(whole.clone())),
            Ownership::Reserved { .. } | Ownership::Claimed | Ownership::ClaimedForCopy => None,
        }
    }

    /// Drops whatever was mapped over a part of a larger range, which may outlive it.
    pub(crate) fn vacate(&self) {
        if let Ownership::Part { .. } = self.ownership {
            // SAFETY: the range is our own. If this fails, the host only keeps its access.
            let _ = unsafe {
                map_inaccessible(self.start.addr().get(), self.size, MapFlags::MAP_FIXED)
            };
        }
    }

    fn check(&self, outcome: nix::Result<()>, what: &'static str) -> Result<()> {
        let size = self.size;
        outcome
            .map_err(io::Error::from)
            .map_err(|source| Error::Allocate { what, size, source })
    }

    /// Keeps a forked child away from memory that its parent's GPU queues use.
    pub(crate) fn dont_fork(&self) {
        // SAFETY: advice about our own range, which changes nothing in this process.
        let _ = unsafe { mman::madvise(self.start.cast(), self.size, MmapAdvise::MADV_DONTFORK) };
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        let start = self.start.addr().get();
        if let Ownership::ClaimedForCopy = self.ownership {
            (COPYING.lock()).retain(|&copy| copy != (start, start + self.size));
            COPY_ENDED.notify_all();
        }
        if let Ownership::Claimed | Ownership::ClaimedForCopy = self.ownership
            && let Entry::Occupied(mut buffers) = CLAIMED.lock().entry((start, start + self.size))
        {
            *buffers.get_mut() -= 1;
            if *buffers.get() == 0 {
                buffers.remove();
            }
        }
    }
}

/// Reserved addresses, into which buffers are [imported](crate::Buffer::import_part_at).
pub struct AddressRange(Arc<Mapping>);

impl AddressRange {
    /// Reserves `size` bytes at a multiple of `alignment`, a power of two, and at `hint` if it can.
    pub fn reserve(size: usize, alignment: usize, hint: u64) -> Result<Self> {
        let range = Mapping::reserve_near(hint as usize, size, alignment)?;
        Ok(Self(Arc::new(range)))
    }

    /// Its first address.
    pub fn address(&self) -> u64 {
        self.0.address()
    }

    /// Its size in bytes: a whole number of pages.
    pub fn size(&self) -> usize {
        self.0.size
    }

    /// Panics unless the part lies within the range.
    pub(crate) fn part(&self, offset: usize, size: usize) -> Mapping {
        assert!(offset <= self.0.size && size <= self.0.size - offset);
        Mapping {
            // SAFETY: the offset was just checked.
            start: unsafe { self.0.start.add(offset) },
            size,
            ownership: Ownership::Part {
                whole: self.0.clone(),
            },
        }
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
        // SAFETY: advice about our own page, which changes nothing in this process.
        let outcome =
            unsafe { mman::madvise(page.start.cast(), PAGE_SIZE, MmapAdvise::MADV_WIPEONFORK) };
        page.check(outcome, "memory that is wiped on fork")?;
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
