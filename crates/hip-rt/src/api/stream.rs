//! Launches, events, host functions and graphs.

use crate::base::Result;
use crate::graph::{self, Executable, Graph};
use crate::kernel::LaunchConfig;
use crate::module::{Arg, Function, typed_fast_path};
use crate::stream::Stream;
use crate::submit::{Operation, submit, submit_ordered_launch, submit_record, submit_using};
use crate::sync::{self, Event, Wait};

impl Stream {
    /// Starts a kernel after the stream's earlier work, and returns without waiting for it.
    ///
    /// The number and sizes of `arguments` are checked against the kernel's metadata. Buffers and
    /// the function may be dropped at once: their memory is kept until the kernel has finished.
    /// [`Arg`] says how each orders the launch against other streams.
    ///
    /// `hip-build` generates a function for each kernel, which checks the arguments' types too.
    ///
    /// # Safety
    ///
    /// A kernel is foreign code, as a C function is, and it can write this process's pinned memory.
    /// Its metadata gives the arguments' sizes, but not their types or what it does with them. So
    /// the caller promises that the kernel:
    ///
    /// - takes each argument as the type that it is;
    /// - stays within the memory that it is given, whatever other streams write there meanwhile;
    /// - does not race with the host on a [`PinnedBuffer`](crate::PinnedBuffer). The borrow ends
    ///   when this returns, so wait for the stream before the host uses that buffer again.
    #[inline(always)]
    #[doc(alias(
        "hipLaunchKernel",
        "hipModuleLaunchKernel",
        "hipLaunchCooperativeKernel"
    ))]
    pub unsafe fn launch(
        &self,
        function: &Function,
        config: LaunchConfig,
        arguments: &[&dyn Arg],
    ) -> Result<()> {
        // SAFETY: the kernel is safe to run with these arguments.
        unsafe {
            typed_fast_path(self, &function.plan, &config, arguments)
                .unwrap_or_else(|| submit_ordered_launch(self, function, config, arguments))
        }
    }

    /// Moves `event` to the end of this stream. Waits that were already begun keep its old place.
    #[doc(alias = "hipEventRecord")]
    pub fn record(&self, event: &Event) -> Result<()> {
        submit_record(self, event)
    }

    /// Makes this stream's later work wait for `event`, which may be of another device. The host
    /// does not wait.
    #[doc(alias = "hipStreamWaitEvent")]
    pub fn wait_for(&self, event: &Event) -> Result<()> {
        let capture = || graph::capture_wait(self, event);
        submit(self, Operation::WaitEvent(event), Some(&capture), || {
            sync::wait_event(self, event)
        })
    }

    /// A future for the stream's work so far: [`synchronize`](Self::synchronize) for `async` code.
    /// Work that is submitted after this call is not waited for.
    ///
    /// Like a launch, the call itself waits for room if 16,384 packets are in flight.
    pub fn finished(&self) -> Wait {
        Wait::for_stream(self)
    }

    /// Runs `work` on a thread of the runtime's after the stream's earlier work, and holds its
    /// later work until that returns. If the GPU fails first, `work` gets the error.
    ///
    /// `work` must not wait for the GPU, which may be waiting for it.
    #[doc(alias("hipLaunchHostFunc", "hipStreamAddCallback"))]
    pub fn run_on_host(&self, work: impl FnOnce(Result<()>) + Send + 'static) -> Result<()> {
        submit(self, Operation::Other, None, || {
            sync::launch_host_function(self, work)
        })
    }

    /// The graph of what `work` submits to this stream, and to those that wait for its events.
    /// None of it runs. Such other streams must be waited for again before `work` returns.
    ///
    /// The capture ends even if `work` fails or panics. Calls that wait, such as `download`, are
    /// errors within it, and the null stream cannot capture. Two of its streams that use one buffer get
    /// an edge between their nodes.
    ///
    /// The graph and its executables keep alive all that the work uses, so `work` may make temporaries.
    /// Each replay sets those of [`zeros`](Self::zeros) and [`upload`](Self::upload) anew. One that is dropped
    /// leaves its memory to the next of the same size.
    #[doc(alias("hipStreamBeginCapture", "hipStreamEndCapture"))]
    pub fn capture(&self, work: impl FnOnce() -> Result<()>) -> Result<Graph> {
        Ok(self.capture_with(work)?.0)
    }

    /// As [`capture`](Self::capture), and also returns what `work` does, such as the buffer for its result.
    ///
    /// ```
    /// # let device = hip_rt::Runtime::with_driver(kfd_sim::SoftwareGpu::from_env()?)?.device(0)?;
    /// let stream = device.create_stream(hip_rt::StreamKind::NonBlocking);
    /// let (graph, result) = stream.capture_with(|| {
    ///     let temporary = stream.upload(&[1, 2])?;
    ///     let mut result = stream.zeros::<i32>(3)?;
    ///     stream.copy(result.slice_mut(1..)?, &temporary)?;
    ///     Ok(result)
    /// })?;
    /// // SAFETY: the graph has no kernel of the program's.
    /// unsafe { stream.replay(&graph.instantiate()?) }?;
    /// assert_eq!(stream.download(&result)?, [0, 1, 2]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn capture_with<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<(Graph, T)> {
        graph::capture_closure(self, work)
    }

    /// Treats all that `work` submits to this stream as one launch with these `buffers`: it is ordered by
    /// them, and a capture keeps them alive.
    ///
    /// It is for work that gets only their addresses: a HIP library's, or a kernel's that finds them in a
    /// struct or a table. An address that `work` asks one of them for is good only for work within `using`.
    ///
    /// Other threads' conflicting calls wait until `work` returns, so it must not wait for those. A call that is
    /// itself within `using` does not wait so: name all that threads share to the outermost.
    pub fn using<T>(&self, buffers: &[&dyn Arg], work: impl FnOnce() -> T) -> Result<T> {
        submit_using(self, buffers, work)
    }

    /// Runs `executable` after the stream's earlier work and its own earlier replays.
    ///
    /// Kernels, and copies and fills that kernels can do, take one copy into the ring and one
    /// doorbell. Other work is submitted between them, as a stream would.
    ///
    /// # Safety
    ///
    /// As for [`launch`](Self::launch), for each kernel. A graph keeps alive the buffers, modules and
    /// textures that its work was given. Other memory that its kernels reach, such as through a table of
    /// addresses on the device, must still be allocated, or be named to [`using`](Self::using) in the capture.
    #[doc(alias = "hipGraphLaunch")]
    pub unsafe fn replay(&self, executable: &Executable) -> Result<()> {
        self.check_runtime(&executable.device, "graph")?;
        let capture = || graph::capture_replay(self, executable);
        submit(self, Operation::Replay(executable), Some(&capture), || {
            // SAFETY: the kernels are safe to run, and the memory that the work names is allocated.
            unsafe { graph::replay(self, executable) }
        })
    }

    /// Builds now what the first replay on this stream would have to.
    #[doc(alias = "hipGraphUpload")]
    pub fn prepare_replay(&self, executable: &Executable) -> Result<()> {
        graph::prepare_replay(self, executable)
    }
}
