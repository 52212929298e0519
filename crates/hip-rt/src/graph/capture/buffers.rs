//! Buffers within a capture: the edges that their uses need, and temporaries that share memory.

use std::collections::{BinaryHeap, HashMap};
use std::sync::Arc;

use super::{State, with_capture};
use crate::base::Result;
use crate::graph::nodes::Edges;
use crate::resource::{Access, BufferState, Handle, MemoryPool, Mode, Use};
use crate::stream::Stream;

#[derive(Default)]
pub(super) struct Buffers {
    /// By [`Use::key`]. The graph keeps each buffer alive, so no key is used twice.
    known: HashMap<usize, Known>,
    temporaries: Vec<(Arc<BufferState>, Option<MemoryPool>)>,
}

#[derive(Default)]
struct Known {
    uses: Vec<Captured>,
    /// How many references to the buffer were made for the capture's nodes.
    references: usize,
    /// The last uses of the temporary that had the memory before. Work that is not ordered waits for them too.
    inherited: Vec<Captured>,
}

#[derive(Clone)]
struct Captured {
    access: Access,
    member: usize,
    /// The work has finished when all these have.
    nodes: Edges,
}

impl State {
    /// Makes a member's next work wait for the other members' that conflicts with `uses`.
    pub(super) fn await_uses(&mut self, member: usize, uses: &[Use]) {
        let earlier = uses.iter().flat_map(|new| {
            let known = self.buffers.known.get(&new.key());
            let all = known.into_iter().flat_map(|known| {
                let uses = known.uses.iter();
                (uses.filter(|old| old.access.conflicts_with(new.access))).chain(&known.inherited)
            });
            all.filter(|old| old.member != member)
        });
        let mut wanted = Vec::from_iter(earlier.flat_map(|old| old.nodes.iter().copied()));
        wanted.sort_unstable();
        wanted.dedup();
        // The latest first, since waiting for it may make other edges needless.
        for index in wanted.into_iter().rev() {
            if !self.comes_after(member, index) {
                self.depend_on(member, &[self.graph.node(index)]);
            }
        }
    }

    /// Whether a member's next work waits for the node `index` already.
    fn comes_after(&self, member: usize, index: u32) -> bool {
        let contents = self.graph.contents();
        let ends = self.members[member].dependencies.iter();
        let (mut pending, mut last) = (BinaryHeap::from_iter(ends.map(|it| it.index)), u32::MAX);
        // Captured edges lead from earlier nodes to later ones, so each node is visited once.
        while let Some(next) = pending.pop().filter(|&next| next >= index) {
            if next == index {
                return true;
            } else if next < last {
                last = next;
                let entry = contents.nodes[next as usize].iter();
                pending.extend(entry.flat_map(|entry| &entry.before));
            }
        }
        false
    }

    /// Counts the references in `uses`, which were made for a new node. An executable's are not counted, so
    /// its buffers are never taken for spare.
    pub(super) fn count_references(&mut self, uses: &[Use]) {
        for each in uses {
            self.buffers.known.entry(each.key()).or_default().references += 1;
        }
    }

    /// Notes that a member's latest work has `uses`.
    pub(super) fn note_uses(&mut self, member: usize, uses: &[Use]) {
        let nodes = Edges::from_iter(self.members[member].dependencies.iter().map(|it| it.index));
        for new in uses {
            let (known, access) = (self.buffers.known.entry(new.key()).or_default(), new.access);
            if access.mode != Mode::Unordered {
                let is_awaited =
                    |old: &Captured| old.member == member || access.mode == Mode::Write;
                (known.uses).retain(|old| !(access.subsumes(old.access) && is_awaited(old)));
                known.uses.push(Captured {
                    access,
                    member,
                    nodes: nodes.clone(),
                });
            }
        }
    }
}

/// Memory of `size` bytes for a capturing stream's later work: an earlier temporary's, or else `allocate`'s.
///
/// With no `pool`, the caller captures work that sets all of it. With one, the memory keeps its contents
/// between replays, unless the program has asked for reuse by freeing the earlier temporary.
pub(crate) fn capture_temporary(
    stream: &Stream,
    pool: Option<&MemoryPool>,
    size: usize,
    allocate: impl FnOnce() -> Result<Arc<BufferState>>,
) -> Result<Arc<BufferState>> {
    let reused = with_capture(stream, |state, member| {
        let Buffers { known, temporaries } = &state.buffers;
        let is_spare = |buffer: &Arc<BufferState>| {
            let known = known.get(&Arc::as_ptr(buffer).addr());
            let is_given_back = match buffer.handle.load() {
                Handle::Freed => true,
                Handle::Dropped => pool.is_none(),
                Handle::Held | Handle::GivenUp => false,
            };
            is_given_back
                && buffer.has_only_known_uses()
                && Arc::strong_count(buffer) == 1 + known.map_or(0, |it| it.references)
                // Another member's memory would cost an edge.
                && known.is_none_or(|it| it.uses.iter().all(|old| old.member == member))
        };
        let device = pool.map_or(stream.device(), MemoryPool::device);
        let found = temporaries.iter().rfind(|(buffer, from)| {
            (buffer.size, &buffer.device, from.as_ref()) == (size, device, pool) && is_spare(buffer)
        });
        Ok(found.map(|(buffer, _)| buffer.clone()).inspect(|buffer| {
            buffer.handle.store(Handle::Held);
            if let Some(known) = state.buffers.known.get_mut(&Arc::as_ptr(buffer).addr()) {
                known.inherited.clone_from(&known.uses);
            }
        }))
    })?;
    if let Some(reused) = reused {
        return Ok(reused);
    }
    let buffer = allocate()?;
    with_capture(stream, |state, _| {
        (state.buffers.temporaries).push((buffer.clone(), pool.cloned()));
        Ok(())
    })?;
    Ok(buffer)
}
