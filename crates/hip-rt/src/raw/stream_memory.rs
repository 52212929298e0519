//! Allocating and freeing in a stream's order.

use easy_ext::ext;

use super::runtime_memory::check_processor;
use crate::base::Result;
use crate::graph;
use crate::memory::Processor;
use crate::resource::MemoryPool;
use crate::stream::Stream;
use crate::submit::{Operation, submit};

/// Memory in a stream's order.
#[ext(StreamMemoryExt)]
impl Stream {
    /// Moves a range to `place` in this stream's order, if it can migrate. The call does not wait.
    #[doc(alias = "hipMemPrefetchAsync")]
    pub fn prefetch_raw(&self, address: u64, size: usize, place: Processor) -> Result<()> {
        // As in ROCm, a bad range is reported before a bad device.
        self.device().allocator().allocation_around(address, size)?;
        check_processor(self.device().runtime(), place)?;
        submit(self, Operation::Other, None, || {
            let Some(migration) = self.device().allocator().prefetch(address, size, place)? else {
                return Ok(());
            };
            let run = move |reached: Result<()>| drop(reached.map(|()| migration.run()));
            self.begin_work()?.run_on_host(Box::new(run))
        })
    }

    /// Allocates from `pool` for this stream's later work, as `hipMallocFromPoolAsync` does. The
    /// memory may be some that its earlier work still uses. It waits only if memory is short.
    #[doc(alias = "hipMallocFromPoolAsync")]
    pub fn allocate_raw(&self, pool: &MemoryPool, size: usize) -> Result<u64> {
        self.check_runtime(pool.device(), "pool")?;
        let capture = || graph::capture_allocation(self, pool, size);
        submit(self, Operation::Other, Some(&capture), || {
            self.check_takes_work()?;
            let (memory, owner) = (self.device().memory(), pool.device().memory());
            memory.allocate_in_order(&self.order, &owner, &pool.state, size)
        })
    }

    /// Frees memory after this stream's work so far, as `hipFreeAsync` does. Memory of no pool's is
    /// freed as by [`Runtime::free_later_raw`](crate::raw::RuntimeMemoryExt::free_later_raw).
    ///
    /// # Safety
    ///
    /// The caller owns the allocation, and the stream has waited for all other work that uses it.
    #[doc(alias = "hipFreeAsync")]
    pub unsafe fn free_raw(&self, address: u64) -> Result<()> {
        let capture = || graph::capture_free(self, address);
        submit(self, Operation::Other, Some(&capture), || {
            let (memory, queue) = (self.device().memory(), self.begin_work()?);
            // SAFETY: the caller owns the allocation, and the stream has waited for its other users.
            unsafe { memory.free_in_order(&self.order, &queue, address) }
        })
    }
}
