//! What a buffer shares with its views, and with the graphs and batches that use it.

use std::any::Any;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use crossbeam_utils::atomic::AtomicCell;

use super::history::History;
use super::lending::is_lent;
use crate::device::Device;

/// Frees the memory when dropped, for reuse after the work that can reach it.
pub(crate) struct BufferState {
    pub(crate) history: History,
    pub(crate) device: Device,
    pub(crate) address: u64,
    /// In bytes, with those that it can grow to.
    pub(crate) size: usize,
    pub(super) source: Source,
    pub(crate) handle: AtomicCell<Handle>,
    /// Whether the program was told the address.
    is_exposed: AtomicBool,
    /// Whether it may have had work that `history` does not know. Relaxed: it is read once the program has
    /// given the buffer up.
    has_unknown_uses: AtomicBool,
    /// Whether its memory is of a kind that running kernels share. Work on that is not ordered by default.
    pub(super) is_coherent: bool,
    /// The texels, if this holds a texture's descriptor.
    pub(crate) texels: OnceLock<Arc<BufferState>>,
}

pub(super) enum Source {
    /// A reset frees an allocation early, and its address may then be another's, with another id.
    Allocation { id: Option<u32> },
    /// Relaxed: only an exclusive borrow of the buffer changes it.
    Reservation { mapped: AtomicUsize },
}

/// What became of the program's own value for the buffer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Handle {
    Held,
    Dropped,
    /// It was given to [`Stream::free`](crate::Stream::free).
    Freed,
    /// The memory has another owner.
    GivenUp,
}

impl BufferState {
    pub(super) fn new(
        device: &Device,
        address: u64,
        size: usize,
        source: Source,
        is_coherent: bool,
    ) -> Arc<Self> {
        Arc::new(Self {
            history: History::default(),
            device: device.clone(),
            address,
            size,
            source,
            handle: AtomicCell::new(Handle::Held),
            is_exposed: AtomicBool::new(false),
            has_unknown_uses: AtomicBool::new(is_coherent),
            is_coherent,
            texels: OnceLock::new(),
        })
    }

    /// Takes over the allocation at `address`.
    pub(crate) fn of_allocation(device: &Device, address: u64, size: usize) -> Arc<Self> {
        let found = device.allocator().allocation_at(address).ok().flatten();
        let (id, is_coherent) = found.map_or((None, false), |it| (Some(it.id), it.is_coherent));
        Self::new(
            device,
            address,
            size,
            Source::Allocation { id },
            is_coherent,
        )
    }

    /// Whether it has an allocation that no reset has freed.
    pub(crate) fn is_allocated(&self) -> bool {
        matches!(self.source, Source::Allocation { id } if id == id_at(&self.device, self.address))
    }

    /// Lets a graph find it by its address, which the program may now pass as a plain number.
    #[inline]
    pub(super) fn expose(self: &Arc<Self>) {
        let runtime = &self.device.runtime.0;
        if !self.is_exposed() && !runtime.context.is_forked() {
            let this = Arc::downgrade(self);
            runtime.exposed.insert(self.address, self.size, this);
            self.is_exposed.store(true, Ordering::Release);
        }
        if self.has_only_known_uses() && !is_lent(Arc::as_ptr(self).addr()) {
            self.allow_unknown_uses();
        }
    }

    /// Whether all work on it was given the buffer itself, an ordered view, or an address within `using`.
    #[inline]
    pub(crate) fn has_only_known_uses(&self) -> bool {
        !self.has_unknown_uses.load(Ordering::Relaxed)
    }

    #[inline]
    pub(crate) fn allow_unknown_uses(&self) {
        self.has_unknown_uses.store(true, Ordering::Relaxed);
    }

    fn is_exposed(&self) -> bool {
        // Acquire: pairs with the store in `expose`, so that the list has it.
        self.is_exposed.load(Ordering::Acquire)
    }

    /// The exposed buffers of `device`'s runtime that any of `addresses` lies in.
    pub(crate) fn exposed_at(
        device: &Device,
        addresses: impl Iterator<Item = u64>,
    ) -> impl Iterator<Item = Arc<Self>> {
        let runtime = &device.runtime.0;
        let found = (!runtime.context.is_forked()).then(|| runtime.exposed.find(addresses));
        (found.into_iter().flatten()).filter_map(|it| it.downcast().ok())
    }
}

fn id_at(device: &Device, address: u64) -> Option<u32> {
    Some(device.allocator().allocation_at(address).ok()??.id)
}

impl Drop for BufferState {
    fn drop(&mut self) {
        let runtime = &self.device.runtime.0;
        if runtime.context.is_forked() {
            return;
        }
        if self.is_exposed() {
            runtime.exposed.remove(self.address, self as &dyn Any);
        }
        match self.source {
            _ if self.handle.load() == Handle::GivenUp => {}
            Source::Reservation { .. } => runtime.allocator.abandon_reservation(self.address),
            Source::Allocation { .. } if self.is_allocated() => {
                runtime.allocator.release(self.address);
            }
            Source::Allocation { .. } => {}
        }
    }
}
