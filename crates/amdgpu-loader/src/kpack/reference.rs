//! What a split binary holds in the place of its code.
//!
//! Each translation unit's wrapper, in section `.hipFatBinSegment`, has the magic number "HIPK", a
//! pointer to one MessagePack map in section `.rocm_kpack_ref`, and the unit's index.

use std::io;

use crate::error::invalid;
use crate::msgpack::{Decoder, value_size};
use crate::{Result, elf, limits};

const WRAPPER_SIZE: usize = 24;
const SPLIT_WRAPPER: &[u8] = b"HIPK";

/// Where a split binary's code is to be found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reference {
    /// The binary's name in the archives, such as `lib/librocblas.so.5`.
    pub name: String,
    /// The archives, from the binary's folder. `@GFXARCH@` stands for a target.
    pub search_paths: Vec<String>,
}

impl Reference {
    /// Reads the map at the start of `bytes`.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let (mut name, mut search_paths) = (None, Vec::new());
        let bytes = &bytes[..bytes.len().min(limits::REFERENCE_SIZE as usize)];
        Decoder::new(bytes, "reference to an archive").map(|decoder, key| match key {
            b"kernel_name" => decoder.str().map(|text| name = Some(text.into())),
            b"kpack_search_paths" => (0..decoder.array_length()?)
                .try_for_each(|_| decoder.str().map(|path| search_paths.push(path.into()))),
            _ => decoder.skip(),
        })?;
        let count = search_paths.len() as u64;
        limits::check("number of search paths", count, limits::SEARCH_PATHS)?;
        match name.filter(|_| count > 0) {
            Some(name) => Ok(Self { name, search_paths }),
            None => Err(invalid!(
                "its reference to an archive has no name or no path"
            )),
        }
    }

    /// Reads a map that is known only by its address. `read` is as for
    /// [`image_size`](crate::image_size).
    pub fn read<'a>(mut read: impl FnMut(u64, usize) -> &'a [u8]) -> Result<Self> {
        struct Bytes<F>(F, u64);
        impl<'a, F: FnMut(u64, usize) -> &'a [u8]> io::Read for Bytes<F> {
            fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
                let count = (self.0)(self.1, buffer.len()).read(buffer)?;
                self.1 += count as u64;
                Ok(count)
            }
        }
        let size = value_size(Bytes(&mut read, 0), limits::REFERENCE_SIZE);
        let size = size.ok_or_else(|| invalid!("its reference to an archive is corrupt"))?;
        Self::parse(read(0, size as usize))
    }

    /// The reference of a host program or library, and the indices of its translation units. `None`
    /// if the file is not split.
    pub fn in_binary(host_elf: &[u8]) -> Result<Option<(Self, Vec<u32>)>> {
        let Some(map) = elf::host_section(host_elf, b".rocm_kpack_ref\0")? else {
            return Ok(None);
        };
        let units = match elf::host_section(host_elf, b".hipFatBinSegment\0")? {
            // Without that section, only running the binary would show its wrappers.
            None => vec![0],
            Some(wrappers) => (wrappers.chunks_exact(WRAPPER_SIZE))
                .filter(|wrapper| wrapper.starts_with(SPLIT_WRAPPER))
                .filter_map(|wrapper| Some(u32::from_le_bytes(*wrapper[16..].first_chunk()?)))
                .collect(),
        };
        if units.is_empty() {
            return Ok(None);
        }
        Ok(Some((Self::parse(map)?, units)))
    }
}
