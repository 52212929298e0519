//! The benchmark: one worker for barehip as it is, one for each setting, and one for ROCm.

use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;
use serde_json::{Value, json};

use super::climb::Climb;
use super::name_of;
use super::process::finish_within;
use super::report::Report;
use super::rocm::Rocm;
use super::worker::ANNOUNCEMENT;
use super::worker::Row::{self, *};
use crate::output::table;

const OURS: &str = "barehip";
const THEIRS: &str = "ROCm";
/// On top of the time for measuring. ROCm compiles kernels when it first starts.
const SPARE_TIME: Duration = Duration::from_secs(120);

enum Setting {
    Variable(&'static str, &'static str),
    /// For `hipSetDeviceFlags`.
    Flag(&'static str, u32),
}

const LAUNCHES: &[Row] = &[Launch, ChainOnGpu, Chain, RoundTrip];
const WAITS: &[Row] = &[RoundTrip, WakeUp, LargeToDevice];
const COPIES: &[Row] = &[MediumToDevice, MediumToHost, LargeToDevice, LargeToHost];
const PAGEABLE: &[Row] = &[LargeFromPageable, LargeToPageable];
const GRAPHS: &[Row] = &[GraphChain, GraphScratch, GraphUpdate];
/// A graph's forms.
const FORMS: [Setting; 2] = [
    Setting::Variable("BAREHIP_GRAPH_PM4", "0"),
    Setting::Variable("BAREHIP_GRAPH_PM4", "1"),
];

/// The choices that only hardware can judge, and the rows that each can change.
const SETTINGS: &[(Setting, &[Row])] = &[
    (Setting::Variable("HIP_FORCE_DEV_KERNARG", "0"), LAUNCHES),
    (Setting::Variable("HIP_FORCE_DEV_KERNARG", "1"), LAUNCHES),
    (Setting::Flag("hipDeviceScheduleSpin", 1), WAITS),
    (Setting::Flag("hipDeviceScheduleBlockingSync", 4), WAITS),
    (Setting::Variable("HSA_ENABLE_SDMA", "0"), COPIES),
    (Setting::Variable("HSA_USE_SVM", "0"), PAGEABLE),
    (
        Setting::Variable("HSA_NO_SCRATCH_RECLAIM", "1"),
        &[ScratchChain],
    ),
    (Setting::Variable("GPU_MAX_HW_QUEUES", "1"), &[FourChains]),
];

impl Setting {
    /// Returns its name.
    fn apply(&self, worker: &mut Command) -> String {
        match *self {
            Self::Variable(name, value) => {
                worker.env(name, value);
                format!("{name}={value}")
            }
            Self::Flag(name, value) => {
                worker.args(["--device-flags", &value.to_string()]);
                name.into()
            }
        }
    }
}

/// One row's microseconds, under one runtime or setting.
struct Time {
    under: String,
    row: Row,
    /// The 10th, 50th and 90th.
    percentiles: [f64; 3],
}

impl Time {
    /// A line of a worker's output.
    fn parse(under: &str, line: &str) -> Option<Self> {
        let (row, figures) = line.split_once(": ")?;
        let figures = figures.split(' ').take(3).map(|it| it.parse().ok());
        Some(Self {
            under: under.into(),
            row: Row::from_str(row, false).ok()?,
            percentiles: figures.collect::<Option<Vec<_>>>()?.try_into().ok()?,
        })
    }

    fn cell(&self) -> String {
        let [low, median, high] = self.percentiles;
        let digits = [100.0, 10.0, 1.0].iter().filter(|&&it| median < it).count();
        format!("{median:.digits$} ({low:.digits$} to {high:.digits$})")
    }

    fn over(&self, base: &Self) -> String {
        format!("{:.2}", self.percentiles[1] / base.percentiles[1])
    }
}

#[derive(Default)]
pub(super) struct Times(Vec<Time>);

impl Times {
    /// Measures for about `duration`, and returns whether all of barehip's results were right.
    pub(super) fn take(
        &mut self,
        climb: &Climb<'_>,
        report: &mut Report,
        rocm: Option<&Rocm>,
        duration: Duration,
    ) -> Result<bool> {
        let all = Row::value_variants();
        let again = SETTINGS.iter().map(|(_, rows)| rows.len()).sum::<usize>();
        let each = duration / (all.len() * (1 + usize::from(rocm.is_some())) + again) as u32;
        let title = |under: &str| format!("benchmark: {under}");

        let ours = || self.measure(OURS, climb.our_worker(), all, each);
        let mut passed = report.attempt(&title(OURS), ours)?;
        for (setting, rows) in SETTINGS {
            let mut worker = climb.our_worker();
            let name = setting.apply(&mut worker);
            let measure = || self.measure(&name, worker, rows, each);
            passed = passed && report.attempt(&title(&name), measure)?;
        }
        // Before ROCm runs, since that too may take the machine down.
        report.tell_table(&self.of_settings(), climb.is_on_software())?;
        match rocm {
            Some(rocm) if passed => {
                let theirs = || self.measure(THEIRS, climb.worker_on(rocm), all, each);
                report.attempt_for_comparison(&title(THEIRS), theirs)?;
            }
            Some(_) => {}
            None => report.tell("No ROCm was found to compare with. --rocm names one.\n")?,
        }
        report.tell_table(&self.beside_rocm(), climb.is_on_software())?;
        Ok(passed)
    }

    /// As [`take`](Self::take), for graphs in both forms. It is a step of its own, after the benchmark, since
    /// wrong PM4 can hang a GPU.
    pub(super) fn take_graphs(
        &mut self,
        climb: &Climb<'_>,
        report: &mut Report,
        duration: Duration,
    ) -> Result<bool> {
        let each = duration / (FORMS.len() * GRAPHS.len()) as u32;
        let mut passed = true;
        let names = FORMS.each_ref().map(|form| {
            let mut worker = climb.our_worker();
            // The log says what did not go as PM4, which on some GPUs is everything.
            worker.env("AMD_LOG_LEVEL", "2");
            (form.apply(&mut worker), worker)
        });
        let [aql, pm4] = names.each_ref().map(|(name, _)| name.clone());
        for (name, worker) in names {
            let measure = || self.measure(&name, worker, GRAPHS, each);
            passed = passed && report.attempt(&format!("graphs: {name}"), measure)?;
        }
        let rows = GRAPHS.iter().filter_map(|&row| {
            let (aql, pm4) = self.get(&aql, row).zip(self.get(&pm4, row))?;
            Some([row.title(), aql.cell(), pm4.cell(), aql.over(pm4)])
        });
        let both = table(["What", ">As AQL", ">As PM4", ">AQL / PM4"], rows);
        report.tell_table(&both, climb.is_on_software())?;
        Ok(passed)
    }

    /// Keeps the times, even of a worker that fails later, and returns the rest of its output.
    fn measure(
        &mut self,
        under: &str,
        mut worker: Command,
        rows: &[Row],
        each: Duration,
    ) -> Result<String, String> {
        worker.args([
            "--rows",
            &Vec::from_iter(rows.iter().map(name_of)).join(","),
        ]);
        worker.args(["--milliseconds", &each.as_millis().to_string()]);
        let outcome = finish_within(&mut worker, SPARE_TIME + 2 * each * rows.len() as u32);
        let (Ok(output) | Err(output)) = &outcome;
        (self.0).extend(output.lines().filter_map(|line| Time::parse(under, line)));
        outcome.map(|output| {
            let is_remark = |line: &&str| Time::parse(under, line).is_none();
            let remarks = output
                .lines()
                .filter(is_remark)
                .filter(|it| !it.starts_with(ANNOUNCEMENT));
            Vec::from_iter(remarks).join("\n")
        })
    }

    fn get(&self, under: &str, row: Row) -> Option<&Time> {
        self.0.iter().find(|it| it.under == under && it.row == row)
    }

    fn beside_rocm(&self) -> String {
        let rows = self.0.iter().filter(|it| it.under == OURS).map(|ours| {
            let theirs = self.get(THEIRS, ours.row);
            let [time, ratio] = theirs
                .map(|it| [it.cell(), it.over(ours)])
                .unwrap_or_default();
            [ours.row.title(), ours.cell(), time, ratio]
        });
        table(["What", ">barehip", ">ROCm", ">ROCm / barehip"], rows)
    }

    fn of_settings(&self) -> String {
        let rows = self
            .0
            .iter()
            .filter(|it| it.under != OURS)
            .filter_map(|it| {
                let default = self.get(OURS, it.row)?;
                let (setting, title) = (it.under.clone(), it.row.title());
                Some([setting, title, default.cell(), it.cell(), it.over(default)])
            });
        table(
            [
                "Setting",
                "What",
                ">By default",
                ">With it",
                ">With it / by default",
            ],
            rows,
        )
    }

    pub(super) fn as_json(&self) -> Value {
        Value::from_iter(self.0.iter().map(|it| {
            json!({"under": it.under, "row": name_of(&it.row), "microseconds": it.percentiles})
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_time_is_set_against_barehips_default_for_its_row() {
        let lines = [
            (OURS, "launch: 0.04 0.05 0.07 us, of 9"),
            (OURS, "chain: 1 2 3 us, of 9"),
            ("A=1", "chain: 2 3 4 us, of 9"),
            ("A=1", "launch: warning: 1 2 3"),
        ];
        let mut times = Times(
            lines
                .iter()
                .filter_map(|it| Time::parse(it.0, it.1))
                .collect(),
        );
        let last = |table: String| {
            let words = table.lines().last().unwrap().split_whitespace();
            Vec::from_iter(words).join(" ")
        };
        let settings = last(times.of_settings());
        assert!(
            settings.ends_with("2.00 (1.00 to 3.00) 3.00 (2.00 to 4.00) 1.50"),
            "{settings}"
        );
        times
            .0
            .extend(Time::parse(THEIRS, "chain: 10 25 125 us, of 9"));
        assert!(last(times.beside_rocm()).ends_with("25.0 (10.0 to 125.0) 12.50"));
    }
}
