//! The time per kernel, as a table or as JSON.
//!
//! | Field | Meaning |
//! |---|---|
//! | `kernels` | Each kernel's symbol as its `name`, its `demangled` name and `short_name`, its `count` of launches, and their `total_nanoseconds` and `longest_nanoseconds`. The longest total comes first. |
//! | `other_work` | The same for each kind of copy, fill and replay, without `demangled` and `short_name`. A replay's time is also in the rows of its nodes. |
//! | `calls` | The number of calls |
//! | `untimed` | The number of calls whose work has no record, as when the program was killed |
//! | `damaged` | The number of records that could not be read |

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use serde_json::{Value, json};

use super::records::{Kind, Record};
use crate::names::{brief, demangled};
use crate::output::table;

#[derive(Default)]
pub(super) struct Summary {
    /// Kernels first, and then copies, fills and graphs.
    rows: BTreeMap<(bool, String), Times>,
    calls: u64,
    asked_for: u64,
    /// Pieces of work, of which a replay is one.
    timed: u64,
    /// Nanoseconds of all kernels and transfers.
    busy: u64,
    pub(super) damaged: u64,
}

/// In nanoseconds.
#[derive(Default)]
struct Times {
    count: u64,
    total: u64,
    longest: u64,
    /// The time of replays is also in the rows of their nodes.
    is_graph: bool,
}

impl Summary {
    pub(super) fn add(&mut self, record: &Record) {
        match record.kind {
            Kind::Process | Kind::Load => {}
            Kind::Call => {
                self.calls += 1;
                self.asked_for += u64::from(record.cause != 0);
            }
            Kind::Kernel | Kind::Graph | Kind::Transfer => {
                let row = self
                    .rows
                    .entry((record.kind != Kind::Kernel, record.name.into()));
                let (times, time) = (row.or_default(), record.end - record.begin);
                self.timed += u64::from(!record.is_in_graph);
                if record.kind != Kind::Graph {
                    self.busy = self.busy.saturating_add(time);
                }
                times.is_graph = record.kind == Kind::Graph;
                times.count += 1;
                times.total = times.total.saturating_add(time);
                times.longest = times.longest.max(time);
            }
        }
    }

    /// Kernels first, and the longest total first.
    fn sorted_rows(&self) -> Vec<(&(bool, String), &Times)> {
        let mut rows = Vec::from_iter(&self.rows);
        rows.sort_by_key(|((is_other, _), times)| (*is_other, Reverse(times.total)));
        rows
    }

    /// How many launches and copies were made, and have no record of their work.
    fn untimed(&self) -> u64 {
        self.asked_for.saturating_sub(self.timed)
    }

    pub(super) fn json(&self) -> Value {
        let (mut kernels, mut others) = (Vec::new(), Vec::new());
        for ((is_other, name), times) in self.sorted_rows() {
            let mut row = json!({
                "name": name,
                "count": times.count,
                "total_nanoseconds": times.total,
                "longest_nanoseconds": times.longest,
            });
            if *is_other {
                others.push(row);
            } else {
                row["demangled"] = demangled(name).into();
                row["short_name"] = brief(name).into();
                kernels.push(row);
            }
        }
        json!({
            "kernels": kernels,
            "other_work": others,
            "calls": self.calls,
            "untimed": self.untimed(),
            "damaged": self.damaged,
        })
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = self.sorted_rows();
        let cells = rows.iter().map(|((is_other, name), times)| {
            let total = times.total as f64;
            [
                format!("{:.3}", total / 1e6),
                match times.is_graph {
                    true => "-".into(),
                    false => format!("{:.1}%", 100.0 * total / self.busy.max(1) as f64),
                },
                times.count.to_string(),
                format!("{:.1}", total / 1e3 / times.count as f64),
                format!("{:.1}", times.longest as f64 / 1e3),
                if *is_other {
                    format!("[{name}]")
                } else {
                    brief(name)
                },
            ]
        });
        if !rows.is_empty() {
            f.write_str(&table(
                [
                    ">Total ms",
                    ">Share",
                    ">Count",
                    ">Mean us",
                    ">Longest us",
                    "Kernel",
                ],
                cells,
            ))?;
        }
        if self.calls == 0 {
            writeln!(
                f,
                "No HIP call was recorded: only those to barehip's libamdhip64 or to hip-rt are."
            )?;
        }
        if let lost @ 1.. = self.untimed() {
            writeln!(
                f,
                "Launches or copies with no time: {lost}. Their process ended, or the GPU faulted, before a wait for them."
            )?;
        }
        if self.damaged > 0 {
            writeln!(
                f,
                "Damaged records left out: {}. Did the disk fill up?",
                self.damaged
            )?;
        }
        Ok(())
    }
}
