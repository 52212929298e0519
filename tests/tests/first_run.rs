//! `barehip test-gpu` and `cargo xtask test-gpu`, over the preloaded software GPU.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use serde_json::Value;
use system_tests::{Outcome, barehip, dist, finish, finish_within, is_dev_profile};

/// How it ended, and its report.
fn finish_climb(command: &mut Command, arguments: &str) -> (Outcome, String) {
    let folder = tempfile::tempdir().unwrap();
    command.current_dir(folder.path());
    let outcome = finish_within(
        command.args(arguments.split_whitespace()),
        Duration::from_secs(900),
    );
    let report = fs::read_to_string(folder.path().join("gpu-report.txt"));
    let report = report.unwrap_or_else(|_| panic!("{outcome}"));
    (outcome, report)
}

/// No compiler is to be found, as on a machine that has only the tarball.
fn climb(arguments: &str, variables: &[(&str, &str)]) -> (Outcome, String) {
    let mut command = barehip();
    command.arg("test-gpu").env("PATH", "");
    finish_climb(command.envs(variables.iter().copied()), arguments)
}

/// The steps that a report shows with this result.
fn steps<'a>(report: &'a str, result: &str) -> Vec<&'a str> {
    let lines = report.lines().filter(|line| !line.starts_with(' '));
    lines
        .filter_map(|line| Some(line.split_once(&format!("  {result}, "))?.0.trim()))
        .collect()
}

/// The kinds of work that one step gives the GPU.
fn work_of(step: &str) -> Vec<String> {
    let record = tempfile::NamedTempFile::new().unwrap();
    let options = format!("record={}", record.path().display());
    climb(
        &format!("--sim gfx1100 --only {step}"),
        &[("KFD_SIM_OPTIONS", &options)],
    )
    .0
    .succeeded();
    let kind = |line: &str| {
        let entry: Value = serde_json::from_str(line).unwrap();
        let (kind, work) = (entry["kind"].as_str()?, entry["type"].as_str()?);
        let has_scratch = entry["fields"]["private_segment_size"].as_u64() > Some(0);
        Some(format!(
            "{kind} {work}{}",
            if has_scratch { " with scratch" } else { "" }
        ))
    };
    fs::read_to_string(record)
        .unwrap()
        .lines()
        .filter_map(kind)
        .collect()
}

#[test]
fn each_small_step_adds_what_it_is_named_for() {
    assert_eq!(work_of("allocate"), [""; 0]);
    let added = [
        ("empty-packet", "packet barrier_and"),
        ("kernel", "packet dispatch"),
        ("scratch", "packet dispatch with scratch"),
        ("copy-engine", "sdma copy"),
    ];
    for (index, (step, new)) in added.into_iter().enumerate() {
        let work = work_of(step);
        assert!(work.contains(&new.into()), "{step}: {work:?}");
        for (_, later) in &added[index + 1..] {
            assert!(!work.contains(&(*later).into()), "{step}: {work:?}");
        }
    }
}

#[test]
#[ignore = "slow without optimisation"]
fn graphs_are_checked_and_timed_in_both_forms() {
    let record = tempfile::NamedTempFile::new().unwrap();
    let options = format!(
        "strict-ring,strict-flush,record={}",
        record.path().display()
    );
    let arguments = "--sim gfx1201 --only graphs --seconds 0";
    let (outcome, report) = climb(arguments, &[("KFD_SIM_OPTIONS", &options)]);
    outcome.succeeded();
    let forms = ["graphs: BAREHIP_GRAPH_PM4=0", "graphs: BAREHIP_GRAPH_PM4=1"];
    assert_eq!(steps(&report, "ok")[1..], forms);
    assert!(report.contains("AQL / PM4"), "{report}");
    assert!(
        !report.contains("goes as") && !report.contains("kfd-sim:"),
        "{report}"
    );
    // Two replays for each of the three rows.
    let record = fs::read_to_string(record).unwrap();
    let as_pm4 = record.matches("\"pm4_dispatch\"").count();
    assert_eq!(as_pm4, 2 * (128 + 128 + 127));
}

#[test]
fn the_first_failure_ends_the_run_and_the_report_names_nothing_private() {
    let (outcome, report) = climb("--sim gfx90a", &[("KFD_SIM_OPTIONS", "no-execute")]);
    assert_eq!(outcome.status.code(), Some(1), "{outcome}");
    assert_eq!(steps(&report, "ok"), ["open", "allocate", "empty-packet"]);
    assert_eq!(steps(&report, "FAILED"), ["kernel"]);
    assert!(
        report.contains("work-item 0 gave 4294967295, not 0"),
        "{report}"
    );
    assert!(
        report.contains("SOFTWARE GPU") && report.contains("gfx90a"),
        "{report}"
    );
    assert!(
        !report.contains(xtask::workspace_root().to_str().unwrap()),
        "{report}"
    );
}

#[test]
fn with_no_gpu_it_fails_at_once_and_says_why() {
    // On a machine that has a GPU, hide it.
    let (variables, cause) = match Path::new("/dev/kfd").exists() {
        true => (&[("HIP_VISIBLE_DEVICES", "")][..], "HIP_VISIBLE_DEVICES"),
        false => (&[][..], "/dev/kfd"),
    };
    let (outcome, report) = climb("", variables);
    assert_eq!(outcome.status.code(), Some(1), "{outcome}");
    assert_eq!(
        (steps(&report, "ok"), steps(&report, "FAILED")),
        (vec![], vec!["open"])
    );
    assert!(
        outcome
            .stdout
            .split_once("FAILED")
            .unwrap()
            .1
            .contains(cause),
        "{outcome}"
    );
}

#[test]
fn the_benchmark_fails_on_wrong_results_and_gives_no_time_for_them() {
    let variables = [("KFD_SIM_OPTIONS", "no-execute")];
    let (outcome, report) = climb("--sim gfx90a --only benchmark --seconds 0", &variables);
    assert_eq!(outcome.status.code(), Some(1), "{outcome}");
    assert_eq!(steps(&report, "FAILED"), ["benchmark: barehip"]);
    assert!(
        report.contains("word 0 is ") && !report.contains("Microseconds"),
        "{report}"
    );
}

#[test]
fn a_folder_that_holds_no_rocm_is_refused_before_any_step() {
    let mut command = barehip();
    command.args(["test-gpu", "--rocm"]).arg(dist().root());
    finish(&mut command).assert_ends_with(1, "the prefix of a ROCm");
}

#[test]
#[ignore = "needs clang-19 and ROCm"]
fn the_whole_climb_passes() {
    dist();
    let mut command = Command::new(env!("CARGO_BIN_EXE_test-gpu"));
    command.args(is_dev_profile().then_some("--dev"));
    command
        .env("BAREHIP_CLIENTS", "saxpy,streams")
        .env_remove("BAREHIP_ROCM");
    let arguments = "--sim gfx90a --faults --seconds 0 --json --report gpu-report.txt";
    let (outcome, report) = finish_climb(&mut command, arguments);
    let outcome: Value = serde_json::from_str(&outcome.succeeded().stdout).unwrap();

    let (timed, others): (Vec<_>, Vec<_>) =
        (steps(&report, "ok").into_iter()).partition(|it| it.starts_with("benchmark: "));
    let all = "open,allocate,empty-packet,kernel,scratch,copy-engine,suite: demo,suite: saxpy,suite: streams,\
               graphs: BAREHIP_GRAPH_PM4=0,graphs: BAREHIP_GRAPH_PM4=1,trap,bad-address";
    assert_eq!(others.join(","), all);
    let times = outcome["times"].as_array().unwrap();
    let rows_of = |under: &str| {
        let own = times.iter().filter(|it| it["under"] == under);
        Vec::from_iter(own.map(|it| it["row"].as_str().unwrap()))
    };
    assert_eq!(rows_of("barehip"), rows_of("ROCm"), "{report}");
    for row in [
        "chain",
        "graph-chain",
        "round-trip",
        "small-to-host",
        "large-to-device",
    ] {
        assert!(rows_of("ROCm").contains(&row), "{report}");
    }
    // A setting that the manual does not have would be timed for nothing.
    let page = fs::read_to_string(xtask::workspace_root().join("docs/commands.md")).unwrap();
    for under in timed.iter().map(|it| &it["benchmark: ".len()..]) {
        assert!(!rows_of(under).is_empty(), "{report}");
        if let Some((variable, _)) = under.split_once('=') {
            assert!(page.contains(&format!("`{variable}`")), "{variable}");
        }
    }
    assert!(timed.contains(&"benchmark: HSA_ENABLE_SDMA=0"), "{report}");
    assert!(report.contains("HIP's version: 7.2."), "{report}");
    assert!(
        report.contains(", on <barehip>/lib/libamdhip64"),
        "{report}"
    );

    assert_eq!(outcome["software"], true);
    let headings = report.lines().filter(|it| it.starts_with("Microseconds"));
    assert_eq!(
        headings.filter(|it| it.contains("SOFTWARE GPU")).count(),
        3,
        "{report}"
    );
    assert!(!report.contains("this machine's /dev/kfd"), "{report}");
}

#[test]
#[ignore = "needs ROCm"]
fn on_demand_the_host_costs_on_hardware_say_when_the_gpu_is_preloaded() {
    let mut command = xtask::cargo();
    command.args("xtask bench --hardware --rounds 1 --only launch".split(' '));
    command.args(is_dev_profile().then_some("--dev"));
    let outcome = finish(command.env("LD_PRELOAD", dist().software_gpu())).succeeded();
    for words in ["`hipModuleLaunchKernel`", "on a preloaded software GPU"] {
        assert!(outcome.stdout.contains(words), "{outcome}");
    }
}
