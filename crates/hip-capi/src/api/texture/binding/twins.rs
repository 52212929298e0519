//! Finding the variable on the device that a texture reference stands for.

use std::cell::UnsafeCell;
use std::collections::BTreeMap;

use hip_rt::Global;
use parking_lot::Mutex;

use super::{BINDINGS, address_of, release};
use crate::abi::HipError;
use crate::abi::transfers::array_format;
use crate::abi::transfers::textures::{TextureReference, mode};
use crate::api::module;
use crate::api::texture::image_device;
use crate::call::{Result, call, failure, quietly};
use crate::fat_binary;
use crate::foreign::{Out, Text};
use crate::handles::Handle;
use crate::process::current_device;

/// What `hipModuleGetTexRef` handed out. The program writes to it.
struct Shadow {
    reference: Box<UnsafeCell<TextureReference>>,
    module: Handle,
    name: String,
}

static SHADOWS: Mutex<BTreeMap<usize, Shadow>> = Mutex::new(BTreeMap::new());

/// The twin of a reference that the program declares.
pub(super) fn declared_twin(reference: Option<&TextureReference>) -> Result<Global> {
    fat_binary::variable(reference.map_or(0, address_of), current_device()?)
}

/// The twin of a module's reference.
pub(super) fn module_twin(reference: &TextureReference) -> Result<Global> {
    let shadow = SHADOWS
        .lock()
        .get(&address_of(reference))
        .map(|it| (it.module, it.name.clone()));
    let twin = shadow.and_then(|(handle, name)| module::find(handle).ok()?.global(&name).ok());
    twin.ok_or_else(|| failure!(NOT_FOUND, "the texture reference is of no loaded module"))
}

// Callers pass more arguments than these, which repeat what the code object says.

#[unsafe(no_mangle)]
extern "C" fn __hipRegisterTexture(key: usize, stand_in: usize, _: Text, name: Text) {
    quietly("__hipRegisterTexture", || {
        fat_binary::register_symbol(key, stand_in, name)
    });
}

#[unsafe(no_mangle)]
extern "C" fn __hipRegisterSurface(key: usize, stand_in: usize, _: Text, name: Text) {
    quietly("__hipRegisterSurface", || {
        fat_binary::register_symbol(key, stand_in, name)
    });
}

#[unsafe(no_mangle)]
extern "C" fn hipModuleGetTexRef(result: Out<usize>, handle: Handle, name: Text) -> HipError {
    call("hipModuleGetTexRef", || {
        let (result, name) = (result.required()?, name.get("name")?.to_string_lossy());
        if name.is_empty() {
            return Err(failure!(INVALID_VALUE, "the name is empty"));
        }
        let loaded = module::find(handle)?;
        image_device()?;
        if loaded.global(&name)?.size() != size_of::<TextureReference>() {
            return Err(failure!(NOT_FOUND, "{name:?} is no texture reference"));
        }
        let mut shadows = SHADOWS.lock();
        // Those of unloaded modules go now, with their textures.
        for (address, _) in shadows.extract_if(.., |_, it| module::find(it.module).is_err()) {
            let mut bindings = BINDINGS.lock();
            (bindings.extract_if((address, 0)..(address + 1, 0), |_, _| true))
                .for_each(|(_, it)| release(Some(it)));
        }
        if let Some((&known, _)) = shadows
            .iter()
            .find(|(_, it)| it.module == handle && it.name == name)
        {
            return result.set(known);
        }
        let reference = Box::new(UnsafeCell::new(TextureReference {
            read_mode: mode::READ_NORMALIZED,
            address: [mode::CLAMP; 3],
            format: array_format::F32,
            channels: 1,
            ..TextureReference::default()
        }));
        let shadow = Shadow {
            reference,
            module: handle,
            name: name.into(),
        };
        let address = shadow.reference.get().expose_provenance();
        shadows.insert(address, shadow);
        result.set(address)
    })
}
