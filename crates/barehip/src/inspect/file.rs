//! Finds the code objects in a file of any kind.

use amdgpu_loader::{Compression, Error, bundles};

use crate::images;

/// A code object, or what a bundle holds in the place of one.
pub(super) struct Part<'a> {
    /// The target that its bundle names, or for another vendor's code its whole identifier.
    pub(super) label: Option<&'a str>,
    pub(super) is_for_amd: bool,
    pub(super) compression: Option<Compression>,
    pub(super) bytes: &'a [u8],
}

/// Gives `visit` each part of `file`, up to the first bundle that is corrupt. A program with no GPU
/// code has none.
pub(super) fn walk(file: &[u8], mut visit: impl FnMut(Part)) -> Result<(), Error> {
    let Some(section) = images::bundled_part(file)? else {
        visit(Part {
            label: None,
            is_for_amd: true,
            compression: None,
            bytes: file,
        });
        return Ok(());
    };
    for bundle in bundles(section) {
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
