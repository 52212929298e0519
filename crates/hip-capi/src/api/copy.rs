use hip_rt::Runtime;
use hip_rt::raw::{Completion, Extent, Pitched};

use super::stream::with_stream;
use crate::abi::HipError;
use crate::abi::memcpy_kind::*;
use crate::call::{Result, call, failure};
use crate::handles::Handle;
use crate::process::{Abi, abi, device};

/// How far the copies and fills that take no stream go before they return.
pub(super) fn blocking() -> Completion {
    match abi() {
        Abi::Hip5 => Completion::Finished,
        Abi::Hip6 => Completion::Blocking,
    }
}

/// The addresses say which way a copy goes, and ROCm forgives a wrong `kind`. But where that may mean
/// the device for an address that we do not know, it may be freed memory, which the host must not touch.
fn check_device_ends(runtime: &Runtime, to: u64, from: u64, kind: i32) -> Result {
    let claimed: &[_] = match kind {
        HOST_TO_HOST => &[],
        HOST_TO_DEVICE => &[(to, from)],
        DEVICE_TO_HOST => &[(from, to)],
        _ => &[(to, from), (from, to)],
    };
    for &(end, other) in claimed {
        if runtime.allocation_at(end)?.is_none()
            && (kind != DEFAULT && runtime.allocation_at(other)?.is_none() || !is_mapped(end))
        {
            return Err(failure!(
                INVALID_VALUE,
                "{end:#x} is not live device memory"
            ));
        }
    }
    Ok(())
}

fn is_mapped(address: u64) -> bool {
    let page = std::ptr::without_provenance_mut(address as usize & !4095);
    // SAFETY: with this flag, Linux only checks that the page is mapped.
    unsafe { libc::msync(page, 1, libc::MS_ASYNC) == 0 }
}

pub(super) fn copy_rows(
    [target, source]: [Pitched; 2],
    extent: Extent,
    kind: i32,
    stream: Handle,
    completion: Completion,
) -> Result {
    if !matches!(kind, HOST_TO_HOST..=DEFAULT | DEVICE_TO_DEVICE_NO_CU) {
        return Err(failure!(
            INVALID_MEMCPY_DIRECTION,
            "{kind} is no hipMemcpyKind"
        ));
    }
    with_stream(stream, |stream| {
        if extent.width.min(extent.rows) > 0 {
            check_device_ends(
                stream.device().runtime(),
                target.address,
                source.address,
                kind,
            )?;
        }
        // SAFETY: in HIP the caller answers for its host memory.
        Ok(unsafe { stream.copy_raw(target, source, extent, completion) }?)
    })
}

pub(super) fn copy(
    target: u64,
    source: u64,
    size: usize,
    kind: i32,
    stream: Handle,
    completion: Completion,
) -> Result {
    let ends = [target, source].map(Pitched::linear);
    copy_rows(ends, Extent::linear(size), kind, stream, completion)
}

#[unsafe(no_mangle)]
extern "C" fn hipMemcpy(target: u64, source: u64, size: usize, kind: i32) -> HipError {
    call("hipMemcpy", || {
        copy(target, source, size, kind, Handle::NULL, blocking())
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipMemcpyWithStream(
    target: u64,
    source: u64,
    size: usize,
    kind: i32,
    stream: Handle,
) -> HipError {
    call("hipMemcpyWithStream", || {
        copy(target, source, size, kind, stream, Completion::Finished)
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipMemcpyAsync(
    target: u64,
    source: u64,
    size: usize,
    kind: i32,
    stream: Handle,
) -> HipError {
    call("hipMemcpyAsync", || {
        copy(target, source, size, kind, stream, Completion::InStream)
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipMemcpyPeer(target: u64, to: i32, source: u64, from: i32, size: usize) -> HipError {
    call("hipMemcpyPeer", || {
        device(to).and(device(from))?;
        copy(
            target,
            source,
            size,
            DEVICE_TO_DEVICE,
            Handle::NULL,
            blocking(),
        )
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipMemcpyPeerAsync(
    target: u64,
    to: i32,
    source: u64,
    from: i32,
    size: usize,
    stream: Handle,
) -> HipError {
    call("hipMemcpyPeerAsync", || {
        device(to).and(device(from))?;
        copy(
            target,
            source,
            size,
            DEVICE_TO_DEVICE,
            stream,
            Completion::InStream,
        )
    })
}

/// The copies that have their direction in their name.
macro_rules! directed_copies {
    ($($waiting:ident $in_stream:ident $kind:ident;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $waiting(target: u64, source: u64, size: usize) -> HipError {
            call(stringify!($waiting), || {
                copy(target, source, size, $kind, Handle::NULL, blocking())
            })
        }

        #[unsafe(no_mangle)]
        extern "C" fn $in_stream(target: u64, source: u64, size: usize, stream: Handle) -> HipError {
            call(stringify!($in_stream), || {
                copy(target, source, size, $kind, stream, Completion::InStream)
            })
        }
    )*};
}

directed_copies! {
    hipMemcpyHtoD hipMemcpyHtoDAsync HOST_TO_DEVICE;
    hipMemcpyDtoH hipMemcpyDtoHAsync DEVICE_TO_HOST;
    hipMemcpyDtoD hipMemcpyDtoDAsync DEVICE_TO_DEVICE;
}

pub(super) fn pitched(address: u64, pitch: usize, width: usize) -> Result<Pitched> {
    if pitch < width {
        return Err(failure!(
            INVALID_PITCH_VALUE,
            "a pitch of {pitch} is less than the width, {width}"
        ));
    }
    Ok(Pitched { address, pitch })
}

/// Each end is an address and its pitch.
fn copy_2d(
    [target, source]: [(u64, usize); 2],
    extent: Extent,
    kind: i32,
    stream: Handle,
    completion: Completion,
) -> Result {
    let checked = |(address, pitch)| pitched(address, pitch, extent.width);
    let ends = [checked(target)?, checked(source)?];
    copy_rows(ends, extent, kind, stream, completion)
}

#[unsafe(no_mangle)]
extern "C" fn hipMemcpy2D(
    target: u64,
    target_pitch: usize,
    source: u64,
    source_pitch: usize,
    width: usize,
    rows: usize,
    kind: i32,
) -> HipError {
    call("hipMemcpy2D", || {
        let ends = [(target, target_pitch), (source, source_pitch)];
        copy_2d(ends, Extent { width, rows }, kind, Handle::NULL, blocking())
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipMemcpy2DAsync(
    target: u64,
    target_pitch: usize,
    source: u64,
    source_pitch: usize,
    width: usize,
    rows: usize,
    kind: i32,
    stream: Handle,
) -> HipError {
    call("hipMemcpy2DAsync", || {
        let ends = [(target, target_pitch), (source, source_pitch)];
        copy_2d(
            ends,
            Extent { width, rows },
            kind,
            stream,
            Completion::InStream,
        )
    })
}
