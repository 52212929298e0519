//! Allocating, registering and freeing memory.

pub(super) mod arguments;
mod pointers;

use std::ptr::NonNull;

use hip_rt::Placement;
use hip_rt::raw::prelude::*;
use hip_rt::raw::{Pitched, RegisterOptions};
use hsa_capi::announce;

use super::device::settings::activate;
use crate::abi::HipError;
use crate::abi::memory::hip7_flags;
use crate::abi::{host_malloc_flags, host_register_flags, malloc_flags};
use crate::entry::export;
use crate::failure::{Failure, Result, failure};
use crate::foreign::{Out, check_flags, required};
use crate::state::process::{current_device, process};
use crate::state::release::release;

/// A failure, or a size of zero, gives a null pointer.
#[inline]
pub(super) fn allocate(address: Out<u64>, placement: Placement, size: usize, flags: u32) -> Result {
    let address = address.required()?;
    address.write(0);
    let device = current_device()?;
    activate(device)?;
    match size {
        0 => Ok(()),
        _ => {
            let start = device.allocate_in_raw(placement, size, flags)?;
            announce::allocated(device, start, size);
            address.set(start)
        }
    }
}

pub(super) fn allocate_rows(width: usize, rows: usize) -> Result<Pitched> {
    let device = current_device()?;
    let first = device.allocate_rows_raw(width, rows)?;
    announce::allocated(device, first.address, first.pitch * rows);
    Ok(first)
}

fn allocate_pitched(address: Out<u64>, pitch: Out<usize>, width: usize, rows: usize) -> Result {
    let (address, pitch) = (address.required()?, pitch.required()?);
    address.write(0);
    let first = allocate_rows(width, rows)?;
    address.write(first.address);
    pitch.set(first.pitch)
}

/// A signal starts at 1, as ROCm's does.
fn allocate_signal(address: Out<u64>) -> Result {
    let (address, tag) = (address.required()?, malloc_flags::SIGNAL_MEMORY);
    address.write(0);
    let signal = current_device()?.allocate_pinned_raw(size_of::<u64>(), tag)?;
    // SAFETY: the word is new, aligned host memory.
    unsafe { std::ptr::with_exposed_provenance_mut::<u64>(signal as usize).write(1) };
    address.set(signal)
}

/// All pinned memory is portable and mapped. As in ROCm, none is write-combined on the host.
fn allocate_pinned(address: Out<u64>, size: usize, flags: u32) -> Result {
    use host_malloc_flags::*;
    const COHERENCE: u32 = COHERENT | NON_COHERENT | hip7_flags::HOST_MALLOC_UNCACHED;
    check_flags(
        flags,
        PORTABLE | MAPPED | WRITE_COMBINED | NUMA_USER | COHERENCE,
    )?;
    let placement = match (flags & COHERENCE, flags & NUMA_USER) {
        (kinds, _) if kinds.count_ones() > 1 => {
            return Err(failure!(
                INVALID_VALUE,
                "the flags {kinds:#x} exclude each other; choose coherent, non-coherent or uncached"
            ));
        }
        (hip7_flags::HOST_MALLOC_UNCACHED, _) => Placement::PinnedUncached,
        (_, NUMA_USER) => Placement::PinnedByPolicy,
        (NON_COHERENT, _) => Placement::PinnedCached,
        _ => Placement::Pinned,
    };
    allocate(address, placement, size, flags)
}

#[inline]
fn free(address: u64) -> Result {
    let runtime = &process()?.runtime;
    if address == 0 {
        return Ok(());
    }
    announce::freeing(address);
    // SAFETY: in HIP the caller owns what it frees.
    Ok(unsafe {
        match release().frees_pool_memory_later && runtime.pool_at(address)?.is_some() {
            true => runtime.free_later_raw(address),
            false => runtime.free_raw(address),
        }
    }?)
}

#[export(capture = Immediate)]
fn hipMalloc(address: Out<u64>, size: usize) -> Result {
    allocate(address, Placement::Device, size, 0)
}

#[export]
fn hipExtMallocWithFlags(address: Out<u64>, size: usize, flags: u32) -> Result {
    let placement = match flags {
        malloc_flags::DEFAULT => Placement::Device,
        malloc_flags::FINEGRAINED => Placement::FineGrained,
        malloc_flags::UNCACHED => Placement::Uncached,
        malloc_flags::CONTIGUOUS => Placement::Contiguous,
        malloc_flags::SIGNAL_MEMORY if size == size_of::<u64>() => {
            return allocate_signal(address);
        }
        malloc_flags::SIGNAL_MEMORY => {
            return Err(failure!(INVALID_VALUE, "a signal has 8 bytes, not {size}"));
        }
        _ => return Err(failure!(INVALID_VALUE, "{flags:#x} is no kind of memory")),
    };
    allocate(address, placement, size, flags)
}

#[export(capture = Immediate)]
fn hipMallocPitch(address: Out<u64>, pitch: Out<usize>, width: usize, rows: usize) -> Result {
    allocate_pitched(address, pitch, width, rows)
}

#[export(capture = Immediate)]
fn hipMemAllocPitch(
    address: Out<u64>,
    pitch: Out<usize>,
    width: usize,
    rows: usize,
    element_size: u32,
) -> Result {
    match (width, rows, element_size) {
        (1.., 1.., 4 | 8 | 16) => allocate_pitched(address, pitch, width, rows),
        _ => Err(failure!(
            INVALID_VALUE,
            "{rows} rows of {width} bytes must not be empty, and their elements of {element_size} \
             bytes must have 4, 8 or 16"
        )),
    }
}

#[export(capture = Immediate)]
fn hipHostMalloc(address: Out<u64>, size: usize, flags: u32) -> Result {
    allocate_pinned(address, size, flags)
}

#[export(capture = Immediate)]
fn hipHostAlloc(address: Out<u64>, size: usize, flags: u32) -> Result {
    use host_malloc_flags::*;
    if !release().host_alloc_is_host_malloc {
        check_flags(
            flags,
            PORTABLE | MAPPED | WRITE_COMBINED | hip7_flags::HOST_MALLOC_UNCACHED,
        )?;
    }
    allocate_pinned(address, size, flags)
}

#[export(capture = Immediate)]
fn hipMallocHost(address: Out<u64>, size: usize) -> Result {
    allocate_pinned(address, size, 0)
}

#[export(capture = Immediate)]
fn hipMemAllocHost(address: Out<u64>, size: usize) -> Result {
    allocate_pinned(address, size, 0)
}

#[export(capture = Immediate)]
fn hipFree(address: u64) -> Result {
    free(address)
}

#[export(capture = Immediate)]
fn hipHostFree(address: u64) -> Result {
    free(address)
}

#[export(capture = Immediate)]
fn hipFreeHost(address: u64) -> Result {
    free(address)
}

/// As in ROCm, registered memory is as writable as its pages, whatever the flags say.
#[export(capture = Immediate)]
fn hipHostRegister(start: Option<NonNull<u8>>, size: usize, flags: u32) -> Result {
    use host_register_flags::*;
    let device = current_device()?;
    let start = required(start, "the memory")?;
    let later = release().later_register_flags;
    check_flags(
        flags,
        PORTABLE | MAPPED | IO_MEMORY | COARSE_GRAINED | later,
    )?;
    let options = RegisterOptions {
        // With `MAPPED` the program says that kernels will use it, so it must not stay pageable.
        is_only_read: flags & (READ_ONLY | MAPPED) == READ_ONLY,
        // I/O memory must not be cached. If its pages are of a kind that the driver cannot pin, the call fails.
        is_uncached: flags & (IO_MEMORY | hip7_flags::HOST_REGISTER_UNCACHED) != 0,
        is_coarse_grained: flags & COARSE_GRAINED != 0,
    };
    // SAFETY: HIP requires that the memory stays mapped until it is unregistered.
    let registered = unsafe { device.register_with_raw(start, size, flags, options) };
    // As in ROCm, a range that is too large to pin is an invalid value too.
    registered.map(drop).map_err(|error| {
        Failure::from(error).recode(HipError::OUT_OF_MEMORY, HipError::INVALID_VALUE)
    })
}

#[export(capture = Immediate)]
fn hipHostUnregister(address: u64) -> Result {
    match address {
        0 => Err(failure!(INVALID_VALUE, "the memory is null")),
        _ => Ok(process()?.runtime.unregister_raw(address)?),
    }
}

#[export]
fn hipMemGetInfo(free: Out<u64>, total: Out<u64>) -> Result {
    let device = current_device()?;
    free.set_if_wanted(device.free_memory()?);
    total.set_if_wanted(device.properties().total_memory);
    Ok(())
}
