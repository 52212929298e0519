//! The largest inputs that are accepted. Past one, the error is [`Error::LimitExceeded`].
//!
//! Each is checked against the size that the image states, before anything is allocated for it.

use crate::{Error, Result};

/// Bytes in one code object or bundle, as stored.
pub const IMAGE_SIZE: u64 = 16 << 30;
/// Bytes in one compressed bundle or archive entry, once unpacked.
pub const DECOMPRESSED_SIZE: u64 = 8 << 30;
/// How many times its own size a compressed stream may unpack to. ROCm's libraries reach 24.
pub const EXPANSION: u64 = 512;
/// What a stream of any size may unpack to, since a large array of zeros compresses to nothing.
pub const FREELY_EXPANDED_SIZE: u64 = 256 << 20;
/// Bytes of device memory for one code object, `.bss` included.
pub const LOADED_SIZE: u64 = 256 << 30;
/// Alignment that a code object or a kernel's arguments may ask for.
pub const ALIGNMENT: u64 = 2 << 20;
/// Entries in one bundle.
pub const BUNDLE_ENTRIES: u64 = 4096;
/// Bytes in a bundle entry's identifier.
pub const ENTRY_ID_LENGTH: u64 = 1024;
/// Code objects in one archive.
pub const ARCHIVE_ENTRIES: u64 = 1 << 18;
/// Bytes in an archive's table of contents.
pub const ARCHIVE_TABLE_SIZE: u64 = 32 << 20;
/// Bytes in a split binary's reference to its archives.
pub const REFERENCE_SIZE: u64 = 64 << 10;
/// Paths in that reference.
pub const SEARCH_PATHS: u64 = 256;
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
