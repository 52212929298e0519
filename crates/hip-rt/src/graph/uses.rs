//! The buffers of a graph's work, which that keeps alive and by which its replays are ordered.
//!
//! They are the note of the [`Work`], and so go wherever that does: into copies, children, executables
//! and their updates.

use std::sync::Arc;

use super::tasks::Task;
use super::work::{Action, Work, WorkExt};
use crate::base::Result;
use crate::device::Device;
use crate::module::Arg;
use crate::resource::{BufferState, Mode, Use, merge_uses};
use crate::stream::{Stream, UnlessHeld, ordered_despite_holds, try_ordered};

struct Note(Vec<Use>);

impl Work {
    pub(crate) fn with_uses(self, uses: Vec<Use>) -> Self {
        match uses.is_empty() {
            true => self,
            false => self.with_note(Note(uses)),
        }
    }

    #[inline]
    pub(super) fn uses(&self) -> &[Use] {
        self.note().map_or(&[], |Note(uses)| uses)
    }

    /// Whether both have buffers, and use them alike.
    pub(super) fn has_uses_of(&self, other: &Self) -> bool {
        let [own, others] =
            [self, other].map(|it| it.uses().iter().map(|it| (it.key(), it.access)));
        own.len() > 0 && own.eq(others)
    }
}

/// The buffers among `arguments`, and those whose addresses they hold as plain numbers.
pub(crate) fn uses_of_arguments(device: &Device, arguments: &[&dyn Arg]) -> Vec<Use> {
    let named = (arguments.iter()).filter_map(|argument| Some(argument.usage()?.kept()));
    let values = arguments.iter().map(|argument| argument.bytes());
    let words = values
        .filter(|(_, owner)| owner.is_none())
        .flat_map(|(bytes, _)| bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes));
    let found = BufferState::exposed_at(device, words);
    Vec::from_iter(named.chain(found.map(|buffer| Use::whole(buffer, Mode::Unordered))))
}

/// What a replay is ordered by.
pub(super) struct ReplayUses {
    /// Sorted by [`Use::key`].
    pub(super) all: Vec<Use>,
    /// Whether the host may wait for the GPU while it submits, and so must not have the ledgers' locks.
    may_wait: bool,
}

impl ReplayUses {
    pub(super) fn of(tasks: &[Task]) -> Option<Arc<Self>> {
        let works = || tasks.iter().map(|task| &task.work);
        let all = works().flat_map(Work::uses);
        let needs_order = |it: &&Use| {
            it.access.mode != Mode::Unordered || it.buffer.history.inherited().is_some()
        };
        let mut all = Vec::from_iter(all.filter(needs_order).cloned());
        merge_uses(&mut all);
        (!all.is_empty()).then(|| {
            let may_wait = works().any(|work| match work.action() {
                // A copy by address may be of pageable memory.
                Action::Copy(_) => work.uses().is_empty(),
                Action::Kernel(function, ..) => function.plan.has_printf_buffer(),
                _ => false,
            });
            Arc::new(Self { all, may_wait })
        })
    }

    /// Lets `replay` submit to `stream`, in the order that the buffers need. If one is held, nothing is done.
    pub(super) fn around(
        &self,
        stream: &Stream,
        replay: impl FnOnce() -> Result<()>,
    ) -> UnlessHeld<Result<()>> {
        if !self.may_wait {
            return try_ordered(stream, &self.all, replay);
        }
        let begun = try_ordered(stream, &self.all, || Ok(()))?;
        let end = || ordered_despite_holds(stream, &self.all, || Ok(()));
        Ok(begun.and_then(|()| replay().and(end())))
    }
}
