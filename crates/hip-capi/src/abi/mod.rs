//! The numbers and layouts that compiled HIP programs rely on: data only.
//!
//! Each item is declared once, with its C name, through a macro that also records it for
//! `tests/abi_layout.rs` to check against the headers of HIP 5, 6 and 7. An item is the same in
//! all unless it says otherwise.

mod declare;
mod device_attributes;
mod device_properties;
mod enums;
mod error_code;
mod flags;
mod structs;

pub mod graphs;
pub mod launches;
pub mod memory;
pub mod profiler;
pub mod resources;
pub mod tools;
pub mod transfers;

pub use device_attributes::device_attribute;
pub use device_properties::*;
pub use enums::*;
pub use error_code::HipError;
pub use flags::*;
pub use structs::*;

#[cfg(test)]
pub use declare::Fact;
