//! tinygrad's own KFD back end: a client that works on hardware, and shares no code with AMD's runtime or ours.
//!
//! It refuses gfx1030. In its AQL mode it grows scratch in a live queue, which the model refuses, so the tests stay within its
//! first 128 bytes for a lane. To run it by hand:
//!
//! ```text
//! LIBC_PATH=$PWD/target/dist/lib/libkfd_sim.so DEV=KFD+AMD:LLVM \
//!     barehip run --sim gfx1151 --runtime system -- python3 tests/programs/tensors.py
//! ```

use serde_json::{Value, json};
use system_tests::{finish, fixture, tinygrad};

/// Runs `programs/tensors.py`, and returns the model's record.
fn compute(model: &str, options: &str, is_aql: bool) -> Vec<Value> {
    let record = tempfile::NamedTempFile::new().unwrap();
    let mut python = tinygrad(
        model,
        &format!("{options},record={}", record.path().display()),
    );
    if is_aql {
        python.env("AMD_AQL", "1");
    }
    let outcome = finish(python.arg(fixture("programs/tensors.py"))).succeeded();
    assert_eq!(
        (&*outcome.stdout, &*outcome.stderr),
        ("ok: AMD\n", ""),
        "{model} {options}"
    );
    let text = std::fs::read_to_string(record).unwrap();
    // The process may have ended while the model wrote a last line.
    text.lines()
        .map_while(|line| serde_json::from_str(line).ok())
        .collect()
}

fn compute_by_pm4(model: &str, options: &str) {
    let record = compute(model, options, false);
    assert!(record.iter().all(|entry| entry["kind"] != "packet"));
    // The graph runs four times. Two of its three kernels follow with no L2 action, which each launch outside one has.
    let in_graphs = record.iter().filter(|entry| {
        entry["kind"] == "pm4_dispatch" && entry["costs"]["caches"]["l2_invalidate"] == 0
    });
    assert_eq!(in_graphs.count(), 4 * 2, "{model} {options}");
}

#[test]
#[ignore = "needs Python, LLVM 19 and tinygrad"]
fn tinygrad_computes_on_its_own_aql_queue() {
    for model in ["gfx942", "gfx1201"] {
        compute(model, "", true);
    }
}

#[test]
#[ignore = "needs Python, LLVM 19 and tinygrad"]
fn tinygrad_computes_on_its_own_pm4_queue() {
    compute_by_pm4("gfx1100", "");
}

#[test]
#[ignore = "needs Python, LLVM 19 and tinygrad"]
fn on_demand_tinygrad_computes_on_each_model() {
    compute("gfx1100", "", true);
    // On gfx12, `strict-flush` holds the copy engine's fences to ROCm's form, which tinygrad does without.
    for (model, strict) in [
        ("gfx1100", "strict-ring,sanitize=report,strict-flush"),
        ("gfx1151", "strict-ring,sanitize=report,strict-flush"),
        ("gfx1201", "strict-ring,sanitize=report"),
    ] {
        for options in ["", "hostile=7", strict] {
            compute_by_pm4(model, options);
        }
    }
}

#[test]
#[ignore = "needs Python, LLVM 19 and tinygrad"]
fn on_demand_tinygrad_launches_kernels_that_it_is_given() {
    for model in ["gfx1100", "gfx1201"] {
        let mut python = tinygrad(model, "hostile=3");
        python.arg(fixture("programs/tinygrad_launch.py"));
        python.arg(fixture(&format!(
            "../crates/kfd-sim/tests/model/kernels/kernels.{model}.co"
        )));
        for launch in [
            "spill 2,1,1 64,1,1 spilt:512 u64=7",
            "copy 2,1,1 64,1,1 copied:512 spilt",
            "reverse 1,1,1 64,1,1 reversed:256",
            "meet 1,1,1 64,1,1 count:4 u64=0",
        ] {
            python.args(["--launch", launch]);
        }
        let outcome = finish(python.args(["--repeat", "3", "--replays", "2"])).succeeded();
        assert_eq!(outcome.stderr, "");
        let spilt = Vec::from_iter((0..128).map(|id| 100 * id + 7));
        let reversed = Vec::from_iter((0..64).rev());
        assert_eq!(
            serde_json::from_str::<Value>(&outcome.stdout).unwrap(),
            json!({"spilt": spilt, "copied": spilt, "reversed": reversed, "count": [6]})
        );
    }
}
