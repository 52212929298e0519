//! Starting up, and choosing and asking about devices.

use std::cell::Cell;
use std::sync::atomic::{AtomicU32, Ordering};

use hip_rt::{Device, WaitPolicy};

use super::{array, pool, properties, stream};
use crate::abi::{
    DevicePropertiesR0000, DevicePropertiesR0600, HipError, Uuid, device_flags, limit,
};
use crate::call::{Failure, Result, call, failure};
use crate::foreign::{Out, Text, check_flags, int};
use crate::process::{Abi, abi, current_device, device, process, set_current_device};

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

/// Each of these ends one kind of a device's handles.
const RESETS: &[fn(&Device)] = &[stream::destroy_all_of, array::destroy_all_of, pool::reset];

/// Ends all that the program made on the device, but its modules. It does not recover from a fault.
pub(super) fn reset(device: &Device) -> Result {
    device.synchronize()?;
    RESETS.iter().for_each(|reset| reset(device));
    flag_word(device)?.store(0, Ordering::Relaxed);
    // SAFETY: in HIP a reset ends all of the device's memory.
    Ok(unsafe { device.reset_raw() }?)
}

#[unsafe(no_mangle)]
extern "C" fn hipDeviceReset() -> HipError {
    call("hipDeviceReset", || reset(current_device()?))
}

/// Marks flags that the program has set.
const CHOSEN: u32 = 1 << 31;

/// Used with relaxed ordering, since the value stands alone.
fn flag_word(device: &Device) -> Result<&'static AtomicU32> {
    Ok(&process()?.device_flags[device.ordinal()])
}

/// The flags that the program set, if it did.
pub(super) fn chosen_flags(device: &Device) -> Result<Option<u32>> {
    let word = flag_word(device)?.load(Ordering::Relaxed);
    Ok((word & CHOSEN != 0).then_some(word & !CHOSEN))
}

/// ROCm states that it spins until it is told otherwise.
pub(super) fn flags_of(device: &Device) -> Result<u32> {
    Ok(chosen_flags(device)?.unwrap_or(device_flags::SCHEDULE_SPIN))
}

/// The flags besides the way to wait ask for what always holds.
pub(super) fn set_flags(device: &Device, flags: u32) -> Result {
    use device_flags::*;
    check_flags(flags, SCHEDULE_MASK | MAP_HOST | LMEM_RESIZE_TO_MAX)?;
    let schedule = match abi() {
        // That release gave this flag two of the schedule's bits by mistake.
        Abi::Hip5 if flags & LMEM_RESIZE_TO_MAX != 0 => flags & !LMEM_RESIZE_TO_MAX_HIP5,
        _ => flags,
    } & SCHEDULE_MASK;
    device.set_wait_policy(match schedule {
        SCHEDULE_AUTO => WaitPolicy::Auto,
        SCHEDULE_SPIN => WaitPolicy::Spin,
        SCHEDULE_YIELD => WaitPolicy::Yield,
        SCHEDULE_BLOCKING_SYNC => WaitPolicy::Block,
        _ => {
            return Err(failure!(
                INVALID_VALUE,
                "the flags {flags:#x} name two ways to wait"
            ));
        }
    });
    flag_word(device)?.store(schedule | CHOSEN, Ordering::Relaxed);
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn hipSetDeviceFlags(flags: u32) -> HipError {
    call("hipSetDeviceFlags", || set_flags(current_device()?, flags))
}

#[unsafe(no_mangle)]
extern "C" fn hipGetDeviceFlags(flags: Out<u32>) -> HipError {
    call("hipGetDeviceFlags", || {
        flags.set(flags_of(current_device()?)?)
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

/// The first device that has at least as much as is wanted of everything, or else device 0.
fn choose<P>(
    wanted: Option<&P>,
    layout: fn(&Device) -> P,
    amounts: fn(&P) -> [i64; 14],
) -> Result<i32> {
    let wanted = wanted.ok_or_else(|| failure!(INVALID_VALUE, "the properties are null"))?;
    let is_enough = |device: &Device| {
        std::iter::zip(amounts(&layout(device)), amounts(wanted)).all(|(has, wants)| has >= wants)
    };
    let found = process()?.runtime.devices().find(is_enough);
    Ok(found.map_or(0, |device| int(device.ordinal())))
}

/// The fields that ROCm chooses by, in either layout.
macro_rules! amounts {
    () => {
        amounts!(
            major minor total_global_mem shared_mem_per_block max_threads_per_block total_const_mem
            multiprocessor_count max_threads_per_multiprocessor memory_clock_rate memory_bus_width
            l2_cache_size regs_per_block max_shared_memory_per_multiprocessor warp_size
        )
    };
    ($($field:ident)*) => { |p| [$(p.$field as i64),*] };
}

#[unsafe(no_mangle)]
extern "C" fn hipChooseDevice(out: Out<i32>, wanted: Option<&DevicePropertiesR0000>) -> HipError {
    call("hipChooseDevice", || {
        out.set(choose(wanted, properties::old_layout, amounts!())?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipChooseDeviceR0000(
    out: Out<i32>,
    wanted: Option<&DevicePropertiesR0000>,
) -> HipError {
    hipChooseDevice(out, wanted)
}

#[unsafe(no_mangle)]
extern "C" fn hipChooseDeviceR0600(
    out: Out<i32>,
    wanted: Option<&DevicePropertiesR0600>,
) -> HipError {
    call("hipChooseDevice", || {
        out.set(choose(wanted, properties::new_layout, amounts!())?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipDeviceGetAttribute(out: *mut i32, which: i32, ordinal: i32) -> HipError {
    use crate::abi::device_attribute::{HDP_MEM_FLUSH_CNTL, HDP_REG_FLUSH_CNTL};
    call("hipDeviceGetAttribute", || {
        if out.is_null() {
            return Err(failure!(
                INVALID_VALUE,
                "the pointer for its result is null"
            ));
        }
        let device = device(ordinal)?;
        // SAFETY: the caller gave us a place for the attribute, and these two are pointers. No
        // register is offered to programs.
        unsafe {
            match which {
                HDP_MEM_FLUSH_CNTL | HDP_REG_FLUSH_CNTL => out.cast::<usize>().write_unaligned(0),
                _ => out.write_unaligned(properties::attribute(device, which)?),
            }
        }
        Ok(())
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
        let text = device(ordinal)?.properties().pci_bus_id();
        let fits = id.set_text(size, &text)?;
        fits.then_some(())
            .ok_or_else(|| failure!(INVALID_VALUE, "{text} does not fit in {size} bytes"))
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipDeviceGetByPCIBusId(ordinal: Out<i32>, id: Text) -> HipError {
    call("hipDeviceGetByPCIBusId", || {
        let id = id.get("PCI address")?.to_string_lossy();
        ordinal.set(int(process()?.runtime.device_at(&id)?.ordinal()))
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
    match which {
        limit::PRINTF_FIFO_SIZE => failure!(
            UNSUPPORTED_LIMIT,
            "printf has no buffer to size: its text goes straight out"
        ),
        _ => failure!(INVALID_VALUE, "{which} is no hipLimit_t"),
    }
}

#[unsafe(no_mangle)]
extern "C" fn hipDeviceGetLimit(value: Out<u64>, which: i32) -> HipError {
    call("hipDeviceGetLimit", || {
        (value.required()?).set(match which {
            limit::STACK_SIZE => current_device()?.stack_size().into(),
            limit::MALLOC_HEAP_SIZE => current_device()?.heap_size(),
            _ => return Err(unknown_limit(which)),
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipDeviceSetLimit(which: i32, value: usize) -> HipError {
    call("hipDeviceSetLimit", || match which {
        limit::STACK_SIZE => Ok(current_device()?.set_stack_size(value)?),
        limit::MALLOC_HEAP_SIZE => Ok(current_device()?.set_heap_size(value as u64)?),
        _ => Err(unknown_limit(which)),
    })
}
