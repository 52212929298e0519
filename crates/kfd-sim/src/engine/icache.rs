//! The instruction cache, which only an explicit command invalidates.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Mutex;

use amdgpu_emu::{Arch, CodeCache};

use super::descriptor::Descriptor;
use super::image::Image;
use crate::host::lock;
use crate::memory::{AddressSpace, CachedView, Intent};

/// Bounds the cost of a check. Stale code further on runs unreported, as on hardware.
const MAX_CHECKED_WORDS: usize = 512;

pub(crate) struct InstructionCache {
    pub(super) decoded: CodeCache,
    /// The words from which it was decoded.
    fetched: Mutex<BTreeMap<u64, u32>>,
    /// The descriptor that was found for each entry point of a PM4 dispatch.
    descriptors: Mutex<HashMap<u64, Option<u64>>>,
}

impl InstructionCache {
    pub(crate) fn new(arch: Arch) -> Self {
        Self {
            decoded: CodeCache::new(arch),
            fetched: Mutex::default(),
            descriptors: Mutex::default(),
        }
    }

    pub(super) fn note_fetch(&self, address: u64, word: u32) {
        lock(&self.fetched).insert(address, word);
    }

    /// All code is decoded again, but the words outside `range` are still held against memory.
    pub(super) fn invalidate(&self, range: Range<u64>) {
        self.decoded.invalidate();
        lock(&self.descriptors).retain(|_, found| found.is_some());
        lock(&self.fetched)
            .extract_if(range, |_, _| true)
            .for_each(drop);
    }

    /// The descriptor of the kernel that starts at `entry`, with its address, if a code object was loaded whole.
    pub(super) fn descriptor_for(
        &self,
        space: &AddressSpace,
        entry: u64,
    ) -> Option<(u64, Descriptor)> {
        // Read past L2, so that the search leaves nothing there.
        let matching = |address: u64| {
            let descriptor = Descriptor::in_memory(space, address)?;
            (address.wrapping_add(descriptor.entry_offset()) == entry)
                .then_some((address, descriptor))
        };
        let mut known = lock(&self.descriptors);
        if let Some(&address) = known.get(&entry)
            && let Some(found) = matching(address?)
        {
            return Some(found);
        }
        let found = Image::holding(space, entry).and_then(|it| it.descriptors().find_map(matching));
        known.insert(entry, found.map(|(address, _)| address));
        found
    }

    /// The first address, in the unbroken run of cached code from `entry`, at which memory now
    /// holds something else or nothing.
    pub(super) fn first_stale_word(&self, space: &AddressSpace, entry: u64) -> Option<u64> {
        let mut view = <CachedView>::new(space);
        let fetched = lock(&self.fetched);
        (fetched.range(entry..).take(MAX_CHECKED_WORDS).enumerate())
            .map_while(|(index, (&address, &word))| {
                (address - entry == 4 * index as u64).then_some((address, word))
            })
            .find(|&(address, word)| view.words(address, Intent::Read) != Ok([word]))
            .map(|(address, _)| address)
    }
}
