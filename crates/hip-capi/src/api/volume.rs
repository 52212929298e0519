//! Three-dimensional memory, as one pitched copy or fill for each slice.

use hip_rt::raw::{Completion, Extent, Pitched};

use super::copy::{blocking, copy_rows, pitched};
use super::fill::{fill, repeat};
use super::memory::allocate_rows;
use crate::abi::{Extent3, HipError, Memcpy3dParameters, PitchedPointer, Position};
use crate::call::{Result, call, failure};
use crate::foreign::Out;
use crate::handles::Handle;

const ORIGIN: Position = Position { x: 0, y: 0, z: 0 };

/// The first row of each slice of `extent`, which starts `at` a position in `memory`.
fn slices(
    memory: PitchedPointer,
    at: Position,
    extent: Extent3,
) -> Result<impl Iterator<Item = Pitched>> {
    let PitchedPointer { pitch, rows, .. } = memory;
    let start = pitched(
        memory.address as u64,
        pitch,
        at.x.saturating_add(extent.width),
    )?
    .address;
    if at.z.saturating_add(extent.depth) > 1 && at.y.saturating_add(extent.height) > rows {
        return Err(failure!(
            INVALID_VALUE,
            "the extent is higher than a slice's {rows} rows"
        ));
    }
    let depth = if extent.width.min(extent.height) == 0 {
        0
    } else {
        extent.depth
    };
    // An offset that saturates is past the end of the address space, and is refused as such.
    Ok((0..depth).map(move |z| {
        let row =
            at.z.saturating_add(z)
                .saturating_mul(rows)
                .saturating_add(at.y);
        let address = start.saturating_add(row.saturating_mul(pitch).saturating_add(at.x) as u64);
        Pitched { address, pitch }
    }))
}

fn face(extent: Extent3) -> Extent {
    Extent {
        width: extent.width,
        rows: extent.height,
    }
}

fn copy(what: Option<&Memcpy3dParameters>, stream: Handle, completion: Completion) -> Result {
    let what = what.ok_or_else(|| failure!(INVALID_VALUE, "the parameters are null"))?;
    if what.source_array != 0 || what.target_array != 0 {
        return Err(failure!(
            NOT_SUPPORTED,
            "there are no arrays; copy between pitched pointers"
        ));
    }
    let targets = slices(what.target, what.target_position, what.extent)?;
    let sources = slices(what.source, what.source_position, what.extent)?;
    (targets.zip(sources)).try_for_each(|ends| {
        copy_rows(
            ends.into(),
            face(what.extent),
            what.kind,
            stream,
            completion,
        )
    })
}

fn fill_volume(memory: PitchedPointer, value: u32, extent: Extent3, on: Option<Handle>) -> Result {
    slices(memory, ORIGIN, extent)?
        .try_for_each(|slice| fill(slice, repeat(value, 1), face(extent), on))
}

#[unsafe(no_mangle)]
extern "C" fn hipMalloc3D(memory: Out<PitchedPointer>, extent: Extent3) -> HipError {
    call("hipMalloc3D", || {
        let memory = memory.required()?;
        let first = allocate_rows(extent.width, extent.height.saturating_mul(extent.depth))?;
        memory.set(PitchedPointer {
            address: first.address as usize,
            pitch: first.pitch,
            width: extent.width,
            rows: extent.height,
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipMemcpy3D(what: Option<&Memcpy3dParameters>) -> HipError {
    call("hipMemcpy3D", || copy(what, Handle::NULL, blocking()))
}

#[unsafe(no_mangle)]
extern "C" fn hipMemcpy3DAsync(what: Option<&Memcpy3dParameters>, stream: Handle) -> HipError {
    call("hipMemcpy3DAsync", || {
        copy(what, stream, Completion::InStream)
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipMemset3D(memory: PitchedPointer, value: u32, extent: Extent3) -> HipError {
    call("hipMemset3D", || fill_volume(memory, value, extent, None))
}

#[unsafe(no_mangle)]
extern "C" fn hipMemset3DAsync(
    memory: PitchedPointer,
    value: u32,
    extent: Extent3,
    stream: Handle,
) -> HipError {
    call("hipMemset3DAsync", || {
        fill_volume(memory, value, extent, Some(stream))
    })
}
