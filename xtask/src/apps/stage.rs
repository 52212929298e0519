//! Where one application is checked: its root, its folders, and the tally of its checks.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::process::{self, Transcript};
use super::{Options, QUICK_CHIPS};
use crate::peer::Runtime;
use crate::root::{Root, roots_folder};
use crate::{target_dir, workspace_root};

/// The rules that the model relaxes for AMD's runtime. That runtime breaks them, so it cannot pass for ours.
pub(super) const STRICT: &str = "strict-ring,strict-flush";

pub(super) struct Stage<'a> {
    pub(super) options: &'a Options,
    pub(super) root: Root,
    /// The distribution's folder.
    pub(super) dist: &'a Path,
    /// The programs' home, so that no cache of kernels or of tuning outlives a run.
    home: TempDir,
    log_path: PathBuf,
    log: Mutex<File>,
    /// The checks that passed, and those that failed.
    tally: Mutex<(usize, usize)>,
}

impl<'a> Stage<'a> {
    pub(super) fn new(
        name: &str,
        root: Root,
        options: &'a Options,
        dist: &'a Path,
    ) -> Result<Self> {
        let logs = target_dir().join("apps");
        fs::create_dir_all(&logs)?;
        let log_path = logs.join(format!("{name}.log"));
        Ok(Self {
            options,
            root,
            dist,
            home: tempfile::tempdir()?,
            log: Mutex::new(File::create(&log_path)?),
            log_path,
            tally: Mutex::default(),
        })
    }

    pub(super) fn log(&self) -> &Path {
        &self.log_path
    }

    pub(super) fn home(&self) -> &Path {
        self.home.path()
    }

    /// Whether the user's choice of chips allows these GPUs.
    pub(super) fn wants(&self, gpus: &str) -> bool {
        let chosen = &self.options.chips;
        let is_chosen = |gpu: &str| chosen.iter().any(|chip| chip.eq_ignore_ascii_case(gpu));
        if chosen.is_empty() {
            return !self.options.quick || gpus.split(',').all(|gpu| QUICK_CHIPS.contains(&gpu));
        }
        gpus.split(',').all(is_chosen)
    }

    /// How much to check: `full`, or `quick` if the user asked for that.
    pub(super) fn size(&self, full: usize, quick: usize) -> usize {
        if self.options.quick { quick } else { full }
    }

    /// The path on this machine of a file in the root.
    pub(super) fn outside(&self, inside: &str) -> PathBuf {
        self.root.path().join(inside.trim_start_matches('/'))
    }

    /// A program of the root, with no GPU.
    pub(super) fn on_cpu(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.root.command_sharing(&[self.dist], program);
        command.env_clear().current_dir(self.home());
        command.env("HOME", self.home());
        // Idle OpenMP threads spin, on the cores that the software GPU needs.
        command.env("OMP_NUM_THREADS", "1");
        command
    }

    /// A program of the root, on the software GPUs that `--sim` would name.
    pub(super) fn on_gpu(&self, gpus: &str, program: impl AsRef<OsStr>) -> Command {
        match self.options.amd {
            true => self.on_runtime(Runtime::Amd, gpus, program),
            false => self.on_runtime(Runtime::Barehip, gpus, program),
        }
    }

    /// As [`Self::on_gpu`], whichever runtime the user chose.
    pub(super) fn on_runtime(
        &self,
        runtime: Runtime,
        gpus: &str,
        program: impl AsRef<OsStr>,
    ) -> Command {
        let mut command = self.on_cpu(self.dist.join("bin/barehip"));
        command.args(["run", "--sim", gpus]);
        command.args(self.options.sanitize.then_some("--sanitize"));
        match runtime {
            Runtime::Amd => command.args(["--runtime", "system"]),
            Runtime::Barehip => command.env("KFD_SIM_OPTIONS", STRICT),
        };
        command.arg("--").arg(program);
        command
    }

    /// Runs a command to its end. `each_line` sees its output as that comes.
    pub(super) fn watch(
        &self,
        command: Command,
        each_line: impl FnMut(&str),
    ) -> Result<Transcript> {
        let transcript = process::run(command, each_line)?;
        transcript.write_to(&mut *self.log.lock().unwrap())?;
        Ok(transcript)
    }

    /// Runs a command that must succeed, with no report from the software GPU.
    pub(super) fn finish(&self, command: Command) -> Result<Transcript> {
        let transcript = self.watch(command, |_| ())?;
        transcript.check()?;
        Ok(transcript)
    }

    /// The output of a command that lists tests, which is too long for the log.
    pub(super) fn listing(&self, command: Command) -> Result<String> {
        let transcript = process::run(command, |_| ())?;
        transcript.check().context("cannot list the tests")?;
        Ok(transcript.stdout())
    }

    /// A file or folder that is kept beside the roots. `make` gives the command that writes it to a path.
    pub(super) fn kept(&self, name: &str, make: impl FnOnce(&Path) -> Command) -> Result<PathBuf> {
        let folder = roots_folder().join("data");
        let path = folder.join(name);
        fs::create_dir_all(&folder)?;
        let turn = File::create(folder.join("lock"))?;
        turn.lock()?;
        if !path.exists() {
            println!("  making {}", path.display());
            let staging = tempfile::tempdir_in(&folder)?;
            let staged = staging.path().join(name);
            self.finish(make(&staged))
                .with_context(|| format!("cannot make {name}"))?;
            fs::rename(staged, &path)?;
        }
        Ok(path)
    }

    /// A folder with these packages of PyPI's, for the root's Python.
    pub(super) fn wheels(&self, wheels: &[&str]) -> Result<PathBuf> {
        // A wheel is built for one release of Python.
        let python = fs::read_link(self.outside("/usr/bin/python3"))?;
        self.kept(&format!("{}-{}", wheels[0], python.display()), |folder| {
            let mut pip = self.root.online_command("pip");
            pip.args("install --quiet --no-cache-dir --no-compile --target".split(' '));
            pip.arg(folder).args(wheels);
            pip
        })
    }

    /// A model that one of our scripts downloads from Hugging Face and converts.
    pub(super) fn model(&self, name: &str, converter: &str) -> Result<PathBuf> {
        let model = self.kept(name, |path| {
            let mut python = self.root.online_command("python3");
            python.arg(script(converter)).arg(path);
            python.env("HF_HUB_DISABLE_PROGRESS_BARS", "1");
            python
        });
        model.context("the first run must be able to reach huggingface.co")
    }

    /// Counts one check, and prints what it found.
    pub(super) fn record(&self, what: &str, found: Result<String>) {
        let mut tally = self.tally.lock().unwrap();
        match found {
            Ok(found) => {
                tally.0 += 1;
                println!("  ok      {what}: {found}");
            }
            Err(error) => {
                tally.1 += 1;
                println!("  FAILED  {what}: {error:#}");
            }
        }
    }

    pub(super) fn tally(&self) -> (usize, usize) {
        *self.tally.lock().unwrap()
    }
}

/// One of the files in `xtask/apps`.
pub(super) fn script(name: &str) -> PathBuf {
    workspace_root().join("xtask/apps").join(name)
}
