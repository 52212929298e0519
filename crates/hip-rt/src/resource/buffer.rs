//! Typed, owned memory.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use bytemuck::Pod;

use super::array::TEXTURE_ALIGNMENT;
use super::growth::reserve_buffer;
use super::pool::MemoryPool;
use super::state::{BufferState, Handle};
use super::uses::{Mode, Use, UseRef};
use crate::base::{Result, error};
use crate::device::Device;
use crate::memory::{ALIGNMENT, MemoryKind, Placement, PoolSettings};

/// The program's own value for a buffer.
pub(crate) struct Owned<T> {
    /// The same as the state's, for launches.
    address: u64,
    pub(super) len: usize,
    pub(super) is_ordered: bool,
    pub(crate) state: Arc<BufferState>,
    element: PhantomData<T>,
}

/// The bytes to allocate for `len` elements.
pub(crate) fn size_of_elements<T>(len: usize) -> Result<usize> {
    const { assert!(align_of::<T>() as u64 <= ALIGNMENT) };
    let element = size_of::<T>();
    let size = len.checked_mul(element).ok_or_else(|| {
        error!(
            OutOfMemory,
            "{len} elements of {element} bytes overflow the address space"
        )
    })?;
    // The checking mode aligns an allocation only as much as its size.
    Ok(size.max(align_of::<T>()))
}

impl<T> Owned<T> {
    fn new(device: &Device, len: usize, allocate: impl Fn(usize) -> Result<u64>) -> Result<Self> {
        let size = size_of_elements::<T>(len)?;
        let state = BufferState::of_allocation(device, allocate(size)?, size);
        Ok(Self::of(state, len))
    }

    /// `state` has room for `len` elements.
    pub(crate) fn of(state: Arc<BufferState>, len: usize) -> Self {
        Self {
            address: state.address,
            len,
            is_ordered: !state.is_coherent,
            state,
            element: PhantomData,
        }
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if self.state.handle.load() == Handle::Held {
            self.state.handle.store(Handle::Dropped);
        }
    }
}

/// An array in a device's memory, which the host reaches through a [`Stream`](crate::Stream)'s copies. Its parts
/// are [`DeviceView`](crate::DeviceView)s and [`DeviceViewMut`](crate::DeviceViewMut)s.
///
/// It may be dropped while kernels use it: the memory is kept until those that were launched since
/// its allocation have finished, and for as long as a graph or batch has it.
pub struct DeviceBuffer<T>(pub(crate) Owned<T>);

/// An array in pinned host memory, which kernels of every device can use in place. The host uses
/// it as a slice, and [`Stream::write_pinned`](crate::Stream::write_pinned) and [`Stream::read_pinned`](crate::Stream::read_pinned) copy it while the host goes on.
///
/// It may be dropped while kernels use it, as a [`DeviceBuffer`] may.
pub struct PinnedBuffer<T>(pub(crate) Owned<T>);

impl Device {
    /// Allocates `len` elements, which hold leftovers until they are written.
    #[doc(alias = "hipMalloc")]
    pub fn allocate<T: Pod>(&self, len: usize) -> Result<DeviceBuffer<T>> {
        Owned::new(self, len, |size| {
            self.memory().allocate(Placement::Device, size, 0)
        })
        .map(DeviceBuffer)
    }

    /// As [`allocate`](Self::allocate), in another kind of memory.
    ///
    /// Memory that stays coherent while kernels run is there to be shared with them. So streams are not ordered
    /// by it, unless their work takes an [ordered](crate::DeviceView::ordered) view.
    #[doc(alias("hipExtMallocWithFlags", "hipMallocManaged"))]
    pub fn allocate_in<T: Pod>(&self, placement: Placement, len: usize) -> Result<DeviceBuffer<T>> {
        Owned::new(self, len, |size| self.memory().allocate(placement, size, 0)).map(DeviceBuffer)
    }

    /// Allocates `len` zeros in pinned host memory.
    #[doc(alias = "hipHostMalloc")]
    pub fn allocate_pinned<T: Pod>(&self, len: usize) -> Result<PinnedBuffer<T>> {
        let owned = Owned::new(self, len, |size| {
            self.memory().allocate(Placement::Pinned, size, 0)
        })?;
        // Its slice tells its address.
        owned.state.expose();
        Ok(PinnedBuffer(owned))
    }

    /// As [`allocate`](Self::allocate), for `rows` rows of `width` elements that are each aligned for a
    /// texture. It also returns the pitch: the elements from one row to the next.
    /// [`CopyShape`](crate::CopyShape) has an example.
    #[doc(alias("hipMallocPitch", "hipMalloc3D"))]
    pub fn allocate_pitched<T: Pod>(
        &self,
        width: usize,
        rows: usize,
    ) -> Result<(DeviceBuffer<T>, usize)> {
        let step = TEXTURE_ALIGNMENT >> (size_of::<T>() | TEXTURE_ALIGNMENT).trailing_zeros();
        let pitch = width.checked_next_multiple_of(step).unwrap_or(usize::MAX);
        Ok((self.allocate(pitch.saturating_mul(rows))?, pitch))
    }

    /// An empty buffer that can [`grow`](DeviceBuffer::grow) in place to `capacity` elements. It takes only
    /// addresses, so `capacity` may be far more than the device's memory. It needs Linux 6.8 or later.
    ///
    /// ```
    /// # let device = hip_rt::Runtime::with_driver(kfd_sim::SoftwareGpu::from_env()?)?.device(0)?;
    /// # let stream = device.default_stream();
    /// let mut cache = device.reserve::<f32>(1 << 30)?;
    /// for token in [1.0, 2.0, 3.0] {
    ///     let end = cache.len();
    ///     cache.grow(end + 2)?;
    ///     stream.fill(cache.slice_mut(end..)?, token)?;
    /// }
    /// assert_eq!(stream.download(&cache)?, [1.0, 1.0, 2.0, 2.0, 3.0, 3.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "hipMemAddressReserve")]
    pub fn reserve<T: Pod>(&self, capacity: usize) -> Result<DeviceBuffer<T>> {
        reserve_buffer(self, capacity)
    }

    /// A new, empty pool.
    #[doc(alias = "hipMemPoolCreate")]
    pub fn create_pool(&self, settings: PoolSettings) -> MemoryPool {
        MemoryPool::of(self, self.memory().create_pool(settings))
    }

    /// The pool that it starts with.
    #[doc(alias = "hipDeviceGetDefaultMemPool")]
    pub fn default_pool(&self) -> MemoryPool {
        MemoryPool::of(self, self.memory().default_pool())
    }

    /// The pool for allocations that name none.
    #[doc(alias = "hipDeviceGetMemPool")]
    pub fn current_pool(&self) -> MemoryPool {
        MemoryPool::of(self, self.memory().current_pool())
    }
}

impl<T> DeviceBuffer<T> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.0.len
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.0.len == 0
    }

    /// The address of the first element, in kernels.
    ///
    /// A graph whose kernel is given it, alone or in a struct, keeps the buffer alive. But streams are not
    /// ordered by a plain number: [`Stream::using`](crate::Stream::using) does that.
    ///
    /// Ask for it within `using` where you can. Any work may have an address from elsewhere, so
    /// [`Stream::free`](crate::Stream::free) and captures then no longer reuse the memory early.
    pub fn address(&self) -> u64 {
        self.0.state.expose();
        self.0.address
    }

    /// The device that holds it.
    pub fn device(&self) -> &Device {
        &self.0.state.device
    }

    /// Gives the memory up. It lives until [`from_raw`](Self::from_raw) takes it again, or C's
    /// `hipFree`.
    pub fn into_raw(self) -> u64 {
        self.0.state.handle.store(Handle::GivenUp);
        self.0.address
    }

    #[inline(always)]
    pub(crate) fn used(&self, mode: Mode) -> UseRef<'_> {
        Use::whole(&self.0.state, mode.unless_unordered(self.0.is_ordered))
    }

    pub(crate) fn address_bytes(&self) -> &[u8] {
        bytemuck::bytes_of(&self.0.address)
    }
}

impl<T: Pod> DeviceBuffer<T> {
    /// Takes over the allocation of `device`'s that starts at `address` and holds `len` elements.
    ///
    /// # Safety
    ///
    /// The caller owns the allocation, and does not free it.
    pub unsafe fn from_raw(device: &Device, address: u64, len: usize) -> Result<Self> {
        let owner = device.ordinal();
        let take = |size: usize| {
            let found = device.allocator().allocation_at(address)?;
            let is_fit = found.is_some_and(|it| {
                (it.kind, it.address, it.device) == (MemoryKind::Device, address, owner)
                    && size as u64 <= it.size
                    && device.allocator().can_free(address)
            });
            is_fit.then_some(address).ok_or_else(|| {
                error!(
                    InvalidValue,
                    "{address:#x} starts no allocation of device {owner} with {size} bytes"
                )
            })
        };
        Owned::new(device, len, take).map(Self)
    }
}

impl<T> PinnedBuffer<T> {
    fn start(&self) -> *mut T {
        std::ptr::with_exposed_provenance_mut(self.0.address as usize)
    }

    pub(crate) fn address_bytes(&self) -> &[u8] {
        bytemuck::bytes_of(&self.0.address)
    }
}

impl<T: Pod> Deref for PinnedBuffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the buffer owns `len` aligned elements, for which any bytes are valid. Whoever
        // launches a kernel on it promises not to look meanwhile.
        unsafe { std::slice::from_raw_parts(self.start(), self.0.len) }
    }
}

impl<T: Pod> DerefMut for PinnedBuffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`, and the borrow is exclusive.
        unsafe { std::slice::from_raw_parts_mut(self.start(), self.0.len) }
    }
}

impl<T> fmt::Debug for DeviceBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DeviceBuffer({} at {:#x})", self.0.len, self.0.address)
    }
}

impl<T> fmt::Debug for PinnedBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PinnedBuffer({} at {:#x})", self.0.len, self.0.address)
    }
}
