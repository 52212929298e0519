//! Which compiler and targets a build gets.

use std::fs;

use amdgpu_loader::{CodeObject, select};
use hip_build::{Build, Error};
use hip_rt::LaunchConfig;

use crate::{again, assert_says, device, part, passes};

const KERNEL: &str =
    r#"extern "C" __global__ void NAME(int *out) { out[threadIdx.x] = gridDim.x; }"#;

fn build(source: &str, options: impl FnOnce(Build) -> Build) -> Result<Vec<u8>, Error> {
    options(Build::from_source(source)).to_bundle()
}

fn has_kernel(bundle: &[u8], target: &str, name: &str) -> bool {
    let code = select(bundle, &target.parse().unwrap());
    code.is_ok_and(|code| CodeObject::parse(&code).unwrap().kernel(name).is_some())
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
#[ignore = "needs Debian's hipcc 5.2, and clang-19 or later"]
fn the_compiler_that_knows_most_targets_is_used_unless_the_source_needs_another() {
    assert!(has_kernel(
        &build(KERNEL, |it| it).unwrap(),
        "gfx1201",
        "NAME"
    ));
    let needs_rocm = format!("hipTextureObject_t image;\n{KERNEL}");
    let bundle = build(&needs_rocm, |it| it).unwrap();
    assert!(has_kernel(&bundle, "gfx90a", "NAME") && !has_kernel(&bundle, "gfx1201", "NAME"));
}

#[test]
#[ignore = "needs clang-19, with its bundler"]
fn clangs_bundler_reads_our_bundles_and_writes_the_compressed_ones() {
    let clang = |it: Build| it.compiler("clang-19").target("gfx90a:xnack-:sramecc+");
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, build(KERNEL, clang).unwrap()).unwrap();
    let mut bundler = std::process::Command::new("clang-offload-bundler-19");
    bundler
        .args(["--list", "--type=o", "--input"])
        .arg(file.path());
    let listed = String::from_utf8(bundler.output().unwrap().stdout).unwrap();
    assert!(
        listed.contains("hipv4-amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-\n"),
        "{listed}"
    );

    let small = build(KERNEL, |it| clang(it).flag("--offload-compress")).unwrap();
    assert!(small.starts_with(b"CCOB"));
    assert!(has_kernel(&small, "gfx90a:sramecc+:xnack-", "NAME"));
}

#[test]
#[ignore = "needs clang-19"]
fn text_is_compiled_at_run_time_with_no_trace() {
    if part().is_some() {
        let device = device("gfx942");
        let bundle = hip_build::compile_source(KERNEL, &device.properties().target).unwrap();
        let kernel = device
            .load_module(&bundle)
            .unwrap()
            .function("NAME")
            .unwrap();
        let stream = device.default_stream();
        let mut out = stream.zeros::<i32>(2).unwrap();
        // SAFETY: one block writes two numbers.
        unsafe { stream.launch(&kernel, LaunchConfig::new(1, 2), &[&mut out]) }.unwrap();
        return assert_eq!(stream.download(&out).unwrap(), [1, 1]);
    }
    let folder = tempfile::tempdir().unwrap();
    let mut child = again("child");
    child.env_clear().env("HIP_BUILD_TEST_PART", "child");
    child.env("PATH", std::env::var_os("PATH").unwrap());
    child.env("HIP_BUILD_TARGETS", "gfx1030");
    let (out, _) = passes(child.env("TMPDIR", folder.path()).current_dir(&folder));
    assert!(!out.contains("cargo::"), "{out}");
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
#[ignore = "needs clang-22 and Debian's hipcc"]
fn cargo_hears_of_the_sources_files_and_of_none_of_ours() {
    if let Some(compiler) = part() {
        let build = Build::new("one.hip").compiler(compiler).target("gfx90a");
        return drop(build.compile().unwrap());
    }
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("one.hip"), "#include \"two.h\"").unwrap();
    fs::write(folder.path().join("two.h"), KERNEL).unwrap();
    let out_dir = folder.path().join("out");
    for compiler in ["clang-22", "hipcc"] {
        let (out, _) = passes(
            again(compiler)
                .current_dir(&folder)
                .env("OUT_DIR", &out_dir),
        );
        let files = Vec::from_iter(
            out.lines()
                .filter_map(|it| it.strip_prefix("cargo::rerun-if-changed=")),
        );
        let has = |name| files.iter().any(|file| file.ends_with(name));
        assert!(
            has("one.hip") && has("two.h") && !out.contains("warning"),
            "{out}"
        );
        assert!(!files.iter().any(|file| file.contains("/out/")), "{out}");
        let functions = fs::read_to_string(out_dir.join("one.bundle.rs")).unwrap();
        assert!(
            functions.contains("out: impl ::hip_rt::PointerMut<i32>"),
            "{functions}"
        );
    }
}
