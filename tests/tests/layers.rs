//! Which crate may use which, as `docs/architecture.md` draws it.

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;
use system_tests::finish;

/// Each crate of the workspace, and those of ours that its code may use. Tests and examples may use any.
const MAY_USE: &[(&str, &[&str])] = &[
    ("kfd-ioctl", &[]),
    ("amdgpu-loader", &[]),
    ("aql-queue", &["kfd-ioctl"]),
    ("hip-rt", &["amdgpu-loader", "aql-queue", "kfd-ioctl"]),
    ("hip-capi", &["hip-capi-macros", "hip-rt", "hsa-capi"]),
    (
        "hsa-capi",
        &["amdgpu-loader", "hip-capi-macros", "hip-rt", "kfd-ioctl"],
    ),
    ("hip-blas", &["hip-capi", "hip-rt"]),
    ("hip-capi-link", &[]),
    ("hip-capi-macros", &[]),
    ("hip-build", &[]),
    // The model reads packets and code for itself, so that one misreading cannot hide on both sides.
    ("amdgpu-emu", &[]),
    ("kfd-sim", &["amdgpu-emu", "kfd-ioctl"]),
    ("kfd-sim-preload", &["kfd-ioctl", "kfd-sim"]),
    (
        "barehip",
        &["amdgpu-loader", "hip-rt", "kfd-ioctl", "kfd-sim"],
    ),
    ("barehip-audit", &[]),
    ("xtask", &["hip-capi-link"]),
    ("system-tests", &["xtask"]),
];

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn members() -> Vec<Value> {
    let listed = finish(xtask::cargo().args(["metadata", "--no-deps", "--format-version", "1"]));
    let metadata: Value = serde_json::from_str(&listed.succeeded().stdout).unwrap();
    metadata["packages"].as_array().unwrap().clone()
}

#[test]
fn each_crate_uses_only_the_layers_below_it() {
    for member in members() {
        let name = text(&member["name"]);
        let row = MAY_USE.iter().find(|(user, _)| *user == name);
        let (_, allowed) = row.unwrap_or_else(|| panic!("{name} needs a row in MAY_USE"));
        for dependency in member["dependencies"].as_array().unwrap() {
            let used = text(&dependency["name"]);
            let is_ours = MAY_USE.iter().any(|(ours, _)| *ours == used);
            let is_allowed = dependency["kind"] == "dev" || allowed.contains(&used);
            assert!(!is_ours || is_allowed, "{name} may not use {used}");
        }
    }
}

#[test]
fn the_c_library_holds_only_these_outside_crates() {
    let tree = "tree -p hip-capi --edges normal,no-proc-macro --prefix none";
    let tree = finish(xtask::cargo().args(tree.split(' ')))
        .succeeded()
        .stdout;
    let linked: BTreeSet<_> = (tree.lines())
        .filter_map(|line| line.split(' ').next())
        .filter(|name| MAY_USE.iter().all(|(ours, _)| ours != name))
        .collect();
    assert_eq!(
        Vec::from_iter(linked).join(" "),
        "adler2 bitflags bytemuck cfg-if crossbeam-channel crossbeam-utils goblin libc lock_api log memmap2 memoffset miniz_oxide nix num-traits parking_lot parking_lot_core plain rmp rmp-serde ruzstd scopeguard scroll serde serde_core smallvec thiserror"
    );
}

/// The runtime reaches a GPU only through `dyn Driver`, and links no part of the model (see above). That
/// leaves it two ways to ask whether its GPU is real: by the model's names, and by the driver's type.
#[test]
fn the_runtime_neither_names_the_software_gpu_nor_asks_for_its_drivers_type() {
    const MODEL: [&str; 4] = ["KFD_SIM", "kfd_sim", "kfd-sim", "LD_PRELOAD"];
    const TYPE: [&str; 3] = ["TypeId", "type_id(", "type_name_of_val"];
    let asks = |line: &&str| {
        let can_downcast = line.contains("Driver") && line.contains("Any");
        can_downcast || MODEL.iter().chain(&TYPE).any(|word| line.contains(word))
    };
    let mut read = 0;
    for name in [
        "kfd-ioctl",
        "amdgpu-loader",
        "aql-queue",
        "hip-rt",
        "hip-capi",
        "hsa-capi",
    ] {
        let mut folders = vec![
            xtask::workspace_root()
                .join("crates")
                .join(name)
                .join("src"),
        ];
        while let Some(folder) = folders.pop() {
            for path in folder
                .read_dir()
                .unwrap()
                .map(|entry| entry.unwrap().path())
            {
                if path.is_dir() {
                    folders.push(path);
                    continue;
                }
                let source = fs::read_to_string(&path).unwrap();
                let mut code = source
                    .lines()
                    .filter(|line| !line.trim_start().starts_with("//"));
                assert_eq!(code.find(asks), None, "in {}", path.display());
                read += 1;
            }
        }
    }
    assert!(read > 100, "only {read} files were read");
}
