//! reference/errors.md says what the source does.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use system_tests::fixture;

fn read(path: &str) -> String {
    fs::read_to_string(fixture(&format!("../{path}"))).unwrap()
}

/// The code below `folder`, without comments, and with each continued string on one line.
fn add_code(folder: &Path, lines: &mut Vec<String>) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            add_code(&path, lines);
        } else if path.extension().is_some_and(|it| it == "rs") {
            let text = fs::read_to_string(path).unwrap();
            let joined = String::from_iter(text.split("\\\n").map(str::trim_start));
            let code = joined
                .lines()
                .map(str::trim)
                .filter(|it| !it.starts_with("//"));
            lines.extend(code.map(str::to_owned));
        }
    }
}

/// The cells of each row that starts with quoted words, without their quotes.
fn rows(text: &str) -> Vec<Vec<&str>> {
    let rows = text.lines().filter(|line| line.starts_with("| `"));
    let cells = rows.map(|row| {
        row.split('|')
            .skip(1)
            .map(|cell| cell.trim().trim_matches('`'))
    });
    Vec::from_iter(cells.map(Vec::from_iter))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let all = text.split(|c: char| !c.is_alphanumeric() && c != '_');
    all.filter(|word| !word.is_empty())
}

/// HIP's name for each of the library's constants.
fn code_names() -> BTreeMap<String, String> {
    let table = read("crates/hip-capi/src/abi/error_code.rs");
    let entries = table.split(';').filter_map(|entry| {
        let (constant, rest) = entry.split_once(" = ")?;
        let name = words(rest).find(|word| word.starts_with("hipError"))?;
        Some((words(constant).last()?.to_owned(), name.to_owned()))
    });
    entries.collect()
}

/// HIP's name for each kind, as the library converts it.
fn codes_of_kinds() -> BTreeMap<String, String> {
    let (names, mut codes) = (code_names(), BTreeMap::new());
    for line in read("crates/hip-capi/src/failure.rs").lines() {
        if let Some((kinds, code)) = line.split_once("=> HipError::") {
            for kind in words(kinds).filter(|word| !["ErrorKind", "_"].contains(word)) {
                codes.insert(kind.to_owned(), names[code.trim_end_matches(',')].clone());
            }
        }
    }
    codes
}

#[test]
fn every_quoted_message_is_in_the_source_with_its_code() {
    let mut lines = Vec::new();
    for member in fs::read_dir(fixture("../crates")).unwrap() {
        add_code(&member.unwrap().path().join("src"), &mut lines);
    }
    let mut codes = code_names();
    codes.extend(codes_of_kinds());
    let page = read("reference/errors.md");
    let rows = rows(page.split_once("## Rust's kinds").unwrap().0);
    assert!(rows.len() > 100);

    let mut wrong = Vec::new();
    for row in rows {
        let says_it = |line: &str| {
            let quoted = line.split_once('"').map(|(_, rest)| rest);
            let after = |rest: &'_ str, part| Some(rest.split_once(part)?.1.to_owned());
            quoted
                .and_then(|it| {
                    row[0]
                        .split('…')
                        .try_fold(it.to_owned(), |rest, part| after(&rest, part))
                })
                .is_some()
        };
        let places = Vec::from_iter((1..lines.len()).filter(|&at| says_it(&lines[at])));
        // Where `error!` or `failure!` makes the message, the word before it gives the code.
        let code_at = |&at: &usize| {
            let before = format!("{} {}", lines[at - 1], lines[at].split('"').next()?);
            match before.trim_end() {
                before if before.ends_with("invalid_value!(") => codes.get("INVALID_VALUE"),
                before => codes.get(words(before.strip_suffix(',')?).last()?),
            }
        };
        let given = Vec::from_iter(places.iter().filter_map(code_at));
        let is_named = row[1].starts_with("hipError");
        if places.is_empty() {
            wrong.push(format!("no message has {:?}", row[0]));
        } else if is_named && !codes.values().any(|code| code == row[1]) {
            wrong.push(format!("HIP has no {}", row[1]));
        } else if is_named && given.len() == places.len() && !given.iter().any(|it| *it == row[1]) {
            wrong.push(format!("{:?} comes with {given:?}", row[0]));
        }
    }
    assert!(wrong.is_empty(), "mend reference/errors.md: {wrong:#?}");
}

#[test]
fn every_kind_has_a_code_and_a_message_on_the_page() {
    let (page, source) = (
        read("reference/errors.md"),
        read("crates/hip-rt/src/base/error.rs"),
    );
    let (messages, table) = page.split_once("## Rust's kinds").unwrap();
    let mut listed = BTreeMap::new();
    for row in &rows(table)[1..] {
        listed.extend(words(row[0]).map(|kind| (kind.to_owned(), row[1].to_owned())));
        assert!(
            rows(messages).iter().any(|it| it[1] == row[1]),
            "{}",
            row[1]
        );
    }
    assert_eq!(listed, codes_of_kinds());

    let (_, body) = source.split_once("pub enum ErrorKind {\n").unwrap();
    let body = body.lines().take_while(|line| *line != "}");
    let mut kinds = Vec::from_iter(body.filter(|it| !it.contains("//")).flat_map(words));
    kinds.sort_unstable();
    assert_eq!(kinds, Vec::from_iter(listed.keys()));
}
