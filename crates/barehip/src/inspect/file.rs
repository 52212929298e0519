//! Finds the code objects in a file of any kind.

use std::fs;
use std::path::Path;

use amdgpu_loader::{Compression, Error, Unsupported, bundles, fat_binary_section, limits};
use anyhow::{Context, Result, ensure};

/// A code object, or what a bundle holds in the place of one.
pub(super) struct Part<'a> {
    /// The target that its bundle names, or for another vendor's code its whole identifier.
    pub(super) label: Option<&'a str>,
    pub(super) is_for_amd: bool,
    pub(super) compression: Option<Compression>,
    pub(super) bytes: &'a [u8],
}

pub(super) fn read(path: &Path) -> Result<Vec<u8>> {
    let facts = path.metadata().context("cannot read it")?;
    // A pipe or a device might never end.
    ensure!(facts.is_file(), "it is not a regular file");
    let (size, limit) = (facts.len(), limits::IMAGE_SIZE);
    ensure!(
        size <= limit,
        "it has {size} bytes, and the most allowed is {limit}"
    );
    ensure!(size > 0, "it is empty");
    fs::read(path).context("cannot read it")
}

/// Gives `visit` each part of `file`, up to the first bundle that is corrupt. A program with no GPU
/// code has none.
pub(super) fn walk(file: &[u8], mut visit: impl FnMut(Part)) -> Result<(), Error> {
    let head = |at: u64, _| file.get(at as usize..).unwrap_or_default();
    let section = match amdgpu_loader::image_size(head) {
        Err(Error::Unsupported(Unsupported::HostElf)) => fat_binary_section(file)?,
        Err(error) => return Err(error),
        Ok(_) if file.starts_with(b"\x7fELF") => {
            visit(Part {
                label: None,
                is_for_amd: true,
                compression: None,
                bytes: file,
            });
            None
        }
        Ok(_) => Some(file),
    };
    for bundle in bundles(section.unwrap_or_default()) {
        let bundle = bundle?;
        for entry in bundle.entries() {
            if !entry.bytes.is_empty() && !entry.id.starts_with("host-") {
                visit(Part {
                    label: Some(entry.target_id().unwrap_or(entry.id)),
                    is_for_amd: entry.target_id().is_some(),
                    compression: bundle.compression(),
                    bytes: entry.bytes,
                });
            }
        }
    }
    Ok(())
}
