//! Graphs: work that is described once and replayed many times.
//!
//! A [`Graph`] is built node by node, or captured from streams. Instantiating flattens it into
//! [`tasks`], which a [`schedule`] deals to branches. It runs them once on streams that only record, which
//! gives the packets and arguments of its [`command_buffer`]. A replay copies those packets into the rings,
//! or as [PM4](aql_queue::pm4) sends one packet for each run of them.

mod capture;
mod command_buffer;
mod dot;
mod executable;
mod layers;
mod memory;
mod nodes;
mod schedule;
mod tasks;
mod traced;
mod user_objects;
mod uses;
mod work;

pub use capture::{CaptureInfo, CaptureMode, UnsafeCall};
pub(crate) use capture::{
    begin_capture, capture_after, capture_allocation, capture_closure, capture_free, capture_info,
    capture_launch, capture_record, capture_temporary, capture_wait, capture_work,
    check_unsafe_call, end_capture, not_capturing,
};
pub use executable::{Executable, ExecutableExt, GraphForm};
pub(crate) use executable::{capture_replay, prepare_replay, replay};
pub use memory::GraphAllocation;
pub use nodes::{Graph, GraphExt, Node, WeakGraph};
pub use tasks::Mismatch;
pub(crate) use uses::uses_of_arguments;
pub(crate) use work::perform;
pub use work::{Action, GraphEvent, Work, WorkExt};
