//! The folder in which amdgpu lists the versions of a GPU's blocks. Clients that write registers
//! read it.

use crate::Config;
use crate::topology::{Entry, folder, render_minor};

/// The hardware ids of graphics and compute, the copy engine, and the bus interface.
const BLOCKS: [&str; 3] = ["11", "42", "108"];
const PARTS: [&str; 3] = ["major", "minor", "revision"];

fn versions(chip: &str) -> Option<[[u32; 3]; 3]> {
    Some(match chip {
        "gfx90a" => [[9, 4, 2], [4, 4, 0], [7, 4, 4]],
        "gfx942" => [[9, 4, 3], [4, 4, 2], [7, 9, 0]],
        "gfx1030" => [[10, 3, 0], [5, 2, 0], [3, 3, 0]],
        "gfx1100" => [[11, 0, 0], [6, 0, 0], [4, 3, 0]],
        "gfx1201" => [[12, 0, 1], [7, 0, 1], [6, 3, 1]],
        _ => return None,
    })
}

/// The render node's number, and the part of `path` below the folder.
pub(crate) fn relative(path: &str) -> Option<(&str, &str)> {
    (path.strip_prefix("/sys/class/drm/renderD")?).split_once("/device/ip_discovery")
}

pub(crate) fn look_up(config: &Config, path: &str) -> Option<Entry> {
    let (minor, rest) = relative(path)?;
    let gpu = (0..config.chips.len()).find(|&gpu| minor.parse() == Ok(render_minor(gpu)))?;
    let versions = versions(config.chips[gpu].name)?;
    let place = |names: [&str; 3], name| names.iter().position(|&other| other == name);
    Some(match Vec::from_iter(rest.split_terminator('/'))[..] {
        [] => folder(&["die"]),
        ["", "die"] => folder(&["0"]),
        ["", "die", "0"] => folder(&BLOCKS),
        ["", "die", "0", block] if BLOCKS.contains(&block) => folder(&["0"]),
        ["", "die", "0", block, "0"] if BLOCKS.contains(&block) => folder(&PARTS),
        ["", "die", "0", block, "0", part] => Entry::File(format!(
            "{}\n",
            versions[place(BLOCKS, block)?][place(PARTS, part)?]
        )),
        _ => return None,
    })
}
