//! Zstandard frames (RFC 8878).
//!
//! The decoder holds a window of output back until its frame ends, and clang's window is the whole
//! bundle, up to 128 MiB. So it is shown a shorter frame: a header of ours, the real blocks as far as
//! they are wanted, and an empty last block.

use std::io::Read;

use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

use super::{STREAM, check_stream_length, wrong_size};
use crate::error::{invalid, reserve};
use crate::source::Source;
use crate::{Error, Result};

const MAGIC: u32 = 0xfd2f_b528;
const MAX_BLOCK_SIZE: u32 = 128 << 10;
/// The frame's window is its size, which follows in eight bytes. It has no checksum.
const SINGLE_SEGMENT: u8 = 0xe0;
const EMPTY_LAST_BLOCK: &[u8] = &[1, 0, 0];

#[derive(Clone, Copy)]
pub(super) struct Frame {
    first_block: u64,
    pub end: u64,
    /// How far back a block may refer.
    window: u64,
}

impl Frame {
    /// Measures the frame at `start` from its block headers, without decoding it. Those and the
    /// frame's own header also show most false sizes, before any memory is spent.
    pub(super) fn measure<'a>(
        source: &mut impl Source<'a>,
        start: u64,
        plain_size: u64,
    ) -> Result<Self> {
        if source.record::<u32>(start, STREAM)? != MAGIC {
            return Err(invalid!("its zstd stream lacks the magic number"));
        }
        let mut at = start + 4;
        let mut field = |length: u64| -> Result<u64> {
            let bytes = source.bytes(at, length, STREAM)?.iter().rev();
            at += length;
            Ok(bytes.fold(0, |value, &byte| value << 8 | u64::from(byte)))
        };
        let descriptor = field(1)? as usize;
        let is_single_segment = descriptor & 0x20 != 0;
        let window = match is_single_segment {
            true => plain_size,
            false => field(1).map(|code| (8 + code % 8) << (7 + code / 8))?,
        };
        if field([0, 1, 2, 4][descriptor & 3])? != 0 {
            return Err(invalid!("its zstd stream needs a dictionary"));
        }
        let size_bytes = [u64::from(is_single_segment), 2, 4, 8][descriptor >> 6];
        let bias = if size_bytes == 2 { 256 } else { 0 };
        if size_bytes > 0 && field(size_bytes)? + bias != plain_size {
            return Err(wrong_size(plain_size));
        }
        let checksum_bytes = if descriptor & 4 != 0 { 4 } else { 0 };
        Ok(Self {
            first_block: at,
            end: end_of_blocks(source, at, plain_size)? + checksum_bytes,
            window,
        })
    }

    /// A decoder of at least the first `wanted` bytes. `stream` is what was measured.
    pub(super) fn decoder(self, stream: &[u8], wanted: u64) -> Result<Box<Decoder<'_>>> {
        let window = self.window.min(wanted.max(MAX_BLOCK_SIZE.into()));
        // The decoder would panic where this fails.
        reserve(&mut Vec::new(), window.next_power_of_two())?;
        let header = [
            &MAGIC.to_le_bytes()[..],
            &[SINGLE_SEGMENT],
            &window.to_le_bytes(),
        ]
        .concat();
        let mut inner = FrameDecoder::new();
        inner.set_max_window_size(window);
        inner.init(&*header).map_err(corrupt)?;
        // A decoder that is used again takes its window at once, and not by doubling and copying.
        inner.reset(&*header).map_err(corrupt)?;
        Ok(Box::new(Decoder {
            inner,
            blocks: &stream[self.first_block as usize..],
            window,
            wanted,
        }))
    }
}

fn end_of_blocks<'a>(source: &mut impl Source<'a>, start: u64, plain_size: u64) -> Result<u64> {
    let (mut at, mut least, mut most) = (start, 0, 0);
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
            return Ok(at);
        }
    }
}

pub(super) struct Decoder<'a> {
    inner: FrameDecoder,
    blocks: &'a [u8],
    window: u64,
    /// Bytes that are still to be read.
    wanted: u64,
}

impl Decoder<'_> {
    /// Gives no bytes only at the end.
    pub(super) fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        use BlockDecodingStrategy::{UptoBlocks, UptoBytes};
        while self.inner.can_collect() == 0 && !self.inner.is_finished() {
            // After the first step, the decoder holds a whole window or all that is wanted.
            let outcome = if self.inner.blocks_decoded() == 0 {
                let first = UptoBytes(self.window.min(self.wanted) as usize);
                self.inner.decode_blocks(&mut self.blocks, first)
            } else if self.wanted <= self.window {
                self.inner.decode_blocks(EMPTY_LAST_BLOCK, UptoBlocks(1))
            } else {
                self.inner.decode_blocks(&mut self.blocks, UptoBlocks(1))
            };
            outcome.map_err(corrupt)?;
        }
        let count = self.inner.read(buffer).map_err(corrupt)?;
        self.wanted = self.wanted.saturating_sub(count as u64);
        Ok(count)
    }
}

fn corrupt(error: impl std::fmt::Display) -> Error {
    invalid!("its zstd stream is corrupt: {error}")
}
