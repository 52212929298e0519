//! The names that tools ask for.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString, c_char};
use std::ptr;

use parking_lot::Mutex;

use crate::abi::tools::Command;
use crate::entry::{export, trampolines};
use crate::state::fat_binary;
use crate::state::handles::Handle;

/// A copy of `name` that lasts as long as the process. Equal names share one.
pub(super) fn lasting(name: &CStr) -> *const c_char {
    static NAMES: Mutex<BTreeSet<CString>> = Mutex::new(BTreeSet::new());
    let mut names = NAMES.lock();
    if !names.contains(name) {
        names.insert(name.into());
    }
    names.get(name).map_or(ptr::null(), |name| name.as_ptr())
}

#[export]
fn hipApiName(id: u32) -> *const c_char {
    let trampoline = trampolines::all()
        .iter()
        .find(|trampoline| trampoline.id == Some(id));
    lasting(
        &CString::new(trampoline.map_or("unknown", |trampoline| trampoline.name))
            .unwrap_or_default(),
    )
}

#[export]
fn hipKernelNameRef(function: Handle) -> *const c_char {
    fat_binary::function_name(function).unwrap_or(ptr::null())
}

#[export]
fn hipKernelNameRefByPtr(host_stub: usize, _stream: Handle) -> *const c_char {
    fat_binary::name_of(host_stub).unwrap_or(ptr::null())
}

#[export]
fn hipGetCmdName(command: u32) -> *const c_char {
    command_name(command).as_ptr()
}

fn command_name(command: u32) -> &'static CStr {
    let found = Command::NAMES
        .iter()
        .find(|(known, _)| *known as u32 == command);
    found.map_or(c"Unknown command kind", |(_, name)| name)
}

// AMD's debugger prints these three.

#[export]
fn amd_dbgapi_get_build_name() -> *const c_char {
    concat!("barehip ", env!("CARGO_PKG_VERSION"), "\0")
        .as_ptr()
        .cast()
}

#[export]
fn amd_dbgapi_get_git_hash() -> *const c_char {
    c"".as_ptr()
}

#[export]
fn amd_dbgapi_get_build_id() -> usize {
    0
}
