//! `cargo xtask surface [--check]`: lists what each library documents, and so promises.
//!
//! It reads rustdoc's pages, which leave hidden items out. A warning of rustdoc's is an error, and
//! so is a type with no `Debug`.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::{cargo, run, target_dir, workspace_root};

/// amdgpu-emu is not among them: it serves only kfd-sim, and promises nothing.
const LIBRARIES: [&str; 7] = [
    "amdgpu-loader",
    "aql-queue",
    "hip-build",
    "hip-capi",
    "hip-rt",
    "kfd-ioctl",
    "kfd-sim",
];

/// Rewrites each library's `surface.txt`. With `check`, compares and does not write.
pub fn list(check: bool) -> Result<()> {
    let mut doc = cargo();
    doc.args(["doc", "--no-deps", "--lib", "--keep-going"]);
    doc.args(LIBRARIES.iter().flat_map(|name| ["-p", name]));
    run(doc.env("RUSTDOCFLAGS", "-D warnings"))?;

    let mut changes = String::new();
    for name in LIBRARIES {
        let now = surface_of(&target_dir().join("doc").join(name.replace('-', "_")))?;
        let file = workspace_root()
            .join("crates")
            .join(name)
            .join("surface.txt");
        if check {
            let listed = fs::read_to_string(&file).unwrap_or_default();
            let listed = BTreeSet::from_iter(listed.lines().map(String::from));
            changes.extend(
                listed
                    .difference(&now)
                    .map(|line| format!("- {name}: {line}\n")),
            );
            changes.extend(
                now.difference(&listed)
                    .map(|line| format!("+ {name}: {line}\n")),
            );
        } else {
            fs::write(
                file,
                String::from_iter(now.into_iter().map(|line| line + "\n")),
            )?;
        }
    }
    ensure!(
        changes.is_empty(),
        "a public interface has changed; if that is meant, run `cargo xtask surface`:\n{changes}"
    );
    Ok(())
}

/// A line for each item, member and implemented trait, after the path of its page.
fn surface_of(pages: &Path) -> Result<BTreeSet<String>> {
    let read = |name: &str| {
        fs::read_to_string(pages.join(name))
            .with_context(|| format!("rustdoc wrote no {name} in {}", pages.display()))
    };
    let (index, mut lines) = (read("all.html")?, BTreeSet::new());
    for list in between(&index, "<ul class=\"all-items\">", "</ul>") {
        for entry in between(list, "<a href=\"", "</a>") {
            let (link, path) = entry.split_once("\">").context("a link has no text")?;
            let found = declarations(&read(link)?);
            ensure!(!found.is_empty(), "cannot find the declaration in {link}");
            let page = link.rsplit('/').next().unwrap_or(link);
            let is_type = page.starts_with("struct.") || page.starts_with("enum.");
            let prints = found.iter().any(|line| line.contains(" Debug for "));
            ensure!(
                !is_type || prints,
                "{link} in {} needs `Debug`",
                pages.display()
            );
            lines.extend(
                found
                    .iter()
                    .map(|line| format!("{}: {line}", text_of(path))),
            );
        }
    }
    ensure!(!lines.is_empty(), "{} lists no items", pages.display());
    Ok(lines)
}

fn declarations(page: &str) -> Vec<String> {
    let before = |page: &'_ str, section: &str| page.find(&format!("<h2 id=\"{section}"));
    // What follows comes from other crates, as the methods of a slice do.
    let page = &page[..before(page, "blanket-implementations").unwrap_or(page.len())];
    let traits = before(page, "trait-implementations").or(before(page, "synthetic-impl"));
    let own_end = before(page, "deref-methods")
        .or(traits)
        .unwrap_or(page.len());
    let own_end = before(page, "implementors").unwrap_or(own_end);

    let item = between(page, "<pre class=\"rust item-decl\">", "</pre>")
        .take(1)
        .map(text_of);
    let members = between(&page[..own_end], "<h4 class=\"code-header\">", "</h4>").map(text_of);
    let implemented = between(
        &page[traits.unwrap_or(own_end)..],
        "<h3 class=\"code-header\">",
        "</h3>",
    );
    // Of the automatic traits, the rest differ between releases of Rust.
    let is_noise = |line: &String| {
        ["Freeze", "Unpin", "UnwindSafe", "Structural"]
            .iter()
            .any(|name| line.contains(name))
    };
    let implemented = implemented.map(text_of).filter(|line| !is_noise(line));
    item.chain(members).chain(implemented).collect()
}

fn between<'a>(text: &'a str, open: &'a str, close: &'a str) -> impl Iterator<Item = &'a str> {
    (text.split(open).skip(1)).filter_map(move |rest| Some(rest.split_once(close)?.0))
}

/// Without tags, and on one line.
fn text_of(html: &str) -> String {
    // A long declaration is folded behind a summary.
    let html = between(html, "<summary", "</summary>")
        .fold(html.to_owned(), |html, summary| html.replace(summary, ">"));
    let html = html.replace("<div class=\"where\">", " ");
    let text = String::from_iter(
        html.split('<')
            .map(|part| part.split_once('>').map_or(part, |it| it.1)),
    );
    let escapes = [
        ("&lt;", "<"),
        ("&gt;", ">"),
        ("&#39;", "'"),
        ("&quot;", "\""),
        ("&amp;", "&"),
        ("ⓘ", ""),
    ];
    let text = escapes
        .iter()
        .fold(text, |text, (from, to)| text.replace(from, to));
    let line = Vec::from_iter(text.split_whitespace()).join(" ");
    line.replace("( ", "(").replace(", )", ")")
}
