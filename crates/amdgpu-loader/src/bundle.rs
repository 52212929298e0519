//! Clang's offload bundles: one code object for each target, under a directory.

use std::borrow::Cow;
use std::ops::Range;

use crate::compression::{self, Compression};
use crate::error::invalid;
use crate::format::{Format, identify};
use crate::source::{Source, end_of};
use crate::{Result, Target, limits};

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
}

/// One bundle, unpacked if it was compressed.
pub struct Bundle<'a> {
    /// Covers every range in `directory`.
    plain: Cow<'a, [u8]>,
    directory: Directory,
    compression: Option<Compression>,
    stored_size: usize,
}

/// One member of a bundle.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Entry<'a> {
    /// Its identifier, such as `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-`.
    pub id: &'a str,
    /// Its content: a code object, or nothing for the host's entry.
    pub bytes: &'a [u8],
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
        let (plain, compressed) = match identify(&mut image)? {
            Format::Elf => return Err(invalid!("an ELF file stands where a bundle should")),
            Format::Bundle => (Cow::Borrowed(image), None),
            Format::CompressedBundle => {
                let header = compression::Header::read(&mut image)?;
                let plain = header.decompress(image)?;
                if !plain.starts_with(MAGIC) {
                    return Err(invalid!("its compressed stream holds no bundle"));
                }
                (Cow::Owned(plain), Some(header))
            }
        };
        let directory = Directory::read(&mut &*plain)?;
        (&*plain).bytes(0, directory.size, "last bundle entry")?;
        let stored_size = compressed.as_ref().map_or(directory.size, |c| c.total_size);
        Ok(Self {
            plain,
            directory,
            compression: compressed.map(|header| header.method),
            stored_size: stored_size as usize,
        })
    }

    /// How it was stored.
    pub fn compression(&self) -> Option<Compression> {
        self.compression
    }

    /// Its members, the host's included. Listing them reads none of their content.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = Entry<'_>> {
        self.directory.entries.iter().map(|(id, range)| Entry {
            id,
            bytes: &self.plain[range.start as usize..range.end as usize],
        })
    }

    /// Keeps one entry's content and frees the rest.
    pub(crate) fn into_entry(self, index: usize) -> Cow<'a, [u8]> {
        let range = &self.directory.entries[index].1;
        let range = range.start as usize..range.end as usize;
        match self.plain {
            Cow::Borrowed(plain) => Cow::Borrowed(&plain[range]),
            Cow::Owned(mut plain) => {
                plain.truncate(range.end);
                plain.drain(..range.start);
                plain.shrink_to_fit();
                Cow::Owned(plain)
            }
        }
    }
}

/// The bundles of a file or `.hip_fatbin` section, each unpacked only when it is reached.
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
            .field("compression", &self.compression)
            .field("stored_size", &self.stored_size)
            .finish_non_exhaustive()
    }
}

impl std::fmt::Debug for Entry<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Entry")
            .field("id", &self.id)
            .finish_non_exhaustive()
    }
}
