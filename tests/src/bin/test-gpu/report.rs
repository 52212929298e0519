//! The report. Each line reaches the disk before the work that it announces, since that may take the machine down.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result};

use crate::private::Private;

/// Of one process's output. The end says most about a failure.
const MOST_LINES: usize = 200;

pub(crate) struct Report {
    file: File,
    private: Private,
}

impl Report {
    pub(crate) fn start(path: &Path, is_on_software: bool) -> Result<Self> {
        let file =
            File::create(path).with_context(|| format!("cannot write {}", path.display()))?;
        let mut report = Self {
            file,
            private: Private::of_this_machine(),
        };
        report.tell(match is_on_software {
            true => "barehip test-gpu, on a SOFTWARE GPU: this says nothing of hardware\n",
            false => "barehip test-gpu, on this machine's /dev/kfd\n",
        })?;
        report.keep(&setting())?;
        Ok(report)
    }

    /// Adds what `ask` returns, under a title.
    pub(crate) fn quote(&mut self, title: &str, ask: impl FnOnce() -> String) -> Result<()> {
        self.keep(&format!("{title}:\n"))?;
        self.keep(&indented(&ask()))
    }

    /// Runs a step, which gives its remarks or the account of its failure. Returns whether it passed.
    pub(crate) fn attempt(
        &mut self,
        name: &str,
        step: impl FnOnce() -> Result<String, String>,
    ) -> Result<bool> {
        self.tell(&format!("{name:<28}"))?;
        let start = Instant::now();
        let result = step();
        let seconds = start.elapsed().as_secs_f64();
        match &result {
            Ok(remarks) => {
                self.tell(&format!("ok, {seconds:.1} s\n"))?;
                self.keep(&indented(remarks))?;
            }
            Err(account) => self.tell(&format!("FAILED, {seconds:.1} s\n{}", indented(account)))?,
        }
        Ok(result.is_ok())
    }

    /// To the report and the terminal.
    fn tell(&mut self, text: &str) -> Result<()> {
        print!("{text}");
        std::io::stdout().flush()?;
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

fn setting() -> String {
    let mut git = Command::new("git");
    git.current_dir(xtask::workspace_root())
        .args(["rev-parse", "--short", "HEAD"]);
    let commit = xtask::output_of(&mut git).unwrap_or_else(|_| "unknown".into());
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
        "version: {}, commit {}\nsystem: {}, Linux {}\nprocessor: {}\n",
        env!("CARGO_PKG_VERSION"),
        commit.trim(),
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
