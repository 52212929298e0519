//! HIP's C interface, linked into `libamdhip64.so`.
//!
//! It converts and does not decide: handles, struct layouts, error codes and per-thread state are
//! here, and their meaning is in `hip-rt`. All of the process's statics are here too. Nothing is
//! opened when the library loads, and nothing is torn down at exit.
//!
//! The functions in `api` are called from C only. Each one's contract is HIP's: a pointer that is
//! not null is valid for what the function does with it.

#[doc(hidden)]
pub mod abi;
mod address_map;
mod api;
mod call;
mod codes;
mod fat_binary;
mod foreign;
mod handles;
mod process;
mod thread;

pub use api::interop;
