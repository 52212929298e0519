use std::ffi::c_char;

use crate::abi::HipError;
use crate::process::{Abi, abi};
use crate::thread;

#[unsafe(no_mangle)]
extern "C" fn hipGetLastError() -> HipError {
    let code = thread::last_error();
    thread::set_last_error(HipError::SUCCESS);
    code
}

#[unsafe(no_mangle)]
extern "C" fn hipExtGetLastError() -> HipError {
    hipGetLastError()
}

#[unsafe(no_mangle)]
extern "C" fn hipPeekAtLastError() -> HipError {
    thread::last_error()
}

#[unsafe(no_mangle)]
extern "C" fn hipGetErrorName(error: HipError) -> *const c_char {
    error.name().as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn hipGetErrorString(error: HipError) -> *const c_char {
    match abi() {
        Abi::Hip5 => error.name().as_ptr(),
        _ => error.description().as_ptr(),
    }
}

/// Our extension: the cause of this thread's latest failed call, or an empty string. The text
/// stays until the thread's next failure.
#[unsafe(no_mangle)]
extern "C" fn barehipGetLastErrorMessage() -> *const c_char {
    thread::with(thread::ThreadState::message)
}
