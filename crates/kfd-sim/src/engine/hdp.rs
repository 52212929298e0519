//! The host data path, in which the host's stores to device memory may wait until a flush.

use std::collections::HashMap;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use amdgpu_emu::Fault;

use crate::host::lock;
use crate::memory::{AddressSpace, Intent, PAGE, Region};

const MAX_REMEMBERED_PAGES: usize = 1024;

pub(crate) struct HostDataPath {
    /// The MMIO_REMAP page. A store to its first word is a flush.
    pub registers: Arc<Region>,
    /// Pages of kernel arguments, as they were first seen after the last flush.
    seen: Mutex<HashMap<u64, Vec<u8>>>,
}

impl HostDataPath {
    pub(crate) fn new(registers: Region) -> Self {
        Self {
            registers: Arc::new(registers),
            seen: Mutex::default(),
        }
    }

    pub(super) fn flush(&self) {
        lock(&self.seen).clear();
    }

    /// Whether the host has changed a range of device memory since its last flush. The first use
    /// of a page after a flush gets the benefit of the doubt.
    pub(super) fn is_unflushed(
        &self,
        space: &AddressSpace,
        address: u64,
        length: usize,
    ) -> Result<bool, Fault> {
        let mut seen = lock(&self.seen);
        if self.registers.first_word32().swap(0, SeqCst) != 0 || seen.len() >= MAX_REMEMBERED_PAGES
        {
            seen.clear();
        }
        let page = address & !(PAGE - 1);
        let now = space.window(page, PAGE, Intent::Read)?.to_vec();
        let start = (address - page) as usize;
        let range = start..now.len().min(start + length);
        Ok(seen.entry(page).or_insert_with(|| now.clone())[range.clone()] != now[range])
    }
}
