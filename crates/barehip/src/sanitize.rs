//! What `--sanitize` means, for the commands that take it.

use std::io::{self, Write};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::CHECK_MEMORY;

/// The variable that turns on the runtime's checking mode, which gives each allocation fresh, guarded pages.
/// `None` if the user has chosen a mode.
fn checking_mode() -> Option<(&'static str, &'static str)> {
    let is_chosen = std::env::var_os(CHECK_MEMORY.0).is_some_and(|mode| !mode.is_empty());
    (!is_chosen).then_some((CHECK_MEMORY.0, "exact"))
}

/// Says how many bugs there were. The software GPU has described each.
pub(crate) fn summary(count: usize) -> String {
    match count {
        1 => "the sanitizer found 1 bug".into(),
        _ => format!("the sanitizer found {count} bugs"),
    }
}

/// The file to which the software GPUs of a program and its children append their findings.
pub(crate) struct Findings(NamedTempFile);

impl Findings {
    /// Makes `command` run with the sanitizer.
    pub(crate) fn begin(command: &mut Command) -> Result<Self> {
        let file = NamedTempFile::new().context("--sanitize has no place for its findings")?;
        let path = file.path().to_str().unwrap_or(",");
        ensure!(
            !path.contains(','),
            "--sanitize cannot pass on the name {:?}; set TMPDIR to a folder with a plain one",
            file.path()
        );
        let mut options = std::env::var_os("KFD_SIM_OPTIONS").unwrap_or_default();
        options.push(format!(",sanitize=report,findings={path}"));
        command.env("KFD_SIM_OPTIONS", options);
        command.envs(checking_mode());
        Ok(Self(file))
    }

    /// Prints the outcome on standard error, and returns whether there were no findings.
    ///
    /// As JSON, that is an object with one field, `findings`. kfd-sim's documentation describes each finding.
    pub(crate) fn end(self, as_json: bool) -> Result<bool> {
        let lines = serde_json::Deserializer::from_reader(io::BufReader::new(self.0));
        let findings = lines.into_iter().collect::<Result<Vec<Value>, _>>();
        let findings = findings.context("cannot read the sanitizer's findings")?;
        // A closed standard error must not change the exit status.
        let _ = match (as_json, findings.len()) {
            // The program's last line may be unfinished.
            (true, _) => writeln!(io::stderr(), "\n{}", json!({ "findings": findings })),
            (false, 0) => Ok(()),
            (false, count) => writeln!(io::stderr(), "barehip: {}", summary(count)),
        };
        Ok(findings.is_empty())
    }
}
