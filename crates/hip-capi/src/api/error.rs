//! The last error, and errors' names.

use std::ffi::{CStr, c_char};

use crate::abi::HipError;
use crate::abi::tools::ErrorInfo;
use crate::entry::{export, replace_latest_code};
use crate::failure::{Result, failure};
use crate::foreign::Out;
use crate::log::remedy;
use crate::state::release::release;
use crate::state::thread;

#[export]
fn hipGetLastError() -> HipError {
    match release().errors_stay {
        true => thread::with(|state| state.unread_error.replace(HipError::SUCCESS)),
        false => hipExtGetLastError(),
    }
}

#[export]
fn hipExtGetLastError() -> HipError {
    replace_latest_code(HipError::SUCCESS)
}

#[export]
fn hipPeekAtLastError() -> HipError {
    thread::with(|state| match release().errors_stay {
        true => state.unread_error.get(),
        false => state.latest_code.get(),
    })
}

/// The code that names `error` in this library's release of HIP, if that has one.
fn known(error: HipError) -> Option<HipError> {
    let error = match release().has_later_codes {
        true => error,
        false => error.before_hip_7()?,
    };
    HipError::ALL.contains(&error).then_some(error)
}

#[export]
fn hipGetErrorName(error: HipError) -> *const c_char {
    remedy::note_error_shown(error);
    known(error).unwrap_or(HipError::UNKNOWN).name().as_ptr()
}

#[export]
fn hipGetErrorString(error: HipError) -> *const c_char {
    remedy::note_error_shown(error);
    let error = known(error).unwrap_or(HipError::UNKNOWN);
    match release().error_string_is_name {
        true => error.name().as_ptr(),
        false => error.description().as_ptr(),
    }
}

fn give_text(
    error: HipError,
    text: Out<*const c_char>,
    text_of: fn(HipError) -> &'static CStr,
) -> Result {
    remedy::note_error_shown(error);
    text.set(text_of(known(error).unwrap_or(HipError::UNKNOWN)).as_ptr())?;
    let unknown = || failure!(INVALID_VALUE, "{} is not an error code", error.0);
    known(error).map(drop).ok_or_else(unknown)
}

#[export(quiet, after_fork)]
fn hipDrvGetErrorName(error: HipError, text: Out<*const c_char>) -> Result {
    give_text(error, text, HipError::name)
}

#[export(quiet, after_fork)]
fn hipDrvGetErrorString(error: HipError, text: Out<*const c_char>) -> Result {
    give_text(error, text, HipError::description)
}

/// Our extension: the cause of this thread's latest failed call, or an empty string. The text
/// stays until the thread's next failure.
#[export]
fn barehipGetLastErrorMessage() -> *const c_char {
    thread::with(thread::ThreadState::message)
}

/// Each call that fails calls this, so that a debugger can stop there.
#[export]
fn __hipOnError(info: Option<&ErrorInfo>) {
    std::hint::black_box(info);
}
