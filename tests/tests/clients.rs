//! The HIP programs in `clients/`, built by real toolchains, on our runtime and on AMD's.
//!
//! barehip runs with the model's `strict-ring`, `strict-flush` and `evict`, which AMD's runtimes are not held to. A new client
//! must build with each release of HIP.

use system_tests::{Hip, Program, Run, client_names, models_for};

/// The clients that move data or code in the most different ways.
const MEMORY_CLIENTS: [&str; 8] = [
    "copies",
    "fills",
    "modules",
    "pinned_memory",
    "scratch_growth",
    "streams",
    "struct_arguments",
    "variables",
];

fn ours() -> Run {
    Run::on("gfx90a")
}

/// Runs them all before it fails, so that one log shows every broken client.
#[track_caller]
fn check(names: &[impl AsRef<str>], hip: Hip, level: &str, run: &Run) {
    assert!(!names.is_empty());
    let mut failed = Vec::new();
    for name in names.iter().map(AsRef::as_ref) {
        let program = Program::client(name, hip).flag(level).compile();
        if let Err(outcome) = run.check_client(&program, hip) {
            eprintln!("{name}: {outcome}");
            failed.push(name);
        }
    }
    assert!(
        failed.is_empty(),
        "{} of {} failed: {failed:?}",
        failed.len(),
        names.len()
    );
}

#[test]
#[ignore = "needs hipcc"]
fn hip_5_optimised() {
    check(&client_names(), Hip::Five, "-O2", &ours());
}

#[test]
#[ignore = "needs hipcc"]
fn hip_5_unoptimised() {
    check(&client_names(), Hip::Five, "-O0", &ours());
}

#[test]
#[ignore = "needs clang-19 and ROCm"]
fn hip_6_optimised() {
    check(&client_names(), Hip::Six, "-O2", &ours());
}

#[test]
#[ignore = "needs clang-19 and ROCm"]
fn hip_6_unoptimised() {
    check(&client_names(), Hip::Six, "-O0", &ours());
}

#[test]
#[ignore = "needs clang-19 and HIP 7's headers"]
fn hip_7_optimised() {
    check(&client_names(), Hip::Seven, "-O2", &ours());
}

#[test]
#[ignore = "needs clang-19 and ROCm"]
fn with_a_small_bar() {
    check(
        &MEMORY_CLIENTS,
        Hip::Six,
        "-O2",
        &ours().options("small-bar"),
    );
}

#[test]
#[ignore = "needs hipcc"]
fn with_the_driver_of_linux_6_1() {
    check(
        &MEMORY_CLIENTS,
        Hip::Five,
        "-O2",
        &ours().options("linux-6.1"),
    );
}

#[test]
#[ignore = "needs hipcc, clang-19 and ROCm"]
fn under_a_hostile_schedule() {
    check(
        &client_names(),
        Hip::Six,
        "-O2",
        &ours().options("hostile=1").sanitized(),
    );
    check(
        &client_names(),
        Hip::Five,
        "-O2",
        &ours().options("hostile=2,small-bar"),
    );
}

#[test]
#[ignore = "needs clang-19 and ROCm"]
fn on_demand_the_sanitizer_is_silent() {
    let mut failed = Vec::new();
    for model in models_for("sanitizer") {
        for name in client_names() {
            for (level, options) in [("-O2", ""), ("-O2", "hostile=3"), ("-O0", "")] {
                let program = Program::client(&name, Hip::Six).targets(model).flag(level);
                let run = Run::on(model).options(options).sanitized();
                if let Err(outcome) = run.check_client(&program.compile(), Hip::Six) {
                    eprintln!("{name}: {outcome}");
                    failed.push(format!("{name} {level} on {model} {options}"));
                }
            }
        }
    }
    assert!(failed.is_empty(), "{failed:?}");
}

#[test]
#[ignore = "needs hipcc and Debian's ROCm"]
fn on_amds_5_2_runtime() {
    check(
        &client_names(),
        Hip::Five,
        "-O2",
        &ours().amd_runtime(Hip::Five),
    );
}

#[test]
#[ignore = "needs clang-19 and ROCm"]
fn on_amds_6_3_runtime() {
    check(
        &client_names(),
        Hip::Six,
        "-O2",
        &ours().amd_runtime(Hip::Six),
    );
}

#[test]
#[ignore = "needs clang-19 and ROCm"]
fn on_amds_7_2_runtime() {
    let amds = ours().amd_runtime(Hip::Seven);
    check(&client_names(), Hip::Seven, "-O2", &amds);
}

#[test]
#[ignore = "needs hipcc, clang-19 and ROCm"]
fn an_rpath_to_amds_library_does_not_win() {
    for hip in [Hip::Five, Hip::Six] {
        let rpath = format!("-Wl,--disable-new-dtags,-rpath,{}", hip.amd_lib().display());
        let program = Program::client("saxpy", hip).link(rpath).compile();
        ours().check_client(&program, hip).unwrap();
    }
}
