//! Which of the crate's folders may use which, as `docs/architecture.md` maps them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// Lowest first. Each may use only those before it.
const LAYERS: [&str; 20] = [
    "base", "queue", "ipc", "memory", "services", "code", "kernel", "device", "resource", "stream",
    "launch", "sync", "transfer", "trace", "module", "texture", "graph", "submit", "raw", "api",
];

/// The types that gather methods from several layers.
const HANDLES: [&str; 3] = ["Device", "Runtime", "Stream"];

struct Source {
    path: String,
    layer: usize,
    /// Without comments and unit tests.
    code: String,
}

fn sources() -> Vec<Source> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut folders, mut sources) = (vec![root.clone()], Vec::new());
    while let Some(folder) = folders.pop() {
        for entry in folder.read_dir().unwrap() {
            let file = entry.unwrap().path();
            let path = file.strip_prefix(&root).unwrap().display().to_string();
            if file.is_dir() {
                folders.push(file);
            } else if !["lib.rs", "misuse.rs"].contains(&&*path) && !path.ends_with("/tests.rs") {
                let layer = layer_named(path.split('/').next().unwrap());
                let layer = layer.unwrap_or_else(|| panic!("{path} is in none of the layers"));
                let text = fs::read_to_string(file).unwrap();
                let text = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
                let lines = text.lines().filter(|it| !it.trim_start().starts_with("//"));
                let code = lines.flat_map(|line| [line, "\n"]).collect();
                sources.push(Source { path, layer, code });
            }
        }
    }
    assert!(sources.len() > LAYERS.len());
    sources
}

fn layer_named(name: &str) -> Option<usize> {
    LAYERS.iter().position(|layer| *layer == name)
}

/// The identifier after each `prefix`, and the text after that.
fn names_after<'a>(code: &'a str, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
    code.match_indices(prefix).map(move |(at, _)| {
        let rest = &code[at + prefix.len()..];
        let end = rest.find(|c: char| !c.is_alphanumeric() && c != '_');
        rest.split_at(end.unwrap_or(rest.len()))
    })
}

/// The bodies of the inherent and extension `impl` blocks of the type `name`.
fn impl_blocks<'a>(code: &'a str, name: &str) -> Vec<&'a str> {
    let head = format!("\nimpl {name} {{\n");
    let bodies = code.split(&head).skip(1);
    Vec::from_iter(bodies.map(|rest| rest.split("\n}\n").next().unwrap()))
}

#[test]
fn no_layer_names_one_above_it() {
    for Source { path, layer, code } in sources() {
        assert!(
            !code.contains("super::super"),
            "{path} must spell that path from `crate::`"
        );
        let code = code.replace("$crate::", "");
        let lists = code.split("crate::{").skip(1);
        let listed = lists.flat_map(|list| list.split('}').next().unwrap().split(','));
        let named = names_after(&code, "crate::").map(|(name, _)| name);
        for name in named
            .chain(listed.map(str::trim))
            .filter(|it| !it.is_empty())
        {
            // The crate's root re-exports all layers, so a name there would hide a cycle.
            let used = layer_named(name);
            let used = used.unwrap_or_else(|| panic!("{path} must take `{name}` from its layer"));
            assert!(used <= layer, "{path} may not use `{name}`, a higher layer");
        }
        let is_top_of_layer = path == format!("{}/mod.rs", LAYERS[layer]);
        assert!(
            !is_top_of_layer || !code.contains("\nuse super::"),
            "{path} must not use the crate's root"
        );
    }
}

/// A method needs no import, so the first test cannot see its use.
#[test]
fn no_layer_calls_a_method_that_a_higher_one_adds() {
    let sources = sources();
    let mut lowest = BTreeMap::new();
    let mut of_handles = BTreeSet::new();
    for Source { layer, code, .. } in &sources {
        for (name, _) in names_after(code, "fn ") {
            let known = lowest.entry(name).or_insert(*layer);
            *known = *layer.min(known);
        }
        for block in HANDLES.iter().flat_map(|name| impl_blocks(code, name)) {
            of_handles.extend(names_after(block, "fn ").map(|(name, _)| name));
        }
    }
    assert!(of_handles.contains("launch") && of_handles.contains("allocate_raw"));
    // Types of the standard library have methods of these names too.
    let ambiguous = ["clear", "fill", "read", "write"];
    let device = layer_named("device").unwrap();
    for Source { path, layer, code } in sources.iter().filter(|it| it.layer >= device) {
        for (name, rest) in names_after(code, ".") {
            if rest.starts_with('(') && of_handles.contains(name) && !ambiguous.contains(&name) {
                let home = LAYERS[lowest[name]];
                assert!(lowest[name] <= *layer, "{path} calls `{name}`, of `{home}`");
            }
        }
    }
}

#[test]
fn device_runtime_and_stream_have_their_methods_in_at_most_a_dozen_files() {
    let sources = sources();
    for name in HANDLES {
        let with_methods = (sources.iter()).filter(|it| !impl_blocks(&it.code, name).is_empty());
        let files = Vec::from_iter(with_methods.map(|it| &it.path));
        assert!((1..=12).contains(&files.len()), "{name}: {files:#?}");
    }
}

#[test]
fn nothing_is_hidden_from_the_documentation() {
    for Source { path, code, .. } in sources() {
        assert!(
            !code.contains("doc(hidden)"),
            "{path}: what only C needs belongs in `raw`"
        );
    }
}
