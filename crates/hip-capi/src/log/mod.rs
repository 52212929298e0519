//! The log that `AMD_LOG_LEVEL`, `AMD_LOG_MASK` and `AMD_LOG_LEVEL_FILE` ask for.

pub(crate) mod remedy;

pub(crate) use hip_rt::raw::trace;

use std::fs::File;
use std::io::Write;
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicI64, Ordering};
use std::{env, fmt, io};

// ROCm's levels, and its mask's bit for calls.
const ERRORS: i64 = 1;
const WARNINGS: i64 = 2;
const INFORMATION: i64 = 3;
const DEBUGGING: i64 = 4;
const CALLS: i64 = 1;

/// A variable's value. A mistake in it is reported unasked, since no call fails for it.
pub(crate) fn or_complain<T: Copy + Into<i64>>(
    value: hip_rt::Result<Option<T>>,
    instead: T,
) -> Option<T> {
    value.unwrap_or_else(|error| {
        write(format_args!("{error}; using {}", instead.into()));
        Some(instead)
    })
}

fn number(variable: &str) -> Option<i64> {
    // A value that is no number still asks for a log, and counts as 1.
    or_complain(hip_rt::raw::number_variable(variable), 1)
}

/// The level and the mask that the program has chosen, or -1. Relaxed: each value stands alone.
static CHOSEN: [AtomicI64; 2] = [const { AtomicI64::new(-1) }; 2];

/// Puts a level and a mask in the place of the variables'.
pub(crate) fn choose(level: u64, mask: u64) {
    CHOSEN[0].store(level.min(DEBUGGING as u64) as i64, Ordering::Relaxed);
    CHOSEN[1].store(mask as i64 & CALLS, Ordering::Relaxed);
}

/// `None` if nobody has asked for a log, or for silence. Only the user can ask for silence.
fn level() -> Option<i64> {
    static LEVEL: LazyLock<Option<i64>> = LazyLock::new(|| number("AMD_LOG_LEVEL"));
    match CHOSEN[0].load(Ordering::Relaxed) {
        ..0 => *LEVEL,
        0 => LEVEL.filter(|&level| level < ERRORS),
        chosen => Some(chosen),
    }
}

/// Whether the user has asked for silence, as opposed to not asking for a log.
pub(crate) fn is_silenced() -> bool {
    level().is_some_and(|level| level < ERRORS)
}

pub(crate) fn shows_errors() -> bool {
    level() >= Some(ERRORS)
}

/// Whether to print what the user must mend. A log of all errors has that already.
pub(crate) fn shows_remedies() -> bool {
    level().is_none()
}

pub(crate) fn shows_calls() -> bool {
    static MASK: LazyLock<Option<i64>> = LazyLock::new(|| number("AMD_LOG_MASK"));
    let chosen = Some(CHOSEN[1].load(Ordering::Relaxed)).filter(|&mask| mask >= 0);
    level() >= Some(INFORMATION)
        && chosen
            .or_else(|| *MASK)
            .is_none_or(|mask| mask & CALLS != 0)
}

pub(crate) fn shows_durations() -> bool {
    level() >= Some(DEBUGGING)
}

pub(crate) fn shows_warnings() -> bool {
    level() >= Some(WARNINGS)
}

pub(crate) fn warn(line: &str) {
    if shows_warnings() {
        write(format_args!("{line}"));
    }
}

pub(crate) fn write(line: fmt::Arguments<'_>) {
    static FILE: LazyLock<Option<File>> = LazyLock::new(|| {
        let typed = env::var_os("AMD_LOG_LEVEL_FILE")?;
        let tidied = typed.to_str().map(|text| hip_rt::raw::tidy(text).into());
        let mut path = Some(tidied.unwrap_or(typed)).filter(|path| !path.is_empty())?;
        path.push(format!("_{}", std::process::id()));
        let opened = File::options().create(true).append(true).open(&path);
        let complain = |error: &io::Error| {
            write_line(
                &standard_error(),
                format_args!("cannot log to {path:?}: {error}"),
            );
        };
        opened.inspect_err(complain).ok()
    });
    write_line(FILE.as_ref().unwrap_or(&standard_error()), line);
}

/// Standard error without Rust's lock, which a forked child can inherit taken.
fn standard_error() -> ManuallyDrop<File> {
    // SAFETY: the descriptor is only written to, and is never closed here.
    ManuallyDrop::new(unsafe { File::from_raw_fd(libc::STDERR_FILENO) })
}

fn write_line(mut file: &File, line: fmt::Arguments<'_>) {
    // One write, so that threads do not mix their lines. A closed stream is no failure.
    let _ = file.write_all(format!("barehip: {line}\n").as_bytes());
}
