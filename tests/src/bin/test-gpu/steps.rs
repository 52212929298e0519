//! The steps, and the processes that each one runs.

use std::env;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, anyhow};
use clap::ValueEnum;
use system_tests::{Hip, Outcome, Program, client_names, finish_within, fixture};
use xtask::abi::Abi;
use xtask::clients::{check_toolchains, is_on_path};
use xtask::dist::{Dist, Profile};

use crate::report::Report;

const SMALL_LIMIT: Duration = Duration::from_secs(30);
const PROGRAM_LIMIT: Duration = Duration::from_secs(120);
const BENCHMARK_LIMIT: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Step {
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
    /// The demo, then the programs in tests/clients. Those need hipcc, or the toolchains of `cargo xtask clients`.
    Suite,
    /// What the commonest calls cost, beside the ROCm in $BAREHIP_ROCM if there is one.
    Benchmark,
    /// On purpose: a kernel that traps.
    Trap,
    /// On purpose: a store through a null pointer.
    BadAddress,
}

impl Step {
    pub(crate) fn faults_on_purpose(self) -> bool {
        matches!(self, Self::Trap | Self::BadAddress)
    }

    fn name(self) -> String {
        let value = self.to_possible_value().expect("no step is hidden");
        value.get_name().to_owned()
    }
}

pub(crate) struct Climb {
    dist: Dist,
    profile: Profile,
    software_gpu: Option<String>,
    first_steps: PathBuf,
}

impl Climb {
    pub(crate) fn new(dist: Dist, profile: Profile, software_gpu: Option<String>) -> Result<Self> {
        let first_steps = Program::c(&fixture("programs/first_steps.c"))
            .link(dist.hip_library(Abi::HIP_6))
            .try_compile()
            .map_err(|outcome| anyhow!("cannot compile the first steps: {outcome}"))?;
        Ok(Self {
            dist,
            profile,
            software_gpu,
            first_steps,
        })
    }

    pub(crate) fn is_on_software(&self) -> bool {
        self.software_gpu.is_some() || xtask::is_model_preloaded()
    }

    /// Whether the step passed. The error is for a report that cannot be written.
    pub(crate) fn take(&self, step: Step, report: &mut Report) -> Result<bool> {
        match step {
            Step::Suite => self.suite(report),
            Step::Benchmark => report.attempt("benchmark", || self.benchmark()),
            _ => {
                if step == Step::Open {
                    self.describe_machine(report)?;
                }
                report.attempt(&step.name(), || {
                    let mut command = self.on_our_library(&self.first_steps);
                    command
                        .arg(fixture("kernels/first_steps.bundle"))
                        .arg(step.name());
                    success(finish_within(&mut command, SMALL_LIMIT)).map(|_| String::new())
                })
            }
        }
    }

    fn describe_machine(&self, report: &mut Report) -> Result<()> {
        for name in ["doctor", "info"] {
            report.quote(&format!("barehip {name}"), || {
                let outcome = finish_within(self.barehip().arg(name), SMALL_LIMIT);
                outcome.stdout + &outcome.stderr
            })?;
        }
        Ok(())
    }

    fn suite(&self, report: &mut Report) -> Result<bool> {
        let mut passed = report.attempt("suite: demo", || {
            let mut command = self.barehip();
            command
                .args(["demo", "--picture"])
                .arg(xtask::target_dir().join("mandelbrot.png"));
            success(finish_within(&mut command, PROGRAM_LIMIT)).map(|outcome| outcome.stdout)
        })?;
        for name in client_names() {
            passed = passed && report.attempt(&format!("suite: {name}"), || self.client(&name))?;
        }
        Ok(passed)
    }

    fn client(&self, name: &str) -> Result<String, String> {
        let program = if check_toolchains().is_ok() {
            Program::client(name, Hip::Six)
        } else if is_on_path("hipcc") {
            Program::any_hipcc(&fixture(&format!("clients/{name}.hip")))
        } else {
            return Err("The suite needs a HIP compiler. Put hipcc on the PATH, or go on with `--only benchmark`.".into());
        };
        let program = program.targets(&self.target()?).flag("-O2").try_compile();
        let program = program.map_err(|outcome| outcome.to_string())?;
        let outcome = success(finish_within(
            &mut self.on_our_library(&program),
            PROGRAM_LIMIT,
        ))?;
        let folder = outcome
            .client_library()
            .and_then(|file| Some(file.parent()?.to_owned()));
        match folder == self.dist.lib().canonicalize().ok() {
            true => Ok(outcome.stderr),
            false => Err(format!("It did not run on barehip's library.\n{outcome}")),
        }
    }

    /// What to compile for: the first GPU's processor.
    fn target(&self) -> Result<String, String> {
        let outcome = success(finish_within(self.barehip().arg("info"), SMALL_LIMIT))?;
        let mut words = outcome.stdout.split(|c: char| !c.is_ascii_alphanumeric());
        let target = words.find(|word| word.starts_with("gfx")).map(String::from);
        target.ok_or_else(|| format!("No GPU is listed.\n{outcome}"))
    }

    fn benchmark(&self) -> Result<String, String> {
        let mut command = self.prepared(xtask::cargo());
        command.args(["xtask", "bench", "--hardware", "--rounds", "3", "--only"]);
        command.arg("launch,chevrons,synchronise,graph,start,record,malloc,small-copy");
        if self.profile == Profile::Dev {
            command.arg("--dev");
        }
        success(finish_within(&mut command, BENCHMARK_LIMIT)).map(|outcome| outcome.stdout)
    }

    fn barehip(&self) -> Command {
        self.prepared(Command::new(self.dist.launcher()))
    }

    fn on_our_library(&self, program: &Path) -> Command {
        let mut command = self.barehip();
        command.args(["run", "--"]).arg(program);
        command
    }

    /// The software GPU is only ever preloaded, so a step is the same with it as without.
    fn prepared(&self, mut command: Command) -> Command {
        if let Some(gpu) = &self.software_gpu {
            let mut preload = env::var_os("LD_PRELOAD").unwrap_or_default();
            preload.push(" ");
            preload.push(self.dist.software_gpu());
            command.env("LD_PRELOAD", preload).env("KFD_SIM_GPUS", gpu);
        }
        // A step has a process group of its own, which Ctrl-C does not reach.
        let die_with_us = || {
            // SAFETY: this prctl takes no pointers.
            unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) };
            Ok(())
        };
        // SAFETY: the closure makes one system call, which is allowed between fork and exec.
        unsafe { command.pre_exec(die_with_us) };
        command
    }
}

fn success(outcome: Outcome) -> Result<Outcome, String> {
    match outcome.status.success() {
        true => Ok(outcome),
        false => Err(format!(
            "{}{}{}",
            outcome.stdout, outcome.stderr, outcome.status
        )),
    }
}
