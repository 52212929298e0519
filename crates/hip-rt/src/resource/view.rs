//! Borrowed parts of a [`DeviceBuffer`].

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use bytemuck::Pod;

use super::buffer::DeviceBuffer;
use super::state::BufferState;
use super::uses::{Access, Mode, Span, Use, UseRef};
use crate::base::{Result, error};
use crate::device::Device;

/// Some of a buffer's elements, to read: the device's `&[T]`.
///
/// Kernels and copies take it wherever they take a `&DeviceBuffer`.
pub struct DeviceView<'a, T> {
    address: u64,
    len: usize,
    pub(crate) buffer: &'a Arc<BufferState>,
    is_ordered: bool,
    element: PhantomData<&'a [T]>,
}

/// Some of a buffer's elements, to write: the device's `&mut [T]`.
///
/// Its methods consume it, so that their results live as long as the buffer's borrow. Call
/// [`reborrow`](Self::reborrow) first to use it again.
pub struct DeviceViewMut<'a, T>(pub(crate) DeviceView<'a, T>, PhantomData<&'a mut [T]>);

impl<T> DeviceBuffer<T> {
    /// All of it, to read.
    pub fn view(&self) -> DeviceView<'_, T> {
        DeviceView {
            address: self.0.state.address,
            len: self.len(),
            buffer: &self.0.state,
            is_ordered: self.0.is_ordered,
            element: PhantomData,
        }
    }

    /// All of it, to write.
    pub fn view_mut(&mut self) -> DeviceViewMut<'_, T> {
        self.view().into_mut()
    }

    /// The elements in `range`, to read. A range that is not within it is an error.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<DeviceView<'_, T>> {
        self.view().slice(range)
    }

    /// The elements in `range`, to write. A range that is not within it is an error.
    pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> Result<DeviceViewMut<'_, T>> {
        self.view_mut().slice(range)
    }
}

impl<'a, T> DeviceView<'a, T> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The address of the first element, in kernels. [`DeviceBuffer::address`] says more.
    pub fn address(&self) -> u64 {
        self.buffer.expose();
        self.address
    }

    /// The device that holds it.
    pub fn device(&self) -> &'a Device {
        &self.buffer.device
    }

    /// The elements in `range`. A range that is not within it is an error.
    pub fn slice(self, range: impl RangeBounds<usize>) -> Result<Self> {
        // Wide, so that a bound of `usize::MAX` is refused and does not wrap.
        let start = match range.start_bound() {
            Bound::Included(&first) => first as u128,
            Bound::Excluded(&before) => before as u128 + 1,
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last as u128 + 1,
            Bound::Excluded(&end) => end as u128,
            Bound::Unbounded => self.len as u128,
        };
        if start > end || end > self.len as u128 {
            return Err(error!(
                InvalidValue,
                "the range {start}..{end} is not within the {} elements of the buffer or view",
                self.len
            ));
        }
        Ok(Self {
            address: self.address + (start as usize * size_of::<T>()) as u64,
            len: (end - start) as usize,
            ..self
        })
    }

    /// The elements before `middle`, and the rest.
    pub fn split_at(self, middle: usize) -> Result<(Self, Self)> {
        Ok((self.slice(..middle)?, self.slice(middle..)?))
    }

    /// The same bytes as elements of another type, whose size and alignment they must fit.
    pub fn cast<U: Pod>(self) -> Result<DeviceView<'a, U>>
    where
        T: Pod,
    {
        const { assert!(size_of::<U>() != 0, "no bytes divide into empty elements") };
        let (size, alignment) = (size_of::<U>(), align_of::<U>() as u64);
        if !self.size().is_multiple_of(size) || !self.address.is_multiple_of(alignment) {
            return Err(error!(
                InvalidValue,
                "{} bytes at {:#x} cannot be cast to {}, which needs a multiple of {size} bytes \
                 at a multiple of {alignment}; slice the view first",
                self.size(),
                self.address,
                std::any::type_name::<U>()
            ));
        }
        Ok(DeviceView {
            address: self.address,
            len: self.size() / size,
            buffer: self.buffer,
            is_ordered: self.is_ordered,
            element: PhantomData,
        })
    }

    /// The same elements as a target, for a buffer that threads share, or that is also the source.
    ///
    /// The result is [unordered](Self::unordered), so it can reach a kernel that is running. Add
    /// [`ordered`](DeviceViewMut::ordered) to make its work take turns with other streams'.
    ///
    /// This is safe because the host has no reference into device memory: a race only leaves unknown contents.
    pub fn assume_writable(self) -> DeviceViewMut<'a, T> {
        self.unordered().into_mut()
    }

    fn into_mut(self) -> DeviceViewMut<'a, T> {
        DeviceViewMut(self, PhantomData)
    }

    /// The same elements, but work on them neither waits for other streams nor is waited for.
    ///
    /// It is for kernels that run at the same time on purpose, and use atomics. Events still order them.
    #[must_use]
    pub fn unordered(mut self) -> Self {
        self.buffer.allow_unknown_uses();
        self.is_ordered = false;
        self
    }

    /// The same elements, and work on them is [ordered](crate::Stream) against other streams' ordered work.
    ///
    /// That is the default, but for [coherent memory](Device::allocate_in).
    #[must_use]
    pub fn ordered(mut self) -> Self {
        self.is_ordered = true;
        self
    }

    /// As [`address`](Self::address), for work that is given its [use](Self::used) too.
    #[inline]
    pub(crate) fn start(&self) -> u64 {
        self.address
    }

    #[inline]
    pub(crate) fn used(&self, mode: Mode) -> UseRef<'a> {
        let (buffer, start) = (self.buffer, self.address);
        let end = start + self.size() as u64;
        let span = match self.size() == buffer.size {
            true => Span::ALL,
            false => Span { start, end },
        };
        let mode = mode.unless_unordered(self.is_ordered);
        let access = Access { span, mode };
        Use { buffer, access }
    }

    /// Its bytes.
    pub(crate) fn size(&self) -> usize {
        self.len * size_of::<T>()
    }

    pub(crate) fn address_bytes(&self) -> &[u8] {
        bytemuck::bytes_of(&self.address)
    }
}

impl<'a, T> DeviceViewMut<'a, T> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.0.len
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The address of the first element, in kernels.
    pub fn address(&self) -> u64 {
        self.0.address()
    }

    /// The device that holds it.
    pub fn device(&self) -> &'a Device {
        self.0.device()
    }

    /// The same elements, to read.
    pub fn view(&self) -> DeviceView<'_, T> {
        self.0
    }

    /// The same elements for a shorter time, after which this view can be used again.
    pub fn reborrow(&mut self) -> DeviceViewMut<'_, T> {
        self.0.into_mut()
    }

    /// As [`DeviceView::slice`].
    pub fn slice(self, range: impl RangeBounds<usize>) -> Result<Self> {
        self.0.slice(range).map(DeviceView::into_mut)
    }

    /// As [`DeviceView::split_at`]. The halves can go to different streams or threads.
    pub fn split_at(self, middle: usize) -> Result<(Self, Self)> {
        let (front, back) = self.0.split_at(middle)?;
        Ok((front.into_mut(), back.into_mut()))
    }

    /// As [`DeviceView::cast`].
    pub fn cast<U: Pod>(self) -> Result<DeviceViewMut<'a, U>>
    where
        T: Pod,
    {
        self.0.cast().map(DeviceView::into_mut)
    }

    /// As [`DeviceView::unordered`].
    #[must_use]
    pub fn unordered(self) -> Self {
        self.0.unordered().into_mut()
    }

    /// As [`DeviceView::ordered`].
    #[must_use]
    pub fn ordered(self) -> Self {
        self.0.ordered().into_mut()
    }
}

impl<T> Clone for DeviceView<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for DeviceView<'_, T> {}

impl<'a, T> From<&'a DeviceBuffer<T>> for DeviceView<'a, T> {
    fn from(buffer: &'a DeviceBuffer<T>) -> Self {
        buffer.view()
    }
}

impl<'a, T> From<&DeviceView<'a, T>> for DeviceView<'a, T> {
    fn from(view: &DeviceView<'a, T>) -> Self {
        *view
    }
}

impl<'a, T> From<&'a DeviceViewMut<'_, T>> for DeviceView<'a, T> {
    fn from(view: &'a DeviceViewMut<'_, T>) -> Self {
        view.view()
    }
}

impl<'a, T> From<&'a mut DeviceBuffer<T>> for DeviceViewMut<'a, T> {
    fn from(buffer: &'a mut DeviceBuffer<T>) -> Self {
        buffer.view_mut()
    }
}

impl<'a, T> From<&'a mut DeviceViewMut<'_, T>> for DeviceViewMut<'a, T> {
    fn from(view: &'a mut DeviceViewMut<'_, T>) -> Self {
        view.reborrow()
    }
}

impl<T> fmt::Debug for DeviceView<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DeviceView({} at {:#x})", self.len, self.address)
    }
}

impl<T> fmt::Debug for DeviceViewMut<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DeviceViewMut({} at {:#x})", self.0.len, self.0.address)
    }
}
