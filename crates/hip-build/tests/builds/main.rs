//! Builds with real compilers, and runs what they make on the software GPU.

// The generated code names that crate's two types, and these serve as well.
extern crate self as half;

mod compilers;
mod language;
mod maths;
mod printing;
mod rust;
mod typed;

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use hip_build::{Build, Error, Headers};
use hip_rt::{Device, Module, Runtime};

macro_rules! sixteen_bits {
    ($($name:ident)*) => {$(
        #[allow(non_camel_case_types, missing_docs)]
        #[derive(Clone, Copy, Debug, PartialEq)]
        #[repr(transparent)]
        pub struct $name(u16);
        // SAFETY: it is a number.
        unsafe impl hip_rt::Zeroable for $name {}
        // SAFETY: it is a number.
        unsafe impl hip_rt::Pod for $name {}
    )*};
}
sixteen_bits!(f16 bf16);

/// A compiler, whose headers it uses, and the chip that it builds for.
type Setup = (&'static str, Headers, &'static str);

/// One of each wave size.
const USUAL: [Setup; 2] = [
    ("clang-19", Headers::Builtin, "gfx90a"),
    ("clang-22", Headers::Builtin, "gfx1100"),
];
const OTHERS: [Setup; 7] = [
    ("clang-15", Headers::Builtin, "gfx90a"),
    ("clang-15", Headers::Builtin, "gfx1030"),
    ("clang-19", Headers::Builtin, "gfx1201"),
    ("clang-22", Headers::Builtin, "gfx900"),
    ("clang-22", Headers::Builtin, "gfx942"),
    ("clang-22", Headers::Builtin, "gfx1030"),
    ("clang-22", Headers::Builtin, "gfx1201"),
];
/// What passes on these too is HIP's meaning, and not only ours.
const AMDS: [Setup; 2] = [
    ("clang-19", Headers::Rocm, "gfx1100"),
    ("clang-19", Headers::Rocm, "gfx90a"),
];

fn source(name: &str) -> PathBuf {
    (Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/builds/sources")).join(name)
}

/// Where `.ci/install-toolchains` puts things.
fn toolchains() -> PathBuf {
    let usual = || env::home_dir().unwrap().join(".cache/barehip/rocm-6.3.3");
    env::var_os("BAREHIP_ROCM").map_or_else(usual, PathBuf::from)
}

fn set_up(build: Build, (compiler, headers, chip): Setup) -> Build {
    let build = build.compiler(compiler).headers(headers).target(chip);
    if headers == Headers::Builtin {
        return build;
    }
    let rocm = toolchains().display().to_string();
    (build.flag(format!("--rocm-path={rocm}")))
        .flag(format!("--rocm-device-lib-path={rocm}/lib/amdgcn/bitcode"))
        .flag(format!("-isystem{rocm}/include"))
        .flag("--hip-version=6.2.41134")
        .flag("-DHIP_ENABLE_WARP_SYNC_BUILTINS")
}

fn device(chip: &str) -> Device {
    let gpu = kfd_sim::SoftwareGpu::new(kfd_sim::Config::new(chip).unwrap()).unwrap();
    Runtime::with_driver(gpu).unwrap().device(0).unwrap()
}

fn load(build: Build, setup: Setup) -> Module {
    let bundle = set_up(build, setup).to_bundle().unwrap();
    device(setup.2).load_module(&bundle).unwrap()
}

/// Runs the calling test again in a process of its own, where [`part`] gives `part`.
fn again(part: &str) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--include-ignored", "--nocapture", "--exact"]);
    command.arg(std::thread::current().name().unwrap());
    command.env("HIP_BUILD_TEST_PART", part);
    command
}

fn part() -> Option<String> {
    env::var("HIP_BUILD_TEST_PART").ok()
}

/// Its standard output and error.
#[track_caller]
fn passes(command: &mut Command) -> (String, String) {
    let ran = command.output().unwrap();
    let [out, error] = [ran.stdout, ran.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(out.contains("ok. 1 passed"), "{out}{error}");
    (out, error)
}

#[track_caller]
fn assert_says<T>(result: Result<T, Error>, words: &str) {
    let said = format!("{:?}", result.err().expect("an error"));
    assert!(said.contains(words), "{said}");
}
