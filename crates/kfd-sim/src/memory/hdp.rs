//! The host data path, in which the host's stores to device memory may wait until a flush.
//!
//! The model cannot see those stores, nor hold them back. It notices them in two places: in a
//! buffer that has seen no flush since the host mapped it, and in pages of kernel arguments.

use std::collections::HashMap;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, MutexGuard};

use super::{Buffer, PAGE, Region};
use crate::host::lock;

const MAX_REMEMBERED_PAGES: usize = 1024;

pub(crate) struct HostDataPath {
    /// The MMIO_REMAP page. A store to its first word is a flush.
    pub registers: Arc<Region>,
    /// The GPU whose memory is watched, if any is.
    watched: Option<usize>,
    unflushed: Mutex<Unflushed>,
}

/// What has happened since the last flush.
#[derive(Default)]
struct Unflushed {
    /// The addresses of buffers that the host has mapped.
    mapped: Vec<u64>,
    /// Pages of kernel arguments, as they were first seen.
    seen: HashMap<u64, Vec<u8>>,
    /// Outlasts a flush, until it is reported.
    breach: Option<u64>,
}

impl Unflushed {
    fn flush(&mut self) {
        self.mapped.clear();
        self.seen.clear();
    }
}

impl HostDataPath {
    pub(crate) fn new(registers: Region, watched: Option<usize>) -> Self {
        Self {
            registers: Arc::new(registers),
            watched,
            unflushed: Mutex::default(),
        }
    }

    pub(crate) fn flush(&self) {
        lock(&self.unflushed).flush();
    }

    fn watching(&self, buffer: &Buffer) -> Option<MutexGuard<'_, Unflushed>> {
        let mut unflushed = (buffer.is_vram() && self.watched == Some(buffer.gpu))
            .then(|| lock(&self.unflushed))?;
        if self.registers.first_word32().swap(0, SeqCst) != 0 {
            unflushed.flush();
        }
        Some(unflushed)
    }

    pub(crate) fn note_host_mapping(&self, buffer: &Buffer) {
        if let Some(mut unflushed) = self.watching(buffer) {
            unflushed.mapped.push(buffer.address);
        }
    }

    /// The GPU has reached, for the first time, a page that the host has touched.
    pub(super) fn check_first_use(&self, buffer: &Buffer, offset: u64) {
        if let Some(mut unflushed) = self.watching(buffer)
            && unflushed.mapped.contains(&buffer.address)
            && buffer.page(offset).iter().any(|&byte| byte != 0)
        {
            unflushed.breach.get_or_insert(buffer.address + offset);
        }
    }

    /// The first use of a page after a flush gets the benefit of the doubt.
    pub(crate) fn check_arguments(&self, buffer: &Buffer, address: u64, length: usize) {
        let Some(mut unflushed) = self.watching(buffer) else {
            return;
        };
        if unflushed.seen.len() >= MAX_REMEMBERED_PAGES {
            unflushed.seen.clear();
        }
        let page = address & !(PAGE - 1);
        let now = buffer.page(page - buffer.address);
        let start = (address - page) as usize;
        let range = start..now.len().min(start + length);
        if unflushed.seen.entry(page).or_insert_with(|| now.clone())[range.clone()] != now[range] {
            unflushed.breach.get_or_insert(address);
        }
    }

    /// An address that the GPU used before the host's store to it was flushed.
    pub(crate) fn take_breach(&self) -> Option<u64> {
        self.watched
            .and_then(|_| lock(&self.unflushed).breach.take())
    }
}
