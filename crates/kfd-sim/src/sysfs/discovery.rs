//! The folder in which amdgpu lists the versions of a GPU's blocks. Clients that write registers
//! read it.

use super::Sysfs;
use crate::chip::Chip;

/// The hardware ids of graphics and compute, the copy engine, and the bus interface.
const BLOCKS: [&str; 3] = ["11", "42", "108"];

fn versions(chip: &str) -> Option<[[u32; 3]; 3]> {
    Some(match chip {
        "gfx90a" => [[9, 4, 2], [4, 4, 0], [7, 4, 4]],
        "gfx942" => [[9, 4, 3], [4, 4, 2], [7, 9, 0]],
        "gfx1030" => [[10, 3, 0], [5, 2, 0], [3, 3, 0]],
        "gfx1100" => [[11, 0, 0], [6, 0, 0], [4, 3, 0]],
        "gfx1151" => [[11, 5, 1], [6, 1, 1], [7, 11, 1]],
        "gfx1201" => [[12, 0, 1], [7, 0, 1], [6, 3, 1]],
        _ => return None,
    })
}

pub(super) fn add(sysfs: &mut Sysfs, device: &str, chip: &Chip) {
    let versions = versions(chip.name).into_iter().flatten();
    for (block, [major, minor, revision]) in BLOCKS.iter().zip(versions) {
        sysfs.lines(
            &format!("{device}/ip_discovery/die/0/{block}/0"),
            &[
                ("major", &major),
                ("minor", &minor),
                ("revision", &revision),
            ],
        );
    }
}
