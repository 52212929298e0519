//! The tarball and `cargo xtask install`, used from outside the checkout.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use system_tests::{Hip, Program, dist, finish, fixture};
use xtask::abi::{ABIS, Abi};
use xtask::package::Package;

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn package() -> &'static Package<'static> {
    static PACKAGE: OnceLock<Package> = OnceLock::new();
    PACKAGE.get_or_init(|| Package::complete(dist()).unwrap())
}

fn files_below(folder: &Path) -> Vec<String> {
    let mut find = Command::new("find");
    let found = finish(
        find.arg(folder)
            .args(["-mindepth", "1", "-printf", "%P %s %l\n"]),
    );
    let mut files: Vec<_> = found.succeeded().stdout.lines().map(String::from).collect();
    files.sort();
    files
}

#[track_caller]
fn assert_is_users_output(output: &str) {
    let line = output
        .lines()
        .find(|line| line.starts_with(&format!("barehip {VERSION}: ")));
    assert!(line.is_some_and(|line| line.contains("77")), "{output}");
}

#[test]
fn an_install_runs_a_program_and_can_be_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let prefix = folder.path().join("new prefix");
    package().install(&prefix).unwrap();
    let first = files_below(&prefix);
    fs::copy(
        dist().hsa_library(),
        prefix.join("lib/libhsa-runtime64.so.1"),
    )
    .unwrap();
    symlink(
        "libhsa-runtime64.so.1",
        prefix.join("lib/libhsa-runtime64.so"),
    )
    .unwrap();
    package().install(&prefix).unwrap();
    assert_eq!(files_below(&prefix), first);

    let program = folder.path().join("user");
    let mut cc = Command::new("cc");
    cc.arg(fixture("programs/cmake_user/user.c"))
        .arg("-I")
        .arg(prefix.join("include"));
    finish(
        cc.arg("-L")
            .arg(prefix.join("lib"))
            .args(["-lamdhip64", "-o"])
            .arg(&program),
    )
    .succeeded();
    let mut run = Command::new(prefix.join("bin/barehip"));
    assert_is_users_output(
        &finish(run.args(["run", "--sim", "gfx90a"]).arg(program))
            .succeeded()
            .stdout,
    );

    for name in ["libhsa-runtime64.so.1", "libhsa-runtime64.so"] {
        assert!(!prefix.join("lib").join(name).exists());
        let installed = fs::read(prefix.join("lib/barehip/hsa").join(name)).unwrap();
        assert!(installed == fs::read(system_tests::dist().hsa_library()).unwrap());
    }
    let mut run = Command::new(prefix.join("bin/barehip"));
    run.args(["run", "--sim", "gfx90a"]);
    run.arg(
        Program::c(&fixture("programs/hsa/sharing.c"))
            .link("-ldl")
            .compile(),
    );
    run.args(["hip_first", "7"])
        .arg(fixture("kernels/squares.gfx90a.co"));
    assert_eq!(finish(&mut run).succeeded().stdout, "ok\n");

    // It would follow a soname to the newest library that has it.
    finish(
        Command::new("/sbin/ldconfig")
            .arg("-n")
            .arg(prefix.join("lib")),
    )
    .succeeded();
    assert_eq!(
        fs::read_link(prefix.join("lib/libamdhip64.so")).unwrap(),
        Path::new("libamdhip64.so.6")
    );
}

#[test]
fn a_prefix_that_holds_rocm_is_left_untouched() {
    let refuses = |prepare: &dyn Fn(&Path) -> PathBuf| {
        let prefix = tempfile::tempdir().unwrap();
        let library = prepare(prefix.path());
        let before = files_below(prefix.path());
        let message = package().install(prefix.path()).unwrap_err().to_string();
        assert!(
            message.contains(library.file_stem().unwrap().to_str().unwrap()),
            "{message}"
        );
        assert!(message.contains("a prefix of its own"), "{message}");
        assert_eq!(files_below(prefix.path()), before);
    };
    let place = |prefix: &Path, name: &str| {
        let library = prefix.join(name);
        fs::create_dir_all(library.parent().unwrap()).unwrap();
        library
    };
    for name in [
        "lib/libamdhip64.so.6",
        "lib/libamdhip64.so.6.3.42134",
        "lib/libhsa-runtime64.so.1",
        "lib64/libamdhip64.so",
        "lib/x86_64-linux-gnu/libamdhip64.so.5",
    ] {
        refuses(&|prefix| {
            let library = place(prefix, name);
            fs::write(&library, "AMD's").unwrap();
            library
        });
    }
    // A link to a disk that is not mounted just now.
    refuses(&|prefix| {
        let library = place(prefix, "lib/libamdhip64.so.7");
        symlink("/nowhere", &library).unwrap();
        library
    });
    // ROCm was installed over an earlier barehip.
    refuses(&|prefix| {
        package().install(prefix).unwrap();
        let library = place(prefix, "lib/libamdhip64.so.5");
        fs::write(&library, "AMD's").unwrap();
        library
    });
}

#[test]
fn the_header_declares_every_function_of_our_own() {
    package();
    let header = fs::read_to_string(dist().root().join("include/barehip.h")).unwrap();
    let words = header.split(|c: char| !c.is_ascii_alphanumeric());
    let is_function = |word: &&str| word.len() > "barehip".len() && word.starts_with("barehip");
    let mut declared: Vec<_> = words.filter(is_function).collect();
    declared.sort();
    declared.dedup();
    for abi in ABIS {
        let mut exported: Vec<_> = abi
            .symbols()
            .iter()
            .map(|(name, _)| *name)
            .filter(is_function)
            .collect();
        exported.sort();
        assert_eq!(exported, declared);
    }
}

#[test]
fn the_notices_hold_the_terms_of_what_is_linked() {
    package();
    let notices = fs::read_to_string(dist().root().join("share/doc/barehip/THIRD-PARTY")).unwrap();
    assert!(notices.contains("\n  parking_lot v") && notices.contains("\n  clap v"));
    assert!(notices.contains("Permission is hereby granted"));
    assert!(
        !notices.contains("\n  syn v"),
        "it only runs in the compiler"
    );
}

/// The program calls nothing of HSA's, as one that leaves that to UCX.
#[test]
#[ignore = "needs CMake and pkg-config"]
fn a_program_that_is_linked_with_our_hsa_loads_it_with_no_launcher() {
    let folder = tempfile::tempdir().unwrap();
    let prefix = folder.path().join("prefix");
    package().install(&prefix).unwrap();
    let output = |program: &str, arguments: &[&str]| {
        let mut command = Command::new(program);
        command.current_dir(folder.path()).args(arguments);
        command.env("CMAKE_PREFIX_PATH", &prefix);
        command.env("PKG_CONFIG_PATH", prefix.join("lib/pkgconfig"));
        finish(command.env("LD_LIBRARY_PATH", prefix.join("lib")))
            .succeeded()
            .stdout
    };
    let user = fixture("programs/cmake_user").display().to_string();
    output("cmake", &["-B", "build", "-S", &user]);
    output("cmake", &["--build", "build", "--target", "user_of_mpi"]);
    let flags = output(
        "pkg-config",
        &["--cflags", "--libs", "barehip", "barehip-hsa"],
    );
    let source = format!("{user}/user.c");
    let arguments = ["-Wl,--as-needed", &source].into_iter();
    output(
        "cc",
        &Vec::from_iter(arguments.chain(flags.split_whitespace())),
    );
    for program in ["build/user_of_mpi", "./a.out"] {
        let loaded = output("ldd", &[program]);
        assert!(
            loaded.contains("/lib/barehip/hsa/libhsa-runtime64.so.1"),
            "{loaded}"
        );
    }
}

#[test]
#[ignore = "needs CMake, pkg-config, clang-19 and ROCm"]
fn the_unpacked_tarball_runs_the_demo_and_builds_programs() {
    let folder = tempfile::tempdir().unwrap();
    let here = |program: &Path| {
        let mut command = Command::new(program);
        command.current_dir(folder.path());
        command
    };
    finish(
        here("tar".as_ref())
            .arg("xf")
            .arg(package().tarball().unwrap()),
    )
    .succeeded();
    let root = folder
        .path()
        .join(format!("barehip-{VERSION}-x86_64-linux"));
    let barehip = || here(&root.join("bin/barehip"));

    finish(barehip().args(["demo", "--sim", "gfx90a"])).succeeded();
    assert!(folder.path().join("mandelbrot.png").exists());
    let saxpy = Program::client("saxpy", Hip::Six).compile();
    let outcome = finish(barehip().args(["run", "--sim", "gfx90a"]).arg(saxpy));
    let library = root.join("lib").join(Abi::HIP_6.soname());
    assert_eq!(
        outcome.client_library(),
        library.canonicalize().ok(),
        "{outcome}"
    );

    let user = fixture("programs/cmake_user");
    let mut cmake = here("cmake".as_ref());
    finish(
        cmake
            .args(["-B", "build", "-S"])
            .arg(&user)
            .env("CMAKE_PREFIX_PATH", &root),
    )
    .succeeded();
    let built = finish(here("cmake".as_ref()).args(["--build", "build", "--target", "run"]));
    assert_is_users_output(&built.succeeded().stdout);

    for (name, abi) in [
        ("barehip", Abi::HIP_6),
        ("barehip-hip5", Abi::HIP_5),
        ("barehip-hip7", Abi::HIP_7),
    ] {
        let mut query = here("pkg-config".as_ref());
        query
            .args(["--cflags", "--libs", name])
            .env("PKG_CONFIG_PATH", root.join("lib/pkgconfig"));
        let flags = finish(&mut query).succeeded().stdout;
        finish(
            here("cc".as_ref())
                .arg(user.join("user.c"))
                .args(flags.split_whitespace()),
        )
        .succeeded();
        let needs = finish(here("readelf".as_ref()).args(["--dynamic", "a.out"])).succeeded();
        assert!(needs.stdout.contains(&abi.soname()), "{needs}");
        assert_is_users_output(
            &finish(barehip().args(["run", "--sim", "gfx90a", "./a.out"]))
                .succeeded()
                .stdout,
        );
    }
}
