use std::io;
use std::mem::MaybeUninit;
use std::thread::{Builder, JoinHandle};

/// What a C thread usually gets, which a program's own callbacks may count on.
const STACK_SIZE: usize = 8 << 20;

/// What a thread's own instructions raise. Linux ends a process that has one of these blocked,
/// and passes over the handlers that a JVM, Go or a crash reporter counts on in its callbacks.
const SYNCHRONOUS: [libc::c_int; 6] = [
    libc::SIGBUS,
    libc::SIGFPE,
    libc::SIGILL,
    libc::SIGSEGV,
    libc::SIGSYS,
    libc::SIGTRAP,
];

/// Starts a thread that takes no signals but those of its own faults, since the host program
/// expects all others on its own threads.
pub fn spawn_helper(
    name: &str,
    work: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // A thread inherits its mask, so it is never open to a signal.
    // SAFETY: each set is written before it is read, and these calls cannot fail.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        for signal in SYNCHRONOUS {
            libc::sigdelset(all.as_mut_ptr(), signal);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
    }
    let spawned = Builder::new()
        .name(name.to_owned())
        .stack_size(STACK_SIZE)
        .spawn(work);
    // SAFETY: the call above wrote the set.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut()) };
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
