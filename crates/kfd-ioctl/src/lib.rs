//! AMD's kernel compute driver (`/dev/kfd`) as owning Rust types.

mod driver;
pub mod uapi;

pub use driver::{Driver, Linux};
