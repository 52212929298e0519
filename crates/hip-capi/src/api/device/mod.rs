//! Starting up, and choosing a device.

mod queries;
pub(super) mod settings;

use std::cell::Cell;

use crate::abi::HipError;
use crate::call::{call, failure};
use crate::foreign::{Out, check_flags, int};
use crate::process::{abi, current_device, device, process, set_current_device};

#[unsafe(no_mangle)]
extern "C" fn hipInit(flags: u32) -> HipError {
    call("hipInit", || process().and_then(|_| check_flags(flags, 0)))
}

#[unsafe(no_mangle)]
extern "C" fn hipRuntimeGetVersion(out: Out<i32>) -> HipError {
    call("hipRuntimeGetVersion", || out.set(abi().version()))
}

#[unsafe(no_mangle)]
extern "C" fn hipDriverGetVersion(out: Out<i32>) -> HipError {
    call("hipDriverGetVersion", || out.set(abi().version()))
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
    call("hipSetDevice", || {
        set_current_device(ordinal).inspect(|()| HAS_SET_DEVICE.set(true))
    })
}

thread_local!(static HAS_SET_DEVICE: Cell<bool> = const { Cell::new(false) });

/// The first of them becomes current, unless the thread has chosen its device itself.
#[unsafe(no_mangle)]
extern "C" fn hipSetValidDevices(ordinals: *const i32, count: i32) -> HipError {
    call("hipSetValidDevices", || {
        let ordinals = match usize::try_from(count) {
            Ok(0) => return Ok(()),
            Ok(count) if count <= process()?.device_count() && !ordinals.is_null() => {
                // SAFETY: the caller gave us `count` numbers.
                unsafe { std::slice::from_raw_parts(ordinals, count) }
            }
            _ => {
                return Err(failure!(
                    INVALID_VALUE,
                    "the list is null, or {count} is not a number of devices"
                ));
            }
        };
        (ordinals.iter()).try_for_each(|&ordinal| device(ordinal).map(drop))?;
        match HAS_SET_DEVICE.get() {
            true => Ok(()),
            false => set_current_device(ordinals[0]),
        }
    })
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
