//! The write-back cache between a GPU's shaders and memory that is not coherent.
//!
//! Without a release, the host, the copy engine and peers see old data; without an acquire, the
//! shaders do. A frame holds a page, and knows each byte that was written. Once every frame is
//! taken, other pages bypass the cache until an invalidation frees some.

use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Mutex, OnceLock};

use super::space::Mapping;
use super::view::copy_words;
use super::{AddressSpace, PAGE};
use crate::host::lock;

const LINE: usize = 64;
const LINES: usize = PAGE as usize / LINE;

#[repr(C, align(64))]
pub(super) struct Frame {
    bytes: UnsafeCell<[u8; PAGE as usize]>,
    dirty: Mutex<Dirty>,
}

// SAFETY: the bytes are written only under `dirty`'s lock, and read only as atomic words.
unsafe impl Sync for Frame {}

struct Dirty {
    any: bool,
    /// A bit for each byte.
    lines: [u64; LINES],
}

impl Frame {
    pub(super) fn base(&self) -> *mut u8 {
        self.bytes.get().cast()
    }

    /// Runs `write`, which changes `length` bytes at `offset`.
    pub(super) fn write<T>(&self, offset: usize, length: usize, write: impl FnOnce() -> T) -> T {
        let mut dirty = lock(&self.dirty);
        dirty.any = true;
        let (mut at, end) = (offset, offset + length);
        while at < end {
            let count = (LINE - at % LINE).min(end - at);
            dirty.lines[at / LINE] |= u64::MAX >> (LINE - count) << (at % LINE);
            at += count;
        }
        write()
    }

    /// # Safety
    ///
    /// `home` is a writable page.
    unsafe fn write_back(&self, home: impl FnOnce() -> Option<*mut u8>) {
        let mut dirty = lock(&self.dirty);
        if std::mem::take(&mut dirty.any) {
            let lines = std::mem::replace(&mut dirty.lines, [0; LINES]);
            if let Some(home) = home() {
                // SAFETY: both are whole pages.
                unsafe { copy_masked(self.base(), home, lines) };
            }
        }
    }

    /// Rereads the bytes that are not dirty.
    ///
    /// # Safety
    ///
    /// `home` is a readable page.
    unsafe fn refresh(&self, home: *mut u8) {
        let dirty = lock(&self.dirty);
        // SAFETY: both are whole pages.
        unsafe { copy_masked(home, self.base(), dirty.lines.map(|line| !line)) };
    }
}

/// # Safety
///
/// Both pointers are valid for a page.
unsafe fn copy_masked(from: *const u8, to: *mut u8, lines: [u64; LINES]) {
    for (line, mut mask) in lines.into_iter().enumerate() {
        while mask != 0 {
            let first = mask.trailing_zeros();
            let count = (mask >> first).trailing_ones();
            let at = line * LINE + first as usize;
            // SAFETY: the run lies within the page.
            unsafe { copy_words(from.add(at), to.add(at), count as usize) };
            mask &= u64::MAX.unbounded_shl(first + count);
        }
    }
}

pub(super) struct L2 {
    frames: Box<[OnceLock<Box<Frame>>]>,
    ledger: Mutex<Ledger>,
}

struct Ledger {
    /// Each cached page's address, with its frame.
    taken: Vec<(u64, u16)>,
    free: Vec<u16>,
}

impl L2 {
    pub(super) fn new(bytes: u64) -> Self {
        let count = (bytes / PAGE).min(u64::from(u16::MAX)) as u16;
        Self {
            frames: (0..count).map(|_| OnceLock::new()).collect(),
            ledger: Mutex::new(Ledger {
                taken: Vec::new(),
                free: (0..count).rev().collect(),
            }),
        }
    }

    fn frame(&self, number: u16) -> &Frame {
        self.frames[usize::from(number)].get_or_init(|| {
            let dirty = Mutex::new(Dirty {
                any: false,
                lines: [0; LINES],
            });
            Box::new(Frame {
                bytes: UnsafeCell::new([0; PAGE as usize]),
                dirty,
            })
        })
    }

    /// The frame for the page at `offset` in a mapping that exists, filled if it is new.
    pub(super) fn look_up(&self, mapping: &Mapping, offset: u64) -> Option<&Frame> {
        let slot = mapping.frames.get((offset / PAGE) as usize)?;
        // Pairs with the release below, which publishes the filled frame.
        let known = || Some(self.frame(slot.load(Acquire).checked_sub(1)?));
        known().or_else(|| {
            let mut ledger = lock(&self.ledger);
            known().or_else(|| {
                let number = ledger.free.pop()?;
                ledger.taken.push((mapping.buffer.address + offset, number));
                let frame = self.frame(number);
                // SAFETY: the page is mapped, and no other thread can reach the frame yet.
                unsafe {
                    frame
                        .base()
                        .copy_from(mapping.buffer.pointer(offset), PAGE as usize)
                };
                slot.store(number + 1, Release);
                Some(frame)
            })
        })
    }
}

impl AddressSpace {
    /// Where a cached page belongs, unless it was user memory that has gone.
    fn home(&self, page: u64) -> Option<*mut u8> {
        let mapping = self.mapping(page).filter(|mapping| self.exists(mapping))?;
        Some(mapping.buffer.pointer(page - mapping.buffer.address))
    }

    /// A system-scope release.
    pub(crate) fn write_back(&self) {
        for &(page, number) in &lock(&self.l2.ledger).taken {
            // SAFETY: `home` gives only pages that exist.
            unsafe { self.l2.frame(number).write_back(|| self.home(page)) };
        }
    }

    /// A system-scope acquire while shaders run, and so hold on to their frames.
    pub(crate) fn refresh(&self) {
        for &(page, number) in &lock(&self.l2.ledger).taken {
            if let Some(home) = self.home(page) {
                // SAFETY: `home` gives only pages that exist.
                unsafe { self.l2.frame(number).refresh(home) };
            }
        }
    }

    /// A system-scope acquire. Dirty bytes stay where they are.
    pub(crate) fn invalidate(&mut self) {
        self.free_frames(|_, frame| !lock(&frame.dirty).any);
        self.refresh();
    }

    /// Writes back and forgets the pages of the buffer at `address`.
    pub(super) fn evict(&mut self, address: u64) {
        let size = self.buffer_at(address).map_or(0, |buffer| buffer.size);
        self.distrust_user_memory();
        self.free_frames(|page, frame| {
            let inside = (address..address + size).contains(&page);
            if inside {
                // SAFETY: `home` gives only pages that exist.
                unsafe { frame.write_back(|| self.home(page)) };
            }
            inside
        });
    }

    /// Its callers hold `&mut self`, so no shader is using a frame.
    fn free_frames(&self, should_free: impl Fn(u64, &Frame) -> bool) {
        let Ledger { taken, free } = &mut *lock(&self.l2.ledger);
        for (page, number) in taken.extract_if(.., |&mut (page, number)| {
            should_free(page, self.l2.frame(number))
        }) {
            if let Some(mapping) = self.mapping(page) {
                mapping.frames[((page - mapping.buffer.address) / PAGE) as usize].store(0, Relaxed);
            }
            free.push(number);
        }
    }
}
