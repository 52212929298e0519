use std::collections::HashMap;
use std::ffi::{OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::ptr::NonNull;

use hip_rt::{Device, Function};
use parking_lot::Mutex;

use crate::abi::HipError;
use crate::call::{Result, call, failure};
use crate::foreign::{Out, Text};
use crate::handles::{Handle, Kind, Object, Table};
use crate::process::current_device;

struct Module {
    module: hip_rt::Module,
    /// The handles that end with it, by name. `None` once it is unloaded.
    functions: Mutex<Option<HashMap<String, Handle>>>,
}

impl Object for Module {
    const KIND: Kind = Kind::Module;
}

impl Object for Function {
    const KIND: Kind = Kind::Function;
}

static MODULES: Table<Module> = Table::new();
pub(super) static FUNCTIONS: Table<Function> = Table::new();

fn load(device: &Device, image: &[u8]) -> Result<Handle> {
    // SAFETY: in HIP the caller answers for the code that it loads.
    let module = unsafe { device.load_module_raw(image) }?;
    let functions = Mutex::new(Some(HashMap::new()));
    MODULES.insert(Module { module, functions })
}

fn load_data(module: Out<Handle>, image: *const c_void) -> Result {
    let (module, device) = (module.required()?, current_device()?);
    let start = NonNull::new(image.cast_mut().cast());
    let start = start.ok_or_else(|| failure!(INVALID_VALUE, "the image is null"))?;
    // SAFETY: the caller gave us a whole image.
    let image = unsafe { hip_rt::raw::image_at(start) }?;
    module.set(load(device, image)?)
}

#[unsafe(no_mangle)]
extern "C" fn hipModuleLoad(module: Out<Handle>, path: Text) -> HipError {
    call("hipModuleLoad", || {
        let (module, device) = (module.required()?, current_device()?);
        let path = OsStr::from_bytes(path.get("file name")?.to_bytes());
        module.set(load(device, &hip_rt::raw::read_image(path.as_ref())?)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipModuleLoadData(module: Out<Handle>, image: *const c_void) -> HipError {
    call("hipModuleLoadData", || load_data(module, image))
}

/// Its further arguments are options for a compiler. Nothing is compiled, so they are not read.
#[unsafe(no_mangle)]
extern "C" fn hipModuleLoadDataEx(module: Out<Handle>, image: *const c_void) -> HipError {
    call("hipModuleLoadDataEx", || load_data(module, image))
}

#[unsafe(no_mangle)]
extern "C" fn hipModuleUnload(module: Handle) -> HipError {
    call("hipModuleUnload", || {
        let functions = MODULES.remove(module)?.functions.lock().take();
        for function in functions.into_iter().flat_map(HashMap::into_values) {
            FUNCTIONS.remove(function)?;
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipModuleGetFunction(function: Out<Handle>, module: Handle, name: Text) -> HipError {
    call("hipModuleGetFunction", || {
        let (function, name) = (function.required()?, name.get("name")?.to_string_lossy());
        let module = MODULES.get(module)?;
        let mut functions = module.functions.lock();
        let functions = functions.as_mut();
        let functions =
            functions.ok_or_else(|| failure!(INVALID_HANDLE, "the module is unloaded"))?;
        if let Some(&known) = functions.get(&*name) {
            return function.set(known);
        }
        let new = FUNCTIONS.insert(module.module.function(&name)?)?;
        functions.insert(name.into_owned(), new);
        function.set(new)
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipModuleGetGlobal(
    address: Out<u64>,
    size: Out<usize>,
    module: Handle,
    name: Text,
) -> HipError {
    call("hipModuleGetGlobal", || {
        let name = name.get("name")?.to_string_lossy();
        let global = MODULES.get(module)?.module.global(&name)?;
        address.set_if_wanted(global.address());
        size.set_if_wanted(global.size());
        Ok(())
    })
}
