//! The exported functions, grouped as in HIP's reference.
//!
//! A function refuses an argument with `invalid_value!`, and fails in any other way with `failure!`. It
//! passes flags through `check_flags` and enumerations through `choose`, and reads what differs between
//! releases from `release()`. Objects that a device's reset destroys are kept in a `Resettable`. It needs
//! nothing for profilers, since hip-rt tells them of the work.

pub(crate) mod array;
mod cache_config;
mod cluster;
mod context;
pub(crate) mod copy;
mod device;
mod error;
mod event;
mod execution_context;
mod file;
mod fill;
mod function;
mod graph;
pub mod interop;
mod ipc;
pub(crate) mod launch;
mod link;
mod logging;
mod lookup;
mod managed;
mod memory;
pub(crate) mod module;
mod occupancy;
mod peer;
mod pool;
mod properties;
mod registration;
mod rtc;
mod stream;
mod symbol;
pub(crate) mod texture;
mod virtual_memory;
mod volume;
