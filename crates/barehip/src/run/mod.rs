//! `barehip run`: becomes the program, in an environment that leads the dynamic loader to our libraries.

mod libraries;
mod needed;

use std::env;
use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Error, Result};

use libraries::Libraries;

// The statuses of env(1), which programs seldom use for themselves.
const LAUNCHER_FAILED: u8 = 125;
const CANNOT_EXECUTE: u8 = 126;
const NOT_FOUND: u8 = 127;

#[derive(clap::Args)]
#[command(
    after_help = "The exit status is the program's. If it could not start, the status is 127 (not found), \
                        126 (not executable) or 125 (anything else)."
)]
pub(crate) struct Arguments {
    /// Give the program one software GPU for each name, such as gfx90a. KFD_SIM_OPTIONS tunes them.
    #[arg(long, value_name = "GPU[,GPU...]")]
    sim: Option<String>,
    /// Whose libamdhip64 the program gets.
    #[arg(long, value_enum, default_value_t = Runtime::Barehip)]
    runtime: Runtime,
    /// The program and its arguments.
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Runtime {
    /// Ours.
    Barehip,
    /// Whichever the program finds by itself.
    System,
}

/// Replaces this process with the program. Returns only on failure, with the cause and an exit status.
pub(crate) fn exec(arguments: &Arguments) -> (Error, u8) {
    let mut command = match prepare(arguments) {
        Ok(command) => command,
        Err(error) => return (error, LAUNCHER_FAILED),
    };
    let error = command.exec();
    let status = if error.kind() == ErrorKind::NotFound {
        NOT_FOUND
    } else {
        CANNOT_EXECUTE
    };
    (
        Error::new(error).context(format!("cannot run {:?}", command.get_program())),
        status,
    )
}

fn prepare(arguments: &Arguments) -> Result<Command> {
    let program = &arguments.command[0];
    let mut command = Command::new(program);
    command.args(&arguments.command[1..]);
    if let Some(names) = &arguments.sim {
        crate::sim::config(names)?;
        command.env("KFD_SIM_GPUS", names);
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

/// Leaves out empty entries, which to the loader would mean the current folder.
fn join(entries: &[OsString]) -> OsString {
    let entries: Vec<&OsStr> = entries
        .iter()
        .filter(|entry| !entry.is_empty())
        .map(AsRef::as_ref)
        .collect();
    entries.join(OsStr::new(":"))
}
