//! The members of a texture reference. A change takes effect when the reference is next bound.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use super::address_of;
use crate::abi::transfers::textures::{TextureReference, mode};
use crate::api::texture::driver::{flags_from_modes, modes_from_flags};
use crate::api::texture::{description_of, image_device};
use crate::entry::export;
use crate::failure::{Result, failure, invalid_value};
use crate::foreign::{Out, required};
use crate::state::release::release;

/// A reference that is not null, on a device that has textures.
pub(super) fn usable<T>(reference: Option<T>) -> Result<T> {
    let reference =
        reference.ok_or_else(|| failure!(INVALID_VALUE, "the texture reference is null"))?;
    image_device().map(|_| reference)
}

/// The border colours that are not zero, by the reference's address. The struct has no member for one.
static BORDERS: Mutex<BTreeMap<usize, [u32; 4]>> = Mutex::new(BTreeMap::new());

pub(super) fn border_of(reference: &TextureReference) -> [u32; 4] {
    let found = BORDERS.lock().get(&address_of(reference)).copied();
    found.unwrap_or_default()
}

#[export]
fn hipTexRefSetBorderColor(
    reference: Option<&TextureReference>,
    colour: Option<&[u32; 4]>,
) -> Result {
    let (colour, address) = (
        *required(colour, "the colour")?,
        address_of(usable(reference)?),
    );
    match colour {
        [0, 0, 0, 0] => BORDERS.lock().remove(&address),
        _ => BORDERS.lock().insert(address, colour),
    };
    Ok(())
}

fn axis(number: i32) -> Result<usize> {
    match number {
        0..3 => Ok(number as usize),
        _ => invalid_value!("a texture has no dimension {number}"),
    }
}

/// The pointer or handle that a reference is bound to, if that is of one of `kinds`.
fn bound_to(reference: &TextureReference, kinds: &[i32]) -> Result<usize> {
    let resource = description_of(reference.object)?.resource;
    match kinds.contains(&resource.kind) {
        true => Ok(resource.source.pointer),
        false => invalid_value!("the reference is bound to another kind of memory"),
    }
}

macro_rules! setters {
    ($($name:ident($it:ident, $($argument:ident: $type:ty),*) $body:expr;)*) => {$(
        #[export]
        fn $name(reference: Option<&mut TextureReference>, $($argument: $type),*) -> Result {
            let $it = usable(reference)?;
            $body;
            Ok(())
        }
    )*};
}

setters! {
    hipTexRefSetAddressMode(it, number: i32, mode: i32) it.address[axis(number)?] = mode;
    hipTexRefSetFilterMode(it, mode: i32) it.filter = mode;
    hipTexRefSetFlags(it, flags: u32) [it.read_mode, it.normalized, it.srgb] = modes_from_flags(flags)?;
    hipTexRefSetFormat(it, format: i32, channels: i32) (it.format, it.channels) = (format, channels);
    hipTexRefSetMaxAnisotropy(it, ratio: u32) it.anisotropy = ratio;
    hipTexRefSetMipmapFilterMode(it, mode: i32) it.level_filter = mode;
    hipTexRefSetMipmapLevelBias(it, bias: f32) it.level_bias = bias.to_bits();
    hipTexRefSetMipmapLevelClamp(it, least: f32, most: f32)
        (it.least_level, it.most_level) = (least.to_bits(), most.to_bits());
}

macro_rules! getters {
    ($($name:ident($it:ident $(, $argument:ident: $type:ty)?) $($result:ident: $output:ty = $value:expr),*;)*) => {$(
        #[export]
        fn $name(
            $($result: Out<$output>,)*
            reference: Option<&TextureReference>,
            $($argument: $type)?
        ) -> Result {
            $(let $result = $result.required()?;)*
            let $it = usable(reference)?;
            $($result.write($value);)*
            Ok(())
        }
    )*};
}

getters! {
    hipTexRefGetAddress(it) address: usize = bound_to(it, &[mode::LINEAR, mode::PITCHED])?;
    hipTexRefGetArray(it) array: usize = bound_to(it, &[mode::ARRAY])?;
    hipTexRefGetMipMappedArray(it) mipmap: usize = bound_to(it, &[mode::MIPMAP])?;
    hipTexRefGetAddressMode(it, number: i32) mode: i32 = it.address[axis(number)?];
    hipTexRefGetBorderColor(it) colour: [u32; 4] = border_of(it);
    hipTexRefGetFilterMode(it) mode: i32 = it.filter;
    hipTexRefGetFlags(it) flags: u32 = flags_from_modes([it.read_mode, it.normalized, it.srgb]);
    hipTexRefGetFormat(it) format: i32 = it.format, channels: i32 = it.channels;
    hipTexRefGetMaxAnisotropy(it) ratio: u32 = it.anisotropy;
    hipTexRefGetMipmapFilterMode(it) mode: i32 = it.level_filter;
    hipTexRefGetMipmapLevelBias(it) bias: u32 = it.level_bias;
    hipTexRefGetMipmapLevelClamp(it) least: u32 = it.least_level, most: u32 = it.most_level;
}

#[export]
fn hipGetTextureAlignmentOffset(
    offset: Out<usize>,
    reference: Option<&TextureReference>,
) -> Result {
    let offset = offset.required()?;
    if reference.is_none() && release().checks_textures {
        return Err(failure!(INVALID_TEXTURE, "the texture reference is null"));
    }
    offset.set(super::offset_of(usable(reference)?)?)
}

/// A reference's symbol is the reference.
#[export]
fn hipGetTextureReference(result: Out<usize>, symbol: usize) -> Result {
    let result = result.required()?;
    image_device().and_then(|_| result.set(symbol))
}
