//! Builds with real compilers. `tests/consumer`, at the workspace's root, runs what they make.

use std::fs;

use amdgpu_loader::{CodeObject, select};
use hip_build::{Build, Error};

const KERNEL: &str =
    r#"extern "C" __global__ void NAME(int *out) { out[threadIdx.x] = gridDim.x; }"#;

fn build(source: &str, options: impl FnOnce(Build) -> Build) -> Result<Vec<u8>, Error> {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("one.hip");
    fs::write(&file, source).unwrap();
    let build = Build::new(file).output(folder.path().join("one.bundle"));
    Ok(fs::read(options(build).compile()?).unwrap())
}

fn has_kernel(bundle: &[u8], target: &str, name: &str) -> bool {
    let code = select(bundle, &target.parse().unwrap());
    code.is_ok_and(|code| CodeObject::parse(&code).unwrap().kernel(name).is_some())
}

#[track_caller]
fn assert_says<T>(result: Result<T, Error>, words: &str) {
    let said = format!("{:?}", result.err().expect("an error"));
    assert!(said.contains(words), "{said}");
}

#[test]
fn mistakes_are_explained() {
    assert_says(hip_build::compile("absent.hip"), "package's root");
    assert_says(
        build(KERNEL, |it| it.compiler("no-such-clang")),
        "apt install clang lld",
    );
    let bad_target = |it: Build| it.compiler("no-such-clang").target("sm_80");
    assert_says(build(KERNEL, bad_target), "\"sm_80\" is not a target");
}

#[test]
#[ignore = "needs clang-19"]
fn clang_builds_for_the_targets_that_were_named() {
    let clang = |it: Build| {
        it.compiler("clang-19")
            .target("gfx1100")
            .flag("-DNAME=named")
    };
    let bundle = build(KERNEL, clang).unwrap();
    assert!(has_kernel(&bundle, "gfx1100", "named"));
    assert!(!has_kernel(&bundle, "gfx90a", "named"));
    assert_says(
        build("int x = nonsense;", clang),
        "undeclared identifier 'nonsense'",
    );
    assert_says(
        build(KERNEL, |it| clang(it).target("gfx9999")),
        "invalid target ID",
    );
}

#[test]
#[ignore = "needs Debian's hipcc 5.2"]
fn an_old_hipcc_builds_for_the_default_targets_that_it_knows() {
    let bundle = build(KERNEL, |it| it.compiler("hipcc")).unwrap();
    assert!(has_kernel(&bundle, "gfx90a", "NAME"));
    assert!(!has_kernel(&bundle, "gfx1201", "NAME"));
}
