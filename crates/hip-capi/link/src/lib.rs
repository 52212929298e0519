//! What turns hip-capi's archive into a `libamdhip64.so`: the exports of each release, and their
//! entry points in assembly. `cargo xtask dist` hands both to the linker.

pub mod abi;
pub mod hsa;
pub mod signatures;
pub mod trampolines;
