//! HIP's C interface, linked into `libamdhip64.so`.
//!
//! It converts: handles, struct layouts, error codes and per-thread state are here, and their meaning
//! is in `hip-rt`. Nothing is opened when the library loads, and nothing is torn down at exit.
//!
//! Each module uses only those below it in this table.
//!
//! | Module | Its job |
//! |---|---|
//! | `legacy` | The exported functions that only old programs call |
//! | `api` | The other exported functions, grouped as in HIP's reference |
//! | `tools` | What profilers and tracers see of calls, and of the work that they ask for |
//! | `entry` | The way into a function: its trampoline, its properties, and the checks around its body |
//! | `state` | What lasts between calls: the runtime, handles, fat binaries, the table of releases |
//! | `log` | The log, and remedies for the user |
//! | `foreign` | C's pointers and flags |
//! | `failure` | Error codes and their messages |
//! | `abi` | HIP's numbers and layouts |
//!
//! Beside `src`, `macros` has the `#[export]` attribute, and `link` generates the trampolines.
//!
//! The exported functions are called from C only. Each one's contract is HIP's: a pointer that is
//! not null is valid for what the function does with it.
//!
//! After `dlclose` the library stays mapped, with its threads and memory, and a later `dlopen` finds the same
//! runtime. A panic is printed and becomes `hipErrorUnknown`.

// Under loom, `tests/loom.rs` compiles the two lock-free tables by themselves.
#![cfg(not(loom))]

#[allow(unreachable_pub, reason = "tests compile it too")]
mod abi;
mod api;
mod entry;
mod failure;
mod foreign;
mod legacy;
mod log;
mod state;
mod tools;

pub use api::interop;
