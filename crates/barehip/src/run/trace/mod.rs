//! `barehip run --trace`: the library appends records to a scratch file, and we convert them at the end.
//!
//! Each record costs the program three system calls. A call that never returns is missing, as is what a child
//! does after the program has ended. Our memory grows only with the number of kernels' names and of streams.
//! Perfetto's trace processor, version 52, imports the timeline with no errors.

mod records;
mod summary;
mod timeline;

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use crate::destination::Destination;
use crate::output::with_progress;
use summary::Summary;
use timeline::Timeline;

pub(super) struct Trace {
    file: PathBuf,
    destination: Destination,
    records: NamedTempFile,
}

/// If a user leaves out the trace's name, the program's name is taken for it. That file must not be
/// overwritten.
fn is_program(file: &Path) -> bool {
    let mut start = [0; 4];
    file.is_file()
        && std::fs::File::open(file).is_ok_and(|mut file| file.read_exact(&mut start).is_ok())
        && (start == *b"\x7fELF" || start.starts_with(b"#!"))
}

impl Trace {
    /// Makes `command` record a trace for `file`.
    pub(super) fn begin(file: &Path, command: &mut Command) -> Result<Self> {
        ensure!(
            !is_program(file),
            "--trace would replace the program {file:?}; write `--trace FILE -- PROGRAM`"
        );
        let destination = Destination::check(file).context("--trace")?;
        let records = destination
            .scratch_file()
            .context("--trace has no place for its records")?;
        command.env(records::VARIABLE, records.path());
        Ok(Self {
            file: file.into(),
            destination,
            records,
        })
    }

    /// Writes the timeline, and prints the times.
    pub(super) fn end(self, as_json: bool) -> Result<()> {
        // With the name gone, children that outlive the program stop adding to the records.
        let records = BufReader::new(self.records.into_file());
        let mut summary = Summary::default();
        with_progress("Writing the trace", || {
            self.destination
                .stage(|out| convert(records, out, &mut summary))?
                .commit()
        })?;
        // A closed standard error must not change the exit status.
        let _ = match as_json {
            // The program's last line may be unfinished.
            true => writeln!(io::stderr(), "\n{}", summary.json()),
            false => writeln!(
                anstream::stderr(),
                "{summary}barehip: wrote {:?}, which https://ui.perfetto.dev opens",
                self.file
            ),
        };
        Ok(())
    }
}

fn convert(records: impl BufRead, out: &mut dyn Write, summary: &mut Summary) -> io::Result<()> {
    let mut timeline = Timeline::begin(out)?;
    summary.damaged = records::read(records, |record| {
        summary.add(record);
        timeline.add(record)
    })?;
    timeline.end()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn converted(records: &[u8]) -> (Vec<Value>, String) {
        let (mut out, mut summary) = (Vec::new(), Summary::default());
        convert(records, &mut out, &mut summary).unwrap();
        let trace: Value = serde_json::from_slice(&out).unwrap();
        let summary = anstream::adapter::strip_str(&summary.to_string()).to_string();
        (trace["traceEvents"].as_array().unwrap().clone(), summary)
    }

    #[test]
    fn names_stay_text() {
        let (events, summary) =
            converted(b"kernel\t1\t1\t2000\t5000\t1000\tGPU 0\t0\t\"}]\t\x1b[2J\xff\n\0");
        assert_eq!(events[1]["name"], "\"}]\t\x1b[2J\u{fffd}\n");
        assert!(
            summary.contains("\"}]\\t\\u{1b}[2J\u{fffd}\\n\n"),
            "{summary}"
        );
    }

    #[test]
    fn slices_never_overlap_and_the_table_keeps_their_true_times() {
        let (events, summary) = converted(
            b"kernel\t1\t1\t2000\t5000\t1000\tGPU 0\t0\t_Z1kv\0kernel\t1\t1\t4000\t9000\t1500\tGPU 0\t0\t_Z1kv\0",
        );
        assert_eq!([&events[2]["ts"], &events[2]["dur"]], [5.002, 3.998]);
        let row = summary.lines().nth(1).unwrap();
        assert_eq!(
            Vec::from_iter(row.split_whitespace()),
            ["0.008", "100.0%", "2", "4.0", "5.0", "k"]
        );
    }

    #[test]
    fn the_json_has_the_tables_times_in_nanoseconds() {
        let records = b"kernel\t1\t1\t2000\t5000\t1000\tGPU 0\t0\t_Z1kv\0kernel\t1\t1\t4000\t9000\t1500\tGPU 0\t0\t_Z1kv\0junk\0";
        let mut summary = Summary::default();
        convert(&records[..], &mut io::sink(), &mut summary).unwrap();
        let kernel = json!({
            "name": "_Z1kv", "demangled": "k()", "short_name": "k", "count": 2, "total_nanoseconds": 8000, "longest_nanoseconds": 5000,
        });
        let expected =
            json!({"kernels": [kernel], "other_work": [], "calls": 0, "untimed": 0, "damaged": 1});
        assert_eq!(summary.json(), expected);
    }

    #[test]
    fn damaged_records_are_counted_and_left_out() {
        let (events, summary) = converted(b"junk\0call\t1\t1\t9\t5\t0\t\t\tbackwards\0call\t1\t1\t5\t9\t0\t\t\twhole\0call\t1\t1\t5\t9\t0\t\t\tcut");
        assert_eq!((events.len(), &events[0]["name"]), (1, &"whole".into()));
        assert!(summary.contains("left out: 3."), "{summary}");
    }
}
