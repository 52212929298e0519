//! Texture references. Binding one makes a texture object, and copies the reference to its device symbol.

mod calls;
mod device_symbols;
mod members;

use std::collections::BTreeMap;

use hip_rt::raw::prelude::*;
use hip_rt::{Format, Global, TEXTURE_ALIGNMENT};
use parking_lot::Mutex;

use device_symbols::{declared_symbol, module_symbol};

use crate::abi::memcpy_kind;
use crate::abi::transfers::ChannelFormat;
use crate::abi::transfers::textures::{
    Resource, Source, TextureDescription, TextureReference, mode,
};
use crate::api::array::{code_of, format_from_channels};
use crate::api::copy::Submission;
use crate::api::texture::description::Description;
use crate::api::texture::{TEXTURES, create, destroy};
use crate::failure::{Result, failure, invalid_value};
use crate::foreign::required;
use crate::state::handles::Handle;
use crate::state::process::current_device;
use crate::state::reset::Resettable;
use members::usable;

/// By a reference's address and a device: the texture object, and the offset of the bound memory in it.
type Bindings = BTreeMap<(usize, usize), (u64, usize)>;

static BINDINGS: Resettable<Mutex<Bindings>> =
    Resettable::new(Mutex::new(BTreeMap::new()), |all, device| {
        all.lock()
            .retain(|&(_, owner), _| owner != device.ordinal());
    });

fn address_of(reference: &TextureReference) -> usize {
    std::ptr::from_ref(reference).expose_provenance()
}

fn key(reference: &TextureReference) -> Result<(usize, usize)> {
    Ok((address_of(reference), current_device()?.ordinal()))
}

fn offset_of(reference: &TextureReference) -> Result<usize> {
    let key = key(reference)?;
    Ok(BINDINGS.lock().get(&key).map_or(0, |&(_, offset)| offset))
}

/// A `textureReference *` from C, which is null or valid. It stays a raw pointer until the call's format has been
/// read, because the format is usually a member of the same struct.
#[repr(transparent)]
struct Pointer(*mut TextureReference);

impl Pointer {
    /// Borrows the reference. The other arguments must have been read first.
    fn get(&mut self) -> Option<&mut TextureReference> {
        // SAFETY: the C caller gave us the reference for this call, within which `self` lives.
        unsafe { self.0.as_mut() }
    }
}

/// As [`Pointer`], for a format.
#[repr(transparent)]
struct FormatPointer(*const ChannelFormat);

impl FormatPointer {
    fn read(self) -> Result<ChannelFormat> {
        // SAFETY: the C caller gave us the format, and nothing has borrowed it yet.
        required(unsafe { self.0.as_ref() }, "the format").copied()
    }
}

/// One reference, about to be bound.
struct Binding<'a>(&'a mut TextureReference, Global);

impl<'a> Binding<'a> {
    fn declared(reference: &'a mut Pointer) -> Result<Self> {
        let reference = reference.get();
        let symbol = declared_symbol(reference.as_deref())?;
        Ok(Self(usable(reference)?, symbol))
    }

    fn of_module(reference: &'a mut Pointer) -> Result<Self> {
        let reference = usable(reference.get())?;
        let symbol = module_symbol(reference)?;
        Ok(Self(reference, symbol))
    }

    /// A failure leaves the old binding in place.
    fn bind(self, resource: Resource, format: Option<Format>, offset: usize) -> Result {
        let Self(reference, symbol) = self;
        let size = size_of::<TextureReference>();
        if symbol.size() != size {
            return Err(failure!(
                INVALID_SYMBOL,
                "the variable is no texture reference"
            ));
        }
        let texture = TextureDescription {
            address: reference.address,
            filter: reference.filter,
            read_mode: reference.read_mode,
            srgb: reference.srgb,
            border: members::border_of(reference),
            normalized: reference.normalized,
            anisotropy: reference.anisotropy,
            level_filter: reference.level_filter,
            level_bias: reference.level_bias,
            least_level: reference.least_level,
            most_level: reference.most_level,
        };
        let description = Description {
            resource,
            texture,
            view: None,
            format,
        };
        let key = key(reference)?;
        let bound = TextureReference {
            object: create(description)?,
            ..*reference
        };
        let (from, kind) = (address_of(&bound) as u64, memcpy_kind::HOST_TO_DEVICE);
        Submission::finished(Handle::NULL)
            .copy_bytes(symbol.address(), from, size, kind)
            .inspect_err(|_| drop(destroy(&TEXTURES, bound.object)))?;
        reference.object = bound.object;
        unbind(BINDINGS.lock().insert(key, (bound.object, offset)));
        Ok(())
    }

    fn bind_array(self, kind: i32, pointer: usize, format: Format) -> Result {
        let source = Source::new(pointer, ChannelFormat::default(), [0; 3]);
        self.bind(Resource { kind, source }, Some(format), 0)
    }

    /// The texture starts at the aligned address before the memory, and `result` gets the distance.
    fn bind_memory(
        self,
        result: Option<&mut usize>,
        kind: i32,
        mut source: Source<ChannelFormat>,
    ) -> Result {
        let offset = source.pointer % TEXTURE_ALIGNMENT;
        let texel = format_from_channels(Some(&source.format))?.size();
        if !offset.is_multiple_of(texel) || offset != 0 && result.is_none() {
            return invalid_value!(
                "the memory is {offset} bytes past a multiple of {TEXTURE_ALIGNMENT}, which needs whole texels and a place for the offset"
            );
        }
        source.pointer -= offset;
        let width = &mut source.sizes[0];
        *width = width.saturating_add(if kind == mode::LINEAR {
            offset
        } else {
            offset / texel
        });
        self.bind(Resource { kind, source }, None, offset)?;
        if let Some(result) = result {
            *result = offset;
        }
        Ok(())
    }

    /// C++ passes the largest `unsigned` for "all of the allocation".
    fn bind_line(
        self,
        result: Option<&mut usize>,
        pointer: usize,
        format: ChannelFormat,
        bytes: usize,
    ) -> Result {
        let whole = current_device()?.runtime().allocation_at(pointer as u64)?;
        let rest = whole
            .filter(|_| bytes == u32::MAX as usize)
            .map(|it| it.size - it.offset_of(pointer as u64));
        let sizes = [rest.map_or(bytes, |rest| bytes.min(rest as usize)), 0, 0];
        self.bind_memory(result, mode::LINEAR, Source::new(pointer, format, sizes))
    }

    /// The driver's calls take the array's format for the reference's.
    fn bind_own_format(self, kind: i32, handle: usize, format: Format) -> Result {
        (self.0.format, self.0.channels) = (code_of(format), format.channels().cast_signed());
        self.bind_array(kind, handle, format)
    }
}

/// Destroys a binding's texture object, unless the program has done so.
fn unbind(binding: Option<(u64, usize)>) {
    let _ = destroy(&TEXTURES, binding.map_or(0, |(texture, _)| texture));
}
