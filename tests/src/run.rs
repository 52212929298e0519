//! Runs programs through `barehip run`, on the software GPU.

use std::path::Path;
use std::process::Command;

use crate::{Hip, Outcome, dist, finish};

/// The rules that the model relaxes for AMD's runtimes, and that ours is held to.
const STRICT: &str = "strict-ring,strict-flush,evict";

/// The launcher, in an environment with none of the variables that it reads or extends.
pub fn barehip() -> Command {
    let mut command = Command::new(dist().launcher());
    for variable in [
        "LD_AUDIT",
        "LD_PRELOAD",
        "LD_LIBRARY_PATH",
        "KFD_SIM_GPUS",
        "KFD_SIM_OPTIONS",
    ] {
        command.env_remove(variable);
    }
    command
}

/// Python, with tinygrad's own KFD back end on a software GPU that has these options.
pub fn tinygrad(model: &str, options: &str) -> Command {
    xtask::clients::tinygrad(dist(), model, options)
}

/// Which software GPUs, and which runtime, to run a program on.
#[derive(Clone, Debug)]
pub struct Run {
    gpus: String,
    options: String,
    is_sanitized: bool,
    has_pm4_graphs: bool,
    amd_runtime: Option<Hip>,
}

impl Run {
    /// Our runtime, on the GPUs that `--sim` would name.
    pub fn on(gpus: &str) -> Self {
        Self {
            gpus: gpus.into(),
            options: String::new(),
            is_sanitized: false,
            has_pm4_graphs: false,
            amd_runtime: None,
        }
    }

    /// Adds to `KFD_SIM_OPTIONS`.
    pub fn options(mut self, options: &str) -> Self {
        self.options = options.into();
        self
    }

    /// Adds `--sanitize`.
    pub fn sanitized(mut self) -> Self {
        self.is_sanitized = true;
        self
    }

    /// Sets `BAREHIP_GRAPH_PM4`.
    pub fn with_pm4_graphs(mut self) -> Self {
        self.has_pm4_graphs = true;
        self
    }

    /// Uses AMD's runtime in place of ours.
    pub fn amd_runtime(mut self, hip: Hip) -> Self {
        self.amd_runtime = Some(hip);
        self
    }

    /// The command that runs `program`, for a test that adds arguments or variables.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = barehip();
        command.args(["run", "--sim", &self.gpus]);
        command.args(self.is_sanitized.then_some("--sanitize"));
        command.envs(self.has_pm4_graphs.then_some(("BAREHIP_GRAPH_PM4", "1")));
        let strictness = match self.amd_runtime {
            Some(_) => "",
            None => STRICT,
        };
        command.env("KFD_SIM_OPTIONS", format!("{strictness},{}", self.options));
        let Some(hip) = self.amd_runtime else {
            command.arg("--").arg(program.as_ref());
            return command;
        };
        command.env("ON_ROCM", "1");
        if hip == Hip::Five {
            command.env("ON_ROCM_5_2", "1");
        }
        let amds = hip.amd_command(program.as_ref());
        command.args(["--runtime", "system", "--"]);
        command.arg(amds.get_program()).args(amds.get_args());
        command.envs((amds.get_envs()).filter_map(|(name, value)| Some((name, value?))));
        command
    }

    /// Runs `program` to its end.
    pub fn program(&self, program: impl AsRef<Path>) -> Outcome {
        finish(&mut self.command(program))
    }

    /// Runs a program of `clients/` that was built for `hip`. It passes only if its results were right, the
    /// intended runtime was the only one loaded, and neither that nor the software GPU had anything to say.
    pub fn check_client(&self, program: &Path, hip: Hip) -> Result<(), Outcome> {
        self.judge_client(self.program(program), hip)
    }

    /// As [`Self::check_client`], for a client that has already run.
    pub fn judge_client(&self, outcome: Outcome, hip: Hip) -> Result<(), Outcome> {
        let library = match self.amd_runtime {
            Some(amd) => amd.amd_library(),
            None => dist().hip_library(hip.abi()),
        };
        let loaded = outcome.client_library();
        let is_quiet = outcome.stderr.lines().all(|line| {
            self.amd_runtime
                .is_some_and(|amd| amd.is_debug_warning(line))
        });
        let passed =
            outcome.status.success() && is_quiet && loaded == Some(library.canonicalize().unwrap());
        if passed { Ok(()) } else { Err(outcome) }
    }
}
