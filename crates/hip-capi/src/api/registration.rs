//! What the compiler's start-up code calls.

use std::ptr::NonNull;

use crate::abi::FatBinaryWrapper;
use crate::call::{failure, quietly};
use crate::fat_binary;
use crate::foreign::Text;

#[unsafe(no_mangle)]
extern "C" fn __hipRegisterFatBinary(wrapper: Option<&FatBinaryWrapper>) -> usize {
    let mut key = 0;
    quietly("__hipRegisterFatBinary", || {
        let known = (FatBinaryWrapper::MAGIC, FatBinaryWrapper::VERSION);
        let image = wrapper
            .filter(|wrapper| (wrapper.magic, wrapper.version) == known)
            .and_then(|wrapper| NonNull::new(wrapper.binary.cast_mut()))
            .ok_or_else(|| failure!(INVALID_IMAGE, "this is no HIP fat binary of version 1"))?;
        key = fat_binary::register(image.cast());
        Ok(())
    });
    key
}

#[unsafe(no_mangle)]
extern "C" fn __hipUnregisterFatBinary(key: usize) {
    quietly("__hipUnregisterFatBinary", || {
        fat_binary::unregister(key);
        Ok(())
    });
}

// Callers pass more arguments than these, which repeat what the code object says.

#[unsafe(no_mangle)]
extern "C" fn __hipRegisterFunction(key: usize, stand_in: usize, _: Text, name: Text) {
    quietly("__hipRegisterFunction", || {
        fat_binary::register_symbol(key, stand_in, name)
    });
}

#[unsafe(no_mangle)]
extern "C" fn __hipRegisterVar(key: usize, stand_in: usize, _: Text, name: Text) {
    quietly("__hipRegisterVar", || {
        fat_binary::register_symbol(key, stand_in, name)
    });
}
