//! Buffers that are ranges of shared virtual memory, and the choice between those and user pages.
//!
//! The driver forgets a range only when its pages are unmapped, and without retried faults counts it
//! against the memory that may be pinned until then. User pages can be given back. So the program's own
//! memory becomes a range only where it cannot be user pages: if it is read-only, or a range already,
//! as any page may be once GPUs retry their faults.

use std::io;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use nix::sys::mman::{MmapAdvise, madvise};
use nix::unistd::{SysconfVar, sysconf};

use super::{Buffer, Memory, Origin};
use crate::file::MAX_EXTRA_ATTEMPTS;
use crate::mapping::Mapping;
use crate::uapi::{self, SVM_FLAG_COHERENT, SVM_FLAG_EXT_COHERENT, SVM_FLAG_HOST_ACCESS};
use crate::{Attribute, Error, Gpu, Location, PAGE_SIZE, Result};

/// Copies may make ranges of this part of the host's memory. An APU's device memory comes from the same
/// allowance, so there it is less.
const SHARE_FOR_COPIES: u64 = 4;
const SHARE_FOR_COPIES_ON_APU: u64 = 16;

#[derive(Clone, Copy)]
pub(super) struct Shared {
    purpose: Purpose,
    /// Whether the pages are the program's, and so outlive the buffer and may be in others too.
    is_borrowed: bool,
    has_read_only_pages: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Migrating,
    Copy,
    Registered { is_uncached: bool },
}

const OWN: Shared = Shared {
    purpose: Purpose::Migrating,
    is_borrowed: false,
    has_read_only_pages: false,
};

/// What the process may do with the first and the last of some pages.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Rights {
    Write,
    Read,
    /// They are not there, or are a device's.
    Other,
}

impl Rights {
    /// The driver logs an error for every user page that it cannot write, so this asks Linux first.
    fn over(first_page: NonNull<u8>, size: usize) -> Self {
        let last_page = first_page
            .as_ptr()
            .wrapping_add(size.saturating_sub(PAGE_SIZE));
        let allows = |advice| {
            [Some(first_page), NonNull::new(last_page)]
                .iter()
                .all(|page| {
                    page.is_some_and(|page| {
                        // SAFETY: this advice only faults a page in, as the driver is about to.
                        unsafe { madvise(page.cast(), PAGE_SIZE, advice) }.is_ok()
                    })
                })
        };
        if allows(MmapAdvise::MADV_POPULATE_WRITE) {
            Self::Write
        } else if allows(MmapAdvise::MADV_POPULATE_READ) {
            Self::Read
        } else {
            Self::Other
        }
    }
}

fn refusal(what: &'static str, size: usize, error: Error) -> Error {
    match error {
        Error::Request { source, .. } => Error::Allocate { what, size, source },
        other => other,
    }
}

impl Gpu {
    fn retries_faults(&self) -> bool {
        self.kfd().xnack.load(Ordering::Relaxed)
    }

    /// Whether a copy may make `pages` a range. If so, they are counted.
    fn admits_copy_of(&self, pages: Range<u64>) -> bool {
        let share = if self.is_integrated() {
            SHARE_FOR_COPIES_ON_APU
        } else {
            SHARE_FOR_COPIES
        };
        let host_pages = sysconf(SysconfVar::_PHYS_PAGES).ok().flatten().unwrap_or(0);
        let limit = host_pages.cast_unsigned() * PAGE_SIZE as u64 / share;
        self.kfd().loans.lock().copies.admits(pages, limit)
    }
}

impl Buffer {
    fn pages(&self) -> Range<u64> {
        self.address()..self.address() + self.size() as u64
    }

    fn over_range(gpu: &Arc<Gpu>, range: Mapping, shared: Shared) -> Self {
        let mut buffer = Self::owning(Origin::Shared(shared), gpu, range);
        buffer.host = Some(buffer.range.start());
        buffer
    }

    /// New managed memory in `range`.
    pub(super) fn managed(gpu: &Arc<Gpu>, range: Mapping) -> Result<Self> {
        range.bind_to_node(None);
        range.populate()?;
        range.dont_fork();
        let mut buffer = Self::over_range(gpu, range, OWN);
        buffer.share_with(gpu)?;
        Ok(buffer)
    }

    /// Puts new zeroed pages in the place of some of [`Memory::Managed`], which
    /// makes the driver forget all about them. After an error, the old ones are still there.
    ///
    /// # Safety
    ///
    /// They are whole pages of such a buffer's, which nothing uses. GPUs retry their faults.
    pub unsafe fn renew_managed(first_page: NonNull<u8>, size: usize) -> Result<()> {
        let range = Mapping::claim(first_page, size);
        // SAFETY: the caller has the pages to itself.
        unsafe { range.replace_pages() }?;
        range.bind_to_node(None);
        // They are writable already, so a failure only costs large pages.
        let _ = range.populate();
        range.dont_fork();
        Ok(())
    }

    /// Whether the process could not write some of the pages that it gave to
    /// [`in_place`](Self::in_place).
    pub fn has_read_only_pages(&self) -> bool {
        matches!(self.origin, Origin::Shared(it) if it.has_read_only_pages)
    }

    /// A context-save area with ROCm's attributes, which `prepare` writes before it moves to the GPU.
    pub(crate) fn save_area(
        gpu: &Arc<Gpu>,
        size: usize,
        prepare: impl FnOnce(&Self),
    ) -> Result<Self> {
        const FLAGS: u32 =
            SVM_FLAG_HOST_ACCESS | uapi::SVM_FLAG_GPU_EXEC | uapi::SVM_FLAG_GPU_ALWAYS_MAPPED;
        let range = Mapping::reserve(size)?;
        range.bind_to_node(None);
        // Pages that were never touched move to a card without being copied.
        range.populate_in(gpu.is_integrated())?;
        range.dont_fork();
        let mut buffer = Self::over_range(gpu, range, OWN);
        prepare(&buffer);
        let id = gpu.node().gpu_id;
        let attributes = [
            Attribute::Prefetch(Location::Gpu(id)),
            Attribute::Preferred(Some(Location::Host)),
            Attribute::Flags(!FLAGS, false),
            Attribute::Flags(FLAGS, true),
            Attribute::Access(id),
            Attribute::Granularity(0xff),
        ];
        // SAFETY: the pages are the buffer's own.
        unsafe { gpu.kfd().set_attributes(buffer.pages(), &attributes) }?;
        buffer.mapped_on.push(gpu.clone());
        Ok(buffer)
    }

    /// As [`in_place`](Self::in_place), for pages that are to migrate as [`Memory::Managed`] does.
    ///
    /// # Safety
    ///
    /// The pages stay mapped while the buffer lives, and the GPU may write to them.
    pub unsafe fn managed_in_place(
        gpu: &Arc<Gpu>,
        first_page: NonNull<u8>,
        size: usize,
    ) -> Result<Self> {
        if !gpu.node().has_svm {
            // SAFETY: the caller keeps the pages mapped.
            return unsafe { Self::in_place(gpu, first_page, size, Memory::HostPages) };
        }
        let shared = Shared {
            is_borrowed: true,
            ..OWN
        };
        let mut buffer = Self::over_range(gpu, Mapping::claim(first_page, size), shared);
        buffer.share_with(gpu)?;
        Ok(buffer)
    }

    /// Lets the GPU reach the whole pages around `size` bytes of the process's own memory, for one
    /// copy. The GPU's [`address`](Self::address) of the first page is the host's, as in ROCm, unless
    /// another buffer has any of the pages there.
    ///
    /// # Safety
    ///
    /// The pages stay mapped while the buffer lives, and the GPU may write to them if `is_target`.
    pub unsafe fn for_copy(
        gpu: &Arc<Gpu>,
        start: NonNull<u8>,
        size: usize,
        is_target: bool,
    ) -> Result<Self> {
        let lead = start.addr().get() % PAGE_SIZE;
        // SAFETY: the caller keeps the pages mapped.
        let apart = || unsafe { Self::from_user_pages(gpu, start, size, false) };
        let Some(first_page) = NonNull::new(start.as_ptr().wrapping_sub(lead)) else {
            return apart();
        };
        let (first, size) = (
            first_page.addr().get() as u64,
            (lead + size).next_multiple_of(PAGE_SIZE),
        );
        let as_user_pages = || {
            let map =
                |range| Self::over_user_pages(gpu, first_page.as_ptr(), range, Memory::HostPages);
            let in_place = Mapping::claim_for_copy(first_page, size).map(map);
            let is_taken = |error: &Error| error.errno() == Some(libc::EINVAL);
            (in_place.filter(|it| !it.as_ref().is_err_and(is_taken))).unwrap_or_else(apart)
        };
        let may_be_range = |rights| {
            (rights == Rights::Write || !is_target)
                && (gpu.retries_faults() || gpu.admits_copy_of(first..first + size as u64))
        };
        Self::borrow_if(
            gpu,
            (first_page, size),
            Purpose::Copy,
            as_user_pages,
            may_be_range,
        )
    }

    /// As [`from_user_pages`](Self::from_user_pages), so that any number of buffers may have the same
    /// pages. Those that cannot be user pages become a range, at the host's address.
    ///
    /// # Safety
    ///
    /// The pages stay mapped while the buffer lives, and the GPU may write to them.
    pub unsafe fn locked(
        gpu: &Arc<Gpu>,
        start: NonNull<u8>,
        size: usize,
        is_uncached: bool,
    ) -> Result<Self> {
        let lead = start.addr().get() % PAGE_SIZE;
        // SAFETY: the caller keeps the pages mapped.
        let apart = || unsafe { Self::from_user_pages(gpu, start, size, is_uncached) };
        let whole = (lead + size).next_multiple_of(PAGE_SIZE);
        match NonNull::new(start.as_ptr().wrapping_sub(lead)) {
            Some(first_page) => Self::borrow(gpu, (first_page, whole), is_uncached, apart),
            None => apart(),
        }
    }

    /// Whole pages of the program's, `as_user_pages` or else as a range.
    pub(super) fn borrow(
        gpu: &Arc<Gpu>,
        pages: (NonNull<u8>, usize),
        is_uncached: bool,
        as_user_pages: impl FnOnce() -> Result<Self>,
    ) -> Result<Self> {
        let purpose = Purpose::Registered { is_uncached };
        Self::borrow_if(gpu, pages, purpose, as_user_pages, |_| true)
    }

    fn borrow_if(
        gpu: &Arc<Gpu>,
        (first_page, size): (NonNull<u8>, usize),
        purpose: Purpose,
        as_user_pages: impl FnOnce() -> Result<Self>,
        may_be_range: impl FnOnce(Rights) -> bool,
    ) -> Result<Self> {
        let mut rights = Rights::over(first_page, size);
        let has_svm = gpu.node().has_svm;
        let refused = |code| Error::Allocate {
            what: "registered host memory",
            size,
            source: io::Error::from_raw_os_error(code),
        };
        let error = match rights {
            Rights::Other => return as_user_pages(),
            Rights::Read => refused(libc::EPERM),
            Rights::Write if has_svm && gpu.retries_faults() => refused(libc::EADDRINUSE),
            Rights::Write => match as_user_pages() {
                Err(error) if error.errno() == Some(libc::EADDRINUSE) => error,
                Err(error) if error.errno() == Some(libc::EPERM) => {
                    rights = Rights::Read;
                    error
                }
                outcome => return outcome,
            },
        };
        if !has_svm || !may_be_range(rights) {
            return Err(error);
        }
        // SAFETY: this advice only faults the pages in, as the driver is about to.
        let write_all =
            || unsafe { madvise(first_page.cast(), size, MmapAdvise::MADV_POPULATE_WRITE) };
        let shared = Shared {
            purpose,
            is_borrowed: true,
            has_read_only_pages: purpose != Purpose::Copy && write_all().is_err(),
        };
        let mut buffer = Self::over_range(gpu, Mapping::claim(first_page, size), shared);
        buffer.share_with(gpu)?;
        Ok(buffer)
    }

    pub(super) fn grant(&mut self, gpu: &Arc<Gpu>, shared: Shared) -> Result<()> {
        let (kfd, id) = (gpu.kfd(), gpu.node().gpu_id);
        let in_place = Attribute::AccessInPlace(id);
        // Setting any flag has the driver map the pages now, and not fault by fault.
        let attributes = match shared.purpose {
            Purpose::Migrating => &[Attribute::Access(id)][..],
            Purpose::Copy => &[in_place, Attribute::Flags(SVM_FLAG_HOST_ACCESS, true)],
            // The pages keep the flags of earlier advice until they are unmapped.
            Purpose::Registered { is_uncached } => &[
                in_place,
                Attribute::Flags(SVM_FLAG_HOST_ACCESS | SVM_FLAG_COHERENT, true),
                Attribute::Flags(SVM_FLAG_EXT_COHERENT, is_uncached),
            ],
        };
        if shared.is_borrowed {
            // Without retried faults, the program's own memory takes no advice.
            let keeps_advice = gpu.retries_faults() && shared.purpose != Purpose::Migrating;
            kfd.loans
                .lock()
                .begin(id, self.pages(), |part| match keeps_advice {
                    true => kfd.parts_in_place(part, id),
                    false => Vec::new(),
                });
        }
        // SAFETY: the pages stay mapped while the buffer lives, and are lent to GPUs.
        if let Err(error) = unsafe { kfd.set_attributes(self.pages(), attributes) } {
            // The driver may have mapped some of them.
            self.revoke(gpu, shared);
            let what = if shared.purpose == Purpose::Migrating {
                "managed memory"
            } else {
                "registered host memory"
            };
            return Err(refusal(what, self.size(), error));
        }
        self.mapped_on.push(gpu.clone());
        Ok(())
    }

    /// If the driver refuses, the GPU only keeps its access until the pages are unmapped.
    pub(super) fn revoke(&self, gpu: &Gpu, shared: Shared) {
        let (kfd, id, pages) = (gpu.kfd(), gpu.node().gpu_id, self.pages());
        let set = |part: Range<u64>, attribute| {
            // SAFETY: the owner is done with these pages on this GPU, and access ends only where no other
            // buffer has them there.
            let attempt = || unsafe { kfd.set_attributes(part.clone(), &[attribute]) };
            let may_pass = |error: Error| matches!(error.errno(), Some(libc::ENOMEM | libc::EIO));
            (0..=MAX_EXTRA_ATTEMPTS).find(|_| !attempt().is_err_and(may_pass));
        };
        if !shared.is_borrowed {
            return set(pages, Attribute::NoAccess(id));
        }
        // With retried faults, kernels may use the program's memory whether it is lent or not.
        let access = match gpu.retries_faults() {
            true => Attribute::Access(id),
            false => Attribute::NoAccess(id),
        };
        // Held throughout, so that no new loan of these pages comes before the end of this one.
        let mut loans = kfd.loans.lock();
        if shared.purpose == (Purpose::Registered { is_uncached: true }) {
            set(
                pages.clone(),
                Attribute::Flags(SVM_FLAG_EXT_COHERENT, false),
            );
        }
        for part in loans.end(id, &pages) {
            set(part, access);
        }
    }
}
