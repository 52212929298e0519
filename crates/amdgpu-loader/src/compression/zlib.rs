//! zlib streams (RFC 1950).

use miniz_oxide::inflate::stream::{InflateState, inflate};
use miniz_oxide::{DataFormat, MZError, MZFlush, MZStatus};

use super::{STEP, STREAM, check_expansion, check_stream_length, wrong_size};
use crate::error::invalid;
use crate::source::Source;
use crate::{Error, Result};

pub(super) struct Decoder<'a> {
    state: Box<InflateState>,
    pending: &'a [u8],
    is_finished: bool,
}

impl<'a> Decoder<'a> {
    pub(super) fn new(stream: &'a [u8]) -> Self {
        Self {
            state: InflateState::new_boxed(DataFormat::Zlib),
            pending: stream,
            is_finished: false,
        }
    }

    /// Gives no bytes only at the end.
    pub(super) fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        self.step(buffer)?.ok_or(Error::Truncated(STREAM))
    }

    /// `None` if it needs more input.
    fn step(&mut self, buffer: &mut [u8]) -> Result<Option<usize>> {
        while !self.is_finished {
            let step = inflate(&mut self.state, self.pending, buffer, MZFlush::None);
            self.pending = &self.pending[step.bytes_consumed..];
            let is_stalled = step.bytes_consumed == 0 && step.bytes_written == 0;
            match step.status {
                Ok(MZStatus::StreamEnd) => self.is_finished = true,
                Ok(MZStatus::Ok) | Err(MZError::Buf) if !is_stalled => {}
                Ok(MZStatus::Ok) | Err(MZError::Buf) if self.pending.is_empty() => return Ok(None),
                _ => return Err(invalid!("its zlib stream is corrupt")),
            }
            if step.bytes_written > 0 {
                return Ok(Some(step.bytes_written));
            }
        }
        Ok(Some(0))
    }
}

/// Where the stream at `start` ends. It asks for one byte at a time, since only the decoder knows
/// whether there is another.
pub(super) fn end<'a>(source: &mut impl Source<'a>, start: u64, plain_size: u64) -> Result<u64> {
    let (mut decoder, mut buffer) = (Decoder::new(&[]), vec![0; STEP]);
    let (mut fetched, mut produced) = (0, 0);
    loop {
        let count = decoder.step(&mut buffer)?;
        let consumed = fetched - decoder.pending.len() as u64;
        produced += count.unwrap_or(0) as u64;
        check_stream_length(consumed, plain_size)?;
        check_expansion(consumed, produced)?;
        match count {
            _ if produced > plain_size => return Err(wrong_size(plain_size)),
            Some(0) => return Ok(start + consumed),
            Some(_) => {}
            None => {
                decoder.pending = source.fetch(start + fetched, 1);
                if decoder.pending.is_empty() {
                    return Err(Error::Truncated(STREAM));
                }
                fetched += decoder.pending.len() as u64;
            }
        }
    }
}
