//! What AQL, PM4 and copy-engine queues have in common.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use kfd_ioctl::uapi::CreateQueue;

use super::aql::AqlQueue;
use super::pm4::Pm4Queue;
use super::queue_state::{QueueFailure, QueueState};
use super::schedule::Schedule;
use super::sdma::SdmaQueue;
use crate::gpu::Gpu;
use crate::machine::Machine;
use crate::memory::Intent;

/// What a doorbell holds until it is first rung.
pub(super) const NEVER_RUNG: u64 = u64::MAX;

#[derive(Clone, Copy)]
pub(crate) enum QueueKind {
    Aql,
    Pm4,
    Sdma,
}

#[derive(Clone, Copy)]
pub(crate) struct Ring {
    pub address: u64,
    pub bytes: u64,
    pub active: bool,
}

enum Engine {
    Aql(Box<AqlQueue>),
    Pm4(Box<Pm4Queue>),
    Sdma(SdmaQueue),
}

pub(crate) struct Queue {
    pub state: Arc<QueueState>,
    has_gws: bool,
    given: CreateQueue,
    ring: Ring,
    engine: Engine,
}

/// What one poll of a queue has access to.
pub(super) struct Pass<'a> {
    pub machine: &'a Machine,
    pub gpu: &'a Gpu,
    pub queue: &'a Arc<QueueState>,
    pub given: &'a CreateQueue,
    pub ring: Ring,
    pub doorbell: u64,
    pub has_gws: bool,
    /// Whether to look for work that the doorbell has not announced.
    pub audit: bool,
}

impl Pass<'_> {
    pub(super) fn write_pointer(&self) -> Result<u64, QueueFailure> {
        let window = self
            .gpu
            .space()
            .window(self.given.write_pointer_address, 8, Intent::Read)?;
        Ok(window.u64(0).load(SeqCst))
    }

    pub(super) fn checks_caches(&self) -> bool {
        self.gpu.executes && !self.machine.config.fast
    }

    /// Call this before signalling completion, so that the diagnostic exists when the host sees the signal.
    pub(super) fn report_unflushed_stores(&self) {
        if let Some(address) = self.gpu.hdp.take_breach() {
            self.report(&format!(
                "the GPU used device memory at {address:#x}, which the host wrote with no HDP flush"
            ));
        }
    }

    pub(super) fn report(&self, message: &str) {
        self.queue.report(self.machine, message);
    }
}

impl Queue {
    pub(crate) fn new(
        machine: &Machine,
        gpu: &Gpu,
        kind: QueueKind,
        doorbell: u32,
        given: &CreateQueue,
        ring: Ring,
    ) -> Self {
        gpu.doorbells
            .word64(doorbell as usize)
            .store(NEVER_RUNG, SeqCst);
        let state = Arc::new(QueueState {
            id: given.queue_id,
            gpu: gpu.index,
            doorbell,
            save_area: given.ctx_save_restore_address,
            inactive_signal: AtomicU64::new(0),
            suspended: AtomicBool::new(!ring.active),
            stopped: AtomicBool::new(false),
        });
        let schedule = Schedule::new(machine.config.hostile, state.id);
        let engine = match kind {
            QueueKind::Aql => Engine::Aql(Box::new(AqlQueue::new(schedule))),
            QueueKind::Pm4 => Engine::Pm4(Box::new(Pm4Queue::new(schedule))),
            QueueKind::Sdma => Engine::Sdma(SdmaQueue::new(schedule)),
        };
        Self {
            state,
            has_gws: false,
            given: *given,
            ring,
            engine,
        }
    }

    /// Whether one of the queue's own buffers lies in `range`.
    pub(crate) fn uses(&self, gpu: &Gpu, range: Range<u64>) -> bool {
        let given = &self.given;
        let common = [
            given.ring_base_address,
            given.read_pointer_address,
            given.write_pointer_address,
        ];
        let compute = [given.eop_buffer_address, given.ctx_save_restore_address];
        let compute = if matches!(self.engine, Engine::Aql(_) | Engine::Pm4(_)) {
            &compute[..]
        } else {
            &[]
        };
        self.state.gpu == gpu.index
            && common
                .iter()
                .chain(compute)
                .any(|address| range.contains(address))
    }

    /// Takes the queue off the hardware, with its waves frozen, and puts it back if `ring` is active.
    pub(crate) fn update(&mut self, machine: &Machine, ring: Ring) {
        self.state.suspended.store(true, SeqCst);
        drop(machine.gpus[self.state.gpu].space_mut());
        if ring.address != 0 {
            self.given.ring_base_address = ring.address;
        }
        self.ring = ring;
        if let Engine::Aql(queue) = &mut self.engine {
            queue.remap();
        }
        self.state.suspended.store(!ring.active, SeqCst);
        machine.queues.wake();
    }

    pub(crate) fn is_pm4(&self) -> bool {
        matches!(self.engine, Engine::Pm4(_))
    }

    pub(crate) fn has_gws(&self) -> bool {
        self.has_gws
    }

    /// The driver puts the queue on the hardware anew to give it global wave sync, or take it away.
    pub(crate) fn set_gws(&mut self, machine: &Machine, has_gws: bool) {
        self.has_gws = has_gws;
        self.update(machine, self.ring);
    }

    /// Discards whatever is still running.
    pub(crate) fn destroy(self, machine: &Machine) {
        self.state.stopped.store(true, SeqCst);
        drop(machine.gpus[self.state.gpu].space_mut());
        machine
            .shaders
            .retain(|dispatch| !Arc::ptr_eq(&dispatch.queue, &self.state));
    }

    /// Returns whether anything moved.
    pub(super) fn poll(&mut self, machine: &Machine, audit: bool) -> bool {
        let state = &self.state;
        if !state.may_run(machine) {
            return false;
        }
        let gpu = &machine.gpus[state.gpu];
        if audit {
            gpu.space().recheck_user_memory();
        }
        let doorbell = gpu.doorbells.word64(state.doorbell as usize).load(SeqCst);
        let pass = Pass {
            machine,
            gpu,
            queue: state,
            given: &self.given,
            ring: self.ring,
            doorbell,
            has_gws: self.has_gws,
            audit,
        };
        let (poll, culprit): (&mut dyn FnMut() -> _, _) = match &mut self.engine {
            Engine::Aql(queue) => (&mut || queue.poll(&pass), "the command processor"),
            Engine::Pm4(queue) => (&mut || queue.poll(&pass), "the command processor"),
            Engine::Sdma(queue) => (&mut || queue.poll(&pass), "the copy engine"),
        };
        let outcome = catch_unwind(AssertUnwindSafe(poll)).unwrap_or_else(|_| {
            Err(QueueFailure::Hang(format!(
                "the model of {culprit} panicked"
            )))
        });
        outcome.unwrap_or_else(|failure| {
            state.stop(machine, &gpu.space(), failure, culprit);
            false
        })
    }
}
