//! `cargo xtask install`: copies a package under a prefix, unless AMD's runtime is there.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::{Package, replace};
use crate::abi::EXTENSION_NODE;
use crate::hsa;

/// Where distributions put libraries. Ours would overwrite those in the first, and hide the others.
const LIBRARY_FOLDERS: [&str; 3] = ["lib", "lib64", "lib/x86_64-linux-gnu"];
const HSA_LIBRARY: &str = "libhsa-runtime64.so";
const ROCM_LIBRARIES: [&str; 2] = ["libamdhip64.so", HSA_LIBRARY];

impl Package<'_> {
    /// Installs it, or replaces an earlier barehip. If `prefix` holds ROCm, nothing is written.
    pub fn install(&self, prefix: &Path) -> Result<()> {
        if let Some(library) = rocm_library_in(prefix)? {
            bail!(
                "{} belongs to a ROCm install, so nothing was written. \
                 Give barehip a prefix of its own, such as ~/.local or /opt/barehip",
                library.display()
            );
        }
        for file in &self.files {
            let source = self.dist.root().join(file);
            let aside = place_aside(file);
            let place = prefix.join(aside.as_ref().unwrap_or(file));
            replace(&place, |new| match fs::read_link(&source) {
                Ok(target) => symlink(target, new),
                Err(_) => fs::copy(&source, new).map(drop),
            })?;
            // A copy in `lib` is ours, by the check above, and would go on hiding AMD's.
            let copy = prefix.join(file);
            if aside.is_some() && copy.symlink_metadata().is_ok() {
                fs::remove_file(&copy)
                    .with_context(|| format!("cannot remove {}", copy.display()))?;
            }
        }
        Ok(())
    }
}

/// Where one of HSA's files goes. Every program may search a prefix's `lib`, and OpenCL and OpenMP need AMD's HSA.
fn place_aside(file: &Path) -> Option<PathBuf> {
    let name = file.strip_prefix("lib").ok()?;
    (name.to_str()?.starts_with(HSA_LIBRARY))
        .then(|| Path::new("lib").join(hsa::INSTALLED_FOLDER).join(name))
}

fn rocm_library_in(prefix: &Path) -> Result<Option<PathBuf>> {
    for folder in LIBRARY_FOLDERS.map(|name| prefix.join(name)) {
        let entries = match folder.read_dir() {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            entries => entries.with_context(|| format!("cannot read {}", folder.display()))?,
        };
        for entry in entries {
            let entry = entry?;
            let name = entry.file_name().display().to_string();
            if ROCM_LIBRARIES.iter().any(|stem| name.starts_with(stem)) && !is_ours(&entry.path()) {
                return Ok(Some(entry.path()));
            }
        }
    }
    Ok(None)
}

/// Asks the file itself: a list of what we once installed would not know that ROCm came later.
fn is_ours(library: &Path) -> bool {
    let node = EXTENSION_NODE.as_bytes();
    fs::read(library).is_ok_and(|bytes| bytes.windows(node.len()).any(|window| window == node))
}
