//! `cargo xtask surface [--check]`: lists the Rust items that the manual and its examples show.
//!
//! Those are promised to keep working, and all others change freely. The items come from rustdoc's
//! pages. A warning of rustdoc's is an error, and so is a type with no `Debug`.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::{cargo, run, target_dir, workspace_root};

/// amdgpu-emu is not among them: it serves only kfd-sim, and promises nothing.
const LIBRARIES: [&str; 8] = [
    "amdgpu-loader",
    "aql-queue",
    "hip-blas",
    "hip-build",
    "hip-capi",
    "hip-rt",
    "kfd-ioctl",
    "kfd-sim",
];

/// Rewrites each library's `surface.txt`. With `check`, fails if a listed item has changed.
pub fn list(check: bool) -> Result<()> {
    let mut doc = cargo();
    doc.args(["doc", "--no-deps", "--lib", "--keep-going"]);
    doc.args(LIBRARIES.iter().flat_map(|name| ["-p", name]));
    run(doc.env("RUSTDOCFLAGS", "-D warnings"))?;

    let mut changes = String::new();
    for name in LIBRARIES {
        let now = surface_of(&target_dir().join("doc").join(name.replace('-', "_")))?;
        let folder = workspace_root().join("crates").join(name);
        let file = folder.join("surface.txt");
        let listed = fs::read_to_string(&file)?;
        let listed = BTreeSet::from_iter(listed.lines().map(String::from));
        if check {
            changes.extend(
                listed
                    .difference(&now)
                    .map(|line| format!("- {name}: {line}\n")),
            );
        } else {
            // What an earlier manual showed stays promised, even in a form that has since grown.
            let mut manual = words_of_manual(&folder)?;
            let altered = listed.difference(&now);
            manual.extend(altered.flat_map(|line| words(line)).map(String::from));
            let now = &shown(&now, &manual) | &(&listed & &now);
            fs::write(
                file,
                String::from_iter(now.into_iter().map(|line| line + "\n")),
            )?;
        }
    }
    ensure!(
        changes.is_empty(),
        "these items of the manual's are gone or altered. If that breaks a program that follows the \
         manual, give the upgrade step in CHANGELOG.md. Then run `cargo xtask surface`:\n{changes}"
    );
    Ok(())
}

/// The words in the code of the manual's pages, and in the examples of the library in `folder`.
fn words_of_manual(folder: &Path) -> Result<BTreeSet<String>> {
    let folders = [
        workspace_root().join("docs"),
        workspace_root().join("tests/consumer/src"),
        folder.join("examples"),
        folder.join("examples/common"),
    ];
    let entries = folders.iter().flat_map(fs::read_dir).flatten().flatten();
    let mut found = BTreeSet::new();
    for path in entries
        .map(|entry| entry.path())
        .chain([workspace_root().join("README.md")])
    {
        let code = match path.extension().and_then(|it| it.to_str()) {
            Some("rs") => {
                let text = fs::read_to_string(&path)?;
                Vec::from_iter(text.lines().filter_map(|line| line.split("//").next())).join(" ")
            }
            Some("md") if !path.ends_with("architecture.md") => {
                let text = fs::read_to_string(&path)?;
                Vec::from_iter(text.split('`').skip(1).step_by(2)).join(" ")
            }
            _ => continue,
        };
        found.extend(words(&code).map(String::from));
    }
    Ok(found)
}

fn words(code: &str) -> impl Iterator<Item = &str> {
    code.split(|letter: char| !letter.is_alphanumeric() && letter != '_')
}

/// The lines of the items that `manual` names, and of the types that their functions take or return.
/// It goes by names alone, and so errs towards listing too much. Nothing of a `raw` module is promised.
fn shown(all: &BTreeSet<String>, manual: &BTreeSet<String>) -> BTreeSet<String> {
    let mut items = BTreeSet::from_iter(manual.iter().map(String::as_str));
    let raw = all
        .iter()
        .filter_map(|line| words(line.strip_prefix("raw::")?).next());
    let (raw, mut kept) = (BTreeSet::from_iter(raw), BTreeSet::new());
    loop {
        let known = items.len();
        for line in all
            .iter()
            .filter(|line| !words(line).any(|word| raw.contains(word)))
        {
            let (path, declaration) = line.split_once(": ").unwrap_or_default();
            let function = words(declaration).skip_while(|word| *word != "fn").nth(1);
            let is_named = words(path).last().is_some_and(|item| items.contains(item));
            if is_named && function.is_none_or(|name| manual.contains(name)) {
                items.extend(words(declaration).filter(|_| function.is_some()));
                kept.insert(line.clone());
            }
        }
        if items.len() == known {
            return kept;
        }
    }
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
