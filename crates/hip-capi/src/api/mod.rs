//! The exported functions, grouped as in HIP's reference.

mod cache_config;
mod context;
mod copy;
mod device;
mod error;
mod event;
mod fill;
mod function;
mod launch;
mod managed;
mod memory;
mod module;
mod occupancy;
mod properties;
mod registration;
mod stream;
mod symbol;
mod volume;
