//! Giving the steps to their streams.

use std::sync::Arc;

use aql_queue::Marker;
use smallvec::SmallVec;

use super::{CommandBuffer, InFlight, Step};
use crate::base::Result;
use crate::graph::tasks::Task;
use crate::graph::traced::perform_node;
use crate::stream::Stream;
use crate::sync::{self, Event};

impl CommandBuffer {
    /// Submits all steps after the work of `stream`, and makes its later work wait for them. It returns
    /// the end of a replay that is one run, which costs no packet, unless that `needs_fence`.
    ///
    /// # Safety
    ///
    /// As for [`Stream::replay`]. It is up to date with `tasks`, and `in_flight` has all its replays.
    pub(in crate::graph) unsafe fn submit(
        &mut self,
        stream: &Stream,
        tasks: &[Task],
        in_flight: &InFlight,
        needs_fence: bool,
    ) -> Result<Option<Marker>> {
        // SAFETY: the kernels are safe to run, their memory is allocated, and `in_flight` is as required.
        unsafe {
            match (&self.branches[..], &self.steps[..]) {
                ([only], &[(_, Step::Run(run))]) if only.device() == stream.device() => {
                    self.submit_run(run, stream, in_flight, !needs_fence)
                }
                _ => self.fork_and_join(stream, tasks, in_flight).map(|()| None),
            }
        }
    }

    /// Uploads the arguments of the first branch as they suit the queue that `stream` has now.
    pub(in crate::graph) fn prepare_for(
        &mut self,
        stream: &Stream,
        in_flight: &InFlight,
    ) -> Result<()> {
        let (own, queue) = (self.branch_of(stream), stream.begin_work()?);
        for (branch, step) in &self.steps {
            if let Step::Run(run) = *step {
                self.runs[run].prepare((own == Some(*branch)).then_some(&queue), in_flight)?;
            }
        }
        Ok(())
    }

    /// The branch that the replay's own stream runs.
    fn branch_of(&self, stream: &Stream) -> Option<usize> {
        (self.branches.iter()).position(|branch| branch.device() == stream.device())
    }

    /// # Safety
    ///
    /// As for [`submit`](Self::submit), and `stream` is of the run's device.
    unsafe fn submit_run(
        &mut self,
        run: usize,
        stream: &Stream,
        in_flight: &InFlight,
        tells_end: bool,
    ) -> Result<Option<Marker>> {
        let (run, queue) = (&mut self.runs[run], stream.begin_work()?);
        run.prepare(Some(&queue), in_flight)?;
        // SAFETY: it was just prepared, and the executable releases it behind this replay.
        unsafe { run.submit(stream, &queue, tells_end) }
    }

    /// # Safety
    ///
    /// As for [`submit`](Self::submit).
    #[inline(never)]
    unsafe fn fork_and_join(
        &mut self,
        stream: &Stream,
        tasks: &[Task],
        in_flight: &InFlight,
    ) -> Result<()> {
        let own = self.branch_of(stream);
        let mut sides = SmallVec::<[Option<Arc<Stream>>; 4]>::new();
        for (index, branch) in self.branches.iter().enumerate() {
            let (device, earlier) = (branch.device(), sides.iter().flatten());
            let number = earlier.filter(|side| side.device() == device).count();
            let side = (own != Some(index)).then(|| stream.sides.get(stream, device, number));
            sides.push(side.transpose()?);
        }

        let event = Event::new().untimed();
        let others =
            || (sides.iter().enumerate()).filter_map(|(at, it)| Some((at, it.as_deref()?)));
        // SAFETY: the caller's promises are the same.
        let mut submit = || unsafe {
            if others().next().is_some() {
                sync::record_event(stream, &event)?;
            }
            (others().filter(|(branch, _)| self.branches[*branch].is_root))
                .try_for_each(|(_, side)| sync::wait_event(side, &event))?;
            let stream_of = |branch: usize| sides[branch].as_deref().unwrap_or(stream);
            self.submit_steps(stream_of, tasks, in_flight)
        };
        let outcome = submit();
        // After an error, the step that was to wait for a branch may be missing.
        let loose =
            others().filter(|(branch, _)| self.branches[*branch].is_leaf || outcome.is_err());
        let join = |(_, side)| {
            sync::record_event(side, &event).and_then(|()| sync::wait_event(stream, &event))
        };
        let joined = loose.map(join).fold(Ok(()), Result::and);
        outcome.and(joined)
    }

    /// # Safety
    ///
    /// As for [`submit`](Self::submit), and `stream_of` gives each branch a stream of its device.
    unsafe fn submit_steps<'a>(
        &mut self,
        stream_of: impl Fn(usize) -> &'a Stream,
        tasks: &[Task],
        in_flight: &InFlight,
    ) -> Result<()> {
        for index in 0..self.steps.len() {
            let stream = stream_of(self.steps[index].0);
            // SAFETY: the kernels are safe to run, and the memory that the work names is allocated.
            unsafe {
                match self.steps[index].1 {
                    Step::Run(run) => self.submit_run(run, stream, in_flight, false).map(drop),
                    Step::Task(task) => perform_node(stream, &tasks[task].work),
                    Step::Record(event) => sync::record_event(stream, &self.events[event]),
                    Step::Wait(event) => sync::wait_event(stream, &self.events[event]),
                }
            }?;
        }
        Ok(())
    }
}
