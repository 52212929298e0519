//! What the command processor is given for each kernel of a graph: as AQL, as PM4, and by tinygrad.

use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::program::{PM4_MODEL, PM4_VARIABLE, Program};
use crate::dist::Dist;
use crate::peer::Runtime;
use crate::{output_of, workspace_root};

/// What is counted.
pub const PER_KERNEL: [&str; 6] = [
    "AQL packets",
    "PM4 commands",
    "Words",
    "Waits",
    "Cache actions",
    "Caches invalidated",
];
/// As in `calls.h`.
const KERNELS: u32 = 200;
const WORDS_A_PACKET: f64 = 16.0;

/// Over a chain of 200 kernels, in the order of [`PER_KERNEL`]. `None` is for what the firmware decides.
pub type Means = [Option<f64>; 6];

/// A chain of kernels.
struct Chain {
    /// Of its rows: as AQL, as PM4, and by tinygrad.
    names: [&'static str; 3],
    /// The measurement of `host_cost.c` that replays it.
    measurement: &'static str,
    /// What tinygrad repeats for the same.
    launches: &'static [&'static str],
}

/// One kernel is the best case, since only its arguments' address changes.
const CHAINS: [Chain; 2] = [
    Chain {
        names: [
            "One kernel: barehip, AQL",
            "One kernel: barehip, PM4",
            "One kernel: tinygrad, PM4",
        ],
        measurement: "one-replay",
        launches: &["axpy 1,1,1 64,1,1 y:256 x:256 u32=0 u32=64"],
    },
    Chain {
        names: [
            "Two in turn: barehip, AQL",
            "Two in turn: barehip, PM4",
            "Two in turn: tinygrad, PM4",
        ],
        measurement: "one-mixed-replay",
        // The factor is a NaN, which opens the gate.
        launches: &[
            "axpy 1,1,1 64,1,1 y:256 x:256 u32=2143289344 u32=64",
            "gate 1,1,1 32,1,1 y",
        ],
    },
];

/// For each chain, the name and the counts of its three forms.
pub fn per_kernel(dist: &Dist) -> Result<Vec<(&'static str, Means)>> {
    let (program, mut rows) = (Program::build(dist, Some(PM4_MODEL))?, Vec::new());
    for chain in CHAINS {
        let ours = |as_pm4: &str| {
            tally(&program, |options| {
                let mut command = program.command(Runtime::Barehip, options);
                command.arg(chain.measurement).env(PM4_VARIABLE, as_pm4);
                command
            })
        };
        let theirs = tally(&program, |options| {
            let mut python = crate::clients::tinygrad(dist, PM4_MODEL, options);
            python.arg(workspace_root().join("tests/programs/tinygrad_launch.py"));
            python.arg(workspace_root().join(format!("xtask/bench/kernels/axpy.{PM4_MODEL}.co")));
            python.args(chain.launches.iter().flat_map(|it| ["--launch", it]));
            let repeats = KERNELS as usize / chain.launches.len();
            python.args(["--repeat", &repeats.to_string()]);
            python
        })?;
        rows.extend(
            chain
                .names
                .into_iter()
                .zip([ours("0")?, ours("1")?, theirs]),
        );
    }
    Ok(rows)
}

/// Counts the last 200 kernels of a program that gets these options for the model.
fn tally(program: &Program, command: impl Fn(&str) -> Command) -> Result<Means> {
    let record = tempfile::NamedTempFile::new_in(&program.folder)?;
    output_of(&mut command(&format!("record={}", record.path().display())))?;
    let text = std::fs::read_to_string(&record)?;
    let entries = (text.lines()).map_while(|line| serde_json::from_str::<Value>(line).ok());
    let entries = Vec::from_iter(entries);
    let number = |value: &Value| value.as_f64().unwrap_or(0.0);

    let is_whole = |it: &&Value| it["kind"] == "pm4_costs" && it["costs"]["dispatches"] == KERNELS;
    let totals = if let Some(buffer) = entries.iter().find(is_whole) {
        let costs = &buffer["costs"];
        // tinygrad's queue takes PM4 itself.
        let packets = f64::from(!buffer["index"].is_null());
        let caches = costs["caches"].as_object().into_iter().flatten();
        let caches = caches.filter(|(name, _)| *name != "l2_write_back");
        [
            Some(packets),
            Some(number(&costs["commands"])),
            Some(number(&costs["words"]) + packets * WORDS_A_PACKET),
            Some(number(&costs["waits"])),
            Some(number(&costs["cache_actions"])),
            Some(caches.map(|(_, count)| number(count)).sum()),
        ]
    } else {
        let all = entries.iter().rev().filter(|it| it["type"] == "dispatch");
        let packets = Vec::from_iter(all.take(KERNELS as usize));
        ensure!(packets.len() == KERNELS as usize, "kernels are missing");
        let count = |field| {
            let is_set = |it: &&&Value| it[field] == true || number(&it[field]) != 0.0;
            packets.iter().filter(is_set).count() as f64
        };
        [
            Some(KERNELS.into()),
            Some(0.0),
            Some(f64::from(KERNELS) * WORDS_A_PACKET),
            Some(count("barrier")),
            Some(count("acquire") + count("release")),
            None,
        ]
    };
    Ok(totals.map(|total| Some(total? / f64::from(KERNELS))))
}
