//! Safe copies and fills of whole buffers.

use bytemuck::Pod;

use super::{Completion, Extent, Pitched};
use crate::error::error;
use crate::{DeviceBuffer, Global, Result, Stream};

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

    /// Copies `source` over `target`, which has the same length. The host does not wait, unless a
    /// buffer is on another device than the stream.
    pub fn copy<T: Pod>(&self, target: &DeviceBuffer<T>, source: &DeviceBuffer<T>) -> Result<()> {
        // SAFETY: both are device memory, of which the host has no view.
        unsafe {
            self.copy_whole(
                self.locate(target)?,
                self.locate(source)?,
                Completion::InStream,
            )
        }
    }

    /// Sets every element of `buffer`, whose elements have 1, 2 or 4 bytes. The host does not wait.
    pub fn fill<T: Pod>(&self, buffer: &DeviceBuffer<T>, value: T) -> Result<()> {
        const { assert!(matches!(size_of::<T>(), 1 | 2 | 4)) };
        let element = bytemuck::bytes_of(&value);
        let pattern = std::array::from_fn(|byte| element[byte % element.len()]);
        self.fill_whole(self.locate(buffer)?, pattern)
    }

    /// Sets every byte of `buffer` to zero. The host does not wait.
    pub fn clear<T: Pod>(&self, buffer: &DeviceBuffer<T>) -> Result<()> {
        self.fill_whole(self.locate(buffer)?, [0; 4])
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
        // SAFETY: the target is device memory, and `values` is borrowed until the copy has ended.
        unsafe { self.copy_whole(target, source, Completion::Finished) }
    }

    fn read_at<T: Pod>(&self, source: (u64, usize), values: &mut [T]) -> Result<()> {
        let target = (
            values.as_mut_ptr().expose_provenance() as u64,
            size_of_val(values),
        );
        // SAFETY: `values` is borrowed until the copy has ended, and any bytes are valid for it.
        unsafe { self.copy_whole(target, source, Completion::Finished) }
    }

    /// # Safety
    ///
    /// As for [`copy_raw`](Self::copy_raw).
    unsafe fn copy_whole(
        &self,
        (target, room): (u64, usize),
        (source, size): (u64, usize),
        completion: Completion,
    ) -> Result<()> {
        if room != size {
            return Err(error!(
                InvalidValue,
                "cannot copy {size} bytes over {room}: the sizes differ"
            ));
        }
        let (target, source) = (Pitched::linear(target), Pitched::linear(source));
        // SAFETY: the caller's terms are the same.
        unsafe { self.copy_raw(target, source, Extent::linear(size), completion) }
    }

    fn fill_whole(&self, (address, size): (u64, usize), pattern: [u8; 4]) -> Result<()> {
        let (target, extent) = (Pitched::linear(address), Extent::linear(size));
        // SAFETY: the target is device memory, of which the host has no view.
        unsafe { self.fill_raw(target, pattern, extent, Completion::InStream) }
    }
}
