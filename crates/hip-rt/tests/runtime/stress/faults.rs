//! A kernel fails while the other threads are in calls of every kind.

use std::sync::Arc;

use hip_rt::ErrorKind::{self, IllegalAddress, LaunchFailure};
use hip_rt::{LaunchConfig, Result, Runtime};

use super::{STEPS, Step, Worker, World, machine, race, round, seeds};
use crate::faults::{KERNELS, WILD_ADDRESS};
use crate::{assert_fails, launch};

impl Worker {
    /// Only one thread does so, and it does not wait to see the fault.
    fn go_wrong(&mut self, kernel: &str) -> Result<()> {
        if !self.is_culprit {
            return Ok(());
        }
        let kernel = self.device().load_module(KERNELS)?.function(kernel)?;
        let config = LaunchConfig::new(2, 128);
        launch(&self.stream, &kernel, config, &[&WILD_ADDRESS])
    }
}

/// Adds `fault` to all other steps. A device must fail, and a thread may fail only as given.
fn failing_round(runtime: &Runtime, seed: u64, fault: Step, kind: ErrorKind, words: &'static str) {
    let world = Arc::new(World::new(runtime).unwrap());
    race(&world, seed, [STEPS, &[fault]].concat(), move |end| {
        if end.is_err() {
            assert_fails(end, kind, &[words]);
        }
    });
    let ends = Vec::from_iter(runtime.devices().map(|device| device.synchronize()));
    assert!(ends.iter().any(Result::is_err), "no device failed");
}

#[test]
fn sixteen_threads_get_their_results_or_the_trap_and_a_reset_mends_all() {
    let abort: Step = ("abort", |worker| worker.go_wrong("aborts_in_one_wave"));
    for seed in seeds() {
        let (gpu, runtime) = machine(seed);
        failing_round(&runtime, seed, abort, LaunchFailure, "aborted");
        runtime.devices().for_each(|it| it.reset().unwrap());
        println!("after the reset");
        round(&runtime, seed, STEPS.to_vec());
        assert_eq!(gpu.diagnostics().len(), 1, "{:#?}", gpu.diagnostics());
    }
}

#[test]
fn sixteen_threads_get_their_results_or_the_bad_address() {
    let store: Step = ("store", |worker| worker.go_wrong("stores"));
    for seed in seeds() {
        let (gpu, runtime) = machine(seed);
        failing_round(&runtime, seed, store, IllegalAddress, "page at 0x12345000");
        assert_eq!(gpu.diagnostics().len(), 1, "{:#?}", gpu.diagnostics());
    }
}
