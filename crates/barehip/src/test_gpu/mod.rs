//! `barehip test-gpu`: climbs from opening the driver to a benchmark, and writes one report.

mod benchmark;
mod climb;
mod private;
mod process;
mod report;
mod rocm;
pub(crate) mod worker;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::ValueEnum;

use crate::output::{plain, print_json};
use crate::sim;
use climb::Climb;
use private::Private;
use report::Report;
use rocm::Rocm;

const HELP: &str = "\
Each step has a process of its own and a time limit, and the first failure ends the run. The first GPU is
tested: HIP_VISIBLE_DEVICES chooses another.

Examples:
  barehip test-gpu
  barehip test-gpu --only benchmark --rocm /opt/rocm-7.2.0
  barehip test-gpu --sim gfx1100

Exit status: 0 if every step passed, 1 if not, 2 for a wrong option.";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub(crate) struct Arguments {
    /// HIP programs to add to the suite. Each passes by exiting with 0.
    #[arg(value_name = "PROGRAM")]
    programs: Vec<PathBuf>,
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
    /// Where the report goes.
    #[arg(long, value_name = "FILE", default_value = "gpu-report.txt")]
    report: PathBuf,
    /// The ROCm to time beside barehip [default: $ROCM_PATH, /opt/rocm or /usr].
    #[arg(long, value_name = "DIR")]
    rocm: Option<PathBuf>,
    /// For about how long the benchmark measures [default: 45, or 1 on a software GPU].
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=3600))]
    seconds: Option<u32>,
    /// Put this software GPU in the place of /dev/kfd, to try the command out.
    #[arg(long, value_name = "GPU", value_parser = sim::names)]
    sim: Option<String>,
    /// Print the steps and the times as JSON, in place of the progress.
    #[arg(long)]
    json: bool,
    /// The commit that this was built from, which only a build from source knows.
    #[arg(long, hide = true)]
    commit: Option<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Step {
    /// Open the driver and acquire the GPUs.
    Open,
    /// Allocate device memory and pinned memory.
    Allocate,
    /// Create a queue, and wait for a packet that runs nothing.
    EmptyPacket,
    /// Load code, and run one kernel.
    Kernel,
    /// Run a kernel that needs scratch memory.
    Scratch,
    /// Copy 8 MiB each way.
    CopyEngine,
    /// The demo, then each PROGRAM.
    Suite,
    /// Time kernels and copies, under each setting that hardware must judge, and beside ROCm.
    Benchmark,
    /// Check and time graphs as AQL, and as PM4.
    Graphs,
    /// On purpose: a kernel that traps.
    Trap,
    /// On purpose: a store through a null pointer.
    BadAddress,
}

/// How the command line spells `value`.
fn name_of(value: &impl ValueEnum) -> String {
    let value = value.to_possible_value().expect("no value is hidden");
    value.get_name().to_owned()
}

impl Arguments {
    fn wants(&self, step: Step) -> bool {
        match self.only.is_empty() {
            true => self.faults || !matches!(step, Step::Trap | Step::BadAddress),
            false => step == Step::Open || self.only.contains(&step),
        }
    }
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let is_software = sim::is_in_use(arguments.sim.as_deref());
    let climb = Climb::new(arguments.sim.as_deref())?;
    let rocm = Rocm::find(arguments.rocm.as_deref())?;
    let seconds = (arguments.seconds).unwrap_or(if is_software { 1 } else { 45 });
    let duration = Duration::from_secs(seconds.into());

    let private = Private::of_this_machine(rocm.as_ref(), &arguments.programs);
    let mut report = Report::create(&arguments.report, private, !arguments.json)?;
    report.introduce(is_software, arguments.commit.as_deref())?;
    climb.describe_machine(&mut report)?;

    let (mut passed, mut times) = (true, benchmark::Times::default());
    for &step in Step::value_variants() {
        if passed && arguments.wants(step) {
            passed = match step {
                Step::Suite => climb.suite(&mut report, &arguments.programs)?,
                Step::Benchmark => times.take(&climb, &mut report, rocm.as_ref(), duration)?,
                Step::Graphs => times.take_graphs(&climb, &mut report, duration / 8)?,
                small => climb.small_step(&mut report, small)?,
            };
        }
    }
    let path = plain(&arguments.report.to_string_lossy());
    match arguments.json {
        true => print_json(&serde_json::json!({
            "software": is_software, "steps": report.steps(), "times": times.as_json(),
        }))?,
        false => println!(
            "The report is in {path}. It has no names of users, hosts or folders. Read it before you send it."
        ),
    }
    ensure!(passed, "a step failed; attach {path} to a bug");
    Ok(())
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[test]
    fn faults_come_only_on_request() {
        let wants = |options: &str| {
            let words = ["barehip", "test-gpu"]
                .into_iter()
                .chain(options.split_whitespace());
            let crate::Command::TestGpu(arguments) = crate::Command::parse_from(words) else {
                unreachable!()
            };
            [Step::Open, Step::Suite, Step::Trap, Step::BadAddress].map(|it| arguments.wants(it))
        };
        assert_eq!(wants(""), [true, true, false, false]);
        assert_eq!(wants("--faults"), [true; 4]);
        assert_eq!(wants("--only TRAP"), [true, false, true, false]);
    }
}
