//! What one piece of work does with buffers.

use std::borrow::Borrow;
use std::sync::Arc;

use super::state::BufferState;

/// A range of addresses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Span {
    pub(crate) start: u64,
    pub(crate) end: u64,
}

impl Span {
    /// All of a buffer, however it grows.
    pub(crate) const ALL: Self = Self {
        start: 0,
        end: u64::MAX,
    };

    pub(crate) fn contains(self, other: Self) -> bool {
        self.start <= other.start && other.end <= self.end
    }

    /// The least span that contains both.
    #[inline]
    pub(crate) fn hull(self, other: Self) -> Self {
        Self {
            start: self.start.min(other.start),
            end: self.end.max(other.end),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Mode {
    Read,
    Write,
    /// The program orders it by itself. The buffer is only kept alive.
    Unordered,
}

impl Mode {
    #[inline(always)]
    pub(super) fn unless_unordered(self, is_ordered: bool) -> Self {
        if is_ordered { self } else { Self::Unordered }
    }
}

/// What is done with which part of a buffer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Access {
    pub(crate) span: Span,
    pub(crate) mode: Mode,
}

impl Access {
    /// Whether the later of the two must wait for the earlier.
    pub(crate) fn conflicts_with(self, other: Self) -> bool {
        use Mode::*;
        matches!(
            (self.mode, other.mode),
            (Write, Read | Write) | (Read, Write)
        ) && self.span.start.max(other.span.start) < self.span.end.min(other.span.end)
    }

    /// Whether all that conflicts with `other` conflicts with this too.
    pub(crate) fn subsumes(self, other: Self) -> bool {
        self.span.contains(other.span) && (self.mode == Mode::Write || self.mode == other.mode)
    }
}

/// A buffer's use by some work. `B` owns the buffer's state, or borrows it.
#[derive(Clone, Copy)]
pub(crate) struct Use<B = Arc<BufferState>> {
    pub(crate) buffer: B,
    pub(crate) access: Access,
}

pub(crate) type UseRef<'a> = Use<&'a Arc<BufferState>>;

impl<B: Borrow<Arc<BufferState>>> Use<B> {
    #[inline]
    pub(crate) fn whole(buffer: B, mode: Mode) -> Self {
        let span = Span::ALL;
        let access = Access { span, mode };
        Self { buffer, access }
    }

    #[inline]
    pub(crate) fn state(&self) -> &Arc<BufferState> {
        self.buffer.borrow()
    }

    /// A number that no other living buffer has. Locks are taken in its order.
    #[inline]
    pub(crate) fn key(&self) -> usize {
        Arc::as_ptr(self.state()).addr()
    }

    pub(crate) fn kept(&self) -> Use {
        Use {
            buffer: self.state().clone(),
            access: self.access,
        }
    }
}

/// Sorts `uses` by [`Use::key`], and joins those of one mode that overlap or touch.
pub(crate) fn merge_uses(uses: &mut Vec<Use>) {
    uses.sort_unstable_by_key(|it| (it.key(), it.access.mode, it.access.span.start));
    uses.dedup_by(|next, kept| {
        let joins = (next.key(), next.access.mode) == (kept.key(), kept.access.mode)
            && next.access.span.start <= kept.access.span.end;
        if joins {
            kept.access.span = kept.access.span.hull(next.access.span);
        }
        joins
    });
}
