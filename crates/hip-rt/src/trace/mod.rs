//! What `barehip run --trace` sees: calls, and the time of their work on the GPU.
//!
//! The C library says where each of its calls begins and ends. In a Rust program, each submission of
//! a kernel, copy, fill, batch or replay stands as a call.
//!
//! A batch is one piece of work, so its kernels are not timed apart. Work is recorded by the first call after
//! it has finished, or at a normal exit. A program that is killed therefore loses its last work.

mod label;
mod records;
mod timing;

pub use crate::base::is_traced as is_on;
pub(crate) use label::Label;
pub use records::{Start, end_load};
pub(crate) use timing::{Timing, own_start};
pub use timing::{deliver, during_call, leave_calls_to_caller};
