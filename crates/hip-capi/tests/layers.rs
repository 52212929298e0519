//! Which of the crate's modules may use which, as `src/lib.rs` lists them.

#![cfg(not(loom))]

use std::fs;
use std::path::Path;

/// Lowest first. Each may use only those before it.
const LAYERS: [&str; 9] = [
    "abi", "failure", "foreign", "log", "state", "entry", "tools", "api", "legacy",
];

/// The same, within `state`.
const STATE: [&str; 12] = [
    "sync",
    "address_map",
    "handles",
    "release",
    "reset",
    "slow_path",
    "thread",
    "fat_binary",
    "process",
    "lent",
    "streams",
    "mod",
];

/// Each source file's path below `folder`, and its text without comments.
fn sources(folder: &str) -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
    let (mut folders, mut sources) = (vec![root.clone()], Vec::new());
    while let Some(folder) = folders.pop() {
        for file in folder.read_dir().unwrap().map(|it| it.unwrap().path()) {
            if file.is_dir() {
                folders.push(file);
                continue;
            }
            let path = file.strip_prefix(&root).unwrap().display().to_string();
            let text = fs::read_to_string(file).unwrap();
            let code = text.lines().filter(|it| !it.trim_start().starts_with("//"));
            sources.push((path, code.collect()));
        }
    }
    sources
}

/// The names that follow `prefix` in `code`, alone or in braces.
fn names_after<'a>(code: &'a str, prefix: &str) -> Vec<&'a str> {
    let first_word = |text: &'a str| {
        let mut words = text
            .trim()
            .split(|c: char| !c.is_alphanumeric() && c != '_');
        words.next().unwrap()
    };
    let lists = (code.split(prefix).skip(1)).map(|rest| match rest.strip_prefix('{') {
        Some(list) => list.split(';').next().unwrap(),
        None => first_word(rest),
    });
    Vec::from_iter(lists.flat_map(|list| list.split(',')).map(first_word))
}

/// Fails if a file names a later member of `order`. Returns how many uses it checked.
fn check(folder: &str, order: &[&str], prefixes: &[&str]) -> usize {
    let rank = |name: &str| order.iter().position(|it| *it == name);
    let mut uses = 0;
    for (path, code) in sources(folder).iter().filter(|it| it.0 != "lib.rs") {
        let own = rank(path.split(['/', '.']).next().unwrap());
        let own = own.unwrap_or_else(|| panic!("{path} has no place in {order:?}"));
        for name in prefixes.iter().flat_map(|it| names_after(code, it)) {
            assert!(rank(name) <= Some(own), "{path} may not use `{name}`");
            uses += usize::from(rank(name).is_some());
        }
    }
    uses
}

#[test]
fn no_layer_uses_one_above_it() {
    assert!(check("src", &LAYERS, &["crate::"]) > 100);
}

#[test]
fn the_state_has_no_cycle() {
    assert!(check("src/state", &STATE, &["crate::state::", "super::"]) > 10);
}
