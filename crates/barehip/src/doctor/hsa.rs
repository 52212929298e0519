//! Whether barehip's HSA library has what a program and its libraries import from it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::needed::HSA_LIBRARY;
use super::program::name_of;
use super::report::Report;
use super::symbols::HostFile;

/// Says nothing of files that import nothing from it.
pub(super) fn check(report: &mut Report, files: &BTreeSet<PathBuf>, libraries: &Path) {
    let library = crate::run::hsa_folder(libraries).join(format!("{HSA_LIBRARY}.1"));
    for file in files {
        if let Err(error) = check_file(report, file, &library) {
            report.problem(
                "imports",
                format!(
                    "cannot check what {} imports from HSA: {error:#}",
                    name_of(file)
                ),
                "install that file and barehip again",
            );
        }
    }
}

fn check_file(report: &mut Report, file: &Path, library: &Path) -> Result<()> {
    // The check of HIP's imports and code reports a file that cannot be read.
    let imports = HostFile::open(file)
        .and_then(|it| it.hsa_imports())
        .unwrap_or_default();
    if imports.is_empty() {
        return Ok(());
    }
    let library = HostFile::open(library)?;
    let (exports, stubs) = (library.exports()?, library.stubs()?);
    let (mut absent, mut unimplemented) = (Vec::new(), Vec::new());
    for (name, is_certain) in BTreeSet::from_iter(imports) {
        if stubs.contains(&name) {
            unimplemented.push(name);
        } else if is_certain && !exports.contains(&name) {
            absent.push(name);
        }
    }
    let name = name_of(file);
    if !absent.is_empty() {
        report.problem(
            "imports",
            format!(
                "{name} imports what barehip's HSA library does not export: {}",
                absent.join(", ")
            ),
            "use `barehip run --runtime system`",
        );
    }
    if !unimplemented.is_empty() {
        report.warning(
            "imports",
            format!(
                "{name} imports what barehip's HSA library does not implement: {}",
                unimplemented.join(", ")
            ),
            "nothing, unless it calls them: they return HSA_STATUS_ERROR_NOT_SUPPORTED. \
             If it does, as OpenCL and OpenMP offload do, use `barehip run --runtime system`",
        );
    }
    Ok(())
}
