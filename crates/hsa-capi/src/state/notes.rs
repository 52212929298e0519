//! What programs attach to allocations: a word of their own, and callbacks for the free.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};

use hip_rt::raw::Allocation;
use parking_lot::Mutex;

/// Gets the address that it was registered with, and its own word.
pub(crate) type Callback = extern "C" fn(u64, usize);

#[derive(Default)]
pub(crate) struct Note {
    /// The allocation's id, since some end without a word to us.
    id: u32,
    pub(crate) user_data: u64,
    pub(crate) callbacks: Vec<(Callback, u64, usize)>,
}

#[derive(Default)]
pub(crate) struct Notes {
    by_start: Mutex<HashMap<u64, Note>>,
    /// Spares frees the lock. Relaxed: it only matters to calls that the program has ordered after the note.
    is_any: AtomicBool,
}

impl Notes {
    pub(crate) fn is_any(&self) -> bool {
        self.is_any.load(Ordering::Relaxed)
    }

    pub(crate) fn change<T>(
        &self,
        allocation: &Allocation,
        work: impl FnOnce(&mut Note) -> T,
    ) -> T {
        let mut all = self.by_start.lock();
        self.is_any.store(true, Ordering::Relaxed);
        let (note, id) = (all.entry(allocation.address).or_default(), allocation.id);
        if note.id != id {
            *note = Note {
                id,
                ..Note::default()
            };
        }
        work(note)
    }

    pub(crate) fn read<T>(
        &self,
        allocation: &Allocation,
        work: impl FnOnce(&Note) -> T,
    ) -> Option<T> {
        let all = self.is_any().then(|| self.by_start.lock())?;
        (all.get(&allocation.address)
            .filter(|note| note.id == allocation.id))
        .map(work)
    }

    /// Forgets the note of an allocation that is being freed, and runs its callbacks.
    pub(crate) fn end(&self, allocation: &Allocation) {
        let mut all = self.by_start.lock();
        let note = all.remove(&allocation.address);
        self.is_any.store(!all.is_empty(), Ordering::Relaxed);
        drop(all);
        let note = note.filter(|note| note.id == allocation.id);
        for (callback, address, data) in note.into_iter().flat_map(|note| note.callbacks) {
            callback(address, data);
        }
    }

    pub(super) fn clear(&self) {
        self.by_start.lock().clear();
    }
}
