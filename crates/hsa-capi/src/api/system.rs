//! Starting and stopping, the system's attributes, and extensions.

use std::ffi::{CStr, c_char, c_void};

use nix::time::ClockId;

use crate::abi::{LARGE_MODEL, NO_EXTENSIONS, Status, TIMESTAMP_FREQUENCY};
use crate::entry::{export, guarded};
use crate::failure::{Result, failure};
use crate::foreign::{Out, unknown_attribute};
use crate::state::system::System;

/// The version of AMD's extensions whose functions we export: that of ROCm 7.2.
const EXTENSION_VERSION: [u16; 2] = [1, 15];

#[export]
fn hsa_init() -> Status {
    guarded("hsa_init", System::start)
}

#[export]
fn hsa_shut_down(system: &System) -> Result {
    system.shut_down()
}

#[export]
fn hsa_status_string(status: Status, text: Out<*const c_char>) -> Status {
    guarded("hsa_status_string", || match status.text() {
        Some(known) => text.set(known.as_ptr()),
        None => Err(failure!(INVALID_ARGUMENT, "{:#x} is no status", status.0)),
    })
}

/// The system's timestamp, which is the driver's too.
pub(super) fn now() -> u64 {
    let time = ClockId::CLOCK_BOOTTIME.now().map(std::time::Duration::from);
    time.unwrap_or_default().as_nanos() as u64
}

#[export]
fn hsa_system_get_info(system: &System, attribute: u32, value: Out<c_void>) -> Result {
    use crate::abi::system_info as info;
    const BUILD: &str = concat!("barehip ", env!("CARGO_PKG_VERSION"), "\0");

    let (value, machine) = (value.required()?, &system.machine);
    match attribute {
        info::VERSION_MAJOR | info::VERSION_MINOR => value.put(1u16),
        info::TIMESTAMP => value.put(now()),
        info::TIMESTAMP_FREQUENCY => value.put(TIMESTAMP_FREQUENCY),
        info::SIGNAL_MAX_WAIT => value.put(u64::MAX),
        info::ENDIANNESS => value.put(u32::from(cfg!(target_endian = "big"))),
        info::MACHINE_MODEL => value.put(LARGE_MODEL),
        info::EXTENSIONS => value.put(NO_EXTENSIONS),
        info::BUILD_VERSION => value.put(BUILD.as_ptr()),
        info::SVM_SUPPORTED | info::MWAITX_ENABLED | info::FABRIC_HANDLES_SUPPORTED => {
            value.put(false)
        }
        info::SVM_ACCESSIBLE_BY_DEFAULT | info::XNACK_ENABLED => value.put(machine.xnack),
        info::DMABUF_SUPPORTED | info::VIRTUAL_MEM_API_SUPPORTED => {
            value.put(machine.kfd.exports_buffers())
        }
        info::EXT_VERSION_MAJOR => value.put(EXTENSION_VERSION[0]),
        info::EXT_VERSION_MINOR => value.put(EXTENSION_VERSION[1]),
        _ => unknown_attribute(attribute),
    }
}

fn extension_name(extension: u16) -> Result<&'static CStr> {
    Ok(match extension {
        0 => c"HSA_EXTENSION_FINALIZER",
        1 => c"HSA_EXTENSION_IMAGES",
        2 => c"HSA_EXTENSION_PERFORMANCE_COUNTERS",
        3 => c"HSA_EXTENSION_PROFILING_EVENTS",
        0x200 => c"HSA_EXTENSION_AMD_PROFILER",
        0x201 => c"HSA_EXTENSION_AMD_LOADER",
        0x202 => c"HSA_EXTENSION_AMD_AQLPROFILE",
        0x203 => c"HSA_EXTENSION_AMD_PC_SAMPLING",
        _ => return Err(failure!(INVALID_ARGUMENT, "{extension:#x} is no extension")),
    })
}

/// Every extension is about queues, executables or images, so we have none.
fn is_supported(extension: u16, result: Out<bool>) -> Result {
    extension_name(extension)?;
    result.set(false)
}

#[export]
fn hsa_extension_get_name(_: &System, extension: u16, name: Out<*const c_char>) -> Result {
    name.set(extension_name(extension)?.as_ptr())
}

#[export]
fn hsa_system_extension_supported(
    _: &System,
    extension: u16,
    _major: u16,
    _minor: u16,
    result: Out<bool>,
) -> Result {
    is_supported(extension, result)
}

#[export]
fn hsa_system_major_extension_supported(
    _: &System,
    _extension: u16,
    _major: u16,
    minor: Out<u16>,
    result: Out<bool>,
) -> Result {
    minor.required()?;
    result.set(false)
}

#[export]
fn hsa_agent_extension_supported(
    system: &'static System,
    extension: u16,
    agent: u64,
    _major: u16,
    _minor: u16,
    result: Out<bool>,
) -> Result {
    is_supported(extension, result)?;
    system.agent(agent).map(drop)
}

#[export]
fn hsa_agent_major_extension_supported(
    system: &'static System,
    extension: u16,
    agent: u64,
    _major: u16,
    _minor: Out<u16>,
    result: Out<bool>,
) -> Result {
    is_supported(extension, result)?;
    system.agent(agent).map(drop)
}
