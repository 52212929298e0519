//! Files that users name, and the GPU code in them.

use std::path::Path;
use std::{fs, io};

use amdgpu_loader::limits::IMAGE_SIZE;
use amdgpu_loader::{Error, Unsupported, fat_binary_section};
use anyhow::{Context, Result, ensure};

pub(crate) fn read_file(path: &Path) -> Result<Vec<u8>> {
    let contents = path.metadata().and_then(|facts| match facts.is_file() {
        true => fs::read(path),
        // A pipe or a device might never end.
        false => Err(io::Error::other("it is not a regular file")),
    });
    contents.with_context(|| format!("cannot read {path:?}"))
}

/// As [`read_file`], for a file with GPU code.
pub(crate) fn read_image(path: &Path) -> Result<Vec<u8>> {
    let (size, limit) = (path.metadata().map_or(0, |facts| facts.len()), IMAGE_SIZE);
    ensure!(
        size <= limit,
        "{path:?} has {size} bytes, and the most that a GPU code image may have is {limit}"
    );
    read_file(path)
}

fn size_of_first(bytes: &[u8]) -> Result<usize, Error> {
    amdgpu_loader::image_size(|offset, _| bytes.get(offset as usize..).unwrap_or_default())
}

/// The part of a file or program that holds its bundles, or `None` for a code object.
pub(crate) fn bundled_part(file: &[u8]) -> Result<Option<&[u8]>, Error> {
    if !file.starts_with(b"\x7fELF") {
        return Ok(Some(file));
    }
    match size_of_first(file) {
        Err(Error::Unsupported(Unsupported::HostElf)) => {
            Ok(Some(fat_binary_section(file)?.unwrap_or_default()))
        }
        measured => measured.map(|_| None),
    }
}

/// A code object itself, or else the bundles of a file or program: one for each source file.
pub(crate) fn in_file(file: &[u8]) -> Result<Vec<&[u8]>> {
    bundled_part(file)?.map_or_else(|| Ok(vec![file]), in_section)
}

/// Bundles that are joined, with zeros between them.
pub(crate) fn in_section(mut rest: &[u8]) -> Result<Vec<&[u8]>> {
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
