//! Whether the process that recorded an event still runs.
//!
//! Its end is noticed only within one namespace of process ids, and only while no new process has its id.

use std::hash::Hash;
use std::os::fd::{AsFd, FromRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

/// A process's id, and the namespace which that belongs to, or 0 if it is unknown.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Process(pub(super) [u32; 2]);

impl Process {
    pub(crate) fn this_process() -> Self {
        let namespace = std::fs::metadata("/proc/self/ns/pid").map_or(0, |it| it.ino() as u32);
        Self([std::process::id(), namespace])
    }

    /// Whether `other` is another process, whose id means the same to this one.
    pub(crate) fn can_watch(self, other: Self) -> bool {
        self != other && self.0[1] != 0 && self.0[1] == other.0[1]
    }

    /// False where that cannot be known.
    pub(crate) fn has_ended(self) -> bool {
        // SAFETY: `pidfd_open`, which nix lacks, takes two integers and no address.
        match Errno::result(unsafe { libc::syscall(libc::SYS_pidfd_open, self.0[0], 0) }) {
            Err(errno) => errno == Errno::ESRCH,
            Ok(fd) => {
                // SAFETY: Linux just opened it for us.
                let fd = unsafe { OwnedFd::from_raw_fd(fd as i32) };
                poll(
                    &mut [PollFd::new(fd.as_fd(), PollFlags::POLLIN)],
                    PollTimeout::ZERO,
                ) == Ok(1)
            }
        }
    }
}
