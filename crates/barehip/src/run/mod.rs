//! `barehip run`: becomes the program, in an environment that leads the dynamic loader to our libraries.

mod child;
mod libraries;
mod trace;

use std::env;
use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Error, Result, ensure};
use hip_rt::raw::tidy;

use crate::CHECK_MEMORY;
use crate::output::print_error;
use crate::sanitize::Findings;
use libraries::{AUDITOR, Libraries, SOFTWARE_GPU};
use trace::Trace;

// The exit statuses of env(1), which programs seldom use for themselves.
const LAUNCHER_FAILED: u8 = 125;
const CANNOT_EXECUTE: u8 = 126;
const NOT_FOUND: u8 = 127;

const FOUND_BUGS: u8 = 1;

const HELP: &str = "\
Examples:
  barehip run -- ./program --its-option
  barehip run --sim gfx90a,gfx90a -- ./program
  barehip run --sim gfx90a --sanitize -- ./program
  barehip run --trace trace.json -- python3 train.py

Standard output and the exit status are the program's. If it could not start, the status is
127 (not found), 126 (not executable), 125 (anything else) or 2 (a wrong option).
With --sanitize, a program that succeeds in spite of a finding gives 1.";

#[derive(clap::Args)]
#[command(after_help = HELP, group = clap::ArgGroup::new("report").multiple(true))]
pub(crate) struct Arguments {
    /// Give the program one software GPU for each name, such as gfx90a. KFD_SIM_OPTIONS tunes them.
    #[arg(long, value_name = "GPU[,GPU...]")]
    sim: Option<String>,
    /// Whose libamdhip64 and libhsa-runtime64 the program gets: ours, or whichever it finds by itself.
    #[arg(long, value_name = "barehip|system", default_value = "barehip", value_parser = runtime)]
    runtime: Runtime,
    /// Write a timeline for Perfetto, and print the time of each kernel at the end.
    #[arg(long, value_name = "FILE", group = "report")]
    trace: Option<PathBuf>,
    /// With --sim, report races, unwritten values, stray accesses and divergent barriers in kernels.
    #[arg(long, requires = "sim", group = "report")]
    sanitize: bool,
    /// Print the times of --trace or the findings of --sanitize as JSON, on the last line of standard error.
    #[arg(long, requires = "report")]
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

/// Replaces this process with the program, unless there is a report to finish. Returns the exit status.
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
        let findings = arguments.sanitize.then(|| Findings::begin(&mut command));
        Ok((trace.transpose()?, findings.transpose()?, command))
    });
    let (trace, findings, status) = match prepared {
        Err(error) => return fail(error, LAUNCHER_FAILED),
        Ok((None, None, mut command)) => return cannot_run(command.exec()),
        Ok((trace, findings, command)) => match child::run(command) {
            Err(error) => return cannot_run(error),
            Ok(status) => (trace, findings, status),
        },
    };
    let traced = trace.map_or(Ok(()), |trace| trace.end(arguments.json));
    let traced = traced.inspect_err(print_error);
    let is_clean = findings.map_or(Ok(true), |findings| findings.end(arguments.json));
    match (traced, is_clean.inspect_err(print_error)) {
        (_, Ok(false)) if status.success() => FOUND_BUGS,
        (Err(_), _) | (_, Err(_)) if status.success() => LAUNCHER_FAILED,
        _ => child::imitate(status),
    }
}

fn prepare(arguments: &Arguments) -> Result<Command> {
    ensure!(
        arguments.runtime == Runtime::Barehip
            || (arguments.trace.is_none() && !arguments.check_memory),
        "--trace and --check-memory are the work of barehip's library; leave out `--runtime system`"
    );
    let mut command = Command::new(&arguments.command[0]);
    command.args(&arguments.command[1..]);
    command.envs(arguments.check_memory.then_some(CHECK_MEMORY));
    if let Some(names) = &arguments.sim {
        // Bad options are better named here than inside the program.
        crate::sim::config(names)?;
        command.env("KFD_SIM_GPUS", tidy(names));
    }

    // An outer `barehip run` must have no say in which runtime this one gives.
    let mut auditors = inherited("LD_AUDIT");
    let mut search_path = inherited("LD_LIBRARY_PATH");
    for outer in auditors.extract_if(.., |auditor| auditor.ends_with(AUDITOR)) {
        search_path.retain(|folder| Some(&**folder) != outer.parent());
    }
    if arguments.sim.is_some() || arguments.runtime == Runtime::Barehip {
        let libraries = Libraries::find()?;
        if arguments.sim.is_some() {
            // The user's preloaded libraries come first: they may wrap HIP's functions, or be a sanitiser
            // that insists on it.
            let mut preload = inherited("LD_PRELOAD");
            preload.push(libraries.file(SOFTWARE_GPU)?);
            set_list(&mut command, "LD_PRELOAD", &preload)?;
        }
        if arguments.runtime == Runtime::Barehip {
            auditors.push(libraries.file(AUDITOR)?);
            // For programs that look for the file themselves before they open it.
            search_path.insert(0, libraries.folder().into());
        }
    }
    set_list(&mut command, "LD_AUDIT", &auditors)?;
    set_list(&mut command, "LD_LIBRARY_PATH", &search_path)?;
    Ok(command)
}

/// The entries of one of the loader's lists. An empty variable has none, and not the current folder.
fn inherited(variable: &str) -> Vec<PathBuf> {
    let list = env::var_os(variable).filter(|list| !list.is_empty());
    list.iter().flat_map(env::split_paths).collect()
}

fn set_list(command: &mut Command, variable: &str, entries: &[PathBuf]) -> Result<()> {
    match entries {
        [] => command.env_remove(variable),
        _ => command.env(variable, env::join_paths(entries)?),
    };
    Ok(())
}

/// The folder of the libraries that programs are given.
pub(crate) fn library_folder() -> Result<PathBuf> {
    Ok(Libraries::find()?.folder().into())
}

/// Where the HSA library is. An installed prefix keeps it out of `folder`, which all programs may search.
pub(crate) fn hsa_folder(folder: &Path) -> PathBuf {
    let apart = Some(folder.join("barehip/hsa")).filter(|it| it.exists());
    apart.unwrap_or_else(|| folder.into())
}

/// An `LD_LIBRARY_PATH` that finds what a program gets when it is given the libraries in `folder`.
pub(crate) fn search_path(folder: Option<&Path>) -> OsString {
    let apart = folder.map(hsa_folder).filter(|it| Some(&**it) != folder);
    let ours = apart.into_iter().chain(folder.map(Path::to_owned));
    env::join_paths(ours.chain(inherited("LD_LIBRARY_PATH"))).unwrap_or_default()
}
