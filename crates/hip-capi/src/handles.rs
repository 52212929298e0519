//! The handles that C gets for streams, events, modules and functions.
//!
//! A handle is a number and not an address, so a stale or foreign one is an error and no crash.

use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use crate::call::{Failure, Result, failure};

const CHUNK_SIZE: usize = 1024;
const CHUNKS: usize = 4096;
/// The most handles of one kind that can be live.
const CAPACITY: u64 = (CHUNK_SIZE * CHUNKS) as u64;
/// The kind is in the top byte. The generation fills the bits between it and the index.
const KIND_SHIFT: u32 = 56;

/// A kind, a generation and an index. C takes it for a pointer.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[repr(transparent)]
pub(crate) struct Handle(pub(crate) u64);

impl Handle {
    pub(crate) const NULL: Self = Self(0);

    /// A handle that is in no table, for something that lasts as long as the process.
    pub(crate) fn numbered(kind: Kind, number: usize) -> Self {
        Self(((kind as u64) << KIND_SHIFT) | number as u64)
    }

    pub(crate) fn number(self, kind: Kind) -> Option<usize> {
        (self.0 >> KIND_SHIFT == kind as u64).then_some((self.0 % (1 << KIND_SHIFT)) as usize)
    }
}

/// What a table holds.
pub(crate) trait Object {
    const KIND: Kind;
}

#[derive(Clone, Copy, Debug)]
#[allow(dead_code)]
pub(crate) enum Kind {
    Stream = 1,
    Event,
    Module,
    Function,
    Context,
    Array,
    Mipmap,
    Pool,
    Allocation,
    Graph,
    Node,
    Executable,
    UserObject,
}

struct Slot<T> {
    /// The live handle, or zero.
    handle: AtomicU64,
    /// The same object as in `owner`, for readers that take no lock.
    object: AtomicPtr<T>,
    owner: Mutex<Option<Arc<T>>>,
}

pub(crate) struct Table<T> {
    chunks: [OnceLock<Box<[Slot<T>; CHUNK_SIZE]>>; CHUNKS],
    /// The slots that were ever used, and the last handle of each that is free again.
    stock: Mutex<(u64, Vec<u64>)>,
}

impl<T: Object> Table<T> {
    pub(crate) const fn new() -> Self {
        Self {
            chunks: [const { OnceLock::new() }; CHUNKS],
            stock: Mutex::new((0, Vec::new())),
        }
    }

    pub(crate) fn insert(&self, object: T) -> Result<Handle> {
        let serial = match &mut *self.stock.lock() {
            (_, freed) if !freed.is_empty() => freed.pop().unwrap_or(0) + CAPACITY,
            (used @ ..CAPACITY, _) => std::mem::replace(used, *used + 1),
            _ => {
                let kind = T::KIND;
                return Err(failure!(
                    OUT_OF_MEMORY,
                    "all {CAPACITY} {kind:?} handles are in use"
                ));
            }
        };
        let handle = ((T::KIND as u64) << KIND_SHIFT) | (serial % (1 << KIND_SHIFT));
        let index = (handle % CAPACITY) as usize;
        let chunk = self.chunks[index / CHUNK_SIZE].get_or_init(|| {
            Box::new(std::array::from_fn(|_| Slot {
                handle: AtomicU64::new(0),
                object: AtomicPtr::default(),
                owner: Mutex::new(None),
            }))
        });
        let (slot, object) = (&chunk[index % CHUNK_SIZE], Arc::new(object));
        let mut owner = slot.owner.lock();
        // Relaxed: the store of the handle publishes it.
        slot.object
            .store(Arc::as_ptr(&object).cast_mut(), Ordering::Relaxed);
        *owner = Some(object);
        // Release: pairs with the load in `live_slot`.
        slot.handle.store(handle, Ordering::Release);
        Ok(Handle(handle))
    }

    #[inline]
    fn live_slot(&self, handle: Handle) -> Result<&Slot<T>> {
        let index = (handle.0 % CAPACITY) as usize;
        let chunk = self.chunks[index / CHUNK_SIZE].get();
        let slot = chunk.map(|chunk| &chunk[index % CHUNK_SIZE]);
        // Acquire: pairs with the store in `insert`.
        slot.filter(|slot| handle.0 != 0 && slot.handle.load(Ordering::Acquire) == handle.0)
            .ok_or_else(|| Self::refuse(handle))
    }

    /// The object, which stays usable even if another thread destroys the handle meanwhile.
    pub(crate) fn get(&self, handle: Handle) -> Result<Arc<T>> {
        let slot = self.live_slot(handle)?;
        let owner = slot.owner.lock();
        // Relaxed: it only changes under the lock.
        let is_live = slot.handle.load(Ordering::Relaxed) == handle.0;
        owner
            .clone()
            .filter(|_| is_live)
            .ok_or_else(|| Self::refuse(handle))
    }

    /// The object, with no lock taken and no count changed: launches use this.
    ///
    /// # Safety
    ///
    /// No thread destroys the handle while the result is in use.
    #[inline]
    pub(crate) unsafe fn borrow(&self, handle: Handle) -> Result<&T> {
        // Relaxed: `live_slot` acquired it.
        let object = self.live_slot(handle)?.object.load(Ordering::Relaxed);
        // SAFETY: the slot owns the object until the handle is destroyed.
        Ok(unsafe { &*object })
    }

    pub(crate) fn remove(&self, handle: Handle) -> Result<Arc<T>> {
        let slot = self.live_slot(handle)?;
        let mut owner = slot.owner.lock();
        // Relaxed: it only changes under the lock, and a free slot publishes nothing.
        let ended =
            (slot.handle).compare_exchange(handle.0, 0, Ordering::Relaxed, Ordering::Relaxed);
        let object = ended.ok().and_then(|_| owner.take());
        drop(owner);
        let object = object.ok_or_else(|| Self::refuse(handle))?;
        self.stock.lock().1.push(handle.0);
        Ok(object)
    }

    /// Destroys the handles of all objects that `is_doomed` picks.
    pub(crate) fn remove_where(&self, is_doomed: impl Fn(&T) -> bool) {
        let chunks = self.chunks.iter().filter_map(OnceLock::get);
        for slot in chunks.flat_map(|chunk| chunk.iter()) {
            // Relaxed: `get` and `remove` check it again, and either may lose a race for it.
            let handle = Handle(slot.handle.load(Ordering::Relaxed));
            if handle != Handle::NULL && self.get(handle).is_ok_and(|object| is_doomed(&object)) {
                let _ = self.remove(handle);
            }
        }
    }

    #[cold]
    #[inline(never)]
    fn refuse(Handle(handle): Handle) -> Failure {
        let kind = format!("{:?}", T::KIND).to_lowercase();
        match handle >> KIND_SHIFT {
            _ if handle == 0 => failure!(INVALID_HANDLE, "the {kind} is null"),
            tag if tag == T::KIND as u64 => {
                failure!(INVALID_HANDLE, "the {kind} {handle:#x} no longer exists")
            }
            _ => failure!(INVALID_HANDLE, "{handle:#x} is no {kind} handle"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Object for u32 {
        const KIND: Kind = Kind::Event;
    }

    #[test]
    fn a_handle_dies_with_its_object_even_when_the_slot_is_reused() {
        static TABLE: Table<u32> = Table::new();
        let get = |handle| TABLE.get(handle).ok().map(|object| *object);
        let first = TABLE.insert(1).ok().unwrap();
        assert_eq!(get(first), Some(1));
        assert!(TABLE.remove(first).is_ok());
        let second = TABLE.insert(2).ok().unwrap();
        assert_eq!(first.0 % CAPACITY, second.0 % CAPACITY);
        assert_eq!((get(first), get(second)), (None, Some(2)));
        assert!(TABLE.remove(first).is_err());
        assert_eq!(get(Handle(second.0 ^ 3 << KIND_SHIFT)), None);
        assert_eq!(get(Handle::NULL), None);
    }
}
