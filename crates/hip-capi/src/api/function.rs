//! A kernel's attributes.

use hip_rt::Function;

use super::module::FUNCTIONS;
use crate::abi::{FuncAttributes, HipError, func_attribute, function_attribute};
use crate::call::{Failure, Result, call, failure};
use crate::fat_binary;
use crate::foreign::{Out, int};
use crate::handles::{Handle, Kind};
use crate::process::current_device;

/// The kernel with this stand-in or handle. Programs mix the two, and no address looks like a handle.
pub(super) fn find_function(either: usize) -> Result<Function> {
    let handle = Handle(either as u64);
    Ok(match handle.number(Kind::Function) {
        Some(_) => Function::clone(&*FUNCTIONS.get(handle)?),
        None => fat_binary::function(either, current_device()?)?.clone(),
    })
}

/// ROCm's code, in a few calls, for an address that stands in for no kernel.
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

#[unsafe(no_mangle)]
extern "C" fn hipFuncGetAttributes(all: Out<FuncAttributes>, stand_in: usize) -> HipError {
    call("hipFuncGetAttributes", || {
        let all = all.required()?;
        all.set(attributes(&match find_function(stand_in) {
            Err(failure) if stand_in != 0 => Err(as_unknown_symbol(failure)),
            found => found,
        }?))
    })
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
        _ => return Err(failure!(INVALID_VALUE, "{which} is no function attribute")),
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipFuncGetAttribute(value: Out<i32>, which: i32, function: Handle) -> HipError {
    call("hipFuncGetAttribute", || {
        let value = value.required()?;
        value.set(attribute(&*FUNCTIONS.get(function)?, which)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipFuncSetAttribute(stand_in: usize, which: i32, value: i32) -> HipError {
    use func_attribute::*;
    call("hipFuncSetAttribute", || {
        let function = find_function(stand_in)?;
        match (which, value) {
            (MAX_DYNAMIC_SHARED_MEMORY_SIZE, 0..) => {
                Ok(function.set_max_dynamic_lds(value.cast_unsigned())?)
            }
            // A wish, and LDS shares its memory with no cache that it could take from.
            (PREFERRED_SHARED_MEMORY_CARVEOUT, -1..=100) => Ok(()),
            _ => Err(failure!(
                INVALID_VALUE,
                "attribute {which} cannot be set to {value}"
            )),
        }
    })
}
