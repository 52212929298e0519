//! Runs a process under a time limit, so that a hang is a failure with a name.

use std::fmt;
use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

/// Far above what any run needs, since it only has to catch a hang on a busy machine.
const TIME_LIMIT: Duration = Duration::from_secs(120);

/// A process that waits for a hung GPU may outlive SIGKILL.
const TIME_TO_DIE: Duration = Duration::from_secs(20);

/// How a process ended, and what it wrote. `Display` gives the whole account.
#[derive(Debug)]
pub struct Outcome {
    /// Its exit status.
    pub status: ExitStatus,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error, with a last line of ours if it ran out of time.
    pub stderr: String,
    command: String,
}

impl Outcome {
    /// Panics unless the process exited with status 0.
    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert!(self.status.success(), "{self}");
        self
    }

    /// Panics unless the process exited with `status`, and its standard error has `words`.
    #[track_caller]
    pub fn assert_ends_with(&self, status: i32, words: &str) {
        assert_eq!(self.status.code(), Some(status), "{self}");
        assert!(self.stderr.contains(words), "{self}");
    }

    /// The `libamdhip64` that a program of `clients/` says it ran on, if its results were right.
    pub fn client_library(&self) -> Option<PathBuf> {
        let line = self.stdout.strip_prefix("ok: ")?;
        let (_, path) = line.trim_end().split_once(", on ")?;
        Path::new(path).canonicalize().ok()
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}\n{}\n{}{}",
            self.command, self.status, self.stdout, self.stderr
        )
    }
}

/// Runs a command to its end, or for two minutes.
pub fn finish(command: &mut Command) -> Outcome {
    finish_within(command, TIME_LIMIT)
}

/// Runs a command to its end. Past `limit` it is killed, with its children.
pub fn finish_within(command: &mut Command, limit: Duration) -> Outcome {
    // Files, unlike pipes, never fill up and need no reader.
    let (stdout, stderr) = (tempfile::tempfile().unwrap(), tempfile::tempfile().unwrap());
    command
        .stdin(Stdio::null())
        .stdout(stdout.try_clone().unwrap())
        .stderr(stderr.try_clone().unwrap());
    let mut child = command
        .process_group(0)
        .spawn()
        .unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let mut last_line = String::new();
    let status = wait_within(&mut child, limit).unwrap_or_else(|| {
        // SAFETY: kill takes no pointers. The child leads the group and is not yet reaped, so the id is still its own.
        unsafe { libc::kill(-(child.id() as libc::pid_t), libc::SIGKILL) };
        last_line = format!("killed after {limit:?}\n");
        wait_within(&mut child, TIME_TO_DIE).unwrap_or_else(|| {
            last_line += "it is still there, stuck in the kernel\n";
            ExitStatus::from_raw(libc::SIGKILL)
        })
    });
    Outcome {
        status,
        stdout: contents(stdout),
        stderr: contents(stderr) + &last_line,
        command: format!("{command:?}"),
    }
}

fn wait_within(child: &mut Child, limit: Duration) -> Option<ExitStatus> {
    let deadline = Instant::now() + limit;
    loop {
        let status = child.try_wait().unwrap();
        if status.is_some() || Instant::now() > deadline {
            return status;
        }
        sleep(Duration::from_millis(2));
    }
}

fn contents(mut file: File) -> String {
    let mut bytes = Vec::new();
    file.rewind()
        .and_then(|()| file.read_to_end(&mut bytes))
        .unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_that_hangs_is_killed_and_reported() {
        let outcome = finish_within(Command::new("sleep").arg("600"), Duration::from_millis(10));
        assert!(!outcome.status.success());
        assert_eq!(outcome.stderr, "killed after 10ms\n");
    }
}
