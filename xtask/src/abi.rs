//! The releases of `libamdhip64.so` that we stand in for: their sonames, exports and symbol versions.

use std::fmt::Write;

/// One major release of AMD's library.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Abi {
    /// The number that ends the soname.
    pub major: u32,
    /// The newest version node. A program that names a missing node does not load, so all older ones exist too.
    newest_node: &'static str,
}

/// Every ABI that `cargo xtask dist` links.
pub const ABIS: [Abi; 2] = [Abi::HIP_5, Abi::HIP_6];

/// The version node of our own functions, whose names start with `barehip`.
pub const EXTENSION_NODE: &str = "barehip_1";

const INITIALISER_PREFIX: &str = "barehip_select_abi_";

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
    /// HIP 6.0 to 6.3.
    pub const HIP_6: Self = Self {
        major: 6,
        newest_node: "hip_6.2",
    };

    /// The library's file name, by which programs ask for it.
    pub fn soname(self) -> String {
        format!("libamdhip64.so.{}", self.major)
    }

    /// The function of hip-capi that runs at load, to choose this release's struct layouts.
    pub fn initialiser(self) -> String {
        format!("{INITIALISER_PREFIX}{}", self.major)
    }

    /// AMD's version nodes, oldest first.
    pub fn nodes(self) -> Vec<&'static str> {
        let mut nodes: Vec<_> = sections().map(|section| section.node).collect();
        nodes.dedup();
        let newest = nodes.iter().position(|node| *node == self.newest_node);
        nodes.truncate(newest.expect("an ABI's newest node is in the table") + 1);
        nodes
    }

    /// The names that AMD exports, each with its node.
    pub fn symbols(self) -> Vec<(&'static str, &'static str)> {
        let nodes = self.nodes();
        sections()
            .filter(|section| nodes.contains(&section.node) && section.majors.contains(&self.major))
            .flat_map(|section| {
                section
                    .names
                    .split_whitespace()
                    .map(move |name| (name, section.node))
            })
            .collect()
    }

    /// A linker script that exports those of `defined` that are AMD's names or our extensions, and hides the rest.
    pub fn version_script(self, defined: &[&str]) -> String {
        let symbols = self.symbols();
        let mut script = String::new();
        let mut parent = "";
        for node in self.nodes() {
            let exports = defined
                .iter()
                .filter(|name| symbols.contains(&(**name, node)));
            writeln!(script, "{node} {{{} }} {parent};", global_list(exports)).unwrap();
            parent = node;
        }
        let extensions = defined
            .iter()
            .filter(|name| name.starts_with("barehip") && !name.starts_with(INITIALISER_PREFIX));
        writeln!(
            script,
            "{EXTENSION_NODE} {{{} local: *; }};",
            global_list(extensions)
        )
        .unwrap();
        script
    }
}

fn global_list<'a>(names: impl Iterator<Item = &'a &'a str>) -> String {
    let list: String = names.map(|name| format!(" {name};")).collect();
    if list.is_empty() {
        list
    } else {
        format!(" global:{list}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_exports_only_what_is_defined_and_belongs_to_the_abi() {
        let defined = [
            "hipMalloc",
            "hipGetDevicePropertiesR0600",
            "hipRegisterApiCallback",
            "memcpy",
            "barehipExtra",
            "barehip_select_abi_5",
        ];
        let five = Abi::HIP_5.version_script(&defined);
        assert!(
            five.starts_with(
                "hip_4.2 { global: hipMalloc; hipRegisterApiCallback; } ;\nhip_4.3 { } hip_4.2;\n"
            ),
            "{five}"
        );
        assert!(
            five.ends_with(
                "hip_5.6 { } hip_5.5;\nbarehip_1 { global: barehipExtra; local: *; };\n"
            ),
            "{five}"
        );

        let six = Abi::HIP_6.version_script(&defined);
        assert!(
            six.starts_with("hip_4.2 { global: hipMalloc; } ;\n"),
            "{six}"
        );
        assert!(
            six.contains("hip_6.0 { global: hipGetDevicePropertiesR0600; } hip_5.6;\n"),
            "{six}"
        );
    }
}
