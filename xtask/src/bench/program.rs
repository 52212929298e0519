//! Builds `xtask/bench/host_cost.c`, and runs it on either runtime.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::abi::Abi;
use crate::clients::rocm_prefix;
use crate::dist::Dist;
use crate::{output_of, run, workspace_root};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Runtime {
    Ours,
    Amd,
}

pub(super) struct Program<'a> {
    dist: &'a Dist,
    /// The software GPU, if it is not a real one.
    model: Option<&'a str>,
    pub(super) folder: TempDir,
}

impl<'a> Program<'a> {
    pub(super) fn build(dist: &'a Dist, model: Option<&'a str>) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let program = Self {
            dist,
            model,
            folder,
        };
        let amd = program.library(Runtime::Amd);
        ensure!(
            program.has_amd() || model.is_none(),
            "{} is missing; .ci/install-toolchains installs it, or set BAREHIP_ROCM",
            amd.display()
        );
        run(Command::new("cc")
            .args(["-O2", "-Wall", "-Werror", "-rdynamic", "-pthread", "-o"])
            .arg(program.folder.path().join("host_cost"))
            .arg(workspace_root().join("xtask/bench/host_cost.c"))
            .arg("-ldl"))?;
        Ok(program)
    }

    /// A machine with a GPU need not have AMD's runtime to compare with.
    pub(super) fn has_amd(&self) -> bool {
        self.library(Runtime::Amd).exists()
    }

    fn library(&self, runtime: Runtime) -> PathBuf {
        match runtime {
            Runtime::Ours => self.dist.hip_library(Abi::HIP_6),
            Runtime::Amd => rocm_prefix().join("lib").join(Abi::HIP_6.soname()),
        }
    }

    /// The command that makes the measurements which its further arguments name.
    pub(super) fn command(&self, runtime: Runtime, model_options: &str) -> Command {
        let mut command = Command::new(self.folder.path().join("host_cost"));
        // ROCm 6.3.3 loads no generic code, which is all that we have for most real GPUs.
        let bundle = match (self.model, runtime) {
            (None, Runtime::Ours) => "axpy.generic.bundle",
            _ => "axpy.bundle",
        };
        let bundle = workspace_root().join("xtask/bench/kernels").join(bundle);
        command.args([self.library(runtime), bundle]);
        if let Some(gpu) = self.model {
            command
                .env("LD_PRELOAD", self.dist.software_gpu())
                .env("KFD_SIM_GPUS", gpu)
                .env("KFD_SIM_OPTIONS", model_options);
        }
        if runtime == Runtime::Amd {
            command.env("LD_LIBRARY_PATH", rocm_prefix().join("lib"));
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
