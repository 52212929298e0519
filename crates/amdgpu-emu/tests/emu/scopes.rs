//! The cache bits and fences that LLVM emits for a scope must amount to that scope.

use crate::support::Gpu;

/// Each chip's kernels, with the log of each of `group`, `device` and `system` scope.
fn logs(operation: &str) -> [[String; 3]; 5] {
    let objects: [&[u8]; 5] = [
        include_bytes!("../../kernels/scopes.gfx90a.co"),
        include_bytes!("../../kernels/scopes.gfx942.co"),
        include_bytes!("../../kernels/scopes.gfx1030.co"),
        include_bytes!("../../kernels/scopes.gfx1100.co"),
        include_bytes!("../../kernels/scopes.gfx1201.co"),
    ];
    objects.map(|object| {
        let mut gpu = Gpu::load(object);
        let word = gpu.ram.allocate(vec![0; 4]);
        ["group", "device", "system"].map(|scope| {
            gpu.ram.log = Some(Vec::new());
            let kernel = format!("{operation}_{scope}");
            gpu.launch(&kernel, 1, 1, &[word]).unwrap();
            gpu.ram.log.take().unwrap().join(" ")
        })
    })
}

#[test]
fn a_load_has_its_scope_as_far_as_the_chip_tells_scopes_apart() {
    let expected = [
        ["Local", "Device", "Device"],
        ["Local", "Device", "System"],
        ["Local", "Device", "Device"],
        // gfx1100 has one spelling for all three.
        ["Device"; 3],
        ["Local", "Device", "System"],
    ];
    assert_eq!(logs("load"), expected);
}

#[test]
fn an_atomic_has_at_least_device_scope_before_gfx12() {
    let expected = [
        ["Device"; 3],
        ["Device", "Device", "System"],
        ["Device"; 3],
        ["Device"; 3],
        ["Local", "Device", "System"],
    ];
    assert_eq!(logs("add"), expected);
}

#[test]
fn only_an_acquire_beyond_the_group_invalidates() {
    let (first, both) = ("InvalidateVectorL1", "InvalidateL2 InvalidateVectorL1");
    // gfx10 and gfx11 have no instruction that acts on L2.
    let expected = [both, both, first, first, both].map(|system| ["", first, system]);
    assert_eq!(logs("acquire"), expected);
}

#[test]
fn only_a_release_beyond_one_l2_writes_it_back() {
    let back = "WriteBackL2";
    // Each XCC of a gfx942 has its own.
    let expected = [
        ["", "", back],
        ["", back, back],
        [""; 3],
        [""; 3],
        ["", "", back],
    ];
    assert_eq!(logs("release"), expected);
}
