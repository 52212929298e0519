//! What a forked child may still do.
//!
//! It has none of its parent's queues, and any lock may be held by a thread that it does not have.
//! So its calls are refused at the door, before they can take one.

use super::gates;
use crate::call::{self, Result, failure};

/// These take no lock. The last must still give the host its variable.
const HARMLESS: &[&str] = &[
    "hipDriverGetVersion",
    "hipDrvGetErrorName",
    "hipDrvGetErrorString",
    "hipGetDevice",
    "hipGetDeviceCount",
    "hipRuntimeGetVersion",
    "__hipPopCallConfiguration",
    "__hipPushCallConfiguration",
    "__hipRegisterManagedVar",
];

/// Closes the door in every child that is forked from now on.
pub(super) fn watch() {
    extern "C" fn in_child() {
        call::note_fork();
        gates::stop_watching();
    }
    // SAFETY: the handler only stores to atomics, and the library is never unmapped. If this fails
    // for want of memory, the runtime's own check still keeps a child from the GPU.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
}

/// Whether a forked child may make the call `name`.
#[cold]
pub(crate) fn admit(name: &str) -> Result {
    match HARMLESS.contains(&name) {
        true => Ok(()),
        false => Err(failure!(
            NOT_INITIALIZED,
            "this process was forked after its parent began to use the GPU, and inherited no \
             access to it; fork before the first GPU call, or exec"
        )),
    }
}
