//! The sequences of calls that PyTorch and vLLM make, and the ways in which their wheels load the runtime.

use std::fs;
use std::path::Path;
use std::process::Command;

use system_tests::{Hip, Program, Run, dist, finish, fixture};
use xtask::abi::Abi;

/// Little enough memory for a sequence to fill it.
const SMALL: &str = "vram=268435456";

fn check(run: &Run, sequences: &[&str]) {
    let program = Program::hip(&fixture("programs/frameworks/main.hip"), Hip::Seven);
    let program = program.flag("-w").compile();
    for sequence in sequences {
        let outcome = finish(run.command(&program).arg(sequence));
        if let Err(outcome) = run.judge_client(outcome, Hip::Seven) {
            panic!("{sequence}, {run:?}: {outcome}");
        }
    }
}

fn two_gpus(options: &str) -> Run {
    Run::on("gfx90a,gfx90a").options(&format!("{SMALL},{options}"))
}

const ON_ANY_BAR: [&str; 6] = [
    "caching_allocator",
    "shared_tensors",
    "private_pools",
    "failed_capture",
    "stream_ordered_backend",
    "sleep_and_wake",
];

const EXPANDABLE: [&str; 3] = [
    "expandable_segments",
    "shared_segments",
    "expandable_private_pools",
];

#[test]
#[ignore = "needs clang-19 and ROCm"]
fn pytorchs_and_vllms_sequences_give_right_results() {
    check(&two_gpus(""), &EXPANDABLE);
    check(&two_gpus(""), &ON_ANY_BAR);
    check(&two_gpus("small-bar"), &ON_ANY_BAR);
    // These kernels read what a peer's last kernel wrote, with no system-scope fence between. The model's caches do
    // not snoop, so with them the sums are stale, on AMD's runtime too.
    let unfenced = ["all_reduce", "all_reduce_one_gpu_each"];
    check(&two_gpus("fast"), &unfenced);
}

/// Builds `programs/SOURCE.c` as a library at `path`.
fn library(source: &str, path: &Path, soname: &str, flags: &[&str]) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let mut cc = Command::new("cc");
    cc.arg(fixture(&format!("programs/{source}.c")));
    cc.args(["-shared", "-fPIC", "-o"]).arg(path);
    finish(cc.arg(format!("-Wl,-soname,{soname}")).args(flags)).succeeded();
}

#[test]
fn each_layout_of_wheel_ends_with_one_runtime_which_is_ours() {
    let importer = Program::c(&fixture("programs/frameworks/wheel.c"));
    let importer = importer.link("-ldl").compile();
    let ours = dist().hip_library(Abi::HIP_7).canonicalize().unwrap();
    // AMD's wheels open the runtime by its path first. Those of pytorch.org have it beside the framework.
    for (bundled, is_opened_first) in [
        ("_rocm_sdk_core/lib/libamdhip64.so.7", true),
        ("torch/lib/libamdhip64.so", false),
    ] {
        let packages = tempfile::tempdir().unwrap();
        let bundled = packages.path().join(bundled);
        library("decoy", &bundled, "libamdhip64.so.7", &[]);
        let search = "-Wl,--disable-new-dtags,-rpath,$ORIGIN:$ORIGIN/../torch/lib";
        let users = ["torch/lib/libtorch_global_deps.so", "vllm/_C.so"].map(|name| {
            let path = packages.path().join(name);
            library("version", &path, name, &[bundled.to_str().unwrap(), search]);
            path
        });
        let mut import = Run::on("gfx90a").command(&importer);
        import.args(is_opened_first.then_some(&bundled)).args(users);
        let outcome = finish(&mut import).succeeded();
        let printed = (Path::new(outcome.stdout.trim_end()), &*outcome.stderr);
        assert_eq!(printed, (&*ours, ""));
    }
}
