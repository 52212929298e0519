//! Device code in several files and libraries, and the variables that choose devices.

use std::path::PathBuf;

use system_tests::{Hip, MODELS, Program, Run, dist, finish, fixture, models_for};
use xtask::abi::Abi;

/// `programs/host.hip`, and the library that it opens.
fn host_and_plugin(hip: Hip, model: &str) -> (PathBuf, PathBuf) {
    let plugin = |number: u32| {
        Program::hip(&fixture("programs/plugin.hip"), hip)
            .targets(model)
            .flag("-fPIC")
            .flag("-shared")
            .flag(format!("-DNUMBER={number}"))
            .compile()
    };
    let linked = plugin(100);
    let folder = linked.parent().unwrap().display();
    let host = Program::hip(&fixture("programs/host.hip"), hip)
        .targets(model)
        .flag("-fgpu-rdc")
        .flag("host_part.hip")
        .link(format!("-L{folder}"))
        .link(format!("-Wl,-rpath,{folder}"))
        .link("-l:plugin");
    (host.compile(), plugin(200))
}

#[test]
#[ignore = "needs hipcc, clang-19 and ROCm"]
fn libraries_come_and_go_beside_a_program_of_two_files() {
    for model in models_for("libraries") {
        check_libraries(Hip::Six, model);
    }
    check_libraries(Hip::Five, "gfx90a");
}

fn check_libraries(hip: Hip, model: &str) {
    let (host, plugin) = host_and_plugin(hip, model);
    let amd = Run::on(model).amd_runtime(hip);
    let outcome = finish(amd.command(&host).arg(&plugin)).succeeded();
    assert!(outcome.stdout.starts_with("ok: "), "{outcome}");

    for (deferred, state) in [("1", "not loaded"), ("0", "loaded")] {
        let mut command = Run::on(&format!("{model},{model}")).command(&host);
        command.env("HIP_ENABLE_DEFERRED_LOADING", deferred);
        let outcome = finish(command.arg(&plugin).arg("barehip")).succeeded();
        let start = format!("code is {state}\nok: ");
        assert!(outcome.stdout.starts_with(&start), "{outcome}");
        assert_eq!(outcome.stderr, "");
    }
}

#[test]
#[ignore = "needs clang-19 and ROCm"]
fn lists_of_visible_devices_mean_what_they_do_in_rocm() {
    let program = Program::c(&fixture("programs/list_devices.c")).compile();
    let ours = Run::on("gfx90a,gfx90a,gfx90a");
    let amds = ours.clone().amd_runtime(Hip::Six);
    for (variables, count) in [
        ("HIP=", 0),
        ("HIP=;CUDA=1", 0),
        ("HIP=2,2,GPU-5157677075000001,x,0;CUDA=0", 2),
        ("CUDA=1,01,0", 1),
        ("ROCR=", 0),
        ("ROCR= 0x2 ,gpu-5157677075000000,2,1", 2),
        ("ROCR=1,GPU-51,0", 1),
        ("ROCR=2,0;HIP=1,0,2", 2),
    ] {
        let list = |run: &Run, library: PathBuf| {
            let mut command = run.command(&program);
            for (name, text) in variables.split(';').filter_map(|v| v.split_once('=')) {
                command.env(format!("{name}_VISIBLE_DEVICES"), text);
            }
            finish(command.arg(library)).succeeded().stdout
        };
        let expected = list(&amds, Hip::Six.amd_library());
        assert_eq!(expected.lines().count(), count, "{variables}");
        let found = list(&ours, dist().hip_library(Abi::HIP_6));
        assert_eq!(found, expected, "{variables}");
    }
}

#[test]
#[ignore = "needs a C++ compiler"]
fn hip_7_libraries_load_and_old_callers_extract_code_objects() {
    let program = Program::c(&fixture("programs/libraries.cpp"))
        .link(dist().hip_library(Abi::HIP_7))
        .link("-lstdc++");
    for model in MODELS {
        let mut command = Run::on(model).command(program.compile());
        let bundles = ["kernels/parts.bundle", "kernels/parts.zstd.bundle"];
        let outcome = finish(command.args(bundles.map(fixture))).succeeded();
        assert_eq!(
            (&*outcome.stdout, &*outcome.stderr),
            ("ok\n", ""),
            "{model}"
        );
    }
}
