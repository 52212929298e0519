//! `barehip run --trace`.

use std::collections::BTreeSet;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::sync::LazyLock;

use serde_json::{Value, json};
use system_tests::{Outcome, Program, barehip, dist, finish, fixture};

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    let program = Program::c(&fixture("programs/traced.c")).flag("-pthread");
    program
        .link(dist().lib().join("libamdhip64.so.6"))
        .compile()
});

/// Traces a shell script, in which `work ENDING` runs programs/traced.c.
fn trace(script: &str) -> (Outcome, Vec<Value>) {
    trace_with(&[], script)
}

fn trace_with(options: &[&str], script: &str) -> (Outcome, Vec<Value>) {
    trace_in(options, &script.replace("work", r#""$0" "$1""#))
}

fn trace_in(options: &[&str], script: &str) -> (Outcome, Vec<Value>) {
    let (folder, mut command) = (tempfile::tempdir().unwrap(), barehip());
    command.arg("run").args(options).args([
        "--sim",
        "gfx90a",
        "--trace",
        "trace.json",
        "--",
        "sh",
        "-c",
        &format!("cd /; {script}"),
    ]);
    command.arg(&*PROGRAM).arg(fixture("kernels/probes.bundle"));
    let outcome = finish(command.current_dir(&folder));
    assert_eq!(folder.path().read_dir().unwrap().count(), 1, "{outcome}");
    let trace: Value =
        serde_json::from_slice(&std::fs::read(folder.path().join("trace.json")).unwrap()).unwrap();
    (outcome, trace["traceEvents"].as_array().unwrap().clone())
}

fn named<'a>(events: &'a [Value], name: &str) -> Vec<&'a Value> {
    events
        .iter()
        .filter(|event| event["name"] == name)
        .collect()
}

fn distinct(events: &[&Value], field: &str) -> usize {
    BTreeSet::from_iter(events.iter().map(|event| event[field].to_string())).len()
}

fn span(event: &Value) -> (f64, f64) {
    let begin = event["ts"].as_f64().unwrap();
    (begin, begin + event["dur"].as_f64().unwrap())
}

#[test]
fn calls_work_and_loads_share_one_timeline() {
    let (outcome, events) = trace("exec work return");
    assert_eq!(outcome.stdout, "5\n", "{outcome}");
    // Of five launches, one runs in a graph and one is made during a pause.
    let (launches, kernels) = (named(&events, "hipLaunchKernel"), named(&events, "count"));
    assert_eq!((launches.len(), distinct(&launches, "tid")), (4, 2));
    assert_eq!((kernels.len(), distinct(&kernels, "tid")), (4, 3));
    let replay = named(&events, "Graph")[0];
    let node = kernels.iter().find(|it| it["bind_id"] == replay["bind_id"]);
    assert_ne!(node.unwrap()["tid"], replay["tid"]);
    assert_eq!(
        named(&events, "hipMalloc")[0]["args"]["result"],
        "hipSuccess"
    );
    assert_eq!(named(&events, "process_name").len(), 1);

    let last_wait = span(named(&events, "hipDeviceSynchronize")[0]).1;
    for (work, call, bytes) in [
        ("count", "hipLaunchKernel", None),
        ("Graph", "hipGraphLaunch", None),
        ("FillBuffer", "hipMemset", Some(64)),
        ("CopyDeviceToHost", "hipMemcpy", Some(4)),
    ] {
        let work = named(&events, work)[0];
        let mut calls = named(&events, call);
        calls.retain(|call| call["bind_id"] == work["bind_id"] && call["flow_out"] == true);
        assert_eq!(
            (calls.len(), work["args"]["bytes"].as_u64()),
            (1, bytes),
            "{work}"
        );
        let (begin, end) = span(work);
        assert!(
            span(calls[0]).0 < begin && begin < end && end < last_wait,
            "{work}"
        );
    }

    // The runtime reports this fill, whose size is in a struct.
    assert_eq!(named(&events, "FillBuffer")[1]["args"]["bytes"], 6 * 2 * 3);

    // The first launch loads the code, and that is no part of its kernel's time.
    let loads = named(&events, "Load code object");
    assert_eq!(loads.len(), 2);
    for (load, call) in loads
        .iter()
        .zip([named(&events, "hipModuleLoadData")[0], launches[0]])
    {
        assert!(
            span(call).0 <= span(load).0 && span(load).1 <= span(call).1,
            "{load}"
        );
    }
    assert!(span(kernels[0]).0 > span(loads[1]).0.midpoint(span(loads[1]).1));

    let row = Vec::from_iter(outcome.stderr.lines().nth(1).unwrap().split_whitespace());
    assert_eq!([row[2], row[5]], ["4", "count"], "{outcome}");
    assert!(
        !outcome.stderr.contains('\x1b') && !outcome.stderr.contains("no time"),
        "{outcome}"
    );
}

#[test]
fn the_times_can_be_json_on_the_last_line() {
    let (outcome, _) = trace_with(&["--json"], "printf unfinished >&2; exec work return");
    assert_eq!(outcome.stdout, "5\n", "{outcome}");
    let report: Value = serde_json::from_str(outcome.stderr.lines().last().unwrap()).unwrap();
    let (kernel, others) = (&report["kernels"][0], report["other_work"].as_array());
    assert_eq!(
        (&kernel["name"], &kernel["count"]),
        (&json!("count"), &json!(4))
    );
    assert_eq!([&report["untimed"], &report["damaged"]], [0, 0]);
    assert_eq!(named(others.unwrap(), "Graph")[0]["count"], 1);

    let alone = finish(barehip().args(["run", "--json", "true"]));
    assert!(
        alone.status.code() == Some(2) && alone.stderr.contains("--trace"),
        "{alone}"
    );
}

/// `barehip launch` is a Rust program that uses hip-rt.
#[test]
fn a_rust_program_is_traced_with_short_names() {
    let launch = format!(
        "exec {:?} launch {:?} 'scale<float>' 2 zeros:f32:4 zeros:f32:4",
        dist().launcher(),
        fixture("kernels/signatures.bundle")
    );
    let (outcome, events) = trace_in(&[], &launch);
    let (kernels, calls) = (named(&events, "scale<float>"), named(&events, "launch"));
    assert_eq!((kernels.len(), calls.len()), (1, 1), "{outcome}");
    assert_eq!(kernels[0]["bind_id"], calls[0]["bind_id"]);
    assert_eq!(
        kernels[0]["args"]["signature"],
        "void scale<float>(float, float const*, float*)"
    );
    assert_eq!(named(&events, "FillBuffer").len(), 2);
    assert_eq!(named(&events, "Load code object").len(), 1);
    assert!(
        outcome.stderr.contains("  scale<float>\n") && !outcome.stderr.contains("No HIP call"),
        "{outcome}"
    );
}

#[test]
fn the_trace_is_whole_however_the_program_ends() {
    for (script, code, signal, processes) in [
        ("exec work crash", None, Some(libc::SIGKILL), 1),
        ("exec work _exit", Some(7), None, 1),
        ("exec work fork", Some(0), None, 1),
        ("work return & work return; wait", Some(0), None, 2),
    ] {
        let (outcome, events) = trace(script);
        assert_eq!(
            (outcome.status.code(), outcome.status.signal()),
            (code, signal),
            "{outcome}"
        );
        let kernels = named(&events, "count");
        assert_eq!(
            (kernels.len(), distinct(&kernels, "pid")),
            (4 * processes, processes),
            "{outcome}"
        );
    }
}

#[test]
fn signals_pass_through_the_launcher() {
    let (outcome, events) = trace("kill -TERM $PPID; exec sleep 100");
    assert_eq!(
        (outcome.status.signal(), events.len()),
        (Some(libc::SIGTERM), 0)
    );
    assert!(
        outcome.stderr.contains("No HIP call was recorded"),
        "{outcome}"
    );
    assert_eq!(
        trace("kill -PIPE $$").0.status.signal(),
        Some(libc::SIGPIPE)
    );
}

#[test]
fn a_trace_that_cannot_be_made_is_refused_before_the_program_runs() {
    let folder = tempfile::tempdir().unwrap();
    for (words, status, cause) in [
        ("--trace absent/t.json echo ran", 125, "cannot write"),
        ("--trace . echo ran", 125, "is a directory"),
        (
            "--trace t.json --runtime SYSTEM echo ran",
            125,
            "leave out `--runtime system`",
        ),
        ("--trace t.json ./absent", 127, "cannot run"),
    ] {
        let outcome = finish(
            barehip()
                .arg("run")
                .args(words.split(' '))
                .current_dir(&folder),
        );
        assert!(
            outcome.status.code() == Some(status)
                && outcome.stdout.is_empty()
                && outcome.stderr.contains(cause),
            "{outcome}"
        );
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}

#[test]
fn a_program_that_stands_where_the_traces_name_should_is_kept() {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("program");
    for contents in ["#!/bin/sh", "\x7fELF"] {
        std::fs::write(&program, contents).unwrap();
        let outcome = finish(barehip().args(["run", "--trace"]).arg(&program).arg("true"));
        assert!(
            outcome.stderr.contains("--trace FILE -- PROGRAM"),
            "{outcome}"
        );
        assert_eq!(std::fs::read_to_string(&program).unwrap(), contents);
    }
}
