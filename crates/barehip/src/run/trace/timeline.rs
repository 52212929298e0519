//! Writes records in the Trace Event Format, the JSON that Perfetto and `chrome://tracing` open.

use std::collections::HashMap;
use std::io::{self, Write};

use serde_json::{Value, json};

use super::records::{Kind, Record};
use crate::names::{brief, demangled};

/// Streams stand as threads, with numbers above any that Linux gives.
const FIRST_STREAM_THREAD: u32 = 1 << 30;

pub(super) struct Timeline<'a> {
    out: &'a mut dyn Write,
    is_empty: bool,
    /// By process and place.
    streams: HashMap<(u32, String), Track>,
}

struct Track {
    thread: u32,
    busy_until: u64,
}

fn microseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e3
}

/// The number that ties a call to its work. No thread begins two calls at once.
fn flow(record: &Record) -> String {
    format!("{:#x}", record.cause ^ u64::from(record.thread) << 42)
}

impl<'a> Timeline<'a> {
    pub(super) fn begin(out: &'a mut dyn Write) -> io::Result<Self> {
        out.write_all(br#"{"displayTimeUnit":"ns","traceEvents":["#)?;
        Ok(Self {
            out,
            is_empty: true,
            streams: HashMap::new(),
        })
    }

    pub(super) fn add(&mut self, record: &Record) -> io::Result<()> {
        let Record {
            process,
            name,
            place,
            detail,
            ..
        } = *record;
        let bytes = || detail.parse::<u64>().ok();
        match record.kind {
            Kind::Process => self.event(
                &json!({"ph": "M", "name": "process_name", "pid": process, "args": {"name": name}}),
            ),
            Kind::Call => self.on_host(
                record,
                "call",
                json!({"arguments": detail, "result": place}),
            ),
            Kind::Load => self.on_host(
                record,
                "load",
                json!({"gpu": place.parse::<u32>().ok(), "bytes": bytes()}),
            ),
            Kind::Kernel => {
                let details = json!({"symbol": name, "signature": demangled(name)});
                self.on_gpu(record, "kernel", &brief(name), details)
            }
            Kind::Graph => self.on_gpu(record, "graph", name, json!({})),
            Kind::Transfer => self.on_gpu(record, "transfer", name, json!({"bytes": bytes()})),
        }
    }

    fn on_host(&mut self, record: &Record, category: &str, details: Value) -> io::Result<()> {
        let mut slice = json!({
            "ph": "X", "cat": category, "name": record.name, "pid": record.process, "tid": record.thread,
            "ts": microseconds(record.begin), "dur": microseconds(record.end - record.begin), "args": details,
        });
        if record.cause != 0 {
            (slice["bind_id"], slice["flow_out"]) = (flow(record).into(), true.into());
        }
        self.event(&slice)
    }

    fn on_gpu(
        &mut self,
        record: &Record,
        category: &str,
        name: &str,
        details: Value,
    ) -> io::Result<()> {
        let new_thread = FIRST_STREAM_THREAD + self.streams.len() as u32;
        // A replay's nodes lie within its own slice, and so get a track of their own.
        let place = format!(
            "{}{}",
            record.place,
            if record.is_in_graph {
                ", in graphs"
            } else {
                ""
            }
        );
        let track = self.streams.entry((record.process, place.clone()));
        let track = track.or_insert(Track {
            thread: new_thread,
            busy_until: 0,
        });
        // Two clocks never agree exactly, and viewers drop slices that overlap, and flows that run backwards.
        let begin = record
            .begin
            .max(track.busy_until.max(record.cause).saturating_add(2));
        track.busy_until = record.end.max(begin);
        let (thread, end) = (track.thread, track.busy_until);
        if thread == new_thread {
            self.event(&json!({
                "ph": "M", "name": "thread_name", "pid": record.process, "tid": thread, "args": {"name": place},
            }))?;
        }
        self.event(&json!({
            "ph": "X", "cat": category, "name": name, "pid": record.process, "tid": thread,
            "ts": microseconds(begin), "dur": microseconds(end - begin), "args": details,
            "bind_id": flow(record), "flow_in": true,
        }))
    }

    fn event(&mut self, event: &Value) -> io::Result<()> {
        let comma = if std::mem::take(&mut self.is_empty) {
            ""
        } else {
            ","
        };
        write!(self.out, "{comma}\n{event}")
    }

    pub(super) fn end(self) -> io::Result<()> {
        self.out.write_all(b"\n]}\n")
    }
}
