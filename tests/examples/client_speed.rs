//! How soon rocRAND and tinygrad start, and how fast they launch, on our runtime and on AMD's.
//!
//! ```text
//! BAREHIP_TEST_PROFILE=release cargo run -p system-tests --example client_speed
//! ```
//!
//! These are host costs, on a software gfx90a that does not execute. Each is the median of seven interleaved rounds, with their
//! range. AMD's runtime is 5.2.3 for rocRAND, and 6.3.3 for tinygrad. Launches come in batches that end in a synchronise.

use std::process::Command;
use std::time::SystemTime;

use system_tests::{Hip, Program, Run, dist, finish, fixture};
use xtask::clients::rocm_prefix;

const ROUNDS: usize = 7;

fn on(hip: Hip, is_amds: bool) -> Run {
    let ours = Run::on("gfx90a");
    if is_amds { ours.amd_runtime(hip) } else { ours }
}

/// Milliseconds from the process's start to its first finished kernel, and launches a second.
fn measure(mut command: Command) -> [f64; 2] {
    // The model's strict rules cost time, and AMD's runtime is not held to them.
    command.env("KFD_SIM_OPTIONS", "no-execute");
    let start = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    let outcome = finish(&mut command);
    let output = &outcome.succeeded().stdout;
    let (ready, rate) = output.trim().split_once(' ').expect("two figures");
    let [ready, rate]: [f64; 2] = [ready, rate].map(|figure| figure.parse().unwrap());
    [(ready - start) * 1e3, rate]
}

fn report(client: &str, command: impl Fn(bool) -> Command) {
    let round = || [false, true].map(|is_amds| measure(command(is_amds)));
    // This one fills the caches.
    round();
    let rounds: [_; ROUNDS] = std::array::from_fn(|_| round());
    for (figure, name) in ["start-up, ms", "launches a second"].iter().enumerate() {
        let [ours, amds] = [0, 1].map(|runtime| {
            let mut all = rounds.map(|round| round[runtime][figure]);
            all.sort_by(f64::total_cmp);
            format!(
                "{:.0} ({:.0}–{:.0})",
                all[ROUNDS / 2],
                all[0],
                all[ROUNDS - 1]
            )
        });
        println!("| {client}: {name} | {ours} | {amds} |");
    }
}

fn main() {
    let rocrand = Program::hip(&fixture("compatibility/rocrand_speed.hip"), Hip::Five);
    let (rocrand, cache) = (
        rocrand.link("-lrocrand").compile(),
        tempfile::tempdir().unwrap(),
    );
    println!("| | barehip | AMD's runtime |\n|---|---|---|");
    report("rocRAND", |is_amds| {
        on(Hip::Five, is_amds).command(&rocrand)
    });
    report("tinygrad", |is_amds| {
        // Both run with the C library that ROCm 7.2 needs. The variable alone chooses the runtime.
        let mut command = on(Hip::Seven, true).command("/usr/bin/python3");
        command
            .arg("-B")
            .arg(fixture("compatibility/tinygrad_speed.py"));
        let library = match is_amds {
            true => Hip::Seven.amd_library(),
            false => dist().hip_library(Hip::Seven.abi()),
        };
        command.env("DEV", "HIP").env("HIP_PATH", library);
        command
            .env("ROCM_PATH", rocm_prefix())
            .env("PYTHONPATH", rocm_prefix().join("tinygrad"));
        command.env("CACHEDB", cache.path().join("kernels.db"));
        command
    });
}
