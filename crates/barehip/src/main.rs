//! The `barehip` command.

mod demo;
mod destination;
mod doctor;
mod images;
mod info;
mod inspect;
mod launch;
mod names;
mod output;
mod run;
mod sanitize;
mod sim;
mod test_gpu;

use std::process::ExitCode;

use clap::Parser;
use nix::sys::signal::{SigHandler, Signal, signal};

const HELP: &str = "\
Examples:
  barehip demo
  barehip doctor ./program
  barehip run --sim gfx90a -- ./program

`barehip help COMMAND` has more examples, and each command's exit statuses.";

/// A HIP runtime that talks straight to AMD's kernel driver, and a software GPU to try it on.
#[derive(Parser)]
#[command(version, after_help = HELP)]
enum Command {
    /// Run some kernels, check them against the CPU, and time a launch.
    Demo(demo::Arguments),
    /// Run a HIP program on barehip's libamdhip64.
    Run(run::Arguments),
    /// List the GPUs and their limits.
    Info(info::Arguments),
    /// List the GPU code in a file: targets, kernels, registers and occupancy.
    Inspect(inspect::Arguments),
    /// Run one kernel from a file, on numbers and arrays that you give it.
    Launch(launch::Arguments),
    /// Say why the GPU cannot be used or a program cannot run, and how to fix it.
    Doctor(doctor::Arguments),
    /// Try this machine's GPU in small steps, time it beside ROCm, and write a report.
    TestGpu(test_gpu::Arguments),
    #[command(hide = true)]
    TestGpuWorker(test_gpu::worker::Arguments),
}

/// What `--check-memory` sets.
const CHECK_MEMORY: (&str, &str) = ("BAREHIP_CHECK_MEMORY", "1");

fn main() -> ExitCode {
    // End quietly under `barehip info | head`, where Rust's default makes println! panic.
    // SAFETY: this installs no handler, and no other thread exists yet.
    let _ = unsafe { signal(Signal::SIGPIPE, SigHandler::SigDfl) };

    let mut words = Vec::from_iter(std::env::args_os());
    if words.get(1).is_some_and(|command| command == "launch") {
        words = words.into_iter().map(launch::shield_number).collect();
    }
    let result = match Command::parse_from(words) {
        Command::Demo(arguments) => demo::run(&arguments),
        Command::Run(arguments) => return run::run(&arguments).into(),
        Command::Info(arguments) => info::print(&arguments),
        Command::Inspect(arguments) => inspect::run(&arguments),
        Command::Launch(arguments) => launch::run(&arguments),
        Command::Doctor(arguments) => doctor::run(&arguments),
        Command::TestGpu(arguments) => test_gpu::run(&arguments),
        Command::TestGpuWorker(arguments) => test_gpu::worker::run(&arguments),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            output::print_error(&error);
            ExitCode::FAILURE
        }
    }
}
