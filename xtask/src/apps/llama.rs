//! llama.cpp: a real model must write what it writes on the CPU.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use super::App;
use super::process::Transcript;
use super::stage::{Stage, script};
use crate::root::Root;

pub(super) const TEXT: App = App {
    name: "llama.cpp",
    root: Root::Rocm6,
    packages: PACKAGES,
    is_quick: true,
    check: text,
};

pub(super) const SERVER: App = App {
    name: "llama-server",
    root: Root::Rocm6,
    packages: PACKAGES,
    is_quick: false,
    check: server,
};

pub(super) const BACK_END: &str = "libggml0-backend-hip";

/// The models for which Debian's back end has code.
pub(super) const CHIPS: [&str; 7] = [
    "gfx900", "gfx906", "gfx908", "gfx90a", "gfx1010", "gfx1030", "gfx1100",
];

pub(super) const PACKAGES: &[&str] = &[
    "llama.cpp-tools",
    BACK_END,
    "python3-gguf",
    "python3-huggingface-hub",
    "python3-ml-dtypes",
    "python3-safetensors",
];

/// The CPU and the GPU round differently, so this is a text in which no two tokens are nearly tied.
const PROMPT: &str = "The days of the week are Monday, Tuesday,";

const OPTIONS: &str = "--temp 0 --ctx-size 256 --threads 1 --no-warmup --fit off --verbose";

pub(super) fn f16(stage: &Stage) -> Result<PathBuf> {
    stage.model("smollm-f16.gguf", "smollm.py")
}

pub(super) fn q4_k_m(stage: &Stage) -> Result<PathBuf> {
    let f16 = f16(stage)?;
    stage.kept("smollm-q4_k_m.gguf", |path| {
        let mut quantize = stage.on_cpu("llama-quantize");
        quantize.arg(f16).arg(path).arg("Q4_K_M");
        quantize
    })
}

fn text(stage: &Stage) -> Result<()> {
    let tokens = stage.size(8, 3);
    let pair = "gfx1100,gfx1100";
    let all = [&CHIPS[..], &[pair]].concat();
    // Between them, the quick runs use rocBLAS's assembly, both wave sizes and a copy between GPUs.
    for (format, model, quick) in [
        ("f16", f16(stage)?, "gfx90a"),
        ("Q4_K_M", q4_k_m(stage)?, pair),
    ] {
        let expected = on_cpu(stage, &model, tokens)?;
        let machines = if stage.options.quick && stage.options.chips.is_empty() {
            &[quick]
        } else {
            &all[..]
        };
        for gpus in machines.iter().filter(|gpus| stage.wants(gpus)) {
            let command = completion(stage.on_gpu(gpus, "llama-completion"), &model, tokens);
            let found = compare(stage, gpus, command, &expected);
            stage.record(&format!("{format} on {gpus}"), found);
        }
    }
    Ok(())
}

fn server(stage: &Stage) -> Result<()> {
    let (model, tokens) = (f16(stage)?, stage.size(4, 2));
    let expected = on_cpu(stage, &model, tokens)?;
    if let Some(chip) = CHIPS.into_iter().rfind(|chip| stage.wants(chip)) {
        let mut ask = stage.on_gpu(chip, "python3");
        ask.arg(script("ask_server.py"));
        ask.args([PROMPT, &tokens.to_string(), "llama-server", "--model"]);
        ask.arg(&model).args(OPTIONS.split(' '));
        let found = compare(stage, chip, ask, &expected);
        stage.record(&format!("a request over loopback on {chip}"), found);
    }
    Ok(())
}

pub(super) fn completion(command: Command, model: &Path, tokens: usize) -> Command {
    completion_of(PROMPT, command, model, tokens)
}

pub(super) fn completion_of(
    prompt: &str,
    mut command: Command,
    model: &Path,
    tokens: usize,
) -> Command {
    command.arg("--model").arg(model).args(OPTIONS.split(' '));
    command.args(["--prompt", prompt, "--n-predict", &tokens.to_string()]);
    command.args(["--no-conversation", "--no-display-prompt"]);
    command
}

pub(super) fn on_cpu(stage: &Stage, model: &Path, tokens: usize) -> Result<String> {
    let command = completion(stage.on_cpu("llama-completion"), model, tokens);
    let text = stage.finish(command)?.stdout().trim().to_owned();
    ensure!(text.starts_with("Wednesday"), "the CPU wrote {text:?}");
    Ok(text)
}

fn compare(stage: &Stage, gpus: &str, command: Command, expected: &str) -> Result<String> {
    let transcript = stage.finish(command)?;
    check_offloaded(&transcript, gpus)?;
    let text = transcript.stdout();
    let text = text.trim();
    ensure!(text == expected, "{text:?}, and the CPU wrote {expected:?}");
    Ok(format!("{PROMPT:?} goes on {text:?}"))
}

/// With no usable GPU, llama.cpp would quietly give the CPU's text.
pub(super) fn check_offloaded(transcript: &Transcript, gpus: &str) -> Result<()> {
    let says = |words: &str| transcript.lines().any(|line| line.contains(words));
    ensure!(says("offloaded 31/31 layers"), "layers stayed on the CPU");
    for gpu in 0..gpus.split(',').count() {
        let holds_weights = says(&format!("ROCm{gpu} model buffer size"));
        ensure!(holds_weights, "GPU {gpu} was not used");
    }
    Ok(())
}
