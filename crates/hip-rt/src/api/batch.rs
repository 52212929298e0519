//! Launches that reach the GPU together.

use std::fmt;

use aql_queue::MAX_KERNARG_SIZE;

use crate::base::Result;
use crate::kernel::LaunchConfig;
use crate::module::{Arg, Function};
use crate::stream::{Recorder, Stream};
use crate::submit::{Operation, submit};

/// Launches that wait on the host, to take their place in a stream with one doorbell.
///
/// It can be used again after [`submit`](Self::submit). Dropping it forgets what was not submitted.
pub struct Batch<'a> {
    stream: &'a Stream,
    recorder: Recorder,
    /// Their code has to stay loaded until the packets are in the ring.
    functions: Vec<Function>,
}

impl Stream {
    /// An empty batch for this stream, which must not be capturing.
    pub fn batch(&self) -> Result<Batch<'_>> {
        self.device().check()?;
        self.check_takes_work()?;
        Ok(Batch {
            recorder: Recorder::new(self.device()),
            stream: self,
            functions: Vec::new(),
        })
    }
}

impl Batch<'_> {
    /// Adds a launch, after those so far. Past half a megabyte of arguments, it first submits those.
    ///
    /// # Safety
    ///
    /// As for [`Stream::launch`], but buffers must not be dropped until the launch is submitted.
    pub unsafe fn launch(
        &mut self,
        function: &Function,
        config: LaunchConfig,
        arguments: &[&dyn Arg],
    ) -> Result<()> {
        let held = self.recorder.with(|recording| recording.arguments().len());
        if held + function.argument_size() > MAX_KERNARG_SIZE as usize / 2 {
            self.submit()?;
        }
        // SAFETY: the kernel is safe to run, and the caller keeps its buffers until it is submitted.
        unsafe { self.recorder.0.launch(function, config, arguments) }?;
        if self.functions.last() != Some(function) {
            self.functions.push(function.clone());
        }
        Ok(())
    }

    /// Starts the launches after the stream's earlier work, and returns without waiting for them.
    pub fn submit(&mut self) -> Result<()> {
        let stream = self.stream;
        let submitted = self.recorder.with(|recording| {
            let submitted = submit(stream, Operation::Batch, None, || {
                let queue = stream.begin_work()?;
                recording.bind(&stream.device().state.services, &queue)?;
                let code_version = stream.order.pool.code_version();
                let (packets, arguments) = (&recording.packets, recording.arguments());
                let record = |sequence| stream.order.end_dispatch(sequence);
                // SAFETY: `Batch::launch` requires each kernel to be safe to run, and its buffers to
                // live until now.
                Ok(unsafe {
                    queue.submit_with_arguments(packets, arguments, code_version, record)
                }?)
            });
            recording.clear();
            submitted
        });
        self.functions.clear();
        submitted
    }
}

impl fmt::Debug for Batch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Batch({} launches)",
            self.recorder.with(|recording| recording.packets.len())
        )
    }
}
