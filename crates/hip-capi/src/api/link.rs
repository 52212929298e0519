//! Linking SPIR-V and LLVM bitcode into a code object for the current device.

use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use hip_rt::ErrorKind;
use hip_rt::raw::Linker;
use hip_rt::raw::prelude::*;
use parking_lot::Mutex;

use crate::abi::jit_option::{COMPILER_OPTION_COUNT, COMPILER_OPTIONS};
use crate::abi::{HipError, jit_input};
use crate::entry::export;
use crate::failure::{Failure, Result, failure, invalid_value};
use crate::foreign::{List, Out, Text, choose};
use crate::log::remedy;
use crate::state::handles::{Handle, Kind, Object, Table};
use crate::state::process::current_device;

/// The inputs, and the code objects made of them, which C has pointers to.
struct Link(Mutex<(Linker, Vec<Vec<u8>>)>);

impl Object for Link {
    const KIND: Kind = Kind::Link;
}

static LINKS: Table<Link> = Table::new();

fn as_bad_value(failure: Failure) -> Failure {
    failure.recode(HipError::INVALID_HANDLE, HipError::INVALID_VALUE)
}

/// ROCm has one code for all that goes wrong in a link.
fn link_failure(error: hip_rt::Error) -> Failure {
    if error.kind() == ErrorKind::NotSupported {
        remedy::NO_CODE.tell(format_args!("{error}"));
        return error.into();
    }
    failure!(INVALID_CONFIGURATION, "{error}")
}

/// As in ROCm, a link takes none of CUDA's options.
fn compiler_options(count: u32, options: List<i32>, values: List<usize>) -> Result<Vec<CString>> {
    let (mut list, mut length) = (0, 0);
    let count = count as usize;
    for (&option, &value) in std::iter::zip(
        options.or_empty(count, "options")?,
        values.or_empty(count, "values")?,
    ) {
        match option {
            COMPILER_OPTIONS => list = value,
            COMPILER_OPTION_COUNT => length = value,
            _ => return invalid_value!("a link takes no hipJitOption {option}; leave it out"),
        }
    }
    // SAFETY: the two options are the C caller's list of strings, and its length.
    let list = unsafe { List::<Text>::of_member(std::ptr::with_exposed_provenance(list)) };
    let texts = list.or_empty(length, "compiler options")?.iter();
    texts
        .map(|text| Ok(text.get("option")?.to_owned()))
        .collect()
}

#[export]
fn hipLinkCreate(count: u32, options: List<i32>, values: List<usize>, link: Out<Handle>) -> Result {
    let (link, options) = (link.required()?, compiler_options(count, options, values)?);
    link.set(LINKS.insert(Link(Mutex::new((Linker::new(options), Vec::new()))))?)
}

fn is_spirv(kind: i32) -> Result<bool> {
    choose(
        kind,
        "type of input that can be linked",
        &[(jit_input::BITCODE, false), (jit_input::SPIRV, true)],
    )
}

fn add(link: Arc<Link>, is_spirv: bool, image: &[u8]) -> Result {
    let linker = &mut link.0.lock().0;
    if is_spirv {
        return linker.add_spirv(image).map_err(link_failure);
    }
    linker.add_bitcode(image);
    Ok(())
}

// An input's name and options follow, which ROCm does not read either.

#[export]
fn hipLinkAddData(link: Handle, kind: i32, image: List<u8>, size: usize) -> Result {
    let image = image.at_least_one(size, "bytes");
    let image = image.map_err(|f| f.recode(HipError::INVALID_VALUE, HipError::INVALID_IMAGE))?;
    let is_spirv = is_spirv(kind)?;
    add(LINKS.get(link)?, is_spirv, image)
}

#[export]
fn hipLinkAddFile(link: Handle, kind: i32, path: Text) -> Result {
    let link = LINKS.get(link).map_err(|f| {
        if link == Handle::NULL {
            f
        } else {
            as_bad_value(f)
        }
    })?;
    let (is_spirv, path) = (
        is_spirv(kind)?,
        Path::new(OsStr::from_bytes(path.get("file name")?.to_bytes())),
    );
    add(
        link,
        is_spirv,
        &current_device()?.read_image(path).map_err(link_failure)?,
    )
}

/// The code object lasts as long as the link.
#[export]
fn hipLinkComplete(link: Handle, image: Out<*const u8>, size: Out<usize>) -> Result {
    let (image, size) = (image.required()?, size.required()?);
    let link = LINKS.get(link).map_err(as_bad_value)?;
    // Compiling takes the dynamic loader's lock, and so must be done under no other.
    let linker = link.0.lock().0.clone();
    let linked = linker.link(&current_device()?.properties().target);
    let results = &mut link.0.lock().1;
    let linked = results.push_mut(linked.map_err(link_failure)?);
    size.write(linked.len());
    image.set(linked.as_ptr())
}

#[export]
fn hipLinkDestroy(link: Handle) -> Result {
    LINKS.remove(link).map(drop).map_err(as_bad_value)
}
