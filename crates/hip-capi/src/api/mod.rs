//! The exported functions, grouped as in HIP's reference.

mod copy;
mod device;
mod error;
mod event;
mod fill;
mod function;
mod launch;
mod memory;
mod module;
mod properties;
mod registration;
mod stream;
mod symbol;
