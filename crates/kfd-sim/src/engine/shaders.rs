//! The threads that run kernels. The command processor's own takes slices between polls, so a
//! short kernel needs no hand-over; one more for each further core joins in on longer ones.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex};
use std::thread::JoinHandle;

use amdgpu_emu::WorkGroup;

use super::dispatch::{Dispatch, Slice};
use super::port::{Halt, QueueError};
use crate::host::{self, lock};
use crate::machine::Machine;

#[derive(Default)]
pub(crate) struct Shaders {
    running: Mutex<Vec<Arc<Dispatch>>>,
    /// Counts the times that the processor has found more work than one slice.
    calls: Mutex<u64>,
    called: Condvar,
}

impl Shaders {
    pub(super) fn add(&self, dispatch: Arc<Dispatch>) {
        lock(&self.running).push(dispatch);
    }

    pub(super) fn retain(&self, keep: impl Fn(&Dispatch) -> bool) {
        lock(&self.running).retain(|dispatch| keep(dispatch));
    }

    fn call_for_help(&self) {
        *lock(&self.calls) += 1;
        self.called.notify_all();
    }
}

#[derive(Default)]
struct Worker {
    /// Counts from the newest dispatch, so that one without the barrier bit overtakes.
    turn: usize,
    spare: Option<WorkGroup>,
}

impl Worker {
    fn run_slice(&mut self, machine: &Machine) -> Slice {
        let running = lock(&machine.shaders.running).clone();
        for _ in 0..running.len() {
            let dispatch = &running[running.len() - 1 - self.turn % running.len()];
            let slice = catch_unwind(AssertUnwindSafe(|| {
                dispatch.run_slice(machine, &mut self.spare)
            }));
            let slice = slice.unwrap_or_else(|_| {
                let halt = Halt::Error(
                    QueueError::IllegalInstruction,
                    "the emulator panicked".into(),
                );
                dispatch
                    .port
                    .halt(machine, &machine.gpus[dispatch.port.gpu].space(), halt, "");
                Slice::NothingToRun
            });
            self.turn += 1;
            match slice {
                Slice::NothingToRun => continue,
                Slice::Slept => std::thread::yield_now(),
                Slice::Worked | Slice::Finished => {}
            }
            return slice;
        }
        self.turn = 0;
        Slice::NothingToRun
    }
}

fn help(machine: &Machine) {
    let mut worker = Worker::default();
    loop {
        let calls = *lock(&machine.shaders.calls);
        loop {
            if machine.queues.is_shut_down() {
                return;
            }
            match worker.run_slice(machine) {
                Slice::Worked => {}
                Slice::Finished => machine.queues.wake(),
                // One thread is enough for waiting, and the host may need this core.
                Slice::Slept | Slice::NothingToRun => {
                    machine.queues.wake();
                    break;
                }
            }
        }
        drop(
            machine
                .shaders
                .called
                .wait_while(lock(&machine.shaders.calls), |now| *now == calls),
        );
    }
}

/// The processor's share of the shaders, and its helpers, which end when this is dropped.
pub(super) struct Crew<'a> {
    machine: &'a Arc<Machine>,
    worker: Worker,
    helpers: Option<Vec<JoinHandle<()>>>,
}

impl<'a> Crew<'a> {
    pub(super) fn new(machine: &'a Arc<Machine>) -> Self {
        Self {
            machine,
            worker: Worker::default(),
            helpers: None,
        }
    }

    /// Returns whether anything ran.
    pub(super) fn run_slice(&mut self) -> bool {
        let slice = self.worker.run_slice(self.machine);
        if slice == Slice::Worked {
            self.helpers.get_or_insert_with(|| {
                let cores = std::thread::available_parallelism().map_or(1, usize::from);
                let spawn = |_| {
                    let machine = self.machine.clone();
                    host::spawn("kfd-sim-shader", move || help(&machine)).ok()
                };
                (1..cores).filter_map(spawn).collect()
            });
            self.machine.shaders.call_for_help();
        }
        slice != Slice::NothingToRun
    }
}

impl Drop for Crew<'_> {
    fn drop(&mut self) {
        self.machine.queues.shut_down();
        self.machine.shaders.call_for_help();
        for helper in self.helpers.take().into_iter().flatten() {
            let _ = helper.join();
        }
    }
}
