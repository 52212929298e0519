//! Mipmapped arrays. As with other arrays, a handle is the address of a struct that programs may read.

use std::collections::BTreeMap;

use hip_rt::raw::prelude::*;
use hip_rt::{Array, Format, TEXTURE_ALIGNMENT};
use parking_lot::Mutex;

use super::{
    channels_of, code_of, format_from_channels, format_from_code, handle_of, publish, shape,
    withdraw,
};
use crate::abi::transfers::textures::MipmapHeader;
use crate::abi::transfers::{ArrayDescriptor3d, ChannelFormat};
use crate::abi::{Extent3, HipError};
use crate::entry::export;
use crate::failure::{Result, failure};
use crate::foreign::{Out, required};
use crate::state::process::{current_device, device};
use crate::state::release::release;
use crate::state::reset::Resettable;

type Mipmaps = BTreeMap<usize, (Box<MipmapHeader>, Array)>;

static MIPMAPS: Resettable<Mutex<Mipmaps>> =
    Resettable::new(Mutex::new(BTreeMap::new()), |all, device| {
        all.lock().retain(|_, (_, array)| array.device() != device);
    });

fn unknown(handle: usize) -> crate::failure::Failure {
    failure!(INVALID_VALUE, "{handle:#x} is no live mipmapped array")
}

pub(crate) fn mipmap(handle: usize) -> Result<Array> {
    let found = MIPMAPS.lock().get(&handle).map(|(_, array)| array.clone());
    found.ok_or_else(|| unknown(handle))
}

fn create(
    result: Out<usize>,
    format: Format,
    sides: [usize; 3],
    flags: u32,
    levels: u32,
) -> Result {
    let result = result.required()?;
    let array = current_device()?.allocate_mipmap(format, shape(sides, flags)?, levels)?;
    let header = Box::new(MipmapHeader {
        data: array.address() as usize,
        channel_format: channels_of(format),
        width: sides[0] as u32,
        height: sides[1] as u32,
        depth: sides[2] as u32,
        last_level: levels - 1,
        flags,
        format: code_of(format),
        channels: format.channels(),
        ..MipmapHeader::default()
    });
    let handle = std::ptr::from_ref(&*header).expose_provenance();
    MIPMAPS.lock().insert(handle, (header, array));
    result.set(handle)
}

#[export(capture = Immediate)]
fn hipMallocMipmappedArray(
    result: Out<usize>,
    format: Option<&ChannelFormat>,
    extent: Extent3,
    levels: u32,
    flags: u32,
) -> Result {
    let format = format_from_channels(format)?;
    create(result, format, extent.sides(), flags, levels)
}

#[export(capture = Immediate)]
fn hipMipmappedArrayCreate(
    result: Out<usize>,
    given: Option<&ArrayDescriptor3d>,
    levels: u32,
) -> Result {
    let given = required(given, "the descriptor")?;
    let format = format_from_code(given.format, given.channels)?;
    let sides = [given.width, given.height, given.depth];
    create(result, format, sides, given.flags, levels)
}

/// Destroys a mipmapped array, and the handles of its levels.
#[export(capture = Immediate, also = hipMipmappedArrayDestroy)]
fn hipFreeMipmappedArray(handle: usize) -> Result {
    let (_, array) = MIPMAPS
        .lock()
        .remove(&handle)
        .ok_or_else(|| unknown(handle))?;
    for level in 0..array.levels() {
        withdraw(handle_of(&array.level(level)?));
    }
    Ok(array.device().synchronize()?)
}

#[export(also = hipMipmappedArrayGetLevel)]
fn hipGetMipmappedArrayLevel(result: Out<usize>, handle: usize, level: u32) -> Result {
    // The lock is held throughout, so that a level gets only one handle.
    let (result, mipmaps) = (result.required()?, MIPMAPS.lock());
    let (header, array) = mipmaps
        .get(&handle)
        .ok_or_else(|| unknown(handle).recode(HipError::INVALID_VALUE, release().stale_mipmap))?;
    let array = array.level(level)?;
    let [width, height, depth] = array.shape().size();
    let height = height.min(header.height as usize);
    let depth = depth.min(header.depth as usize);
    result.set(match handle_of(&array) {
        0 => publish(array, [width, height, depth], header.flags),
        known => known,
    })
}

/// The result is a `hipArrayMemoryRequirements`: an alignment and a size.
#[export]
fn hipMipmappedArrayGetMemoryRequirements(
    needs: Out<[usize; 2]>,
    handle: usize,
    ordinal: i32,
) -> Result {
    let needs = needs.required()?;
    let array =
        mipmap(handle).map_err(|f| f.recode(HipError::INVALID_VALUE, HipError::INVALID_HANDLE))?;
    device(ordinal).and_then(|_| needs.set([TEXTURE_ALIGNMENT, array.memory_size()]))
}
