//! Device code in kpack archives, through the C library and the tools.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use system_tests::{Outcome, Program, Run, barehip, dist, finish, fixture};
use xtask::abi::Abi;

/// What programs/split.c prints for each device.
const RESULTS: &str = "1010102 0\n";

/// The code for `target` in a plain bundle.
fn code_in(bundle: &str, target: &str) -> Vec<u8> {
    let bytes = fs::read(fixture(bundle)).unwrap();
    let id = format!("hipv4-amdgcn-amd-amdhsa--{target}");
    let at = bytes.windows(id.len()).position(|it| it == id.as_bytes());
    let field =
        |before| usize::from_le_bytes(*bytes[at.unwrap() - before..].first_chunk().unwrap());
    bytes[field(24)..][..field(16)].to_vec()
}

/// An uncompressed archive for programs/split.c.
fn archive(target: &str) -> Vec<u8> {
    let text = |text: &str| [&[0xa0 + text.len() as u8], text.as_bytes()].concat();
    let number = |value: usize| [&[0xcf][..], &value.to_be_bytes()].concat();
    let (mut data, mut blobs, mut toc) = (Vec::new(), vec![0x92], vec![0x82]);
    for (unit, bundle) in ["kernels/probes.bundle", "kernels/parts.bundle"]
        .iter()
        .enumerate()
    {
        let code = code_in(bundle, target);
        let (offset, size) = (number(16 + data.len()), number(code.len()));
        blobs.extend([vec![0x82], text("offset"), offset, text("size"), size].concat());
        let key = text(&format!("bin/x#{unit}"));
        toc.extend(
            [
                key,
                vec![0x81],
                text(target),
                vec![0x81],
                text("ordinal"),
                number(unit),
            ]
            .concat(),
        );
        data.extend(code);
    }
    let header = [&b"KPAK\x01\0\0\0"[..], &(16 + data.len()).to_le_bytes()].concat();
    [
        header,
        data,
        vec![0x82],
        text("blobs"),
        blobs,
        text("toc"),
        toc,
    ]
    .concat()
}

/// `bin/x`, `lib/libx.so`, and archives in `.kpack`.
struct Package(tempfile::TempDir);

impl Package {
    fn with(targets: &[&str]) -> Self {
        let this = Self(tempfile::tempdir().unwrap());
        for folder in ["bin", "lib", ".kpack"] {
            fs::create_dir(this.path(folder)).unwrap();
        }
        let program = Program::c(&fixture("programs/split.c"))
            .flag("-Wno-unused-function")
            .link(dist().hip_library(Abi::HIP_7));
        let library = program
            .clone()
            .flag("-shared")
            .flag("-fPIC")
            .flag("-DLIBRARY");
        // Another process makes the copies: a thread that forks meanwhile would keep ours open for writing.
        for (built, place) in [
            (program.compile(), "bin/x"),
            (library.compile(), "lib/libx.so"),
        ] {
            finish(Command::new("cp").arg(built).arg(this.path(place))).succeeded();
        }
        for target in targets {
            fs::write(
                this.path(&format!(".kpack/x_{target}.kpack")),
                archive(target),
            )
            .unwrap();
        }
        this
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    fn program(&self, gpus: &str) -> Command {
        let mut command = Run::on(gpus).command(self.path("bin/x"));
        command.current_dir(&self.0);
        command
    }

    fn tool(&self, words: &str) -> Outcome {
        finish(barehip().args(words.split(' ')).current_dir(&self.0))
    }
}

#[test]
fn each_unit_comes_from_each_gpus_archive_at_its_first_use() {
    let package = Package::with(&["gfx90a", "gfx1100"]);
    let outcome = finish(&mut package.program("gfx90a,gfx1100,gfx90a")).succeeded();
    assert_eq!((outcome.stdout, &*outcome.stderr), (RESULTS.repeat(3), ""));

    fs::rename(package.path(".kpack"), package.path("late")).unwrap();
    let outcome = finish(package.program("gfx90a").env("LATE", "late")).succeeded();
    assert_eq!(outcome.stdout, RESULTS);
}

#[test]
fn a_library_finds_its_archive_through_links_and_after_a_change_of_folder() {
    let (package, other) = (Package::with(&["gfx90a"]), Package::with(&[]));
    symlink(package.path("lib/libx.so"), other.path("lib/link.so")).unwrap();
    let outcome = finish(other.program("gfx90a").arg("lib/link.so")).succeeded();
    assert_eq!(outcome.stdout, RESULTS);
    assert!(
        other
            .tool("inspect lib/link.so")
            .succeeded()
            .stdout
            .contains("read_outside")
    );
}

#[test]
fn variables_name_other_archives_or_turn_them_off() {
    let package = Package::with(&["gfx90a"]);
    fs::write(package.path("given"), archive("gfx90a")).unwrap();
    let run = |name: &str, value: &str| {
        finish(
            package
                .program("gfx90a")
                .env("ROCM_KPACK_DEBUG", "1")
                .env(name, value),
        )
    };
    for (name, value, used) in [
        ("ROCM_KPACK_PATH", "absent::given", "\"given\""),
        ("ROCM_KPACK_PATH_PREFIX", "given", "\"given\""),
        ("ROCM_KPACK_PATH_PREFIX", "absent", "x_gfx90a.kpack"),
        ("ROCM_KPACK_DISABLE", "0", "x_gfx90a.kpack"),
    ] {
        let outcome = run(name, value).succeeded();
        assert_eq!(outcome.stderr.matches(used).count(), 2, "{outcome}");
    }
    run("ROCM_KPACK_PATH", "absent").assert_ends_with(1, "there is no \"absent\"");
    run("ROCM_KPACK_DISABLE", "1").assert_ends_with(1, "ROCM_KPACK_DISABLE");
}

#[test]
fn a_missing_archive_is_named_with_the_chip_and_any_override() {
    let package = Package::with(&["gfx1100"]);
    let path = format!("{:?}", package.path(".kpack/x_gfx1101.kpack"));
    for outcome in [
        finish(&mut package.program("gfx1101")),
        package.tool("doctor --sim gfx1101 bin/x"),
        package.tool("inspect bin/x --gpu gfx1101"),
        package.tool("launch --sim gfx1101 bin/x count zeros:u32:1"),
    ] {
        let text = format!("{}{}", outcome.stdout, outcome.stderr);
        assert!(
            text.contains(&path) && text.contains("package for gfx1101"),
            "{outcome}"
        );
        assert_eq!(outcome.status.code(), Some(1), "{outcome}");
    }
    finish(&mut package.program("gfx1101")).assert_ends_with(1, "HSA_OVERRIDE_GFX_VERSION=11.0.0");
    finish(
        package
            .program("gfx1101")
            .env("HSA_OVERRIDE_GFX_VERSION", "11.0.0"),
    )
    .succeeded();

    fs::write(package.path(".kpack/x_gfx1101.kpack"), "KPAK").unwrap();
    finish(&mut package.program("gfx1101")).assert_ends_with(1, &format!("{path}: truncated"));
}

#[test]
fn the_tools_read_a_split_binary_and_an_archive_by_itself() {
    let package = Package::with(&["gfx90a", "gfx1100"]);
    let report = package.tool("inspect bin/x --json").succeeded().stdout;
    let report: Value = serde_json::from_str(&report).unwrap();
    let objects = report["code_objects"].as_array().unwrap();
    let targets = Vec::from_iter(objects.iter().map(|it| &it["target"]));
    assert_eq!(targets, ["gfx1100", "gfx1100", "gfx90a", "gfx90a"]);
    assert!(
        objects[2]["archive"]
            .as_str()
            .unwrap()
            .ends_with("/.kpack/x_gfx90a.kpack")
    );
    let report = package.tool("doctor --sim gfx90a lib/libx.so").succeeded();
    assert!(
        report.stdout.contains("libx.so has code for gfx90a"),
        "{report}"
    );

    for file in ["bin/x", ".kpack/x_gfx90a.kpack"] {
        assert!(
            package
                .tool(&format!("inspect {file}"))
                .succeeded()
                .stdout
                .contains("bounded")
        );
        fs::write(package.path("out"), [9; 4]).unwrap();
        package
            .tool(&format!(
                "launch --sim gfx90a {file} read_outside inout:out"
            ))
            .succeeded();
        assert_eq!(fs::read(package.path("out")).unwrap(), [0; 4]);
    }
}
