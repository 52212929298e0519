//! Safe copies and fills of buffers and views.
//!
//! A call that waits for its copy, such as `read` or `write`, holds no lock meanwhile. It is therefore
//! ordered after earlier work on its buffer, but not against work that another thread submits at the same
//! time.

use bytemuck::Pod;

use crate::base::{Extent, Result, error};
use crate::graph;
use crate::module::Global;
use crate::raw::{DeviceMemoryExt, StreamExt};
use crate::resource::{
    Array, ArrayExt, BufferState, DeviceBuffer, DeviceView, DeviceViewMut, Mode, Owned, Use,
    UseRef, size_of_elements,
};
use crate::stream::Stream;
use crate::submit::{await_use, submit_ordered_copy, submit_ordered_fill};
use crate::transfer::{Completion, Direction, Memcpy, Memset, Place};

impl Stream {
    /// A new buffer on the stream's device that holds `values`. It waits for the copy.
    ///
    /// In a capture, the graph keeps a copy of `values`, and each replay writes that to the buffer.
    #[doc(alias = "hipMemcpy")]
    pub fn upload<T: Pod>(&self, values: &[T]) -> Result<DeviceBuffer<T>> {
        let mut buffer = self.allocate_to_set(values.len())?;
        if !self.is_capturing() {
            self.write(&mut buffer, values)?;
            return Ok(buffer);
        }
        let mut kept = self.device().allocate_pinned(values.len())?;
        kept.copy_from_slice(values);
        let target = buffer.view();
        let copy = Memcpy::whole(
            self.locate(target)?,
            span_of(&kept),
            Direction::HostToDevice,
        )?;
        let uses = [
            target.used(Mode::Write),
            Use::whole(&kept.0.state, Mode::Unordered),
        ];
        // SAFETY: the host never sees `kept` again.
        unsafe { submit_ordered_copy(self, &copy, uses) }?;
        Ok(buffer)
    }

    /// A new buffer on the stream's device, which holds `len` zeros for later work. In a capture, each
    /// replay clears it.
    pub fn zeros<T: Pod>(&self, len: usize) -> Result<DeviceBuffer<T>> {
        let mut buffer = self.allocate_to_set(len)?;
        self.clear(&mut buffer)?;
        Ok(buffer)
    }

    /// A buffer, all of which the stream's next work sets.
    fn allocate_to_set<T: Pod>(&self, len: usize) -> Result<DeviceBuffer<T>> {
        if !self.is_capturing() {
            return self.device().allocate(len);
        }
        let size = size_of_elements::<T>(len)?;
        let state = graph::capture_temporary(self, None, size, || {
            let address = self.device().allocate_raw(size)?;
            Ok(BufferState::of_allocation(self.device(), address, size))
        })?;
        Ok(DeviceBuffer(Owned::of(state, len)))
    }

    /// The contents of a buffer or view after the stream's earlier work.
    #[doc(alias = "hipMemcpy")]
    pub fn download<'a, T: Pod>(&self, source: impl Into<DeviceView<'a, T>>) -> Result<Vec<T>> {
        let (source, mut values) = (source.into(), Vec::new());
        values.try_reserve_exact(source.len()).map_err(|_| {
            error!(
                OutOfMemory,
                "the host has no room for {} elements",
                source.len()
            )
        })?;
        values.resize(source.len(), T::zeroed());
        self.read(source, &mut values)?;
        Ok(values)
    }

    /// Copies `values` over `target`, which has the same length. It waits for the copy.
    #[doc(alias = "hipMemcpyHtoD")]
    pub fn write<'a, T: Pod>(
        &self,
        target: impl Into<DeviceViewMut<'a, T>>,
        values: &[T],
    ) -> Result<()> {
        let target = target.into().0;
        await_use(self, target.used(Mode::Write))?;
        self.write_at(self.locate(target)?, values)
    }

    /// Copies `source` over `values`, which has the same length. It waits for the copy.
    ///
    /// For pinned memory, [`read_pinned`](Self::read_pinned) spares the host a copy of its own.
    #[doc(alias = "hipMemcpyDtoH")]
    pub fn read<'a, T: Pod>(
        &self,
        source: impl Into<DeviceView<'a, T>>,
        values: &mut [T],
    ) -> Result<()> {
        let source = source.into();
        await_use(self, source.used(Mode::Read))?;
        self.read_at(self.locate(source)?, values)
    }

    /// Copies `values` over a module's variable, which has the same size. It waits for the copy.
    #[doc(alias = "hipMemcpyToSymbol")]
    pub fn write_global<T: Pod>(&self, global: &Global, values: &[T]) -> Result<()> {
        self.write_at(self.locate_global(global)?, values)
    }

    /// Copies a module's variable over `values`, which has the same size. It waits for the copy.
    #[doc(alias = "hipMemcpyFromSymbol")]
    pub fn read_global<T: Pod>(&self, global: &Global, values: &mut [T]) -> Result<()> {
        self.read_at(self.locate_global(global)?, values)
    }

    /// Copies `source` over `target`, which has the same length. Either may be on any device. The
    /// host does not wait.
    #[doc(alias("hipMemcpyDtoDAsync", "hipMemcpyPeerAsync"))]
    pub fn copy<'a, 'b, T: Pod>(
        &self,
        target: impl Into<DeviceViewMut<'a, T>>,
        source: impl Into<DeviceView<'b, T>>,
    ) -> Result<()> {
        let (target, source) = (target.into().0, source.into());
        let uses = [target.used(Mode::Write), source.used(Mode::Read)];
        let (target, source) = (self.locate(target)?, self.locate(source)?);
        let copy = Memcpy::whole(target, source, Direction::DeviceToDevice)?;
        // SAFETY: the host has no reference into either.
        unsafe { submit_ordered_copy(self, &copy, uses) }
    }

    /// Sets every element of `target`. The host does not wait.
    #[doc(alias = "hipMemsetD32Async")]
    pub fn fill<'a, T: Pod>(
        &self,
        target: impl Into<DeviceViewMut<'a, T>>,
        value: T,
    ) -> Result<()> {
        let target = target.into().0;
        let ((address, size), usage) = (self.locate(target)?, target.used(Mode::Write));
        let bytes = bytemuck::bytes_of(&value);
        let repeats = |unit| bytes.chunks(unit).all(|part| part == &bytes[..unit]);
        let mut units = [4, 2, 1].into_iter();
        let unit = units.find(|&unit| bytes.len().is_multiple_of(unit));
        let unit = unit.unwrap_or(1);
        if size == 0 {
            return self.fill_with(usage, address, 0, &[0]);
        } else if repeats(unit) {
            return self.fill_with(usage, address, size, &bytes[..unit]);
        }
        // The device's fill repeats at most a word. So set one element, and double what is set.
        for (at, part) in std::iter::zip((address..).step_by(unit), bytes.chunks(unit)) {
            self.fill_with(usage, at, unit, part)?;
        }
        let mut done = bytes.len();
        while done < size {
            let more = done.min(size - done);
            let copy = Memcpy::linear(address + done as u64, address, more);
            // SAFETY: both ends lie in the view, into which the host has no reference.
            unsafe {
                submit_ordered_copy(self, &copy.going(Direction::DeviceToDevice), [usage; 2])
            }?;
            done += more;
        }
        Ok(())
    }

    /// Sets every byte of `target` to zero. The host does not wait.
    #[doc(alias = "hipMemsetAsync")]
    pub fn clear<'a, T: Pod>(&self, target: impl Into<DeviceViewMut<'a, T>>) -> Result<()> {
        let target = target.into().0;
        let (address, size) = self.locate(target)?;
        self.fill_with(target.used(Mode::Write), address, size, &[0])
    }

    /// Copies `values` over all of `array`, row after row. It waits for the copy.
    #[doc(alias = "hipMemcpy2DToArray")]
    pub fn write_array<T: Pod>(&self, array: &Array, values: &[T]) -> Result<()> {
        let source = packed_like(array, span_of(values))?;
        await_use(self, Use::whole(array.state(), Mode::Write))?;
        let copy = Memcpy::new(array, source, array.extent()).going(Direction::HostToDevice);
        // SAFETY: `values` is borrowed until the copy has ended.
        unsafe { self.memcpy_raw(&copy, Completion::Finished) }
    }

    /// Copies all of `array` over `values`, row after row. It waits for the copy.
    #[doc(alias = "hipMemcpy2DFromArray")]
    pub fn read_array<T: Pod>(&self, array: &Array, values: &mut [T]) -> Result<()> {
        await_use(self, Use::whole(array.state(), Mode::Read))?;
        self.read_into(bytemuck::cast_slice_mut(values), |host| {
            let copy = Memcpy::new(packed_like(array, host)?, array, array.extent());
            Ok(copy.going(Direction::DeviceToHost))
        })
    }

    /// A view's address and size in bytes.
    pub(super) fn locate<T>(&self, view: DeviceView<'_, T>) -> Result<(u64, usize)> {
        self.check_runtime(view.device(), "buffer")?;
        Ok((view.start(), view.size()))
    }

    fn locate_global(&self, global: &Global) -> Result<(u64, usize)> {
        self.check_runtime(global.module.device(), "variable")?;
        Ok((global.address(), global.size()))
    }

    /// Repeats 1, 2 or 4 bytes over a part of a view.
    fn fill_with(&self, view: UseRef<'_>, address: u64, size: usize, pattern: &[u8]) -> Result<()> {
        let mut word = [0; 4];
        word[..pattern.len()].copy_from_slice(pattern);
        let fill = Memset {
            element_size: pattern.len(),
            ..Memset::new(address, word, Extent::linear(size))
        };
        // SAFETY: the host has no reference into a view.
        unsafe { submit_ordered_fill(self, &fill, view) }
    }

    fn write_at<T: Pod>(&self, target: (u64, usize), values: &[T]) -> Result<()> {
        let copy = Memcpy::whole(target, span_of(values), Direction::HostToDevice)?;
        // SAFETY: the target is device memory, and `values` is borrowed until the copy has ended.
        unsafe { self.memcpy_raw(&copy, Completion::Finished) }
    }

    fn read_at<T: Pod>(&self, source: (u64, usize), values: &mut [T]) -> Result<()> {
        self.read_into(bytemuck::cast_slice_mut(values), |host| {
            Memcpy::whole(host, source, Direction::DeviceToHost)
        })
    }

    /// Runs the copy that `describe` makes for a target of this address and size.
    pub(super) fn read_into(
        &self,
        bytes: &mut [u8],
        describe: impl FnOnce((u64, usize)) -> Result<Memcpy>,
    ) -> Result<()> {
        let (address, size) = (bytes.as_mut_ptr().expose_provenance() as u64, bytes.len());
        if self.device().allocator().allocation_at(address)?.is_none() {
            // SAFETY: the device reaches pageable memory only during the call, even one that fails.
            return unsafe { self.memcpy_raw(&describe((address, size))?, Completion::Finished) };
        }
        // A fault, or a capture that another thread begins, can end the wait and not the copy. That
        // would write pinned memory after its borrow, so it writes a buffer that is freed behind it.
        let mut landing = self.device().allocate_pinned::<u8>(size)?;
        let copy = describe(span_of(&landing))?;
        if copy.extent.bytes() < size {
            // What lies between the rows stays.
            landing.copy_from_slice(bytes);
        }
        // SAFETY: the host reads `landing` only if the copy has ended.
        unsafe { self.memcpy_raw(&copy, Completion::Finished) }?;
        bytes.copy_from_slice(&landing);
        Ok(())
    }
}

/// A slice's address and size in bytes.
pub(super) fn span_of<T>(values: &[T]) -> (u64, usize) {
    let address = values.as_ptr().expose_provenance() as u64;
    (address, size_of_val(values))
}

/// Memory of the host's, as the rows of `array` with no gaps.
fn packed_like(array: &Array, (address, size): (u64, usize)) -> Result<Place> {
    let extent = array.extent();
    if extent.bytes() != size {
        return Err(error!(
            InvalidValue,
            "the array has {} bytes, and the slice {size}",
            extent.bytes()
        ));
    }
    Ok(Place::pitched(address, extent.width, extent.rows))
}
