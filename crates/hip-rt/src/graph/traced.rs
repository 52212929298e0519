//! A trace times each node of a replay, so there every node is submitted by itself.

use super::work::{Action, Work, WorkExt, perform};
use crate::base::Result;
use crate::stream::Stream;
use crate::trace::{Label, Timing};

/// As [`perform`], for a node of a replay.
///
/// # Safety
///
/// As for that.
pub(super) unsafe fn perform_node(stream: &Stream, work: &Work) -> Result<()> {
    let timing = Timing::begin_node(stream, || match work.action() {
        Action::Kernel(function, ..) => Some(Label::kernel(function.name())),
        Action::Copy(copy) => Label::copy(copy, stream.device()),
        Action::Fill(fill) => Label::fill(fill),
        _ => None,
    });
    // SAFETY: the caller's promises are the same.
    let outcome = unsafe { perform(stream, work) };
    if let Some(timing) = timing {
        timing.end(stream, outcome.as_ref().err());
    }
    outcome
}
