//! Builds `xtask/bench/host_cost.c`, and runs it on either runtime.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::abi::Abi;
use crate::dist::Dist;
use crate::peer::{self, Runtime};
use crate::{output_of, run, workspace_root};

pub(super) const PM4_VARIABLE: &str = "BAREHIP_GRAPH_PM4";
/// The software GPU for PM4, which the default one does not take.
pub(super) const PM4_MODEL: &str = "gfx1100";

/// AMD's runtime, whose release decides which of our libraries is measured.
enum Rival {
    /// ROCm 7.2. Both runtimes then run with its root's C library.
    Peer,
    /// The ROCm that drives this machine's GPU, with its folder of libraries.
    Installed(Abi, PathBuf),
    /// A machine with a GPU need not have one.
    Absent,
}

impl Rival {
    fn find(is_hardware: bool) -> Self {
        let named = env::var_os("BAREHIP_ROCM").filter(|_| is_hardware);
        let installed = named.and_then(|prefix| {
            let folder = Path::new(&prefix).join("lib");
            let mut abis = [Abi::HIP_7, Abi::HIP_6].into_iter();
            let abi = abis.find(|abi| folder.join(abi.soname()).exists())?;
            Some(Self::Installed(abi, folder))
        });
        installed.unwrap_or(match peer::library().exists() {
            true => Self::Peer,
            false => Self::Absent,
        })
    }
}

pub(super) struct Program<'a> {
    dist: &'a Dist,
    /// The software GPU, if it is not a real one.
    model: Option<&'a str>,
    rival: Rival,
    pub(super) folder: TempDir,
}

impl<'a> Program<'a> {
    pub(super) fn build(dist: &'a Dist, model: Option<&'a str>) -> Result<Self> {
        let program = Self {
            dist,
            model,
            rival: Rival::find(model.is_none()),
            folder: tempfile::tempdir()?,
        };
        ensure!(
            program.has_amd() || model.is_none(),
            "{} is missing; `cargo xtask roots` installs it",
            peer::library().display()
        );
        run(Command::new("cc")
            .args(["-O2", "-Wall", "-Werror", "-rdynamic", "-pthread", "-o"])
            .arg(program.folder.path().join("host_cost"))
            .arg(workspace_root().join("xtask/bench/host_cost.c"))
            .arg("-ldl"))?;
        Ok(program)
    }

    pub(super) fn has_amd(&self) -> bool {
        !matches!(self.rival, Rival::Absent)
    }

    /// What barehip is measured beside, to end a sentence with.
    pub(super) fn company(&self) -> String {
        match self.rival {
            Rival::Peer => format!("beside ROCm {}", peer::release().unwrap_or("7".into())),
            Rival::Installed(abi, _) => format!("beside this machine's ROCm {}", abi.major),
            Rival::Absent => "with no ROCm beside it".into(),
        }
    }

    fn library(&self, runtime: Runtime) -> PathBuf {
        match (runtime, &self.rival) {
            (Runtime::Barehip, Rival::Installed(abi, _)) => self.dist.hip_library(*abi),
            (Runtime::Barehip, _) => self.dist.hip_library(Abi::HIP_7),
            (Runtime::Amd, Rival::Installed(abi, folder)) => folder.join(abi.soname()),
            (Runtime::Amd, _) => peer::library(),
        }
    }

    /// The command that makes the measurements which its further arguments name.
    pub(super) fn command(&self, runtime: Runtime, model_options: &str) -> Command {
        let program = self.folder.path().join("host_cost");
        let mut command = Command::new(&program);
        if matches!(self.rival, Rival::Peer) {
            let [loader, options @ ..] = peer::loader();
            command = Command::new(loader);
            command.args(options).arg(program);
        }
        // Generic code is all that we have for most real GPUs, and ROCm 6.3 loads none.
        let bundle = match (self.model, runtime, &self.rival) {
            (Some(_), ..) | (_, Runtime::Amd, Rival::Installed(Abi::HIP_6, _)) => "axpy.bundle",
            _ => "axpy.generic.bundle",
        };
        let bundle = workspace_root().join("xtask/bench/kernels").join(bundle);
        command.args([self.library(runtime), bundle]);
        if let Some(gpu) = self.model {
            command
                .env("LD_PRELOAD", self.dist.software_gpu())
                .env("KFD_SIM_GPUS", gpu)
                .env("KFD_SIM_OPTIONS", model_options);
        }
        if let (Runtime::Amd, Rival::Installed(_, folder)) = (runtime, &self.rival) {
            command.env("LD_LIBRARY_PATH", folder);
        }
        command
    }

    pub(super) fn stripped_size(&self, runtime: Runtime) -> Result<u64> {
        let stripped = self.folder.path().join("stripped");
        output_of(
            Command::new("strip")
                .arg("-o")
                .args([&stripped, &self.library(runtime)]),
        )?;
        Ok(stripped.metadata()?.len())
    }
}
