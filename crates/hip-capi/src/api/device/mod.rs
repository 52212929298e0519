//! Starting up, and choosing a device.

mod queries;
pub(super) mod settings;

use std::cell::Cell;

use crate::entry::export;
use crate::failure::{Result, invalid_value};
use crate::foreign::{Out, check_flags, int};
use crate::state::process::{current_device, device, process, set_current_device};
use crate::state::release::release;

#[export]
fn hipInit(flags: u32) -> Result {
    process().and_then(|_| check_flags(flags, 0))
}

#[export(after_fork, also = hipDriverGetVersion)]
fn hipRuntimeGetVersion(out: Out<i32>) -> Result {
    out.set(release().version)
}

#[export(after_fork)]
fn hipGetDeviceCount(count: Out<i32>) -> Result {
    let count = count.required()?;
    // Programs read the count even when the call fails.
    count.write(0);
    count.set(int(process()?.device_count()))
}

#[export(after_fork)]
fn hipGetDevice(ordinal: Out<i32>) -> Result {
    ordinal.set(int(current_device()?.ordinal()))
}

#[export]
fn hipSetDevice(ordinal: i32) -> Result {
    set_current_device(ordinal)?;
    HAS_SET_DEVICE.set(true);
    settings::activate(current_device()?)
}

thread_local!(static HAS_SET_DEVICE: Cell<bool> = const { Cell::new(false) });

/// Makes the first device of the list current, unless the thread has called `hipSetDevice`.
#[export]
fn hipSetValidDevices(ordinals: *const i32, count: i32) -> Result {
    let ordinals = match usize::try_from(count) {
        Ok(0) => return Ok(()),
        Ok(count) if count <= process()?.device_count() && !ordinals.is_null() => {
            // SAFETY: the caller gave us `count` numbers.
            unsafe { std::slice::from_raw_parts(ordinals, count) }
        }
        _ => {
            return invalid_value!("the list is null, or {count} is not a number of devices");
        }
    };
    (ordinals.iter()).try_for_each(|&ordinal| device(ordinal).map(drop))?;
    match HAS_SET_DEVICE.get() {
        true => Ok(()),
        false => set_current_device(ordinals[0]),
    }
}

#[export]
fn hipDeviceGet(out: Out<i32>, ordinal: i32) -> Result {
    device(ordinal).and_then(|_| out.set(ordinal))
}

#[export(capture = Synchronize, waits, also = hipCtxSynchronize)]
fn hipDeviceSynchronize() -> Result {
    Ok(current_device()?.synchronize()?)
}
