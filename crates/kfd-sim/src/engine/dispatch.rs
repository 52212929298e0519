//! A running kernel: its work-groups, taken in time slices by any number of threads.

mod progress;
mod sanitizing;
mod traps;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, Once};

use amdgpu_emu::{Stop, WorkGroup};

use self::progress::{Claim, Progress};
use self::traps::TrapContext;
use super::bus::Bus;
use super::kernel::Kernel;
use super::queue_state::{QueueFailure, QueueState};
use super::schedule::{Delay, Schedule};
use crate::host::lock;
use crate::machine::Machine;
use crate::memory::{AddressSpace, Hazards, Watch};

/// Wave-instructions in a time slice: about half a millisecond.
const SLICE: u64 = 65_536;
/// The first is short, since the other threads join in only after it.
const FIRST_SLICE: u64 = 4096;
/// The longest that a work-group runs at a time under the hostile schedule.
const HOSTILE_TURN: u64 = 16_384;
/// What starting or resuming a work-group is charged, in wave-instructions.
const SWITCH: u64 = 64;
/// Caches do not keep lines for ever, so a kernel that runs this many slices sees the host's
/// writes, and shows its own, without a fence.
const SLICES_BETWEEN_EVICTIONS: u64 = 128;

pub(crate) struct Dispatch {
    pub(super) queue: Arc<QueueState>,
    pub(super) kernel: Kernel,
    pub(super) hazards: Option<Hazards>,
    /// For a PM4 dispatch.
    pub(super) watch: Option<Watch>,
    progress: Mutex<Progress>,
    start: Delay,
    slices: AtomicU64,
    finished: AtomicBool,
    /// One report is enough when every wave does the same.
    reported: AtomicBool,
    /// Traps and stack overruns are each reported once too, apart from other reports.
    reported_events: [Once; 2],
    has_findings: AtomicBool,
}

struct Resident {
    group: WorkGroup,
    id: [u32; 3],
    slot: u32,
    /// A bit for each wave that is in the trap handler for good.
    trapped: u32,
}

/// The outcome of a time slice.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Slice {
    NothingToRun,
    /// Every group only slept, waiting for someone else.
    Slept,
    Worked,
    Finished,
}

impl Dispatch {
    pub(super) fn new(
        queue: Arc<QueueState>,
        kernel: Kernel,
        (hazards, watch): (Option<Hazards>, Option<Watch>),
        mut schedule: Schedule,
    ) -> Self {
        let empty = kernel.grid.groups.contains(&0);
        Self {
            queue,
            hazards,
            watch,
            start: schedule.delay(),
            progress: Mutex::new(Progress::new(kernel.grid.groups, kernel.capacity, schedule)),
            kernel,
            slices: AtomicU64::new(0),
            finished: AtomicBool::new(empty),
            reported: AtomicBool::new(false),
            reported_events: [Once::new(), Once::new()],
            has_findings: AtomicBool::new(false),
        }
    }

    pub(super) fn is_finished(&self) -> bool {
        self.finished.load(SeqCst)
    }

    /// A group to run, and for how long.
    fn take(
        &self,
        slice: u64,
        claim: &mut Claim,
        spare: &mut Option<WorkGroup>,
    ) -> Result<Option<(Resident, u64)>, QueueFailure> {
        let mut budget = slice;
        if claim.is_empty() {
            let mut progress = lock(&self.progress);
            if progress.schedule.is_hostile() {
                budget = HOSTILE_TURN - progress.schedule.below(HOSTILE_TURN - SWITCH);
            }
            progress.claim(claim);
            if claim.is_empty() {
                return Ok(progress.parked.pop_front().zip(Some(budget)));
            }
        }
        let (id, slot) = claim.take().expect("a claim has a slot between its groups");
        let group = self.kernel.start(id, slot, spare.take())?;
        Ok(Some((
            Resident {
                group,
                id,
                slot,
                trapped: 0,
            },
            budget,
        )))
    }

    pub(super) fn run_slice(&self, machine: &Machine, spare: &mut Option<WorkGroup>) -> Slice {
        if !self.start.is_over() || self.is_finished() {
            return Slice::NothingToRun;
        }
        let gpu = &machine.gpus[self.queue.gpu];
        let outcome = self.run_groups(machine, &gpu.space_for_slice(), spare);
        if matches!(outcome, Slice::Slept | Slice::Worked)
            && (self.slices.fetch_add(1, SeqCst) + 1).is_multiple_of(SLICES_BETWEEN_EVICTIONS)
            && !machine.config.fast
        {
            gpu.space_mut().evict(..);
        }
        outcome
    }

    fn run_groups(
        &self,
        machine: &Machine,
        space: &AddressSpace,
        spare: &mut Option<WorkGroup>,
    ) -> Slice {
        let gpu = &machine.gpus[self.queue.gpu];
        space.recheck_user_memory();
        let mut bus = Bus::new(
            machine,
            gpu,
            space,
            self.hazards.as_ref(),
            self.watch.as_ref(),
        );
        let (mut outcome, mut spent) = (Slice::NothingToRun, 0);
        let (mut claim, mut uncounted) = (Claim::default(), 0);
        let slice = if self.slices.load(SeqCst) == 0 {
            FIRST_SLICE
        } else {
            SLICE
        };
        while (spent < slice || !claim.is_empty() && spent < 2 * slice)
            && self.queue.may_run(machine)
        {
            let (mut resident, budget) = match self.take(slice, &mut claim, spare) {
                Ok(Some(taken)) => taken,
                Ok(None) => break,
                Err(failure) => {
                    self.queue
                        .stop(machine, space, failure, "starting a work-group");
                    break;
                }
            };
            let before = resident.group.executed();
            let stop = resident.group.run(&gpu.code.decoded, &mut bus, budget);
            self.collect_findings(machine, space);
            if let Some(address) = bus.lost_atomic.take() {
                self.report_once(machine, || format!("an atomic operation on host memory at {address:#x}, over a link with no atomics"));
            }
            if let Some((address, fence)) = bus.unfenced_load.take() {
                self.report_once(machine, || format!("{} read {address:#x}, which an earlier kernel wrote, with no agent-scope {fence} between them", self.describe(space, &resident)));
            }
            if let Some((address, cache)) = bus.stale_load.take() {
                self.report_once(machine, || format!("{} read {address:#x}, which was written before it, with no {} after the wait for that", self.describe(space, &resident), cache.invalidation()));
            }
            let executed = resident.group.executed() - before;
            spent += SWITCH + executed;
            outcome = outcome.max(if stop == Stop::Sleeping {
                Slice::Slept
            } else {
                Slice::Worked
            });
            uncounted += executed;
            if stop == Stop::Finished {
                claim.last_length = SWITCH + resident.group.executed();
                if !claim.is_empty() {
                    (*spare, claim.slot) = (Some(resident.group), Some(resident.slot));
                    continue;
                }
            }
            // Before another thread can see this group, finish it, and find nothing left.
            bus.publish();
            self.settle(machine, &mut claim, &mut uncounted);
            match stop {
                Stop::Finished => {
                    *spare = Some(resident.group);
                    let was_last = lock(&self.progress).retire(resident.slot);
                    if was_last && !self.fails_for_findings(machine, space) {
                        self.finished.store(true, SeqCst);
                        return Slice::Finished;
                    }
                }
                // A halted group keeps its slot for ever, and the dispatch never completes.
                Stop::Halted if self.reported_events[0].is_completed() => {}
                Stop::Halted => self.report_once(machine, || {
                    format!("{} has halted", self.describe(space, &resident))
                }),
                Stop::Yielded | Stop::Sleeping => {
                    lock(&self.progress).parked.push_back(resident);
                    self.fails_for_findings(machine, space);
                }
                Stop::Event(ref event) => {
                    let trap = TrapContext {
                        machine,
                        space,
                        resident: &mut resident,
                        event,
                    };
                    self.handle_event(trap, &mut bus);
                    lock(&self.progress).parked.push_front(resident);
                }
            }
        }
        bus.publish();
        self.settle(machine, &mut claim, &mut uncounted);
        outcome
    }

    /// Counts what a thread has executed, and frees the groups that it has claimed and not started.
    fn settle(&self, machine: &Machine, claim: &mut Claim, uncounted: &mut u64) {
        if *uncounted > 0 {
            (machine.counters.wave_instructions).add(std::mem::take(uncounted));
        }
        if !claim.is_empty() {
            lock(&self.progress).give_back(claim);
        }
    }

    fn report_once(&self, machine: &Machine, message: impl FnOnce() -> String) {
        if !self.reported.swap(true, SeqCst) {
            self.queue.report(machine, &message());
        }
    }
}
