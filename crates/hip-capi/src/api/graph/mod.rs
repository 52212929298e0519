//! Graphs, and the capture of streams into them.

mod capture;
mod executable;
mod handles;
mod kernel;
mod memory;
mod nodes;
mod structure;
mod user_object;

pub(crate) use capture::refuse_during_capture;
pub(super) use nodes::host_work;
