//! barehip as a newcomer meets it: the README, `cargo install`, and crates outside the checkout.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;

use system_tests::{Hip, Outcome, Program, barehip, finish, finish_within, fixture};
use xtask::workspace_root;

const README: &str = include_str!("../../README.md");
const RUST_GUIDE: &str = include_str!("../../docs/rust.md");
const BUILD_TIME: Duration = Duration::from_secs(1200);
const BUILD_SCRIPT: &str = r#"hip_build::compile("src/add.hip")"#;

/// A page's fenced blocks, each with its language.
fn blocks(page: &'static str) -> impl Iterator<Item = (&'static str, &'static str)> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.map(|block| block.split_once('\n').unwrap())
}

fn blocks_in(language: &str) -> Vec<&'static str> {
    let chosen = blocks(README).filter(|(found, _)| *found == language);
    chosen.map(|(_, text)| text).collect()
}

fn scratch(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)
}

#[track_caller]
fn built(command: &mut Command) -> Outcome {
    finish_within(command, BUILD_TIME).succeeded()
}

/// A user's Cargo, which works in `folder` and has none of this workspace's settings.
fn cargo_in(folder: &Path) -> Command {
    let mut cargo = xtask::cargo();
    cargo
        .current_dir(folder)
        .env("CARGO_TARGET_DIR", scratch("outside"));
    cargo
}

/// The URL of a repository that holds the files as they are now, committed or not.
fn repository() -> &'static str {
    static URL: OnceLock<String> = OnceLock::new();
    URL.get_or_init(|| {
        let folder = scratch("barehip.git");
        let _ = fs::remove_dir_all(&folder);
        let git = |words: &str| {
            let mut git = Command::new("git");
            git.arg("--git-dir").arg(&folder).args(words.split(' '));
            git.current_dir(workspace_root());
            git.env("GIT_CONFIG_GLOBAL", "/dev/null");
            // The same files give the same commit, so that a second run builds nothing.
            for role in ["AUTHOR", "COMMITTER"] {
                git.env(format!("GIT_{role}_NAME"), "test")
                    .env(format!("GIT_{role}_EMAIL"), "")
                    .env(format!("GIT_{role}_DATE"), "1000000000 +0000");
            }
            finish(&mut git).succeeded();
        };
        git("init --bare");
        git("--work-tree=. add --all");
        git("--work-tree=. commit --message=snapshot");
        format!("file://{}", folder.display())
    })
}

/// A copy of `tests/consumer`, which gets our crates by git.
fn new_crate() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let mut copy = Command::new("cp");
    copy.current_dir(fixture("consumer"))
        .args(["-R", "build.rs", "src"]);
    finish(copy.arg(folder.path())).succeeded();
    let by_git = |line: &str| match line.split_once("{ path = ") {
        Some((name, _)) => format!("{name}{{ git = {:?} }}\n", repository()),
        None => format!("{line}\n"),
    };
    let manifest = fs::read_to_string(fixture("consumer/Cargo.toml")).unwrap();
    let manifest: String = manifest.lines().map(by_git).collect();
    fs::write(folder.path().join("Cargo.toml"), manifest).unwrap();
    folder
}

/// Builds the crate, and runs its program on a software GPU that it knows nothing of.
fn output_of_crate(folder: &Path) -> String {
    built(cargo_in(folder).arg("build"));
    let mut run = barehip();
    run.args(["run", "--sim", "gfx1030", "--"])
        .arg(scratch("outside/debug/consumer"));
    finish(&mut run).succeeded().stdout
}

#[test]
fn every_block_of_the_readme_is_one_that_ci_runs() {
    let languages: Vec<_> = blocks(README).map(|(language, _)| language).collect();
    assert_eq!(languages, ["sh", "console", "cpp", "rust", "sh"]);
    let llama = include_str!("../../xtask/src/apps/llama.rs");
    let prompt = blocks_in("console")[0].split('"').nth(1).unwrap();
    assert!(llama.contains(&format!("PROMPT: &str = {prompt:?}")));
    assert!(README.contains(BUILD_SCRIPT));

    let steps = fs::read_to_string(workspace_root().join(".ci/run")).unwrap();
    for line in blocks_in("sh")[0].lines() {
        let command = line.split('#').next().unwrap().trim();
        assert!(steps.contains(&format!("\nstep {command}")), "{command}");
    }
}

#[test]
#[ignore = "needs hipcc"]
fn the_readmes_drop_in_example_runs() {
    // It names `target`, so it gets that folder wherever the tests are built.
    let mut shell = Command::new("bash");
    shell.args(["-e", "-c", blocks_in("sh")[1]]);
    shell
        .current_dir(workspace_root())
        .env_remove("CARGO_TARGET_DIR");
    let outcome = built(&mut shell);
    let last = outcome.stdout.lines().last().unwrap();
    assert!(last.starts_with("ok: saxpy"), "{outcome}");
    assert!(last.contains("target/dist/lib/"), "{outcome}");
}

#[test]
#[ignore = "needs git, a HIP compiler and the registry"]
fn a_new_crate_that_depends_on_us_by_git_runs_its_kernels() {
    let folder = new_crate();
    let folder = folder.path();
    let tested = built(cargo_in(folder).arg("test"));
    assert!(tested.stdout.contains("ok. 1 passed"), "{tested}");
    assert_eq!(output_of_crate(folder), "|(3, 4)| = 5\n");

    let write = |name: &str, text: &str| fs::write(folder.join(name), text).unwrap();
    let main = fs::read_to_string(folder.join("src/main.rs")).unwrap();
    let right = "kernels.sum_squares(&stream, config, &values, values.len(), &mut sum)";
    let mistakes = [
        ("&values, 2.0, &mut sum", "expected `usize`, found floating"),
        ("&values, 2, &sum", "takes a `f32 *` here"),
        (
            "&stream.upload(&[1i32])?, 1, &mut sum",
            "takes a `const f32 *` here",
        ),
        ("&values, 2", "takes 5 arguments but 4"),
    ];
    let calls = mistakes.map(|(wrong, _)| format!("kernels.sum_squares(&stream, config, {wrong})"));
    write("src/main.rs", &main.replace(right, &calls.join("?; ")));
    let refusal = finish_within(cargo_in(folder).arg("build"), BUILD_TIME);
    for (_, complaint) in mistakes {
        assert!(refusal.stderr.contains(complaint), "{refusal}");
    }

    let snippet = blocks_in("rust")[0];
    write("src/add.hip", blocks_in("cpp")[0]);
    write(
        "build.rs",
        &format!("fn main() -> Result<(), hip_build::Error> {{ {BUILD_SCRIPT} }}"),
    );
    write(
        "src/main.rs",
        &format!("fn main() -> hip_rt::Result<()> {{ {snippet} print!(\"README\"); Ok(()) }}"),
    );
    assert_eq!(output_of_crate(folder), "README");

    // Each file of the guide's first crate starts with its own name.
    for (_, file) in blocks(RUST_GUIDE).skip(1).take(3) {
        write(&file.lines().next().unwrap()["// ".len()..], file);
    }
    let tested = built(cargo_in(folder).arg("test"));
    assert!(tested.stdout.contains("it_adds ... ok"), "{tested}");
}

#[test]
#[ignore = "needs git, clang-19, ROCm and the registry"]
fn after_cargo_install_the_demo_runs_and_run_says_how_to_get_the_libraries() {
    let prefix = tempfile::tempdir().unwrap();
    let prefix = prefix.path();
    let mut install = cargo_in(prefix);
    // `--debug` only saves time.
    install.args(["install", "--debug", "--locked", "--root", ".", "--git"]);
    built(install.args([repository(), "barehip"]));
    let installed = || {
        let mut command = Command::new(prefix.join("bin/barehip"));
        command.current_dir(prefix);
        command
    };
    finish(installed().args(["demo", "--sim", "gfx90a"])).succeeded();
    assert!(prefix.join("mandelbrot.png").exists());

    let saxpy = Program::client("saxpy", Hip::Six).compile();
    let run = || finish(installed().args(["run", "--sim", "gfx90a"]).arg(&saxpy));
    let refusal = run();
    assert!(!refusal.status.success(), "{refusal}");
    let remedy = refusal.stderr.lines().last().unwrap();
    let mut shell = Command::new("sh");
    // `--dev` only saves time.
    shell.args(["-c", &format!("{remedy} --dev")]);
    shell
        .current_dir(prefix)
        .env("CARGO_TARGET_DIR", scratch("outside"));
    built(&mut shell);
    let library = prefix.join("lib/libamdhip64.so.6").canonicalize().unwrap();
    assert_eq!(run().succeeded().client_library(), Some(library));
}
