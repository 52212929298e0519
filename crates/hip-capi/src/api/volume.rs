//! Three-dimensional memory, as one pitched copy or fill for each slice.

use hip_rt::raw::{Completion, Extent, Pitched};

use super::copy::{blocking, copy_rows, pitched};
use super::fill::{fill, repeat};
use super::memory::allocate_rows;
use crate::abi::{Extent3, HipError, Memcpy3dParameters, PitchedPointer, Position};
use crate::call::{Result, call, failure};
use crate::foreign::Out;
use crate::handles::Handle;
use crate::process::process;

const ORIGIN: Position = Position { x: 0, y: 0, z: 0 };

/// A box in pitched memory.
struct Volume {
    first_row: Pitched,
    slice_pitch: u64,
}

impl Volume {
    /// Checks the whole box, so that no slice is written if a later one would be refused.
    fn new(memory: PitchedPointer, at: Position, extent: Extent3) -> Result<Self> {
        let PitchedPointer { pitch, rows, .. } = memory;
        pitched(0, pitch, at.x.saturating_add(extent.width))?;
        if at.z.saturating_add(extent.depth) > 1 && at.y.saturating_add(extent.height) > rows {
            return Err(failure!(
                INVALID_VALUE,
                "the extent is higher than a slice's {rows} rows"
            ));
        }
        let address_of = |x: usize, y: usize, z: usize| {
            let row =
                at.z.checked_add(z)?
                    .checked_mul(rows)?
                    .checked_add(at.y)?
                    .checked_add(y)?;
            let offset = row.checked_mul(pitch)?.checked_add(at.x)?.checked_add(x)?;
            Some(memory.address.checked_add(offset)? as u64)
        };
        let last = [extent.height, extent.depth].map(|side| side.saturating_sub(1));
        let ends = address_of(0, 0, 0).zip(address_of(extent.width, last[0], last[1]));
        let allocation = process()?.runtime.allocation_at(memory.address as u64)?;
        let room = allocation.map(|known| known.size - known.offset_of(memory.address as u64));
        match ends {
            Some((address, end)) if room.is_none_or(|room| end - memory.address as u64 <= room) => {
                Ok(Self {
                    first_row: Pitched { address, pitch },
                    slice_pitch: pitch.saturating_mul(rows) as u64,
                })
            }
            _ => Err(failure!(
                INVALID_VALUE,
                "the extent runs past the memory at {:#x}",
                memory.address
            )),
        }
    }

    fn slice(&self, z: usize) -> Pitched {
        let address = self.first_row.address + z as u64 * self.slice_pitch;
        Pitched {
            address,
            ..self.first_row
        }
    }
}

/// Calls `work` for each slice, and tells it which call is the last. That one has the first slice,
/// since whether a transfer waits depends on where it starts.
fn for_each_slice(extent: Extent3, work: impl Fn(usize, Extent, bool) -> Result) -> Result {
    let Extent3 {
        width,
        height,
        depth,
    } = extent;
    if width.min(height).min(depth) == 0 {
        return work(0, Extent::linear(0), true);
    }
    let face = Extent {
        width,
        rows: height,
    };
    (0..depth).rev().try_for_each(|z| work(z, face, z == 0))
}

fn copy(what: Option<&Memcpy3dParameters>, stream: Handle, completion: Completion) -> Result {
    let what = what.ok_or_else(|| failure!(INVALID_VALUE, "the parameters are null"))?;
    if what.source_array != 0 || what.target_array != 0 {
        return Err(failure!(
            NOT_SUPPORTED,
            "there are no arrays; copy between pitched pointers"
        ));
    }
    let target = Volume::new(what.target, what.target_position, what.extent)?;
    let source = Volume::new(what.source, what.source_position, what.extent)?;
    for_each_slice(what.extent, |z, face, is_last| {
        let completion = if is_last {
            completion
        } else {
            Completion::InStream
        };
        copy_rows(
            [target.slice(z), source.slice(z)],
            face,
            what.kind,
            stream,
            completion,
        )
    })
}

fn fill_volume(memory: PitchedPointer, value: u32, extent: Extent3, on: Option<Handle>) -> Result {
    let target = Volume::new(memory, ORIGIN, extent)?;
    for_each_slice(extent, |z, face, is_last| {
        let stream = if is_last {
            on
        } else {
            on.or(Some(Handle::NULL))
        };
        fill(target.slice(z), repeat(value, 1), face, stream)
    })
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
