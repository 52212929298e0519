//! Copies that are described by a struct, with up to three dimensions and arrays at either end.

mod batch;
mod driver;

pub(super) use driver::{DriverCopy, copy_from_driver};
use hip_rt::raw::{Extent, Memcpy, Place, Storage};

use super::array::{array, handle_of};
use super::copy::{Submission, blocking_and_async, direction, kind, short_pitch};
use crate::abi::transfers::PeerCopy3d;
use crate::abi::{Extent3, HipError, Memcpy3dParameters, PitchedPointer, Position, memcpy_kind};
use crate::entry::export;
use crate::failure::{Result, invalid_value};
use crate::foreign::{Out, required};
use crate::state::process::device;

/// An extent whose width counts elements of `unit` bytes.
pub(super) fn in_bytes(extent: Extent3, unit: usize) -> Extent {
    Extent {
        width: extent.width.saturating_mul(unit),
        rows: extent.height,
        slices: extent.depth,
    }
}

fn texel_size(place: &Place) -> Option<usize> {
    place.array().map(|array| array.format().size())
}

/// The bytes that a width counts in: an array's texel, if one takes part.
fn unit(target: &Place, source: &Place) -> Result<usize> {
    match (texel_size(target), texel_size(source)) {
        (Some(to), Some(from)) if to != from => {
            invalid_value!("the arrays' texels have {from} and {to} bytes")
        }
        (to, from) => Ok(to.or(from).unwrap_or(1)),
    }
}

/// A place in an array, with `x` in texels.
fn in_array(handle: usize, Position { x, y, z }: Position) -> Result<Place> {
    let array = array(handle)?;
    Ok(Place::from(&array).at([x.saturating_mul(array.format().size()), y, z]))
}

fn place(array: usize, at: Position, memory: PitchedPointer) -> Result<Place> {
    let PitchedPointer {
        pitch, width, rows, ..
    } = memory;
    match (array, memory.address as u64) {
        (1.., 0) => in_array(array, at),
        (0, 1..) if pitch < width => Err(short_pitch(HipError::INVALID_PITCH_VALUE, pitch, width)),
        (0, address @ 1..) => Ok(Place {
            storage: Storage::Linear {
                address,
                pitch,
                width,
                rows,
            },
            origin: [at.x, at.y, at.z],
        }),
        _ => invalid_value!("each end needs an array or a pointer, and not both"),
    }
}

pub(super) fn copy_from_parameters(given: Option<&Memcpy3dParameters>) -> Result<Memcpy> {
    let given = required(given, "the parameters")?;
    let source = place(given.source_array, given.source_position, given.source)?;
    let target = place(given.target_array, given.target_position, given.target)?;
    let extent = in_bytes(given.extent, unit(&target, &source)?);
    for end in [&source, &target] {
        let needed = end.origin[0].saturating_add(extent.width);
        if let Storage::Linear { pitch, .. } = end.storage
            && needed > pitch
        {
            return invalid_value!(
                "the extent needs {needed} bytes of a row whose pitch is {pitch}"
            );
        }
    }
    Ok(Memcpy::new(target, source, extent).going(direction(given.kind)?))
}

/// Undoes [`copy_from_parameters`]. A copy of one row gets the pitch that it did not need.
pub(super) fn parameters_of(copy: &Memcpy) -> Memcpy3dParameters {
    let Extent {
        width,
        rows,
        slices,
    } = copy.extent;
    let describe = |end: &Place| {
        let [x, y, z] = end.origin;
        let at = Position {
            x: x / texel_size(end).unwrap_or(1),
            y,
            z,
        };
        match &end.storage {
            Storage::Array(array) => (handle_of(array), at, PitchedPointer::default()),
            &Storage::Linear {
                address,
                pitch,
                width: used,
                rows,
            } => {
                let memory = PitchedPointer {
                    address: address as usize,
                    pitch: if pitch == 0 { width } else { pitch },
                    width: used,
                    rows,
                };
                (0, at, memory)
            }
        }
    };
    let (source_array, source_position, source) = describe(&copy.source);
    let (target_array, target_position, target) = describe(&copy.target);
    Memcpy3dParameters {
        source_array,
        source_position,
        source,
        target_array,
        target_position,
        target,
        extent: Extent3 {
            width: width / unit(&copy.target, &copy.source).unwrap_or(1),
            height: rows,
            depth: slices,
        },
        kind: kind(copy.direction),
    }
}

#[export(capture = Immediate)]
fn hipMalloc3D(memory: Out<PitchedPointer>, extent: Extent3) -> Result {
    let memory = memory.required()?;
    let first =
        super::memory::allocate_rows(extent.width, extent.height.saturating_mul(extent.depth))?;
    memory.set(PitchedPointer {
        address: first.address as usize,
        pitch: first.pitch,
        width: extent.width,
        rows: extent.height,
    })
}

fn copy_from_peers(given: Option<&PeerCopy3d>) -> Result<Memcpy> {
    let given = required(given, "the parameters")?;
    device(given.target_device).and(device(given.source_device))?;
    copy_from_parameters(Some(&Memcpy3dParameters {
        source_array: given.source_array,
        source_position: given.source_position,
        source: given.source,
        target_array: given.target_array,
        target_position: given.target_position,
        target: given.target,
        extent: given.extent,
        kind: memcpy_kind::DEVICE_TO_DEVICE,
    }))
}

blocking_and_async! {
    waits = true;
    hipMemcpy3DPeer hipMemcpy3DPeerAsync (given: Option<&PeerCopy3d>)
        |submission| submission.copy(&copy_from_peers(given)?);
    hipMemcpy3D hipMemcpy3DAsync (given: Option<&Memcpy3dParameters>)
        |submission| submission.copy(&copy_from_parameters(given)?);
}
