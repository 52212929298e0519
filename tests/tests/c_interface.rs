//! The C interface under bad input, and what its launch path costs.

use std::collections::BTreeMap;
use std::path::PathBuf;

use system_tests::{Hip, MODELS, Outcome, Program, Run, dist, finish, fixture};
use xtask::abi::{ABIS, Abi};

/// Each bad call, HIP's code for it, and words that our message must hold.
const BAD_CALLS: &[(&str, i32, &str)] = &[
    ("missing file", 301, "/no/such/file.co"),
    ("junk image", 200, "invalid GPU code image"),
    ("truncated image", 200, "truncated"),
    (
        "module for another GPU",
        209,
        "wanted gfx90a:sramecc+:xnack-, found gfx900",
    ),
    ("program for another GPU", 209, "--offload-arch=gfx90a"),
    ("missing kernel", 500, "no kernel named \"absent\""),
    ("missing variable", 500, "no variable named \"absent\""),
    ("unregistered kernel", 98, "not the address of a kernel"),
    ("unregistered variable", 13, "__device__"),
    ("module launch, zero grid", 9, "grid (1, 0, 1)"),
    ("<<<>>>, zero grid", 9, "at least 1"),
    ("module launch, zero block", 9, "block (1, 1, 0)"),
    ("<<<>>>, zero block", 9, "at least 1"),
    (
        "module launch, 2^32 work-items",
        9,
        "5000000000 work-items in x",
    ),
    ("<<<>>>, 2^32 work-items", 9, "at most 4294967295"),
    ("module launch, large block", 1, "2048 work-items"),
    ("<<<>>>, large block", 1, "the limit is 1024"),
    ("module launch, LDS over the device's", 1, "65537 bytes"),
    ("<<<>>>, LDS over the device's", 1, "the device has 65536"),
    (
        "module launch, LDS over what the kernel leaves",
        1,
        "declares 1024",
    ),
    (
        "<<<>>>, LDS over what the kernel leaves",
        1,
        "limit is 64512",
    ),
    ("LDS attribute too large", 1, "64513 bytes"),
    ("LDS over the attribute", 1, "limit is 16"),
    ("launch bounds", 719, "__launch_bounds__"),
    ("null function", 400, "the function is null"),
    ("kernelParams and extra", 1, "not both"),
    ("no arguments", 1, "argument 1"),
    ("empty configuration", 52, "without <<<"),
    ("stub without <<<>>>", 9, "grid (0, 0, 0)"),
    (
        "free of a stray pointer",
        1,
        "not the start of a live allocation",
    ),
    ("copy past the end", 1, "needs 5 bytes"),
    ("stream as event", 400, "is no event handle"),
    ("stale stream", 709, "no longer exists"),
    ("stale function", 400, "no longer exists"),
    ("copy from freed memory", 1, "not live device memory"),
    (
        "copy from freed memory, of no kind",
        1,
        "not live device memory",
    ),
    ("volume past the end", 1, "needs 8 bytes"),
    ("prefetch past the end", 1, "101 bytes"),
    ("advice for no device", 101, "no device 7"),
    ("memory from before a reset", 1, "live allocation"),
    ("stream from before a reset", 709, "no longer exists"),
];

fn c_program(name: &str, library: PathBuf) -> Program {
    Program::c(&fixture(&format!("programs/{name}.c"))).link(library)
}

fn bad_input(run: &Run, program: &Program, log_level: &str) -> Outcome {
    let mut command = run.command(program.compile());
    command
        .args(["probes.bundle", "probes.gfx900.bundle"].map(|name| fixture("kernels").join(name)));
    finish(command.env("AMD_LOG_LEVEL", log_level)).succeeded()
}

/// Each call's code and message, by name.
fn reports(outcome: &Outcome) -> BTreeMap<&str, (i32, &str)> {
    let fields = outcome
        .stdout
        .lines()
        .map(|line| Vec::from_iter(line.split('\t')));
    fields
        .map(|fields| (fields[0], (fields[1].parse().unwrap(), fields[2])))
        .collect()
}

#[test]
fn each_bad_call_gives_hips_code_and_its_cause_and_the_next_launch_works() {
    let later = MODELS[1..].iter().map(|&model| (Abi::HIP_6, model));
    for (abi, model) in ABIS.map(|abi| (abi, MODELS[0])).into_iter().chain(later) {
        let program = c_program("bad_input", dist().hip_library(abi));
        let outcome = bad_input(&Run::on(model).options("hostile=1"), &program, "");
        let reports = reports(&outcome);
        assert_eq!(reports.len(), BAD_CALLS.len());
        let mut wrong = Vec::new();
        for &(name, code, words) in BAD_CALLS {
            let (given, message) = reports[name];
            let code = match abi {
                Abi::HIP_7 if name.starts_with("module launch") => 1,
                Abi::HIP_7 if name.ends_with("large block") => 9,
                Abi::HIP_7 if name == "stale stream" => 1,
                _ => code,
            };
            let words = match model {
                "gfx90a" | "gfx942" => words.replace("gfx90a", model),
                _ => words
                    .replace(":sramecc+:xnack-", "")
                    .replace("gfx90a", model),
            };
            if given != code || !message.contains(&words) {
                wrong.push((name, given, message));
            }
        }
        assert!(wrong.is_empty(), "HIP {} on {model}: {wrong:#?}", abi.major);
        // Only the program for another GPU is its user's to mend.
        let remedy = format!("--offload-arch={model}\n");
        assert!(outcome.stderr.ends_with(&remedy), "{outcome}");
        assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
    }
}

#[test]
fn the_log_variable_prints_each_failure() {
    let program = c_program("bad_input", dist().hip_library(Abi::HIP_6));
    for (level, logs) in [("0", false), (" 0 ", false), ("1", true), ("2\r", true)] {
        let log = bad_input(&Run::on("gfx90a"), &program, level).stderr;
        let line =
            "barehip: hipErrorFileNotFound in hipModuleLoad: cannot read \"/no/such/file.co\"";
        assert_eq!(
            (log.starts_with(line), log.is_empty()),
            (logs, !logs),
            "{level:?}: {log}"
        );
    }
}

#[test]
#[ignore = "needs ROCm 6.3.3"]
fn the_expected_codes_are_those_of_amds_runtime() {
    let program = c_program("bad_input", Hip::Six.amd_library()).flag("-DSAFE_FOR_ROCM");
    let outcome = bad_input(&Run::on("gfx90a").amd_runtime(Hip::Six), &program, "0");
    let reports = reports(&outcome);
    assert!(reports.len() > 20);
    let differences = Vec::from_iter(BAD_CALLS.iter().filter_map(|&(name, ours, _)| {
        let (theirs, _) = *reports.get(name)?;
        (theirs != ours).then_some((name, theirs))
    }));
    let deliberate = [
        // It says "invalid device function", which hides the cause. Its module calls say 209 too.
        ("program for another GPU", 98),
        // It ignores the attribute.
        ("LDS attribute too large", 0),
    ];
    assert_eq!(differences, deliberate);
}

#[test]
fn ten_thousand_warm_launches_make_no_allocation_and_no_system_call() {
    let program = c_program("warm_launches", dist().hip_library(Abi::HIP_6)).link("-pthread");
    for model in MODELS {
        let mut command = Run::on(model).command(program.compile());
        let outcome = finish(command.arg(fixture("kernels/probes.bundle"))).succeeded();
        assert_eq!(
            outcome.stdout,
            "control: 10000 allocations, 10000 system calls\n\
         module launch, null stream: 0 allocations, 0 system calls\n\
         module launch: 0 allocations, 0 system calls\n\
         <<<>>>: 0 allocations, 0 system calls\n\
         30003 ran, 0 failed\n",
            "{model}"
        );
    }
}

#[test]
fn a_hip_6_program_finishes_its_kernels_before_it_exits() {
    let program = c_program("last_kernels", dist().hip_library(Abi::HIP_6));
    let mut command = Run::on("gfx90a").command(program.compile());
    let outcome = finish(command.arg(fixture("kernels/probes.bundle"))).succeeded();
    assert_eq!(outcome.stdout, "200\n");
}
