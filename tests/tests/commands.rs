//! `barehip info` and `barehip demo`.

use std::path::Path;

use system_tests::{Run, barehip, dist, finish};

#[test]
fn info_lists_each_software_gpu() {
    let direct = finish(barehip().args(["info", "--sim", "gfx90a,gfx90a"])).succeeded();
    let headings: Vec<_> = direct
        .stdout
        .lines()
        .filter(|line| line.starts_with("GPU "))
        .collect();
    assert!(
        headings.len() == 2 && headings.iter().all(|line| line.ends_with("(software GPU)")),
        "{direct}"
    );
    for fact in [
        "gfx90a:sramecc+:xnack-",
        "1024 work-items, 64 KiB of LDS",
        "large BAR",
    ] {
        assert_eq!(direct.stdout.matches(fact).count(), 2, "{direct}");
    }
    // The same GPUs, found this time through the code that a real /dev/kfd takes.
    let preloaded = finish(
        Run::on("gfx90a,gfx90a")
            .command(dist().launcher())
            .arg("info"),
    );
    assert_eq!(preloaded.succeeded().stdout, direct.stdout);

    let small = finish(
        barehip()
            .args(["info", "--sim", "gfx90a"])
            .env("KFD_SIM_OPTIONS", "small-bar"),
    );
    assert!(small.succeeded().stdout.contains("small BAR"));
}

#[test]
fn info_never_falls_back_to_the_software_gpu() {
    let outcome = finish(barehip().arg("info"));
    assert!(!outcome.stdout.contains("software GPU"), "{outcome}");
    if !Path::new("/dev/kfd").exists() {
        assert_eq!(outcome.status.code(), Some(1));
        assert!(
            outcome.stderr.contains("/dev/kfd") && outcome.stderr.contains("--sim gfx90a"),
            "{outcome}"
        );
    }
}

#[test]
fn the_demo_checks_three_kernels_and_saves_a_picture() {
    let folder = tempfile::tempdir().unwrap();
    let outcome = finish(barehip().arg("demo").current_dir(&folder)).succeeded();
    if !Path::new("/dev/kfd").exists() {
        assert!(
            outcome
                .stdout
                .starts_with("Using the software GPU, because no real one"),
            "{outcome}"
        );
    }
    assert_eq!(
        outcome.stdout.matches("matches the CPU").count(),
        3,
        "{outcome}"
    );
    assert!(outcome.stdout.contains("Launch cost: "), "{outcome}");
    assert_eq!(outcome.stderr, "");
    let picture = std::fs::read(folder.path().join("mandelbrot.png")).unwrap();
    assert!(picture.starts_with(b"\x89PNG") && picture.ends_with(b"IEND\xae\x42\x60\x82"));
}

#[test]
fn the_demo_fails_when_the_gpu_does_not_do_the_work() {
    let mut demo = barehip();
    demo.args(["demo", "--sim", "gfx90a", "--picture", "/dev/null"])
        .env("KFD_SIM_OPTIONS", "no-execute");
    let outcome = finish(&mut demo);
    assert_eq!(outcome.status.code(), Some(1));
    assert!(
        outcome
            .stderr
            .starts_with("barehip: Matrix product: result 0 is "),
        "{outcome}"
    );
}
