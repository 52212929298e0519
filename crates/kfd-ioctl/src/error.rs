use std::io;

use crate::Version;

/// The result of a call to the driver.
pub type Result<T> = std::result::Result<T, Error>;

/// Why the driver could not be reached, or refused.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum Error {
    #[error("cannot open {path}: {source}; {}", open_remedy(source))]
    Open { path: String, source: io::Error },

    #[error("cannot read the GPU topology at {path}: {problem}")]
    Topology { path: String, problem: String },

    #[error(
        "the amdkfd driver speaks version {found}, and 1.11 or a later 1.x is needed; \
         use Linux 6.1 or later"
    )]
    Version { found: Version },

    #[error("the GPU {name} is not supported; the supported ones are: {supported}")]
    UnknownChip { name: String, supported: String },

    #[error(
        "another GPU runtime in this process already holds the GPU behind {path}; \
         Linux allows one for each process, so load only one"
    )]
    AlreadyAcquired { path: String },

    #[error("cannot allocate {size} bytes of {what}: {source}")]
    Allocate {
        what: &'static str,
        size: usize,
        source: io::Error,
    },

    #[error("the GPU driver refused {request}: {source}")]
    Request {
        request: &'static str,
        source: io::Error,
    },
}

impl Error {
    /// The operating system's error number, if the failure had one.
    pub fn errno(&self) -> Option<i32> {
        match self {
            Self::Open { source, .. }
            | Self::Allocate { source, .. }
            | Self::Request { source, .. } => source.raw_os_error(),
            _ => None,
        }
    }

    /// Whether memory, address space or the driver's own resources ran out.
    pub fn is_out_of_memory(&self) -> bool {
        !matches!(self, Self::Open { .. })
            && matches!(self.errno(), Some(libc::ENOMEM | libc::ENOSPC))
    }
}

fn open_remedy(error: &io::Error) -> &'static str {
    match error.raw_os_error() {
        Some(libc::ENOENT | libc::ENXIO | libc::ENODEV) => {
            "check that this machine has an AMD GPU and that the amdgpu module is loaded \
             (a container needs --device /dev/kfd --device /dev/dri)"
        }
        Some(libc::EACCES) => {
            "join the group that owns the file, usually `render`, and log in again"
        }
        Some(libc::EPERM) => "allow this device in the container or cgroup",
        Some(libc::EMFILE | libc::ENFILE) => "close some files, or raise `ulimit -n`",
        _ => "the kernel's log (`dmesg`) may say why the driver failed",
    }
}
