//! Finds the code objects in a file of any kind, one at a time.

use std::io::{Read, Seek};
use std::path::Path;

use amdgpu_loader::kpack::{Archive, Search};
use amdgpu_loader::{Compression, Error, bundles};

use crate::images::GpuCode;

/// A code object, or what a bundle holds in the place of one.
pub(super) struct Part<'a> {
    /// The target that its bundle names, or for another vendor's code its whole identifier.
    pub(super) label: Option<&'a str>,
    pub(super) is_for_amd: bool,
    pub(super) compression: Option<Compression>,
    /// The archive that a split binary has it in.
    pub(super) archive: Option<&'a Path>,
    pub(super) bytes: &'a [u8],
}

pub(super) trait Visitor {
    /// Whether the part with this label is worth reading.
    fn wants(&mut self, label: &str) -> bool;

    fn visit(&mut self, part: Part);

    /// With no label, the rest of the file is lost.
    fn cannot_read(&mut self, label: Option<&str>, error: Error);
}

/// Gives `visitor` each part, up to the first bundle that is corrupt. A program with no GPU code has none.
pub(super) fn walk(code: &mut GpuCode, visitor: &mut impl Visitor) {
    match code {
        GpuCode::Object(bytes) => visitor.visit(Part {
            label: None,
            is_for_amd: true,
            compression: None,
            archive: None,
            bytes,
        }),
        GpuCode::Bundles(section) => {
            if let Err(error) = walk_bundles(section, visitor) {
                visitor.cannot_read(None, error);
            }
        }
        GpuCode::Archive(archive) => walk_archive(archive, None, visitor),
        GpuCode::Split { archives, .. } => walk_archives(archives, visitor),
    }
}

fn walk_bundles(section: &[u8], visitor: &mut impl Visitor) -> Result<(), Error> {
    for bundle in bundles(section) {
        let bundle = bundle?;
        let wanted = (bundle.entries())
            .filter(|entry| entry.size > 0 && !entry.id.starts_with("host-"))
            .filter(|entry| visitor.wants(entry.target_id().unwrap_or(entry.id)));
        let wanted = Vec::from_iter(wanted.map(|entry| entry.id));
        bundle.read_entries(
            |entry| wanted.contains(&entry.id),
            |entry, bytes| {
                visitor.visit(Part {
                    label: Some(entry.target_id().unwrap_or(entry.id)),
                    is_for_amd: entry.target_id().is_some(),
                    compression: bundle.compression(),
                    archive: None,
                    bytes,
                });
            },
        )?;
    }
    Ok(())
}

fn walk_archives(archives: &mut Search, visitor: &mut impl Visitor) {
    let binary = archives.name().to_owned();
    for (path, archive) in archives.archives() {
        match archive {
            Ok(archive) => walk_archive(archive, Some((path, &binary)), visitor),
            Err(error) => visitor.cannot_read(Some(&path.to_string_lossy()), error.clone()),
        }
    }
}

/// `of_split` is the archive's path and the name of the one binary whose code is wanted.
fn walk_archive(
    archive: &mut Archive<impl Read + Seek>,
    of_split: Option<(&Path, &str)>,
    visitor: &mut impl Visitor,
) {
    for member in archive.members().to_vec() {
        let label = member.target_id();
        if of_split.is_some_and(|(_, name)| member.origin().0 != name) || !visitor.wants(label) {
            continue;
        }
        match archive.read(&member) {
            Ok(bytes) => visitor.visit(Part {
                label: Some(label),
                is_for_amd: true,
                compression: archive.compression(),
                archive: of_split.map(|(path, _)| path),
                bytes: &bytes,
            }),
            Err(error) => visitor.cannot_read(Some(label), error),
        }
    }
}
