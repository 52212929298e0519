//! What the compiler's start-up code calls.
//!
//! With `-fgpu-rdc`, the files of one program or library form one image. Device symbols do not cross between
//! libraries.

use std::ptr::NonNull;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use hip_rt::Device;
use hip_rt::raw::prelude::*;

use crate::abi::FatBinaryWrapper;
use crate::entry::{export, quietly};
use crate::failure::{Result, failure};
use crate::foreign::{List, Text, required};
use crate::log;
use crate::state::fat_binary::{self, SymbolKind};
use crate::state::process::{open_runtime, process};
use crate::state::release::release;

#[export]
fn __hipRegisterFatBinary(wrapper: Option<&FatBinaryWrapper>) -> usize {
    let mut key = 0;
    quietly(THIS, || {
        let (start, unit) = wrapper
            .filter(|wrapper| wrapper.version == FatBinaryWrapper::VERSION)
            .and_then(|wrapper| {
                let unit = match wrapper.magic {
                    FatBinaryWrapper::MAGIC => None,
                    FatBinaryWrapper::SPLIT_MAGIC => Some(wrapper.unit),
                    _ => return None,
                };
                Some((NonNull::new(wrapper.binary.cast_mut())?, unit))
            })
            .ok_or_else(|| failure!(INVALID_IMAGE, "this is no HIP fat binary of version 1"))?;
        key = fat_binary::register(start.cast(), unit);
        Ok(())
    });
    key
}

/// A kernel that never ends must not keep its process from exiting.
const LONGEST_EXIT_WAIT: Duration = Duration::from_secs(5);

/// Returns whether the devices became idle in time.
fn await_idle(devices: &[Device]) -> bool {
    let deadline = Instant::now() + LONGEST_EXIT_WAIT;
    // After a fault or a fork there is nothing to wait for, and nobody left to tell.
    let is_busy = |device: &Device| device.is_idle().is_ok_and(|is_idle| !is_idle);
    while devices.iter().any(is_busy) {
        if Instant::now() > deadline {
            return false;
        }
        std::thread::sleep(Duration::from_micros(200));
    }
    true
}

/// Waits for all devices once, as a rule at exit, so that a last kernel's output is not lost.
fn finish_work_in_flight() {
    static DONE: AtomicBool = AtomicBool::new(false);
    // Relaxed: the flag guards no data.
    if let Some(runtime) = open_runtime()
        && release().waits_at_exit
        && !DONE.swap(true, Ordering::Relaxed)
    {
        await_idle(&Vec::from_iter(runtime.devices()));
    }
}

#[export(quiet)]
fn __hipUnregisterFatBinary(key: usize) -> Result {
    // A child that was forked without `pthread_atfork`'s handlers gets here, and must take no lock.
    if open_runtime().is_some_and(hip_rt::Runtime::is_forked) {
        return Ok(());
    }
    finish_work_in_flight();
    for module in fat_binary::unregister(key) {
        if module.has_destructors() && await_idle(std::slice::from_ref(module.device())) {
            // SAFETY: the module's kernels are unregistered and have finished, so none runs after its destructors.
            unsafe { module.run_destructors_raw() }?;
        }
    }
    Ok(())
}

static LOADS_AT_ONCE: LazyLock<bool> = LazyLock::new(|| {
    let is_deferred = hip_rt::raw::switch_variable("HIP_ENABLE_DEFERRED_LOADING");
    log::or_complain(is_deferred, true) == Some(false)
});

// Callers pass further arguments, which only repeat what the code object says.

#[export(quiet)]
fn __hipRegisterFunction(key: usize, host_stub: usize, _: Text, name: Text) -> Result {
    fat_binary::register_as(SymbolKind::Kernel, key, host_stub, name)?;
    if !*LOADS_AT_ONCE {
        return Ok(());
    }
    // A device with no code fails its launches, and does not keep the others from loading.
    let devices = process()?.runtime.devices();
    let loads = devices.map(|device| fat_binary::function(host_stub, &device).map(drop));
    Vec::from_iter(loads).into_iter().collect()
}

#[export(quiet)]
fn __hipRegisterVar(key: usize, shadow: usize, _: Text, name: Text, is_external: i32) -> Result {
    match is_external {
        0 => fat_binary::register_symbol(key, shadow, name),
        _ => fat_binary::register_as(SymbolKind::External, key, shadow, name),
    }
}

/// The host reaches a managed variable through `pointer`, and kernels through their own copy of it.
#[export(quiet, after_fork)]
fn __hipRegisterManagedVar(
    key: usize,
    pointer: Option<&mut usize>,
    initial: List<u8>,
    name: Text,
    size: usize,
    alignment: u32,
) -> Result {
    let pointer = required(pointer, "the variable's pointer")?;
    let initial = initial.get(size, "initial bytes")?;
    // If a step below fails, the host can still use the variable at its initial value's address.
    if *pointer == 0 {
        *pointer = initial.as_ptr().expose_provenance();
    }
    // A forked child may have inherited the locks from a thread that it does not have.
    if open_runtime().is_some_and(hip_rt::Runtime::is_forked) {
        return Ok(());
    }
    let memory = fat_binary::register_managed(key, pointer, name, initial, alignment as usize)?;
    Ok(open_runtime().map_or(Ok(()), |runtime| memory.map(runtime))?)
}
