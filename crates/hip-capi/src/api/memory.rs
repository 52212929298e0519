//! Allocating, freeing and asking about memory.

use std::ptr::{NonNull, with_exposed_provenance_mut};

use hip_rt::raw::{Allocation, MemoryKind, Pitched};

use super::managed::MANAGED_TAG;
use super::stream::with_stream;
use crate::abi::{
    HipError, PointerAttributes, host_malloc_flags, host_register_flags, memory_type,
    memory_type_hip5,
};
use crate::call::{Result, call, failure};
use crate::foreign::{Out, check_flags, int};
use crate::handles::Handle;
use crate::process::{Abi, abi, current_device, process};

/// What ROCm aligns the rows of pitched memory to.
pub(super) const PITCH_ALIGNMENT: usize = 256;
/// `hipInvalidDeviceId`
const NO_DEVICE: i32 = -2;

/// A failure, or a size of zero, gives a null pointer.
pub(super) fn allocate(
    address: Out<u64>,
    size: usize,
    allocate: impl FnOnce(&hip_rt::Device) -> hip_rt::Result<u64>,
) -> Result {
    let address = address.required()?;
    address.write(0);
    let device = current_device()?;
    if size == 0 {
        Ok(())
    } else {
        address.set(allocate(device)?)
    }
}

pub(super) fn allocate_rows(width: usize, rows: usize) -> Result<Pitched> {
    let pitch = width.checked_next_multiple_of(PITCH_ALIGNMENT);
    let pitch = pitch.ok_or_else(|| failure!(INVALID_VALUE, "a width of {width} has no pitch"))?;
    let address = match pitch.saturating_mul(rows) {
        0 => 0,
        size => current_device()?.allocate_raw(size)?,
    };
    Ok(Pitched { address, pitch })
}

/// Pinned memory is always portable, mapped and coherent, which meets every flag.
fn allocate_pinned(address: Out<u64>, size: usize, flags: u32) -> Result {
    use host_malloc_flags::*;
    check_flags(
        flags,
        PORTABLE | MAPPED | WRITE_COMBINED | NUMA_USER | COHERENT | NON_COHERENT,
    )?;
    if flags & COHERENT != 0 && flags & NON_COHERENT != 0 {
        return Err(failure!(
            INVALID_VALUE,
            "memory cannot be both coherent and non-coherent"
        ));
    }
    allocate(address, size, |device| {
        device.allocate_pinned_raw(size, flags)
    })
}

fn free(address: u64) -> Result {
    let runtime = &process()?.runtime;
    if address == 0 {
        return Ok(());
    }
    // SAFETY: in HIP the caller owns what it frees.
    Ok(unsafe { runtime.free_raw(address) }?)
}

pub(super) fn find(address: u64) -> Result<Allocation> {
    let allocation = process()?.runtime.allocation_at(address)?;
    allocation.ok_or_else(|| failure!(INVALID_VALUE, "{address:#x} is in no live allocation"))
}

fn find_on_host(address: u64) -> Result<Allocation> {
    match find(address)? {
        Allocation {
            kind: MemoryKind::Device,
            ..
        } => Err(failure!(
            INVALID_VALUE,
            "{address:#x} is device memory, not the host's"
        )),
        allocation => Ok(allocation),
    }
}

#[unsafe(no_mangle)]
extern "C" fn hipMalloc(address: Out<u64>, size: usize) -> HipError {
    call("hipMalloc", || {
        allocate(address, size, |device| device.allocate_raw(size))
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipMallocPitch(
    address: Out<u64>,
    pitch: Out<usize>,
    width: usize,
    rows: usize,
) -> HipError {
    call("hipMallocPitch", || {
        let (address, pitch) = (address.required()?, pitch.required()?);
        address.write(0);
        let first = allocate_rows(width, rows)?;
        address.write(first.address);
        pitch.set(first.pitch)
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipHostMalloc(address: Out<u64>, size: usize, flags: u32) -> HipError {
    call("hipHostMalloc", || allocate_pinned(address, size, flags))
}

#[unsafe(no_mangle)]
extern "C" fn hipHostAlloc(address: Out<u64>, size: usize, flags: u32) -> HipError {
    call("hipHostAlloc", || allocate_pinned(address, size, flags))
}

#[unsafe(no_mangle)]
extern "C" fn hipMallocHost(address: Out<u64>, size: usize) -> HipError {
    call("hipMallocHost", || allocate_pinned(address, size, 0))
}

#[unsafe(no_mangle)]
extern "C" fn hipMemAllocHost(address: Out<u64>, size: usize) -> HipError {
    call("hipMemAllocHost", || allocate_pinned(address, size, 0))
}

#[unsafe(no_mangle)]
extern "C" fn hipFree(address: u64) -> HipError {
    call("hipFree", || free(address))
}

/// The memory is ready at once, which is early enough for any stream.
#[unsafe(no_mangle)]
extern "C" fn hipMallocAsync(address: Out<u64>, size: usize, stream: Handle) -> HipError {
    call("hipMallocAsync", || {
        with_stream(stream, |on| {
            allocate(address, size, |_| on.device().allocate_raw(size))
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipFreeAsync(address: u64, stream: Handle) -> HipError {
    call("hipFreeAsync", || {
        with_stream(stream, |on| match address {
            0 => Ok(()),
            // SAFETY: in HIP the caller owns what it frees.
            _ => Ok(unsafe { on.device().runtime().free_later_raw(address) }?),
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipHostFree(address: u64) -> HipError {
    call("hipHostFree", || free(address))
}

#[unsafe(no_mangle)]
extern "C" fn hipFreeHost(address: u64) -> HipError {
    call("hipFreeHost", || free(address))
}

#[unsafe(no_mangle)]
extern "C" fn hipHostRegister(start: Option<NonNull<u8>>, size: usize, flags: u32) -> HipError {
    use host_register_flags::*;
    call("hipHostRegister", || {
        let device = current_device()?;
        let start = start.ok_or_else(|| failure!(INVALID_VALUE, "the memory is null"))?;
        check_flags(flags, PORTABLE | MAPPED | IO_MEMORY | COARSE_GRAINED)?;
        // SAFETY: in HIP the caller keeps the memory until it unregisters it.
        unsafe { device.register_raw(start, size, flags) }?;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipHostUnregister(address: u64) -> HipError {
    call("hipHostUnregister", || match address {
        0 => Err(failure!(INVALID_VALUE, "the memory is null")),
        _ => Ok(process()?.runtime.unregister_raw(address)?),
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipHostGetDevicePointer(on_device: Out<u64>, address: u64, flags: u32) -> HipError {
    call("hipHostGetDevicePointer", || {
        check_flags(flags, 0)?;
        let allocation = find_on_host(address)?;
        on_device.set(allocation.device_address + allocation.offset_of(address))
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipHostGetFlags(flags: Out<u32>, address: u64) -> HipError {
    call("hipHostGetFlags", || {
        flags.set(find_on_host(address)?.tag & !MANAGED_TAG)
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipMemGetInfo(free: Out<u64>, total: Out<u64>) -> HipError {
    call("hipMemGetInfo", || {
        let device = current_device()?;
        free.set_if_wanted(device.free_memory()?);
        total.set_if_wanted(device.properties().total_memory);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipMemGetAddressRange(start: Out<u64>, size: Out<u64>, address: u64) -> HipError {
    call("hipMemGetAddressRange", || {
        let allocation = find(address);
        let allocation =
            allocation.map_err(|f| f.recode(HipError::INVALID_VALUE, HipError::NOT_FOUND))?;
        start.set_if_wanted(address - allocation.offset_of(address));
        size.set_if_wanted(allocation.size);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipMemPtrGetInfo(address: u64, size: Out<u64>) -> HipError {
    call("hipMemPtrGetInfo", || size.set(find(address)?.size))
}

#[unsafe(no_mangle)]
extern "C" fn hipPointerGetAttributes(
    attributes: Out<PointerAttributes>,
    address: u64,
) -> HipError {
    call("hipPointerGetAttributes", || {
        let attributes = attributes.required()?;
        let allocation = match find(address) {
            // HIP 6 has a kind for memory that it does not know, and HIP 5 an error.
            Err(unknown)
                if unknown.code == HipError::INVALID_VALUE
                    && address != 0
                    && abi() != Abi::Hip5 =>
            {
                return attributes.set(PointerAttributes {
                    memory_type: memory_type::UNREGISTERED,
                    device: NO_DEVICE,
                    ..PointerAttributes::default()
                });
            }
            found => found?,
        };
        let at = |start: u64| {
            with_exposed_provenance_mut((start + allocation.offset_of(address)) as usize)
        };
        let is_on_host = allocation.kind != MemoryKind::Device;
        let is_managed = allocation.tag == MANAGED_TAG;
        attributes.set(PointerAttributes {
            memory_type: match (abi(), is_on_host) {
                (Abi::Hip5, true) => memory_type_hip5::HOST,
                (Abi::Hip5, false) => memory_type_hip5::DEVICE,
                _ if is_managed => memory_type::MANAGED,
                (_, true) => memory_type::HOST,
                (_, false) => memory_type::DEVICE,
            },
            device: int(allocation.device),
            device_pointer: at(allocation.device_address),
            host_pointer: if is_on_host {
                at(allocation.address)
            } else {
                std::ptr::null_mut()
            },
            is_managed: is_managed.into(),
            allocation_flags: allocation.tag & !MANAGED_TAG,
        })
    })
}
