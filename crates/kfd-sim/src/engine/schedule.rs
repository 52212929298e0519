//! The choices that hardware is free to make, and the time after which a wait counts as stuck.

use std::time::{Duration, Instant};

/// Plain, or hostile with choices drawn from a seed.
pub(super) struct Schedule(Option<fastrand::Rng>);

impl Schedule {
    pub(super) fn new(seed: Option<u64>, queue: u32) -> Self {
        Self(seed.map(|seed| fastrand::Rng::with_seed(seed ^ u64::from(queue) << 48)))
    }

    pub(super) fn fork(&mut self) -> Self {
        Self(self.0.as_mut().map(fastrand::Rng::fork))
    }

    pub(super) fn is_hostile(&self) -> bool {
        self.0.is_some()
    }

    pub(super) fn one_in(&mut self, times: u64) -> bool {
        self.0.as_mut().is_some_and(|rng| rng.u64(..times) == 0)
    }

    /// Zero, unless hostile.
    pub(super) fn below(&mut self, limit: u64) -> u64 {
        self.0.as_mut().map_or(0, |rng| rng.u64(..limit))
    }

    /// Mostly none, often short, and now and then long enough for the host to get far ahead.
    pub(super) fn delay(&mut self) -> Delay {
        let microseconds = match self.0.as_mut().map(|rng| rng.u8(..)) {
            Some(0..4) => 3000,
            Some(4..64) => 200,
            _ => return Delay(None),
        };
        Delay(Some(
            Instant::now() + Duration::from_micros(self.below(microseconds)),
        ))
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Delay(Option<Instant>);

impl Delay {
    pub(super) fn is_over(self) -> bool {
        self.0.is_none_or(|end| Instant::now() >= end)
    }
}

/// Tells a state that lasts from one that a client is passing through. It counts audits, not
/// time, so that a process stopped in a debugger is not blamed.
#[derive(Default)]
pub(super) struct Patience {
    state: Option<u64>,
    audits: u32,
}

impl Patience {
    /// About a second's worth.
    const AUDITS: u32 = 100;

    /// True once, when the same suspicious `state` has been seen for too long.
    pub(super) fn runs_out(&mut self, state: Option<u64>) -> bool {
        self.audits = if state == self.state {
            self.audits.saturating_add(1)
        } else {
            0
        };
        self.state = state;
        state.is_some() && self.audits == Self::AUDITS
    }
}
