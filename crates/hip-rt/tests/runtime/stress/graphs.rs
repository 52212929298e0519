//! Steps that capture, build, change and replay graphs.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use hip_rt::StreamKind::NonBlocking;
use hip_rt::raw::prelude::*;
use hip_rt::raw::{Action, Memcpy};
use hip_rt::{Event, Executable, Graph, LaunchConfig, Result, Work};

use super::Worker;
use crate::launch;

impl Worker {
    fn replay(&self, executable: &Executable) -> Result<()> {
        // SAFETY: the memory that a graph names is dropped only after its replay was submitted.
        unsafe { self.stream.replay(executable) }
    }

    fn folding(&self, value: u32) -> Result<Work> {
        let (fold, one) = (self.kernel("fold")?, LaunchConfig::new(1, 1));
        Work::kernel(&fold, one, &[&self.state(), &value])
    }

    /// The graph of what `work` does with a stream that no other thread has.
    fn captured(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<Graph> {
        let own = Arc::new(self.device().create_stream(NonBlocking));
        let live = std::mem::replace(&mut self.stream, own.clone());
        let graph = own.capture(|| work(self));
        self.stream = live;
        graph
    }

    /// A fill on a side stream joins two kernels.
    pub(super) fn capture(&mut self) -> Result<()> {
        let (side, event) = (self.device().create_stream(NonBlocking), Event::new());
        let (mut buffer, value) = (self.device().allocate(9)?, self.random.u32(..));
        let graph = self.captured(|this| {
            this.stream.record(&event)?;
            side.wait_for(&event)?;
            side.fill(&mut buffer, value)?;
            side.record(&event)?;
            this.launch_with_scratch()?;
            this.stream.wait_for(&event)?;
            this.fold_words(buffer.address(), &[value; 9])
        })?;
        self.replay(&graph.instantiate()?)
    }

    /// Each change comes while the replay before it is in flight.
    pub(super) fn update_graph(&mut self) -> Result<()> {
        let (calls, mut seen) = (Arc::new(AtomicU32::new(0)), [0u32]);
        let target = seen.as_mut_ptr().expose_provenance() as u64;
        let needs_host = self.random.bool();
        let chain = |this: &Self, value| -> Result<_> {
            let (graph, calls) = (Graph::new(&this.device()), calls.clone());
            let first = graph.add(this.folding(value)?, &[])?;
            if needs_host {
                // Relaxed: the copy waits for it.
                let call = Action::Host(Arc::new(move || _ = calls.fetch_add(1, Relaxed)));
                let call = graph.add(call, &[first])?;
                graph.add(Memcpy::linear(target, &this.state, 4), &[call])?;
            }
            Ok((graph, first))
        };
        let values = [(); 3].map(|()| self.next_value());
        let (graph, first) = chain(self, values[0])?;
        let executable = graph.instantiate()?;
        self.replay(&executable)?;
        executable.set_work(first, self.folding(values[1])?)?;
        self.replay(&executable)?;
        executable.update(&chain(self, values[2])?.0)?.unwrap();
        self.replay(&executable)?;
        executable.set_enabled(first, false)?;
        self.replay(&executable)?;
        if needs_host {
            assert_eq!(self.stream.download(self.state())?, seen);
            assert_eq!(calls.load(Relaxed), 4);
        }
        Ok(())
    }

    pub(super) fn allocate_in_graph(&mut self) -> Result<()> {
        let pool = self.device().default_pool();
        let graph = self.captured(|this| {
            let address = this.stream.allocate_raw(&pool, 400)?;
            this.write_and_fold(address, 100)?;
            // SAFETY: only this stream used it.
            unsafe { this.stream.free_raw(address) }
        })?;
        self.replay(&graph.instantiate()?)
    }

    /// Replays of one executable take turns, whichever threads and streams they come from.
    pub(super) fn replay_common_graph(&mut self) -> Result<()> {
        let is_renewed = self.random.bool();
        let (site, (executable, node, work)) = (self.site(), &self.site().executable);
        if is_renewed {
            executable.set_work(*node, work.clone())?;
        }
        site.replays.fetch_add(1, Relaxed);
        self.replay(executable)
    }

    pub(super) fn batch(&mut self) -> Result<()> {
        let (fold, one) = (self.kernel("fold")?, LaunchConfig::new(1, 1));
        let values = Vec::from_iter((0..self.length(4)).map(|_| self.next_value()));
        let mut batch = self.stream.batch()?;
        for value in &values[1..] {
            // SAFETY: the state outlives the batch.
            unsafe { batch.launch(&fold, one, &[&self.state(), value]) }?;
        }
        // It overtakes the batch, which is not yet in the stream.
        launch(&self.stream, &fold, one, &[&self.state(), &values[0]])?;
        batch.submit()
    }
}
