//! Checked reads from an image whose length may be unknown.

use plain::Plain;

use crate::{Error, Result, limits};

/// Where an image's bytes come from: a slice, or the caller of `image_size`.
pub(crate) trait Source<'a> {
    /// The bytes asked for: fewer if the image ends first, and more if they are at hand.
    fn fetch(&mut self, offset: u64, length: usize) -> &'a [u8];

    /// Exactly `length` bytes of the part called `what`.
    fn bytes(&mut self, offset: u64, length: u64, what: &'static str) -> Result<&'a [u8]> {
        end_of(offset, length)?;
        if length == 0 {
            return Ok(&[]);
        }
        usize::try_from(length)
            .ok()
            .and_then(|length| self.fetch(offset, length).get(..length))
            .ok_or(Error::Truncated(what))
    }

    /// One number or ELF record, at any alignment. Hosts, like the files, are little-endian.
    fn record<T: Plain + Default>(&mut self, offset: u64, what: &'static str) -> Result<T> {
        self.bytes(offset, size_of::<T>() as u64, what).map(decode)
    }
}

impl<'a> Source<'a> for &'a [u8] {
    fn fetch(&mut self, offset: u64, _length: usize) -> &'a [u8] {
        let rest = usize::try_from(offset).ok().and_then(|at| self.get(at..));
        rest.unwrap_or_default()
    }
}

/// A source that asks a function.
pub(crate) struct Reader<F>(pub F);

impl<'a, F: FnMut(u64, usize) -> &'a [u8]> Source<'a> for Reader<F> {
    fn fetch(&mut self, offset: u64, length: usize) -> &'a [u8] {
        (self.0)(offset, length)
    }
}

/// Where a part of an image ends, if that is within the limit.
pub(crate) fn end_of(offset: u64, length: u64) -> Result<u64> {
    let end = offset.saturating_add(length);
    limits::check("size in bytes", end, limits::IMAGE_SIZE)?;
    Ok(end)
}

/// The whole records in a table.
pub(crate) fn records<T: Plain + Default>(table: &[u8]) -> impl ExactSizeIterator<Item = T> {
    table.chunks_exact(size_of::<T>()).map(decode)
}

fn decode<T: Plain + Default>(bytes: &[u8]) -> T {
    let mut value = T::default();
    // Fails only on too few bytes, and both callers pass exactly enough.
    let _ = value.copy_from_bytes(bytes);
    value
}
