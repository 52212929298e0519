//! The exported functions.

mod agent;
mod copy;
mod ipc;
mod isa;
mod memory;
mod pointer;
mod pool;
mod signal;
mod signal_values;
mod system;
mod virtual_memory;
