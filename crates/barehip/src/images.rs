//! Files that users name, and the GPU code in them.

use std::borrow::Cow;
use std::io::Cursor;
use std::path::Path;
use std::{fs, io};

use amdgpu_loader::kpack::{self, Archive, Member, Reference, Search};
use amdgpu_loader::limits::IMAGE_SIZE;
use amdgpu_loader::{Error, Unsupported, fat_binary_section};
use anyhow::{Context, Result, ensure};
use hip_rt::Device;
use hip_rt::raw::Choice;
use hip_rt::raw::prelude::*;
use memmap2::{Mmap, UncheckedAdvice};

/// Applies `read` to a regular file. A pipe or a device might never end.
fn read_with<T>(path: &Path, read: impl FnOnce(&Path) -> io::Result<T>) -> Result<T> {
    let contents = path.metadata().and_then(|facts| match facts.is_file() {
        true => read(path),
        false => Err(io::Error::other("it is not a regular file")),
    });
    contents.with_context(|| format!("cannot read {path:?}"))
}

pub(crate) fn read_file(path: &Path) -> Result<Vec<u8>> {
    read_with(path, |path| fs::read(path))
}

/// Maps a file, so that only the parts of a large library that are used get read.
pub(crate) fn map(path: &Path) -> io::Result<Mmap> {
    // SAFETY: the file must not change while it is mapped. barehip replaces files only by renaming,
    // and relies on other programs to leave this one alone, as the dynamic loader does.
    unsafe { Mmap::map(&fs::File::open(path)?) }
}

/// Maps a file with GPU code.
pub(crate) fn read_image(path: &Path) -> Result<Mmap> {
    let (size, limit) = (path.metadata().map_or(0, |facts| facts.len()), IMAGE_SIZE);
    ensure!(
        size <= limit,
        "{path:?} has {size} bytes, and the most that a GPU code image may have is {limit}"
    );
    read_with(path, map)
}

/// Lets go of the pages that were read. They are read again if they are needed.
pub(crate) fn release_pages(file: &Mmap) {
    // SAFETY: the mapping is of a file and is never written, so its bytes stay what they were.
    let _ = unsafe { file.unchecked_advise(UncheckedAdvice::DontNeed) };
}

fn size_of_first(bytes: &[u8]) -> Result<usize, Error> {
    amdgpu_loader::image_size(|offset, _| bytes.get(offset as usize..).unwrap_or_default())
}

/// Where a file has its GPU code.
pub(crate) enum GpuCode<'a> {
    /// It is one code object.
    Object(&'a [u8]),
    /// It is or holds bundles, one for each source file. A program with no GPU code has none.
    Bundles(&'a [u8]),
    /// It is a program or library whose code was moved into archives.
    Split { archives: Search, units: Vec<u32> },
    /// It is one such archive.
    Archive(Archive<Cursor<&'a [u8]>>),
}

/// For each source file, its code or why there is none.
type Selected<'s, 'a> = Box<dyn Iterator<Item = hip_rt::Result<Choice<Cow<'a, [u8]>>>> + 's>;

impl<'a> GpuCode<'a> {
    /// `file` is the content of `path`.
    pub(crate) fn of(file: &'a [u8], path: &Path) -> Result<Self, Error> {
        if file.starts_with(kpack::MAGIC) {
            return Archive::open(Cursor::new(file)).map(Self::Archive);
        }
        if !file.starts_with(b"\x7fELF") {
            return Ok(Self::Bundles(file));
        }
        match size_of_first(file) {
            Err(Error::Unsupported(Unsupported::HostElf)) => {}
            measured => return measured.map(|_| Self::Object(file)),
        }
        Ok(match Reference::in_binary(file)? {
            Some((reference, units)) => {
                let binary = path.canonicalize().ok();
                let archives = hip_rt::raw::archives_of(reference, binary.as_deref());
                Self::Split { archives, units }
            }
            None => Self::Bundles(fat_binary_section(file)?.unwrap_or_default()),
        })
    }

    /// What the runtime would load on `device`, one source file at a time. Nothing is compiled.
    pub(crate) fn select<'s>(&'s mut self, device: &'s Device) -> Result<Selected<'s, 'a>> {
        Ok(match self {
            Self::Object(code) => Box::new([device.select(code)].into_iter()),
            Self::Bundles(section) => {
                Box::new(in_section(section)?.into_iter().map(|it| device.select(it)))
            }
            Self::Split { archives, units } => Box::new(
                (units.iter())
                    .map(|&unit| Ok(Choice::Code(device.select_split(archives, unit)?.into()))),
            ),
            Self::Archive(archive) => {
                let target = device.properties().target.parse()?;
                let suits = |it: &&Member| it.target().is_some_and(|it| it.runs_on(&target));
                let members = Vec::from_iter(archive.members().iter().filter(suits).cloned());
                ensure!(
                    !members.is_empty(),
                    "it has no code for {target}; name the archive for {}",
                    target.processor()
                );
                Box::new(
                    (members.into_iter()).map(|it| Ok(Choice::Code(archive.read(&it)?.into()))),
                )
            }
        })
    }
}

/// Bundles that are joined, with zeros between them.
fn in_section(mut rest: &[u8]) -> Result<Vec<&[u8]>> {
    let mut images = Vec::new();
    while let Some(start) = rest.iter().position(|&byte| byte != 0) {
        let padded = &rest[start..];
        let size = size_of_first(padded)?;
        // One that is cut short is refused when it is read.
        let (image, after) = padded.split_at(size.clamp(1, padded.len()));
        images.push(image);
        rest = after;
    }
    Ok(images)
}
