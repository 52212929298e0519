//! The findings. They are meant for bug reports, so they name no home folder and no GPU's serial number.
//!
//! `--json` prints barehip's `version`, `software`, which says whether the GPUs are software ones, and
//! `findings`. Each finding has a `status` of `ok`, `warning` or `problem`, a `message`, a `fix` or null, and
//! the name of its `check`:
//!
//! | Check | What it looks for |
//! |---|---|
//! | `driver` | No AMD GPU, no amdgpu module, WSL, or a driver that is older than Linux 6.1's |
//! | `container` | `/dev/kfd` or a render node that is missing or forbidden, though the driver has the GPU |
//! | `permissions`, `groups` | A device that no group may use, a group to join, or a login that is older than the membership |
//! | `gpu` | A GPU that is not supported, and an override that would run it |
//! | `bar` | A small BAR |
//! | `kernel`, `settings` | A card that amdgpu has not taken, and a Linux or a setting that is not what the GPU needs |
//! | `memory` | How much of the host's memory an APU may use |
//! | `xnack` | Why `HSA_XNACK=1` cannot be had |
//! | `variables` | Each variable that is set, wrong names and values, and the GPUs that they hide |
//! | `runtime` | Anything else that keeps the runtime from opening |
//! | `libraries` | Whether `barehip run` has its libraries |
//! | `program` | A file that is no program, a library that it lacks, and the plug-ins that it may open |
//! | `abi` | A release of HIP that barehip lacks, or two at once |
//! | `imports` | Functions that are imported, and that barehip lacks or does not implement |
//! | `code` | Whether the program and each library have code for each GPU |

use std::fmt::{self, Display};

use serde_json::{Value, json};

use crate::output::{BAD, GOOD, WARNING, plain};

#[derive(Default)]
pub(super) struct Report(Vec<Finding>);

struct Finding {
    check: &'static str,
    status: Status,
    message: String,
    fix: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Status {
    Ok,
    /// Programs run, but slowly or not all of them.
    Warning,
    Problem,
}

impl Status {
    fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Warning => "warning",
            Self::Problem => "problem",
        }
    }
}

fn public(text: impl Display) -> String {
    let mut text = text.to_string();
    let home = std::env::var("HOME").unwrap_or_default();
    if let home @ [_, _, ..] = home.trim_end_matches('/').as_bytes() {
        let home = String::from_utf8_lossy(home);
        // In a command, the name is within single quotes.
        text = text
            .replace(&format!("'{home}/"), "~/'")
            .replace(&format!("{home}/"), "~/");
    }
    let starts = Vec::from_iter(
        text.to_ascii_lowercase()
            .match_indices("gpu-")
            .map(|(at, _)| at + 4),
    );
    for start in starts.into_iter().rev() {
        let digits = text[start..]
            .bytes()
            .take_while(u8::is_ascii_hexdigit)
            .count();
        if digits >= 4 {
            text.replace_range(start..start + digits, "…");
        }
    }
    text
}

impl Report {
    pub(super) fn ok(&mut self, check: &'static str, message: impl Display) {
        self.add(check, Status::Ok, message, None);
    }

    pub(super) fn warning(
        &mut self,
        check: &'static str,
        message: impl Display,
        fix: impl Display,
    ) {
        self.add(check, Status::Warning, message, Some(public(fix)));
    }

    pub(super) fn problem(
        &mut self,
        check: &'static str,
        message: impl Display,
        fix: impl Display,
    ) {
        self.add(check, Status::Problem, message, Some(public(fix)));
    }

    fn add(
        &mut self,
        check: &'static str,
        status: Status,
        message: impl Display,
        fix: Option<String>,
    ) {
        self.0.push(Finding {
            check,
            status,
            message: public(message),
            fix,
        });
    }

    pub(super) fn problems(&self) -> usize {
        self.0
            .iter()
            .filter(|finding| finding.status == Status::Problem)
            .count()
    }

    pub(super) fn as_json(&self, is_software: bool) -> Value {
        let findings = self.0.iter().map(
            |Finding {
                 check,
                 status,
                 message,
                 fix,
             }| {
                json!({"check": check, "status": status.name(), "message": message, "fix": fix})
            },
        );
        json!({"version": env!("CARGO_PKG_VERSION"), "software": is_software, "findings": Vec::from_iter(findings)})
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Finding {
            check,
            status,
            message,
            fix,
        } in &self.0
        {
            let style = match status {
                Status::Ok => GOOD,
                Status::Warning => WARNING,
                Status::Problem => BAD,
            };
            writeln!(
                f,
                "{style}{:9}{style:#}{check:13}{}",
                status.name(),
                plain(message)
            )?;
            for (index, line) in fix.iter().flat_map(|fix| fix.lines()).enumerate() {
                writeln!(
                    f,
                    "{:>21} {}",
                    if index == 0 { "Fix:" } else { "" },
                    plain(line)
                )?;
            }
        }
        Ok(())
    }
}
