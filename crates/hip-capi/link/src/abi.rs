//! The releases of `libamdhip64.so` that we replace: their sonames, exports and symbol versions.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::LazyLock;

/// One major release of AMD's library.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Abi {
    /// The number that ends the soname.
    pub major: u32,
    /// The newest version node. A program that names a missing node does not load, so all older ones exist too.
    newest_node: &'static str,
}

/// Every ABI that `cargo xtask dist` links.
pub const ABIS: [Abi; 3] = [Abi::HIP_5, Abi::HIP_6, Abi::HIP_7];

/// The version node of the functions that AMD's libraries lack.
pub const EXTENSION_NODE: &str = "barehip_1";

const PROFILER_NODE: &str = "hip_profiler_ext";

/// Some names that share a version node and a span of releases.
struct Section {
    node: &'static str,
    majors: std::ops::RangeInclusive<u32>,
    names: &'static str,
}

fn sections() -> impl Iterator<Item = Section> {
    include_str!("symbol_versions.txt")
        .split("\n[")
        .skip(1)
        .map(|text| {
            let (heading, names) = text.split_once(']').expect("a heading is closed");
            let major = |word: &str| word.parse().expect("a major release is a number");
            let (node, majors) = match heading.split(' ').collect::<Vec<_>>()[..] {
                [node] => (node, 0..=u32::MAX),
                [node, "since", first] => (node, major(first)..=u32::MAX),
                [node, "until", last] => (node, 0..=major(last)),
                _ => panic!("bad heading in symbol_versions.txt: {heading}"),
            };
            Section {
                node,
                majors,
                names,
            }
        })
}

impl Abi {
    /// HIP 5.0 to 5.7.
    pub const HIP_5: Self = Self {
        major: 5,
        newest_node: "hip_5.6",
    };
    /// HIP 6.0 to 6.4.
    pub const HIP_6: Self = Self {
        major: 6,
        newest_node: "hip_6.4",
    };
    /// HIP 7.0 to 7.15.
    pub const HIP_7: Self = Self {
        major: 7,
        newest_node: "hip_7.14",
    };

    /// The library's file name, by which programs ask for it.
    pub fn soname(self) -> String {
        format!("libamdhip64.so.{}", self.major)
    }

    /// AMD's version nodes, oldest first.
    pub fn nodes(self) -> Vec<&'static str> {
        let mut nodes: Vec<_> = sections().map(|section| section.node).collect();
        nodes.dedup();
        let newest = nodes.iter().position(|node| *node == self.newest_node);
        nodes.truncate(newest.expect("an ABI's newest node is in the table") + 1);
        nodes
    }

    /// The names that the library exports, each with its node.
    pub fn symbols(self) -> Vec<(&'static str, &'static str)> {
        let mut nodes = self.nodes();
        nodes.push(EXTENSION_NODE);
        sections()
            .filter(|section| nodes.contains(&section.node) && section.majors.contains(&self.major))
            .flat_map(|section| {
                section
                    .names
                    .split_whitespace()
                    .map(move |entry| (parse(entry).0, section.node))
            })
            .collect()
    }

    /// A linker script that exports [`Self::symbols`], and hides the rest.
    pub fn version_script(self) -> String {
        let symbols = self.symbols();
        let names_in = |wanted| -> String {
            let members = symbols.iter().filter(|(_, node)| *node == wanted);
            members.map(|(name, _)| format!(" {name};")).collect()
        };
        let mut script = String::new();
        let mut parent = "";
        for node in self.nodes() {
            writeln!(script, "{node} {{ global:{} }} {parent};", names_in(node)).unwrap();
            // The profiler's node is a side branch.
            if node != PROFILER_NODE {
                parent = node;
            }
        }
        let ours = names_in(EXTENSION_NODE);
        script + &format!("{EXTENSION_NODE} {{ global:{ours} local: *; }};\n")
    }
}

/// What an export leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target<'a> {
    /// The function of this name, which is as a rule the export's own.
    Function(&'a str),
    /// This function, with the thread's own stream in place of the null stream.
    PerThread(&'a str),
}

/// An entry of the table: an export's symbol, and its target.
fn parse(entry: &str) -> (&str, Target<'_>) {
    match (entry.split_once('='), entry.split_once('@')) {
        (Some((symbol, function)), _) => (symbol, Target::Function(function)),
        (_, Some((symbol, function))) => (symbol, Target::PerThread(function)),
        _ => (entry, Target::Function(entry)),
    }
}

/// What the table says that `symbol` leads to.
pub fn target(symbol: &str) -> Target<'_> {
    static TARGETS: LazyLock<BTreeMap<&str, Target>> = LazyLock::new(|| {
        let entries = sections().flat_map(|section| section.names.split_whitespace());
        entries.map(parse).collect()
    });
    let found = TARGETS.get(symbol).copied();
    found.unwrap_or(Target::Function(symbol))
}

/// The C function for which a C++ symbol is another name. Any other symbol is returned as it is.
pub fn plain_name(symbol: &str) -> &str {
    match target(symbol) {
        Target::Function(name) => name,
        Target::PerThread(_) => symbol,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cpp_name_and_variant_leads_to_the_function_that_it_spells() {
        for (symbol, _) in ABIS.into_iter().flat_map(Abi::symbols) {
            match target(symbol) {
                Target::PerThread(name) => assert_eq!(symbol, format!("{name}_spt")),
                Target::Function(name) if symbol.starts_with("_Z") => {
                    assert!(
                        symbol.contains(&format!("{}{name}", name.len())),
                        "{symbol}"
                    );
                }
                Target::Function(name) => assert_eq!(symbol, name),
            }
        }
    }
}
