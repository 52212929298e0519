//! Launches that reach the GPU together.

use std::fmt;

use aql_queue::MAX_KERNARG_SIZE;

use crate::base::Result;
use crate::kernel::LaunchConfig;
use crate::module::{Arg, Function};
use crate::resource::{Use, merge_uses};
use crate::stream::{Recorder, Stream, ordered};
use crate::submit::{Operation, submit, submit_launch};

/// How many of a batch's latest buffers a launch looks among for its own.
const RECENT: usize = 16;

/// Launches that wait on the host, to take their place in a stream with one doorbell.
///
/// It can be used again after [`submit`](Self::submit). Dropping it forgets what was not submitted.
pub struct Batch<'a> {
    stream: &'a Stream,
    recorder: Recorder,
    /// Their code has to stay loaded until the packets are in the ring.
    functions: Vec<Function>,
    uses: Vec<Use>,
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
            uses: Vec::new(),
        })
    }
}

impl Batch<'_> {
    /// Adds a launch, after those so far. Past half a megabyte of arguments, it first submits those.
    ///
    /// # Safety
    ///
    /// As for [`Stream::launch`], but textures, and buffers that are passed by their address, must not be
    /// dropped until the launch is submitted.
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
        let (plan, recorder) = (&**function.plan, &self.recorder.0);
        plan.check_typed(arguments, recorder.device())?;
        let source = |index: usize| arguments[index].bytes().0.as_ptr();
        // SAFETY: each argument has its parameter's size, and the kernel is safe to run once it is submitted.
        unsafe {
            let pack = |packed: &mut _| plan.pack(packed, source);
            let write = |kernarg| plan.gather(kernarg, source);
            submit_launch(recorder, function, config, pack, &write)
        }?;
        for new in arguments.iter().filter_map(|argument| argument.usage()) {
            let mut recent = self.uses.iter().rev().take(RECENT);
            if !recent.any(|old| old.key() == new.key() && old.access.subsumes(new.access)) {
                self.uses.push(new.kept());
            }
        }
        if self.functions.last() != Some(function) {
            self.functions.push(function.clone());
        }
        Ok(())
    }

    /// Starts the launches after the stream's earlier work, and returns without waiting for them.
    pub fn submit(&mut self) -> Result<()> {
        let (stream, recorder) = (self.stream, &self.recorder);
        let run = || {
            recorder.with(|recording| {
                let queue = stream.begin_work()?;
                recording.bind(&stream.device().state.services, &queue)?;
                let code_version = stream.order.pool.code_version();
                let (packets, arguments) = (&recording.packets, recording.arguments());
                let record = |sequence| stream.order.end_dispatch(sequence);
                // SAFETY: `Batch::launch` requires each kernel to be safe to run, and its buffers have
                // lived until now.
                Ok(unsafe {
                    queue.submit_with_arguments(packets, arguments, code_version, record)
                }?)
            })
        };
        merge_uses(&mut self.uses);
        let submitted = submit(stream, Operation::Batch, None, || {
            ordered(stream, &self.uses, run)
        });
        recorder.with(|recording| recording.clear());
        self.functions.clear();
        self.uses.clear();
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
