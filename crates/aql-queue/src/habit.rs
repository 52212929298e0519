//! Guesses whether a dispatch will be waited for at once.
//!
//! Such a dispatch can carry its own mark, which saves the GPU a packet and the host a doorbell.
//! A wrong guess costs a signal and two fences, so each one doubles the evidence that the next needs.

const FIRST_EVIDENCE: u32 = 16;

pub(crate) struct Habit {
    /// The queue's position just after a mark was last asked for.
    covered: u64,
    /// How many times in a row one packet came between two such requests.
    streak: u32,
    evidence_needed: u32,
    has_guessed: bool,
    is_told: bool,
}

impl Habit {
    pub(crate) fn new() -> Self {
        Self {
            covered: 0,
            streak: 0,
            evidence_needed: FIRST_EVIDENCE,
            has_guessed: false,
            is_told: false,
        }
    }

    /// A mark for `wanted` was asked of a queue at position `before`, which is now at `after`.
    pub(crate) fn note_request(&mut self, wanted: u64, before: u64, after: u64) {
        if wanted <= self.covered {
            return;
        }
        if before == self.covered + 1 {
            self.streak = self.streak.saturating_add(1);
        } else {
            self.streak = 0;
            if self.has_guessed {
                self.evidence_needed = self.evidence_needed.saturating_mul(2);
            }
        }
        (self.covered, self.has_guessed) = (after, false);
    }

    /// The next dispatch is known to need a mark.
    pub(crate) fn tell(&mut self) {
        self.is_told = true;
    }

    pub(crate) fn wants_mark(&self, position: u64) -> bool {
        self.is_told || position == self.covered && self.streak >= self.evidence_needed
    }

    /// As [`wants_mark`](Self::wants_mark), for the dispatch that is about to be submitted.
    pub(crate) fn take(&mut self, position: u64) -> bool {
        let wants_mark = self.wants_mark(position);
        self.has_guessed |= wants_mark && !self.is_told;
        self.is_told = false;
        wants_mark
    }
}
