//! How every command prints: colour, tables, JSON, progress, and text that cannot be trusted.
//!
//! Print styled text with `anstream`'s macros, which drop the styles unless a terminal wants them.

use std::fmt::{Display, Write as _};
use std::io::{self, IsTerminal, Write};
use std::thread;
use std::time::{Duration, Instant};

use anstyle::{AnsiColor, Style};
use anyhow::{Context, Result};
use crossbeam_channel::RecvTimeoutError;

pub(crate) const HEADING: Style = Style::new().bold();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default();
pub(crate) const WARNING: Style = AnsiColor::Yellow.on_default().bold();
pub(crate) const BAD: Style = AnsiColor::Red.on_default().bold();

/// Text from a file or a user, with whatever a terminal would obey written as an escape.
pub(crate) fn plain(text: &str) -> String {
    let turns_text = |c| matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c.is_control() || turns_text(c) {
            true => shown.extend(c.escape_default()),
            false => shown.push(c),
        }
    }
    shown
}

/// Says on standard error why a command failed.
pub(crate) fn print_error(error: &anyhow::Error) {
    let lines = Vec::from_iter(format!("{error:#}").lines().map(plain));
    let _ = writeln!(
        anstream::stderr(),
        "{BAD}barehip:{BAD:#} {}",
        lines.join("\n")
    );
}

/// Writes a report to standard output.
pub(crate) fn print_json(report: &serde_json::Value) -> Result<()> {
    writeln!(io::stdout(), "{report:#}").context("cannot write to standard output")
}

/// Rows under a heading. Cells pass through [`plain`]. A title that starts with `>` aligns its column right.
pub(crate) fn table<const N: usize>(
    titles: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let heading = titles.map(|title| title.trim_start_matches('>').to_owned());
    let rows = rows.into_iter().map(|row| row.map(|cell| plain(&cell)));
    let rows: Vec<_> = [heading].into_iter().chain(rows).collect();
    // One long name must not push every other row's cells off the screen.
    let width_of = |column: usize| {
        rows.iter()
            .map(|row| row[column].chars().count().min(80))
            .max()
    };
    let widths: [usize; N] = std::array::from_fn(|column| width_of(column).unwrap_or(0));

    let mut text = String::new();
    for (index, row) in rows.iter().enumerate() {
        let cells = row.iter().zip(titles).zip(widths);
        let cells = cells.map(|((cell, title), width)| match title.starts_with('>') {
            true => format!("{cell:>width$}"),
            false => format!("{cell:width$}"),
        });
        let line = cells.collect::<Vec<_>>().join("  ");
        let style = if index == 0 { HEADING } else { Style::new() };
        let _ = writeln!(text, "{style}{}{style:#}", line.trim_end());
    }
    text
}

/// Runs `work`. If that takes long and standard error is a terminal, a line there counts the seconds.
pub(crate) fn with_progress<T>(label: impl Display, work: impl FnOnce() -> T) -> T {
    const TICK: Duration = Duration::from_millis(500);
    if !io::stderr().is_terminal() {
        return work();
    }
    let label: String = plain(&label.to_string()).chars().take(60).collect();
    let (finished, wait) = crossbeam_channel::bounded::<()>(0);
    thread::scope(|scope| {
        scope.spawn(move || {
            let (start, mut width) = (Instant::now(), 0);
            while wait.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                let line = format!("{label}... {} s", start.elapsed().as_secs());
                width = line.len();
                let _ = write!(io::stderr(), "{line}\r");
            }
            if width > 0 {
                let _ = write!(io::stderr(), "{:width$}\r", "");
            }
        });
        let _finished = finished;
        work()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_stay_text() {
        assert_eq!(plain("é\x1b[2J\n\u{202e}"), r"é\u{1b}[2J\n\u{202e}");
    }

    #[test]
    fn columns_line_up() {
        let rows = [["a\t".into(), "1".into()], ["b".into(), "1000000".into()]];
        let text = anstream::adapter::strip_str(&table(["Name", ">Size"], rows)).to_string();
        assert_eq!(text, "Name     Size\na\\t         1\nb     1000000\n");
    }
}
