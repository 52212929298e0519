//! What each library does in its own release's way, its stubs, and its log.

use std::fs;
use std::process::Command;

use system_tests::{Outcome, Program, Run, dist, finish, fixture};
use xtask::abi::{ABIS, Abi};

fn command(abi: Abi, part: &str) -> Command {
    let program = Program::c(&fixture("programs/releases.c"));
    let program = program.link(dist().hip_library(abi)).link("-ldl").compile();
    let mut command = Run::on("gfx90a,gfx90a").command(program);
    command.arg(part);
    command
}

fn run(abi: Abi, part: &str, variables: &[(&str, &str)]) -> Outcome {
    finish(command(abi, part).envs(variables.iter().copied())).succeeded()
}

#[test]
fn only_hip_7_keeps_an_error_past_a_success() {
    for abi in ABIS {
        let expected = match abi {
            Abi::HIP_7 => "0 101 101 0 hipErrorInvalidTexture\n",
            _ => "0 0 0 0 hipErrorUnknown\n",
        };
        assert_eq!(run(abi, "last_error", &[]).stdout, expected);
    }
}

#[test]
fn hip_7_finds_functions_and_their_per_thread_variants() {
    assert_eq!(run(Abi::HIP_7, "lookup", &[]).stdout, "11111111\n");
}

#[test]
fn a_stub_is_not_supported_and_says_its_name_once() {
    assert!(!dist().implements("hipGLGetDevices"));
    for abi in ABIS {
        let outcome = run(abi, "stub", &[]);
        assert_eq!(outcome.stdout, "801 801 801\n");
        assert_eq!(
            outcome.stderr,
            "barehip: hipGLGetDevices is not implemented\n"
        );
    }
    assert_eq!(
        run(Abi::HIP_6, "stub", &[("AMD_LOG_LEVEL", "0")]).stderr,
        ""
    );
}

#[test]
fn halves_are_rounded_to_the_nearest_even() {
    let outcome = run(Abi::HIP_5, "halves", &[]);
    assert_eq!(outcome.stdout, "-2.5 5.96046e-08 6800 7c00\n");
}

#[test]
fn hiprtc_is_forwarded_or_said_to_be_missing() {
    let outcome = run(Abi::HIP_6, "rtc", &[]);
    let installed = finish(Command::new("/sbin/ldconfig").arg("-p")).stdout;
    if installed.contains("libhiprtc.so") {
        return assert_eq!(outcome.stdout, "0 HIPRTC_SUCCESS\n");
    }
    let remedy = "hipRTC is not installed: put ROCm's libhiprtc.so on LD_LIBRARY_PATH\n";
    assert_eq!(outcome.stdout, format!("11 {remedy}"));
    assert_eq!(outcome.stderr, format!("barehip: {remedy}"));
}

#[test]
fn each_log_level_adds_to_the_one_below() {
    let log = |level, mask| {
        let variables = [
            ("AMD_LOG_LEVEL", level),
            ("AMD_LOG_MASK", mask),
            ("HIP_VISIBLE_DEVICES", "0"),
        ];
        run(Abi::HIP_6, "logged", &variables).stderr
    };
    let additions = [
        "hipErrorInvalidDevice in hipSetDevice: there is no device -3\n",
        "HIP_VISIBLE_DEVICES",
        "] hipSetDevice(deviceId=-3)\n",
        "] hipFree returned hipSuccess after ",
    ];
    for (count, level) in ["0", "1", "2", "3", "4"].into_iter().enumerate() {
        let log = log(level, "");
        for (index, addition) in additions.iter().enumerate() {
            assert_eq!(log.contains(addition), index < count, "{level}: {log}");
        }
    }
    assert_eq!(log("4", "0xfe"), log("2", ""));
}

#[test]
fn the_log_goes_to_a_file_for_each_process() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = command(Abi::HIP_6, "logged");
    command
        .env("AMD_LOG_LEVEL", "1")
        .env("AMD_LOG_LEVEL_FILE", folder.path().join("log"));
    assert_eq!(finish(&mut command).succeeded().stderr, "");
    let file = folder.path().read_dir().unwrap().next().unwrap().unwrap();
    assert!(file.file_name().to_string_lossy().starts_with("log_"));
    assert!(
        fs::read_to_string(file.path())
            .unwrap()
            .contains("in hipSetDevice")
    );
}
