//! Launching a kernel: check, copy the arguments, write the packet, ring the doorbell.
//!
//! Once warm, a launch does not allocate, make a system call or take any lock but its queue's.
//!
//! A launch starts in `raw/stream.rs` or `api/stream.rs`, and tries `fast_path`. That gives way to `submit`
//! and `slow_path` at any error, when the queue is shared or not ready, and for a dynamic stack, a required
//! block shape, over-aligned arguments, partial blocks, a cooperative launch, a capture, an observer or a
//! trace.
//!
//! This is what the GPU is given:
//!
//! | Work | Packets | Signals | System-scope fences |
//! |---|---|---|---|
//! | A launch | 1 | 0 | 0, or 1 on gfx12 |
//! | Recording an event, or waiting for a busy stream | 1 | 1 | 2 |
//! | A launch with a stop event | 1 | 1 | 2 |
//! | A launch and a wait for it, after 16 such pairs in a row | 1 | 1 | 2 |
//! | A stream's wait for an event of another queue | 1 | 0 | 0, or 1 across devices |

mod cooperative;
mod fast_path;
mod multi_grid;
mod slow_path;

pub(crate) use fast_path::{fast_path, fast_path_on_buffers, fast_path_packed, fast_path_with};
pub(crate) use multi_grid::{Grid, launch_multi_grid};
pub(crate) use slow_path::{
    dispatch, dispatch_one_work_item, dispatch_with_payload, launch_and_print, slow_path,
    slow_path_within,
};
