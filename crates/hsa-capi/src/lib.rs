//! The part of HSA's C interface that the libraries of HIP programs use, such as UCX, RCCL and XLA: queries,
//! memory, signals, copies and IPC. It works on the same runtime as HIP, so memory is shared both ways.
//!
//! It is linked into hip-capi's archive, of which `libhsa-runtime64.so.1` is one more link. hip-capi's
//! `entry/siblings.rs` says how that library and a `libamdhip64.so` come to run one copy of this code.
//! Every export of AMD's that is not defined here is a stub, which says so. Those are the queues, executables,
//! images, profiling and shared virtual memory.
//!
//! Each module uses only those below it in this table.
//!
//! | Module | Its job |
//! |---|---|
//! | `api` | The exported functions |
//! | `entry` | The way into a function |
//! | `announce` | What HIP tells those who watch HSA's allocations |
//! | `state` | Agents, pools, signals, locks and copies in flight |
//! | `foreign` | C's pointers |
//! | `failure` | Statuses with their messages, and where those go |
//! | `abi` | HSA's numbers and layouts |
//!
//! The exported functions are called from C only. Each one's contract is HSA's: a pointer that is
//! not null is valid for what the function does with it.
//!
//! A GPU that HIP's variables hide is still an agent. Copies between its own allocations and a visible GPU's
//! go through the host, and it has no virtual memory. Those variables may be set after `hsa_init`, until
//! either library first allocates or locks memory. If the HSA library is loaded before HIP's, each HIP call
//! takes one more jump.

mod abi;
pub mod announce;
mod api;
mod entry;
mod failure;
mod foreign;
mod state;

pub use failure::Report;
pub use state::system::start_with_hip;

/// Tells this copy of the code that it serves the HSA library, and where its messages go.
pub fn connect(hooked: announce::Hooked, report: fn(Report, std::fmt::Arguments<'_>)) {
    failure::REPORT.get_or_init(|| report);
    announce::HOOKED.get_or_init(|| hooked);
}
