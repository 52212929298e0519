//! HIP 7's libraries. As in ROCm, one becomes a module at its first lookup, on the device that is then current,
//! and its kernels are that module's functions. So it is that lookup which reports a bad image.

use std::ffi::{c_char, c_void};
use std::sync::Arc;

use hip_rt::raw::prelude::*;
use hip_rt::{Device, Function};

use super::{
    Code, FUNCTIONS, Options, count_functions, find, function_name, get_function, get_global,
    image_at, path_of, place, publish,
};
use crate::abi::HipError;
use crate::api::function::{attribute, set_attribute};
use crate::entry::export;
use crate::failure::{Failure, Result, failure, invalid_value};
use crate::foreign::{List, Out, Text};
use crate::state::fat_binary;
use crate::state::handles::Handle;
use crate::state::process::{current_device, device};

/// Unlike the module functions, these take a null handle for a bad value.
fn not_null(handle: Handle) -> Result<Handle> {
    match handle {
        Handle::NULL => invalid_value!("the handle is null"),
        _ => Ok(handle),
    }
}

/// The image is copied, since the program may free it.
fn load_data(library: Out<Handle>, image: *const c_void) -> Result {
    let library = library.required()?;
    if image.is_null() {
        return invalid_value!("the image is null");
    }
    // SAFETY: the C caller lends a whole image for the call.
    let image = unsafe { image_at(image) }.map(<[u8]>::to_vec);
    let later = move |device: &Device| place(device, image.as_ref().map_err(Failure::clone)?);
    library.set(publish(Code::Waiting(Arc::new(later)))?)
}

/// What the current device needs of the file is read at once, since the program may remove it.
fn load_file(library: Out<Handle>, path: Text) -> Result {
    let (library, first) = (library.required()?, current_device()?);
    let path = path_of(&path)?.to_owned();
    let image = match first.read_image(&path).map_err(Failure::from) {
        Err(failure) if failure.code == HipError::FILE_NOT_FOUND => return Err(failure),
        read => read,
    };
    let later = move |device: &Device| match device.properties().target == first.properties().target
    {
        true => place(device, image.as_ref().map_err(Failure::clone)?),
        false => place(device, &device.read_image(&path)?),
    };
    library.set(publish(Code::Waiting(Arc::new(later)))?)
}

#[export]
fn hipLibraryLoadData(
    library: Out<Handle>,
    image: *const c_void,
    options: *const i32,
    values: *mut usize,
    count: u32,
    library_options: List<i32>,
    _library_values: usize,
    library_count: u32,
) -> Result {
    // SAFETY: the caller gave us `count` options and their values.
    let options = unsafe { Options::new(count, options, values) };
    let options = options.for_library(library_options, library_count)?;
    options.report_on(|| load_data(library, image))
}

#[export]
fn hipLibraryLoadFromFile(
    library: Out<Handle>,
    path: Text,
    options: *const i32,
    values: *mut usize,
    count: u32,
    library_options: List<i32>,
    _library_values: usize,
    library_count: u32,
) -> Result {
    // SAFETY: the caller gave us `count` options and their values.
    let options = unsafe { Options::new(count, options, values) };
    let options = options.for_library(library_options, library_count)?;
    let result = options.report_on(|| load_file(library, path));
    result.map_err(|f| f.recode(HipError::FILE_NOT_FOUND, HipError::INVALID_VALUE))
}

#[export]
fn hipLibraryGetKernel(kernel: Out<Handle>, library: Handle, name: Text) -> Result {
    (kernel.required()?).set(get_function(not_null(library)?, &name.name()?)?)
}

#[export]
fn hipLibraryGetKernelCount(count: Out<u32>, library: Handle) -> Result {
    count_functions(count, not_null(library)?)
}

#[export]
fn hipLibraryEnumerateKernels(kernels: *mut Handle, room: u32, library: Handle) -> Result {
    if kernels.is_null() {
        return invalid_value!("the array is null");
    }
    let module = find(not_null(library)?)?;
    for (index, name) in module.function_names().take(room as usize).enumerate() {
        // SAFETY: the caller gave us `room` places.
        unsafe { (kernels.add(index)).write_unaligned(get_function(library, name)?) };
    }
    Ok(())
}

#[export]
fn hipKernelGetLibrary(library: Out<Handle>, kernel: Handle) -> Result {
    (library.required()?).set(fat_binary::module_of(not_null(kernel)?)?)
}

#[export]
fn hipKernelGetName(name: Out<*const c_char>, kernel: Handle) -> Result {
    (name.required()?).set(function_name(not_null(kernel)?)?)
}

#[export]
fn hipKernelGetParamInfo(
    kernel: Handle,
    index: usize,
    offset: Out<usize>,
    size: Out<usize>,
) -> Result {
    let (offset, kernel) = (offset.required()?, not_null(kernel)?);
    let module = find(fat_binary::module_of(kernel)?)?;
    let parameters = module.parameters(FUNCTIONS.get(kernel)?.name())?;
    let range = parameters.get(index).ok_or_else(|| {
        let count = parameters.len();
        failure!(INVALID_VALUE, "the kernel has only {count} parameters")
    })?;
    size.set_if_wanted(range.len());
    offset.set(range.start)
}

#[export]
fn hipLibraryGetManaged(
    address: Out<u64>,
    size: Out<usize>,
    library: Handle,
    name: Text,
) -> Result {
    let wanted = name.name()?;
    if !find(library)?.is_managed(&wanted) {
        return Err(failure!(
            NOT_FOUND,
            "the library has no managed variable named {wanted:?}"
        ));
    }
    get_global(address, size, library, name)
}

#[export]
fn hipLibraryGetModule(module: Out<Handle>, library: Handle) -> Result {
    let module = module.required()?;
    find(library).and_then(|_| module.set(library))
}

#[export]
fn hipKernelGetFunction(function: Out<Handle>, kernel: Handle) -> Result {
    FUNCTIONS
        .get(not_null(kernel)?)
        .and_then(|_| function.set(kernel))
}

fn kernel_on(kernel: Handle, ordinal: i32) -> Result<Arc<Function>> {
    match FUNCTIONS.get(kernel)? {
        function if function.device() == device(ordinal)? => Ok(function),
        _ => Err(failure!(
            INVALID_DEVICE,
            "the kernel's library was not loaded on device {ordinal}"
        )),
    }
}

#[export]
fn hipKernelGetAttribute(value: Out<i32>, which: i32, kernel: Handle, ordinal: i32) -> Result {
    (value.required()?).set(attribute(&*kernel_on(kernel, ordinal)?, which)?)
}

#[export]
fn hipKernelSetAttribute(which: i32, value: i32, kernel: Handle, ordinal: i32) -> Result {
    set_attribute(&*kernel_on(not_null(kernel)?, ordinal)?, which, value)
}
