//! Compressed offload bundles: a `CCOB` header, then one zlib or zstd stream.

use miniz_oxide::inflate::stream::{InflateState, inflate};
use miniz_oxide::{DataFormat, MZError, MZFlush, MZStatus};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

use crate::error::{invalid, reserve};
use crate::source::{Source, end_of};
use crate::{Error, Result, Unsupported, limits};

const HEADER: &str = "compressed bundle header";
const STREAM: &str = "compressed stream";

/// Output is made in steps, so memory follows what a stream holds and not what it claims.
const STEP: usize = 128 << 10;

/// How a bundle is compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// zlib (RFC 1950).
    Zlib,
    /// Zstandard (RFC 8878).
    Zstd,
}

pub(crate) struct Header {
    pub method: Compression,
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
            (None, Compression::Zstd) => zstd_end(source, header_size, plain_size)?,
            // Asks for one byte at a time, since only the decoder knows whether there is another.
            (None, Compression::Zlib) => inflate_zlib(
                |at| source.fetch(header_size + at, 1),
                plain_size,
                |_| Ok(()),
            )
            .map(|length| header_size + length)?,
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

    /// Unpacks the bundle whose header this is.
    pub(crate) fn decompress(&self, mut image: &[u8]) -> Result<Vec<u8>> {
        let stream = image.bytes(self.header_size, self.total_size - self.header_size, STREAM)?;
        let mut plain = Vec::new();
        match self.method {
            Compression::Zstd => {
                zstd_end(&mut { stream }, 0, self.plain_size)?;
                decode_zstd(stream, self.plain_size, &mut plain)?;
            }
            Compression::Zlib => {
                let rest = |at| &stream[at as usize..];
                inflate_zlib(rest, self.plain_size, |bytes| {
                    reserve(&mut plain, bytes.len() as u64)?;
                    plain.extend_from_slice(bytes);
                    Ok(())
                })?;
            }
        }
        if plain.len() as u64 != self.plain_size {
            return Err(wrong_size(self.plain_size));
        }
        Ok(plain)
    }
}

fn wrong_size(stated: u64) -> Error {
    invalid!("its compressed stream does not hold the {stated} bytes that its header states")
}

/// Refuses a stream far longer than any encoder makes of `plain_size` bytes: empty blocks could
/// go on without end.
fn check_stream_length(length: u64, plain_size: u64) -> Result<()> {
    if length > plain_size + plain_size / 4 + 1024 {
        return Err(wrong_size(plain_size));
    }
    Ok(())
}

/// Decodes the stream that `input` gives by offset, and returns its length.
fn inflate_zlib<'a>(
    mut input: impl FnMut(u64) -> &'a [u8],
    plain_size: u64,
    mut output: impl FnMut(&[u8]) -> Result<()>,
) -> Result<u64> {
    let mut state = InflateState::new_boxed(DataFormat::Zlib);
    let mut buffer = vec![0; STEP];
    let (mut consumed, mut produced) = (0, 0);
    let mut pending: &[u8] = &[];
    loop {
        let step = inflate(&mut state, pending, &mut buffer, MZFlush::None);
        pending = &pending[step.bytes_consumed..];
        consumed += step.bytes_consumed as u64;
        produced += step.bytes_written as u64;
        check_stream_length(consumed, plain_size)?;
        if produced > plain_size {
            return Err(wrong_size(plain_size));
        }
        output(&buffer[..step.bytes_written])?;
        let stalled = step.bytes_consumed == 0 && step.bytes_written == 0;
        match step.status {
            Ok(MZStatus::StreamEnd) => return Ok(consumed),
            Ok(MZStatus::Ok) | Err(MZError::Buf) if !stalled => {}
            Ok(MZStatus::Ok) | Err(MZError::Buf) if pending.is_empty() => {
                pending = input(consumed);
                if pending.is_empty() {
                    return Err(Error::Truncated(STREAM));
                }
            }
            _ => return Err(invalid!("its zlib stream is corrupt")),
        }
    }
}

fn decode_zstd(mut stream: &[u8], plain_size: u64, plain: &mut Vec<u8>) -> Result<()> {
    let corrupt = |error: &dyn std::fmt::Display| invalid!("its zstd stream is corrupt: {error}");
    let mut decoder = FrameDecoder::new();
    // Large bundles are written with a window as large as themselves.
    decoder.set_max_window_size(decoder.max_window_size().max(2 * plain_size));
    decoder.init(&mut stream).map_err(|error| corrupt(&error))?;
    // The decoder holds a window of output back, so steps are counted rather than bytes.
    for _ in 0..=plain_size / STEP as u64 {
        let finished = decoder
            .decode_blocks(&mut stream, BlockDecodingStrategy::UptoBytes(STEP))
            .map_err(|error| corrupt(&error))?;
        reserve(plain, decoder.can_collect() as u64)?;
        decoder
            .collect_to_writer(&mut *plain)
            .map_err(|error| corrupt(&error))?;
        if finished {
            return Ok(());
        }
    }
    Err(wrong_size(plain_size))
}

/// Where the zstd frame at `start` ends, found from its block headers without decoding it.
/// Those and the frame's own header also show most false sizes, before any memory is spent.
fn zstd_end<'a>(source: &mut impl Source<'a>, start: u64, plain_size: u64) -> Result<u64> {
    const MAGIC: u32 = 0xfd2f_b528;
    const MAX_BLOCK_SIZE: u32 = 128 << 10;
    if source.record::<u32>(start, STREAM)? != MAGIC {
        return Err(invalid!("its zstd stream lacks the magic number"));
    }
    let descriptor = usize::from(source.record::<u8>(start + 4, STREAM)?);
    let single_segment = descriptor & 0x20 != 0;
    let window_bytes = u64::from(!single_segment);
    let dictionary_bytes = [0, 1, 2, 4][descriptor & 3];
    let content_size_bytes = [u64::from(single_segment), 2, 4, 8][descriptor >> 6];
    let checksum_bytes = if descriptor & 4 != 0 { 4 } else { 0 };

    let mut at = start + 5 + window_bytes + dictionary_bytes;
    let field = source.bytes(at, content_size_bytes, STREAM)?;
    let content_size = (field.iter().rev()).fold(0, |size, &byte| size << 8 | u64::from(byte));
    let bias = if field.len() == 2 { 256 } else { 0 };
    if !field.is_empty() && content_size + bias != plain_size {
        return Err(wrong_size(plain_size));
    }
    at += content_size_bytes;
    let (mut least, mut most) = (0, 0);
    loop {
        let bytes = source.bytes(at, 3, STREAM)?;
        let header = u32::from_le_bytes([bytes[0], bytes[1], bytes[2], 0]);
        let (last, kind, size) = (header & 1 != 0, header >> 1 & 3, header >> 3);
        if kind == 3 || size > MAX_BLOCK_SIZE || (size == 0 && !last) {
            return Err(invalid!("its zstd stream has a corrupt block header"));
        }
        let is_repeated_byte = kind == 1;
        at += 3 + if is_repeated_byte { 1 } else { u64::from(size) };
        check_stream_length(at - start, plain_size)?;
        let is_compressed = kind == 2;
        least += u64::from(if is_compressed { 0 } else { size });
        most += u64::from(if is_compressed { MAX_BLOCK_SIZE } else { size });
        if least > plain_size || (last && most < plain_size) {
            return Err(wrong_size(plain_size));
        }
        if last {
            return Ok(at + checksum_bytes);
        }
    }
}
