//! Random kernels, each built for the GPU and for the host, whose outputs must be equal.
//!
//! `BAREHIP_RANDOM_KERNELS` chooses the seeds: a count, or `FIRST..END`. The default is 100, and 340 cover every build:
//!
//! ```text
//! BAREHIP_RANDOM_KERNELS=340 cargo test -p amdgpu-emu -- --ignored random_kernels
//! ```
//!
//! A failing batch keeps its files. The fault may be the compiler's: the generator steers round several faults of LLVM,
//! and clang 19 crashes on some kernels for gfx1100 with the DPP strategy for atomics.

mod generator;

use std::fs::{self, File};
use std::ops::Range;
use std::path::Path;
use std::process::Command;

use fastrand::Rng;

use crate::llvm::{Target, assert_decoder_agrees, objdump};
use crate::programs::awkward_float;
use crate::support::Gpu;

/// Kernels for each run of a compiler.
const BATCH: u64 = 10;

/// Batches take these in turn. The DPP strategy makes wave-wide scans of atomics.
const BUILDS: [&str; 34] = [
    "gfx90a clang-19 -O2",
    "gfx906 clang-15 -O2",
    "gfx942 clang-19 -O0",
    "gfx950 clang-22 -O3 SCANS",
    "gfx900 clang-19 -O2",
    "gfx1010 clang-19 -O2",
    "gfx1030 clang-19 -O2",
    "gfx1151 clang-22 -O2",
    "gfx1201 clang-19 -O2",
    "gfx1100 clang-19 -O1 -mwavefrontsize64",
    "gfx908 clang-19 -O0",
    "gfx1030 clang-19 -O0",
    "gfx1100 clang-19 -O0",
    "gfx1201 clang-19 -O0",
    "gfx1030 clang-19 -O3 -mwavefrontsize64 SCANS",
    "gfx1201 clang-19 -O3 -mwavefrontsize64 SCANS",
    "gfx1030 clang-15 -O2",
    "gfx1100 clang-19 -O3 SCANS",
    "gfx1201 clang-19 -O3 SCANS",
    "gfx942 clang-19 -O2",
    "gfx90a clang-15 -O2",
    "gfx90a clang-19 -O0",
    "gfx90a clang-19 -O3 SCANS",
    "gfx90a clang-15 -O0",
    "gfx942 clang-19 -O3 SCANS",
    "gfx1100 clang-19 -O2",
    "gfx900 clang-15 -O0",
    "gfx906 clang-22 -O3 SCANS",
    "gfx908 clang-19 -O3 SCANS",
    "gfx950 clang-22 -O0",
    "gfx1010 clang-19 -O0 -mwavefrontsize64",
    "gfx1012 clang-22 -O3 SCANS",
    "gfx1151 clang-19 -O2",
    "gfx1151 clang-22 -O1 -mwavefrontsize64",
];
const SCANS: &str = "-munsafe-fp-atomics -mllvm -amdgpu-atomic-optimizer-strategy=DPP";

/// How many of those run unless more are asked for.
const USUAL_BUILDS: u64 = 10;

const BOTH_SIDES: &str =
    "-std=c++17 -w -fwrapv -fno-strict-aliasing -ffp-contract=off -fno-math-errno kernels.cpp";
const GPU_SIDE: &str =
    "-x hip  -nogpulib -nogpuinc --cuda-device-only --no-gpu-bundle-output -c -o gpu.co";
const HOST_SIDE: &str = "clang++-19 -O0 -fexcess-precision=16 -o host";

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("BAREHIP_RANDOM_KERNELS") else {
        return 0..BATCH * USUAL_BUILDS;
    };
    let (first, end) = text.split_once("..").unwrap_or(("0", &text));
    let [first, end] = [first, end].map(|number| {
        number
            .parse()
            .expect("BAREHIP_RANDOM_KERNELS is COUNT or FIRST..END")
    });
    first..end
}

/// The prelude's `Inputs`. No NaN among them signals: C leaves open what becomes of those.
fn inputs(seed: u64) -> Vec<u8> {
    let mut rng = Rng::with_seed(seed);
    let integer = |rng: &mut Rng| match rng.u8(..4) {
        0 => (rng.i64(..) >> rng.u32(..64)) as u64,
        1 => (1u64 << rng.u32(..64)) - rng.u64(..2),
        _ => rng.u64(..),
    };
    let mut bytes: Vec<_> = (0..512)
        .flat_map(|_| integer(&mut rng).to_le_bytes())
        .collect();
    for (size, exponent_bits, fraction_bits) in [(8, 11, 52), (4, 8, 23), (2, 5, 10)] {
        for _ in 0..512 {
            let bits = awkward_float(&mut rng, exponent_bits, fraction_bits);
            let is_nan =
                bits & ((1 << (8 * size - 1)) - 1) > ((1 << exponent_bits) - 1) << fraction_bits;
            bytes.extend(&(bits | u64::from(is_nan) << (fraction_bits - 1)).to_le_bytes()[..size]);
        }
    }
    bytes.extend(0u64.to_le_bytes());
    bytes
}

/// Runs a command in `folder`, with the inputs on its standard input.
fn run(folder: &Path, command: &str) -> Result<Vec<u8>, String> {
    let mut words = command.split(' ');
    let mut process = Command::new(words.next().unwrap());
    process
        .args(words)
        .current_dir(folder)
        .stdin(File::open(folder.join("inputs")).unwrap());
    let output = process
        .output()
        .map_err(|error| format!("{command}: {error}"))?;
    if output.status.success() {
        Ok(output.stdout)
    } else {
        Err(format!(
            "{command}: {}",
            String::from_utf8_lossy(&output.stderr)
        ))
    }
}

/// Returns what went wrong with each kernel that differs.
fn compare(folder: &Path, seeds: Range<u64>) -> Result<Vec<String>, String> {
    let batch = seeds.start / BATCH;
    let build = BUILDS[batch as usize % BUILDS.len()];
    let inputs = inputs(batch);
    let kernels: String = seeds.clone().map(generator::kernel).collect();
    fs::write(
        folder.join("kernels.cpp"),
        [include_str!("prelude.h"), &kernels].concat(),
    )
    .unwrap();
    fs::write(folder.join("inputs"), &inputs).unwrap();
    let (arch, compiler) = build.split_once(' ').unwrap();
    let compiler = compiler.replace("SCANS", SCANS);
    run(
        folder,
        &format!("{compiler} --offload-arch={arch} {GPU_SIDE} {BOTH_SIDES}"),
    )?;
    run(folder, &format!("{HOST_SIDE} {BOTH_SIDES}"))?;
    let expected = run(folder, "./host")?;
    let code_object = fs::read(folder.join("gpu.co")).unwrap();

    let target = Target::of(
        Gpu::load(&code_object).code.arch(),
        build.contains("wavefrontsize64"),
    );
    // LLVM 19 cannot read the halves of registers that clang-22 uses on gfx11.
    if !(arch.starts_with("gfx11") && compiler.starts_with("clang-22")) {
        assert_decoder_agrees(target, &objdump(target, &code_object));
    }

    let mut failures = Vec::new();
    for (seed, expected) in seeds
        .clone()
        .zip(expected.chunks_exact(expected.len() / seeds.count()))
    {
        let mut gpu = Gpu::load(&code_object);
        let arguments =
            [inputs.clone(), vec![0; expected.len()]].map(|bytes| gpu.ram.allocate(bytes));
        let outcome = gpu
            .launch(&format!("kernel_{seed}"), 2, 100, &arguments)
            .and_then(|_| {
                let outputs = gpu.ram.bytes(arguments[1], expected.len()).unwrap();
                let differing: Vec<_> = (0..expected.len())
                    .step_by(8)
                    .filter(|&at| outputs[at..at + 8] != expected[at..at + 8])
                    .collect();
                differing.first().map_or(Ok(()), |first| {
                    Err(format!(
                        "{} outputs differ, from byte {first}",
                        differing.len()
                    ))
                })
            });
        failures.extend(
            outcome
                .err()
                .map(|error| format!("kernel_{seed} ({build}): {error}")),
        );
    }
    Ok(failures)
}

#[test]
#[ignore = "needs clang-15, clang-19 and clang-22"]
fn random_kernels_agree_with_the_host() {
    let (seeds, mut failed) = (seeds(), 0);
    assert!(!seeds.is_empty());
    for batch in seeds.start / BATCH..seeds.end.div_ceil(BATCH) {
        let folder = tempfile::tempdir().unwrap();
        let seeds = seeds.start.max(batch * BATCH)..seeds.end.min((batch + 1) * BATCH);
        let failures = compare(folder.path(), seeds).unwrap_or_else(|error| vec![error]);
        if !failures.is_empty() {
            eprintln!(
                "{}\nThe files are in {}",
                failures.join("\n"),
                folder.keep().display()
            );
            failed += failures.len();
        }
    }
    assert_eq!(failed, 0, "failures among the kernels {seeds:?}");
    println!("kernels {seeds:?} agree");
}
