//! llama.cpp with its graphs as PM4: it must write the same, and nearly all of a token's kernels must go so.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::stage::{STRICT, Stage, script};
use super::{App, llama};
use crate::output_of;
use crate::root::Root;

pub(super) const APP: App = App {
    name: "llama-pm4",
    root: Root::Rocm6,
    packages: llama::PACKAGES,
    is_quick: true,
    check,
};

/// Each with the version that it must claim. Debian has no code for gfx1151, which runs that of gfx1100, and
/// none that a gfx12 could run.
const CHIPS: [(&str, &str); 3] = [("gfx1030", ""), ("gfx1100", ""), ("gfx1151", "11.0.0")];
/// The only one that runs the whole model, and the only one of `--quick`.
const MAIN_CHIP: &str = "gfx1100";
/// llama.cpp replays a graph from the third on.
const TOKENS: usize = 4;
const LEAST_SHARE: f64 = 0.95;

/// How a model is run.
#[derive(Clone, Copy, PartialEq)]
enum Mode {
    /// No kernel runs, but the model reads every command.
    Counting,
    /// Tokens are drawn by a fixed seed, so that they show a small change in the logits.
    Sampling,
    Greedy,
}

fn still_clock(stage: &Stage) -> PathBuf {
    stage.home().join("still_clock.so")
}

fn check(stage: &Stage) -> Result<()> {
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "-o"]).arg(still_clock(stage));
    output_of(cc.arg(script("still_clock.c")))?;
    let is_chosen = |(chip, _): &(&str, _)| match stage.options.chips.is_empty() {
        true => !stage.options.quick || *chip == MAIN_CHIP,
        false => stage.wants(chip),
    };
    // AMD's runtime has no such setting.
    for chip in (CHIPS.into_iter()).filter(|it| is_chosen(it) && !stage.options.amd) {
        let record = |what: &str, found| stage.record(&format!("{what} on {}", chip.0), found);
        let (f16, q4_k_m) = (llama::f16(stage)?, llama::q4_k_m(stage)?);
        // Of the formats, this has the largest share of kernels that need scratch memory.
        let counted = run(stage, chip, (&f16, Mode::Counting), true);
        record("f16, counted", counted.and_then(|(_, it)| share(&it)));
        if stage.options.quick {
            continue;
        }
        let cut = (&*two_layers(stage)?, Mode::Sampling);
        let expected = run(stage, chip, cut, false)?.0;
        record("two layers", compare(stage, chip, cut, (&expected, "AQL")));
        if chip.0 == MAIN_CHIP {
            let expected = llama::on_cpu(stage, &q4_k_m, TOKENS)?;
            let whole = (&*q4_k_m, Mode::Greedy);
            record(
                "Q4_K_M",
                compare(stage, chip, whole, (&expected, "the CPU")),
            );
        }
    }
    Ok(())
}

/// What this writes means nothing, and has near ties that the CPU may decide otherwise.
fn two_layers(stage: &Stage) -> Result<PathBuf> {
    let whole = llama::f16(stage)?;
    stage.kept("smollm-two-layers.gguf", |path| {
        let pruned = Vec::from_iter((2..30).map(|layer| layer.to_string())).join(",");
        let mut quantize = stage.on_cpu("llama-quantize");
        quantize.args(["--prune-layers", &pruned]);
        quantize.arg(whole).arg(path).arg("Q4_K_M");
        quantize
    })
}

fn compare(
    stage: &Stage,
    chip: (&str, &str),
    model: (&Path, Mode),
    (expected, witness): (&str, &str),
) -> Result<String> {
    let (text, kernels) = run(stage, chip, model, true)?;
    ensure!(
        text == expected && !text.is_empty(),
        "{text:?}, and {witness} gave {expected:?}"
    );
    Ok(format!("{text:?}, as with {witness}; {}", share(&kernels)?))
}

fn share(kernels: &[bool]) -> Result<String> {
    let first = kernels.iter().position(|&is_pm4| is_pm4);
    let replayed = &kernels[first.context("no kernel went as PM4")?..];
    let (pm4, all) = (replayed.iter().filter(|&&it| it).count(), replayed.len());
    let share = format!("{pm4} of the {all} kernels from the first replay on are PM4");
    ensure!(pm4 as f64 >= LEAST_SHARE * all as f64, "only {share}");
    Ok(share)
}

/// The text, and for each kernel that ran whether it was PM4.
fn run(
    stage: &Stage,
    (chip, version): (&str, &str),
    (model, mode): (&Path, Mode),
    as_pm4: bool,
) -> Result<(String, Vec<bool>)> {
    let record = tempfile::NamedTempFile::new_in(stage.home())?;
    let program = stage.on_gpu(chip, "llama-completion");
    let mut command = match mode {
        Mode::Greedy => llama::completion(program, model, TOKENS),
        _ => llama::completion_of("The", program, model, TOKENS),
    };
    command.arg("--ignore-eos");
    if mode == Mode::Sampling {
        command.args("--temp 4 --top-k 0 --top-p 1 --min-p 0 --seed 1".split(' '));
    }
    let (seed, path) = (stage.options.seed, record.path().display());
    let idle = if mode == Mode::Counting {
        "no-execute"
    } else {
        ""
    };
    let options = format!("{STRICT},evict,hostile={seed},record={path},{idle}");
    command.env("KFD_SIM_OPTIONS", options);
    command.env("LD_PRELOAD", still_clock(stage));
    command.env("HSA_OVERRIDE_GFX_VERSION", version);
    command.env("BAREHIP_GRAPH_PM4", as_pm4.to_string());
    let text = stage.finish(command)?.stdout().trim().to_owned();
    let record = fs::read_to_string(&record)?;
    // The process may have ended while one of its threads wrote a last line.
    let entries = (record.lines()).map_while(|line| serde_json::from_str::<Value>(line).ok());
    let kernels = entries.filter_map(|entry| {
        let is_pm4 = entry["kind"] == "pm4_dispatch";
        (is_pm4 || entry["type"] == "dispatch").then_some(is_pm4)
    });
    Ok((text, kernels.collect()))
}
