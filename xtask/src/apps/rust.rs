//! The Rust programs in `examples/`, each beside another implementation's numbers.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use super::App;
use super::stage::{Stage, script};
use crate::root::{Root, roots_folder};
use crate::{cargo, run, workspace_root};

pub(super) const BURN: App = App {
    name: "burn",
    root: Root::Rocm7,
    // CubeCL compiles its kernels with hipRTC, and asks `hipconfig` where the headers are.
    packages: &["libhiprtc7", "hipcc", "libamdhip64-dev", "python3-pip"],
    is_quick: false,
    check: burn,
};

pub(super) const MINILM: App = App {
    name: "minilm",
    root: Root::Rocm7,
    packages: &["python3-pip"],
    is_quick: false,
    check: minilm,
};

/// One chip of each wave size.
const CHIPS: [&str; 2] = ["gfx90a", "gfx1100"];

/// Two, so that the graph is replayed with another length. One has a word of several tokens.
const SENTENCES: [&str; 2] = ["A kitten's purring.", "Hello"];

fn burn(stage: &Stage) -> Result<()> {
    // Its bindings must be those of the root's HIP 7.2, and not of this machine's.
    let program =
        build("burn", ("CUBECL_HIP_SYS_HIP_VERSION_OVERRIDE", "53211"))?.join("burn-example");
    let mut numpy = stage.on_cpu("python3");
    numpy.env("PYTHONPATH", stage.wheels(&["numpy"])?);
    numpy.arg(script("burn_reference.py"));
    let losses = numbers(stage, numpy)?;
    let (first, last) = (losses[0], losses[losses.len() - 1]);
    ensure!(
        last < first / 4.0,
        "NumPy's loss only fell from {first} to {last}"
    );
    let what = format!("the loss falls from {first:.3} to {last:.3}");
    compare(stage, &what, &program, &[], &losses, 1e-5);
    Ok(())
}

fn minilm(stage: &Stage) -> Result<()> {
    let program = build("minilm", ("HIP_BUILD_HEADERS", "builtin"))?.join("minilm");
    let wheels = stage.wheels(&["onnxruntime", "tokenizers==1.*", "huggingface_hub"])?;
    let reference = |mut python: Command, folder: &Path| {
        python
            .env("PYTHONPATH", &wheels)
            .env("HF_HUB_DISABLE_PROGRESS_BARS", "1");
        python.arg(script("minilm_reference.py")).arg(folder);
        python
    };
    let folder = stage.kept("minilm", |it| {
        reference(stage.root.online_command("python3"), it)
    })?;
    let mut onnx = reference(stage.on_cpu("python3"), &folder);
    onnx.args(SENTENCES);
    let embeddings = numbers(stage, onnx)?;
    let arguments = [&[folder.as_os_str()], &SENTENCES.map(OsStr::new)[..]].concat();
    // The elements are about 0.05, and halves have three digits.
    compare(
        stage,
        "embeddings in f16",
        &program,
        &arguments,
        &embeddings,
        1e-3,
    );
    Ok(())
}

/// Builds an example, and returns its program's folder. That is kept with the roots, since Burn takes minutes.
fn build(example: &str, (variable, value): (&str, &str)) -> Result<PathBuf> {
    let target = roots_folder().join(format!("data/{example}-target"));
    let mut build = cargo();
    build.current_dir(workspace_root().join("examples").join(example));
    build
        .args(["build", "--quiet", "--target-dir"])
        .arg(&target);
    run(build.env(variable, value))?;
    Ok(target.join("debug"))
}

/// What a program prints.
fn numbers(stage: &Stage, command: Command) -> Result<Vec<f64>> {
    let text = stage.finish(command)?.stdout();
    let numbers: Vec<_> = (text.split_whitespace().map(str::parse)).collect::<Result<_, _>>()?;
    ensure!(!numbers.is_empty(), "it printed nothing");
    Ok(numbers)
}

fn compare(
    stage: &Stage,
    what: &str,
    program: &Path,
    arguments: &[&OsStr],
    expected: &[f64],
    tolerance: f64,
) {
    for chip in CHIPS.into_iter().filter(|chip| stage.wants(chip)) {
        let mut command = stage.on_gpu(chip, program);
        command.args(arguments);
        let verdict = numbers(stage, command).and_then(|found| {
            let count = expected.len();
            ensure!(
                found.len() == count,
                "{} numbers, and not {count}",
                found.len()
            );
            // This order puts a NaN above every number.
            let errors = found.iter().zip(expected).map(|(a, b)| (a - b).abs());
            let worst = errors.max_by(f64::total_cmp).unwrap_or_default();
            ensure!(worst <= tolerance, "a number is off by {worst:.1e}");
            Ok(format!(
                "{count} numbers within {worst:.1e} of the reference's"
            ))
        });
        stage.record(&format!("{what} on {chip}"), verdict);
    }
}
