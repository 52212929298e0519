//! The report. Each line reaches the disk before the work that it announces, since that may take the machine down.
//!
//! With `--json`, the command prints `software`, `steps` and `times`. A step has `name`, `result` and `seconds`. A time has
//! `under`, `row`, and `microseconds`, which holds the 10th, 50th and 90th percentile.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::private::Private;

/// Of one process's output. The end says most about a failure.
const MOST_LINES: usize = 200;

pub(super) struct Report {
    file: File,
    private: Private,
    shows_progress: bool,
    steps: Vec<Value>,
}

impl Report {
    pub(super) fn create(path: &Path, private: Private, shows_progress: bool) -> Result<Self> {
        let file = File::create(path)
            .with_context(|| format!("cannot write {path:?}; --report names another place"))?;
        Ok(Self {
            file,
            private,
            shows_progress,
            steps: Vec::new(),
        })
    }

    pub(super) fn introduce(&mut self, is_on_software: bool, commit: Option<&str>) -> Result<()> {
        self.tell(match is_on_software {
            true => "barehip test-gpu, on a SOFTWARE GPU: this says nothing of hardware\n",
            false => "barehip test-gpu, on this machine's /dev/kfd\n",
        })?;
        self.keep(&setting(commit))
    }

    /// Adds what `ask` returns, under a title.
    pub(super) fn quote(&mut self, title: &str, ask: impl FnOnce() -> String) -> Result<()> {
        self.keep(&format!("{title}:\n"))?;
        self.keep(&indented(&ask()))
    }

    /// Runs a step, which gives its remarks or the account of its failure. Returns whether it passed.
    pub(super) fn attempt(
        &mut self,
        name: &str,
        step: impl FnOnce() -> Result<String, String>,
    ) -> Result<bool> {
        self.attempt_or("FAILED", name, step)
    }

    /// As [`Self::attempt`], for a step whose failure is not barehip's.
    pub(super) fn attempt_for_comparison(
        &mut self,
        name: &str,
        step: impl FnOnce() -> Result<String, String>,
    ) -> Result<()> {
        self.attempt_or("unusable", name, step).map(drop)
    }

    fn attempt_or(
        &mut self,
        failure: &str,
        name: &str,
        step: impl FnOnce() -> Result<String, String>,
    ) -> Result<bool> {
        self.tell(&format!("{:<40}  ", crate::output::plain(name)))?;
        let start = Instant::now();
        let outcome = step();
        let seconds = start.elapsed().as_secs_f64();
        let result = if outcome.is_ok() { "ok" } else { failure };
        self.tell(&format!("{result}, {seconds:.1} s\n"))?;
        match &outcome {
            Ok(remarks) => self.keep(&indented(remarks))?,
            Err(account) => self.tell(&indented(account))?,
        }
        (self.steps)
            .push(json!({"name": name, "result": result.to_lowercase(), "seconds": seconds}));
        Ok(outcome.is_ok())
    }

    pub(super) fn steps(&self) -> &[Value] {
        &self.steps
    }

    /// A table of times, unless it has only its heading.
    pub(super) fn tell_table(&mut self, table: &str, is_on_software: bool) -> Result<()> {
        if table.lines().count() < 2 {
            return Ok(());
        }
        let caveat = match is_on_software {
            true => ", on a SOFTWARE GPU: these say nothing of hardware",
            false => "",
        };
        let rows = indented(&anstream::adapter::strip_str(table).to_string());
        self.tell(&format!(
            "Microseconds, as the median (10th to 90th percentile){caveat}\n{rows}"
        ))
    }

    /// To the report and the terminal.
    pub(super) fn tell(&mut self, text: &str) -> Result<()> {
        if self.shows_progress {
            print!("{text}");
            std::io::stdout().flush()?;
        }
        self.keep(text)
    }

    fn keep(&mut self, text: &str) -> Result<()> {
        let text = self.private.removed_from(text);
        self.file
            .write_all(text.as_bytes())
            .context("cannot write the report")?;
        // A pipe or a terminal cannot be synchronised, and need not be.
        let _ = self.file.sync_data();
        Ok(())
    }
}

fn setting(commit: Option<&str>) -> String {
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let value = |path, key: &str| {
        let text = read(path);
        let found = text.lines().find_map(|line| line.strip_prefix(key));
        found
            .unwrap_or("unknown")
            .trim_matches([' ', '\t', ':', '=', '"'])
            .to_owned()
    };
    format!(
        "version: {}{}{}\nsystem: {}, Linux {}\nprocessor: {}\n",
        env!("CARGO_PKG_VERSION"),
        commit.map_or(String::new(), |it| format!(", commit {it}")),
        if cfg!(debug_assertions) {
            ", a debug build"
        } else {
            ""
        },
        value("/etc/os-release", "PRETTY_NAME"),
        read("/proc/sys/kernel/osrelease").trim(),
        value("/proc/cpuinfo", "model name"),
    )
}

/// Sets output apart from the report's own lines, without its control characters.
fn indented(text: &str) -> String {
    let lines: Vec<_> = text.lines().collect();
    let last = &lines[lines.len().saturating_sub(MOST_LINES)..];
    let plain = |line: &&str| format!("    {}\n", line.replace(char::is_control, " "));
    last.iter().map(plain).collect()
}
