//! `barehip launch`.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use system_tests::{Outcome, Program, barehip, dist, finish, fixture};
use tempfile::TempDir;
use xtask::clients::rocm_prefix;

/// A working folder, with the floats 1 to 4 in `x.bin`.
struct Folder(TempDir);

fn floats(values: [f32; 4]) -> Vec<u8> {
    values.map(f32::to_le_bytes).concat()
}

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        fs::write(folder.path("x.bin"), floats([1., 2., 3., 4.])).unwrap();
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn command(&self, file: &Path, words: &str) -> Command {
        let mut command = barehip();
        command
            .args(["launch", "--sim", "gfx90a"])
            .arg(file)
            .args(words.split(' '))
            .current_dir(&self.0);
        command
    }

    fn launch(&self, words: &str) -> Outcome {
        finish(&mut self.command(&fixture("kernels/signatures.bundle"), words))
    }
}

#[test]
fn scalars_take_their_parameters_types() {
    let folder = Folder::new();
    // The 2 is a float, since the mangled name says so.
    folder
        .launch("scale<float> --grid 2 --block 2 2 in:x.bin out:f32:4:y.bin")
        .succeeded();
    assert_eq!(folder.read("y.bin"), floats([2., 4., 6., 8.]));

    for (text, factor) in [
        ("-2.5e-1", -0.25),
        ("-.5", -0.5),
        ("-0x10", -16.),
        ("-inf", f32::NEG_INFINITY),
    ] {
        let words = format!("scale<float> {text} in:x.bin out:f32:4:y.bin --block 4");
        folder.launch(&words).succeeded();
        assert_eq!(
            folder.read("y.bin"),
            floats([1., 2., 3., 4.].map(|x| x * factor))
        );
    }

    for pair in ["i16:-3,4", "bytes:fdff0400"] {
        folder
            .launch(&format!(
                "widen out:i64:6:wide -128 true {pair} 0xffffffffffffffff"
            ))
            .succeeded();
        assert_eq!(
            folder.read("wide"),
            [-128, 1, -3, 4, -1, 0].map(i64::to_le_bytes).concat()
        );
    }
}

#[test]
fn a_kernel_is_found_by_its_name_in_any_script() {
    let folder = Folder::new();
    let mut bundle = fs::read(fixture("kernels/signatures.bundle")).unwrap();
    // The metadata's name for it, which has the length of the new one.
    let (old, new) = (b"\xb3_Z10copy_bytesPKcPc", "_ZN2ns6複写EPKcPc");
    let at = bundle.windows(old.len()).position(|it| it == old).unwrap();
    bundle[at + 1..][..old.len() - 1].copy_from_slice(new.as_bytes());
    fs::write(folder.path("renamed"), bundle).unwrap();
    for name in ["複写", "ns::複写", "複写(char*,char*)"] {
        let words = format!("{name} --block 16 in:x.bin out:f32:4:y.bin");
        let outcome = finish(&mut folder.command(&folder.path("renamed"), &words)).succeeded();
        assert!(outcome.stdout.contains("ns::複写, grid"), "{outcome}");
        assert_eq!(folder.read("y.bin"), folder.read("x.bin"));
    }
}

#[test]
fn a_scalar_of_unknown_type_goes_by_its_spelling_and_the_report_says_so() {
    let folder = Folder::new();
    for (text, bits) in [
        ("-7", -7),
        ("-0x10", -16),
        ("4294967295", -1),
        ("2.0", 0x4000_0000),
        ("f32:2", 0x4000_0000),
    ] {
        let words = format!("squares --block 64 zeros:i32:64 out:i32:64:y {text}");
        let outcome =
            finish(&mut folder.command(&fixture("kernels/squares.gfx90a.co"), &words)).succeeded();
        assert_eq!(folder.read("y"), i32::to_le_bytes(bits).repeat(64));
        assert_eq!(
            outcome.stdout.contains("by its spelling"),
            !text.contains(':')
        );
    }
}

#[test]
fn types_of_one_size_are_not_taken_for_each_other() {
    let folder = Folder::new();
    // 1.5 is 0x3e00 in IEEE's binary16, and 0x3fc00000 in binary32, whose upper half bfloat16 is.
    for (words, expected) in [
        ("store<_Float16> 1.5 out:f16:1:y", &[0x00, 0x3e][..]),
        ("store<std::bfloat16_t> 1.5 out:bf16:1:y", &[0xc0, 0x3f]),
        ("store<__hip_bfloat16> 2 out:bf16:1:y", &[0x00, 0x40]),
        ("untyped bf16:1.5 out:bf16:1:y", &[0xc0, 0x3f]),
        ("store<__hip_fp8_e4m3> u8:0x3c out:u8:1:y", &[0x3c]),
        (
            "store_pair f32:0,2 out:c64:1:y",
            &[0, 0, 0, 0, 0, 0, 0, 0x40],
        ),
    ] {
        folder.launch(words).succeeded();
        assert_eq!(folder.read("y"), expected, "{words}");
    }
    folder.launch("untyped bf16:1 out:bf16:1:b.npy").succeeded();
    folder
        .launch("store<__hip_bfloat16> 1 inout:b.npy")
        .succeeded();
    folder
        .launch("store<__hip_fp8_e4m3> u8:200 out:u8:1:u.npy")
        .succeeded();
    for (words, cause) in [
        ("untyped 1.5 null", "f16:NUMBER, bf16:NUMBER"),
        ("store<__hip_bfloat16> f16:1 null", "it is bf16, not f16"),
        ("store<__hip_bfloat16> 1 out:f16:1:y", "array holds f16"),
        ("store<_Float16> 1 in:b.npy", "array holds bf16"),
        ("store<__hip_fp8_e4m3> 2 null", "give their bits"),
        ("store<__hip_fp8_e4m3> u8:2 zeros:f32:1", "give their bits"),
        ("store_pair 2.0 null", "several numbers"),
        ("store_pair i32:1,2 null", "it is f32, not i32"),
        ("store_pair f32:1,2 zeros:f64:1", "array holds f64"),
        ("store<Pair> 2 null", "not one that `launch` knows"),
        ("store<signedchar> u8:200 null", "cannot hold 200"),
        ("store<signedchar> 1 in:u.npy", "element 0"),
        ("store<signedchar> 1 zeros:f32:1", "array holds f32"),
    ] {
        folder.launch(words).assert_ends_with(1, cause);
    }
}

#[test]
fn a_file_of_another_format_is_neither_read_nor_written_over() {
    let (folder, table) = (Folder::new(), &b"1.0,2.0\n3.0,4.0\n"[..]);
    for (name, contents, mode, cause) in [
        ("t.csv", table, "in", "format .csv"),
        ("t.CSV", table, "inout", "format .csv"),
        ("t.txt", table, "out:f32:4", "format .txt"),
        ("t.npy.gz", &[1; 16], "inout", "format .gz"),
        ("t", table, "inout", "holds text"),
        ("t.bin", b"", "inout", "is empty"),
        ("t.dat", table, "in", "holds text"),
        ("model.bin", b"PK\x03\x04\0\0\0\0", "inout", "zip archive"),
    ] {
        fs::write(folder.path(name), contents).unwrap();
        let outcome = folder.launch(&format!("scale<float> 2 in:x.bin {mode}:{name}"));
        outcome.assert_ends_with(1, cause);
        assert_eq!(folder.read(name), contents);
    }
    let words = "copy_bytes --block 16 in:raw:t.csv out:u8:16:raw:copy.txt";
    folder.launch(words).succeeded();
    assert_eq!(folder.read("copy.txt"), table);
}

#[test]
fn flags_give_the_shape_however_they_are_typed() {
    let folder = Folder::new();
    for [grid, block, lds] in [["2,3,4", "5,1,2", "512"], [" 2, 3, 4,", "5X1x2\r", " 512 "]] {
        let mut command = folder.command(
            &fixture("kernels/signatures.bundle"),
            "shape OUT:U32:3:shape --json",
        );
        let outcome =
            finish(command.args(["--grid", grid, "--block", block, "--lds", lds])).succeeded();
        assert_eq!(
            folder.read("shape"),
            [10, 3, 8].map(u32::to_le_bytes).concat()
        );
        let mut report: Value = serde_json::from_str(&outcome.stdout).unwrap();
        assert!(report["milliseconds"].take().as_f64().unwrap() > 0.0);
        let expected = json!({
            "kernel": "shape", "target": "gfx90a:sramecc+:xnack-", "software": true,
            "grid": [2, 3, 4], "block": [5, 1, 2], "milliseconds": null, "outputs": ["shape"],
        });
        assert_eq!(report, expected);
    }
    for grid in ["", "0", "1,,2", "1,2,3,4", "1.5", "0x10", "4294967296"] {
        let outcome = folder.launch(&format!("shape null --grid={grid}"));
        assert!(
            outcome.status.code() == Some(2) && outcome.stderr.contains("one to three numbers"),
            "{outcome}"
        );
    }
}

#[test]
fn an_array_is_updated_through_its_link_and_keeps_its_header_and_mode() {
    let folder = Folder::new();
    folder
        .launch("scale<float> --block 4 1 in:x.bin out:f32:2x2:a:b.npy")
        .succeeded();
    let header = folder.read("a:b.npy")[..128].to_vec();
    symlink("a:b.npy", folder.path("link.npy")).unwrap();
    fs::set_permissions(folder.path("a:b.npy"), PermissionsExt::from_mode(0o640)).unwrap();
    folder
        .launch("scale<float> --block 4 -0.5 in:link.npy inout:link.npy")
        .succeeded();
    assert_eq!(
        folder.read("a:b.npy"),
        [header, floats([-0.5, -1., -1.5, -2.])].concat()
    );
    assert_eq!(
        folder
            .path("a:b.npy")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o640
    );
}

#[test]
fn a_kernel_is_found_in_any_bundle_of_a_program() {
    let define = |name, file| format!("-D{name}={:?}", fixture(file));
    let program = Program::c(&fixture("programs/imports.c"))
        .flag("-DIMPORT=getpid")
        .flag("-fno-builtin")
        .flag(define("FATBIN", "kernels/probes.bundle"))
        .flag(define("SECOND_FATBIN", "kernels/signatures.bundle"))
        .compile();
    let folder = Folder::new();
    finish(&mut folder.command(&program, "count out:u32:1:total")).succeeded();
    finish(&mut folder.command(&program, "copy_bytes --block 16 in:x.bin out:u8:16:y")).succeeded();
    assert_eq!(
        (folder.read("total"), folder.read("y")),
        (vec![1, 0, 0, 0], folder.read("x.bin"))
    );
}

#[test]
fn a_failure_names_its_cause_and_changes_no_file() {
    let folder = Folder::new();
    folder
        .launch("scale<double> 1 in:x.bin out:f64:2:doubles.npy")
        .succeeded();
    fs::write(folder.path("odd"), "12345").unwrap();
    fs::write(folder.path("text.npy"), "1,2,3").unwrap();
    for (words, cause) in [
        ("Widne", "nearest are:\n    widen(long*, "),
        ("scale", "fits several kernels"),
        (
            "scale<float> 1",
            "takes 3 arguments, not 1:\n    scale<float>(float, float const*, float*)",
        ),
        ("widen inout:x.bin 128 0 0 0", "from -128 to 127"),
        (
            "widen inout:x.bin 1 0 i16:1 0",
            "takes 4 bytes, and that gives 2",
        ),
        ("scale<float> 1,5 in:x.bin inout:x.bin", "such as 2, -0.5"),
        (
            "scale<float> i32:1 in:x.bin inout:x.bin",
            "it is f32, not i32",
        ),
        ("scale<float> 2 x.bin inout:x.bin", "it is a pointer"),
        ("scale<float> in:x.bin null null", "it is no pointer"),
        (
            "scale<float> 2 in:doubles.npy inout:x.bin",
            "points to f32, but the array holds f64",
        ),
        (
            "scale<float> 2 in:odd inout:x.bin",
            "5 bytes are no whole number",
        ),
        ("scale<float> 2 in:x.NPZ inout:x.bin", "numpy.save"),
        ("scale<float> 2 in:text.npy inout:x.bin", "not a .npy file"),
        (
            "scale<float> 2 in:absent inout:x.bin",
            "cannot read \"absent\"",
        ),
        ("scale<float> 2 in:x.bin out:y.npy", "out:f32:4x256:FILE"),
        (
            "scale<float> 2 inout:x.bin out:f32:4:absent/y",
            "cannot write \"absent/y\"",
        ),
        (
            "scale<float> 2 inout:x.bin out:f32:4:./x.bin",
            "two buffers",
        ),
        (
            "scale<float> 2 zeros:f32:9999999999x9999999999 inout:x.bin",
            "larger than any memory",
        ),
        ("scale<float> 2 in:x.bin inout:x.bin --block 2048", "1024"),
        ("scale<float> 2 null inout:x.bin", "fault"),
        // The first output has been written by then, but is not yet in place.
        (
            "copy_bytes out:u8:16:x.bin out:u8:16:/dev/full",
            "No space left",
        ),
    ] {
        let outcome = folder.launch(words);
        assert!(
            outcome.status.code() == Some(1)
                && outcome.stdout.is_empty()
                && outcome.stderr.contains(cause),
            "{outcome}"
        );
        assert_eq!(folder.read("x.bin"), floats([1., 2., 3., 4.]));
        assert_eq!(folder.0.path().read_dir().unwrap().count(), 4, "{words}");
    }
    for (file, cause) in [
        ("kernels/probes.gfx900.bundle", "--offload-arch=gfx90a"),
        ("Cargo.toml", "neither a code object"),
    ] {
        let outcome = finish(&mut folder.command(&fixture(file), "count null"));
        assert!(outcome.stderr.contains(cause), "{outcome}");
    }
}

#[test]
fn the_memory_check_catches_an_overrun() {
    let (folder, overrun) = (
        Folder::new(),
        "copy_bytes --grid 2 --block 256 zeros:u8:512 zeros:u8:256",
    );
    folder.launch(overrun).succeeded();
    assert_eq!(
        folder
            .launch(&format!("{overrun} --check-memory"))
            .status
            .code(),
        Some(1)
    );

    let mut run = barehip();
    run.args([
        "run",
        "--check-memory",
        "--",
        "printenv",
        "BAREHIP_CHECK_MEMORY",
    ]);
    assert_eq!(finish(&mut run).stdout, "1\n");
}

#[test]
#[ignore = "needs NumPy"]
fn numpy_agrees_in_both_directions() {
    let (folder, mut python) = (Folder::new(), Command::new("python3"));
    python.arg("-B").args([
        fixture("programs/arrays.py"),
        dist().launcher(),
        fixture("kernels/signatures.bundle"),
    ]);
    python
        .env("PYTHONPATH", rocm_prefix().join("numpy"))
        .current_dir(&folder.0);
    assert_eq!(finish(&mut python).succeeded().stdout, "ok\n");
}
