//! `barehip inspect`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use system_tests::{Outcome, Program, barehip, finish, fixture};

fn sample(name: &str) -> PathBuf {
    fixture("../crates/amdgpu-loader/kernels").join(name)
}

fn inspect(file: &Path, flags: &[&str]) -> Outcome {
    finish(barehip().arg("inspect").arg(file).args(flags))
}

fn objects(file: &Path, flags: &[&str]) -> Vec<Value> {
    let outcome = inspect(file, &[flags, &["--json"]].concat()).succeeded();
    let report: Value = serde_json::from_str(&outcome.stdout).unwrap();
    report["code_objects"].as_array().unwrap().clone()
}

fn column(rows: &[Value], key: &str) -> Value {
    rows.iter().map(|row| row[key].clone()).collect()
}

/// The figures are those of `sample.hip`.
#[test]
fn a_code_object_shows_what_its_source_declares() {
    let file = sample("sample.v5.gfx90a.co");
    let [code] = &objects(&file, &[])[..] else {
        panic!()
    };
    assert_eq!(
        (&code["target"], &code["version"]),
        (&json!("gfx90a"), &json!(5))
    );
    let table = json!({"name": "table", "bytes": 16});
    assert!(code["variables"].as_array().unwrap().contains(&table));
    let kernels = code["kernels"].as_array().unwrap();
    assert_eq!(
        column(kernels, "name"),
        json!(["mixed", "recursive", "tiled"])
    );
    assert_eq!(column(kernels, "lds_bytes"), json!([0, 0, 1200]));
    assert_eq!(
        column(kernels, "dynamic_stack"),
        json!([false, true, false])
    );
    assert!(kernels[2]["scratch_bytes"].as_u64() >= Some(160));
    let arguments = &kernels[0]["arguments"].as_array().unwrap()[..5];
    assert_eq!(column(arguments, "offset"), json!([0, 8, 16, 24, 48]));
    assert_eq!(column(arguments, "bytes"), json!([1, 8, 2, 24, 4]));
    assert_eq!(
        column(arguments, "hidden"),
        json!([false, false, false, false, true])
    );

    let text = inspect(&file, &["--kernel", " TILED,", "--arguments"])
        .succeeded()
        .stdout;
    let words = Vec::from_iter(text.split_whitespace()).join(" ");
    assert!(words.contains(" 64 128 8/8 wave slots tiled"), "{text}");
    assert!(words.contains("0 8 global_buffer"), "{text}");
    assert!(!text.contains("mixed") && !text.contains('\x1b'), "{text}");
}

/// A gfx90a's compute unit has 4 SIMD units with 8 waves each, and 64 KiB of LDS.
#[test]
fn occupancy_follows_the_launch_and_names_its_limit() {
    for (kernel, block, lds, blocks, waves, limit) in [
        ("mixed", "256", "0", 8, 8, "wave slots"),
        ("mixed", "704", "0", 2, 6, "block size"),
        ("mixed", "256", "20000", 3, 3, "LDS"),
        ("tiled", "128", "64336", 1, 1, "LDS"),
        ("tiled", "128", "64337", 0, 0, "LDS"),
        ("tiled", "129", "0", 0, 0, "block size"),
    ] {
        let flags = ["--kernel", kernel, "--block", block, "--lds", lds];
        let found = &objects(&sample("sample.v5.gfx90a.co"), &flags)[0]["kernels"][0]["occupancy"];
        let found = ["blocks_per_unit", "waves_per_simd", "limited_by"].map(|key| &found[key]);
        assert_eq!(json!(found), json!([blocks, waves, limit]), "{flags:?}");
    }
}

#[test]
fn a_library_shows_each_bundle_of_its_section() {
    let folder = tempfile::tempdir().unwrap();
    let (source, joined) = (
        folder.path().join("library.c"),
        folder.path().join("joined"),
    );
    let bundles = ["kernels/parts.zstd.bundle", "kernels/probes.gfx900.bundle"];
    let bundles = bundles
        .map(|name| fs::read(fixture(name)).unwrap())
        .join(&[0; 9][..]);
    fs::write(&joined, &bundles).unwrap();
    let bytes = format!("{bundles:?}").replace('[', "{").replace(']', "}");
    let section = "__attribute__((section(\".hip_fatbin\")))";
    fs::write(
        &source,
        format!("{section} const unsigned char code[] = {bytes};"),
    )
    .unwrap();
    let library = Program::c(&source).flag("-shared").compile();

    for file in [&joined, &library] {
        let found = objects(file, &[]);
        let targets = [
            "gfx1030", "gfx1100", "gfx1201", "gfx90a", "gfx942", "gfx900",
        ];
        assert_eq!(column(&found, "target"), json!(targets));
        assert_eq!(column(&found[4..], "compression"), json!(["zstd", null]));
    }
    let chosen = objects(&library, &["--gpu", " GFX90A:xnack+ "]);
    assert_eq!(column(&chosen, "target"), json!(["gfx90a"]));
    let none = inspect(&library, &["--gpu", "gfx908"]);
    none.assert_ends_with(1, "gfx90a, gfx942; compile with --offload-arch=gfx908");

    fs::write(&joined, &bundles[..bundles.len() - 100]).unwrap();
    let cut = inspect(&joined, &[]);
    cut.assert_ends_with(1, "truncated");
    assert!(
        cut.stdout.contains("gfx90a") && cut.stdout.contains("Not read"),
        "{cut}"
    );
}

#[test]
fn a_large_file_gets_a_summary_unless_its_kernels_are_asked_for() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("joined");
    let bundle = fs::read(fixture("kernels/signatures.bundle")).unwrap();
    fs::write(&file, bundle.repeat(30)).unwrap();
    let lines = |flags: &[&str]| {
        let text = inspect(&file, flags).succeeded().stdout;
        Vec::from_iter(
            text.lines()
                .map(|line| Vec::from_iter(line.split_whitespace()).join(" ")),
        )
    };
    // signatures.hip has six instances of `store`, and two of `scale`.
    let summary = lines(&[]);
    assert!(
        summary.len() < 30 && summary[1].starts_with("gfx90a 30 "),
        "{summary:#?}"
    );
    assert!(
        summary[5].starts_with("6 ") && summary[5].ends_with(" store"),
        "{summary:#?}"
    );
    for flags in [&["--all"][..], &["--kernel", "scale<"]] {
        assert_eq!(
            lines(flags)
                .iter()
                .filter(|it| it.contains("scale<"))
                .count(),
            60
        );
    }
    assert_eq!(objects(&file, &[]).len(), 30);
}

#[test]
fn generic_code_is_judged_on_its_smallest_gpu_unless_one_is_named() {
    let file = sample("sample.v6.gfx11-generic.co");
    assert_eq!(objects(&file, &[])[0]["occupancy_gpu"], "gfx1102");
    assert_eq!(
        objects(&file, &["--gpu", "gfx1100"])[0]["occupancy_gpu"],
        "gfx1100"
    );
}

#[test]
fn names_are_demangled_and_stay_text() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("renamed.co");
    let mut bytes = fs::read(sample("sample.v5.gfx90a.co")).unwrap();
    for (old, new) in [
        (b"\xa5mixed", b"\xa5_Z1fi"),
        (b"\xa5tiled", b"\xa5\x1b[2J\n"),
    ] {
        let at = bytes.windows(6).position(|window| window == old).unwrap();
        bytes[at..][..6].copy_from_slice(new);
    }
    fs::write(&file, bytes).unwrap();
    let text = inspect(&file, &["--arguments"]).succeeded().stdout;
    assert!(text.contains("\nf(int)\nSymbol: _Z1fi\n"), "{text}");
    assert_eq!(text.matches("\\u{1b}[2J\\n").count(), 2, "{text}");
}

#[test]
fn what_has_nothing_to_show_says_why() {
    let code = sample("sample.v5.gfx90a.co");
    for (file, flags, status, reason) in [
        (Path::new("/bin/sh"), &[][..], 1, "no GPU code of its own"),
        (
            Path::new("/no/such/file"),
            &[],
            1,
            "cannot read \"/no/such/file\"",
        ),
        (Path::new("/dev/zero"), &[], 1, "not a regular file"),
        (
            &sample("targets.v2.gfx900.co"),
            &[],
            1,
            "-mcode-object-version=5",
        ),
        (&sample("sample.hip"), &[], 1, "--genco"),
        (&code, &["--kernel", "absent"], 1, "leave out --kernel"),
        (&code, &["--gpu", "vega"], 2, "not a known GPU"),
        (&code, &["--block", "0"], 2, "at least 1"),
    ] {
        inspect(file, flags).assert_ends_with(status, reason);
    }
}

#[test]
#[ignore = "needs clang-19"]
fn occupancy_is_what_llvm_prints() {
    let mut source = String::new();
    let mut kernel = |name: String, body: String| {
        source += &format!(
            "extern \"C\" __attribute__((global, amdgpu_flat_work_group_size(256, 256))) \
             void {name}(int *p) {{ {body} }}\n"
        );
    };
    for count in [
        1, 48, 64, 65, 72, 73, 96, 97, 120, 128, 129, 168, 169, 200, 256,
    ] {
        let body = format!("asm volatile(\"\" ::: \"v{}\");", count - 1);
        kernel(format!("VGPRs_{count}"), body);
    }
    kernel(
        "SGPRs_102".into(),
        "asm volatile(\"\" ::: \"s101\");".into(),
    );
    for words in [2048, 4096, 5000, 8192, 16384] {
        let tile = format!("static __attribute__((shared)) volatile int tile[{words}];");
        kernel(format!("LDS_{words}"), format!("{tile} tile[*p] = 1;"));
    }
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("k.hip"), source).unwrap();

    let gpus = [
        "gfx906", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1102", "gfx1201",
    ];
    let others = [("gfx1100", "-mwavefrontsize64"), ("gfx1030", "-mcumode")];
    for (gpu, flag) in gpus.map(|gpu| (gpu, "-O2")).into_iter().chain(others) {
        let clang = |flags: String| {
            let mut command = Command::new("clang-19");
            finish(command.args(flags.split(' ')).current_dir(&folder)).succeeded();
        };
        let bare = "-nogpulib -nogpuinc --cuda-device-only";
        clang(format!(
            "{bare} --offload-arch={gpu} -O2 {flag} -S k.hip -o k.s"
        ));
        clang(format!(
            "--target=amdgcn-amd-amdhsa -mcpu={gpu} {flag} k.s -o k.co"
        ));
        let assembly = fs::read_to_string(folder.path().join("k.s")).unwrap();
        // LLVM does not round what registers allow down to whole blocks, so those get one wave each.
        let kernels = [("GPRs", "32"), ("LDS", "256")].map(|(names, block)| {
            let found = objects(
                &folder.path().join("k.co"),
                &["--kernel", names, "--block", block],
            );
            found[0]["kernels"].as_array().unwrap().clone()
        });
        let kernels = kernels.concat();
        assert_eq!(kernels.len(), 21);
        for kernel in kernels {
            let (name, ours) = (kernel["name"].as_str().unwrap(), &kernel["occupancy"]);
            let (_, after) = assembly.split_once(&format!("\n{name}:")).unwrap();
            let printed = after
                .lines()
                .find_map(|line| line.strip_prefix("; Occupancy: "));
            let printed: u64 = printed.unwrap().parse().unwrap();
            // As in ROCm, a SIMD unit counts as 8 or 16 slots. LLVM gives those before gfx90a 10.
            let slots = if gpu.starts_with("gfx9") { 8 } else { 16 };
            let case = format!("{name} on {gpu} {flag}: {ours}");
            assert_eq!(ours["waves_per_simd"], printed.min(slots), "{case}");
            let cause = name.split('_').next().unwrap();
            let cause = if printed < slots { cause } else { "wave slots" };
            assert_eq!(ours["limited_by"], cause, "{case}");
        }
    }
}

#[test]
#[ignore = "needs Debian's librocrand"]
fn a_real_library_is_read_whole() {
    let library = Path::new("/usr/lib/x86_64-linux-gnu/librocrand.so");
    let outcome = inspect(library, &["--all"]).succeeded();
    for part in [
        "gfx90a:xnack-",
        "gfx1030",
        "gfx803 (no occupancy",
        "rocrand_device::",
    ] {
        assert!(outcome.stdout.contains(part), "{part}");
    }
    assert!(!outcome.stdout.contains("Not read") && !outcome.stdout.contains(" _Z"));
}
