//! Decoded code.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;

use crate::instruction::{Instruction, Undecodable, Words};
use crate::{Arch, EventKind, Memory};

const PAGE_BYTES: u64 = 4096;

/// A slot for each word of a page of code.
pub(crate) struct Page {
    number: u64,
    /// The same bytes decode differently for each size of wave.
    lanes: u32,
    slots: Box<[OnceLock<Box<Instruction>>]>,
}

impl Page {
    #[inline(always)]
    pub(crate) fn holds(&self, pc: u64) -> bool {
        pc / PAGE_BYTES == self.number
    }

    /// The instruction at `pc`, which this page [`holds`](Self::holds).
    #[inline(always)]
    pub(crate) fn instruction(
        &self,
        arch: Arch,
        pc: u64,
        memory: &mut dyn Memory,
    ) -> Result<&Instruction, EventKind> {
        let slot = &self.slots[(pc % PAGE_BYTES / 4) as usize];
        match slot.get() {
            Some(instruction) => Ok(instruction),
            None => decode(arch, self.lanes, pc, memory)
                .map(|instruction| &**slot.get_or_init(|| instruction)),
        }
    }
}

#[cold]
fn decode(
    arch: Arch,
    lanes: u32,
    pc: u64,
    memory: &mut dyn Memory,
) -> Result<Box<Instruction>, EventKind> {
    let mut fetch = |index| memory.fetch(pc.wrapping_add(4 * index as u64));
    let mut words = Words::new(&mut fetch);
    Instruction::decode(arch, lanes, &mut words)
        .map(Box::new)
        .map_err(|error| match error {
            Undecodable::Fetch(fault) => EventKind::MemoryFault { fault, lane: None },
            Undecodable::Invalid(reason) => EventKind::IllegalInstruction {
                instruction: words.hex(),
                reason,
            },
        })
}

/// Decoded instructions by address: the GPU's instruction cache. Threads share it.
///
/// An instruction is fetched and decoded when a wave first reaches it. Later changes to its bytes
/// go unseen until [`invalidate`](Self::invalidate).
pub struct CodeCache {
    arch: Arch,
    pages: RwLock<HashMap<(u64, u32), Arc<Page>>>,
}

impl CodeCache {
    /// An empty cache.
    pub fn new(arch: Arch) -> Self {
        Self {
            arch,
            pages: RwLock::default(),
        }
    }

    /// The instruction set that it decodes.
    pub fn arch(&self) -> Arch {
        self.arch
    }

    /// Forgets all code. A group that is running notices at its next `run`.
    pub fn invalidate(&self) {
        self.pages.write().clear();
    }

    fn page(&self, number: u64, lanes: u32) -> Arc<Page> {
        if let Some(page) = self.pages.read().get(&(number, lanes)) {
            return page.clone();
        }
        let empty = || Page {
            number,
            lanes,
            slots: (0..PAGE_BYTES / 4).map(|_| OnceLock::new()).collect(),
        };
        self.pages
            .write()
            .entry((number, lanes))
            .or_insert_with(|| Arc::new(empty()))
            .clone()
    }
}

impl std::fmt::Debug for CodeCache {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("CodeCache")
            .field("arch", &self.arch)
            .finish_non_exhaustive()
    }
}

/// The pages that one run has used, so that calls and long branches take no lock.
pub(crate) struct Cursor<'a> {
    cache: &'a CodeCache,
    lanes: u32,
    recent: [Option<Arc<Page>>; 16],
}

impl<'a> Cursor<'a> {
    pub(crate) fn new(cache: &'a CodeCache, lanes: u32) -> Self {
        Self {
            cache,
            lanes,
            recent: Default::default(),
        }
    }

    pub(crate) fn page(&mut self, pc: u64) -> &Page {
        let number = pc / PAGE_BYTES;
        let entry = &mut self.recent[number as usize % 16];
        entry.take_if(|page| page.number != number);
        entry.get_or_insert_with(|| self.cache.page(number, self.lanes))
    }

    pub(crate) fn invalidate(&mut self) {
        self.cache.invalidate();
        *self = Self::new(self.cache, self.lanes);
    }
}
