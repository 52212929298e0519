//! Clang's offload bundles: one code object for each target, under a directory.

use std::borrow::Cow;
use std::ops::Range;

use crate::compression::{self, Compression, Packed};
use crate::error::invalid;
use crate::format::{Format, identify};
use crate::source::{Source, end_of};
use crate::{Error, Result, Target, elf, limits};

pub(crate) const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";

/// The head of a plain bundle.
pub(crate) struct Directory {
    pub entries: Vec<(String, Range<u64>)>,
    /// Bytes in the whole bundle.
    pub size: u64,
}

impl Directory {
    pub(crate) fn read<'a>(source: &mut impl Source<'a>) -> Result<Self> {
        const WHAT: &str = "bundle directory";
        let mut at = MAGIC.len() as u64;
        let count = source.record(at, WHAT)?;
        limits::check("number of bundle entries", count, limits::BUNDLE_ENTRIES)?;
        at += 8;
        let mut entries = Vec::new();
        for _ in 0..count {
            let offset = source.record(at, WHAT)?;
            let end = end_of(offset, source.record(at + 8, WHAT)?)?;
            let id_length = source.record(at + 16, WHAT)?;
            limits::check("entry name length", id_length, limits::ENTRY_ID_LENGTH)?;
            let id = source.bytes(at + 24, id_length, WHAT)?;
            entries.push((String::from_utf8_lossy(id).into_owned(), offset..end));
            at += 24 + id_length;
        }
        let ends = entries.iter().map(|(_, range)| range.end);
        let size = ends.fold(at, u64::max);
        Ok(Self { entries, size })
    }

    /// Unpacks little more than the directory.
    fn unpack(stream: &Packed) -> Result<Self> {
        const USUAL: u64 = 4 << 10;
        const LONGEST: u64 = 32 + limits::BUNDLE_ENTRIES * (24 + limits::ENTRY_ID_LENGTH);
        let within = |length: u64| {
            let head = stream.peek(0..length.min(stream.plain_size()))?;
            if !head.starts_with(MAGIC) {
                return Err(invalid!("its compressed stream holds no bundle"));
            }
            Self::read(&mut &*head)
        };
        match within(USUAL) {
            Err(Error::Truncated(_)) => within(LONGEST),
            read => read,
        }
    }
}

/// One bundle, of which only the directory has been read.
pub struct Bundle<'a> {
    /// Covers every range in `directory`.
    content: Content<'a>,
    directory: Directory,
    stored_size: usize,
}

enum Content<'a> {
    Plain(&'a [u8]),
    Packed(Packed<'a>),
}

/// One member of a bundle.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Entry<'a> {
    /// Its identifier, such as `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-`.
    pub id: &'a str,
    /// Bytes in its content: a code object, or nothing for the host's entry.
    pub size: u64,
}

impl<'a> Entry<'a> {
    /// The target as the identifier spells it, if the entry is for an AMD GPU.
    pub fn target_id(&self) -> Option<&'a str> {
        let (_kind, triple) = self.id.split_once('-')?;
        let rest = triple.strip_prefix("amdgcn-amd-amdhsa-")?;
        // The triple's environment field is empty, "unknown" or, in old bundles, left out.
        let rest = rest.strip_prefix("unknown").unwrap_or(rest);
        Some(rest.strip_prefix('-').unwrap_or(rest))
    }

    /// The target in the identifier, if the entry is for a known AMD GPU.
    pub fn target(&self) -> Option<Target> {
        self.target_id()?.parse().ok()
    }
}

impl<'a> Bundle<'a> {
    fn read(mut image: &'a [u8]) -> Result<Self> {
        let (content, directory, stored_size) = match identify(&mut image)? {
            Format::Elf => return Err(invalid!("an ELF file stands where a bundle should")),
            Format::Bundle => {
                let directory = Directory::read(&mut image)?;
                let size = directory.size;
                (Content::Plain(image), directory, size)
            }
            Format::CompressedBundle => {
                let header = compression::Header::read(&mut image)?;
                let stream = header.stream(image)?;
                let directory = Directory::unpack(&stream)?;
                (Content::Packed(stream), directory, header.total_size)
            }
        };
        let plain_size = match &content {
            Content::Plain(plain) => plain.len() as u64,
            Content::Packed(stream) => stream.plain_size(),
        };
        if directory.size > plain_size {
            return Err(Error::Truncated("last bundle entry"));
        }
        Ok(Self {
            content,
            directory,
            stored_size: stored_size as usize,
        })
    }

    /// How it is stored.
    pub fn compression(&self) -> Option<Compression> {
        match &self.content {
            Content::Plain(_) => None,
            Content::Packed(stream) => Some(stream.method()),
        }
    }

    /// Its members, the host's included. Listing them reads none of their content.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = Entry<'_>> {
        self.directory.entries.iter().map(|(id, range)| Entry {
            id,
            size: range.end - range.start,
        })
    }

    /// Gives `visit` each entry that is `wanted` and not empty, with its content, in the order in
    /// which they are stored. A compressed bundle is unpacked once, as far as the last of those.
    pub fn read_entries(
        &self,
        mut wanted: impl FnMut(Entry) -> bool,
        mut visit: impl FnMut(Entry, &[u8]),
    ) -> Result<()> {
        let ranges = self
            .directory
            .entries
            .iter()
            .map(|(_, range)| range.clone());
        let all = self.entries().zip(ranges);
        let mut chosen = Vec::from_iter(all.filter(|&(entry, _)| entry.size > 0 && wanted(entry)));
        chosen.sort_by_key(|(_, range)| range.start);
        match (&self.content, chosen.iter().map(|it| it.1.end).max()) {
            (_, None) => Ok(()),
            (Content::Plain(plain), _) => {
                for (entry, range) in chosen {
                    visit(entry, part(plain, &range));
                }
                Ok(())
            }
            (Content::Packed(stream), Some(end)) => {
                let mut unpacker = stream.open(end)?;
                for (entry, range) in chosen {
                    visit(entry, &unpacker.read(range)?);
                }
                unpacker.finish()
            }
        }
    }

    /// The code object that is one entry's content.
    pub(crate) fn code_object(&self, index: usize) -> Result<Cow<'a, [u8]>> {
        let range = &self.directory.entries[index].1;
        match &self.content {
            Content::Plain(plain) => Ok(part(plain, range).into()),
            Content::Packed(stream) => stream.code_object(range.clone()).map(Cow::Owned),
        }
    }

    /// The target in an entry's ELF header, unless that would have to be unpacked.
    pub(crate) fn target_in_code(&self, index: usize) -> Option<Target> {
        let Content::Plain(plain) = self.content else {
            return None;
        };
        elf::target_of(part(plain, &self.directory.entries[index].1)).ok()
    }
}

fn part<'a>(plain: &'a [u8], range: &Range<u64>) -> &'a [u8] {
    &plain[range.start as usize..range.end as usize]
}

/// The bundles of a file or `.hip_fatbin` section, each read only when it is reached.
///
/// Zeros may lie between them. The walk ends after its first error.
pub fn bundles(section: &[u8]) -> impl Iterator<Item = Result<Bundle<'_>>> {
    let mut rest = section;
    std::iter::from_fn(move || {
        let start = rest.iter().position(|&byte| byte != 0)?;
        let bundle = Bundle::read(&rest[start..]);
        rest = match &bundle {
            Ok(bundle) => &rest[start + bundle.stored_size..],
            Err(_) => &[],
        };
        Some(bundle)
    })
}

impl std::fmt::Debug for Bundle<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Bundle")
            .field("compression", &self.compression())
            .field("stored_size", &self.stored_size)
            .finish_non_exhaustive()
    }
}
