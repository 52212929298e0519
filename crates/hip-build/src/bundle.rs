//! Writes clang's offload bundle. Its own bundler is a package apart in Debian, and rustc has none.
//!
//! After the magic and the number of entries, each entry has the offset and size of its code, and the
//! length and text of its name. All numbers have 64 bits.

use crate::targets;

const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
/// Every bundle has an entry for the host, which is empty here.
const HOST: &str = "host-x86_64-unknown-linux-gnu-";
const ALIGNMENT: usize = 4096;

/// The bundle of these targets' code objects.
pub(crate) fn of(objects: &[(&str, &[u8])]) -> Vec<u8> {
    let mut entries = vec![(HOST.to_owned(), &[][..])];
    entries.extend(
        objects
            .iter()
            .map(|&(target, code)| (name_of(target), code)),
    );
    let word = |number: usize| (number as u64).to_le_bytes();
    let table_size: usize = entries.iter().map(|(name, _)| 24 + name.len()).sum();

    let mut table = [MAGIC, &word(entries.len())].concat();
    let mut bundle = vec![0; table.len() + table_size];
    for (name, code) in entries {
        bundle.resize(bundle.len().next_multiple_of(ALIGNMENT), 0);
        table.extend([bundle.len(), code.len(), name.len()].map(word).concat());
        table.extend(name.bytes());
        bundle.extend(code);
    }
    bundle[..table.len()].copy_from_slice(&table);
    bundle
}

fn name_of(target: &str) -> String {
    let (processor, features) = targets::parts(target);
    let mut parts = Vec::from_iter(features);
    parts.sort();
    parts.insert(0, processor);
    format!("hipv4-amdgcn-amd-amdhsa--{}", parts.join(":"))
}
