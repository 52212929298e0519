//! The `CCOB` header of a compressed offload bundle. One zlib or zstd stream follows it.
//!
//! The header's hash of the content is not checked. That would take a second pass over the code for every
//! target, and plain images have no such check either.

use super::{Compression, Packed, STREAM, zlib, zstd};
use crate::error::invalid;
use crate::source::{Source, end_of};
use crate::{Result, Unsupported, limits};

const HEADER: &str = "compressed bundle header";

pub(crate) struct Header {
    method: Compression,
    /// Bytes in the header and the stream together.
    pub total_size: u64,
    header_size: u64,
    plain_size: u64,
}

impl Header {
    pub(crate) fn read<'a>(source: &mut impl Source<'a>) -> Result<Self> {
        let version: u16 = source.record(4, HEADER)?;
        if !(1..=3).contains(&version) {
            return Err(Unsupported::CompressedBundleVersion(version).into());
        }
        let method = match source.record::<u16>(6, HEADER)? {
            0 => Compression::Zlib,
            1 => Compression::Zstd,
            other => return Err(invalid!("its compression method {other} is unknown")),
        };
        let mut word = |offset| source.record::<u32>(offset, HEADER).map(u64::from);
        let (header_size, total_size, plain_size) = match version {
            1 => (20, None, word(8)?),
            2 => (24, Some(word(8)?), word(12)?),
            _ => (
                32,
                Some(source.record(8, HEADER)?),
                source.record(16, HEADER)?,
            ),
        };
        limits::check("decompressed size", plain_size, limits::DECOMPRESSED_SIZE)?;
        let total_size = match (total_size, method) {
            (Some(size), _) => end_of(0, size)?,
            (None, Compression::Zstd) => zstd::Frame::measure(source, header_size, plain_size)?.end,
            (None, Compression::Zlib) => zlib::end(source, header_size, plain_size)?,
        };
        if total_size <= header_size {
            return Err(invalid!("its compressed size, {total_size}, is too small"));
        }
        Ok(Self {
            method,
            total_size,
            header_size,
            plain_size,
        })
    }

    /// The stream of the bundle whose header this is.
    pub(crate) fn stream<'a>(&self, mut image: &'a [u8]) -> Result<Packed<'a>> {
        let stream = image.bytes(self.header_size, self.total_size - self.header_size, STREAM)?;
        Packed::new(self.method, stream, self.plain_size)
    }
}
