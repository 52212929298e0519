//! Markers, and a queue's list of those that are pending.

use std::collections::VecDeque;

use crate::hardware::Hardware;
use crate::interrupt_predictor::{InterruptPredictor, Purpose};
use crate::signal::{Signal, SignalPool};
use crate::{Result, SequenceNumber};

/// A point in one queue, which is reached when all packets before it have finished. Their writes are
/// then visible to the host and to other devices, unless it is a
/// [timestamp marker](crate::Queue::mark_timestamp), which has no release fence.
#[derive(Clone)]
pub struct Marker {
    pub(crate) sequence: SequenceNumber,
    pub(crate) signal: Signal,
    pub(crate) purpose: Purpose,
    /// Whether its packet also stands for work: a kernel, or a copy on an engine.
    is_on_dispatch: bool,
}

/// How a thread that sleeps will learn that a marker is reached.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outlook {
    /// It is reached already.
    Reached,
    /// By its interrupt.
    Interrupt,
    /// Only by looking.
    Silence,
}

impl Marker {
    /// How a thread that sleeps will learn that it is reached.
    #[inline]
    pub fn outlook(&self) -> Outlook {
        match (self.is_reached(), self.signal.interrupts()) {
            (true, _) => Outlook::Reached,
            (false, true) => Outlook::Interrupt,
            (false, false) => Outlook::Silence,
        }
    }

    /// The queue's sequence number just after the marker.
    pub fn sequence_number(&self) -> SequenceNumber {
        self.sequence
    }

    /// Whether the marker is a barrier packet of its own, which holds back even later packets that
    /// are not in order.
    pub fn is_barrier(&self) -> bool {
        !self.is_on_dispatch
    }

    /// Whether the marker was reached. This only reads memory, and so never notices a fault.
    #[inline]
    pub fn is_reached(&self) -> bool {
        self.signal.is_done()
    }

    /// When the marker was reached, in the GPU's ticks.
    pub fn timestamp(&self) -> Option<u64> {
        self.signal.end_time()
    }
}

/// So many timestamp markers gather before their signals are read. The GPU has written those, so each read
/// misses the cache, and misses that come together overlap.
const TIMESTAMP_BATCH: usize = SignalPool::WARM / 2;

pub(crate) struct Timeline {
    /// Markers not yet seen reached, each with the kernarg ring's head at its submission, and
    /// whether a kernel carries it.
    pending: VecDeque<(Marker, u64, bool)>,
    /// The signals of barrier packets, each kept until this queue has passed its packet.
    retained: VecDeque<(SequenceNumber, Signal)>,
    /// The signals of timestamp markers not yet seen reached.
    timestamps: VecDeque<Signal>,
    pub(crate) signals: SignalPool,
    pub(crate) interrupts: InterruptPredictor,
}

impl Timeline {
    pub(crate) fn new(hardware: &Hardware) -> Result<Self> {
        Ok(Self {
            pending: VecDeque::with_capacity(SignalPool::WARM),
            retained: VecDeque::new(),
            timestamps: VecDeque::with_capacity(TIMESTAMP_BATCH),
            signals: SignalPool::new(hardware)?,
            interrupts: InterruptPredictor::default(),
        })
    }

    /// An armed signal for a marker of this purpose.
    pub(crate) fn signal_for(&mut self, hardware: &Hardware, purpose: Purpose) -> Result<Signal> {
        let interrupts = self.interrupts.take(purpose);
        if !self.signals.has_free(interrupts) {
            self.reap_timestamps();
        }
        self.signals.take(hardware, interrupts)
    }

    fn reap_timestamps(&mut self) {
        while let Some(signal) = self.timestamps.pop_front_if(|signal| signal.is_done()) {
            self.signals.give_back(signal);
        }
    }

    /// A new marker, whose packet the caller submits next.
    pub(crate) fn add(
        &mut self,
        (signal, purpose): (Signal, Purpose),
        (sequence, kernarg): (SequenceNumber, u64),
        is_on_dispatch: bool,
    ) -> Marker {
        let marker = Marker {
            sequence,
            signal,
            purpose,
            is_on_dispatch,
        };
        self.pending.push_back((marker.clone(), kernarg, false));
        marker
    }

    /// As [`add`](Self::add), for a marker that a kernel carries, and so has no acquire after the work.
    pub(crate) fn add_on_kernel(
        &mut self,
        signal: (Signal, Purpose),
        at: (SequenceNumber, u64),
    ) -> Marker {
        let marker = self.add(signal, at, true);
        if let Some((.., is_on_kernel)) = self.pending.back_mut() {
            *is_on_kernel = true;
        }
        marker
    }

    /// As [`add`](Self::add), for a packet with no fence, which says nothing of the queue's
    /// progress.
    pub(crate) fn add_timestamp(
        &mut self,
        hardware: &Hardware,
        sequence: SequenceNumber,
        is_on_dispatch: bool,
    ) -> Result<Marker> {
        if (TIMESTAMP_BATCH..).contains(&self.timestamps.len()) {
            self.reap_timestamps();
        }
        let purpose = Purpose::Point;
        let signal = self.signal_for(hardware, purpose)?;
        self.timestamps.push_back(signal.clone());
        Ok(Marker {
            sequence,
            signal,
            purpose,
            is_on_dispatch,
        })
    }

    pub(crate) fn retain_until(&mut self, sequence: SequenceNumber, retained: Signal) {
        self.retained.push_back((sequence, retained));
    }

    /// The earliest pending marker at or after `sequence`.
    pub(crate) fn first_covering(&self, sequence: SequenceNumber) -> Option<&Marker> {
        let earlier = |(marker, ..): &(Marker, u64, bool)| marker.sequence < sequence;
        let index = self.pending.partition_point(earlier);
        self.pending.get(index).map(|(marker, ..)| marker)
    }

    /// Forgets the markers that were reached. Returns the last one's sequence number and kernarg
    /// head, and whether a kernel carried it.
    pub(crate) fn reap(&mut self) -> Option<(SequenceNumber, u64, bool)> {
        let mut reached = None;
        while let Some((marker, kernarg, is_on_kernel)) = self
            .pending
            .pop_front_if(|(marker, ..)| marker.is_reached())
        {
            reached = Some((marker.sequence, kernarg, is_on_kernel));
            self.signals.give_back(marker.signal);
        }
        let (sequence, ..) = reached?;
        while self
            .retained
            .pop_front_if(|retained| retained.0 <= sequence)
            .is_some()
        {}
        reached
    }
}
