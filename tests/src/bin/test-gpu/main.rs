//! `cargo xtask test-gpu`: climbs from opening the driver to the benchmark, on the machine's own GPU.

mod private;
mod report;
mod steps;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use xtask::dist::{Dist, Profile};

use report::Report;
use steps::{Climb, Step};

/// Try this machine's GPU in small steps, and write a report to attach to a bug.
///
/// Each step has a process of its own and a time limit, and the first failure ends the run. The first GPU is
/// tested: HIP_VISIBLE_DEVICES chooses another. The exit status is 0 if every step passed, and 1 if not.
#[derive(Parser)]
#[command(bin_name = "cargo xtask test-gpu")]
struct Options {
    /// Also run kernels that fault on purpose. The driver logs them, and may reset the GPU.
    #[arg(long)]
    faults: bool,
    /// Only these steps, after `open`.
    #[arg(
        long,
        value_name = "STEP,...",
        value_delimiter = ',',
        ignore_case = true
    )]
    only: Vec<Step>,
    /// Where the report goes [default: target/gpu-report.txt].
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Preload this software GPU in place of /dev/kfd, to try the command out.
    #[arg(long, value_name = "GPU")]
    sim: Option<String>,
    /// Test the debug build, which has debug assertions.
    #[arg(long)]
    dev: bool,
}

impl Options {
    fn wants(&self, step: Step) -> bool {
        match self.only.is_empty() {
            true => self.faults || !step.faults_on_purpose(),
            false => step == Step::Open || self.only.contains(&step),
        }
    }
}

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    let profile = if options.dev {
        Profile::Dev
    } else {
        Profile::Release
    };
    let climb = Climb::new(Dist::build(profile)?, profile, options.sim.clone())?;
    let default_path = || xtask::target_dir().join("gpu-report.txt");
    let path = options.report.clone().unwrap_or_else(default_path);
    let mut report = Report::start(&path, climb.is_on_software())?;

    let steps = Step::value_variants().iter();
    let mut passed = true;
    for &step in steps.filter(|&&step| options.wants(step)) {
        passed = climb.take(step, &mut report)?;
        if !passed {
            break;
        }
    }
    println!("The report is in {}.", path.display());
    if !passed {
        println!("It has no names of users, hosts or folders. Read it, and attach it to a bug.");
    }
    Ok(ExitCode::from(u8::from(!passed)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn faults_come_only_on_request() {
        let wants = |words: &str| {
            let options = Options::parse_from(words.split(' '));
            [Step::Open, Step::Suite, Step::Trap, Step::BadAddress].map(|step| options.wants(step))
        };
        assert_eq!(wants("test-gpu"), [true, true, false, false]);
        assert_eq!(wants("test-gpu --faults"), [true; 4]);
        assert_eq!(wants("test-gpu --only TRAP"), [true, false, true, false]);
    }
}
