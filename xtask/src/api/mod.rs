//! `cargo xtask api`: writes the files that describe HIP's functions, or checks that they are current.

mod coverage;
mod differences;
mod signatures;

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Result, ensure};

use crate::dist::{Dist, Profile};
use crate::workspace_root;

/// Rewrites the table of signatures and the two pages. With `check`, fails where it would change one.
pub fn generate(check: bool) -> Result<()> {
    let update = |file: &str, text: String| {
        let path = workspace_root().join(file);
        if fs::read_to_string(&path).ok().as_ref() != Some(&text) {
            ensure!(!check, "{file} is out of date; run `cargo xtask api`");
            fs::write(path, text)?;
        }
        Ok(())
    };
    update(signatures::FILE, signatures::measure()?)?;
    update(
        "reference/api-coverage.md",
        coverage::page(&Dist::build(Profile::Dev)?),
    )?;
    update("reference/api-differences.md", differences::page()?)
}

/// The text of each of the oracle's programs and headers by its name, but for the harness.
pub fn oracle_sources() -> Result<BTreeMap<String, String>> {
    let mut sources = BTreeMap::new();
    for entry in fs::read_dir(workspace_root().join("tests/oracle"))? {
        let path = entry?.path();
        if path.is_file() && !path.ends_with("oracle.h") {
            let name = path.file_stem().unwrap_or_default().display().to_string();
            sources
                .entry(name)
                .or_insert_with(String::new)
                .push_str(&fs::read_to_string(&path)?);
        }
    }
    Ok(sources)
}

/// The identifiers and numbers in C text.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words.filter(|word| !word.is_empty())
}
