//! The records that this process's GPUs have yet to reach, which a fault must not leave pending.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::{Page, Progress};
use crate::Device;

/// By the device's number.
#[derive(Default)]
pub(in crate::ipc) struct Owed(Mutex<HashMap<usize, Records>>);

#[derive(Default)]
struct Records {
    /// Each page and number, about in the order of recording.
    pending: Vec<(Weak<Page>, u64)>,
    has_failed: bool,
}

impl Records {
    fn abandon(&mut self) {
        self.has_failed = true;
        for (page, number) in self.pending.drain(..) {
            page.upgrade().inspect(|page| page.abandon(number));
        }
    }
}

impl Owed {
    pub(in crate::ipc) fn abandon(&mut self) {
        self.0.get_mut().values_mut().for_each(Records::abandon);
    }
}

impl Device {
    fn with_records(&self, work: impl FnOnce(&mut Records)) {
        let mut all = self.runtime.0.memory.sharing.owed.0.lock();
        work(all.entry(self.ordinal()).or_default());
    }

    /// Notes a record that one of its streams is about to be given.
    pub(super) fn owe(&self, page: &Arc<Page>, number: u64) {
        self.with_records(|records| {
            if records.has_failed {
                return page.abandon(number);
            }
            let pending = &mut records.pending;
            // Only when it would have to grow, so that a record takes constant time on average.
            if pending.len() == pending.capacity() {
                pending.retain(|(page, number)| {
                    page.upgrade()
                        .is_some_and(|page| page.progress(*number) == Progress::Pending)
                });
                pending.reserve(pending.len());
            }
            pending.push((Arc::downgrade(page), number));
        });
    }

    /// Ends every process's waits for its unfinished records. Its queues are stopped.
    pub(crate) fn abandon_shared_records(&self) {
        self.with_records(Records::abandon);
    }

    /// For when it has been reset.
    pub(crate) fn resume_shared_records(&self) {
        self.with_records(|records| records.has_failed = false);
    }
}
