//! The runtime's own threads.
//!
//! None starts until it is needed, and all sleep when they are idle.
//!
//! | Name | How many | Its job |
//! |---|---|---|
//! | `hip-host-work` | One for each queue that has run a host function or a prefetch | Runs them |
//! | `hip-scratch` | One for each queue that has used scratch memory, or has stalled with an unknown code | Answers the firmware |
//! | `hip-hostcall` | One for each device whose kernels have a hostcall buffer | Serves `printf` and `malloc` |
//! | `hip-await` | One for each queue with a pending future, and for each awaited event of another process | Wakes futures, and ends the user objects of finished replays |
//! | `hip-ipc` | One, once the process has made an IPC handle | Answers other processes |
//! | `hip-peers` | One, while a stream waits for another process's event | Notices if that process ends |
//! | `hsa-copies` | One for each GPU that has made an asynchronous copy for HSA | Lowers the copies' signals |
//! | `hsa-deferred` | One | Starts HSA's copies that had to wait for signals |
//! | `hsa-handlers` | One | Runs the handlers of HSA's signals |

use std::io;
use std::thread::{Builder, JoinHandle};

use nix::sys::signal::{SigSet, SigmaskHow, Signal};

/// What a C thread usually gets, which a program's own callbacks may count on.
const STACK_SIZE: usize = 8 << 20;

/// The signals that a thread's own instructions raise. Linux ends a process that has one of these
/// blocked, and passes over the handlers that a JVM, Go or a crash reporter counts on in its
/// callbacks.
const SYNCHRONOUS: [Signal; 6] = [
    Signal::SIGBUS,
    Signal::SIGFPE,
    Signal::SIGILL,
    Signal::SIGSEGV,
    Signal::SIGSYS,
    Signal::SIGTRAP,
];

/// Starts a thread that takes no signals but those of its own faults, since the host program
/// expects all others on its own threads.
pub fn spawn_helper(
    name: &str,
    work: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    let mut blocked = SigSet::all();
    SYNCHRONOUS
        .into_iter()
        .for_each(|signal| blocked.remove(signal));
    // The new thread inherits this one's mask, so it is never open to a signal.
    let before = blocked.thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    let spawned = Builder::new()
        .name(name.to_owned())
        .stack_size(STACK_SIZE)
        .spawn(work);
    before.thread_set_mask()?;
    spawned
}

/// Waits for a helper that was told to end, unless this is its thread: a helper may drop the last
/// reference to its own owner.
pub fn join_helper(helper: JoinHandle<()>) {
    if helper.thread().id() != std::thread::current().id() {
        // Helpers catch their own panics.
        let _ = helper.join();
    }
}
