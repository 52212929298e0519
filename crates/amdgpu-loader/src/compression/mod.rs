//! Compressed code, unpacked as a stream: only the wanted part is kept, and decoding ends with it.

mod header;
mod zlib;
mod zstd;

use std::ops::Range;

use crate::error::{invalid, reserve};
use crate::{Error, Result, elf, limits};
pub(crate) use header::Header;

const STREAM: &str = "compressed stream";

/// Bytes that are taken from a decoder at once.
const STEP: usize = 128 << 10;

/// How a bundle or an archive's entry is compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// zlib (RFC 1950).
    Zlib,
    /// Zstandard (RFC 8878).
    Zstd,
}

/// A compressed stream whose stated size is within the limits.
#[derive(Clone, Copy)]
pub(crate) struct Packed<'a> {
    bytes: &'a [u8],
    /// `None` for zlib.
    frame: Option<zstd::Frame>,
    plain_size: u64,
}

impl<'a> Packed<'a> {
    /// Decodes nothing.
    pub(crate) fn new(method: Compression, mut bytes: &'a [u8], plain_size: u64) -> Result<Self> {
        limits::check("decompressed size", plain_size, limits::DECOMPRESSED_SIZE)?;
        let frame = match method {
            Compression::Zlib => None,
            Compression::Zstd => Some(zstd::Frame::measure(&mut bytes, 0, plain_size)?),
        };
        let stored = frame.map_or(bytes.len() as u64, |frame| frame.end);
        check_expansion(stored, plain_size)?;
        let bytes = bytes.get(..stored as usize);
        Ok(Self {
            bytes: bytes.ok_or(Error::Truncated(STREAM))?,
            frame,
            plain_size,
        })
    }

    pub(crate) fn method(&self) -> Compression {
        self.frame.map_or(Compression::Zlib, |_| Compression::Zstd)
    }

    pub(crate) fn plain_size(&self) -> u64 {
        self.plain_size
    }

    /// A reader of the bytes before `end`.
    pub(crate) fn open(&self, end: u64) -> Result<Unpacker<'a>> {
        if end > self.plain_size {
            return Err(wrong_size(self.plain_size));
        }
        // zlib's checksum comes last, and its window is too small for the rest to cost memory.
        let reads_all = end == self.plain_size || self.frame.is_none();
        let decoder = match self.frame {
            None => Decoder::Zlib(zlib::Decoder::new(self.bytes)),
            // One byte more would show a stream that holds too much.
            Some(frame) => Decoder::Zstd(frame.decoder(self.bytes, end + u64::from(reads_all))?),
        };
        Ok(Unpacker {
            decoder,
            buffer: vec![0; STEP.min(self.plain_size as usize + 1)],
            position: 0,
            plain_size: self.plain_size,
            reads_all,
        })
    }

    /// The bytes in `range`, with no check of what follows them.
    pub(crate) fn peek(&self, range: Range<u64>) -> Result<Vec<u8>> {
        self.open(range.end)?.read(range)
    }

    /// The code object in `range`. If it is large and starts early, junk is refused by its first bytes.
    pub(crate) fn code_object(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let size = range.end - range.start;
        if size > 8 * STEP as u64 && range.start <= size / 8 {
            elf::target_of(&self.peek(range.start..range.start + STEP as u64)?)?;
        }
        let mut unpacker = self.open(range.end)?;
        let code = unpacker.read(range)?;
        unpacker.finish().map(|()| code)
    }
}

enum Decoder<'a> {
    Zlib(zlib::Decoder<'a>),
    Zstd(Box<zstd::Decoder<'a>>),
}

/// Reads parts of a stream, in rising order.
pub(crate) struct Unpacker<'a> {
    decoder: Decoder<'a>,
    buffer: Vec<u8>,
    position: u64,
    plain_size: u64,
    reads_all: bool,
}

impl Unpacker<'_> {
    pub(crate) fn read(&mut self, range: Range<u64>) -> Result<Vec<u8>> {
        if range.start < self.position {
            return Err(invalid!("its compressed entries overlap"));
        }
        self.advance_to(range.start, |_| {})?;
        let mut part = Vec::new();
        reserve(&mut part, range.end - range.start)?;
        self.advance_to(range.end, |bytes| part.extend_from_slice(bytes))?;
        Ok(part)
    }

    /// Checks the end of the stream, unless that would unpack what is not needed.
    pub(crate) fn finish(mut self) -> Result<()> {
        if self.reads_all {
            self.advance_to(self.plain_size, |_| {})?;
            if !self.next(1)?.is_empty() {
                return Err(wrong_size(self.plain_size));
            }
        }
        Ok(())
    }

    fn advance_to(&mut self, end: u64, mut take: impl FnMut(&[u8])) -> Result<()> {
        while self.position < end {
            match self.next(end - self.position)? {
                [] => return Err(wrong_size(self.plain_size)),
                bytes => take(bytes),
            }
        }
        Ok(())
    }

    /// At most so many bytes, and none only at the end.
    fn next(&mut self, most: u64) -> Result<&[u8]> {
        let length = most.min(self.buffer.len() as u64) as usize;
        let buffer = &mut self.buffer[..length];
        let count = match &mut self.decoder {
            Decoder::Zlib(decoder) => decoder.read(buffer),
            Decoder::Zstd(decoder) => decoder.read(buffer),
        }?;
        self.position += count as u64;
        Ok(&buffer[..count])
    }
}

fn wrong_size(stated: u64) -> Error {
    invalid!("its compressed stream does not hold the {stated} bytes that its header states")
}

/// Refuses a small stream that stands for far more than any code compresses to.
fn check_expansion(stored: u64, plain_size: u64) -> Result<()> {
    let most = (stored * limits::EXPANSION).max(limits::FREELY_EXPANDED_SIZE);
    limits::check(
        "decompressed size, for so short a stream,",
        plain_size,
        most,
    )
}

/// Refuses a stream far longer than any encoder makes of `plain_size` bytes: empty blocks could
/// go on without end.
pub(crate) fn check_stream_length(length: u64, plain_size: u64) -> Result<()> {
    if length > plain_size + plain_size / 4 + 1024 {
        return Err(wrong_size(plain_size));
    }
    Ok(())
}
