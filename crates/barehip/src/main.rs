//! The `barehip` command.

mod run;

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;

/// A HIP runtime that talks straight to AMD's kernel driver, and a software GPU to try it on.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Run a HIP program on barehip's libamdhip64.
    Run(run::Arguments),
}

fn main() -> ExitCode {
    let (error, status) = match Command::parse() {
        Command::Run(arguments) => run::exec(&arguments),
    };
    eprintln!("barehip: {error:#}");
    ExitCode::from(status)
}

/// The software GPUs that `--sim` names, with the options in `KFD_SIM_OPTIONS`.
fn sim_config(names: &str) -> Result<kfd_sim::Config> {
    let options = std::env::var_os("KFD_SIM_OPTIONS").unwrap_or_default();
    let config = kfd_sim::Config::new(names).context("--sim")?;
    config
        .options(&options.to_string_lossy())
        .context("KFD_SIM_OPTIONS")
}
