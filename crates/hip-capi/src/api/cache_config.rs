//! Wishes about how a compute unit splits its memory between LDS and cache, and about the width of
//! LDS banks. AMD's GPUs can change neither, so a wish is checked and the answer is always the same.

use super::function::find_function;
use crate::abi::{HipError, func_cache, shared_mem_config};
use crate::call::{Result, call, failure};
use crate::foreign::Out;
use crate::process::{Abi, abi, current_device};

pub(super) fn check_cache(wish: i32) -> Result {
    match wish {
        func_cache::PREFER_NONE..=func_cache::PREFER_EQUAL => Ok(()),
        _ => Err(failure!(INVALID_VALUE, "{wish} is no cache configuration")),
    }
}

pub(super) fn check_banks(wish: i32) -> Result {
    match wish {
        shared_mem_config::BANK_SIZE_DEFAULT..=shared_mem_config::BANK_SIZE_EIGHT_BYTE => Ok(()),
        _ => Err(failure!(INVALID_VALUE, "{wish} is no bank size")),
    }
}

#[unsafe(no_mangle)]
extern "C" fn hipFuncSetCacheConfig(function: usize, wish: i32) -> HipError {
    call("hipFuncSetCacheConfig", || {
        find_function(function).and(check_cache(wish))
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipFuncSetSharedMemConfig(function: usize, wish: i32) -> HipError {
    call("hipFuncSetSharedMemConfig", || {
        find_function(function).and(check_banks(wish))
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipDeviceSetCacheConfig(wish: i32) -> HipError {
    call("hipDeviceSetCacheConfig", || {
        current_device()?;
        // ROCm checks it only from HIP 7 on, and AMD's own tests of HIP 6 count on that.
        match abi() > Abi::Hip6 {
            true => check_cache(wish),
            false => Ok(()),
        }
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipDeviceSetSharedMemConfig(wish: i32) -> HipError {
    call("hipDeviceSetSharedMemConfig", || {
        current_device().and(check_banks(wish))
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipDeviceGetCacheConfig(config: Out<i32>) -> HipError {
    call("hipDeviceGetCacheConfig", || {
        config.set(func_cache::PREFER_NONE)
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipDeviceGetSharedMemConfig(config: Out<i32>) -> HipError {
    call("hipDeviceGetSharedMemConfig", || {
        config.set(shared_mem_config::BANK_SIZE_FOUR_BYTE)
    })
}
