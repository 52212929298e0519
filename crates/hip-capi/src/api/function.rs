//! A kernel's attributes.

use hip_rt::Function;

use super::cluster;
use super::module::FUNCTIONS;
use crate::abi::{FuncAttributes, HipError, function_attribute};
use crate::entry::export;
use crate::failure::{Failure, Result, invalid_value};
use crate::foreign::{Out, int};
use crate::state::fat_binary;
use crate::state::handles::{Handle, Kind};
use crate::state::process::current_device;
use crate::state::release::release;

/// The kernel with this host stub or handle. Programs mix the two, and no address looks like a handle.
pub(super) fn find_function(either: usize) -> Result<Function> {
    let handle = Handle(either as u64);
    Ok(match handle.number(Kind::Function) {
        Some(_) => Function::clone(&*FUNCTIONS.get(handle)?),
        None => fat_binary::function(either, current_device()?)?,
    })
}

/// ROCm's code, in a few calls, for an address that is no kernel's host stub.
pub(super) fn as_unknown_symbol(failure: Failure) -> Failure {
    failure.recode(HipError::INVALID_DEVICE_FUNCTION, HipError::INVALID_SYMBOL)
}

fn attributes(function: &Function) -> FuncAttributes {
    let kernel = function.attributes();
    let [major, minor, _] = function.device().properties().version;
    FuncAttributes {
        binary_version: int(major * 10 + minor),
        ptx_version: int(major * 10 + minor),
        local_size_bytes: kernel.private_size as usize,
        max_dynamic_shared_size_bytes: int(kernel.max_dynamic_lds),
        max_threads_per_block: int(kernel.max_block_size),
        num_regs: int(kernel.registers),
        shared_size_bytes: kernel.static_lds as usize,
        ..FuncAttributes::default()
    }
}

#[export]
fn hipFuncGetAttributes(all: Out<FuncAttributes>, host_stub: usize) -> Result {
    let all = all.required()?;
    all.set(attributes(&match find_function(host_stub) {
        Err(failure) if host_stub != 0 => Err(as_unknown_symbol(failure)),
        found => found,
    }?))
}

pub(super) fn attribute(function: &Function, which: i32) -> Result<i32> {
    use function_attribute::*;
    let all = attributes(function);
    Ok(match which {
        MAX_THREADS_PER_BLOCK => all.max_threads_per_block,
        SHARED_SIZE_BYTES => int(all.shared_size_bytes),
        CONST_SIZE_BYTES => int(all.const_size_bytes),
        LOCAL_SIZE_BYTES => int(all.local_size_bytes),
        NUM_REGS => all.num_regs,
        PTX_VERSION => all.ptx_version,
        BINARY_VERSION => all.binary_version,
        CACHE_MODE_CA => all.cache_mode_ca,
        MAX_DYNAMIC_SHARED_SIZE_BYTES => all.max_dynamic_shared_size_bytes,
        PREFERRED_SHARED_MEMORY_CARVEOUT => all.preferred_shmem_carveout,
        _ => return invalid_value!("{which} is no function attribute"),
    })
}

#[export]
fn hipFuncGetAttribute(value: Out<i32>, which: i32, function: Handle) -> Result {
    let value = value.required()?;
    value.set(attribute(&*FUNCTIONS.get(function)?, which)?)
}

pub(super) fn set_attribute(function: &Function, which: i32, value: i32) -> Result {
    use function_attribute::*;
    match (which, value) {
        (MAX_DYNAMIC_SHARED_SIZE_BYTES, 0..) => {
            Ok(function.set_max_dynamic_lds(value.cast_unsigned())?)
        }
        // A hint with no effect, since LDS and the cache do not share their memory.
        (PREFERRED_SHARED_MEMORY_CARVEOUT, -1..=100) => Ok(()),
        (CLUSTER_MUST_BE_SET..=CLUSTER_POLICY, _) if release().has_later_attributes => {
            cluster::check_attribute(which, value)
        }
        // ROCm lets the end marker of its enumeration pass, and programs that loop over them all count on that.
        _ if release().has_later_attributes && which == CLUSTER_POLICY + 1 => Ok(()),
        _ => invalid_value!("attribute {which} cannot be set to {value}"),
    }
}

#[export]
fn hipFuncSetAttribute(host_stub: usize, which: i32, value: i32) -> Result {
    set_attribute(&find_function(host_stub)?, which, value)
}
