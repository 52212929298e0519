//! The way into a C function.

use std::ffi::{CStr, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};

pub(crate) use hip_capi_macros::export_hsa as export;

use crate::abi::Status;
use crate::failure::{Failure, Report, Result, failure, report};
use crate::state::system::System;

/// Runs the body of a function that needs the runtime to have been started.
pub(crate) fn call(name: &str, body: impl FnOnce(&'static System) -> Result) -> Status {
    guarded(name, || body(System::started()?))
}

/// Runs the body of a function, and turns a failure or a panic into its status.
pub(crate) fn guarded(name: &str, body: impl FnOnce() -> Result) -> Status {
    conclude(name, catch_unwind(AssertUnwindSafe(body)).ok())
}

#[inline(never)]
fn conclude(name: &str, outcome: Option<Result>) -> Status {
    let bug = || {
        Err(failure!(
            ERROR,
            "barehip has a bug; please report the panic"
        ))
    };
    let Err(Failure { status, message }) = outcome.unwrap_or_else(bug) else {
        return Status::SUCCESS;
    };
    if let (Some(message), Some(text)) = (message, status.text()) {
        let code = text.to_str().unwrap_or_default().split(':').next();
        let code = code.unwrap_or_default();
        report(Report::Failure, format_args!("{code} in {name}: {message}"));
    }
    status
}

/// Where each export leads that has no body.
#[unsafe(no_mangle)]
extern "C" fn barehip_hsa_unimplemented(name: *const c_char) -> Status {
    /// The names that have been told, by address. There is no lock, which a forked child could inherit
    /// taken. Relaxed: each word stands alone.
    static TOLD: [AtomicUsize; 32] = [const { AtomicUsize::new(0) }; 32];
    let claim = |place: &AtomicUsize| match place.compare_exchange(
        0,
        name.addr(),
        Ordering::Relaxed,
        Ordering::Relaxed,
    ) {
        Ok(_) => Some(true),
        Err(other) => (other == name.addr()).then_some(false),
    };
    if TOLD.iter().find_map(claim) == Some(true) {
        // SAFETY: the stub passes its own name, which is terminated.
        let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
        let why = "barehip's HSA has no queues, executables, images or profiling. \
                   A program that needs them must use `barehip run --runtime system`";
        report(
            Report::Notice,
            format_args!("{name} is not implemented: {why}"),
        );
    }
    Status::NOT_SUPPORTED
}
