//! Copies and fills: their descriptions, and the choice of who moves the bytes.
//!
//! A copy goes from `raw/stream.rs` through `submit` to `copy.rs`, which sends it one of these ways:
//!
//! | Copy | Size | Made by |
//! |---|---|---|
//! | Within a device, between pinned ranges, or any fill | Any | One kernel |
//! | Between a device and pinned or registered memory | Under 64 KiB | One kernel |
//! | | More | A copy engine |
//! | From the host to an idle device with a large BAR | Up to 1 KiB | The host's own stores |
//! | From pageable memory | Up to 32 KiB | One kernel, whose arguments carry the data |
//! | From or to pageable memory | Up to 1 MiB | A kernel or an engine, through a pinned tile |
//! | | More | A copy engine, on the program's own pages, which are pinned in place |
//! | Between linked devices | Up to 1 MiB | One kernel |
//! | | More | A copy engine |
//! | Between devices with no link | Any | Each device's engine, through two pinned tiles |
//!
//! Rows with gaps, and copies that a graph has prebuilt, always take a kernel. So does a copy that finds no
//! engine free. Pageable memory that has gaps, or that the driver will not pin, goes through tiles at any
//! size.
//!
//! A wait for an engine's copy costs the GPU two packets more than under ROCm, which waits on the engine's
//! own signal. Ours ends in the stream's queue, whose fence lets every stream's kernels see the copy. The
//! system test `copies` counts the packets, signals and fences of both runtimes.

mod bar;
mod copy;
mod description;
mod ends;
mod fast_path;
mod fill;
mod kernels;
mod pageable;
mod peers;
mod route;
mod staging;
mod swap;
mod uploader;

use crate::base::Result;
use crate::stream::Stream;
pub(crate) use copy::run_copy;
pub use description::{ArrayCopyExt, Direction, Memcpy, Memset, Place, Storage};
pub(crate) use ends::map_texels;
pub(crate) use fast_path::copy_on_fast_path;
pub(crate) use fill::run_fill;
pub(crate) use swap::run_swap;

/// How far a copy or fill has come when its call returns.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Completion {
    /// It has its place in the stream, as with `hipMemcpyAsync`. Any pageable memory has already
    /// been read or written, and a copy from host to host has finished.
    InStream,
    /// As with HIP 6's `hipMemcpy` and `hipMemset`: it has finished, unless it is a copy within
    /// a device or a fill from the start of a coarse-grained device allocation.
    Blocking,
    /// It has finished.
    Finished,
}

#[inline]
fn wait_if_asked(
    stream: &Stream,
    completion: Completion,
    is_awaited: impl FnOnce() -> bool,
) -> Result<()> {
    match completion {
        Completion::Finished => stream.synchronize(),
        Completion::Blocking if is_awaited() => stream.synchronize(),
        _ => Ok(()),
    }
}
