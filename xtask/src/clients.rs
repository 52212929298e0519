//! `cargo xtask clients`: runs the tests that need real toolchains and AMD's own libraries.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::abi::Abi;
use crate::dist::Dist;
use crate::{cargo, peer, run};

/// The variable that tells the system tests which [`Profile`](crate::dist::Profile) to build and test.
pub const PROFILE_VARIABLE: &str = "BAREHIP_TEST_PROFILE";

/// Where Debian's packages put ROCm 5.2's libraries.
pub const DEBIAN_LIBRARIES: &str = "/usr/lib/x86_64-linux-gnu";

/// In the names of the tests that are too slow to run unless an argument asks for them.
const ON_DEMAND: &str = "on_demand";

const PROGRAMS: [&str; 19] = [
    "cmake",
    "git",
    "pkg-config",
    "mpicc",
    "mpirun",
    "python3",
    "hipcc",
    "clang-15",
    "clang-19",
    "clang++-19",
    "ld.lld-19",
    "llvm-mc-19",
    "llvm-objdump-19",
    "llvm-readelf-19",
    "clang-offload-bundler-19",
    "clang-22",
    "ld.lld-22",
    "llvm-mc-22",
    "clang-offload-bundler-22",
];
const DEBIAN_FILES: [&str; 3] = ["libamdhip64.so.5", "librocrand.so", "libhiprand.so"];
const ROCM_FILES: [&str; 9] = [
    "numpy/numpy",
    "python/rocm/bindings",
    "tinygrad/tinygrad",
    "triton/triton",
    "hip-7.2/hip/hip_runtime.h",
    "lib/libamdhip64.so.6",
    "lib/amdgcn/bitcode/ocml.bc",
    "include/hip/hip_runtime.h",
    "x86_64-conda-linux-gnu/sysroot/usr/include/linux/kfd_ioctl.h",
];

/// The folder that holds ROCm 6.3.3 and HIP 6's headers: `$BAREHIP_ROCM`, or `~/.cache/barehip/rocm-6.3.3`.
pub fn rocm_prefix() -> PathBuf {
    let default = || {
        env::home_dir()
            .unwrap_or_default()
            .join(".cache/barehip/rocm-6.3.3")
    };
    env::var_os("BAREHIP_ROCM").map_or_else(default, PathBuf::from)
}

/// The folder above `hip/`, with the headers of HIP 5.2, 6.2 or 7.2.
pub fn hip_headers(abi: Abi) -> PathBuf {
    match abi.major {
        5 => "/usr/include".into(),
        6 => rocm_prefix().join("include"),
        _ => rocm_prefix().join("hip-7.2"),
    }
}

/// Python, with tinygrad's own KFD back end on a software GPU that has these options.
pub fn tinygrad(dist: &Dist, model: &str, options: &str) -> Command {
    let mut python = Command::new(dist.launcher());
    for variable in ["LD_AUDIT", "LD_PRELOAD", "LD_LIBRARY_PATH"] {
        python.env_remove(variable);
    }
    python.args(["run", "--sim", model]);
    python.args("--runtime system -- python3 -B".split(' '));
    python.env("PYTHONPATH", rocm_prefix().join("tinygrad"));
    python.envs([
        ("DEV", "KFD+AMD:LLVM"),
        ("CACHELEVEL", "0"),
        ("KFD_SIM_OPTIONS", options),
    ]);
    // It looks `mmap` up in the library that it takes for libc, where no preloading reaches.
    python.env("LIBC_PATH", dist.software_gpu());
    python
}

/// Whether a shell would find this program.
pub fn is_on_path(program: &str) -> bool {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path).any(|folder| folder.join(program).is_file())
}

/// Fails, with the remedy, unless every toolchain is installed.
pub fn check_toolchains() -> Result<()> {
    let mut missing: Vec<_> = PROGRAMS
        .into_iter()
        .filter(|program| !is_on_path(program))
        .map(String::from)
        .collect();

    let debian = DEBIAN_FILES.map(|file| Path::new(DEBIAN_LIBRARIES).join(file));
    let rocm = ROCM_FILES.map(|file| rocm_prefix().join(file));
    missing.extend(
        debian
            .iter()
            .chain(&rocm)
            .chain([&peer::library()])
            .filter(|file| !file.exists())
            .map(|file| file.display().to_string()),
    );
    ensure!(
        missing.is_empty(),
        "these are not installed:\n  {}\nOn Debian 12, `.ci/install-toolchains` installs them all; it needs pip and micromamba.\n\
         If ROCm 6.3.3 is in another folder, set BAREHIP_ROCM to it.",
        missing.join("\n  ")
    );
    Ok(())
}

/// Runs the workspace's ignored tests, on the release libraries. `arguments` go to the test binaries.
pub fn run_tests(arguments: &[String]) -> Result<()> {
    check_toolchains()?;
    let mut test = cargo();
    // `--tests` leaves out doc examples, where "ignore" means "not meant to compile".
    test.args([
        "test",
        "--workspace",
        "--tests",
        "--no-fail-fast",
        "--",
        "--ignored",
    ])
    .args(arguments);
    if !arguments.iter().any(|word| word.contains(ON_DEMAND)) {
        test.args(["--skip", ON_DEMAND]);
    }
    test.env("BAREHIP_ROCM", std::path::absolute(rocm_prefix())?);
    if env::var_os(PROFILE_VARIABLE).is_none() {
        test.env(PROFILE_VARIABLE, "release");
    }
    run(&mut test)
}
