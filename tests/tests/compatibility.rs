//! Other people's software, unmodified. `cargo xtask clients` leaves out the tests marked `on_demand`
//! unless they are named. With `BAREHIP_RUNTIME=system` they run on AMD's runtime instead.

use std::env;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use system_tests::{Hip, Program, Run, finish_within, fixture};
use xtask::clients::rocm_prefix;
use xtask::root::Root;

const TIME_LIMIT: Duration = Duration::from_secs(30 * 60);

fn uses_amds_runtime() -> bool {
    env::var("BAREHIP_RUNTIME").is_ok_and(|runtime| runtime == "system")
}

fn run(hip: Hip) -> Run {
    run_on("gfx90a", hip)
}

fn run_on(gpu: &str, hip: Hip) -> Run {
    let ours = Run::on(gpu);
    if uses_amds_runtime() {
        ours.amd_runtime(hip)
    } else {
        ours
    }
}

#[track_caller]
fn check(command: &mut Command, hip: Hip) {
    let outcome = finish_within(command, TIME_LIMIT);
    print!("{}", outcome.stdout);
    if let Err(outcome) = run(hip).judge_client(outcome, hip) {
        panic!("{outcome}");
    }
}

fn source(name: &str) -> PathBuf {
    fixture("compatibility").join(name)
}

fn rocrand(generators: &[&str]) {
    let program = Program::hip(&source("rocrand.hip"), Hip::Five);
    let program = program.link("-lrocrand").link("-lhiprand").compile();
    check(run(Hip::Five).command(program).args(generators), Hip::Five);
}

/// Runs a script with some of the folders of packages that `.ci/install-toolchains` makes.
fn python(script: &str, packages: &[&str]) -> Command {
    python_on("gfx90a", script, packages)
}

fn python_on(gpu: &str, script: &str, packages: &[&str]) -> Command {
    let packages = packages.iter().map(|name| rocm_prefix().join(name));
    let mut command = run_on(gpu, Hip::Six).command("python3");
    command.arg("-B").arg(source(script));
    command.env("PYTHONPATH", env::join_paths(packages).unwrap());
    // Where clients look for the compiler, and for the runtime beside it.
    command.env("ROCM_PATH", rocm_prefix());
    command
}

fn with_tinygrad(script: &str) {
    let mut command = python(script, &["tinygrad", "python"]);
    command.envs([
        ("DEV", "HIP"),
        ("CACHELEVEL", "0"),
        // For its CPU device.
        ("CC", "clang-15"),
        ("HF_HUB_DISABLE_PROGRESS_BARS", "1"),
        ("HF_HUB_VERBOSITY", "error"),
    ]);
    check(&mut command, Hip::Six);
}

#[test]
#[ignore = "needs clang-19 and ROCm"]
fn hiprtc_compiles_for_the_gpu_that_is_present() {
    let program = Program::hip(&source("hiprtc.hip"), Hip::Six);
    // Linked as HIP 5's programs are, to libamdhip64 alone, and then as later ones are.
    let rpath = format!("-Wl,-rpath,{}", Hip::Six.amd_lib().display());
    let program = program.link(rpath);
    for program in [
        program.clone(),
        program.link("-Wl,--no-as-needed").link("-lhiprtc"),
    ] {
        check(&mut run(Hip::Six).command(program.compile()), Hip::Six);
    }
}

#[test]
#[ignore = "needs hipcc, rocRAND and hipRAND"]
fn rocrand_and_hiprand() {
    rocrand(&["philox", "mtgp32", "sobol32", "sobol64", "hiprand"]);
}

#[test]
#[ignore = "needs hipcc, rocRAND and hipRAND"]
fn on_demand_rocrand_generators_that_are_slow_to_seed() {
    rocrand(&["xorwow", "mrg32k3a"]);
}

#[test]
#[ignore = "needs hipcc and rocPRIM"]
fn on_demand_rocprim() {
    let program = Program::hip(&source("rocprim.hip"), Hip::Five).compile();
    check(&mut run(Hip::Five).command(program), Hip::Five);
}

#[test]
#[ignore = "needs ROCm and AMD's Python bindings"]
fn amds_python_bindings() {
    check(&mut python("with_bindings.py", &["python"]), Hip::Six);
}

#[test]
#[ignore = "needs ROCm and tinygrad"]
fn tinygrad() {
    with_tinygrad("with_tinygrad.py");
}

#[test]
#[ignore = "needs ROCm, tinygrad and a download of 350 MB"]
fn on_demand_distilgpt2() {
    with_tinygrad("with_distilgpt2.py");
}

fn triton_on(gpu: &str) {
    let cache = tempfile::tempdir().unwrap();
    let mut command = python_on(gpu, "with_triton.py", &["triton"]);
    command.env("TRITON_CACHE_DIR", cache.path());
    check(command.env("TRITON_DEFAULT_FP_FUSION", "1"), Hip::Six);
}

#[test]
#[ignore = "needs Triton"]
fn triton() {
    triton_on("gfx90a");
}

#[test]
#[ignore = "needs Triton"]
fn on_demand_triton_on_gfx950() {
    triton_on("gfx950");
}

#[test]
#[ignore = "needs rocRAND"]
fn rocrand_fills_a_rust_programs_buffer() {
    let build = ["build", "--quiet", "--workspace", "--example", "rocrand"];
    xtask::run(xtask::cargo().args(build)).unwrap();
    let outcome = Run::on("gfx90a").program(xtask::target_dir().join("debug/examples/rocrand"));
    let expected = "rocRAND wrote [6627e8d5, e169c58d, bc57ac4c, 9b00dbd8]\n";
    assert_eq!(
        (&*outcome.stdout, &*outcome.stderr),
        (expected, ""),
        "{outcome}"
    );
}

#[test]
#[ignore = "needs bubblewrap, and Debian roots with rocBLAS"]
fn on_demand_rocblas_multiplies_a_rust_programs_matrices() {
    let build = ["build", "--quiet", "--workspace", "--example", "rocblas"];
    xtask::run(xtask::cargo().args(build)).unwrap();
    for (root, package) in [(Root::Rocm6, "librocblas4"), (Root::Rocm7, "librocblas5")] {
        root.install(&[package]).unwrap();
        let mut command = root.command(system_tests::barehip().get_program());
        command.args(["run", "--sim", "gfx90a", "--"]);
        command.arg(xtask::target_dir().join("debug/examples/rocblas"));
        let outcome = finish_within(&mut command, TIME_LIMIT).succeeded();
        let expected = "rocBLAS found [58.0, 64.0, 139.0, 154.0]\n";
        assert_eq!((&*outcome.stdout, &*outcome.stderr), (expected, ""));
    }
}
