//! `barehip doctor`.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use system_tests::{Program, Run, barehip, dist, finish, fixture};

/// Checks that these are all the findings that are not "ok": each one's status and check, and a
/// piece of its message or fix. Returns the whole report.
#[track_caller]
fn assert_finds(command: &mut Command, expected: &[(&str, &str)]) -> String {
    let outcome = finish(command.arg("--json"));
    let report: Value =
        serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{outcome}"));
    let findings = report["findings"].as_array().unwrap().iter();
    let found = Vec::from_iter(findings.filter(|finding| finding["status"] != "ok"));
    assert_eq!(found.len(), expected.len(), "{outcome}");
    for (finding, (kind, piece)) in found.iter().zip(expected) {
        let [status, check, message, fix] =
            ["status", "check", "message", "fix"].map(|field| finding[field].as_str().unwrap());
        assert!(
            format!("{status} {check}").starts_with(kind)
                && format!("{message} {fix}").contains(piece),
            "{outcome}"
        );
    }
    let has_problem = expected.iter().any(|(kind, _)| kind.starts_with("problem"));
    assert_eq!(outcome.status.code(), Some(has_problem.into()), "{outcome}");
    outcome.stdout
}

/// The model is preloaded, so the doctor takes the path that it does on a real machine.
fn on_machine(gpus: &str, options: &str) -> Command {
    let mut command = Run::on(gpus).options(options).command(dist().launcher());
    command.arg("doctor");
    command
}

fn of_program(gpus: &str, program: &Path) -> Command {
    let mut command = barehip();
    command.args(["doctor", "--sim", gpus]).arg(program);
    command
}

#[test]
fn each_fault_of_a_machine_is_found() {
    let report = assert_finds(&mut on_machine("gfx90a", ""), &[]);
    for fact in ["version 1.23", "gfx90a:sramecc+:xnack-", "can map all"] {
        assert!(report.contains(fact), "{report}");
    }
    for (gpus, options, kind, piece) in [
        (
            "gfx90a",
            "fail=/dev/kfd:ENOENT",
            "problem container",
            "/dev/dri",
        ),
        (
            "gfx90a",
            "fail=/dev/kfd:EPERM",
            "problem container",
            "cgroup",
        ),
        (
            "gfx90a",
            "fail=/dev/kfd:EACCES",
            "problem",
            "Permission denied",
        ),
        (
            "gfx90a",
            "fail=/dev/dri/renderD128:ENOENT",
            "problem container",
            "renderD128",
        ),
        (
            "gfx90a,gfx90a",
            "fail=/dev/dri/renderD129:EACCES",
            "warning",
            "renderD129",
        ),
        ("gfx90a", "driver=1.10", "problem driver", "Linux 6.1"),
        ("gfx90a", "small-bar", "warning bar", "Resizable BAR"),
        ("gfx803", "", "problem gpu", "use one of gfx900"),
    ] {
        assert_finds(&mut on_machine(gpus, options), &[(kind, piece)]);
    }
}

#[test]
fn what_a_chip_needs_of_the_kernel_is_named() {
    let meminfo = std::fs::read_to_string("/proc/meminfo").unwrap();
    let host = meminfo
        .split_whitespace()
        .nth(1)
        .unwrap()
        .parse::<u64>()
        .unwrap()
        << 10;
    let (half, all) = (format!("vram={}", host / 2), format!("vram={host}"));
    let no_svm = ("warning kernel", "CONFIG_HSA_AMD_SVM");
    let limit = format!("ttm.pages_limit={} ", host / 8 * 7 / 4096);
    for (gpus, options, expected) in [
        (
            "gfx90a",
            "linux-6.1",
            &[("warning kernel", "Linux 6.8"), no_svm][..],
        ),
        ("gfx90a", "linux-6.12", &[no_svm]),
        ("gfx1151", &half, &[("warning memory", &limit)]),
        ("gfx1151", &all, &[]),
        (
            "gfx1103",
            "linux-6.1",
            &[
                ("warning kernel", ""),
                no_svm,
                ("warning memory", "UMA frame buffer"),
            ],
        ),
    ] {
        assert_finds(&mut on_machine(gpus, options), expected);
    }
    let unstated = format!("old-save-area,{all}");
    assert_finds(
        &mut on_machine("gfx1151", &unstated),
        &[("warning kernel", "cwsr_size")],
    );
    assert_finds(&mut on_machine("gfx1150", &unstated), &[]);
    let granted = assert_finds(on_machine("gfx942", "").env("HSA_XNACK", "1"), &[]);
    assert!(granted.contains("retry page faults"), "{granted}");
    for (gpus, piece) in [
        ("gfx1100", "sees the gfx1100 of node 1"),
        ("gfx90a,gfx1030", "sees the gfx1030 of node 2"),
        ("gfx906", "amdgpu.noretry=0"),
    ] {
        assert_finds(
            on_machine(gpus, "").env("HSA_XNACK", "1"),
            &[("warning xnack", piece)],
        );
        assert_finds(on_machine(gpus, "").env("HSA_XNACK", "0"), &[]);
    }
}

#[test]
fn variables_that_hide_gpus_are_named_but_no_serial_number_is() {
    let with = |name, value| {
        let mut command = on_machine("gfx90a,gfx90a", "");
        command.env(name, value);
        command
    };
    assert_finds(
        &mut with("HIP_VISIBLE_DEVICES", "1"),
        &[("warning variables", "leaves 1 of 2")],
    );
    assert_finds(
        &mut with("HSA_OVERRIDE_GFX_VERSION", "gfx90a"),
        &[("warning variables", "as 9.0.10"), ("problem", "as 9.0.10")],
    );
    assert_finds(
        &mut with("hip_launch_blocking", "1"),
        &[("warning variables", "spell it HIP_LAUNCH_BLOCKING")],
    );
    assert_finds(
        &mut with("GPU_MAX_HW_QUEUES", "many"),
        &[
            ("warning variables", "at least 1"),
            ("problem runtime", "GPU_MAX_HW_QUEUES"),
        ],
    );
    assert!(
        assert_finds(&mut with("AMD_LOG_LEVEL_FILE", "/secret"), &[])
            .contains("AMD_LOG_LEVEL_FILE is a path")
    );
    let report = assert_finds(
        &mut with("ROCR_VISIBLE_DEVICES", "GPU-5eba11ed"),
        &[("problem", "leaves 0 of 2")],
    );
    assert!(!report.contains("5eba11ed"), "{report}");
}

#[test]
fn missing_libraries_are_a_warning_that_does_not_name_the_home_folder() {
    let home = tempfile::tempdir_in(xtask::target_dir()).unwrap();
    let alone = home.path().join("cargo/bin/barehip");
    std::fs::create_dir_all(alone.parent().unwrap()).unwrap();
    std::fs::hard_link(dist().launcher(), &alone).unwrap();
    let mut doctor = Command::new(alone);
    doctor
        .args(["doctor", "--sim", "gfx90a"])
        .env("HOME", home.path().canonicalize().unwrap());
    assert_finds(
        &mut doctor,
        &[("warning libraries", "install --prefix ~/'cargo'")],
    );
}

fn importing(function: &str) -> Program {
    Program::c(&fixture("programs/imports.c")).flag(format!("-DIMPORT={function}"))
}

fn ours() -> PathBuf {
    dist().lib().join("libamdhip64.so.6")
}

/// Builds a library into `folder`.
fn library(source: Program, folder: &Path, soname: &str) -> PathBuf {
    let built = source
        .flag("-shared")
        .flag("-fPIC")
        .link(format!("-Wl,-soname,{soname}"))
        .compile();
    std::fs::copy(built, folder.join(soname)).unwrap();
    folder.join(soname)
}

fn exporting(function: &str, folder: &Path, soname: &str) -> PathBuf {
    library(
        Program::c(&fixture("programs/imports.c")).flag(format!("-DEXPORT={function}")),
        folder,
        soname,
    )
}

#[test]
fn a_programs_code_is_compared_with_each_gpu() {
    let carrying = || {
        importing("hipInit")
            .flag(format!(
                "-DFATBIN={:?}",
                fixture("kernels/signatures.bundle")
            ))
            .link(ours())
    };
    let program = carrying().compile();
    let report = assert_finds(&mut of_program("gfx90a", &program), &[]);
    assert!(
        report.contains("has code for gfx90a") && report.contains("all 1 HIP functions"),
        "{report}"
    );
    assert!(
        !report.contains(program.parent().unwrap().to_str().unwrap()),
        "{report}"
    );
    assert_finds(
        &mut of_program(" GFX90A, gfx1100,", &program),
        &[("problem code", "--offload-arch=gfx1100")],
    );

    let mixed = carrying().flag(format!(
        "-DSECOND_FATBIN={:?}",
        fixture("kernels/probes.gfx900.bundle")
    ));
    assert_finds(
        &mut of_program("gfx90a", &mixed.compile()),
        &[("warning code", "1 of the 2 bundles")],
    );
}

#[test]
fn imports_of_hsas_stubs_are_a_warning() {
    for (function, expected) in [
        (
            "hsa_queue_create",
            &[("warning imports", "does not implement: hsa_queue_create ")][..],
        ),
        ("hsa_signal_create", &[]),
    ] {
        let program = importing(function).link("-Wl,--no-as-needed").link(ours());
        let program = program.link(dist().hsa_library()).compile();
        assert_finds(&mut of_program("gfx90a", &program), expected);
    }
}

#[test]
fn imports_that_we_lack_are_named_with_the_file_that_has_them() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path();
    let exports = xtask::abi::Abi::HIP_6.symbols();
    let is_stub = |name: &&str| name.starts_with("hip") && !dist().implements(name);
    let stub = exports.iter().map(|(name, _)| *name).find(is_stub).unwrap();

    let user = library(importing(stub).link(ours()), folder, "libuser.so");
    let blas = exporting("hipblasCreate", folder, "libblas.so");
    let program = importing("hipblasCreate")
        .link("-Wl,--no-as-needed")
        .link(ours())
        .link(&user)
        .link(blas)
        .compile();
    let lacking = format!("libuser.so imports what barehip does not implement: {stub} ");
    assert_finds(
        of_program("gfx90a", &program).env("LD_LIBRARY_PATH", folder),
        &[("warning imports", &lacking)],
    );
    assert_finds(
        &mut of_program("gfx90a", &user),
        &[("warning imports", &lacking)],
    );
    assert_finds(
        &mut of_program("gfx90a", &program),
        &[
            ("problem program", "libuser.so"),
            ("problem program", "libblas.so"),
        ],
    );

    // A library that leaves such a name to its program.
    let open = library(
        importing("hipblasLtCreate")
            .link("-Wl,--no-as-needed")
            .link(ours()),
        folder,
        "libopen.so",
    );
    assert_finds(&mut of_program("gfx90a", &open), &[]);

    let newer = importing("hipNovelty").link(exporting("hipNovelty", folder, "libamdhip64.so.6"));
    assert_finds(
        &mut of_program("gfx90a", &newer.compile()),
        &[("problem imports", "does not export: hipNovelty")],
    );
}

#[test]
fn plug_ins_are_judged_wherever_the_program_names_them() {
    let scratch = tempfile::tempdir().unwrap();
    let root = scratch.path();
    let bundle = format!("-DFATBIN={:?}", fixture("kernels/signatures.bundle"));
    for (folder, name) in [
        ("usr/lib/app/backends0", "libapp-gpu.so"),
        ("usr/bin/engines", "engine.so"),
        ("usr/bin", "libnear-gpu.so"),
        ("usr/lib", "libnamed.so.1"),
        ("usr/lib", "libstranger.so"),
        ("else/where", "libgiven.so"),
    ] {
        std::fs::create_dir_all(root.join(folder)).unwrap();
        let source = importing("hipInit").flag(&bundle).link(ours());
        std::fs::copy(
            source.flag("-shared").flag("-fPIC").compile(),
            root.join(folder).join(name),
        )
        .unwrap();
    }
    exporting(
        "compute",
        &root.join("usr/lib/app/backends0"),
        "libapp-cpu.so",
    );
    for (text, found) in [
        ("/usr/lib/app/backends0", Some("libapp-gpu.so")),
        ("/usr/lib/app/bac", Some("libapp-gpu.so")),
        ("%s/../lib/app/backends%d", Some("libapp-gpu.so")),
        ("engines", Some("engine.so")),
        ("libnear-", Some("libnear-gpu.so")),
        ("libnamed.so.1", Some("libnamed.so.1")),
        ("Beforelibnamed.so.1After", Some("libnamed.so.1")),
        ("$ORIGIN/engines/engine.so", Some("engine.so")),
        ("APP_PLUG_INS", Some("libgiven.so")),
        ("/usr/lib", None),
    ] {
        let host =
            Program::c(&fixture("programs/plug_in_host.c")).flag(format!("-DPLACE={text:?}"));
        let program = root.join("usr/bin/app");
        std::fs::copy(host.compile(), &program).unwrap();
        let mut doctor = of_program("gfx1100", &program);
        doctor.env("LD_LIBRARY_PATH", root.join("usr/lib"));
        doctor.env("APP_PLUG_INS", root.join("else/where"));
        match found.map(|name| format!("{name} has no code for gfx1100")) {
            Some(finding) => assert_finds(&mut doctor, &[("problem code", &finding)]),
            None => assert_finds(&mut doctor, &[("warning abi", "names no library")]),
        };
    }
}

#[test]
fn a_release_that_we_lack_and_a_file_that_is_no_hip_program_are_told_apart() {
    let folder = tempfile::tempdir().unwrap();
    let old = || {
        importing("hipInit")
            .link("-Wl,--no-as-needed")
            .link(exporting("hipInit", folder.path(), "libamdhip64.so.4"))
    };
    for (program, kind, piece) in [
        (
            old().compile(),
            "problem abi",
            "libamdhip64.so.4, which barehip lacks",
        ),
        (old().link(ours()).compile(), "problem abi", "together"),
        ("sh".into(), "warning abi", "does not load"),
        (fixture("Cargo.toml"), "problem program", "not a 64-bit ELF"),
        ("./absent".into(), "problem program", "cannot find"),
    ] {
        assert_finds(&mut of_program("gfx90a", &program), &[(kind, piece)]);
    }
}
