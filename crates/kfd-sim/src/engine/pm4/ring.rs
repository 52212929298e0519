//! A PM4 queue's ring. Its doorbell and write pointer count words and only grow, and its read pointer is
//! 32 bits that wrap with the ring, as in kfdtest's `PM4Queue.cpp`.

use std::sync::atomic::Ordering::SeqCst;

use super::{Buffer, Processor};
use crate::engine::firmware::check_buffers;
use crate::engine::queue::{NEVER_RUNG, Pass};
use crate::engine::queue_state::QueueFailure;
use crate::engine::schedule::{Delay, Schedule, Watchdog};
use crate::memory::Intent;

pub(in crate::engine) struct Pm4Queue {
    processor: Processor,
    /// The words that the processor has been given, and those that it has no more need of.
    fetched: u64,
    freed: u64,
    delay: Option<Delay>,
    watchdog: Watchdog,
}

impl Pm4Queue {
    pub(in crate::engine) fn new(schedule: Schedule) -> Self {
        Self {
            processor: Processor::new(None, schedule),
            fetched: 0,
            freed: 0,
            delay: None,
            watchdog: Watchdog::default(),
        }
    }

    pub(in crate::engine) fn poll(&mut self, pass: &Pass) -> Result<bool, QueueFailure> {
        let announced = self.announced(pass)?;
        if announced > self.fetched && self.processor.buffers.is_empty() {
            let schedule = &mut self.processor.schedule;
            if (self.delay.get_or_insert_with(|| schedule.delay())).is_over() {
                self.delay = None;
                self.fetch(pass, announced)?;
            }
        }
        if self.processor.is_done() {
            return Ok(false);
        }
        let moved = self.processor.run(pass, None)?;
        if let Some(left) = self
            .processor
            .buffers
            .words_left_in_ring()
            .filter(|_| moved)
        {
            self.freed = self.fetched - left;
            let space = pass.gpu.space();
            let pointer = space.window(pass.given.read_pointer_address, 4, Intent::Write)?;
            (pointer.u32(0)).store((self.freed % (pass.ring.bytes / 4)) as u32, SeqCst);
        }
        Ok(moved)
    }

    /// How many words the doorbell has announced.
    fn announced(&mut self, pass: &Pass) -> Result<u64, QueueFailure> {
        let announced = match pass.doorbell {
            NEVER_RUNG => 0,
            doorbell => doorbell,
        };
        if announced == self.fetched && !pass.audit {
            return Ok(announced);
        }
        let written = pass.write_pointer()?;
        if !(self.fetched..=written).contains(&announced) {
            return Err(QueueFailure::Hang(format!(
                "the doorbell holds {announced}, but the write pointer is {written}, and {} words were fetched; ring the write pointer, after moving it",
                self.fetched
            )));
        }
        if announced - self.freed >= pass.ring.bytes / 4 {
            return Err(QueueFailure::Hang(format!(
                "the write pointer, {announced}, has caught up with the read pointer, at {}",
                self.freed
            )));
        }
        if pass.audit && (self.watchdog).expires((announced < written).then_some(announced)) {
            pass.report(&format!(
                "the write pointer is {written}, but the doorbell announced only {announced} words"
            ));
        }
        Ok(announced)
    }

    fn fetch(&mut self, pass: &Pass, end: u64) -> Result<(), QueueFailure> {
        if self.fetched == 0 {
            check_buffers(pass)?;
        }
        let space = pass.gpu.space();
        let ring = space.window(pass.ring.address, pass.ring.bytes, Intent::Execute)?;
        let word = |index: u64| ring.u32(index.wrapping_mul(4) % ring.len()).load(SeqCst);
        let words = (self.fetched..end).map(word).collect();
        self.processor.buffers.begin(Buffer::in_ring(words));
        self.fetched = end;
        Ok(())
    }
}
