//! The log that `AMD_LOG_LEVEL`, `AMD_LOG_MASK` and `AMD_LOG_LEVEL_FILE` ask for.

use std::fs::File;
use std::io::Write;
use std::sync::LazyLock;
use std::{env, fmt, io};

// ROCm's levels, and its mask's bit for calls.
const ERRORS: i64 = 1;
const WARNINGS: i64 = 2;
const INFORMATION: i64 = 3;
const DEBUGGING: i64 = 4;
const CALLS: i64 = 1;

fn number(variable: &str) -> Option<i64> {
    let text = env::var(variable).ok()?;
    let parsed = match text.trim() {
        "" => return None,
        text if text.starts_with("0x") => i64::from_str_radix(&text[2..], 16),
        text => text.parse(),
    };
    // Whoever sets it to a word wants to see something too.
    Some(parsed.unwrap_or(1))
}

static LEVEL: LazyLock<Option<i64>> = LazyLock::new(|| number("AMD_LOG_LEVEL"));

/// Whether the user has asked for silence, as opposed to not asking for a log.
pub(crate) fn is_silenced() -> bool {
    LEVEL.is_some_and(|level| level < ERRORS)
}

pub(crate) fn shows_errors() -> bool {
    *LEVEL >= Some(ERRORS)
}

pub(crate) fn shows_calls() -> bool {
    static MASK: LazyLock<Option<i64>> = LazyLock::new(|| number("AMD_LOG_MASK"));
    *LEVEL >= Some(INFORMATION) && MASK.is_none_or(|mask| mask & CALLS != 0)
}

pub(crate) fn shows_durations() -> bool {
    *LEVEL >= Some(DEBUGGING)
}

pub(crate) fn warn(line: &str) {
    if *LEVEL >= Some(WARNINGS) {
        write(format_args!("{line}"));
    }
}

pub(crate) fn write(line: fmt::Arguments<'_>) {
    static FILE: LazyLock<Option<File>> = LazyLock::new(|| {
        let mut path = env::var_os("AMD_LOG_LEVEL_FILE").filter(|path| !path.is_empty())?;
        path.push(format!("_{}", std::process::id()));
        let opened = File::options().create(true).append(true).open(&path);
        let complain = |error: &io::Error| {
            let _ = writeln!(io::stderr(), "barehip: cannot log to {path:?}: {error}");
        };
        opened.inspect_err(complain).ok()
    });
    // One write, so that threads do not mix their lines. A closed stream is no failure.
    let line = format!("barehip: {line}\n");
    let _ = match FILE.as_ref() {
        Some(mut file) => file.write_all(line.as_bytes()),
        None => io::stderr().write_all(line.as_bytes()),
    };
}
