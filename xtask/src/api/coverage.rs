//! `reference/api-coverage.md`: which exports work, by what the built archive defines.

use std::collections::BTreeSet;
use std::fmt::Write;

use crate::abi::{ABIS, plain_name};
use crate::dist::Dist;

const INTRODUCTION: &str = "\
# API coverage

`cargo xtask api` writes this page from the built library.

Each library exports every name that AMD's does, so that programs load. A function that is not implemented returns
`hipErrorNotSupported` and logs its name. A C++ name counts with its C function. [The manual](../docs/behaviour.md) gives the limits
of the functions that are implemented.

| Library | Functions | Implemented | Not implemented |
|---|---|---|---|
";

pub(super) fn page(dist: &Dist) -> String {
    let mut page = INTRODUCTION.to_owned();
    let mut all = BTreeSet::new();
    for abi in ABIS {
        let names: BTreeSet<_> = abi
            .symbols()
            .iter()
            .map(|(name, _)| plain_name(name))
            .collect();
        let working = names.iter().filter(|name| dist.implements(name)).count();
        let (soname, count) = (abi.soname(), names.len());
        writeln!(
            page,
            "| `{soname}` | {count} | {working} | {} |",
            count - working
        )
        .unwrap();
        all.extend(names);
    }
    let stubs = all.iter().filter(|name| !dist.implements(name));
    let list = Vec::from_iter(stubs.map(|name| format!("`{name}`"))).join(", ");
    format!(
        "{page}\n## Not implemented\n\n{}\n",
        textwrap::fill(&list, 120)
    )
}
