//! A MessagePack cursor that borrows its strings and bounds what it skips.

use rmp::{Marker, decode};

use crate::error::invalid;
use crate::{Error, Result, limits};

pub(crate) struct Cursor<'a>(pub &'a [u8]);

#[cold]
fn expected(what: &str) -> Error {
    invalid!("its metadata is corrupt: {what} was expected")
}

impl<'a> Cursor<'a> {
    #[inline]
    pub(crate) fn u32(&mut self) -> Result<u32> {
        decode::read_int(&mut self.0).map_err(|_| expected("a 32-bit count"))
    }

    /// Compilers write some flags as booleans and others as numbers.
    pub(crate) fn flag(&mut self) -> Result<bool> {
        match self.peek()? {
            marker @ (Marker::True | Marker::False) => self.take(1).map(|_| marker == Marker::True),
            _ => Ok(self.u32()? != 0),
        }
    }

    pub(crate) fn str(&mut self) -> Result<&'a str> {
        str::from_utf8(self.raw_str()?).map_err(|_| expected("UTF-8 text"))
    }

    pub(crate) fn array_length(&mut self) -> Result<u32> {
        decode::read_array_len(&mut self.0).map_err(|_| expected("an array"))
    }

    /// Gives `field` each key of a map; it must read or skip the value.
    pub(crate) fn map(
        &mut self,
        mut field: impl FnMut(&mut Self, &[u8]) -> Result<()>,
    ) -> Result<()> {
        for _ in 0..self.map_length()? {
            let key = self.raw_str()?;
            field(self, key)?;
        }
        Ok(())
    }

    pub(crate) fn skip(&mut self) -> Result<()> {
        self.skip_at(0)
    }

    fn skip_at(&mut self, depth: u64) -> Result<()> {
        use Marker::*;
        limits::check("metadata nesting", depth, limits::METADATA_NESTING)?;
        let children = match self.peek()? {
            FixArray(_) | Array16 | Array32 => u64::from(self.array_length()?),
            FixMap(_) | Map16 | Map32 => 2 * u64::from(self.map_length()?),
            FixStr(_) | Str8 | Str16 | Str32 => return self.raw_str().map(drop),
            FixPos(_) | FixNeg(_) | Null | True | False => return self.take(1).map(drop),
            U8 | I8 => return self.take(2).map(drop),
            U16 | I16 => return self.take(3).map(drop),
            U32 | I32 | F32 => return self.take(5).map(drop),
            U64 | I64 | F64 => return self.take(9).map(drop),
            Bin8 | Bin16 | Bin32 => {
                let length = decode::read_bin_len(&mut self.0).map_err(|_| expected("data"))?;
                return self.take(length).map(drop);
            }
            _ => {
                let extension = decode::read_ext_meta(&mut self.0);
                let length = extension.map_err(|_| expected("a value"))?.size;
                return self.take(length).map(drop);
            }
        };
        (0..children).try_for_each(|_| self.skip_at(depth + 1))
    }

    fn map_length(&mut self) -> Result<u32> {
        decode::read_map_len(&mut self.0).map_err(|_| expected("a map"))
    }

    /// Most of a note is keys, which have their length in their marker.
    #[inline(always)]
    pub(crate) fn raw_str(&mut self) -> Result<&'a [u8]> {
        if let [marker @ 0xa0..=0xbf, rest @ ..] = self.0
            && let Some((text, rest)) = rest.split_at_checked(usize::from(marker & 0x1f))
        {
            self.0 = rest;
            return Ok(text);
        }
        self.long_str()
    }

    fn long_str(&mut self) -> Result<&'a [u8]> {
        let length = decode::read_str_len(&mut self.0).map_err(|_| expected("a string"))?;
        self.take(length)
    }

    fn peek(&self) -> Result<Marker> {
        let first = self.0.first().ok_or_else(|| expected("a value"))?;
        Ok(Marker::from_u8(*first))
    }

    fn take(&mut self, length: u32) -> Result<&'a [u8]> {
        let taken = self.0.split_off(..length as usize);
        taken.ok_or_else(|| expected("more data"))
    }
}
