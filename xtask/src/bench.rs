//! `cargo xtask bench`: what HIP calls cost the host, beside AMD's runtime and beside bare stores.
//!
//! One C program runs on each runtime in turn, over a software GPU that retires packets without
//! executing them. `docs/performance.md` has the method.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::abi::Abi;
use crate::clients::rocm_prefix;
use crate::dist::{Dist, Profile};
use crate::{output_of, run, target_dir, workspace_root};

const FLOOR: &str = "floor";
const LAUNCH: &str = "`hipModuleLaunchKernel`";
/// The most that a launch may cost, in floors.
const LAUNCH_TARGET: f64 = 5.0;

/// Each measurement's name, and its nanoseconds in every run.
#[derive(Default)]
struct Samples(Vec<(String, Vec<f64>)>);

impl Samples {
    fn add_run(&mut self, output: &str) -> Result<()> {
        for (row, line) in output.lines().enumerate() {
            let (name, time) = line.split_once('\t').context("a line has no time")?;
            if row == self.0.len() {
                self.0.push((name.to_owned(), Vec::new()));
            }
            self.0[row].1.push(time.parse()?);
        }
        Ok(())
    }

    fn times(&self, wanted: &str) -> Result<&[f64]> {
        let row = self.0.iter().find(|(name, _)| name == wanted);
        Ok(&row.with_context(|| format!("{wanted} was not measured"))?.1)
    }
}

/// The median, the least and the greatest.
fn spread(values: impl IntoIterator<Item = f64>) -> [f64; 3] {
    let mut sorted = Vec::from_iter(values);
    sorted.sort_by(f64::total_cmp);
    [sorted.len() / 2, 0, sorted.len() - 1].map(|index| sorted[index])
}

/// The median of the ratios within each run, since a shared machine's speed drifts between runs.
fn ratio(above: &[f64], below: &[f64]) -> f64 {
    spread(std::iter::zip(above, below).map(|(above, below)| above / below))[0]
}

/// The median and the range, in a unit that suits them.
fn summary(times: &[f64]) -> String {
    let spread = spread(times.iter().copied());
    let (scale, unit, digits) = match spread[0] {
        1e6.. => (1e6, "ms", 1),
        1e3.. => (1e3, "µs", 1),
        _ => (1.0, "ns", 0),
    };
    let [middle, low, high] = spread.map(|time| time / scale);
    format!("{middle:.digits$} {unit} ({low:.digits$}–{high:.digits$})")
}

/// Runs the benchmark `runs` times on each runtime, and prints a table.
pub fn compare(runs: u32) -> Result<()> {
    let amd_folder = rocm_prefix().join("lib");
    let amd_library = amd_folder.join(Abi::HIP_6.soname());
    ensure!(
        amd_library.exists(),
        "{} is missing; .ci/install-toolchains installs it",
        amd_library.display()
    );
    let dist = Dist::build(Profile::Release)?;
    let sources = workspace_root().join("xtask/bench");
    let program = target_dir().join("host_cost");
    run(Command::new("cc")
        .args(["-O2", "-Wall", "-Werror", "-rdynamic", "-o"])
        .args([&program, &sources.join("host_cost.c")])
        .arg("-ldl"))?;
    let measure = |library: &Path| {
        let mut command = Command::new(dist.launcher());
        command
            .args(["run", "--sim", "gfx90a", "--runtime", "system", "--"])
            .args([&program, library, &sources.join("kernels/axpy.bundle")])
            .env("KFD_SIM_OPTIONS", "no-execute");
        command
    };

    let (mut ours, mut amd) = (Samples::default(), Samples::default());
    for number in 1..=runs {
        eprintln!("run {number} of {runs}");
        ours.add_run(&output_of(
            measure(&dist.hip_library(Abi::HIP_6)).arg(FLOOR),
        )?)?;
        amd.add_run(&output_of(
            measure(&amd_library).env("LD_LIBRARY_PATH", &amd_folder),
        )?)?;
    }

    println!("| Work | barehip | ROCm 6.3.3 | ROCm ÷ barehip |\n|---|---|---|---|");
    for (name, theirs) in amd.0.iter().rev() {
        let own = ours.times(name)?;
        let ratio = ratio(theirs, own);
        println!(
            "| {name} | {} | {} | {ratio:.0} |",
            summary(own),
            summary(theirs)
        );
    }
    let floor = ours.times(FLOOR)?;
    let floors = |samples: &Samples| anyhow::Ok(ratio(samples.times(LAUNCH)?, floor));
    let (own, theirs) = (floors(&ours)?, floors(&amd)?);
    println!(
        "\nBare stores to the same ring take {}. A launch costs {own:.1} times that, and ROCm's \
         {theirs:.1} times.\nThese are host costs on a software GPU; no hardware took part.",
        summary(floor)
    );
    ensure!(
        own <= LAUNCH_TARGET,
        "a launch may cost at most {LAUNCH_TARGET} times the floor"
    );
    Ok(())
}
