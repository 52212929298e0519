//! The names that tools ask for.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString, c_char};
use std::ptr;

use parking_lot::Mutex;

use crate::abi::tools::Command;
use crate::api::module::function_name;
use crate::fat_binary;
use crate::handles::Handle;
use crate::process::gates;

/// A copy of `name` that lasts as long as the process. Equal names share one.
pub(super) fn lasting(name: &CStr) -> *const c_char {
    static NAMES: Mutex<BTreeSet<CString>> = Mutex::new(BTreeSet::new());
    let mut names = NAMES.lock();
    if !names.contains(name) {
        names.insert(name.into());
    }
    names.get(name).map_or(ptr::null(), |name| name.as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn hipApiName(id: u32) -> *const c_char {
    let gate = gates::all().iter().find(|gate| gate.id == Some(id));
    lasting(&CString::new(gate.map_or("unknown", |gate| gate.name)).unwrap_or_default())
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn hipKernelNameRef(function: Handle) -> *const c_char {
    function_name(function).unwrap_or(ptr::null())
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn hipKernelNameRefByPtr(stand_in: usize, _stream: Handle) -> *const c_char {
    fat_binary::name_of(stand_in).unwrap_or(ptr::null())
}

#[unsafe(no_mangle)]
extern "C" fn hipGetCmdName(command: u32) -> *const c_char {
    command_name(command).as_ptr()
}

pub(super) fn command_name(command: u32) -> &'static CStr {
    let found = Command::NAMES
        .iter()
        .find(|(known, _)| *known as u32 == command);
    found.map_or(c"Unknown command kind", |(_, name)| name)
}

// AMD's debugger prints these three.

#[unsafe(no_mangle)]
extern "C" fn amd_dbgapi_get_build_name() -> *const c_char {
    concat!("barehip ", env!("CARGO_PKG_VERSION"), "\0")
        .as_ptr()
        .cast()
}

#[unsafe(no_mangle)]
extern "C" fn amd_dbgapi_get_git_hash() -> *const c_char {
    c"".as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn amd_dbgapi_get_build_id() -> usize {
    0
}
