//! Sixteen threads mix every kind of call on two GPUs, and check all results against the host's.
//!
//! `BAREHIP_STRESS_SEED` chooses the first round, and `BAREHIP_STRESS_SECONDS` adds rounds for that
//! long. A seed fixes the machine and each thread's calls, though not how the threads interleave.

mod graphs;
mod launches;
mod memory;
mod order;
mod transfers;
mod waiters;
mod watchdog;
mod worker;

use std::sync::Arc;
use std::time::{Duration, Instant};

use hip_rt::Result;
use kfd_sim::{Config, SoftwareGpu};
use worker::{KERNELS, PRINTING_IN_A_BUFFER, Worker, World};

const THREADS: usize = 16;
/// Far above what any step needs, since it only has to catch a deadlock on a busy machine.
const PATIENCE: Duration = Duration::from_secs(60);

type Step = (&'static str, fn(&mut Worker) -> Result<()>);

macro_rules! steps {
    ($($step:ident),* $(,)?) => { [$((stringify!($step), Worker::$step)),*] };
}

const STEPS: &[Step] = &steps![
    allocate,
    allocate_in_order,
    map_virtual_memory,
    register,
    advise,
    switch_peer_access,
    ask_about_memory,
    load_module,
    load_module_that_prints,
    launch_many,
    launch_with_scratch,
    launch_with_large_arguments,
    launch_with_services,
    launch_out_of_order,
    launch_between_events,
    launch_cooperatively,
    launch_on_both_devices,
    copy_pageable,
    copy_between_buffers,
    copy_rows,
    fill,
    sample_texture,
    change_stream,
    change_device,
    relay,
    use_common_event,
    use_shared_event,
    pass_value,
    run_on_host,
    synchronize,
    capture,
    update_graph,
    allocate_in_graph,
    replay_common_graph,
    batch,
];

fn variable(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    Some((text.trim().parse()).unwrap_or_else(|_| panic!("{name} is {text:?}, and no number")))
}

/// A new runtime, so that its first uses race too, in which each thread takes every step `laps` times.
fn round(seed: u64, laps: usize) {
    let machine = match seed % 4 {
        0 => String::new(),
        1 => format!("hostile={seed}"),
        2 => "small-bar".into(),
        _ => format!("small-bar,hostile={seed}"),
    };
    let more = std::env::var("KFD_SIM_OPTIONS").unwrap_or_default();
    let options = format!("strict-ring,strict-flush,{machine},{more}");
    println!("BAREHIP_STRESS_SEED={seed}: {laps} laps with {options}");
    let config = Config::new("gfx90a,gfx90a").unwrap().options(&options);
    let gpu = SoftwareGpu::new(config.unwrap()).unwrap();
    let world = Arc::new(World::new(gpu.clone()).unwrap());

    let theirs = world.clone();
    let outcome = watchdog::watch(THREADS, PATIENCE, move |number, diary| {
        diary.begin("starting");
        let mut worker = Worker::new(&theirs, seed * THREADS as u64 + number as u64).unwrap();
        let mut steps = STEPS.repeat(laps);
        worker.random.shuffle(&mut steps);
        for (name, step) in steps {
            diary.begin(name);
            worker.take(name, step).unwrap();
        }
        diary.begin("finishing");
        worker.check().unwrap();
    });
    if let Err(report) = outcome {
        panic!("BAREHIP_STRESS_SEED={seed}\n{report}");
    }
    world.check().unwrap();
    assert_eq!(gpu.diagnostics(), [""; 0], "BAREHIP_STRESS_SEED={seed}");
}

#[test]
fn sixteen_threads_that_mix_every_kind_of_call_keep_their_results() {
    let (first, start) = (variable("BAREHIP_STRESS_SEED").unwrap_or(1), Instant::now());
    let time = Duration::from_secs(variable("BAREHIP_STRESS_SECONDS").unwrap_or(0));
    let seeds = (first..).take_while(|seed| seed - first < 2 || start.elapsed() < time);
    for seed in seeds {
        round(seed, if seed % 7 == 0 { 8 } else { 1 });
    }
}
