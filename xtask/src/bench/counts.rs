//! What each runtime gives the GPU for each call, from the model's record. A real GPU takes
//! microseconds over each of these, which no time on the host shows.
//!
//! The model really works meanwhile. An interrupt is a signal with a mailbox, or a copy engine's trap. Waits spin here, as
//! ROCm's do by default. Our default waits sleep when they are long, and then have an interrupt each.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::program::Program;
use crate::dist::Dist;
use crate::output_of;
use crate::peer::Runtime;

/// What is counted.
pub const KINDS: [&str; 5] = [
    "Packets",
    "Signals",
    "Interrupts",
    "System-scope fences",
    "Cache invalidates",
];
const SYSTEM_SCOPE: u64 = 2;

/// One kind of call's counts, in the order of [`KINDS`]: their mean over a run of such calls and
/// the one synchronise that ends it.
#[derive(Debug)]
pub struct Counts {
    /// The key of its row.
    pub call: String,
    /// barehip's.
    pub ours: [f64; 5],
    /// ROCm's.
    pub amd: [f64; 5],
}

impl Counts {
    /// Whether none of ours is higher.
    pub fn are_met(&self) -> bool {
        std::iter::zip(self.ours, self.amd).all(|(ours, limit)| ours <= limit)
    }
}

/// Counts on the software GPU of this name.
pub fn counts(dist: &Dist, gpu: &str) -> Result<Vec<Counts>> {
    let program = Program::build(dist, Some(gpu))?;
    let ours = record(&program, Runtime::Barehip)?;
    let both = std::iter::zip(ours, record(&program, Runtime::Amd)?);
    Ok(Vec::from_iter(both.map(|((call, ours), (_, amd))| {
        Counts { call, ours, amd }
    })))
}

fn record(program: &Program, runtime: Runtime) -> Result<Vec<(String, [f64; 5])>> {
    let record = tempfile::NamedTempFile::new_in(&program.folder)?;
    let options = format!("record={}", record.path().display());
    let mut command = program.command(runtime, &options);
    output_of(command.arg("counts").env("HOST_COST_RECORD", record.path()))?;
    let text = std::fs::read_to_string(&record)?;
    // The process may have ended while one of its threads wrote a last line.
    let mut entries = (text.lines()).map_while(|line| serde_json::from_str::<Value>(line).ok());
    let mut all = Vec::new();
    while let Some(begin) = entries.find(|entry| entry["kind"] == "begin") {
        let name = begin["name"].as_str().context("a mark has no name")?;
        let calls = begin["calls"].as_f64().context("a mark has no count")?;
        let (mut totals, mut dispatches) = ([0.0; 5], 0.0);
        for entry in entries.by_ref().take_while(|entry| entry["kind"] != "end") {
            std::iter::zip(&mut totals, tally(&entry)).for_each(|(sum, n)| *sum += f64::from(n));
            dispatches += f64::from(entry["type"] == "dispatch");
        }
        let launches = match name {
            "graph" | "update" | "recapture" => 200.0 * calls,
            "launch" | "chevrons" | "synchronise" | "record" => calls,
            _ => dispatches,
        };
        ensure!(
            dispatches == launches,
            "{name}: {launches} launches brought {dispatches} kernels to the device"
        );
        all.push((name.to_owned(), totals.map(|total| total / calls)));
    }
    Ok(all)
}

fn tally(entry: &Value) -> [u8; 5] {
    let is_set = |value: &Value| u8::from(value.as_u64().is_some_and(|number| number != 0));
    let is_of = |types: &[&str]| u8::from(types.iter().any(|name| entry["type"] == *name));
    let fence = |side| u8::from(entry[side] == SYSTEM_SCOPE);
    match entry["kind"].as_str() {
        Some("packet") => [
            1,
            is_set(&entry["completion_signal"]),
            is_set(&entry["signal"]["event_mailbox_ptr"]),
            fence("acquire") + fence("release"),
            is_of(&["pm4"]),
        ],
        // The copy engine's `fence` is a plain store: to a mailbox, or in place of a signal's `add`.
        Some("sdma") => [1, is_of(&["add"]), is_of(&["trap"]), 0, 0],
        _ => [0; 5],
    }
}
