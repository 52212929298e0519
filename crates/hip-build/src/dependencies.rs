//! The rules for `make` in which a compiler lists the files that it read.

use std::collections::BTreeSet;

pub(crate) fn listed_in(rules: &str) -> BTreeSet<String> {
    // No path holds a zero, so one can stand for the spaces that belong to a path.
    let rules = rules.replace("\\\n", " ").replace("\\ ", "\0");
    let lists = rules
        .lines()
        .filter_map(|rule| Some(rule.split_once(": ")?.1));
    let files = lists
        .flat_map(|list| list.split(' '))
        .filter(|word| !word.is_empty());
    let unescape = |word: &str| {
        word.replace('\0', " ")
            .replace("\\#", "#")
            .replace("$$", "$")
    };
    files.map(unescape).collect()
}

#[test]
fn every_rule_is_read_and_unescaped() {
    let rules = "my\\ a.o: a.hip \\\n  my\\ dir/\\#1$$.h\na.o: a.hip b.h\n";
    assert_eq!(
        Vec::from_iter(listed_in(rules)),
        ["a.hip", "b.h", "my dir/#1$.h"]
    );
}
