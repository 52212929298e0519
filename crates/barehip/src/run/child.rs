//! Runs the program as a child, while to our own parent we seem to be the program.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::ptr::null_mut;

use libc::{SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, c_int, sigset_t};

/// What would end us, and is passed on. A second Ctrl-C thus cannot cut a trace short.
const PASSED_ON: [c_int; 7] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM];

fn set_of(signals: &[c_int]) -> sigset_t {
    // SAFETY: all zeros is the empty set, and the set is a valid place.
    unsafe {
        let mut set = std::mem::zeroed();
        for &signal in signals {
            libc::sigaddset(&mut set, signal);
        }
        set
    }
}

/// Runs `command` to its end, and passes signals on to it. They stay blocked afterwards.
/// No other thread may exist.
pub(super) fn run(mut command: Command) -> io::Result<ExitStatus> {
    let (awaited, mut inherited) = (set_of(&[&PASSED_ON[..], &[SIGCHLD]].concat()), set_of(&[]));
    // SAFETY: the sets are valid, no handler is installed, and the closure makes only system calls.
    unsafe {
        libc::sigprocmask(libc::SIG_BLOCK, &awaited, &mut inherited);
        // If it were ignored, there would be no status to wait for.
        let on_child = libc::signal(SIGCHLD, libc::SIG_DFL);
        command.pre_exec(move || {
            libc::signal(SIGCHLD, on_child);
            libc::sigprocmask(libc::SIG_SETMASK, &inherited, null_mut());
            // The one signal that cannot be passed on.
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            Ok(())
        });
    }
    let mut child = command.spawn()?;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        // SAFETY: all zeros is a valid `siginfo_t`. The child is not yet reaped, so the id is still its own.
        unsafe {
            let mut origin: libc::siginfo_t = std::mem::zeroed();
            let signal = libc::sigwaitinfo(&awaited, &mut origin);
            // A terminal sends its keys to the whole group, so the child has those already.
            let is_key = origin.si_code == libc::SI_KERNEL && matches!(signal, SIGINT | SIGQUIT);
            if PASSED_ON.contains(&signal) && !is_key {
                libc::kill(child.id() as libc::pid_t, signal);
            }
        }
    }
}

/// Dies of the signal that the child died of, or else returns its exit code.
pub(super) fn imitate(status: ExitStatus) -> u8 {
    let Some(signal) = status.signal() else {
        return status.code().unwrap_or(1) as u8;
    };
    // SAFETY: the set is valid, and no handler is installed.
    unsafe {
        // Our core dump would replace the program's.
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        libc::signal(signal, libc::SIG_DFL);
        libc::sigprocmask(libc::SIG_UNBLOCK, &set_of(&[signal]), null_mut());
        libc::raise(signal);
    }
    // The first process of a container survives that.
    128 + signal as u8
}
