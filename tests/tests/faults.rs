//! GPU faults as a C program meets them: HIP's codes, the message, and `hipDeviceReset`.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use system_tests::{Program, Run, dist, finish, fixture};
use xtask::abi::Abi;

// hipErrorIllegalAddress and hipErrorLaunchFailure.
const FINAL: &str = "700 700 700, reset 700";
const RECOVERED: &str = "719 719 719, reset 0, then 7";

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    let program = Program::c(&fixture("programs/faults.c"))
        .flag("-pthread")
        .flag("-Wno-unused-function");
    program.link(dist().hip_library(Abi::HIP_7)).compile()
});

fn command(run: &Run, kernel: &str, memory: &str) -> Command {
    let mut command = run.command(&*PROGRAM);
    command.arg(fixture("../crates/hip-rt/tests/kernels/traps.bundle"));
    command.args([kernel, memory]);
    command
}

/// Returns the program's standard error.
#[track_caller]
fn check(command: &mut Command, words: &[&str], codes: &str) -> String {
    let outcome = finish(command).succeeded();
    let (message, last) = outcome.stdout.split_once('\n').unwrap();
    assert_eq!(last, codes, "{message}");
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
    outcome.stderr
}

#[test]
fn each_fault_has_hips_code_and_a_message_on_each_model() {
    for chip in ["gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201"] {
        for (kernel, memory, words, codes) in [
            ("stores", "null", "not mapped on the GPU", FINAL),
            ("stores", "read-only", "wrote to read-only memory", FINAL),
            (
                "illegal_instruction",
                "null",
                "illegal instruction",
                RECOVERED,
            ),
            ("aborts", "null", "aborted or failed an assert", RECOVERED),
            ("misaligned_atomic", "zeros", "memory violation", RECOVERED),
            ("spoils_itself", "null", "a GPU queue stopped", RECOVERED),
        ] {
            let name = format!("{kernel:?}");
            let mut command = command(&Run::on(chip), kernel, memory);
            let from_model = check(&mut command, &[words, &name], codes);
            let names_it = from_model.contains(&format!("of kernel {name}, at pc"));
            assert!(names_it || kernel == "spoils_itself", "{from_model}");
        }
    }
}

#[test]
fn a_reset_of_the_gpu_is_final() {
    for options in ["reset-at=2", "reset-at=2,linux-6.1"] {
        let mut command = command(&Run::on("gfx90a").options(options), "gate", "zeros");
        check(
            &mut command,
            &["reset the GPU", "restart"],
            "719 719 719, reset 719",
        );
    }
}

/// With the largest core file that the process may ask for, or none.
fn null_store(may_dump_core: bool) -> Command {
    let mut command = command(&Run::on("gfx90a"), "stores", "null");
    // SAFETY: both calls are safe between fork and exec, and `limit` is valid for them.
    unsafe {
        command.pre_exec(move || {
            let mut limit = std::mem::zeroed();
            libc::getrlimit(libc::RLIMIT_CORE, &raw mut limit);
            limit.rlim_cur = if may_dump_core { limit.rlim_max } else { 0 };
            libc::setrlimit(libc::RLIMIT_CORE, &raw const limit);
            Ok(())
        })
    };
    command
}

#[test]
fn a_null_store_is_an_error_whatever_the_core_limit() {
    for may_dump_core in [false, true] {
        let words = ["page at 0x0;", "null pointer", "\"stores\""];
        check(&mut null_store(may_dump_core), &words, FINAL);
    }
}

#[test]
fn a_fault_aborts_only_on_request() {
    check(
        null_store(false).env("BAREHIP_ABORT_ON_FAULT", "0"),
        &[],
        FINAL,
    );
    let outcome = finish(null_store(false).env("BAREHIP_ABORT_ON_FAULT", "1"));
    assert_eq!(outcome.status.signal(), Some(libc::SIGABRT));
    let line = "barehip: device 0: a kernel touched memory that is not mapped";
    assert!(outcome.stderr.contains(line), "{}", outcome.stderr);
}
