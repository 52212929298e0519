//! Code that a program loads itself.

mod library;
mod options;

use std::collections::HashSet;
use std::ffi::{OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::NonNull;
use std::sync::Arc;

use hip_rt::raw::Import;
use hip_rt::raw::prelude::*;
use hip_rt::{Device, Function};
use parking_lot::Mutex;

use crate::abi::HipError;
use crate::entry::export;
use crate::failure::{Failure, Result, failure, invalid_value};
use crate::foreign::{Out, Text};
use crate::log::{remedy, trace};
use crate::state::fat_binary;
pub(super) use crate::state::fat_binary::{FUNCTIONS, function_name};
use crate::state::handles::{Handle, Kind, Object, Table};
use crate::state::process::current_device;
use options::Options;

/// Does [`place`] with a library's image.
type Loader = Arc<dyn Fn(&Device) -> Result<hip_rt::Module> + Send + Sync>;

#[derive(Clone)]
enum Code {
    /// A library, before its first lookup.
    Waiting(Loader),
    Loaded(hip_rt::Module),
}

struct Module {
    code: Mutex<Code>,
    /// The handles of its kernels, which unloading destroys. `None` once it is unloaded.
    functions: Mutex<Option<HashSet<u64>>>,
}

impl Object for Module {
    const KIND: Kind = Kind::Module;
}

impl Module {
    /// A library is loaded on the device that is current at its first lookup.
    ///
    /// Compiling it, or loading the images that it imports from, can take the dynamic loader's lock, which
    /// constructors hold while they call this. So it is placed under no lock. Of racing threads' copies, the
    /// first is constructed and kept.
    fn loaded(&self) -> Result<hip_rt::Module> {
        let known = self.code.lock().clone();
        let placed = match known {
            Code::Loaded(module) => return Ok(module),
            Code::Waiting(place) => place(current_device()?)?,
        };
        let mut code = self.code.lock();
        if let Code::Loaded(first) = &*code {
            return Ok(first.clone());
        }
        // SAFETY: the module was just placed.
        unsafe { placed.run_constructors_raw() }?;
        *code = Code::Loaded(placed.clone());
        Ok(placed)
    }
}

fn publish(code: Code) -> Result<Handle> {
    let (code, functions) = (Mutex::new(code), Mutex::new(Some(HashSet::new())));
    MODULES.insert(Module { code, functions })
}

static MODULES: Table<Module> = Table::new();

/// Gives a stale module ROCm's code for it, "not found".
fn as_rocm_says<T>(module: Handle, result: Result<T>) -> Result<T> {
    match module {
        Handle::NULL => result,
        _ => result.map_err(|f| f.recode(HipError::INVALID_HANDLE, HipError::NOT_FOUND)),
    }
}

pub(crate) fn find(module: Handle) -> Result<hip_rt::Module> {
    as_rocm_says(module, MODULES.get(module))?.loaded()
}

/// Loads an image, but for its constructors. Variables that it leaves undefined are the program's own of
/// the same name.
fn place(device: &Device, image: &[u8]) -> Result<hip_rt::Module> {
    let import = |import: Import| match import {
        Import::Undefined(name) => fat_binary::variable_named(name, device),
        Import::Managed(_) => None,
    };
    let start = trace::Start::now();
    // SAFETY: HIP requires that the code which a program loads, and its constructors, are sound to run.
    // Both callers run those before they hand the module out.
    let module = unsafe { device.place_module_raw(image, import) }.map_err(Failure::from);
    remedy::note_module_load(module.as_ref().err());
    let module = module?;
    trace::end_load(start, device, image.len());
    Ok(module)
}

fn load(device: &Device, image: &[u8]) -> Result<hip_rt::Module> {
    let module = place(device, image)?;
    // SAFETY: the module was just placed.
    unsafe { module.run_constructors_raw() }?;
    Ok(module)
}

/// # Safety
///
/// `image` is null, or a whole image that stays unchanged during `'a`.
pub(crate) unsafe fn image_at<'a>(image: *const c_void) -> Result<&'a [u8]> {
    let start = NonNull::new(image.cast_mut().cast());
    let start = start.ok_or_else(|| failure!(INVALID_VALUE, "the image is null"))?;
    // SAFETY: a whole image starts there, and stays unchanged during `'a`.
    Ok(unsafe { hip_rt::raw::image_at(start) }?)
}

fn load_data(module: Out<Handle>, image: *const c_void) -> Result {
    let (module, device) = (module.required()?, current_device()?);
    // SAFETY: the C caller lends a whole image for the call.
    let loaded = load(device, unsafe { image_at(image) }?)?;
    module.set(publish(Code::Loaded(loaded))?)
}

fn path_of(text: &Text) -> Result<&Path> {
    match text.get("file name")?.to_bytes() {
        [] => invalid_value!("the file name is empty"),
        path => Ok(OsStr::from_bytes(path).as_ref()),
    }
}

fn get_function(handle: Handle, name: &str) -> Result<Handle> {
    let module = as_rocm_says(handle, MODULES.get(handle))?;
    let function: Function = module.loaded()?.function(name)?;
    let mut functions = module.functions.lock();
    let functions = functions.as_mut();
    let functions = functions.ok_or_else(|| failure!(NOT_FOUND, "the module is unloaded"))?;
    let function = fat_binary::handle_of(&function, handle)?;
    functions.insert(function.0);
    Ok(function)
}

fn get_global(address: Out<u64>, size: Out<usize>, module: Handle, name: Text) -> Result {
    let name = name.name()?;
    if address.is_null() && size.is_null() {
        return invalid_value!("both pointers for results are null");
    }
    let global = find(module)?.global(&name)?;
    address.set_if_wanted(global.address());
    size.set_if_wanted(global.size());
    Ok(())
}

fn count_functions(count: Out<u32>, module: Handle) -> Result {
    (count.required()?).set(find(module)?.function_names().count() as u32)
}

#[export]
fn hipModuleLoad(module: Out<Handle>, path: Text) -> Result {
    let (module, device) = (module.required()?, current_device()?);
    let loaded = load(device, &device.read_image(path_of(&path)?)?)?;
    module.set(publish(Code::Loaded(loaded))?)
}

#[export(also = hipModuleLoadFatBinary)]
fn hipModuleLoadData(module: Out<Handle>, image: *const c_void) -> Result {
    load_data(module, image)
}

#[export]
fn hipModuleLoadDataEx(
    module: Out<Handle>,
    image: *const c_void,
    count: u32,
    options: *const i32,
    values: *mut usize,
) -> Result {
    // SAFETY: the caller gave us `count` options and their values.
    unsafe { Options::new(count, options, values) }.report_on(|| load_data(module, image))
}

#[export(also = hipLibraryUnload)]
fn hipModuleUnload(module: Handle) -> Result {
    let module = as_rocm_says(module, MODULES.remove(module))?;
    let handles = module.functions.lock().take();
    for handle in handles.into_iter().flatten() {
        fat_binary::forget(&*FUNCTIONS.get(Handle(handle))?);
    }
    Ok(())
}

#[export]
fn hipModuleGetFunction(function: Out<Handle>, module: Handle, name: Text) -> Result {
    (function.required()?).set(get_function(module, &name.name()?)?)
}

#[export]
fn hipModuleGetFunctionCount(count: Out<u32>, module: Handle) -> Result {
    count_functions(count, module)
}

#[export(also = hipLibraryGetGlobal)]
fn hipModuleGetGlobal(address: Out<u64>, size: Out<usize>, module: Handle, name: Text) -> Result {
    get_global(address, size, module, name)
}

#[export]
fn hipGetFuncBySymbol(function: Out<Handle>, host_stub: usize) -> Result {
    let (place, device) = (function.required()?, current_device()?);
    let function = fat_binary::function(host_stub, device)?;
    place.set(fat_binary::handle_of(&function, Handle::NULL)?)
}
