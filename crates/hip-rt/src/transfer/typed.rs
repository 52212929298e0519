//! Safe copies and fills of whole buffers.

use bytemuck::Pod;

use super::description::Direction;
use super::{Completion, Extent, Memcpy, Memset};
use crate::error::error;
use crate::{Array, DeviceBuffer, Global, Place, Result, Stream};

impl Stream {
    /// A new buffer on the stream's device that holds `values`. It waits for the copy.
    pub fn upload<T: Pod>(&self, values: &[T]) -> Result<DeviceBuffer<T>> {
        let buffer = self.device().allocate(values.len())?;
        self.write(&buffer, values)?;
        Ok(buffer)
    }

    /// The contents of `buffer` after the stream's earlier work.
    pub fn download<T: Pod>(&self, buffer: &DeviceBuffer<T>) -> Result<Vec<T>> {
        let mut values = Vec::new();
        values.try_reserve_exact(buffer.len()).map_err(|_| {
            error!(
                OutOfMemory,
                "the host has no room for {} elements",
                buffer.len()
            )
        })?;
        values.resize(buffer.len(), T::zeroed());
        self.read(buffer, &mut values)?;
        Ok(values)
    }

    /// Copies `values` over `buffer`, which has the same length. It waits for the copy.
    pub fn write<T: Pod>(&self, buffer: &DeviceBuffer<T>, values: &[T]) -> Result<()> {
        self.write_at(self.locate(buffer)?, values)
    }

    /// Copies `buffer` over `values`, which has the same length. It waits for the copy.
    pub fn read<T: Pod>(&self, buffer: &DeviceBuffer<T>, values: &mut [T]) -> Result<()> {
        self.read_at(self.locate(buffer)?, values)
    }

    /// Copies `values` over a module's variable, which has the same size. It waits for the copy.
    pub fn write_global<T: Pod>(&self, global: &Global, values: &[T]) -> Result<()> {
        self.write_at(self.locate_global(global)?, values)
    }

    /// Copies a module's variable over `values`, which has the same size. It waits for the copy.
    pub fn read_global<T: Pod>(&self, global: &Global, values: &mut [T]) -> Result<()> {
        self.read_at(self.locate_global(global)?, values)
    }

    /// Copies `source` over `target`, which has the same length. Either may be on any device. The
    /// host does not wait.
    pub fn copy<T: Pod>(&self, target: &DeviceBuffer<T>, source: &DeviceBuffer<T>) -> Result<()> {
        self.locate(target).and(self.locate(source))?;
        // SAFETY: both are device memory, of which the host has no view.
        unsafe { Memcpy::between(target, source)?.run(self) }
    }

    /// Sets every element of `buffer`, whose elements have 1, 2 or 4 bytes. The host does not wait.
    pub fn fill<T: Pod>(&self, buffer: &DeviceBuffer<T>, value: T) -> Result<()> {
        self.locate(buffer)?;
        // SAFETY: the target is device memory, of which the host has no view.
        unsafe { Memset::of(buffer, value).run(self) }
    }

    /// Sets every byte of `buffer` to zero. The host does not wait.
    pub fn clear<T: Pod>(&self, buffer: &DeviceBuffer<T>) -> Result<()> {
        let (address, size) = self.locate(buffer)?;
        // SAFETY: as in `fill`.
        unsafe { Memset::new(address, 0u8, Extent::linear(size)).run(self) }
    }

    /// Copies `values` over all of `array`, row after row. It waits for the copy.
    pub fn write_array<T: Pod>(&self, array: &Array, values: &[T]) -> Result<()> {
        let source = packed_like(array, values.as_ptr(), values.len())?;
        let copy = Memcpy::new(array, source, array.extent()).going(Direction::HostToDevice);
        // SAFETY: `values` is borrowed until the copy has ended.
        unsafe { self.memcpy_raw(&copy, Completion::Finished) }
    }

    /// Copies all of `array` over `values`, row after row. It waits for the copy.
    pub fn read_array<T: Pod>(&self, array: &Array, values: &mut [T]) -> Result<()> {
        let target = packed_like(array, values.as_mut_ptr(), values.len())?;
        let copy = Memcpy::new(target, array, array.extent()).going(Direction::DeviceToHost);
        // SAFETY: `values` is borrowed until the copy has ended, and any bytes are valid for it.
        unsafe { self.memcpy_raw(&copy, Completion::Finished) }
    }

    /// A buffer's address and size in bytes.
    fn locate<T>(&self, buffer: &DeviceBuffer<T>) -> Result<(u64, usize)> {
        self.check_runtime(buffer.device(), "buffer")?;
        Ok((buffer.address(), buffer.len() * size_of::<T>()))
    }

    fn locate_global(&self, global: &Global) -> Result<(u64, usize)> {
        self.check_runtime(global.module.device(), "variable")?;
        Ok((global.address(), global.size()))
    }

    fn write_at<T: Pod>(&self, target: (u64, usize), values: &[T]) -> Result<()> {
        let source = (
            values.as_ptr().expose_provenance() as u64,
            size_of_val(values),
        );
        let copy = Memcpy::whole(target, source, Direction::HostToDevice)?;
        // SAFETY: the target is device memory, and `values` is borrowed until the copy has ended.
        unsafe { self.memcpy_raw(&copy, Completion::Finished) }
    }

    fn read_at<T: Pod>(&self, source: (u64, usize), values: &mut [T]) -> Result<()> {
        let target = (
            values.as_mut_ptr().expose_provenance() as u64,
            size_of_val(values),
        );
        let copy = Memcpy::whole(target, source, Direction::DeviceToHost)?;
        // SAFETY: `values` is borrowed until the copy has ended, and any bytes are valid for it.
        unsafe { self.memcpy_raw(&copy, Completion::Finished) }
    }
}

/// A slice of the host's, as the rows of `array` with no gaps.
fn packed_like<T>(array: &Array, start: *const T, len: usize) -> Result<Place> {
    let (extent, size) = (array.extent(), len * size_of::<T>());
    if extent.bytes() != size {
        return Err(error!(
            InvalidValue,
            "the array has {} bytes, and the slice {size}",
            extent.bytes()
        ));
    }
    let address = start.expose_provenance() as u64;
    Ok(Place::pitched(address, extent.width, extent.rows))
}
