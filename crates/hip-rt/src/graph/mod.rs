//! Graphs: work that is described once and replayed many times.
//!
//! A [`Graph`] is built node by node, or captured from streams. Instantiating flattens it into a
//! [`schedule`], and runs that once on a stream that only [records](recorder), which gives the
//! packets and arguments of its [`program`]. A replay copies those packets into the ring.

mod batch;
mod capture;
mod capture_rules;
mod diversion;
mod dot;
mod executable;
mod memory;
mod nodes;
mod program;
mod recorder;
mod schedule;
mod work;

pub use batch::Batch;
pub use capture::CaptureInfo;
pub(crate) use capture::CapturedPoint;
pub(crate) use capture_rules::Captures;
pub use capture_rules::{CaptureMode, Hazard};
pub(crate) use diversion::Diversion;
pub use executable::Executable;
pub(crate) use memory::DeviceGraphs;
pub use memory::{GraphAllocation, GraphMemoryUse};
pub use nodes::{Graph, Node, WeakGraph};
pub use schedule::Mismatch;
pub use work::{Action, GraphEvent, Work};
