//! `cargo xtask test-gpu`, over the preloaded software GPU.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use serde_json::Value;
use system_tests::{Outcome, dist, finish_within, is_dev_profile};

/// How it ended, and its report.
fn climb(arguments: &str, variables: &[(&str, &str)]) -> (Outcome, String) {
    dist();
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_test-gpu"));
    command
        .current_dir(folder.path())
        .args(["--report", "report.txt"])
        .args(arguments.split_whitespace());
    command
        .args(is_dev_profile().then_some("--dev"))
        .envs(variables.iter().copied());
    let outcome = finish_within(&mut command, Duration::from_secs(900));
    (
        outcome,
        fs::read_to_string(folder.path().join("report.txt")).unwrap(),
    )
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
#[ignore = "needs clang-19 and ROCm"]
fn the_whole_climb_passes() {
    let clients = [("BAREHIP_CLIENTS", "saxpy,streams")];
    let (outcome, report) = climb("--sim gfx90a --faults", &clients);
    outcome.succeeded();
    let all = "open,allocate,empty-packet,kernel,scratch,copy-engine,suite: demo,suite: saxpy,suite: streams,\
               benchmark,trap,bad-address";
    assert_eq!(steps(&report, "ok").join(","), all);
    assert!(report.contains("`hipModuleLaunchKernel`"), "{report}");
    assert!(
        !report.contains("real GPU,") && !report.contains("on a real GPU"),
        "{report}"
    );
}
