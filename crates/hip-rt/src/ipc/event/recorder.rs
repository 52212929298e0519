//! Whether the process that recorded an event still runs.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;

use crate::ipc::socket::retrying;

/// A process's id, and the namespace which that belongs to, or 0 if it is unknown.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Recorder(pub(super) [u32; 2]);

impl Recorder {
    pub(super) fn this_process() -> Self {
        let namespace = std::fs::metadata("/proc/self/ns/pid").map_or(0, |it| it.ino() as u32);
        Self([std::process::id(), namespace])
    }

    /// Whether `other` is another process, whose id means the same to this one.
    pub(super) fn can_watch(self, other: Self) -> bool {
        self != other && self.0[1] != 0 && self.0[1] == other.0[1]
    }

    /// False where that cannot be known.
    pub(super) fn has_ended(self) -> bool {
        // SAFETY: the call takes no address.
        match retrying(|| unsafe { libc::syscall(libc::SYS_pidfd_open, self.0[0], 0) } as isize) {
            Err(error) => error.raw_os_error() == Some(libc::ESRCH),
            Ok(fd) => {
                // SAFETY: Linux just opened it for us.
                let fd = unsafe { OwnedFd::from_raw_fd(fd as i32) };
                let mut ended = libc::pollfd {
                    fd: fd.as_raw_fd(),
                    events: libc::POLLIN,
                    revents: 0,
                };
                // SAFETY: there is one entry.
                unsafe { libc::poll(&raw mut ended, 1, 0) == 1 }
            }
        }
    }
}
