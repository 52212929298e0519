//! What HIP gained after 7.2, for which no runtime of AMD's here can be the oracle. The programs' expected values
//! are from the sources and headers of 7.15.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use system_tests::{Hip, Outcome, Program, Run, barehip, dist, finish, fixture};
use xtask::abi::Abi;

const TWO_GPUS: &str = "gfx90a,gfx90a";
/// `hipJitInputType`, and the program's own number for loading a module instead.
const SPIRV: &str = "103";
const BITCODE: &str = "100";
const MODULE: &str = "0";

fn source(name: &str) -> Program {
    Program::c(&fixture(&format!("programs/later_hip/{name}.c")))
}

fn run(on: Run, name: &str, arguments: &[&dyn AsRef<OsStr>]) -> Outcome {
    let program = source(name).link(dist().hip_library(Abi::HIP_7));
    let mut command = on.command(program.link("-ldl").link("-pthread").compile());
    finish(command.args(arguments)).succeeded()
}

fn squares() -> PathBuf {
    fixture("kernels/squares.gfx90a.co")
}

#[test]
fn execution_contexts_divide_the_compute_units_and_order_their_streams() {
    assert_eq!(
        run(Run::on(TWO_GPUS), "contexts", &[&"1", &squares()]).stdout,
        "ok\n"
    );
    assert_eq!(
        run(Run::on("gfx1100,gfx1100"), "contexts", &[&"2"]).stdout,
        "ok\n"
    );
}

#[test]
fn the_host_reaches_virtual_memory_unless_a_small_bar_hides_it() {
    assert_eq!(
        run(Run::on(TWO_GPUS), "memory", &[&squares(), &"1"]).stdout,
        "ok\n"
    );
    let small_bar = Run::on(TWO_GPUS).options("small-bar");
    assert_eq!(run(small_bar, "memory", &[&squares(), &"0"]).stdout, "ok\n");
}

#[test]
fn libraries_batches_limits_and_the_log_are_as_in_hip_7_15() {
    let outcome = run(Run::on(TWO_GPUS), "calls", &[&squares()]);
    assert_eq!(outcome.stdout, "ok\n");
    let lines = Vec::from_iter(outcome.stderr.lines().flat_map(|it| it.rsplit("] ").next()));
    assert_eq!(
        lines,
        [
            "barehip: __hipGetPCH is not implemented",
            "hipSetDevice(deviceId=1)",
            "hipSetDevice returned hipSuccess"
        ]
    );
}

#[test]
fn the_profiler_keeps_records_or_hands_them_over_in_chunks() {
    assert_eq!(
        run(Run::on("gfx90a"), "profiler", &[&squares()]).stdout,
        "ok\n"
    );
    assert_eq!(
        run(Run::on("gfx90a"), "profiler", &[]).stdout,
        "chunk 0: 10000 from 0, hipGetDevice\nexit\nchunk 1: 3 from 10000, hipSetDevice\n"
    );
}

fn link(comgr: &Path, kind: &str, input: &[u8]) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, input).unwrap();
    run(Run::on("gfx90a"), "linking", &[&comgr, &kind, &file.path()]).stdout
}

/// A bundle whose only entry is `module`.
fn bundle_of_spirv(module: &[u8]) -> Vec<u8> {
    let id = b"hip-spirv64-amd-amdhsa--amdgcnspirv";
    // Past what is read of every file, so that the entry must be chosen for reading.
    let offset = 0xe000;
    let numbers = [1, offset, module.len(), id.len()].map(usize::to_le_bytes);
    let mut bundle = [b"__CLANG_OFFLOAD_BUNDLE__", numbers.as_flattened(), id].concat();
    bundle.resize(offset, 0);
    [&bundle, module].concat()
}

fn stand_in_comgr() -> PathBuf {
    let library = source("comgr").flag("-fPIC").link("-shared");
    library.link("-Wl,-soname,libamd_comgr.so.3").compile()
}

/// What the stand-in takes for SPIR-V.
fn spirv(code: &[u8]) -> Vec<u8> {
    [&[0x03, 0x02, 0x23, 0x07], code].concat()
}

#[test]
fn comgr_is_sought_under_no_lock_and_not_at_every_failure() {
    let (comgr, file) = (stand_in_comgr(), tempfile::NamedTempFile::new().unwrap());
    fs::write(
        &file,
        bundle_of_spirv(&spirv(&fs::read(squares()).unwrap())),
    )
    .unwrap();
    for owner in ["program", "library"] {
        let outcome = run(
            Run::on("gfx90a"),
            "loader_lock",
            &[&owner, &comgr, &file.path()],
        );
        assert_eq!(outcome.stdout, "ok\n");
    }
}

#[test]
fn the_doctor_finds_spirv_and_comgr_and_compiles_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let [bundle, carrier] = ["bundle", "carrier.c"].map(|name| folder.path().join(name));
    // Compiling this would fail.
    fs::write(&bundle, bundle_of_spirv(&spirv(b"junk"))).unwrap();
    let section = format!(".section .hip_fatbin, \"a\"; .incbin {bundle:?}; .text");
    let text =
        format!("__asm__({section:?}); int hipInit(int); int main(void) {{ return hipInit(0); }}");
    fs::write(&carrier, text).unwrap();
    let program = Program::c(&carrier).link(dist().hip_library(Abi::HIP_7));
    let mut doctor = barehip();
    doctor
        .args(["doctor", "--sim", "gfx90a"])
        .arg(program.compile());
    std::os::unix::fs::symlink(stand_in_comgr(), folder.path().join("libamd_comgr.so.3")).unwrap();
    let report = finish(doctor.env("LD_LIBRARY_PATH", folder.path())).succeeded();
    assert!(report.stdout.contains("has SPIR-V for gfx90a"), "{report}");
}

#[test]
fn spirv_is_compiled_by_comgr_for_a_link_and_for_a_module() {
    let comgr = stand_in_comgr();
    let module = spirv(&fs::read(squares()).unwrap());
    let bundle = bundle_of_spirv(&module);
    for (kind, input) in [(SPIRV, &module), (SPIRV, &bundle), (MODULE, &bundle)] {
        assert_eq!(link(&comgr, kind, input), "ok\n");
    }
    let refusal = link(&comgr, SPIRV, &spirv(b"junk"));
    assert!(
        refusal.starts_with("9 ") && refusal.ends_with("error: bad module\n"),
        "{refusal}"
    );
    // Whichever comgr this machine has, if any, cannot read that module.
    let refusal = link("-".as_ref(), MODULE, &bundle);
    assert!(
        refusal.starts_with("209 ") && refusal.contains("comgr"),
        "{refusal}"
    );
}

#[test]
#[ignore = "needs clang-19 and ROCm"]
fn amds_comgr_links_bitcode() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let flags = "-xhip -O2 -c -emit-llvm --cuda-device-only --no-gpu-bundle-output -nogpuinc -nogpulib --offload-arch=gfx90a";
    let mut clang = Command::new("clang++-19");
    clang
        .args(flags.split(' '))
        .arg(fixture("kernels/squares.hip"));
    finish(clang.arg("-o").arg(file.path())).succeeded();
    let comgr = Hip::Six.amd_lib().join("libamd_comgr.so.2");
    assert_eq!(link(&comgr, BITCODE, &fs::read(&file).unwrap()), "ok\n");
    let refusal = link(&comgr, BITCODE, b"no bitcode");
    assert!(
        refusal.starts_with("9 hipLinkComplete: comgr failed"),
        "{refusal}"
    );
}
