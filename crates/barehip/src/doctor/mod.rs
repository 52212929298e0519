//! `barehip doctor`: what stands between a program and the GPU, and how to fix it.

mod access;
mod host;
mod hsa;
mod machine;
mod needed;
mod needs;
mod plug_ins;
mod program;
mod report;
mod symbols;

use std::ffi::OsString;
use std::sync::Arc;

use anyhow::{Result, ensure};
use hip_rt::Runtime;
use kfd_ioctl::Linux;
use kfd_sim::SoftwareGpu;

use crate::output::{print_json, with_progress};
use crate::sim;
use report::Report;

const HELP: &str = "\
Examples:
  barehip doctor
  barehip doctor ./program
  barehip doctor --sim gfx1100 ./program     Would it run on this GPU?

Exit status: 0 if there is no problem (there may be warnings), 1 if there is one, 2 for a wrong option.";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub(crate) struct Arguments {
    /// Also check this program or shared library and the plug-ins that it may open, without running it.
    program: Option<OsString>,
    /// Check one software GPU for each name, such as gfx90a, in place of the real ones.
    #[arg(long, value_name = "GPU[,GPU...]", value_parser = sim::names)]
    sim: Option<String>,
    /// Report as JSON.
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let mut report = Report::default();
    machine::check_variables(&mut report);
    let devices = match arguments.sim.as_deref().map(sim::config).transpose()? {
        Some(config) => {
            let driver = Arc::new(SoftwareGpu::new(config.clone())?);
            machine::check(&mut report, driver, || sim::runtime(config))
        }
        None => machine::check(&mut report, Arc::new(Linux), || Ok(Runtime::open()?)),
    };
    // This machine's cards and settings have no bearing on a software GPU.
    let is_software = sim::is_in_use(arguments.sim.as_deref());
    if !is_software {
        let gpus = Vec::from_iter(devices.iter().map(|device| device.properties()));
        host::Host::this().check(&mut report, &gpus);
    }
    let libraries = program::check_libraries(&mut report);
    if let Some(name) = &arguments.program {
        with_progress("Reading the program and its libraries", || {
            program::check(&mut report, name, libraries.as_deref(), &devices);
        });
    }

    match arguments.json {
        true => print_json(&report.as_json(is_software))?,
        false if is_software => {
            anstream::print!("The driver and GPUs below are the software GPU's.\n{report}")
        }
        false => anstream::print!("{report}"),
    }
    let problems = report.problems();
    ensure!(
        problems == 0,
        "{problems} problem{} found",
        if problems == 1 { "" } else { "s" }
    );
    Ok(())
}
