//! Starting up, and choosing and asking about devices.

use std::sync::atomic::{AtomicU32, Ordering};

use super::{properties, stream};
use crate::abi::{
    DevicePropertiesR0000, DevicePropertiesR0600, HipError, Uuid, device_flags, limit,
};
use crate::call::{Failure, Result, call, failure};
use crate::foreign::{Out, check_flags, int};
use crate::process::{Abi, abi, current_device, device, process, set_current_device};

/// The release whose interface this library has: major × 10⁷ + minor × 10⁵ + build.
fn version() -> i32 {
    match abi() {
        Abi::Hip5 => 50_221_153,
        Abi::Hip6 => 60_342_134,
    }
}

#[unsafe(no_mangle)]
extern "C" fn hipInit(flags: u32) -> HipError {
    call("hipInit", || process().and_then(|_| check_flags(flags, 0)))
}

#[unsafe(no_mangle)]
extern "C" fn hipRuntimeGetVersion(out: Out<i32>) -> HipError {
    call("hipRuntimeGetVersion", || out.set(version()))
}

#[unsafe(no_mangle)]
extern "C" fn hipDriverGetVersion(out: Out<i32>) -> HipError {
    call("hipDriverGetVersion", || out.set(version()))
}

#[unsafe(no_mangle)]
extern "C" fn hipGetDeviceCount(count: Out<i32>) -> HipError {
    call("hipGetDeviceCount", || {
        let count = count.required()?;
        // Programs read it even when the call fails.
        count.write(0);
        count.set(int(process()?.device_count()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipGetDevice(ordinal: Out<i32>) -> HipError {
    call("hipGetDevice", || {
        ordinal.set(int(current_device()?.ordinal()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipSetDevice(ordinal: i32) -> HipError {
    call("hipSetDevice", || set_current_device(ordinal))
}

#[unsafe(no_mangle)]
extern "C" fn hipDeviceGet(out: Out<i32>, ordinal: i32) -> HipError {
    call("hipDeviceGet", || {
        device(ordinal).and_then(|_| out.set(ordinal))
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipDeviceSynchronize() -> HipError {
    call("hipDeviceSynchronize", || {
        Ok(current_device()?.synchronize()?)
    })
}

/// Frees the device's memory and destroys its streams. It does not recover from a fault.
#[unsafe(no_mangle)]
extern "C" fn hipDeviceReset() -> HipError {
    call("hipDeviceReset", || {
        let device = current_device()?;
        // SAFETY: in HIP a reset ends all of the device's memory.
        unsafe { device.free_all_raw() }?;
        stream::destroy_all_of(device);
        current_flags()?.store(0, Ordering::Relaxed);
        Ok(())
    })
}

/// Used with relaxed ordering, since the value stands alone.
fn current_flags() -> Result<&'static AtomicU32> {
    Ok(&process()?.device_flags[current_device()?.ordinal()])
}

/// They are wishes about waiting. Every wait spins briefly and then sleeps, whatever they say.
#[unsafe(no_mangle)]
extern "C" fn hipSetDeviceFlags(flags: u32) -> HipError {
    use device_flags::*;
    call("hipSetDeviceFlags", || {
        check_flags(flags, SCHEDULE_MASK | MAP_HOST | LMEM_RESIZE_TO_MAX)?;
        let schedule = match abi() {
            // That release gave this flag two of the schedule's bits by mistake.
            Abi::Hip5 if flags & LMEM_RESIZE_TO_MAX != 0 => flags & !LMEM_RESIZE_TO_MAX_HIP5,
            _ => flags,
        } & SCHEDULE_MASK;
        if schedule.count_ones() > 1 {
            return Err(failure!(
                INVALID_VALUE,
                "the flags {flags:#x} name two ways to wait"
            ));
        }
        current_flags()?.store(schedule, Ordering::Relaxed);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipGetDeviceFlags(flags: Out<u32>) -> HipError {
    call("hipGetDeviceFlags", || {
        flags.set(current_flags()?.load(Ordering::Relaxed))
    })
}

/// No device's kernels reach another's memory. Copies between devices work.
#[unsafe(no_mangle)]
extern "C" fn hipDeviceCanAccessPeer(can: Out<i32>, ordinal: i32, peer: i32) -> HipError {
    call("hipDeviceCanAccessPeer", || {
        device(ordinal).and(device(peer)).and_then(|_| can.set(0))
    })
}

/// HIP 6 keeps this name for HIP 5's layout, and its header renames the call.
#[unsafe(no_mangle)]
extern "C" fn hipGetDeviceProperties(out: Out<DevicePropertiesR0000>, ordinal: i32) -> HipError {
    call("hipGetDeviceProperties", || {
        out.set(properties::old_layout(device(ordinal)?))
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipGetDevicePropertiesR0000(
    out: Out<DevicePropertiesR0000>,
    ordinal: i32,
) -> HipError {
    hipGetDeviceProperties(out, ordinal)
}

#[unsafe(no_mangle)]
extern "C" fn hipGetDevicePropertiesR0600(
    out: Out<DevicePropertiesR0600>,
    ordinal: i32,
) -> HipError {
    call("hipGetDeviceProperties", || {
        out.set(properties::new_layout(device(ordinal)?))
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipDeviceGetAttribute(out: Out<i32>, which: i32, ordinal: i32) -> HipError {
    call("hipDeviceGetAttribute", || {
        (out.required()?).set(properties::attribute(device(ordinal)?, which)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipDeviceGetName(name: Out<u8>, size: i32, ordinal: i32) -> HipError {
    call("hipDeviceGetName", || {
        name.set_text(size, device(ordinal)?.properties().name)
            .map(drop)
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipDeviceGetPCIBusId(id: Out<u8>, size: i32, ordinal: i32) -> HipError {
    call("hipDeviceGetPCIBusId", || {
        let [domain, bus, slot, function] = device(ordinal)?.properties().pci_address;
        let text = format!("{domain:04x}:{bus:02x}:{slot:02x}.{function:x}");
        let fits = id.set_text(size, &text)?;
        fits.then_some(())
            .ok_or_else(|| failure!(INVALID_VALUE, "{text} does not fit in {size} bytes"))
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipDeviceGetUuid(uuid: Out<Uuid>, ordinal: i32) -> HipError {
    call("hipDeviceGetUuid", || {
        uuid.set(properties::uuid(device(ordinal)?))
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipDeviceTotalMem(bytes: Out<u64>, ordinal: i32) -> HipError {
    call("hipDeviceTotalMem", || {
        bytes.set(device(ordinal)?.properties().total_memory)
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipDeviceComputeCapability(
    major: Out<u32>,
    minor: Out<u32>,
    ordinal: i32,
) -> HipError {
    call("hipDeviceComputeCapability", || {
        let version = device(ordinal)?.properties().version;
        major.set(version[0]).and(minor.set(version[1]))
    })
}

fn unknown_limit(which: i32) -> Failure {
    failure!(
        UNSUPPORTED_LIMIT,
        "limit {which} is not supported; hipLimitStackSize is"
    )
}

#[unsafe(no_mangle)]
extern "C" fn hipDeviceGetLimit(value: Out<usize>, which: i32) -> HipError {
    call("hipDeviceGetLimit", || match which {
        limit::STACK_SIZE => value.set(current_device()?.stack_size() as usize),
        _ => Err(unknown_limit(which)),
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipDeviceSetLimit(which: i32, value: usize) -> HipError {
    call("hipDeviceSetLimit", || match which {
        limit::STACK_SIZE => Ok(current_device()?.set_stack_size(value)?),
        _ => Err(unknown_limit(which)),
    })
}
