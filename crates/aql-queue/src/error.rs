use std::sync::Arc;

use crate::Failure;

/// The result of using a queue.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a queue could not be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum Error {
    #[error(transparent)]
    Driver(#[from] kfd_ioctl::Error),

    #[error(transparent)]
    Fault(Arc<Failure>),

    #[error(
        "this process was forked after its parent began to use the GPU, and inherited no access \
         to it; fork before the first GPU call, or exec"
    )]
    Forked,

    #[error("cannot start the thread that hands out scratch memory: {0}; raise `ulimit -u`")]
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
