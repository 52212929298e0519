//! Texture and surface objects. A handle is the address of the descriptors, which kernels read.

pub(crate) mod description;
pub(crate) mod driver;

use std::collections::BTreeMap;

use description::Description;
use hip_rt::{Device, Surface, TEXTURE_ALIGNMENT, Texture};
use parking_lot::Mutex;

use super::array::{format_from_channels, surface_array};
use crate::abi::HipError;
use crate::abi::transfers::textures::{Resource, ResourceView, TextureDescription, mode};
use crate::entry::export;
use crate::failure::{Failure, Result, failure, invalid_value};
use crate::foreign::{Out, required};
use crate::state::process::current_device;
use crate::state::release::release;
use crate::state::reset::Resettable;

/// Objects by their handles, each with its device's number.
type Objects<T> = Resettable<Mutex<BTreeMap<u64, (usize, T)>>>;

const fn no_objects<T: Send>() -> Objects<T> {
    Resettable::new(Mutex::new(BTreeMap::new()), |all, device| {
        all.lock()
            .retain(|_, (owner, _)| *owner != device.ordinal());
    })
}

pub(crate) static TEXTURES: Objects<(Description, Texture)> = no_objects();
static SURFACES: Objects<Surface> = no_objects();

/// The current device, if it has images.
pub(crate) fn image_device() -> Result<&'static Device> {
    let device = current_device()?;
    let refusal = || failure!(NOT_SUPPORTED, "{device:?} has no textures or surfaces");
    let has_images = device.properties().has_images;
    has_images.then_some(device).ok_or_else(refusal)
}

pub(crate) fn create(description: Description) -> Result<u64> {
    let device = image_device()?;
    let texture = description.build(device)?;
    let handle = texture.handle();
    TEXTURES
        .lock()
        .insert(handle, (device.ordinal(), (description, texture)));
    Ok(handle)
}

fn as_bad_description(failure: Failure) -> Failure {
    failure.recode(HipError::INVALID_VALUE, release().null_texture_description)
}

/// As [`create`], with HIP 7's codes. That release allows a texture of no texels, which is the null object.
fn create_object(description: Description) -> Result<u64> {
    let Resource { kind, source } = description.resource;
    if release().checks_textures && matches!(kind, mode::LINEAR | mode::PITCHED) {
        let [width, height, _] = source.sizes;
        if description.view.is_some() {
            return Err(failure!(UNKNOWN, "only an array can have a view"));
        }
        let is_placed = source.pointer != 0 && source.pointer.is_multiple_of(TEXTURE_ALIGNMENT);
        if kind == mode::LINEAR && !is_placed {
            return Err(failure!(
                INVALID_CHANNEL_DESCRIPTOR,
                "a texture's memory must start at a multiple of {TEXTURE_ALIGNMENT} bytes, and not at null"
            ));
        }
        // AMD's runtime blames the channels only if a texel has no bytes.
        if kind == mode::LINEAR && source.format.x < 8 {
            format_from_channels(Some(&source.format)).map_err(as_bad_description)?;
        }
        if is_placed && (width == 0 || kind == mode::PITCHED && height == 0) {
            return Ok(0);
        }
    }
    create(description)
}

pub(crate) fn description_of(handle: u64) -> Result<Description> {
    let found = TEXTURES
        .lock()
        .get(&handle)
        .map(|(_, (description, _))| *description);
    found.ok_or_else(|| failure!(INVALID_VALUE, "{handle:#x} is no live texture"))
}

/// Kernels in flight keep the descriptors and the array, so nothing waits.
pub(crate) fn destroy<T: Send>(objects: &'static Objects<T>, handle: u64) -> Result {
    let removed = objects.lock().remove(&handle);
    if removed.is_none() && handle != 0 {
        return invalid_value!("{handle:#x} is no live object of this kind");
    }
    Ok(())
}

#[export]
fn hipCreateTextureObject(
    result: Out<u64>,
    resource: Option<&Resource>,
    texture: Option<&TextureDescription>,
    view: Option<&ResourceView>,
) -> Result {
    image_device()?;
    let result = result.required().map_err(as_bad_description)?;
    result.set(create_object(Description {
        resource: *required(resource, "the resource").map_err(as_bad_description)?,
        texture: *required(texture, "the texture's description").map_err(as_bad_description)?,
        view: view.copied(),
        format: None,
    })?)
}

#[export(also = hipTexObjectDestroy)]
fn hipDestroyTextureObject(texture: u64) -> Result {
    destroy(&TEXTURES, texture)
}

/// Defines functions that give a part of a texture's description.
macro_rules! descriptions {
    ($($name:ident -> $type:ty = $read:expr;)*) => {$(
        #[export]
        fn $name(result: Out<$type>, texture: u64) -> Result {
            let read: fn(Description) -> $type = $read;
            result.set(read(description_of(texture)?))
        }
    )*};
}
use descriptions;

descriptions! {
    hipGetTextureObjectResourceDesc -> Resource = |all| all.resource;
    hipGetTextureObjectTextureDesc -> TextureDescription = |all| all.texture;
    hipGetTextureObjectResourceViewDesc -> ResourceView = |all| all.view.unwrap_or_default();
}

#[export]
fn hipCreateSurfaceObject(result: Out<u64>, resource: Option<&Resource>) -> Result {
    let (device, result, resource) = (
        image_device()?,
        result.required()?,
        required(resource, "the resource")?,
    );
    if resource.kind != mode::ARRAY {
        return invalid_value!("only an array can be a surface");
    }
    let surface = device.create_surface(&surface_array(resource.source.pointer)?)?;
    let handle = surface.handle();
    SURFACES.lock().insert(handle, (device.ordinal(), surface));
    result.set(handle)
}

#[export]
fn hipDestroySurfaceObject(surface: u64) -> Result {
    destroy(&SURFACES, surface)
}
