//! `reference/api-differences.md`: the differences that the oracle's programs declare.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use anyhow::{Result, bail};

use super::{oracle_sources, words};

const INTRODUCTION: &str = "\
# Differences from AMD's API

`cargo xtask api` writes this page from the programs in `tests/oracle/`, which call each function on barehip and on
AMD's runtime of the same release, ROCm 7.2.4 or 6.3.3, and have the exact arguments. All else that they print is the same
on both. A number in brackets is the one release of HIP that a call differs in. Codes leave out `hipError`.

## Other results

| Calls | AMD's, then ours | Reason |
|---|---|---|
";

const CRASHES: &str = "
## Where AMD's runtime crashes, hangs or uses freed memory

A call with no number was seen to do so on ROCm 6.3.3, or on 7.2.4 if only that has it, and is made on neither.

| Ours | Calls, given a bad argument |
|---|---|
";

/// The arguments of each use of a macro, with string literals as they stand.
fn uses<'a>(source: &'a str, name: &str) -> Vec<Vec<&'a str>> {
    let starts = source.split(name).skip(1);
    starts
        .filter_map(|text| arguments(text.strip_prefix('(')?))
        .collect()
}

/// The uses of a macro and of its form for one release, each with the text that names that release.
fn uses_by_release<'a>(source: &'a str, name: &str) -> Vec<(String, Vec<&'a str>)> {
    let in_all = (uses(source, name).into_iter()).map(|arguments| (String::new(), arguments));
    let in_one = uses(source, &format!("{name}_IN")).into_iter();
    let in_one = in_one.map(|mut arguments| (format!(" ({})", arguments.remove(0)), arguments));
    in_all.chain(in_one).collect()
}

fn arguments(text: &str) -> Option<Vec<&str>> {
    let (mut found, mut start, mut depth) = (Vec::new(), 0, 0);
    let (mut is_quoted, mut is_escaped) = (false, false);
    for (at, letter) in text.char_indices() {
        match letter {
            _ if is_escaped => is_escaped = false,
            '\\' => is_escaped = true,
            '"' => is_quoted = !is_quoted,
            _ if is_quoted => {}
            ',' | ')' if depth == 0 => {
                found.push(text[start..at].trim());
                start = at + 1;
                if letter == ')' {
                    return Some(found);
                }
            }
            '(' => depth += 1,
            ')' => depth -= 1,
            _ => {}
        }
    }
    None
}

/// The first HIP or HSA function that an expression calls, or else the file that shows what it means.
fn subject(expression: &str, file: &str) -> String {
    let is_hips =
        |word: &str| word.trim_start_matches('_').starts_with("hip") || word.starts_with("hsa_");
    match words(expression).find(|word| is_hips(word) && expression.contains(&format!("{word}("))) {
        Some(function) => format!("`{function}`"),
        None => format!("see `{file}.hip`"),
    }
}

fn short(result: &str) -> String {
    result
        .replace("hipSuccess", "Success")
        .replace("hipError", "")
        .replace("HSA_STATUS_ERROR_", "")
        .replace("HSA_STATUS_", "")
}

/// The text of a reason, which is string literals or the name of a constant that holds them.
fn reason(argument: &str, source: &str) -> Result<String> {
    let definition = || {
        let after = source.split(argument).nth(1)?;
        let end = after.find("\";").into_iter().chain(after.find("\"\n\n"));
        let lines = after[..end.min()? + 1].split("\n#").next()?;
        Some(lines.split("\n//").next().unwrap_or(lines))
    };
    let Some(literals) = argument
        .starts_with('"')
        .then_some(argument)
        .or_else(definition)
    else {
        bail!("the reason {argument} is not a string literal");
    };
    let literals = literals.replace("\\\"", "'");
    Ok(literals.split('"').skip(1).step_by(2).collect())
}

fn cell(items: &BTreeSet<String>, separator: &str) -> String {
    let items: Vec<_> = items.iter().map(|item| item.replace('|', "\\|")).collect();
    items.join(separator)
}

pub(super) fn page() -> Result<String> {
    let mut by_reason = BTreeMap::<_, (BTreeSet<_>, BTreeSet<_>)>::new();
    let mut by_code = BTreeMap::<_, BTreeSet<_>>::new();
    for (file, source) in oracle_sources()? {
        for (release, arguments) in uses_by_release(&source, "DIFFERS") {
            let [expression, amds, ours, why] = arguments[..] else {
                bail!("DIFFERS takes four arguments, not {arguments:?}");
            };
            let (calls, results) = by_reason.entry(reason(why, &source)?).or_default();
            calls.insert(subject(expression, &file) + &release);
            results.insert(format!("{} → {}", short(amds), short(ours)));
        }
        for (release, arguments) in uses_by_release(&source, "AMD_CRASHES") {
            let [expression, ours] = arguments[..] else {
                bail!("AMD_CRASHES takes two arguments, not {arguments:?}");
            };
            by_code
                .entry(short(ours))
                .or_default()
                .insert(subject(expression, &file) + &release);
        }
    }

    let row = |(why, (calls, results))| {
        format!(
            "| {} | {} | {why} |\n",
            cell(calls, ", "),
            cell(results, "; ")
        )
    };
    let mut rows: Vec<_> = by_reason
        .iter()
        .map(|(why, (calls, results))| row((why, (calls, results))))
        .collect();
    rows.sort();
    let mut page = INTRODUCTION.to_owned() + &rows.concat() + CRASHES;
    for (code, calls) in by_code {
        writeln!(page, "| {code} | {} |", cell(&calls, ", "))?;
    }
    Ok(page)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_difference_in_one_release_says_which() {
        assert_eq!(
            uses_by_release("DIFFERS_IN(7, a, 1, 2); DIFFERS(b, 3, 4);", "DIFFERS"),
            [
                (String::new(), vec!["b", "3", "4"]),
                (" (7)".into(), vec!["a", "1", "2"])
            ]
        );
    }

    #[test]
    fn commas_in_calls_and_in_strings_do_not_end_an_argument() {
        let source = r#"DIFFERS(hipFoo(a, (b)), 1, 2, "it is, (as" " said");"#;
        let found = uses(source, "DIFFERS");
        assert_eq!(
            found,
            [["hipFoo(a, (b))", "1", "2", r#""it is, (as" " said""#]]
        );
        assert_eq!(subject(found[0][0], "file"), "`hipFoo`");
        assert_eq!(reason(found[0][3], source).unwrap(), "it is, (as said");
    }
}
