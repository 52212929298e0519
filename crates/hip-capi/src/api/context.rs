//! Each device has one context, and a handle to it is only another name for the device.

use std::cell::RefCell;

use hip_rt::raw::prelude::*;

use super::device::settings::{
    check_device_flags, chosen_flags, is_active, reset, set_context_flags, set_flags,
};
use crate::abi::HipError;
use crate::entry::export;
use crate::failure::{Result, failure, invalid_value};
use crate::foreign::{Out, int};
use crate::state::handles::{Handle, Kind};
use crate::state::process::{current_device, device, set_current_device};
use crate::state::thread::PerThread;

/// The version that ROCm's older releases report. Later ones do not support the query.
const API_VERSION: i32 = 4;

/// A context that was pushed, and the device that was current before it.
#[derive(Clone, Copy)]
struct Pushed {
    ordinal: i32,
    before: i32,
}

fn with_stack<T>(work: impl FnOnce(&mut Vec<Pushed>) -> T) -> Result<T> {
    static STACK: PerThread<RefCell<Vec<Pushed>>> = PerThread::new();
    STACK.with(|stack| work(&mut stack.borrow_mut()))
}

fn current_ordinal() -> Result<i32> {
    Ok(int(current_device()?.ordinal()))
}

fn push(ordinal: i32) -> Result {
    let before = current_ordinal()?;
    with_stack(|stack| stack.push(Pushed { ordinal, before }))?;
    set_current_device(ordinal)
}

/// Pops the top context if `is_wanted` picks its device, and returns that device.
fn pop_if(is_wanted: impl FnOnce(i32) -> bool) -> Result<Option<i32>> {
    let top = with_stack(|stack| stack.pop_if(|top| is_wanted(top.ordinal)))?;
    (top.map(|top| set_current_device(top.before).map(|()| top.ordinal))).transpose()
}

pub(super) fn context_of(ordinal: i32) -> Result<Handle> {
    Ok(Handle::numbered(Kind::Context, device(ordinal)?.ordinal()))
}

pub(super) fn device_of(context: Handle) -> Result<i32> {
    let ordinal = context.number(Kind::Context).map(int);
    let known = ordinal.filter(|&ordinal| device(ordinal).is_ok());
    known.ok_or_else(|| failure!(INVALID_CONTEXT, "{:#x} is no context", context.0))
}

#[export]
fn hipCtxCreate(context: Out<Handle>, flags: u32, ordinal: i32) -> Result {
    let bad_value =
        |f: crate::failure::Failure| f.recode(HipError::INVALID_DEVICE, HipError::INVALID_VALUE);
    let (context, device) = (context.required()?, device(ordinal).map_err(bad_value)?);
    check_device_flags(flags)?;
    // As in ROCm, flags that name two wait modes are no error here, and change nothing. Programs that declare HIP
    // 5's `hipDeviceLmemResizeToMax` themselves pass such flags to every release.
    let _ = set_context_flags(device, flags);
    push(ordinal)?;
    context.set(context_of(ordinal)?)
}

/// The device's one context outlives all its users, and so does their memory.
#[export]
fn hipCtxDestroy(context: Handle) -> Result {
    if context == Handle::NULL {
        return invalid_value!("the context is null");
    }
    let ordinal = device_of(context)?;
    pop_if(|top| top == ordinal).map(drop)
}

#[export]
fn hipCtxPushCurrent(context: Handle) -> Result {
    push(device_of(context)?)
}

#[export]
fn hipCtxPopCurrent(context: Out<Handle>) -> Result {
    let top = pop_if(|_| true)?;
    let top = top.ok_or_else(|| failure!(INVALID_CONTEXT, "the thread has pushed no context"))?;
    context.set_if_wanted(context_of(top)?);
    Ok(())
}

/// Replaces the top of the thread's stack of contexts. A null context only pops it.
#[export]
fn hipCtxSetCurrent(context: Handle) -> Result {
    let ordinal = (context != Handle::NULL).then(|| device_of(context));
    let ordinal = ordinal.transpose()?;
    pop_if(|_| true)?;
    ordinal.map_or(Ok(()), push)
}

#[export]
fn hipCtxGetCurrent(context: Out<Handle>) -> Result {
    context.set(context_of(current_ordinal()?)?)
}

#[export]
fn hipCtxGetDevice(ordinal: Out<i32>) -> Result {
    ordinal.set(current_ordinal()?)
}

#[export]
fn hipCtxGetApiVersion(context: Handle, version: Out<i32>) -> Result {
    match context {
        Handle::NULL => version.set(API_VERSION),
        _ => device_of(context).and_then(|_| version.set(API_VERSION)),
    }
}

#[export]
fn hipCtxSetCacheConfig(wish: i32) -> Result {
    super::cache_config::check_cache(wish)
}

#[export]
fn hipCtxSetSharedMemConfig(wish: i32) -> Result {
    super::cache_config::check_banks(wish)
}

#[export]
fn hipDevicePrimaryCtxRetain(context: Out<Handle>, ordinal: i32) -> Result {
    context.set(context_of(ordinal)?)
}

#[export]
fn hipDevicePrimaryCtxRelease(ordinal: i32) -> Result {
    context_of(ordinal).map(drop)
}

#[export]
fn hipDevicePrimaryCtxReset(ordinal: i32) -> Result {
    reset(device(ordinal)?)
}

#[export]
fn hipDevicePrimaryCtxGetState(ordinal: i32, flags: Out<u32>, active: Out<i32>) -> Result {
    let device = device(ordinal)?;
    flags.set_if_wanted(chosen_flags(device)?.unwrap_or(0));
    active.set_if_wanted(is_active(device)?.into());
    Ok(())
}

#[export]
fn hipDevicePrimaryCtxSetFlags(ordinal: i32, flags: u32) -> Result {
    match device(ordinal)? {
        device if device.has_been_used() => Err(failure!(
            CONTEXT_ALREADY_IN_USE,
            "device {ordinal} has been used; call hipSetDeviceFlags"
        )),
        device => set_flags(device, flags),
    }
}
