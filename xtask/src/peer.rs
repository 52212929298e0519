//! ROCm 7.2, which the tests and the benchmark compare with. It lies in a [`Root`], and needs that root's C library.
//!
//! Programs run on it through the root's loader. Unlike a sandbox, that leaves them this machine's paths and GPUs.
//!
//! On real hardware, `$BAREHIP_ROCM` names an installed ROCm, such as `/opt/rocm`, to take its place in `cargo xtask test-gpu`
//! and `cargo xtask bench --hardware`. The latter takes ROCm 6 or 7, and for ROCm 6 has kernels only for gfx90a, gfx942,
//! gfx1030, gfx1100 and gfx1201. Everywhere else, that variable is the folder of the tests' ROCm 6.3.3.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::abi::Abi;
use crate::root::Root;

/// Whose runtime a program gets.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Runtime {
    Barehip,
    Amd,
}

/// The folder that holds the runtime and all that it needs. No program of this machine's can take its libraries from there.
pub fn libraries() -> PathBuf {
    Root::Rocm7.path().join("usr/lib/x86_64-linux-gnu")
}

/// AMD's `libamdhip64.so.7`.
pub fn library() -> PathBuf {
    libraries().join(Abi::HIP_7.soname())
}

/// AMD's `libhsa-runtime64.so.1`.
pub fn hsa_library() -> PathBuf {
    libraries().join(crate::hsa::SONAME)
}

/// The folder of HSA's headers. It has a link `hsa` to itself.
pub fn hsa_headers() -> PathBuf {
    Root::Rocm7.path().join("usr/include/hsa")
}

/// The words that go before a program's path, so that it runs with [`libraries`].
pub fn loader() -> [OsString; 3] {
    [
        libraries().join("ld-linux-x86-64.so.2").into(),
        "--library-path".into(),
        libraries().into(),
    ]
}

/// The release of ROCm that is installed, such as 7.2.4.
pub fn release() -> Option<String> {
    let version = Root::Rocm7.version("libamdhip64-7")?;
    version.split(['-', '+']).next().map(String::from)
}
