//! The records from which `barehip run --trace` makes a timeline.
//!
//! Each is appended to the launcher's file at once, in one write, so that threads and processes
//! share the file and a crash loses nothing. A record ends with a zero byte, and tabs part its
//! fields: kind, process, thread, beginning, end, cause, place, detail and name. The launcher's
//! `run/trace/records.rs` reads them, and says what they mean.

use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::sync::atomic::{AtomicU32, Ordering};
use std::{fs, process};

use crate::base::trace_records;
use crate::device::Device;

const MAX_NAME: usize = 16 << 10;

/// Nanoseconds on the clock that the GPU's times are converted to.
fn now() -> u64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `time` is writable, and stays zero if the call fails.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &raw mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// When and where something began on the host.
#[derive(Clone, Copy, Debug)]
pub struct Start {
    thread: libc::pid_t,
    time: u64,
}

impl Start {
    /// `None` unless a trace is wanted.
    pub fn now() -> Option<Self> {
        /// Relaxed: a name that is written twice does no harm.
        static NAMED_PROCESS: AtomicU32 = AtomicU32::new(0);

        trace_records()?;
        // SAFETY: it has no arguments, and cannot fail.
        let thread = unsafe { libc::gettid() };
        let process = process::id();
        if NAMED_PROCESS.swap(process, Ordering::Relaxed) != process {
            let name = fs::read("/proc/self/comm").unwrap_or_default();
            Self { thread, time: 0 }.append("process", [0; 3], "", "", name.trim_ascii_end());
        }
        Some(Self {
            thread,
            time: now(),
        })
    }

    /// Records the call that began here, and has just returned.
    pub fn end_call(self, name: &str, arguments: impl Display, result: &str, asked_for_work: bool) {
        let times = [self.time, now(), if asked_for_work { self.time } else { 0 }];
        self.append("call", times, result, arguments, name.as_bytes());
    }

    /// Records the work that the call which began here asked for.
    pub(super) fn end_work(
        self,
        kind: &str,
        [begin, end]: [u64; 2],
        place: impl Display,
        bytes: u64,
        name: &str,
    ) {
        self.append(kind, [begin, end, self.time], place, bytes, name.as_bytes());
    }

    fn append(
        self,
        kind: &str,
        [begin, end, cause]: [u64; 3],
        place: impl Display,
        detail: impl Display,
        name: &[u8],
    ) {
        let (process, thread) = (process::id(), self.thread);
        let fields =
            format!("{kind}\t{process}\t{thread}\t{begin}\t{end}\t{cause}\t{place}\t{detail}\t");
        let record = [fields.as_bytes(), &name[..name.len().min(MAX_NAME)], b"\0"].concat();
        // No descriptor is kept: the program could close it, and reuse its number for a file of its own.
        if let Some(Ok(mut file)) =
            trace_records().map(|path| File::options().append(true).open(path))
        {
            let _ = file.write(&record);
        }
    }
}

/// Records the load of an image of `bytes` bytes, which began at `start` and has just worked.
pub fn end_load(start: Option<Start>, device: &Device, bytes: usize) {
    if let Some(start) = start {
        start.append(
            "load",
            [start.time, now(), 0],
            device.ordinal(),
            bytes,
            b"Load code object",
        );
    }
}
