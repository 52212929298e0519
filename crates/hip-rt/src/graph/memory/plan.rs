//! What one replay does to graphs' memory.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::GraphAllocation;
use super::layout::Layout;
use crate::base::Result;
use crate::graph::schedule::Schedule;
use crate::graph::tasks::Task;
use crate::graph::work::{Action, WorkExt};
use crate::memory::{BlockUse, Claim, Footprint};
use crate::queue::QueueMarker;
use crate::stream::Stream;

/// The footprint on each device, by its ordinal.
pub(in crate::graph) struct MemoryPlan(Vec<(usize, Arc<Footprint>)>);

/// The memory that a replay has while it is being submitted.
pub(in crate::graph) struct Claims<'a>(SmallVec<[Claim<'a>; 1]>);

/// A block's part in a graph: its first and last task, each with whether that allocates.
struct Life<'a> {
    memory: &'a GraphAllocation,
    first: (u32, bool),
    last: (u32, bool),
    /// Where it lies among the temporaries, if it is one.
    bytes: Option<Range<u64>>,
}

/// A device's part, as the tasks go by.
#[derive(Default)]
struct Tally<'a> {
    layout: Layout<'a>,
    /// The bytes that the replay has added to those in use, now and at most.
    added: i64,
    rise: i64,
    uses: Vec<BlockUse>,
}

impl MemoryPlan {
    /// Also says of each task whether it allocates bytes that an earlier temporary had at another address.
    pub(in crate::graph) fn of(tasks: &[Task], schedule: &Schedule) -> (Self, Vec<bool>) {
        let steps =
            schedule
                .order
                .iter()
                .filter_map(|&task| match tasks[task as usize].work.action() {
                    Action::Allocate(memory) => Some((memory, (task, true))),
                    Action::Free(memory) => Some((memory, (task, false))),
                    _ => None,
                });
        let (steps, mut lives) = (Vec::from_iter(steps), BTreeMap::new());
        for &(memory, step) in &steps {
            let new = Life {
                memory,
                first: step,
                last: step,
                bytes: None,
            };
            lives.entry(memory.address()).or_insert(new).last = step;
        }

        let (mut devices, mut aliases) = (BTreeMap::<_, Tally>::new(), vec![false; tasks.len()]);
        for (memory, step @ (task, allocates)) in steps {
            let (tally, size) = (
                devices.entry(memory.device().ordinal()).or_default(),
                memory.room(),
            );
            tally.added += if allocates {
                size as i64
            } else {
                -(size as i64)
            };
            tally.rise = tally.rise.max(tally.added);

            let life = lives
                .get_mut(&memory.address())
                .expect("it was just listed");
            if step == life.first && allocates && !life.last.1 && memory.block.is_virtual() {
                let (bytes, was_used) =
                    (tally.layout).allocate(size.max(1) as u64, schedule.clock(task));
                (life.bytes, aliases[task as usize]) = (Some(bytes), was_used);
            } else if let Some(bytes) = life.bytes.clone().filter(|_| step == life.last) {
                tally.layout.free(bytes, schedule.clock(task));
            }
        }
        for life in lives.into_values() {
            let tally = devices.entry(life.memory.device().ordinal()).or_default();
            tally.uses.push(BlockUse {
                block: life.memory.block.clone(),
                starts_live: !life.first.1,
                ends_live: life.last.1,
                offset: life.bytes.map(|bytes| bytes.start),
            });
        }
        let footprints = devices.into_iter().map(|(ordinal, tally)| {
            let footprint = Footprint::new(tally.uses, tally.layout.size, tally.rise as u64);
            (ordinal, Arc::new(footprint))
        });
        (Self(footprints.collect()), aliases)
    }

    #[inline]
    pub(in crate::graph) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Finds and maps the memory for a replay in `stream`. With `frees_first`, it may allocate what an
    /// earlier replay left allocated.
    #[inline]
    pub(in crate::graph) fn claim<'a>(
        &self,
        stream: &'a Stream,
        frees_first: bool,
    ) -> Result<Claims<'a>> {
        let mut claims = SmallVec::new();
        for (ordinal, footprint) in &self.0 {
            let owner = stream.device().allocator().device(*ordinal);
            claims.push(owner.claim_graph_memory(footprint, stream.id(), frees_first)?);
        }
        Ok(Claims(claims))
    }
}

impl Claims<'_> {
    pub(in crate::graph) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The replays of other streams that must first be done with the memory.
    pub(in crate::graph) fn earlier(&self) -> impl Iterator<Item = &QueueMarker> {
        self.0.iter().filter_map(|claim| claim.earlier.as_ref())
    }

    /// Notes that the replay was submitted, and where it ends unless it has.
    #[inline]
    pub(in crate::graph) fn settle(self, stream: &Stream, end: Option<&QueueMarker>) {
        (self.0.into_iter()).for_each(|claim| claim.settle(stream.id(), end));
    }
}
