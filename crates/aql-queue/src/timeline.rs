//! What a queue knows of its own progress.

use std::collections::VecDeque;

use crate::Result;
use crate::hardware::Hardware;
use crate::signal::{Signal, SignalPool};

/// A point in one queue. It is reached when all packets before it have finished, and their writes
/// are visible to the host and to other devices.
#[derive(Clone)]
pub struct Mark {
    pub(crate) position: u64,
    pub(crate) signal: Signal,
    is_on_dispatch: bool,
}

impl Mark {
    /// The queue's position just after the mark.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Whether it holds back every later packet of its queue, even one that is not in order.
    pub fn is_barrier(&self) -> bool {
        !self.is_on_dispatch
    }

    /// Whether it was reached. This only reads memory, and so never notices a fault.
    #[inline]
    pub fn is_reached(&self) -> bool {
        self.signal.is_done()
    }

    /// When it was reached, in the GPU's ticks.
    pub fn timestamp(&self) -> Option<u64> {
        self.signal.end_time()
    }
}

pub(crate) struct Timeline {
    /// Marks not yet seen reached, each with the kernarg ring's head at its submission.
    pending: VecDeque<(Mark, u64)>,
    /// Other queues' signals, each kept until this queue has passed the barrier that reads it.
    held: VecDeque<(u64, Signal)>,
    /// The signals of stamps not yet seen reached.
    stamps: VecDeque<Signal>,
    signals: SignalPool,
}

impl Timeline {
    pub(crate) fn new(hardware: &Hardware) -> Result<Self> {
        Ok(Self {
            pending: VecDeque::with_capacity(SignalPool::WARM),
            held: VecDeque::new(),
            stamps: VecDeque::new(),
            signals: SignalPool::new(hardware)?,
        })
    }

    /// A new mark, whose packet the caller submits next.
    pub(crate) fn add(
        &mut self,
        hardware: &Hardware,
        (position, kernarg): (u64, u64),
        is_on_dispatch: bool,
    ) -> Result<Mark> {
        let signal = self.signals.take(hardware)?;
        let mark = Mark {
            position,
            signal,
            is_on_dispatch,
        };
        self.pending.push_back((mark.clone(), kernarg));
        Ok(mark)
    }

    /// As [`add`](Self::add), for a packet with no fence, which says nothing of the queue's progress.
    pub(crate) fn add_stamp(&mut self, hardware: &Hardware, position: u64) -> Result<Mark> {
        while let Some(signal) = self.stamps.pop_front_if(|signal| signal.is_done()) {
            self.signals.give_back(signal);
        }
        let signal = self.signals.take(hardware)?;
        self.stamps.push_back(signal.clone());
        Ok(Mark {
            position,
            signal,
            is_on_dispatch: false,
        })
    }

    /// An armed signal that no mark has.
    pub(crate) fn spare_signal(&mut self, hardware: &Hardware) -> Result<Signal> {
        self.signals.take(hardware)
    }

    pub(crate) fn hold_until(&mut self, position: u64, held: Signal) {
        self.held.push_back((position, held));
    }

    /// The earliest pending mark at or after `position`.
    pub(crate) fn first_covering(&self, position: u64) -> Option<&Mark> {
        let earlier = |(mark, _): &(Mark, u64)| mark.position < position;
        let index = self.pending.partition_point(earlier);
        self.pending.get(index).map(|(mark, _)| mark)
    }

    /// Forgets the marks that were reached. Returns the last one's position and kernarg head.
    pub(crate) fn reap(&mut self) -> Option<(u64, u64)> {
        let mut reached = None;
        while let Some((mark, kernarg)) = self.pending.pop_front_if(|(mark, _)| mark.is_reached()) {
            reached = Some((mark.position, kernarg));
            self.signals.give_back(mark.signal);
        }
        let (position, _) = reached?;
        while self.held.pop_front_if(|held| held.0 <= position).is_some() {}
        reached
    }
}

impl std::fmt::Debug for Mark {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Mark")
            .field("position", &self.position())
            .finish_non_exhaustive()
    }
}
