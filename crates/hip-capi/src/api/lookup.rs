//! Looking a function up by name, and the stub for exports that are not implemented.

use std::collections::BTreeSet;

use parking_lot::Mutex;

use crate::abi::HipError;
use crate::abi::tools::{lookup_flags::*, lookup_status::*};
use crate::entry::{Properties, call, export, trampolines};
use crate::failure::{Result, failure};
use crate::foreign::{Out, Text, choose};
use crate::log;
use crate::state::release::release;

/// What HIP appends to the name of a function, for its variant with a per-thread default stream.
const SUFFIX: &str = "_spt";

/// Where the linked library sends each function that this crate lacks.
#[unsafe(no_mangle)]
extern "C" fn barehip_unimplemented(name: Text) -> HipError {
    static NAMED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let name = name.get("name").unwrap_or_default().to_string_lossy();
    // Few programs say which call gave them this code, so it is named once even with no log.
    if log::shows_remedies() && NAMED.lock().insert(name.to_string()) {
        log::write(format_args!("{name} is not implemented"));
    }
    call(Properties::named(&name), || {
        Err(failure!(NOT_SUPPORTED, "it is not implemented"))
    })
}

/// `suffixes` are tried in order, and then the name alone.
fn find(name: Text, suffixes: &[&str], address: Out<usize>, status: Out<i32>) -> Result {
    let (name, address) = (name.name()?, address.required()?);
    let mut candidates = suffixes.iter().chain(&[""]);
    let trampoline = candidates.find_map(|suffix| trampolines::named(&format!("{name}{suffix}")));
    let hidden = || super::file::named(&name).filter(|_| release().has_file_transfers);
    let found = trampoline.map(|it| it.address).or_else(hidden);
    address.write(found.unwrap_or(0));
    status.set_if_wanted(found.map_or(NOT_FOUND, |_| FOUND));
    let missing = || failure!(INVALID_VALUE, "HIP has no function {name:?}");
    found.map(drop).ok_or_else(missing)
}

fn variant(flags: u64) -> Result<&'static str> {
    let choices = [
        (DEFAULT, ""),
        (LEGACY_STREAM, ""),
        (PER_THREAD_STREAM, SUFFIX),
    ];
    choose(flags, "choice of default stream", &choices)
}

fn per_thread_by_default(flags: u64) -> u64 {
    if flags == DEFAULT {
        PER_THREAD_STREAM
    } else {
        flags
    }
}

#[export]
fn hipGetProcAddress(
    name: Text,
    address: Out<usize>,
    version: i32,
    flags: u64,
    status: Out<i32>,
) -> Result {
    let variant = variant(flags)?;
    // The functions whose structs changed in HIP 6.0 have a second name.
    let suffixes = if version >= 600 {
        &["R0600", variant][..]
    } else {
        &[variant]
    };
    find(name, suffixes, address, status)
}

#[export]
fn hipGetProcAddress_spt(
    name: Text,
    address: Out<usize>,
    version: i32,
    flags: u64,
    status: Out<i32>,
) -> HipError {
    hipGetProcAddress(name, address, version, per_thread_by_default(flags), status)
}

#[export]
fn hipGetDriverEntryPoint(name: Text, address: Out<usize>, flags: u64, status: Out<i32>) -> Result {
    find(name, &[variant(flags)?], address, status)
}

#[export]
fn hipGetDriverEntryPoint_spt(
    name: Text,
    address: Out<usize>,
    flags: u64,
    status: Out<i32>,
) -> HipError {
    hipGetDriverEntryPoint(name, address, per_thread_by_default(flags), status)
}
