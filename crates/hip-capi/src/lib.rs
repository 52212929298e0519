//! HIP's C interface, linked into `libamdhip64.so`.

pub mod abi;
