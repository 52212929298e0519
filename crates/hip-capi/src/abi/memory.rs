//! The numbers and layouts of allocation.

/// What the headers must agree with.
#[cfg(test)]
#[allow(dead_code, reason = "only tests/abi_layout.rs reads the facts")]
pub const FACTS: &[&[super::Fact]] = &[];
