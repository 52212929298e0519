//! `cargo xtask install`: copies a package under a prefix, unless AMD's runtime is there.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::{Package, replace};
use crate::abi::EXTENSION_NODE;

/// Where distributions put libraries. Ours would overwrite those in the first, and hide the others.
const LIBRARY_FOLDERS: [&str; 3] = ["lib", "lib64", "lib/x86_64-linux-gnu"];
const ROCM_LIBRARIES: [&str; 2] = ["libamdhip64.so", "libhsa-runtime64.so"];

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
            replace(&prefix.join(file), |new| match fs::read_link(&source) {
                Ok(target) => symlink(target, new),
                Err(_) => fs::copy(&source, new).map(drop),
            })?;
        }
        Ok(())
    }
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
