//! The largest inputs that are accepted. Past one, the error is [`Error::LimitExceeded`].

use crate::{Error, Result};

/// Bytes in one code object or bundle, as stored.
pub const IMAGE_SIZE: u64 = 16 << 30;
/// Bytes in one compressed bundle, once unpacked.
pub const DECOMPRESSED_SIZE: u64 = 8 << 30;
/// Bytes of device memory for one code object, `.bss` included.
pub const LOADED_SIZE: u64 = 256 << 30;
/// Alignment that a code object or a kernel's arguments may ask for.
pub const ALIGNMENT: u64 = 2 << 20;
/// Entries in one bundle.
pub const BUNDLE_ENTRIES: u64 = 4096;
/// Bytes in a bundle entry's identifier.
pub const ENTRY_ID_LENGTH: u64 = 1024;
/// Sections in one ELF file.
pub const SECTIONS: u64 = 1 << 20;
/// Loadable segments in one code object.
pub const SEGMENTS: u64 = 64;
/// Symbols in one code object.
pub const SYMBOLS: u64 = 1 << 22;
/// Dynamic relocations in one code object.
pub const RELOCATIONS: u64 = 1 << 22;
/// Kernels in one code object.
pub const KERNELS: u64 = 1 << 18;
/// Arguments of one kernel, hidden ones included.
pub const ARGUMENTS: u64 = 1 << 16;
/// Bytes of arguments of one kernel.
pub const KERNARG_SIZE: u64 = 16 << 20;
/// Depth of arrays and maps within one metadata value.
pub const METADATA_NESTING: u64 = 32;

pub(crate) fn check(what: &'static str, value: u64, limit: u64) -> Result<()> {
    if value > limit {
        return Err(Error::LimitExceeded { what, value, limit });
    }
    Ok(())
}
