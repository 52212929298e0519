//! A device's flags and limits, and its reset.

use std::sync::atomic::{AtomicU32, Ordering};

use hip_rt::raw::prelude::*;
use hip_rt::{Device, WaitPolicy};

use crate::abi::{device_flags, limit};
use crate::entry::export;
use crate::failure::{Failure, Result, failure, invalid_value};
use crate::foreign::{Out, check_flags};
use crate::state::process::{current_device, process};
use crate::state::release::release;
use crate::state::reset::destroy_all_of;

/// Destroys all that the program made on the device, except its modules.
pub(crate) fn reset(device: &Device) -> Result {
    device.reset()?;
    destroy_all_of(device);
    hsa_capi::announce::resetting(device);
    flag_word(device)?.store(0, Ordering::Relaxed);
    // SAFETY: in HIP a reset ends all of the device's memory.
    Ok(unsafe { device.reset_raw() }?)
}

#[export]
fn hipDeviceReset() -> Result {
    reset(current_device()?)
}

/// Marks flags that the program has set.
const CHOSEN: u32 = 1 << 31;
/// Marks a device that the program has chosen or allocated on.
const ACTIVE: u32 = 1 << 30;

/// The device's flags. Relaxed ordering is enough, since they guard no other data.
fn flag_word(device: &Device) -> Result<&'static AtomicU32> {
    Ok(&process()?.device_flags[device.ordinal()])
}

/// The flags that the program set, if it did.
pub(crate) fn chosen_flags(device: &Device) -> Result<Option<u32>> {
    let word = flag_word(device)?.load(Ordering::Relaxed);
    Ok((word & CHOSEN != 0).then_some(word & !(CHOSEN | ACTIVE)))
}

/// Makes the device's context count as active. PyTorch skips devices whose contexts do not.
#[inline]
pub(crate) fn activate(device: &Device) -> Result {
    let word = flag_word(device)?;
    if word.load(Ordering::Relaxed) & ACTIVE == 0 {
        word.fetch_or(ACTIVE, Ordering::Relaxed);
    }
    Ok(())
}

pub(crate) fn is_active(device: &Device) -> Result<bool> {
    Ok(flag_word(device)?.load(Ordering::Relaxed) & ACTIVE != 0 || device.has_been_used())
}

/// As [`set_flags`], but all the flags are reported afterwards, and not only the wait mode.
pub(crate) fn set_context_flags(device: &Device, flags: u32) -> Result {
    set_flags(device, flags)?;
    flag_word(device)?.fetch_or(flags & !device_flags::SCHEDULE_MASK, Ordering::Relaxed);
    Ok(())
}

/// Only the wait mode has an effect. The other flags ask for what is always so.
pub(crate) fn check_device_flags(flags: u32) -> Result {
    use device_flags::*;
    check_flags(flags, SCHEDULE_MASK | MAP_HOST | LMEM_RESIZE_TO_MAX)
}

pub(crate) fn set_flags(device: &Device, flags: u32) -> Result {
    use device_flags::*;
    check_device_flags(flags)?;
    let overlaps = release().lmem_flag_overlaps_schedule && flags & LMEM_RESIZE_TO_MAX != 0;
    let schedule = flags & SCHEDULE_MASK & !if overlaps { LMEM_RESIZE_TO_MAX_HIP5 } else { 0 };
    device.set_wait_policy(match schedule {
        SCHEDULE_AUTO => WaitPolicy::Auto,
        SCHEDULE_SPIN => WaitPolicy::Spin,
        SCHEDULE_YIELD => WaitPolicy::Yield,
        SCHEDULE_BLOCKING_SYNC => WaitPolicy::Block,
        _ => {
            return invalid_value!("the flags {flags:#x} name two ways to wait");
        }
    });
    let keeping_mark = |word| word & ACTIVE | schedule | CHOSEN;
    flag_word(device)?.update(Ordering::Relaxed, Ordering::Relaxed, keeping_mark);
    Ok(())
}

#[export]
fn hipSetDeviceFlags(flags: u32) -> Result {
    set_flags(current_device()?, flags)
}

/// Until a program sets the flags, ROCm reports `hipDeviceScheduleSpin`.
#[export(also = hipCtxGetFlags)]
fn hipGetDeviceFlags(flags: Out<u32>) -> Result {
    flags.set(chosen_flags(current_device()?)?.unwrap_or(device_flags::SCHEDULE_SPIN))
}

fn unknown_limit(which: i32) -> Failure {
    match which {
        limit::PRINTF_FIFO_SIZE => failure!(
            UNSUPPORTED_LIMIT,
            "printf has no buffer to size: its text goes straight out"
        ),
        // ROCm calls only the numbers past the last limit invalid values.
        _ if which < release().limit_end => {
            failure!(UNSUPPORTED_LIMIT, "there is no limit {which} here")
        }
        _ => failure!(INVALID_VALUE, "{which} is no hipLimit_t"),
    }
}

#[export]
fn hipDeviceGetLimit(value: Out<u64>, which: i32) -> Result {
    let has_later = release().has_later_attributes;
    (value.required()?).set(match which {
        limit::STACK_SIZE => current_device()?.stack_size().into(),
        limit::MALLOC_HEAP_SIZE => current_device()?.heap_size(),
        limit::SCRATCH_MIN if has_later => 0,
        limit::SCRATCH_MAX if has_later => current_device()?.max_scratch_limit(),
        limit::SCRATCH_CURRENT if has_later => current_device()?.scratch_limit(),
        _ => return Err(unknown_limit(which)),
    })
}

#[export]
fn hipDeviceSetLimit(which: i32, value: usize) -> Result {
    match which {
        limit::STACK_SIZE => {
            let rounded = value.checked_next_multiple_of(release().stack_alignment);
            Ok(current_device()?.set_stack_size(rounded.unwrap_or(value))?)
        }
        limit::MALLOC_HEAP_SIZE => Ok(current_device()?.set_heap_size(value as u64)?),
        limit::SCRATCH_CURRENT if release().has_later_attributes => {
            Ok(current_device()?.set_scratch_limit(value as u64)?)
        }
        _ => Err(unknown_limit(which)),
    }
}
