//! `barehip run`: what the program gets, and what the caller gets back.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use system_tests::{Outcome, Program, Run, barehip, dist, finish, fixture};

fn shell(script: &str) -> Command {
    let mut command = Run::on("gfx90a").command("sh");
    command.args(["-c", script]);
    command
}

#[track_caller]
fn assert_refused(outcome: &Outcome, status: i32, message: &str) {
    outcome.assert_ends_with(status, message);
    assert!(outcome.stdout.is_empty(), "{outcome}");
}

/// Compiles `source` into `folder` as a library, and gives the flags that link to it with a DT_RPATH.
fn install_library(source: Program, folder: &Path, soname: &str) -> [String; 2] {
    let library = source
        .flag("-shared")
        .flag("-fPIC")
        .link(format!("-Wl,-soname,{soname}"))
        .compile();
    fs::copy(library, folder.join(soname)).unwrap();
    let folder = folder.display();
    [
        format!("{folder}/{soname}"),
        format!("-Wl,--disable-new-dtags,-rpath,{folder}"),
    ]
}

/// A program whose DT_RPATH leads to a library that calls itself HIP 1, and the folder that holds that.
fn version_with_decoy(major: u32) -> (Program, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let decoy = Program::c(&fixture("programs/decoy.c"));
    let [library, rpath] =
        install_library(decoy, folder.path(), &format!("libamdhip64.so.{major}"));
    (
        Program::c(&fixture("programs/version.c"))
            .link(library)
            .link(rpath),
        folder,
    )
}

fn version_by_dlopen(name: &str) -> PathBuf {
    Program::c(&fixture("programs/version.c"))
        .flag(format!("-DOPEN=\"{name}\""))
        .link("-ldl")
        .compile()
}

#[test]
fn output_status_and_signals_are_the_programs() {
    let outcome = finish(&mut shell("echo out; echo err >&2; exit 42"));
    assert_eq!(
        (&*outcome.stdout, &*outcome.stderr, outcome.status.code()),
        ("out\n", "err\n", Some(42))
    );
    // Rust ignores SIGPIPE in its own programs, which must not be passed on.
    for (name, number) in [("TERM", libc::SIGTERM), ("PIPE", libc::SIGPIPE)] {
        assert_eq!(
            finish(&mut shell(&format!("kill -{name} $$")))
                .status
                .signal(),
            Some(number)
        );
    }
}

#[test]
fn arguments_reach_the_program_as_they_are() {
    let arguments = [
        "printf", "[%s]", "--sim", "", "a b", "$HOME", "--", "--help",
    ];
    for start in [&["run", "--"][..], &["run"]] {
        let outcome = finish(barehip().args(start).args(arguments)).succeeded();
        assert_eq!(outcome.stdout, "[--sim][][a b][$HOME][--][--help]");
    }
}

#[test]
fn the_users_own_loader_settings_are_kept() {
    let print = r#"echo "$LD_PRELOAD $LD_LIBRARY_PATH $KFD_SIM_GPUS $KFD_SIM_OPTIONS""#;
    let lib = dist().lib().canonicalize().unwrap().display().to_string();
    let own = [
        ("LD_PRELOAD", "libm.so.6"),
        ("LD_LIBRARY_PATH", "/own"),
        ("KFD_SIM_OPTIONS", "small-bar"),
    ];
    let outcome = finish(shell(print).envs(own)).succeeded();
    assert_eq!(
        outcome.stdout,
        format!("libm.so.6:{lib}/libkfd_sim.so {lib}:/own gfx90a small-bar\n")
    );

    let outcome = finish(
        shell(print)
            .env("LD_LIBRARY_PATH", "")
            .env_remove("KFD_SIM_OPTIONS"),
    )
    .succeeded();
    assert_eq!(
        outcome.stdout,
        format!("{lib}/libkfd_sim.so {lib} gfx90a \n")
    );
}

#[test]
fn an_rpath_wins_only_with_the_system_runtime() {
    for major in [5, 6] {
        let (program, _decoy) = version_with_decoy(major);
        let program = program.compile();
        assert_eq!(
            Run::on("gfx90a").program(&program).succeeded().stdout,
            format!("{major}\n")
        );
        let by_name = finish(
            Run::on("gfx90a")
                .command("version")
                .env("PATH", program.parent().unwrap()),
        );
        assert_eq!(by_name.succeeded().stdout, format!("{major}\n"));
        let system = finish(barehip().args(["run", "--runtime", "system"]).arg(&program));
        assert_eq!(system.succeeded().stdout, "1\n");
    }
}

#[test]
fn the_rpath_of_a_library_between_does_not_win_either() {
    let (between, folder) = version_with_decoy(5);
    let [library, rpath] = install_library(between, folder.path(), "libbetween.so");
    // This program takes even its main() from the library.
    let empty = folder.path().join("empty.c");
    fs::write(&empty, "").unwrap();
    let program = Program::c(&empty).link(library).link(rpath).compile();
    assert_eq!(
        finish(&mut Command::new(&program)).succeeded().stdout,
        "1\n"
    );
    assert_eq!(
        Run::on("gfx90a").program(&program).succeeded().stdout,
        "5\n"
    );
}

#[test]
fn dlopen_finds_our_libraries_from_under_a_script() {
    for (name, major) in [("libamdhip64.so", "6\n"), ("libamdhip64.so.5", "5\n")] {
        let outcome = finish(shell(r#""$0"; exit $?"#).arg(version_by_dlopen(name)));
        assert_eq!(outcome.succeeded().stdout, major);
    }
}

#[test]
fn the_folder_can_be_moved_to_an_awkward_path() {
    let (linked, _decoy) = version_with_decoy(5);
    let elsewhere = tempfile::tempdir().unwrap();
    let mut folder = elsewhere.path().join("plain");
    finish(Command::new("cp").arg("-R").arg(dist().root()).arg(&folder)).succeeded();
    for name in ["moved", "a b", "a:b", "a;b", "$ORIGIN"] {
        fs::rename(&folder, folder.with_file_name(name)).unwrap();
        folder.set_file_name(name);
        for program in [linked.compile(), version_by_dlopen("libamdhip64.so.5")] {
            let mut command = Command::new(folder.join("bin/barehip"));
            let outcome = finish(command.args(["run", "--sim", "gfx90a"]).arg(program)).succeeded();
            assert_eq!((&*outcome.stdout, &*outcome.stderr), ("5\n", ""), "{name}");
        }
    }
}

#[test]
fn missing_libraries_are_reported_with_the_remedy() {
    let elsewhere = tempfile::tempdir().unwrap();
    let alone = elsewhere.path().join("bin");
    fs::create_dir(&alone).unwrap();
    finish(Command::new("cp").arg(dist().launcher()).arg(&alone)).succeeded();
    assert_refused(
        &finish(Command::new(alone.join("barehip")).args(["run", "true"])),
        125,
        "-- install --prefix",
    );
}

#[test]
fn a_release_that_we_lack_is_refused_and_not_left_to_another_runtime() {
    let (program, _decoy) = version_with_decoy(4);
    assert_refused(
        &Run::on("gfx90a").program(program.compile()),
        125,
        "needs libamdhip64.so.4",
    );
}

#[test]
fn bad_requests_are_refused_with_their_cause() {
    assert_refused(
        &Run::on("gfx90a,gfx1").program("true"),
        125,
        "no software GPU is named \"gfx1\"",
    );
    assert_refused(&Run::on("").program("true"), 125, "gfx90a");
    assert_refused(
        &Run::on("gfx90a").options("tiny-bar").program("true"),
        125,
        "KFD_SIM_OPTIONS: \"tiny-bar\"",
    );
    assert_refused(
        &Run::on("gfx90a").program("/no/such/program"),
        127,
        "/no/such/program",
    );
    assert_refused(
        &Run::on("gfx90a").program(fixture("Cargo.toml")),
        126,
        "Permission denied",
    );
    assert_refused(&finish(barehip().arg("run")), 2, "PROGRAM");
}
