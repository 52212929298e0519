//! Which GPUs to compile for.

use std::fs;
use std::path::Path;

use crate::{Error, variable};

/// One of each generation that the software GPU models.
const USUAL: [&str; 5] = ["gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201"];
const NODES: &str = "/sys/class/kfd/kfd/topology/nodes";

/// The GPUs of one build.
pub(crate) struct Targets {
    pub(crate) names: Vec<String>,
    /// Nobody asked for these, so one that the compiler does not know can be left out.
    pub(crate) are_defaults: bool,
}

/// Those in `HIP_BUILD_TARGETS`.
pub(crate) fn listed() -> Vec<String> {
    let list = variable("HIP_BUILD_TARGETS").unwrap_or_default();
    let list = list.to_string_lossy();
    let names = list.split([',', ';', ' ']).filter(|name| !name.is_empty());
    names.map(String::from).collect()
}

/// The first list that is not empty, or else the default targets.
pub(crate) fn choose(lists: [Vec<String>; 2]) -> Result<Targets, Error> {
    let asked = lists.into_iter().find(|list| !list.is_empty());
    let are_defaults = asked.is_none();
    let defaults = || [installed(NODES.as_ref()), USUAL.map(String::from).into()].concat();
    let mut names = asked.unwrap_or_else(defaults);
    // hipcc hands its arguments to a shell.
    let is_plain = |c: char| c.is_ascii_alphanumeric() || ":+-".contains(c);
    let is_target = |name: &String| name.starts_with("gfx") && name.chars().all(is_plain);
    if let Some(bad) = names.iter().find(|name| !is_target(name)) {
        return Err(Error(format!(
            "{bad:?} is not a target; name one such as gfx90a, as `barehip info` prints it"
        )));
    }
    names.sort();
    names.dedup();
    Ok(Targets {
        names,
        are_defaults,
    })
}

/// The GPUs that the driver lists. A CPU's node has version 0.
fn installed(nodes: &Path) -> Vec<String> {
    let name_of = |node: fs::DirEntry| {
        let properties = fs::read_to_string(node.path().join("properties")).ok()?;
        let mut lines = properties.lines();
        let version = lines.find_map(|line| line.strip_prefix("gfx_target_version "))?;
        let version = version
            .parse::<u32>()
            .ok()
            .filter(|&version| version != 0)?;
        let (major, minor, step) = (version / 10_000, version / 100 % 100, version % 100);
        Some(format!("gfx{major}{minor:x}{step:x}"))
    };
    (nodes.read_dir().into_iter().flatten().flatten())
        .filter_map(name_of)
        .collect()
}

/// Splits `gfx90a:xnack-` into the processor and its features.
pub(crate) fn parts(target: &str) -> (&str, impl Iterator<Item = &str>) {
    let mut parts = target.split(':');
    (parts.next().unwrap_or(target), parts)
}

#[test]
fn the_drivers_versions_become_names() {
    let nodes = tempfile::tempdir().unwrap();
    for version in [0, 90010, 110501] {
        let node = nodes.path().join(version.to_string());
        fs::create_dir(&node).unwrap();
        let properties = format!("simd_count 4\ngfx_target_version {version}\n");
        fs::write(node.join("properties"), properties).unwrap();
    }
    let mut names = installed(nodes.path());
    names.sort();
    assert_eq!(names, ["gfx1151", "gfx90a"]);
}
