//! The licences of the crates that are linked into what we ship.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::{cargo, output_of};

const SHIPPED: &str = "-p barehip -p hip-capi -p kfd-sim-preload";
const LICENCE_FILES: [&str; 4] = ["LICENSE", "LICENCE", "COPYING", "NOTICE"];

/// Each crate with its terms, and then each text once.
pub(super) fn collect() -> Result<String> {
    let tree = "tree --edges normal,no-proc-macro --prefix none";
    let tree = output_of(cargo().args(tree.split(' ')).args(SHIPPED.split(' ')))?;
    let linked: BTreeSet<_> = (tree.lines())
        .map(|line| line.trim_end_matches(" (*)"))
        .collect();
    let metadata = "metadata --format-version 1 --filter-platform host-tuple";
    let metadata: Value = serde_json::from_str(&output_of(cargo().args(metadata.split(' ')))?)?;

    let mut notices = String::from(
        "barehip holds code from Rust's standard library (MIT OR Apache-2.0), and from these crates:\n\n",
    );
    let mut texts = BTreeMap::<String, Vec<String>>::new();
    for package in metadata["packages"].as_array().context("no packages")? {
        let field = |name: &str| package[name].as_str().unwrap_or_default();
        // Our own crates have their path after this, and so match no line.
        let title = format!("{} v{}", field("name"), field("version"));
        if !linked.contains(&*title) {
            continue;
        }
        writeln!(notices, "  {title}: {}", field("license"))?;
        for entry in Path::new(field("manifest_path"))
            .with_file_name("")
            .read_dir()?
        {
            let path = entry?.path();
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let is_licence = |start: &&str| name.to_uppercase().starts_with(start);
            if LICENCE_FILES.iter().any(is_licence) && path.is_file() {
                let text = String::from_utf8_lossy(&fs::read(&path)?).trim().to_owned();
                texts.entry(text).or_default().push(title.clone());
            }
        }
    }
    for (text, crates) in texts {
        writeln!(notices, "\n==== {}\n\n{text}", crates.join(", "))?;
    }
    Ok(notices)
}
