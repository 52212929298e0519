//! Stream capture, step by step as C has it.

use easy_ext::ext;

use crate::base::Result;
use crate::graph::{self, CaptureInfo, CaptureMode, Graph, Node, UnsafeCall, Work};
use crate::stream::Stream;
use crate::submit::{Operation, submit};

/// Stream capture, step by step.
#[ext(CaptureExt)]
impl Stream {
    /// Adds the stream's later work to `graph`, until [`end_capture`](Self::end_capture).
    #[doc(alias = "hipStreamBeginCaptureToGraph")]
    pub fn begin_capture(&self, graph: &Graph, mode: CaptureMode) -> Result<()> {
        graph::begin_capture(self, graph, mode)
    }

    /// Ends the capture that this stream began, for all streams that have joined it. It has ended
    /// even if it turns out to be invalidated or unjoined.
    #[doc(alias = "hipStreamEndCapture")]
    pub fn end_capture(&self) -> Result<Graph> {
        graph::end_capture(self)
    }

    /// Invalidates the capture that it is in, if any.
    pub fn invalidate_capture(&self) {
        let _ = self.check_is_live();
    }

    /// Its capture, if it is in one.
    #[doc(alias = "hipStreamGetCaptureInfo")]
    pub fn capture_info(&self) -> Option<CaptureInfo> {
        graph::capture_info(self)
    }

    /// Makes its next captured work wait for `nodes` too, or for them alone if `replace` is set.
    #[doc(alias = "hipStreamUpdateCaptureDependencies")]
    pub fn capture_after(&self, nodes: &[Node], replace: bool) -> Result<()> {
        graph::capture_after(self, nodes, replace)
    }

    /// Applies HIP's rule to a call that this thread, in `mode`, is about to make with this as its
    /// default stream. A refusal invalidates the captures that cause it. The runtime's own methods do not ask.
    pub fn check_unsafe_call(&self, call: UnsafeCall, mode: CaptureMode) -> Result<()> {
        graph::check_unsafe_call(self, call, mode)
    }

    /// Does `work` after the stream's earlier work, or captures it.
    ///
    /// # Safety
    ///
    /// As for [`replay`](Stream::replay).
    pub unsafe fn perform(&self, work: &Work) -> Result<()> {
        let capture = || graph::capture_work(self, work.clone());
        submit(self, Operation::of(work), Some(&capture), || {
            // SAFETY: the kernels are safe to run, and the memory that the work names is allocated.
            unsafe { graph::perform(self, work) }
        })
    }
}
