//! The way into a C function.
//!
//! A program's call enters a trampoline, which jumps to the function, or to the watcher in `tools`.
//! `#[export]` has wrapped the function's body in [`call`]. That refuses what a fork or a capture
//! forbids, going by the function's [`Properties`]; catches panics; and keeps the last error.

pub(crate) mod capture;
pub(crate) mod per_thread;
mod properties;
pub(crate) mod siblings;
pub(crate) mod trampolines;
pub(crate) mod unversioned;

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::abi::HipError;
use crate::abi::tools::ErrorInfo;
use crate::failure::{Failure, Result, failure};
use crate::log;
use crate::state::{slow_path, thread};
pub(crate) use hip_capi_macros::export;
pub(crate) use properties::{InCapture, Properties};

/// Refuses a forked child's call, unless the function is declared `after_fork`.
///
/// A child has none of its parent's queues, and any lock may be held by a thread that it does not
/// have. So its calls are refused on entry, before they can take a lock.
#[cold]
fn admit_child(after_fork: bool) -> Result {
    match after_fork {
        true => Ok(()),
        false => Err(failure!(
            NOT_INITIALIZED,
            "this process was forked after its parent began to use the GPU, and inherited no \
             access to it; fork before the first GPU call, or exec"
        )),
    }
}

/// Replaces the code of the thread's latest call, and returns the one before.
pub(crate) fn replace_latest_code(code: HipError) -> HipError {
    let before = thread::with(|state| state.latest_code.replace(code));
    slow_path::count_failed_thread(before != HipError::SUCCESS, code != HipError::SUCCESS);
    before
}

/// Runs code that is not the program's, such as a tool's, and whose failures the program must not see.
pub(crate) fn keeping_last_error<T>(work: impl FnOnce() -> T) -> T {
    let (latest, unread) =
        thread::with(|state| (state.latest_code.get(), state.unread_error.get()));
    let result = work();
    replace_latest_code(latest);
    thread::with(|state| state.unread_error.set(unread));
    result
}

/// Runs the body of a C function, and keeps its code for `hipGetLastError`.
#[inline(always)]
pub(crate) fn call(function: Properties, body: impl FnOnce() -> Result) -> HipError {
    #[cold]
    #[inline(never)]
    fn admit(name: &str, after_fork: bool, rule: InCapture) -> HipError {
        replace_latest_code(HipError::SUCCESS);
        guarded::<true>(name, || match slow_path::is_capturing() {
            _ if slow_path::is_forked() => admit_child(after_fork),
            true => capture::admit(rule),
            false => Ok(()),
        })
    }

    if slow_path::is_needed(!matches!(function.capture, InCapture::Allowed)) {
        let refusal = admit(function.name, function.after_fork, function.capture);
        if refusal != HipError::SUCCESS {
            return refusal;
        }
    }
    guarded::<true>(function.name, body)
}

/// As [`call`], for functions that leave the last error alone.
#[inline(always)]
pub(crate) fn quietly(function: Properties, body: impl FnOnce() -> Result) -> HipError {
    guarded::<false>(function.name, || {
        if slow_path::is_forked() {
            admit_child(function.after_fork)?;
        }
        body()
    })
}

#[inline(always)]
fn guarded<const KEEPS_CODE: bool>(name: &str, body: impl FnOnce() -> Result) -> HipError {
    #[cold]
    #[inline(never)]
    fn panicked<const KEEPS_CODE: bool>(name: &str, _: Box<dyn Any + Send>) -> HipError {
        report::<KEEPS_CODE>(
            name,
            failure!(UNKNOWN, "barehip has a bug; please report the panic"),
        )
    }

    // Locks do not poison and shared state is changed in single steps, so later calls still work.
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => HipError::SUCCESS,
        Ok(Err(failure)) => report::<KEEPS_CODE>(name, failure),
        Err(panic) => panicked::<KEEPS_CODE>(name, panic),
    }
}

#[cold]
#[inline(never)]
fn report<const KEEPS_CODE: bool>(name: &str, Failure { code, message }: Failure) -> HipError {
    if let Some(message) = message {
        let line = format!("{name}: {message}");
        if log::shows_errors() {
            log::write(format_args!("{} in {line}", code.name().to_string_lossy()));
        }
        thread::with(|state| state.set_message(&line));
    }
    if KEEPS_CODE {
        replace_latest_code(code);
        if let Some(on_error) = trampolines::LIBRARY.get().and_then(|it| it.on_error) {
            on_error(&ErrorInfo::of(code));
        }
        if code != HipError::NOT_READY {
            thread::with(|state| state.unread_error.set(code));
        }
    }
    code
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_code_and_later_calls_work() {
        assert!(call(Properties::named("hipBroken"), || panic!("a bug")) == HipError::UNKNOWN);
        // SAFETY: the message is a terminated string, which stays until the next failure.
        let message = unsafe { std::ffi::CStr::from_ptr(thread::with(|state| state.message())) };
        assert!(
            message
                .to_bytes()
                .starts_with(b"hipBroken: barehip has a bug")
        );
        assert!(quietly(Properties::named("hipBroken"), || panic!("a bug")) == HipError::UNKNOWN);
        assert!(call(Properties::named("hipSound"), || Ok(())) == HipError::SUCCESS);
    }
}
