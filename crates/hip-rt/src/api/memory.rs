//! Buffers that are allocated and freed in a stream's order.

use std::sync::Arc;

use bytemuck::Pod;

use crate::base::Result;
use crate::graph;
use crate::queue::StreamKind;
use crate::raw::StreamMemoryExt;
use crate::resource::size_of_elements;
use crate::resource::{BufferState, DeviceBuffer, Handle, MemoryPool, Mode, Owned, Use};
use crate::stream::{Stream, inherit};
use crate::submit::await_use;

impl Stream {
    /// Allocates `len` elements from the device's [current pool](crate::Device::current_pool), for the
    /// stream's later work. They hold leftovers until they are written.
    ///
    /// It can have memory that [`free`](Self::free) gave back, before the work on that has finished. Another
    /// stream that uses the buffer waits for that work, even through an unordered view.
    ///
    /// ```
    /// # let device = hip_rt::Runtime::with_driver(kfd_sim::SoftwareGpu::from_env()?)?.device(0)?;
    /// let stream = device.default_stream();
    /// let mut total = stream.zeros::<u32>(256)?;
    /// for step in 1..=3 {
    ///     let mut scratch = stream.allocate::<u32>(256)?;
    ///     stream.fill(&mut scratch, step)?;
    ///     stream.copy(&mut total, &scratch)?;
    ///     stream.free(scratch)?;
    /// }
    /// assert_eq!(stream.download(&total)?, [3; 256]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "hipMallocAsync")]
    pub fn allocate<T: Pod>(&self, len: usize) -> Result<DeviceBuffer<T>> {
        self.allocate_from(&self.device().current_pool(), len)
    }

    /// As [`allocate`](Self::allocate), from another pool.
    ///
    /// In a capture it allocates at once, and the graph keeps the memory. If that is memory which the same
    /// capture has freed, each replay starts with leftovers in it.
    #[doc(alias = "hipMallocFromPoolAsync")]
    pub fn allocate_from<T: Pod>(&self, pool: &MemoryPool, len: usize) -> Result<DeviceBuffer<T>> {
        let size = size_of_elements::<T>(len)?;
        let state = match self.is_capturing() {
            true => graph::capture_temporary(self, Some(pool), size, || {
                let live = self.device().create_stream(StreamKind::NonBlocking);
                allocate_in_order(&live, pool, size)
            }),
            false => allocate_in_order(self, pool, size),
        };
        Ok(DeviceBuffer(Owned::of(state?, len)))
    }

    /// Gives a buffer back to its pool, for this stream's later allocations. The stream first waits for
    /// other streams' work on it, and the host does not wait.
    ///
    /// Dropping a buffer is safe too, but its memory is then reused only once the work in flight has
    /// finished. That is also what becomes of a buffer of no pool, of one that a graph or batch still
    /// holds, and of one that unknown work may have: by an [unordered](crate::DeviceView::unordered) view, or
    /// by an [address](DeviceBuffer::address) that was asked for outside [`using`](Self::using).
    #[doc(alias = "hipFreeAsync")]
    pub fn free<T>(&self, buffer: DeviceBuffer<T>) -> Result<()> {
        let state = &buffer.0.state;
        self.check_runtime(&state.device, "buffer")?;
        state.handle.store(Handle::Freed);
        let is_pooled = self.device().allocator().pool_at(state.address)?.is_some();
        if is_pooled
            && state.is_allocated()
            && Arc::strong_count(state) == 1
            && state.has_only_known_uses()
            && !self.is_capturing()
        {
            await_use(self, Use::whole(state, Mode::Write))?;
            // SAFETY: nothing else holds the memory, and the stream has waited for all work on it.
            unsafe { self.free_raw(state.address) }?;
            state.handle.store(Handle::GivenUp);
        }
        Ok(())
    }
}

fn allocate_in_order(stream: &Stream, pool: &MemoryPool, size: usize) -> Result<Arc<BufferState>> {
    let state = BufferState::of_allocation(pool.device(), stream.allocate_raw(pool, size)?, size);
    inherit(stream, &state)?;
    Ok(state)
}
