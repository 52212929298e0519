use std::fmt;

/// The result of using a queue.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a queue could not be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum Error {
    #[error(transparent)]
    Driver(#[from] kfd_ioctl::Error),

    #[error("{0}; the GPU cannot be used again in this process")]
    Fault(Fault),

    #[error(
        "this process was forked after its parent began to use the GPU, and inherited no access \
         to it; fork before the first GPU call, or exec"
    )]
    Forked,

    #[error("cannot start the thread that hands out scratch memory: {0}")]
    Thread(#[source] std::io::Error),

    #[error(
        "the kernel needs {bytes} bytes of scratch memory for each wave, and the limit is \
         {limit}; use smaller private arrays or a smaller stack"
    )]
    ScratchTooLarge { bytes: u64, limit: u32 },

    #[error(
        "the kernel takes {bytes} bytes of arguments, and the limit is {limit}; \
         pass large data by pointer"
    )]
    KernargTooLarge { bytes: u32, limit: u32 },
}

/// What stopped a GPU. `gpu_id` is the driver's name for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are plain from their variants")]
pub enum Fault {
    /// An access to a page that is not mapped, or not for that use.
    Memory {
        gpu_id: u32,
        page: u64,
        read_only: bool,
        no_execute: bool,
    },
    /// A wave ran into an instruction that does not exist.
    IllegalInstruction { gpu_id: u32 },
    /// A wave trapped or aborted.
    Trap { gpu_id: u32 },
    /// Another error of a wave, or a packet that the firmware refused.
    Queue { gpu_id: u32, what: &'static str },
    /// The driver reset the GPU.
    Reset { gpu_id: u32 },
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Memory {
                page,
                read_only,
                no_execute,
                ..
            } => {
                let access = match (read_only, no_execute) {
                    (true, _) => "wrote to read-only memory",
                    (_, true) => "ran into memory that is not executable",
                    _ => "touched memory that is not mapped on the GPU",
                };
                write!(f, "a kernel {access}, in the page at {page:#x}")
            }
            Self::IllegalInstruction { .. } => f.write_str("a kernel hit an illegal instruction"),
            Self::Trap { .. } => f.write_str("a kernel trapped or aborted"),
            Self::Queue { what, .. } => write!(f, "a GPU queue stopped at {what}"),
            Self::Reset { .. } => f.write_str("the driver reset the GPU (see `dmesg`)"),
        }
    }
}
