//! Reads the records that hip-rt's `trace/records.rs` appends.

use std::io::{self, BufRead, Read};

/// Tells the library which file to append to.
pub(super) const VARIABLE: &str = "BAREHIP_TRACE_RECORDS";

/// More than the library ever writes in one.
const MAX_RECORD: u64 = 64 << 10;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// Names a process.
    Process,
    Call,
    Load,
    Kernel,
    Graph,
    Transfer,
}

pub(super) struct Record<'a> {
    pub(super) kind: Kind,
    /// Whether it is a kernel or a transfer within a graph's replay, which has a record of its own.
    pub(super) is_in_graph: bool,
    pub(super) process: u32,
    /// For work on a GPU, the thread that asked for it.
    pub(super) thread: u32,
    /// Nanoseconds of `CLOCK_BOOTTIME`.
    pub(super) begin: u64,
    pub(super) end: u64,
    /// When the call that submitted GPU work began. It is set in that call's record and in the work's, and
    /// is 0 in others.
    pub(super) cause: u64,
    /// A call's result, a load's GPU, or the GPU and stream of work.
    pub(super) place: &'a str,
    /// A call's arguments, or else a count of bytes.
    pub(super) detail: &'a str,
    pub(super) name: &'a str,
}

impl<'a> Record<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let mut fields = text.strip_suffix('\0')?.splitn(9, '\t');
        let word = fields.next()?;
        let node = word.strip_prefix("graph ");
        let kind = match node.unwrap_or(word) {
            "process" => Kind::Process,
            "call" => Kind::Call,
            "load" => Kind::Load,
            "kernel" => Kind::Kernel,
            "graph" => Kind::Graph,
            "transfer" => Kind::Transfer,
            _ => return None,
        };
        let record = Self {
            kind,
            is_in_graph: node.is_some(),
            process: fields.next()?.parse().ok()?,
            thread: fields.next()?.parse().ok()?,
            begin: fields.next()?.parse().ok()?,
            end: fields.next()?.parse().ok()?,
            cause: fields.next()?.parse().ok()?,
            place: fields.next()?,
            detail: fields.next()?,
            name: fields.next()?,
        };
        (record.begin <= record.end).then_some(record)
    }
}

/// Gives each record to `take`, one at a time, and counts those that are damaged.
pub(super) fn read(
    mut file: impl BufRead,
    mut take: impl FnMut(&Record) -> io::Result<()>,
) -> io::Result<u64> {
    let (mut bytes, mut damaged) = (Vec::new(), 0);
    while (&mut file).take(MAX_RECORD).read_until(0, &mut bytes)? > 0 {
        match Record::parse(&String::from_utf8_lossy(&bytes)) {
            Some(record) => take(&record)?,
            None => damaged += 1,
        }
        bytes.clear();
    }
    Ok(damaged)
}
