//! Files that users name, and the GPU code in them.

use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result};

const ELF_MAGIC: &[u8] = b"\x7fELF";
/// `EM_AMDGPU`, as it stands at offset 18.
const AMD_GPU_MACHINE: [u8; 2] = [224, 0];

pub(crate) fn read_file(path: &Path) -> Result<Vec<u8>> {
    let contents = path.metadata().and_then(|facts| match facts.is_file() {
        true => fs::read(path),
        // A pipe or a device might never end.
        false => Err(io::Error::other("it is not a regular file")),
    });
    contents.with_context(|| format!("cannot read {path:?}"))
}

/// A code object itself, or else the bundles of a file or program: one for each source file.
pub(crate) fn in_file(file: &[u8]) -> Result<Vec<&[u8]>> {
    if !file.starts_with(ELF_MAGIC) {
        return in_section(file);
    }
    match file.get(18..20) == Some(&AMD_GPU_MACHINE) {
        true => Ok(vec![file]),
        false => in_section(amdgpu_loader::fat_binary_section(file)?.unwrap_or_default()),
    }
}

/// Bundles that are joined, with zeros between them.
pub(crate) fn in_section(mut rest: &[u8]) -> Result<Vec<&[u8]>> {
    let mut images = Vec::new();
    while let Some(start) = rest.iter().position(|&byte| byte != 0) {
        let padded = &rest[start..];
        let size = amdgpu_loader::image_size(|offset, _| {
            padded.get(offset as usize..).unwrap_or_default()
        })?;
        // One that is cut short is refused when it is read.
        let (image, after) = padded.split_at(size.clamp(1, padded.len()));
        images.push(image);
        rest = after;
    }
    Ok(images)
}
