//! Launching a kernel: check, copy the arguments, write the packet, ring the doorbell.
//!
//! Once warm, a launch does not allocate, make a system call or take any lock but its queue's.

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
