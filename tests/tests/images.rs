//! Images of every kind, through the C interface.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use system_tests::{Program, Run, dist, finish, fixture};
use xtask::abi::Abi;

const INVALID_IMAGE: i64 = 200;

fn program(name: &str, gpus: &str) -> Command {
    let program = Program::c(&fixture(&format!("programs/{name}.c")));
    Run::on(gpus).command(program.link(dist().hip_library(Abi::HIP_7)).compile())
}

fn kernel(name: &str) -> Vec<u8> {
    fs::read(fixture(name)).unwrap()
}

fn saved(folder: &tempfile::TempDir, images: &[&[u8]]) -> Vec<PathBuf> {
    let save = |(index, image): (usize, &&[u8])| {
        let path = folder.path().join(index.to_string());
        fs::write(&path, image).unwrap();
        path
    };
    images.iter().enumerate().map(save).collect()
}

/// The code and message of each try, and the process's peak memory in KiB.
fn load(flags: &[&str], paths: &[PathBuf]) -> (Vec<(i64, String)>, i64) {
    let outcome = finish(program("load_images", "gfx90a").args(flags).args(paths)).succeeded();
    let lines = outcome
        .stdout
        .lines()
        .map(|line| line.split_once('\t').unwrap());
    let mut tries = Vec::from_iter(lines.map(|(code, text)| (code.parse().unwrap(), text.into())));
    let (peak, _) = tries.pop().unwrap();
    (tries, peak)
}

/// A compressed bundle whose zstd frame stores `plain` as it is, in one block.
fn compressed(version: u16, plain: &[u8]) -> Vec<u8> {
    let size = plain.len() as u32;
    let block = (size << 3 | 1).to_le_bytes();
    let frame = [
        &b"\x28\xb5\x2f\xfd\xa0"[..],
        &size.to_le_bytes(),
        &block[..3],
        plain,
    ]
    .concat();
    let sizes = match version {
        2 => [24 + frame.len() as u32, size]
            .map(u32::to_le_bytes)
            .concat(),
        _ => [32 + frame.len() as u64, size.into()]
            .map(u64::to_le_bytes)
            .concat(),
    };
    [
        &b"CCOB"[..],
        &version.to_le_bytes(),
        &[1, 0],
        &sizes,
        &[0; 8],
        &frame,
    ]
    .concat()
}

#[test]
fn each_wrong_kind_of_file_is_named_with_the_way_to_a_usable_one() {
    let version_2 = kernel("../crates/amdgpu-loader/kernels/targets.v2.gfx900.co");
    let mut unlinked = kernel("kernels/squares.gfx90a.co");
    unlinked[16] = 1;
    let cases: [(&[u8], _, _); 8] = [
        (&version_2, "version 2", "-mcode-object-version=5"),
        (b"module &m:1:0:$full:$large:$default;", "HSAIL", "--genco"),
        (b"HSA BRIG", "BRIG", "--genco"),
        (b"//\n// For sm_80\n//\n\n.version 7.0\n", "PTX", "--genco"),
        (b"BC\xc0\xde", "LLVM bitcode", "-mcpu="),
        (&unlinked, "unlinked object", "ld.lld -shared"),
        (&fs::read("/bin/sh").unwrap(), "host ELF", "--genco"),
        (
            b"extern \"C\" __global__ void f() {}",
            "source text",
            "--genco",
        ),
    ];
    let folder = tempfile::tempdir().unwrap();
    let (tries, _) = load(&[], &saved(&folder, &cases.map(|(image, ..)| image)));
    assert_eq!(tries.len(), 4 * cases.len());
    for (ways, (_, name, remedy)) in tries.chunks(4).zip(cases) {
        for (code, message) in ways {
            assert_eq!(*code, INVALID_IMAGE, "{message}");
            assert!(
                message.contains(name) && message.contains(remedy),
                "{message}"
            );
        }
    }
}

#[test]
fn compressed_bundles_end_where_their_headers_say() {
    let plain = kernel("kernels/probes.bundle");
    let with_magic = compressed(3, &[&plain[..], b"CCOB\x03\0\x01\0"].concat());
    let other = [&kernel("kernels/probes.gfx900.bundle")[..], b"CCOB"].concat();
    let joined = [compressed(2, &other), compressed(3, &plain)].concat();
    let images: [&[u8]; 5] = [
        &compressed(2, &plain),
        &compressed(3, &plain),
        &with_magic,
        &joined,
        &with_magic[..with_magic.len() - 1],
    ];
    let folder = tempfile::tempdir().unwrap();
    let (tries, _) = load(&["--by-path"], &saved(&folder, &images));
    let codes = Vec::from_iter(tries.iter().map(|(code, _)| *code));
    assert_eq!(codes, [0, 0, 0, 0, INVALID_IMAGE], "{tries:?}");
    assert!(tries[4].1.contains("truncated"), "{tries:?}");
}

#[test]
fn a_huge_file_is_refused_without_being_read() {
    let entries = [&b"__CLANG_OFFLOAD_BUNDLE__"[..], &5000u64.to_le_bytes()].concat();
    let cases: [(&[u8], u64, _); 3] = [
        (
            b"\x7fELF",
            17 << 30,
            "the most that a GPU code image may have",
        ),
        (
            b"GGUF",
            1 << 30,
            "neither a code object nor an offload bundle",
        ),
        (&entries, 1 << 30, "number of bundle entries is 5000"),
    ];
    let folder = tempfile::tempdir().unwrap();
    let paths = saved(&folder, &cases.map(|(start, ..)| start));
    for (path, (_, size, _)) in paths.iter().zip(cases) {
        File::options()
            .write(true)
            .open(path)
            .unwrap()
            .set_len(size)
            .unwrap();
    }
    let (tries, peak) = load(&["--by-path"], &paths);
    assert_eq!(tries.len(), cases.len());
    for ((code, message), (.., reason)) in tries.iter().zip(cases) {
        assert!(
            *code == INVALID_IMAGE && message.contains(reason),
            "{message}"
        );
    }
    assert!(peak < 100_000_000 / 1024, "{peak} KiB");
}

#[test]
fn only_a_bundle_that_is_used_is_unpacked_and_once_for_eight_devices() {
    let folder = tempfile::tempdir().unwrap();
    let bundle = saved(&folder, &[&compressed(3, &kernel("kernels/probes.bundle"))]);
    let run = |name, value| {
        let mut command = program("many_images", &["gfx90a"; 8].join(","));
        finish(command.args(&bundle).env(name, value)).succeeded()
    };
    let outcome = run("HIP_ENABLE_DEFERRED_LOADING", " True\r");
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("11111111", ""));

    // The C library's own variables have no call that could fail for them.
    for name in ["HIP_ENABLE_DEFERRED_LOADING", "AMD_LOG_LEVEL"] {
        let complaint = run(name, "lazy").stderr;
        assert!(
            complaint.starts_with(&format!("barehip: {name} is \"lazy\"; give")),
            "{complaint}"
        );
        assert_eq!(complaint.lines().count(), 1);
    }
}
