//! The numbers and layouts of devices and modules.

/// What the headers must agree with.
#[cfg(test)]
#[allow(dead_code, reason = "only tests/abi_layout.rs reads the facts")]
pub const FACTS: &[&[super::Fact]] = &[];
