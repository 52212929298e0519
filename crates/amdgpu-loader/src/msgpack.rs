//! MessagePack, in which metadata and archives are written.
//!
//! rmp-serde decodes and skips values. Maps are walked here, and strings are borrowed unchecked until they
//! are kept: a derived struct would check every key as UTF-8, which doubles the cost of a large library.

use std::io::Read;

use rmp::{Marker, decode};
use rmp_serde::Deserializer;
use rmp_serde::decode::{Error as DecodeError, ReadReader};
use serde::de::{Deserialize, DeserializeOwned, IgnoredAny};

use crate::error::invalid;
use crate::limits::METADATA_NESTING;
use crate::{Error, Result};

/// The size of the value at the start of `reader`, if it is whole within `most` bytes. Nothing after it is read.
pub(crate) fn value_size(reader: impl Read, most: u64) -> Option<u64> {
    let mut decoder = Deserializer::new(reader.take(most));
    decoder.set_max_depth(METADATA_NESTING as usize + 1);
    IgnoredAny::deserialize(&mut decoder).ok()?;
    Some(most - decoder.get_ref().limit())
}

/// The unread bytes of one part of an image.
pub(crate) struct Decoder<'a> {
    inner: Deserializer<ReadReader<&'a [u8]>>,
    /// What errors call that part.
    part: &'static str,
}

impl<'a> Decoder<'a> {
    pub(crate) fn new(bytes: &'a [u8], part: &'static str) -> Self {
        let mut inner = Deserializer::new(bytes);
        inner.set_max_depth(METADATA_NESTING as usize + 1);
        Self { inner, part }
    }

    #[cold]
    fn expected(&self, what: &str) -> Error {
        invalid!("its {} is corrupt: {what} was expected", self.part)
    }

    pub(crate) fn rest(&mut self) -> &mut &'a [u8] {
        self.inner.get_mut()
    }

    fn peek(&mut self) -> Option<Marker> {
        self.rest().first().copied().map(Marker::from_u8)
    }

    #[inline]
    fn value<T: DeserializeOwned>(&mut self, what: &str) -> Result<T> {
        T::deserialize(&mut self.inner).map_err(|error| match error {
            DecodeError::DepthLimitExceeded => Error::LimitExceeded {
                what: "metadata nesting",
                value: METADATA_NESTING + 1,
                limit: METADATA_NESTING,
            },
            _ => self.expected(what),
        })
    }

    #[inline]
    pub(crate) fn u32(&mut self) -> Result<u32> {
        self.value("a 32-bit count")
    }

    pub(crate) fn u64(&mut self) -> Result<u64> {
        self.value("a size or an offset")
    }

    /// Compilers write some flags as booleans and others as numbers.
    pub(crate) fn flag(&mut self) -> Result<bool> {
        match self.peek() {
            Some(Marker::True | Marker::False) => self.value("a flag"),
            _ => Ok(self.u32()? != 0),
        }
    }

    pub(crate) fn skip(&mut self) -> Result<()> {
        match self.peek() {
            Some(Marker::FixStr(_)) => self.bytes().map(drop),
            _ => self.value::<IgnoredAny>("a value").map(drop),
        }
    }

    /// A string, not yet checked as UTF-8.
    #[inline(always)]
    pub(crate) fn bytes(&mut self) -> Result<&'a [u8]> {
        let length = decode::read_str_len(self.rest()).map_err(|_| self.expected("a string"))?;
        let bytes = self.rest().split_off(..length as usize);
        bytes.ok_or_else(|| self.expected("more data"))
    }

    pub(crate) fn str(&mut self) -> Result<&'a str> {
        str::from_utf8(self.bytes()?).map_err(|_| self.expected("UTF-8 text"))
    }

    pub(crate) fn array_length(&mut self) -> Result<u32> {
        decode::read_array_len(self.rest()).map_err(|_| self.expected("an array"))
    }

    /// Gives `field` each key of a map; it must read or skip the value.
    pub(crate) fn map(
        &mut self,
        mut field: impl FnMut(&mut Self, &'a [u8]) -> Result<()>,
    ) -> Result<()> {
        for _ in 0..decode::read_map_len(self.rest()).map_err(|_| self.expected("a map"))? {
            let key = self.bytes()?;
            field(self, key)?;
        }
        Ok(())
    }
}
