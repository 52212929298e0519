use std::sync::Arc;

use crate::Failure;

/// The result of using a queue.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a queue could not be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The driver refused.
    #[error(transparent)]
    Driver(#[from] kfd_ioctl::Error),

    /// The GPU has failed.
    #[error(transparent)]
    Fault(Arc<Failure>),

    /// The queue is the parent process's.
    #[error(
        "this process was forked after its parent began to use the GPU, and inherited no access \
         to it; fork before the first GPU call, or exec"
    )]
    Forked,

    /// A helper thread cannot be started.
    #[error("cannot start the thread that hands out scratch memory: {0}; raise `ulimit -u`")]
    Thread(#[source] std::io::Error),

    /// The kernel needs more scratch memory than a wave can address.
    #[error(
        "the kernel needs {bytes} bytes of scratch memory for each wave, and the limit is \
         {limit}; use smaller private arrays or a smaller stack"
    )]
    ScratchTooLarge {
        /// What each wave needs.
        bytes: u64,
        /// The most that it can have.
        limit: u32,
    },

    /// The kernel's arguments do not fit the queue's ring for them.
    #[error(
        "the kernel takes {bytes} bytes of arguments, and the limit is {limit}; \
         pass large data by pointer"
    )]
    KernargTooLarge {
        /// Their size.
        bytes: u32,
        /// The most that fit.
        limit: u32,
    },
}
