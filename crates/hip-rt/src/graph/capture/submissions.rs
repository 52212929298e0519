//! The node that each kind of work becomes on a capturing stream.

use crate::{
    Action, Function, GraphAllocation, LaunchConfig, Memcpy, MemoryPool, Memset, Result, Stream,
    Work,
};

impl Stream {
    pub(in crate::graph) fn capture_work(&self, work: Work) -> Result<()> {
        self.with_capture(|state, member| state.add(member, work))
    }

    pub(crate) fn capture_launch(
        &self,
        function: &Function,
        config: LaunchConfig,
        arguments: Box<[u8]>,
    ) -> Result<()> {
        function.check_on(self.device(), &config, &arguments)?;
        self.capture_work(Action::Kernel(function.clone(), config, arguments.into()).into())
    }

    pub(crate) fn capture_copy(&self, copy: Memcpy) -> Result<()> {
        self.capture_work(copy.into())
    }

    pub(crate) fn capture_fill(&self, fill: Memset) -> Result<()> {
        self.capture_work(fill.into())
    }

    /// The memory is the graph's, but lies where the pool's does and has its access.
    pub(crate) fn capture_allocation(&self, pool: &MemoryPool, size: usize) -> Result<u64> {
        let home = pool.device();
        self.with_capture(|state, member| {
            let freed = &mut state.members[member].freed;
            let sizes = size..=size.saturating_mul(2);
            let fits = |old: &GraphAllocation| old.device() == home && sizes.contains(&old.room());
            let memory = match freed.iter().rposition(fits) {
                Some(index) => freed.swap_remove(index).reuse(size),
                None => GraphAllocation::new(home, size)?,
            };
            for guest in home.runtime().devices() {
                if pool.is_accessible_by(&guest) {
                    memory.share_with(&guest)?;
                }
            }
            state.add(member, Action::Allocate(memory.clone()).into())?;
            Ok(memory.address())
        })
    }

    pub(crate) fn capture_free(&self, address: u64) -> Result<()> {
        let memory = self.device().runtime().graph_allocation_at(address)?;
        self.with_capture(|state, member| {
            state.add(member, Action::Free(memory.clone()).into())?;
            state.members[member].freed.push(memory);
            Ok(())
        })
    }
}
