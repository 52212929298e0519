//! The write-back cache between a GPU's shaders and memory that is not coherent.
//!
//! Without a release, the host, the copy engine and peers see old data; without an acquire, the
//! shaders do. A frame stands for a page: it knows each line that was read and each byte that was
//! written. Once every frame is taken, other pages bypass the cache until some are freed.

use std::cell::UnsafeCell;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, OnceLock};

use super::space::Mapping;
use super::view::copy_words;
use super::{AddressSpace, Intent, PAGE};
use crate::host::lock;

const LINE: usize = 64;
const LINES: usize = PAGE as usize / LINE;

/// The bits from `first` to `last`.
fn span(first: usize, last: usize) -> u64 {
    u64::MAX << first & u64::MAX >> (63 - last)
}

/// The start of each line that a range touches, with the range's bytes in it.
#[inline]
pub(super) fn lines(mut at: u64, mut length: usize) -> impl Iterator<Item = (u64, u64)> {
    std::iter::from_fn(move || {
        let first = at as usize % LINE;
        let count = (LINE - first).min(length);
        let line = (count > 0).then(|| (at - first as u64, span(first, first + count - 1)));
        (at, length) = (at.wrapping_add(count as u64), length - count);
        line
    })
}

fn touches(range: &Range<u64>, page: u64) -> bool {
    range.start.max(page) < range.end.min(page + PAGE)
}

fn ones(mask: u64) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(mask), |mask| Some(mask & mask.wrapping_sub(1)))
        .take_while(|&mask| mask != 0)
        .map(|mask| mask.trailing_zeros() as usize)
}

#[repr(C, align(64))]
pub(super) struct Frame {
    bytes: UnsafeCell<[u8; PAGE as usize]>,
    /// A bit for each line that has been read from memory.
    valid: AtomicU64,
    dirty: Mutex<Dirty>,
}

// SAFETY: `bytes` is never borrowed, only accessed through raw pointers, and writers hold `dirty`'s lock.
// Readers take no lock. A line is read only after `valid` has published it, and a fill skips dirty bytes.
// So a read overlaps a write only if the kernel's own waves race, or one invalidates a line that another is
// reading. `copy_words` makes that read atomic if it is aligned. Unaligned or mixed-width accesses then
// race in Rust's model, and give mixed bytes as on a GPU.
unsafe impl Sync for Frame {}

struct Dirty {
    lines: u64,
    bytes: [u64; LINES],
    /// The bytes of `page` that were written in `epoch`, whether written back since or not.
    recent: [u64; LINES],
    page: u64,
    epoch: u64,
}

impl Frame {
    pub(super) fn base(&self) -> *mut u8 {
        self.bytes.get().cast()
    }

    /// Makes `length` bytes at `offset` ready to be read.
    ///
    /// # Safety
    ///
    /// `backing` is the readable page that this frame stands for.
    #[inline]
    pub(super) unsafe fn fill(&self, backing: *const u8, offset: usize, length: usize) {
        // SAFETY: this function's contract makes `backing` a readable page.
        unsafe { self.fill_lines(backing, span(offset / LINE, (offset + length - 1) / LINE)) };
    }

    /// Makes `lines` ready to be read, and returns all the lines that are.
    ///
    /// # Safety
    ///
    /// `backing` is the readable page that this frame stands for.
    #[inline]
    pub(super) unsafe fn fill_lines(&self, backing: *const u8, lines: u64) -> u64 {
        // Pairs with the release below, which publishes the bytes.
        let valid = self.valid.load(Acquire);
        if valid & lines == lines {
            return valid;
        }
        let dirty = lock(&self.dirty);
        let valid = self.valid.load(Relaxed);
        for line in ones(lines & !valid) {
            // SAFETY: `backing` is a readable page by this function's contract, and the frame is a page.
            unsafe { copy_line(backing, self.base(), line, !dirty.bytes[line]) };
        }
        self.valid.store(valid | lines, Release);
        valid | lines
    }

    /// Runs `write`, which changes `length` bytes at `offset`.
    #[inline]
    pub(super) fn write<T>(&self, offset: usize, length: usize, write: impl FnOnce() -> T) -> T {
        let mut dirty = lock(&self.dirty);
        for (start, mask) in lines(offset as u64, length) {
            let line = start as usize / LINE;
            dirty.lines |= 1 << line;
            dirty.bytes[line] |= mask;
            dirty.recent[line] |= mask;
        }
        write()
    }

    /// Sets the page and the acquire epoch under which the coming writes are recorded.
    pub(super) fn set_epoch(&self, page: u64, epoch: u64) {
        let mut dirty = lock(&self.dirty);
        if dirty.page != page || dirty.epoch < epoch {
            (dirty.page, dirty.epoch, dirty.recent) = (page, epoch, [0; LINES]);
        }
    }

    /// # Safety
    ///
    /// `backing` gives the writable page that this frame stands for, if it still exists.
    unsafe fn write_back(&self, backing: impl FnOnce() -> Option<*mut u8>) {
        let mut dirty = lock(&self.dirty);
        let lines = std::mem::take(&mut dirty.lines);
        let backing = if lines == 0 { None } else { backing() };
        for line in ones(lines) {
            let bytes = std::mem::take(&mut dirty.bytes[line]);
            if let Some(backing) = backing {
                // SAFETY: `backing` is a writable page by this function's contract, and the frame is a page.
                unsafe { copy_line(self.base(), backing, line, bytes) };
            }
        }
    }

    /// Returns whether nothing is left in the frame.
    fn invalidate(&self) -> bool {
        let dirty = lock(&self.dirty);
        self.valid.store(0, Relaxed);
        dirty.lines == 0
    }
}

/// Copies the bytes of one line that are in `mask`.
///
/// # Safety
///
/// Both pointers are valid for a page.
unsafe fn copy_line(from: *const u8, to: *mut u8, line: usize, mut mask: u64) {
    while mask != 0 {
        let first = mask.trailing_zeros();
        let count = (mask >> first).trailing_ones();
        let at = line * LINE + first as usize;
        // SAFETY: the run lies within the page.
        unsafe { copy_words(from.add(at), to.add(at), count as usize) };
        mask &= u64::MAX.unbounded_shl(first + count);
    }
}

pub(super) struct L2 {
    frames: Box<[OnceLock<Box<Frame>>]>,
    lists: Mutex<FrameLists>,
    /// Whether no frame is free, so that pages that bypass the cache take no lock.
    is_full: AtomicBool,
}

struct FrameLists {
    /// Each cached page's address, with its frame.
    taken: Vec<(u64, u16)>,
    /// Frames with no valid line and no dirty byte.
    free: Vec<u16>,
}

impl L2 {
    pub(super) fn new(bytes: u64) -> Self {
        let count = (bytes / PAGE).min(u64::from(u16::MAX)) as u16;
        Self {
            frames: (0..count).map(|_| OnceLock::new()).collect(),
            is_full: AtomicBool::new(count == 0),
            lists: Mutex::new(FrameLists {
                taken: Vec::new(),
                free: (0..count).rev().collect(),
            }),
        }
    }

    fn frame(&self, number: u16) -> &Frame {
        self.frames[usize::from(number)].get_or_init(|| {
            Box::new(Frame {
                bytes: UnsafeCell::new([0; PAGE as usize]),
                valid: AtomicU64::new(0),
                dirty: Mutex::new(Dirty {
                    lines: 0,
                    bytes: [0; LINES],
                    recent: [0; LINES],
                    page: 0,
                    epoch: 0,
                }),
            })
        })
    }

    /// Gives `each` the address of every line that was written in `epoch`, with its bytes.
    pub(super) fn written_in(&self, epoch: u64, mut each: impl FnMut(u64, u64)) {
        for frame in self.frames.iter().filter_map(OnceLock::get) {
            let dirty = lock(&frame.dirty);
            if dirty.epoch == epoch {
                let lines = (dirty.page..).step_by(LINE).zip(dirty.recent);
                lines
                    .filter(|&(_, mask)| mask != 0)
                    .for_each(|(line, mask)| each(line, mask));
            }
        }
    }

    /// The frame for the page at `offset` in a mapping.
    pub(super) fn look_up(&self, mapping: &Mapping, offset: u64) -> Option<&Frame> {
        let slot = mapping.frames.get((offset / PAGE) as usize)?;
        // Relaxed, since a frame's contents are guarded by its own lock and mask.
        let known = || Some(self.frame(slot.load(Relaxed).checked_sub(1)?));
        // Pairs with the release below, so that the page that took the last frame is seen to have it.
        if self.is_full.load(Acquire) {
            return known();
        }
        known().or_else(|| {
            let mut lists = lock(&self.lists);
            known().or_else(|| {
                let number = lists.free.pop()?;
                lists.taken.push((mapping.buffer.address + offset, number));
                slot.store(number + 1, Relaxed);
                self.is_full.store(lists.free.is_empty(), Release);
                Some(self.frame(number))
            })
        })
    }
}

impl AddressSpace {
    fn write_back_page(&self, page: u64, frame: &Frame) {
        let backing = || {
            let mapping = self.translate(page, Intent::Write).ok()?;
            let offset = page - mapping.buffer.address;
            self.hdp.note_write(&mapping.buffer, offset..offset + PAGE);
            Some(mapping.buffer.pointer(offset))
        };
        // SAFETY: `backing` gives only pages that exist.
        unsafe { frame.write_back(backing) };
    }

    /// The first address in `range` that has been written, and not written back.
    pub(crate) fn first_dirty(&self, range: Range<u64>) -> Option<u64> {
        let mut pages = (range.start & !(PAGE - 1)..range.end).step_by(PAGE as usize);
        pages.find_map(|page| {
            let mapping = self.mapping(page)?;
            let slot = (mapping.frames).get(((page - mapping.buffer.address) / PAGE) as usize)?;
            // Relaxed, since a frame's contents are guarded by its own lock.
            let dirty = lock(&self.l2.frame(slot.load(Relaxed).checked_sub(1)?).dirty);
            let (start, end) = (range.start.max(page), range.end.min(page + PAGE));
            lines(start, (end - start) as usize).find_map(|(line, mask)| {
                let bytes = dirty.bytes[(line - page) as usize / LINE] & mask;
                (bytes != 0).then(|| line + u64::from(bytes.trailing_zeros()))
            })
        })
    }

    pub(crate) fn write_back(&self) {
        self.write_back_range(&super::ALL_ADDRESSES);
    }

    /// Writes back the pages that `range` touches.
    pub(crate) fn write_back_range(&self, range: &Range<u64>) {
        for &(page, number) in &lock(&self.l2.lists).taken {
            if touches(range, page) {
                self.write_back_page(page, self.l2.frame(number));
            }
        }
    }

    /// Invalidates without freeing frames, since running shaders still point to them.
    pub(crate) fn invalidate_in_place(&self) {
        for &(_, number) in &lock(&self.l2.lists).taken {
            self.l2.frame(number).invalidate();
        }
    }

    /// Forgets what was read. Dirty bytes stay where they are.
    pub(crate) fn invalidate(&mut self) {
        self.free_frames(|_, frame| frame.invalidate());
    }

    /// As [`invalidate`](Self::invalidate), for the pages that `range` touches.
    pub(crate) fn invalidate_range(&mut self, range: &Range<u64>) {
        self.free_frames(|page, frame| touches(range, page) && frame.invalidate());
    }

    /// Writes back and forgets all pages in `range`.
    pub(crate) fn evict(&mut self, range: impl std::ops::RangeBounds<u64>) {
        self.free_frames(|page, frame| {
            range.contains(&page) && {
                self.write_back_page(page, frame);
                frame.invalidate()
            }
        });
    }

    /// Its callers hold `&mut self`, so no shader is using a frame.
    fn free_frames(&self, should_free: impl Fn(u64, &Frame) -> bool) {
        let FrameLists { taken, free } = &mut *lock(&self.l2.lists);
        for (page, number) in taken.extract_if(.., |&mut (page, number)| {
            should_free(page, self.l2.frame(number))
        }) {
            if let Some(mapping) = self.mapping(page) {
                mapping.frames[((page - mapping.buffer.address) / PAGE) as usize].store(0, Relaxed);
            }
            free.push(number);
            self.l2.is_full.store(false, Relaxed);
        }
    }
}
