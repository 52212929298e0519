//! One archive.
//!
//! It starts with `KPAK`, a 32-bit version and the 64-bit offset of its table of contents, which is a
//! MessagePack map that ends the file. There, `toc["NAME#UNIT"][target]` has a code object's `ordinal`
//! and `original_size`, and `compression_scheme` says what an ordinal counts:
//!
//! - `none`: the `blobs`, each of which has an `offset` and a `size`.
//! - `zstd-per-kernel`: the frames in the `zstd_size` bytes at `zstd_offset`. Their 32-bit count comes
//!   first, and each one's 32-bit length before it.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use super::MAGIC;
use crate::compression::{Packed, check_stream_length};
use crate::error::{invalid, reserve};
use crate::msgpack::Decoder;
use crate::source::{Source, end_of};
use crate::{Compression, Error, Result, Target, Unsupported, elf, limits};

const HEADER: &str = "archive header";
const TABLE: &str = "table of contents";
const MEMBER: &str = "archive entry";
const HEAD_SIZE: u64 = 64 << 10;

/// One code object in an archive.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    key: Arc<str>,
    target_id: Box<str>,
    ordinal: u32,
    original_size: Option<u64>,
}

impl Member {
    /// The name of the binary that it came from, and the index of its translation unit there.
    pub fn origin(&self) -> (&str, Option<u32>) {
        match self.key.rsplit_once('#') {
            Some((name, unit)) => (name, unit.parse().ok()),
            None => (&self.key, None),
        }
    }

    /// The target as the archive spells it.
    pub fn target_id(&self) -> &str {
        &self.target_id
    }

    /// That target, if it is a known one.
    pub fn target(&self) -> Option<Target> {
        self.target_id.parse().ok()
    }
}

#[derive(Debug, Default)]
struct Table {
    members: Vec<Member>,
    compression: Option<Compression>,
    /// By ordinal. Frames are added as they are found.
    blobs: Vec<Range<u64>>,
    /// What follows the frames that were found.
    frames: Range<u64>,
}

/// An archive whose table of contents was read. Nothing else is, until a member is asked for.
#[derive(Debug)]
pub struct Archive<R> {
    file: Bounded<R>,
    table: Table,
}

impl<R: Read + Seek> Archive<R> {
    /// Reads the header and the table of contents.
    pub fn open(mut reader: R) -> Result<Self> {
        let size = reader.seek(SeekFrom::End(0)).map_err(unreadable)?;
        let mut file = Bounded { reader, size };
        let header = file.read(0..size.min(16), HEADER)?;
        let mut header = &*header;
        if Source::bytes(&mut header, 0, 4, HEADER)? != MAGIC {
            return Err(invalid!("it is no kpack archive"));
        }
        match header.record(4, HEADER)? {
            1 => {}
            other => return Err(Unsupported::ArchiveVersion(other).into()),
        }
        let start = header.record(8, HEADER)?;
        if start >= size {
            return Err(Error::Truncated(TABLE));
        }
        limits::check("table's size", size - start, limits::ARCHIVE_TABLE_SIZE)?;
        let table = Table::parse(&file.read(start..size, TABLE)?)?;
        Ok(Self { file, table })
    }

    /// Its code objects, of all binaries and targets.
    pub fn members(&self) -> &[Member] {
        &self.table.members
    }

    /// How they are stored.
    pub fn compression(&self) -> Option<Compression> {
        self.table.compression
    }

    /// The code object of one of its members.
    pub fn read(&mut self, member: &Member) -> Result<Vec<u8>> {
        let stored = self.locate(member.ordinal as usize)?;
        let length = stored.end - stored.start;
        // What its first bytes show to be junk, or past a limit, is not worth reading.
        let head = stored.start..stored.start + length.min(HEAD_SIZE);
        let head = self.file.read(head, MEMBER)?;
        let Some(method) = self.table.compression else {
            elf::target_of(&head)?;
            return self.file.read(stored, MEMBER);
        };
        let size = member.original_size;
        let size = size.ok_or_else(|| invalid!("a compressed entry does not state its size"))?;
        match Packed::new(method, &head, size) {
            Ok(whole) => return whole.code_object(0..size),
            Err(Error::Truncated(_)) => {}
            Err(refusal) => return Err(refusal),
        }
        check_stream_length(length, size)?;
        Packed::new(method, &self.file.read(stored, MEMBER)?, size)?.code_object(0..size)
    }

    fn locate(&mut self, ordinal: usize) -> Result<Range<u64>> {
        let Table { blobs, frames, .. } = &mut self.table;
        while blobs.len() <= ordinal && !frames.is_empty() {
            let start = frames.start + 4;
            let length = self.file.read(frames.start..start, MEMBER)?;
            let end = start + u64::from((&*length).record::<u32>(0, MEMBER)?);
            if end > frames.end {
                return Err(invalid!("a frame lies outside the compressed data"));
            }
            blobs.push(start..end);
            frames.start = end;
        }
        let found = blobs.get(ordinal).cloned();
        found.ok_or_else(|| invalid!("it refers to entry {ordinal}, which it lacks"))
    }
}

impl Table {
    fn parse(bytes: &[u8]) -> Result<Self> {
        let mut table = Self::default();
        let (mut scheme, mut offset, mut size) = ("none", 0, 0);
        Decoder::new(bytes, TABLE).map(|decoder, key| match key {
            b"compression_scheme" => decoder.str().map(|text| scheme = text),
            b"zstd_offset" => decoder.u64().map(|value| offset = value),
            b"zstd_size" => decoder.u64().map(|value| size = value),
            b"blobs" => (0..decoder.array_length()?).try_for_each(|_| table.add_blob(decoder)),
            b"toc" => decoder.map(|decoder, key| {
                let key = name(key)?.into();
                decoder.map(|decoder, target| table.add_member(decoder, &key, name(target)?))
            }),
            _ => decoder.skip(),
        })?;
        match scheme {
            "none" => {}
            "zstd-per-kernel" => {
                table.compression = Some(Compression::Zstd);
                table.blobs.clear();
                // The count is passed over, since the size gives the end as well.
                table.frames = end_of(offset, 4)?..end_of(offset, size)?;
            }
            other => return Err(invalid!("its compression scheme {other:.40?} is unknown")),
        }
        Ok(table)
    }

    fn add_blob(&mut self, decoder: &mut Decoder) -> Result<()> {
        check_count(self.blobs.len() as u64 + 1)?;
        let (mut offset, mut size) = (0, 0);
        decoder.map(|decoder, key| match key {
            b"offset" => decoder.u64().map(|value| offset = value),
            b"size" => decoder.u64().map(|value| size = value),
            _ => decoder.skip(),
        })?;
        self.blobs.push(offset..end_of(offset, size)?);
        Ok(())
    }

    fn add_member(&mut self, decoder: &mut Decoder, key: &Arc<str>, target: &str) -> Result<()> {
        check_count(self.members.len() as u64 + 1)?;
        let (mut ordinal, mut original_size) = (None, None);
        decoder.map(|decoder, key| match key {
            b"ordinal" => decoder.u32().map(|value| ordinal = Some(value)),
            b"original_size" => decoder.u64().map(|value| original_size = Some(value)),
            _ => decoder.skip(),
        })?;
        let ordinal = ordinal.ok_or_else(|| invalid!("an entry of its table has no ordinal"))?;
        check_count(u64::from(ordinal) + 1)?;
        self.members.push(Member {
            key: key.clone(),
            target_id: target.into(),
            ordinal,
            original_size,
        });
        Ok(())
    }
}

fn check_count(count: u64) -> Result<()> {
    limits::check("number of archive entries", count, limits::ARCHIVE_ENTRIES)
}

fn name(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| invalid!("a name in its table is not UTF-8"))
}

/// The file is read and not mapped, since the process would get `SIGBUS` if another shortened it.
#[derive(Debug)]
struct Bounded<R> {
    reader: R,
    size: u64,
}

impl<R: Read + Seek> Bounded<R> {
    fn read(&mut self, range: Range<u64>, what: &'static str) -> Result<Vec<u8>> {
        if range.end > self.size {
            return Err(Error::Truncated(what));
        }
        let (length, mut bytes) = (range.end - range.start, Vec::new());
        reserve(&mut bytes, length)?;
        let count = (self.reader.seek(SeekFrom::Start(range.start)))
            .and_then(|_| (&mut self.reader).take(length).read_to_end(&mut bytes));
        match count.map_err(unreadable)? as u64 == length {
            true => Ok(bytes),
            false => Err(Error::Truncated(what)),
        }
    }
}

pub(super) fn unreadable(error: io::Error) -> Error {
    invalid!("it cannot be read: {error}")
}
