//! `barehip run`: becomes the program, in an environment that leads the dynamic loader to our libraries.

mod child;
mod libraries;
pub(crate) mod needed;
mod trace;

use std::env;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Error, Result, ensure};
use hip_rt::raw::tidy;

use crate::CHECK_MEMORY;
use crate::output::print_error;
use libraries::Libraries;
use trace::Trace;

// The statuses of env(1), which programs seldom use for themselves.
const LAUNCHER_FAILED: u8 = 125;
const CANNOT_EXECUTE: u8 = 126;
const NOT_FOUND: u8 = 127;

const HELP: &str = "\
Examples:
  barehip run -- ./program --its-option
  barehip run --sim gfx90a,gfx90a -- ./program
  barehip run --trace trace.json -- python3 train.py

Standard output and the exit status are the program's. If it could not start, the status is
127 (not found), 126 (not executable), 125 (anything else) or 2 (a wrong option).";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub(crate) struct Arguments {
    /// Give the program one software GPU for each name, such as gfx90a. KFD_SIM_OPTIONS tunes them.
    #[arg(long, value_name = "GPU[,GPU...]")]
    sim: Option<String>,
    /// Whose libamdhip64 the program gets: ours, or whichever it finds by itself.
    #[arg(long, value_name = "barehip|system", default_value = "barehip", value_parser = runtime)]
    runtime: Runtime,
    /// Write a timeline for Perfetto, and print the time of each kernel at the end.
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// With --trace, print those times as JSON, on the last line of standard error.
    #[arg(long, requires = "trace")]
    json: bool,
    /// Catch kernels that go past the end of a buffer, or use one that was freed.
    #[arg(long)]
    check_memory: bool,
    /// The program and its arguments.
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq)]
enum Runtime {
    Barehip,
    System,
}

fn runtime(name: &str) -> Result<Runtime, &'static str> {
    match &*tidy(name).to_ascii_lowercase() {
        "barehip" => Ok(Runtime::Barehip),
        "system" => Ok(Runtime::System),
        _ => Err("write barehip or system"),
    }
}

/// Replaces this process with the program, unless there is a trace to finish. Returns the exit status.
pub(crate) fn run(arguments: &Arguments) -> u8 {
    let fail = |error: Error, status| {
        print_error(&error);
        status
    };
    let cannot_run = |error: io::Error| {
        let status = match error.kind() {
            io::ErrorKind::NotFound => NOT_FOUND,
            _ => CANNOT_EXECUTE,
        };
        fail(
            Error::new(error).context(format!("cannot run {:?}", arguments.command[0])),
            status,
        )
    };
    let prepared = prepare(arguments).and_then(|mut command| {
        let trace = (arguments.trace.as_ref()).map(|file| Trace::begin(file, &mut command));
        Ok((trace.transpose()?, command))
    });
    match prepared {
        Err(error) => fail(error, LAUNCHER_FAILED),
        Ok((None, mut command)) => cannot_run(command.exec()),
        Ok((Some(trace), command)) => match child::run(command) {
            Err(error) => cannot_run(error),
            Ok(status) => match trace.end(arguments.json).inspect_err(print_error) {
                Err(_) if status.success() => LAUNCHER_FAILED,
                _ => child::imitate(status),
            },
        },
    }
}

fn prepare(arguments: &Arguments) -> Result<Command> {
    ensure!(
        arguments.runtime == Runtime::Barehip
            || (arguments.trace.is_none() && !arguments.check_memory),
        "--trace and --check-memory are the work of barehip's library; leave out `--runtime system`"
    );
    let program = &arguments.command[0];
    let mut command = Command::new(program);
    command.args(&arguments.command[1..]);
    command.envs(arguments.check_memory.then_some(CHECK_MEMORY));
    if let Some(names) = &arguments.sim {
        // The program may only want to ask about the GPU.
        if let Err(warning) = crate::sim::check_executes(&crate::sim::config(names)?) {
            eprintln!("barehip: {warning}");
        }
        command.env("KFD_SIM_GPUS", tidy(names));
    } else if arguments.runtime == Runtime::System {
        return Ok(command);
    }

    let libraries = Libraries::find()?;
    // The user's come first: they may wrap HIP's functions, or be a sanitiser that insists on it.
    let mut preload = vec![env::var_os("LD_PRELOAD").unwrap_or_default()];
    if arguments.sim.is_some() {
        preload.push(libraries.file("libkfd_sim.so")?.into());
    }
    if arguments.runtime == Runtime::Barehip {
        // The search path serves dlopen and child processes, but a DT_RPATH outranks it. Nothing outranks a preload.
        let inherited = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        let search_path = join(&[libraries.folder().into(), inherited]);
        for soname in needed::hip_libraries(program, &search_path) {
            preload.push(libraries.file(&soname)?.into());
            // hipRTC and others open "libamdhip64.so", and must get the same library.
            preload.extend(libraries.alias_of(&soname).map(OsString::from));
        }
        command.env("LD_LIBRARY_PATH", search_path);
    }
    let preload = join(&preload);
    if !preload.is_empty() {
        command.env("LD_PRELOAD", preload);
    }
    Ok(command)
}

/// The folder of the libraries that programs are given.
pub(crate) fn library_folder() -> Result<PathBuf> {
    Ok(Libraries::find()?.folder().into())
}

/// Leaves out empty entries, which to the loader would mean the current folder.
pub(crate) fn join(entries: &[OsString]) -> OsString {
    let entries: Vec<&OsStr> = entries
        .iter()
        .filter(|entry| !entry.is_empty())
        .map(AsRef::as_ref)
        .collect();
    entries.join(OsStr::new(":"))
}
