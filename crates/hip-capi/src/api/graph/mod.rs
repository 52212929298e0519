//! Graphs, and the capture of streams into them.

mod capture;
mod executable;
mod handles;
mod hazards;
mod kernel;
mod memory;
mod nodes;
mod queries;
mod structure;
mod user_object;

pub(crate) use hazards::refuse_during_capture;
pub(super) use nodes::host_work;
