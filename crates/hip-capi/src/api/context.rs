//! Each device has one context, and a handle to it is only another name for the device.

use crate::abi::HipError;
use crate::call::{Result, call, failure};
use crate::foreign::{Out, int};
use crate::handles::{Handle, Kind};
use crate::process::{current_device, device, set_current_device};

fn context_of(ordinal: i32) -> Result<Handle> {
    Ok(Handle::numbered(Kind::Context, device(ordinal)?.ordinal()))
}

fn device_of(context: Handle) -> Result<i32> {
    let ordinal = context.number(Kind::Context).map(int);
    let known = ordinal.filter(|&ordinal| device(ordinal).is_ok());
    known.ok_or_else(|| failure!(INVALID_CONTEXT, "{:#x} is no context", context.0))
}

/// Its flags are those of `hipSetDeviceFlags`, and ROCm ignores them here too.
#[unsafe(no_mangle)]
extern "C" fn hipCtxCreate(context: Out<Handle>, _flags: u32, ordinal: i32) -> HipError {
    call("hipCtxCreate", || {
        context.set(context_of(ordinal)?)?;
        set_current_device(ordinal)
    })
}

/// The device's one context outlives all its users.
#[unsafe(no_mangle)]
extern "C" fn hipCtxDestroy(context: Handle) -> HipError {
    call("hipCtxDestroy", || device_of(context).map(drop))
}

#[unsafe(no_mangle)]
extern "C" fn hipDevicePrimaryCtxRetain(context: Out<Handle>, ordinal: i32) -> HipError {
    call("hipDevicePrimaryCtxRetain", || {
        context.set(context_of(ordinal)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipDevicePrimaryCtxRelease(ordinal: i32) -> HipError {
    call("hipDevicePrimaryCtxRelease", || {
        context_of(ordinal).map(drop)
    })
}

/// A thread always has a current device, so a null context changes nothing.
#[unsafe(no_mangle)]
extern "C" fn hipCtxSetCurrent(context: Handle) -> HipError {
    call("hipCtxSetCurrent", || match context {
        Handle::NULL => Ok(()),
        _ => set_current_device(device_of(context)?),
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipCtxGetCurrent(context: Out<Handle>) -> HipError {
    call("hipCtxGetCurrent", || {
        context.set(context_of(int(current_device()?.ordinal()))?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipCtxGetDevice(ordinal: Out<i32>) -> HipError {
    call("hipCtxGetDevice", || {
        ordinal.set(int(current_device()?.ordinal()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipCtxSynchronize() -> HipError {
    call("hipCtxSynchronize", || Ok(current_device()?.synchronize()?))
}
