//! Under `barehip run`, every way of loading libamdhip64 gives ours. A decoy that calls itself HIP 1 stands for AMD's.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use system_tests::{Outcome, Program, barehip, dist, finish, fixture};
use tempfile::TempDir;

const RPATH: &str = "-Wl,--disable-new-dtags,-rpath,$ORIGIN";
const RUNPATH: &str = "-Wl,--enable-new-dtags,-rpath,$ORIGIN";

/// Somebody else's installation, with programs and libraries that were built against it.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// Builds `programs/SOURCE.c` as the file `name`.
    fn build(&self, source: &str, name: &str, flags: &[&str]) -> String {
        let mut cc = Command::new("cc");
        cc.current_dir(&self.0)
            .arg(fixture(&format!("programs/{source}.c")));
        finish(cc.args(["-o", name, "-L.", "-ldl"]).args(flags)).succeeded();
        self.0.path().join(name).display().to_string()
    }

    fn library(&self, source: &str, name: &str, flags: &[&str]) -> String {
        let soname = format!("-Wl,-soname,{name}");
        let flags = [&["-shared", "-fPIC", &soname], flags].concat();
        self.build(source, name, &flags)
    }

    /// A decoy with symbol versions, as AMD's library has, of which `newest` is the last.
    fn decoy(&self, name: &str, soname: &str, newest: &str) -> String {
        let script = format!("hip_4.2 {{ hipRuntimeGetVersion; }}; {newest} {{}};");
        fs::write(self.0.path().join("versions"), script).unwrap();
        let flags = format!("-Wl,--version-script,versions,-soname,{soname}");
        self.library("decoy", name, &[&flags])
    }

    /// A decoy whose file has its soname, and the flag that links with it.
    fn hip(&self, soname: &str) -> String {
        self.decoy(soname, soname, "hip_4.3");
        format!("-l:{soname}")
    }

    /// A program that needs `soname`, and finds a decoy by itself.
    fn program(&self, soname: &str) -> String {
        let name = format!("needs-{soname}");
        self.build("version", &name, &[&self.hip(soname), RPATH])
    }
}

fn run(program: impl AsRef<OsStr>) -> Command {
    let mut command = barehip();
    command.args(["run", "--"]).arg(program);
    command
}

fn opener() -> PathBuf {
    let program = Program::c(&fixture("programs/opener.c"));
    program.link("-ldl").compile()
}

fn open(names: &[&str]) -> Outcome {
    finish(run(opener()).args(names)).succeeded()
}

#[track_caller]
fn assert_prints(outcome: Outcome, expected: &str) {
    let printed = (outcome.stdout.trim_end(), &*outcome.stderr);
    assert_eq!(printed, (expected, ""), "{outcome}");
}

#[test]
fn a_run_path_wins_only_with_the_system_runtime() {
    let folder = Folder::new();
    for (major, path) in [("5", RPATH), ("6", RUNPATH), ("7", RPATH)] {
        let hip = folder.hip(&format!("libamdhip64.so.{major}"));
        let program = folder.build("version", "program", &[&hip, path]);
        assert_prints(finish(&mut run(&program)), major);

        let system = ["run", "--runtime", "system", &program];
        assert_prints(finish(barehip().args(system)), "1");
        assert_prints(finish(run(dist().launcher()).args(system)), "1");
    }
}

#[test]
fn an_extension_gets_ours_under_whatever_name_it_was_linked_with() {
    let folder = Folder::new();
    for soname in [
        "libamdhip64.so.7",
        "libamdhip64-0f3a9c1e.so.7.2.70204",
        "libamdhip64.so",
    ] {
        folder.decoy(soname, soname, "hip_6.5");
        let flags = [&format!("-l:{soname}"), RPATH];
        let extension = folder.library("version", "extension.so", &flags);
        assert_prints(finish(Command::new(opener()).arg(&extension)), "1 (1)");
        assert_prints(open(&[&extension]), "7 (1)");
        // The loader must find the extension's symbol versions in a library that it knows by another name.
        assert_prints(open(&["libamdhip64.so.7", &extension]), "7 7 (1)");
    }
}

#[test]
fn a_path_gets_the_release_of_its_file() {
    let folder = Folder::new();
    for (name, soname, newest, major) in [
        ("libamdhip64.so.7.2.70204", "libamdhip64.so.7", "hip_7.2", 7),
        ("libamdhip64.so", "libamdhip64.so.5", "hip_5.2", 5),
        ("libamdhip64.so", "libamdhip64.so.7", "hip_7.2", 7),
        ("libamdhip64.so", "libamdhip64.so", "hip_5.6", 5),
        ("libamdhip64-0f3a9c1e.so", "libamdhip64.so", "hip_6.5", 7),
    ] {
        let file = folder.decoy(name, soname, newest);
        assert_prints(open(&[&file, &file]), &format!("{major} {major} (1)"));
    }
}

#[test]
fn the_unversioned_name_is_the_release_that_is_loaded_or_implied() {
    let (folder, name) = (Folder::new(), "libamdhip64.so");
    let five = folder.decoy(name, "libamdhip64.so.5", "hip_5.2");
    assert_prints(open(&[name]), "6 (1)");
    assert_prints(open(&["libamdhip64.so.7", name, &five]), "7 7 7 (1)");

    let hiprtc = folder.library("decoy", "libhiprtc.so.7", &["-DRTC"]);
    assert_prints(open(&[&hiprtc, name]), "other 7 (1)");
    let mut on_path = run(opener());
    on_path.arg(name).env("LD_LIBRARY_PATH", folder.0.path());
    assert_prints(finish(&mut on_path), "5 (1)");
}

#[test]
fn without_the_launcher_the_unversioned_name_is_no_second_runtime() {
    let mut command = Command::new(opener());
    command.args(["libamdhip64.so.7", "libamdhip64.so"]);
    let outcome = finish(command.env("LD_LIBRARY_PATH", dist().lib()));
    assert_prints(outcome, "7 7 (1)");
}

#[test]
fn each_process_gets_its_own_release_whatever_is_preloaded() {
    let folder = Folder::new();
    let programs = [5, 6, 7].map(|major| folder.program(&format!("libamdhip64.so.{major}")));
    let six = folder.0.path().join("libamdhip64.so.6");
    for preload in [Path::new(""), &six] {
        let mut script = run("sh");
        script.args(["-c", r#""$0"; "$1"; "$2""#]).args(&programs);
        assert_prints(finish(script.env("LD_PRELOAD", preload)), "5\n6\n7");
    }
}

#[test]
fn a_second_release_is_refused_and_the_first_goes_on() {
    let folder = Folder::new();
    let flags = [&folder.hip("libamdhip64.so.5"), RPATH];
    let extension = folder.library("version", "old.so", &flags);
    let five = folder.0.path().join("libamdhip64.so.5");
    let names = [
        "libamdhip64.so.7",
        &extension,
        five.to_str().unwrap(),
        "libamdhip64.so",
    ];
    let outcome = open(&names);
    assert_eq!(outcome.stdout, "7 none none 7 (1)\n");
    let cause = "barehip: old.so asks for libamdhip64.so.5, but this process has libamdhip64.so.7";
    assert!(outcome.stderr.starts_with(cause), "{outcome}");
    assert_eq!(outcome.stderr.lines().count(), 1);

    let flags = [
        &folder.hip("libamdhip64.so.6"),
        "-Wl,--no-as-needed",
        "-l:old.so",
        RPATH,
    ];
    let both = folder.build("version", "both", &flags);
    finish(&mut run(both)).assert_ends_with(127, "with one release of ROCm");
}

#[test]
fn a_release_that_we_lack_is_refused_and_not_left_to_another_runtime() {
    let folder = Folder::new();
    let outcome = finish(&mut run(folder.program("libamdhip64.so.4")));
    outcome.assert_ends_with(127, "asks for libamdhip64.so.4, but barehip has no library");
    assert_eq!(outcome.stdout, "");
    // A program may try one release after another.
    assert_prints(
        open(&["libamdhip64.so.99", "libamdhip64.so.7"]),
        "none 7 (1)",
    );
}

#[test]
fn a_runtime_that_gets_past_is_reported() {
    let folder = Folder::new();
    let renamed = folder.decoy("libgpu.so", "libamdhip64.so.6", "hip_6.0");
    let plain = folder.decoy("libamdhip64.so.6", "libamdhip64.so.6", "hip_6.0");
    for names in [&[&*renamed][..], &["-m", &plain]] {
        let (outcome, file) = (open(names), names.last().unwrap());
        let report = format!("barehip: {file} is loaded, and is not barehip's");
        assert!(outcome.stdout.starts_with("1 "), "{outcome}");
        assert!(outcome.stderr.starts_with(&report), "{outcome}");
    }
}

impl Folder {
    /// A decoy of AMD's HSA, whose `hsa_status_string` gives 1.
    fn hsa(&self, name: &str) -> String {
        fs::write(
            self.0.path().join("versions"),
            "ROCR_1 { hsa_status_string; };",
        )
        .unwrap();
        let flags = "-Wl,--version-script,versions,-soname,libhsa-runtime64.so.1";
        self.library("hsa/whose", name, &["-DDECOY", flags])
    }
}

#[test]
fn hsa_is_ours_however_it_is_named_except_with_the_system_runtime() {
    let folder = Folder::new();
    folder.hsa("libhsa-runtime64.so.1");
    let linked = folder.build("hsa/whose", "linked", &["-l:libhsa-runtime64.so.1", RPATH]);
    assert_prints(finish(&mut run(&linked)), "ours");
    let system = ["run", "--runtime", "system", &linked];
    assert_prints(finish(barehip().args(system)), "decoy");

    let opener = folder.build("hsa/whose", "opener", &["-DOPENS", RPATH]);
    let path = folder.hsa("libhsa-runtime64.so.1.18.0");
    for name in ["libhsa-runtime64.so", "libhsa-runtime64.so.1", &path] {
        assert_prints(finish(run(&opener).arg(name)), "ours");
    }
}

#[test]
fn a_hip_runtime_that_gets_past_keeps_its_own_hsa() {
    let folder = Folder::new();
    folder.hsa("libhsa-runtime64.so.1");
    let flags = [
        "-Wl,-soname,libamdhip64.so.6,--no-as-needed",
        "-l:libhsa-runtime64.so.1",
        RUNPATH,
    ];
    let renamed = folder.library("decoy", "libgpu.so", &flags);
    let opener = folder.build("hsa/whose", "opener", &["-DOPENS"]);
    let outcome = finish(run(opener).arg(renamed));
    assert_eq!(outcome.stdout, "decoy\n", "{outcome}");
}

#[test]
fn hiprtc_is_found_when_the_hsa_library_holds_the_runtime() {
    let folder = Folder::new();
    folder.library("decoy", "libhiprtc.so.6", &["-DRTC"]);
    let flags = ["-DRTC", &folder.hip("libamdhip64.so.6"), RUNPATH];
    let extension = folder.library("version", "extension.so", &flags);
    let opener = folder.build("hsa/whose", "opener", &["-DOPENS"]);
    let names = ["libhsa-runtime64.so.1", &extension];
    assert_prints(finish(run(opener).args(names)), "ours\n77");
}

#[test]
fn hiprtc_is_found_beside_the_library_that_was_asked_for() {
    let folder = Folder::new();
    folder.library("decoy", "libhiprtc.so.6", &["-DRTC"]);
    let flags = ["-DRTC", &folder.hip("libamdhip64.so.6"), RUNPATH];
    let program = folder.build("version", "program", &flags);
    assert_prints(finish(&mut run(program)), "77");
}

#[test]
fn a_program_that_needs_much_static_tls_still_starts() {
    let folder = Folder::new();
    for bytes in [3000, 1 << 20] {
        folder.library("large_tls", "liblarge.so", &[&format!("-DBYTES={bytes}")]);
        let program = folder.build("decoy", "program", &["-llarge", RPATH]);
        for tunables in [
            "",
            "glibc.rtld.optional_static_tls=600:glibc.malloc.check=0",
        ] {
            let mut command = run(&program);
            command.args(["a b", "", "c"]);
            command.envs([("KEPT", "kept"), ("GLIBC_TUNABLES", tunables)]);
            assert_prints(finish(&mut command), "[a b][][c]42 kept");
        }
    }
}

#[test]
fn an_ordinary_program_is_not_started_again() {
    let mut command = run("printenv");
    command.arg("GLIBC_TUNABLES").env("GLIBC_TUNABLES", "");
    command.env("LD_PRELOAD", dist().lib().join("libamdhip64.so.7"));
    assert_prints(finish(&mut command), "");
}

#[test]
fn the_distribution_can_be_moved_to_an_awkward_path() {
    let folder = Folder::new();
    let program = folder.program("libamdhip64.so.5");
    let mut place = folder.0.path().join("plain");
    finish(Command::new("cp").arg("-R").arg(dist().root()).arg(&place)).succeeded();
    for name in ["moved", "a b", "a:b", "a;b", "$ORIGIN", &"x".repeat(250)] {
        fs::rename(&place, place.with_file_name(name)).unwrap();
        place.set_file_name(name);
        let mut command = Command::new(place.join("bin/barehip"));
        command.args(["run", "--sim", "gfx90a", "sh", "-c", r#""$0"; exit $?"#]);
        assert_prints(finish(command.arg(&program)), "5");
    }
}

#[test]
fn the_audit_library_brings_nothing_into_a_process() {
    let mut readelf = Command::new("readelf");
    readelf.args(["--dynamic", "--segments", "--dyn-syms"]);
    let listing = finish(readelf.arg(dist().auditor())).succeeded().stdout;
    assert!(listing.contains("la_objsearch"));
    for costly in ["NEEDED", " TLS ", "la_symbind", "pltenter"] {
        assert!(!listing.contains(costly), "{costly}");
    }
}
