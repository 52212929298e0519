//! `cargo xtask apps`: real applications, unmodified, on our library and the software GPU.

mod blas;
mod ggml_ops;
mod gtest;
mod hsa;
mod libraries;
mod llama;
mod llama_pm4;
mod llama_speed;
mod process;
mod python;
mod rust;
mod sample;
pub mod sim_speed;
mod stage;
mod suite;
mod whisper;

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;

use crate::dist::{Dist, Profile};
use crate::root::Root;
use stage::Stage;

/// A model of each instruction set for which Debian builds ROCm 7.2's libraries.
#[rustfmt::skip]
const CHIPS: [&str; 10] = [
    "gfx900", "gfx906", "gfx908", "gfx90a", "gfx942", "gfx1010", "gfx1030", "gfx1100", "gfx1151", "gfx1201",
];

/// Those of `--quick`, unless it is given others.
const QUICK_CHIPS: [&str; 3] = ["gfx90a", "gfx1030", "gfx1100"];

/// An application, and how to check it.
struct App {
    name: &'static str,
    root: Root,
    /// The first one's version is the application's.
    packages: &'static [&'static str],
    /// Whether `--quick` runs it.
    is_quick: bool,
    check: fn(&Stage) -> Result<()>,
}

const APPS: [App; 21] = [
    llama::TEXT,
    llama::SERVER,
    llama_pm4::APP,
    llama_speed::APP,
    ggml_ops::APP,
    whisper::APP,
    rust::BURN,
    rust::MINILM,
    blas::ROCBLAS_6,
    blas::ROCBLAS_7,
    blas::HIPBLASLT,
    libraries::ROCFFT,
    libraries::ROCSOLVER,
    libraries::ROCWMMA,
    libraries::MIOPEN,
    libraries::RCCL,
    hsa::RCCL_RANKS,
    hsa::OPEN_MPI,
    hsa::ROCMINFO,
    python::CUPY,
    python::JAX,
];

/// What to run.
#[derive(clap::Args, Default)]
pub struct Options {
    /// The applications to check. All of them by default.
    #[arg(value_parser = PossibleValuesParser::new(APPS.map(|app| app.name)), ignore_case = true)]
    apps: Vec<String>,
    /// Make the checks small, and with no names run only llama.cpp and rocBLAS, as CI does.
    #[arg(long)]
    quick: bool,
    /// Only these chips.
    #[arg(long, value_delimiter = ',', value_parser = CHIPS, ignore_case = true)]
    chips: Vec<String>,
    /// Picks the samples of test suites.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many tests of each suite to run on each chip.
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    tests: Option<u32>,
    /// Sample only the tests whose names contain this text.
    #[arg(long, value_name = "TEXT")]
    filter: Option<String>,
    /// Run on AMD's runtime, to tell a fault of ours from one of the software GPU or the application.
    #[arg(long)]
    amd: bool,
    /// Look for bugs in the kernels too. A finding fails its check.
    #[arg(long)]
    sanitize: bool,
    /// Use the distribution in this folder, and build none.
    #[arg(long, value_name = "DIR")]
    dist: Option<PathBuf>,
}

impl Options {
    fn includes(&self, app: &App) -> bool {
        if self.apps.is_empty() {
            return app.is_quick || !self.quick;
        }
        (self.apps.iter()).any(|name| name.eq_ignore_ascii_case(app.name))
    }
}

/// The folder that the user named, or else that of a new build.
fn distribution(given: Option<&Path>) -> Result<PathBuf> {
    let Some(folder) = given else {
        return Ok(Dist::build(Profile::Release)?.root().into());
    };
    (folder.canonicalize().ok())
        .filter(|folder| folder.join("bin/barehip").is_file())
        .with_context(|| format!("{} has no bin/barehip", folder.display()))
}

/// Installs and checks each chosen application. One that fails does not stop the others.
pub fn run(options: &Options) -> Result<()> {
    let dist = distribution(options.dist.as_deref())?;
    let (mut passed, mut failed) = (0, 0);
    for app in APPS.iter().filter(|app| options.includes(app)) {
        app.root.install(app.packages)?;
        let version = app.root.version(app.packages[0]).unwrap_or_default();
        println!("\n{} ({} {version})", app.name, app.packages[0]);
        let started = Instant::now();
        let stage = Stage::new(app.name, app.root, options, &dist)?;
        if let Err(error) = (app.check)(&stage) {
            stage.record("setting up", Err(error));
        }
        let (good, bad) = stage.tally();
        let seconds = started.elapsed().as_secs();
        println!("  took {seconds} s; the log is {}", stage.log().display());
        passed += good;
        failed += bad;
    }
    println!("\napps: {passed} passed, {failed} failed");
    ensure!(failed == 0, "some applications failed");
    ensure!(passed > 0, "no chosen application has code for those chips");
    Ok(())
}
