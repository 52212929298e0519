//! Rust's names for those of C++.

use std::collections::BTreeSet;

const KEYWORDS: &str = "abstract as async await become box break const continue do dyn else enum extern false \
    final fn for gen if impl in let loop macro match mod move mut override priv pub ref return static struct trait \
    true try type typeof unsafe unsized use virtual where while yield";
/// The keywords that `r#` cannot escape.
const NEVER: [&str; 5] = ["_", "crate", "self", "Self", "super"];

/// `nn::scale<const float *, -4>` becomes `nn_scale_const_float_ptr_neg4`.
pub(super) fn flatten(name: &str) -> String {
    let is_plain = |letter: char| letter.is_alphanumeric() || letter == '_';
    let name = name.replace('*', " ptr ").replace('-', "neg");
    let (head, arguments) = name.split_once('<').unwrap_or((&name, ""));
    let head = head.split(|letter| !is_plain(letter));
    // So that an instance for `__half` ends in `_half`.
    let arguments = (arguments.split(|letter| !is_plain(letter))).map(|it| it.trim_matches('_'));
    Vec::from_iter(head.chain(arguments).filter(|word| !word.is_empty())).join("_")
}

/// The names of one of Rust's scopes.
pub(super) struct Names(BTreeSet<String>);

impl Names {
    pub(super) fn besides(taken: &str) -> Self {
        Self(taken.split(' ').chain(NEVER).map(String::from).collect())
    }

    /// An identifier for `wanted` that this scope has not given out before.
    pub(super) fn claim(&mut self, wanted: &str) -> String {
        let mut name = flatten(wanted);
        if !name.starts_with(|letter: char| letter.is_alphabetic() || letter == '_') {
            name.insert(0, '_');
        }
        while !self.0.insert(name.clone()) {
            name.push('_');
        }
        match KEYWORDS.split(' ').any(|keyword| keyword == name) {
            true => format!("r#{name}"),
            false => name,
        }
    }
}

#[test]
fn every_name_becomes_an_identifier_of_its_own() {
    let mut names = Names::besides("load");
    for (wanted, given) in [
        (
            "nn::scale<const float *, -4>",
            "nn_scale_const_float_ptr_neg4",
        ),
        ("sum<__half>", "sum_half"),
        ("a::b", "a_b"),
        ("a_b", "a_b_"),
        ("move", "r#move"),
        ("self", "self_"),
        ("load", "load_"),
        ("größe", "größe"),
        ("$1", "_1"),
    ] {
        assert_eq!(names.claim(wanted), given);
    }
}
