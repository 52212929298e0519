//! The `barehip` command.

mod demo;
mod info;
mod inspect;
#[allow(dead_code, reason = "its users are on their way")]
mod output;
mod run;
mod sim;

use std::process::ExitCode;

use clap::Parser;

/// A HIP runtime that talks straight to AMD's kernel driver, and a software GPU to try it on.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Run some kernels, check them against the CPU, and time a launch.
    Demo(demo::Arguments),
    /// Run a HIP program on barehip's libamdhip64.
    Run(run::Arguments),
    /// List the GPUs and their limits.
    Info(info::Arguments),
    /// List the GPU code in a file: targets, kernels, registers and occupancy.
    Inspect(inspect::Arguments),
}

fn main() -> ExitCode {
    // End quietly under `barehip info | head`, where Rust's default makes println! panic.
    // SAFETY: this installs no handler, and no other thread exists yet.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };

    let result = match Command::parse() {
        Command::Demo(arguments) => demo::run(&arguments).map_err(|error| (error, 1)),
        Command::Run(arguments) => Err(run::exec(&arguments)),
        Command::Inspect(arguments) => inspect::run(&arguments).map_err(|error| (error, 1)),
        Command::Info(arguments) => info::print(&arguments).map_err(|error| (error, 1)),
    };
    let Err((error, status)) = result else {
        return ExitCode::SUCCESS;
    };
    eprintln!("barehip: {error:#}");
    ExitCode::from(status)
}
