//! What commands ask of the hardware, counted.

use serde_json::{Map, Value};

use super::command::{Command, Release};
use crate::report::AtomicCounters;

const TOTALS: [&str; 6] = [
    "commands",
    "words",
    "dispatches",
    "register_writes",
    "waits",
    "cache_actions",
];

/// In the order of [`Actions::asked`](super::caches::Actions::asked).
const CACHES: [&str; 6] = [
    "instruction",
    "scalar",
    "vector",
    "gl1",
    "l2_invalidate",
    "l2_write_back",
];

#[derive(Clone, Copy, Default)]
pub(super) struct Costs {
    totals: [u64; 6],
    caches: [u64; 6],
}

impl Costs {
    pub(super) fn add(&mut self, counters: &AtomicCounters, command: &Command, words: usize) {
        let caches = match command {
            Command::Acquire(actions) | Command::Release(Release { actions, .. }) => {
                actions.asked()
            }
            _ => [false; 6],
        };
        let registers = match command {
            Command::SetRegisters { values, .. } => values.len() as u64,
            _ => 0,
        };
        let dispatches = matches!(command, Command::Dispatch { .. }).into();
        let waits = matches!(command, Command::PartialFlush | Command::Wait(_)).into();
        let (words, actions) = (words as u64, caches.contains(&true).into());
        let totals = [1, words, dispatches, registers, waits, actions];
        for index in 0..6 {
            self.totals[index] += totals[index];
            self.caches[index] += u64::from(caches[index]);
        }
        counters.pm4_commands.add_single_writer(1);
        counters.pm4_words.add_single_writer(words);
        counters.pm4_waits.add_single_writer(waits);
        counters.pm4_cache_actions.add_single_writer(actions);
        counters.pm4_dispatches.add_single_writer(dispatches);
        counters.dispatches.add_single_writer(dispatches);
    }

    pub(super) fn since(&self, earlier: &Self) -> Self {
        let less = |now: [u64; 6], then: [u64; 6]| std::array::from_fn(|at| now[at] - then[at]);
        Self {
            totals: less(self.totals, earlier.totals),
            caches: less(self.caches, earlier.caches),
        }
    }

    pub(super) fn record(&self) -> Value {
        let named = |names: [&str; 6], counts: [u64; 6]| {
            Map::from_iter(std::iter::zip(
                names.map(String::from),
                counts.map(Value::from),
            ))
        };
        let mut all = named(TOTALS, self.totals);
        all.insert("caches".into(), named(CACHES, self.caches).into());
        all.into()
    }
}
