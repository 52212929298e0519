//! The handles that C gets for streams, events, modules and functions.
//!
//! A handle is a number and not an address, so a stale or foreign one is an error and no crash. It
//! holds a slot's index and a generation, which rises each time the slot is reused. A reader finds the
//! slot without a lock, and compares the whole handle. Slots are never freed, so only the object needs
//! protection: [`Table::get`] counts a reference, and [`Table::borrow`] relies on HIP's rule that nothing
//! is destroyed during a call on it. Epochs would lift that rule, but cost each launch a fence.
//!
//! Launches, copies, fills and `hipEventRecord` borrow. Every other call counts a reference, and so either
//! finishes or reports a stale handle if another thread destroys the object. Memory, arrays, mipmaps,
//! textures and surfaces are not in a table. Their handles are addresses, so a stale one can come to name a
//! newer object.

use std::marker::PhantomData;
use std::sync::Arc;

use super::sync::{AtomicPtr, AtomicU64, Mutex, Ordering};
use crate::failure::{Failure, Result, failure};

const CHUNK_SIZE: usize = if cfg!(loom) { 2 } else { 1024 };
const CHUNKS: usize = if cfg!(loom) { 2 } else { 4096 };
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
pub(crate) enum Kind {
    Stream = 1,
    Event,
    Module,
    Function,
    Context,
    Pool,
    Allocation,
    Graph,
    Node,
    Executable,
    UserObject,
    Import,
    #[cfg(not(loom))]
    LentStream,
    Description,
    ExecutionContext,
    Link,
}

struct Slot<T> {
    /// The live handle, or zero.
    handle: AtomicU64,
    /// The same object as in `owner`, for readers that take no lock.
    object: AtomicPtr<T>,
    owner: Mutex<Option<Arc<T>>>,
}

/// An empty table is all zeros, and so takes no room in the library's file.
pub(crate) struct Table<T> {
    /// Each is null until its first slot is needed, and is never freed.
    chunks: [AtomicPtr<[Slot<T>; CHUNK_SIZE]>; CHUNKS],
    free_list: Mutex<Option<Box<FreeList>>>,
    objects: PhantomData<Arc<T>>,
}

#[derive(Default)]
struct FreeList {
    /// How many slots were ever used.
    used: u64,
    /// The last handle of each slot that is free again.
    freed: Vec<u64>,
}

impl<T: Object> Table<T> {
    #[cfg(not(loom))]
    pub(crate) const fn new() -> Self {
        Self {
            chunks: [const { AtomicPtr::new(std::ptr::null_mut()) }; CHUNKS],
            free_list: Mutex::new(None),
            objects: PhantomData,
        }
    }

    #[cfg(loom)]
    pub(crate) fn new() -> Self {
        Self {
            chunks: Default::default(),
            free_list: Mutex::new(None),
            objects: PhantomData,
        }
    }

    #[inline]
    fn chunk(&self, number: usize) -> Option<&[Slot<T>; CHUNK_SIZE]> {
        // Acquire: pairs with the store in `next_serial`.
        let chunk = self.chunks[number].load(Ordering::Acquire);
        // SAFETY: the pointer is null, or leads to a chunk that is never freed.
        unsafe { chunk.as_ref() }
    }

    /// A generation and the index of a free slot, whose chunk exists.
    fn next_serial(&self) -> Result<u64> {
        let mut free_list = self.free_list.lock();
        let FreeList { used, freed } = &mut **free_list.get_or_insert_default();
        if let Some(last) = freed.pop() {
            return Ok(last + CAPACITY);
        }
        let (index, kind) = (*used as usize, T::KIND);
        let place = (self.chunks.get(index / CHUNK_SIZE))
            .ok_or_else(|| failure!(OUT_OF_MEMORY, "all {CAPACITY} {kind:?} handles are in use"))?;
        if index.is_multiple_of(CHUNK_SIZE) {
            let chunk = Box::new(std::array::from_fn(|_| Slot {
                handle: AtomicU64::new(0),
                object: AtomicPtr::default(),
                owner: Mutex::new(None),
            }));
            // Release: pairs with the load in `chunk`.
            place.store(Box::into_raw(chunk), Ordering::Release);
        }
        *used += 1;
        Ok(index as u64)
    }

    pub(crate) fn insert(&self, object: T) -> Result<Handle> {
        let handle = ((T::KIND as u64) << KIND_SHIFT) | (self.next_serial()? % (1 << KIND_SHIFT));
        let index = (handle % CAPACITY) as usize;
        let chunk = self
            .chunk(index / CHUNK_SIZE)
            .expect("a serial has its chunk");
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
        let chunk = self.chunk(index / CHUNK_SIZE);
        let slot = chunk.map(|chunk| &chunk[index % CHUNK_SIZE]);
        // Acquire: pairs with the store in `insert`.
        slot.filter(|slot| handle.0 != 0 && slot.handle.load(Ordering::Acquire) == handle.0)
            .ok_or_else(|| Self::refuse(handle))
    }

    /// The object, which stays usable even if another thread destroys the handle meanwhile.
    pub(crate) fn get(&self, handle: Handle) -> Result<Arc<T>> {
        let slot = self.live_slot(handle)?;
        let owner = slot.owner.lock();
        // Relaxed: the handle only changes under the lock.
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
        // Relaxed: the pointer was stored before the handle, which `live_slot` acquired.
        let object = self.live_slot(handle)?.object.load(Ordering::Relaxed);
        // SAFETY: the slot owns the object until the handle is destroyed.
        Ok(unsafe { &*object })
    }

    pub(crate) fn remove(&self, handle: Handle) -> Result<Arc<T>> {
        let slot = self.live_slot(handle)?;
        let mut owner = slot.owner.lock();
        // Relaxed: the handle only changes under the lock, and a free slot publishes nothing.
        let ended =
            (slot.handle).compare_exchange(handle.0, 0, Ordering::Relaxed, Ordering::Relaxed);
        let object = ended.ok().and_then(|_| owner.take());
        drop(owner);
        let object = object.ok_or_else(|| Self::refuse(handle))?;
        self.free_list
            .lock()
            .get_or_insert_default()
            .freed
            .push(handle.0);
        Ok(object)
    }

    /// Destroys the handles of all objects that `is_chosen` picks.
    pub(crate) fn remove_where(&self, is_chosen: impl Fn(&T) -> bool) {
        let chunks = (0..CHUNKS).map_while(|number| self.chunk(number));
        for slot in chunks.flat_map(|chunk| chunk.iter()) {
            // Relaxed: `get` and `remove` check it again, and either may lose a race for it.
            let handle = Handle(slot.handle.load(Ordering::Relaxed));
            if handle != Handle::NULL && self.get(handle).is_ok_and(|object| is_chosen(&object)) {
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

#[cfg(all(test, not(loom)))]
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
