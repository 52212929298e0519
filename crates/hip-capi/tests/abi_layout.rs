//! Checks `src/abi` against AMD's headers and libraries, and against clang.

use std::fmt::Write;
use std::mem::offset_of;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

// Compiled here as well, because its facts exist only under `cfg(test)`.
#[path = "../src/abi/mod.rs"]
pub mod abi;

use abi::{Fact, FatBinaryWrapper, HipError};

const PRELUDE: &str = r#"
#include <cstddef>
#include <cstdio>
#include <cstring>
#include <hip/hip_runtime_api.h>
#if HIP_VERSION_MAJOR >= 6
#include <hip/hip_deprecated.h>
#else
#include <hip/hiprtc.h>
#define hipDeviceProp_tR0000 hipDeviceProp_t
#endif
#define ARCH_BIT(field) \
  [] { hipDeviceArch_t a{}; a.field = 1; unsigned bits; memcpy(&bits, &a, 4); return bits; }()
"#;

const REMOVED_IN_HIP_7: [&str; 1] = ["HIP_MEMSET_NODE_PARAMS"];

/// Past the highest error code.
const CODES_PROBED: i32 = 1100;

fn rocm() -> PathBuf {
    let default = || env::home_dir().unwrap().join(".cache/barehip/rocm-6.3.3");
    env::var_os("BAREHIP_ROCM").map_or_else(default, PathBuf::from)
}

fn stdout_of(command: &mut Command) -> String {
    let output = command.output();
    let output = output.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?} failed:\n{errors}");
    String::from_utf8(output.stdout).unwrap()
}

/// What a `main` with this body prints, when built for this major version of HIP.
fn run_cpp(major: u32, body: &str, link_hip: bool) -> String {
    let folder = tempfile::tempdir().unwrap();
    let (source, program) = (folder.path().join("probe.cpp"), folder.path().join("probe"));
    let version_check = format!("static_assert(HIP_VERSION_MAJOR == {major});");
    let text = format!("{PRELUDE}{version_check}\nint main() {{\n{body}}}\n");
    fs::write(&source, text).unwrap();

    let mut compile = Command::new("clang++-19");
    compile.args(["-std=c++17", "-w", "-D__HIP_PLATFORM_AMD__"]);
    compile.arg(&source).arg("-o").arg(&program);
    if major == 6 {
        let libraries = rocm().join("lib");
        compile.arg("-I").arg(rocm().join("include"));
        compile.arg("-L").arg(&libraries);
        compile.arg("-rpath").arg(&libraries);
    }
    if major == 7 {
        compile.arg("-I").arg(rocm().join("hip-7.2"));
    }
    stdout_of(compile.args(link_hip.then_some("-lamdhip64")));
    stdout_of(Command::new(program).env_remove("LD_LIBRARY_PATH"))
}

fn check_headers(major: u32) {
    let all = || inventory::iter::<Fact>.into_iter();
    assert!(all().count() > 1000, "the declarations gave no facts");
    let is_marked = |fact: &Fact, major| fact.only_in.is_empty() || fact.only_in.contains(&major);
    // What holds for HIP 6 holds for 7, unless it was removed or 7 has a fact of its own.
    let is_changed = |old: &Fact| {
        REMOVED_IN_HIP_7
            .iter()
            .any(|name| old.expression.contains(name))
            || all().any(|new| new.only_in == [7] && new.expression == old.expression)
    };
    let facts = all().filter(|fact| match major {
        7 => fact.only_in.contains(&7) || is_marked(fact, 6) && !is_changed(fact),
        _ => is_marked(fact, major),
    });
    let codes = HipError::ALL.iter();
    let codes =
        codes.filter_map(
            |&code| match major == 7 && HipError::SINCE_HIP_7.contains(&code) {
                true => Some((code, code.0)),
                false => Some((code.before_hip_7()?, code.0)),
            },
        );
    let ours: Vec<(&str, i64)> = facts
        .map(|fact| (fact.expression, fact.value))
        .chain(codes.map(|(code, number)| (code.name().to_str().unwrap(), number.into())))
        .chain([("sizeof(hipError_t)", size_of::<HipError>() as i64)])
        .collect();

    let mut body = String::new();
    for (expression, _) in &ours {
        let expression = match major == 5 && expression.contains("hipPointerAttribute_t") {
            true => expression.replace("type)", "memoryType)"),
            false => expression.to_string(),
        };
        writeln!(body, r#"printf("%lld\n", (long long)({expression}));"#).unwrap();
    }
    let output = run_cpp(major, &body, false);
    assert_eq!(output.lines().count(), ours.len());
    let wrong: Vec<_> = (ours.iter().zip(output.lines()))
        .filter(|((_, value), theirs)| value.to_string() != *theirs)
        .map(|((expression, value), theirs)| format!("{expression} is {theirs}, not {value}"))
        .collect();
    assert!(wrong.is_empty(), "in HIP {major}: {wrong:#?}");
}

fn check_error_text(major: u32, string_of: fn(HipError) -> &'static std::ffi::CStr) {
    let body = format!(
        r#"for (int i = 0; i < {CODES_PROBED}; i++)
             printf("%s|%s\n", hipGetErrorName((hipError_t)i), hipGetErrorString((hipError_t)i));"#
    );
    let output = run_cpp(major, &body, true);
    assert_eq!(output.lines().count(), CODES_PROBED as usize);
    for (code, theirs) in (0..).map(HipError).zip(output.lines()) {
        let code = code.before_hip_7().unwrap_or(HipError::UNKNOWN);
        let [name, string] = [code.name(), string_of(code)].map(|text| text.to_str().unwrap());
        assert_eq!(format!("{name}|{string}"), theirs, "code {}", code.0);
    }
}

#[test]
#[ignore = "needs clang-19 and Debian's libamdhip64-dev"]
fn layouts_and_values_are_those_of_hip_5() {
    check_headers(5);
}

#[test]
#[ignore = "needs clang-19 and ROCm"]
fn layouts_and_values_are_those_of_hip_6() {
    check_headers(6);
}

#[test]
#[ignore = "needs clang-19 and HIP 7's headers"]
fn layouts_and_values_are_those_of_hip_7() {
    check_headers(7);
}

#[test]
#[ignore = "needs clang-19 and Debian's libamdhip64-dev"]
fn hip_5_describes_each_error_by_its_name() {
    check_error_text(5, HipError::name);
}

#[test]
#[ignore = "needs clang-19 and ROCm"]
fn error_names_and_descriptions_are_those_of_hip_6() {
    check_error_text(6, HipError::description);
}

#[test]
#[ignore = "needs clang-19"]
fn the_fat_binary_wrapper_is_what_clang_emits() {
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("variable.hip");
    fs::write(&source, "__attribute__((device)) int variable;").unwrap();
    let flags = "--cuda-host-only -nogpuinc -nogpulib -S -emit-llvm -o -".split(' ');
    let ir = stdout_of(Command::new("clang++-19").args(flags).arg(source));

    let (magic, version) = (FatBinaryWrapper::MAGIC, FatBinaryWrapper::VERSION);
    let expected =
        format!("{{ i32, i32, ptr, ptr }} {{ i32 {magic}, i32 {version}, ptr @__hip_fatbin");
    assert!(ir.contains(&expected), "{ir}");
    assert_eq!(offset_of!(FatBinaryWrapper, magic), 0);
    assert_eq!(offset_of!(FatBinaryWrapper, version), 4);
    assert_eq!(offset_of!(FatBinaryWrapper, binary), 8);
    assert_eq!(size_of::<FatBinaryWrapper>(), 24);
}
