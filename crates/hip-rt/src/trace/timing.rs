//! Times work with an event before and after it.
//!
//! No thread waits for the events. Each call ends by recording the work that has finished, and so
//! does the process.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::Duration;

use super::{Label, Start, is_on};
use crate::base::{Error, Mutex, rank};
use crate::device::{Device, DeviceExt};
use crate::stream::Stream;
use crate::sync::{Event, EventExt, record_event};

/// What a thread is in the middle of.
#[derive(Clone, Copy)]
struct Context {
    call: Option<Start>,
    has_timed_work: bool,
    /// Work that is part of other work is not timed by itself, unless it is a graph's node.
    is_submitting: bool,
}

impl Context {
    const fn of(call: Option<Start>) -> Self {
        Self {
            call,
            has_timed_work: false,
            is_submitting: false,
        }
    }
}

thread_local!(static CONTEXT: Cell<Context> = const { Cell::new(Context::of(None)) });

/// Relaxed: it is set when the library is loaded, before any call.
static CALLER_SHOWS_CALLS: AtomicBool = AtomicBool::new(false);

/// Makes the trace leave out all work but that of [`during_call`], and record no call or load itself.
pub fn leave_calls_to_caller() {
    CALLER_SHOWS_CALLS.store(true, Ordering::Relaxed);
}

/// The present, if there is a trace and the runtime records its calls itself.
pub(crate) fn own_start() -> Option<Start> {
    (!CALLER_SHOWS_CALLS.load(Ordering::Relaxed)).then(Start::now)?
}

/// Runs the `body` of a call, and times the work that it submits. Also returns whether there was any.
pub fn during_call<T>(call: Option<Start>, body: impl FnOnce() -> T) -> (T, bool) {
    let outer = CONTEXT.replace(Context::of(call));
    let result = body();
    (result, CONTEXT.replace(outer).has_timed_work)
}

struct Work {
    label: Label,
    is_node: bool,
    cause: Start,
    stream: u64,
    device: Device,
    events: [Event; 2],
}

/// Each stream's work, oldest first.
type Streams = BTreeMap<(usize, u64), VecDeque<Work>>;

/// It is waited for only with no other lock held.
static UNRECORDED: Mutex<Streams, { rank::OPENING }> = Mutex::new(BTreeMap::new());
/// Work on its way there, so that a launch never waits for a file.
static SUBMITTED: Mutex<Vec<Work>> = Mutex::new(Vec::new());
/// The process that owns that work, or 0. Relaxed: a fork copies all that its thread has seen.
static OWNER: AtomicU32 = AtomicU32::new(0);

/// Whether there is timed work, and its events and locks are not those of a parent.
fn owns_work() -> bool {
    OWNER.load(Ordering::Relaxed) == std::process::id()
}

/// Work that is being submitted, after its first event.
pub(crate) struct Timing {
    work: Work,
    outer: Context,
}

impl Timing {
    /// `None` unless the trace wants the work.
    #[cold]
    pub(crate) fn begin(stream: &Stream, label: impl FnOnce() -> Option<Label>) -> Option<Self> {
        (is_on() && !CONTEXT.get().is_submitting).then(|| Self::new(stream, label()?, false))?
    }

    /// The same, for a node of the graph that is being replayed.
    pub(crate) fn begin_node(
        stream: &Stream,
        label: impl FnOnce() -> Option<Label>,
    ) -> Option<Self> {
        (is_on() && CONTEXT.get().is_submitting).then(|| Self::new(stream, label()?, true))?
    }

    fn new(stream: &Stream, label: Label, is_node: bool) -> Option<Self> {
        let first =
            OWNER.compare_exchange(0, std::process::id(), Ordering::Relaxed, Ordering::Relaxed);
        if first.is_ok() {
            // SAFETY: the C library runs it before this code is unloaded.
            unsafe { libc::atexit(deliver_at_exit) };
        }
        if !owns_work() || stream.is_recording() {
            return None;
        }
        let outer = CONTEXT.get();
        let cause = outer.call.or_else(own_start)?;
        let events = [Event::new(), Event::new()];
        // A failure here is one that the work is about to have.
        record_event(stream, &events[0]).ok()?;
        CONTEXT.set(Context {
            is_submitting: true,
            ..Context::of(Some(cause))
        });
        let work = Work {
            label,
            is_node,
            cause,
            stream: stream.id(),
            device: stream.device().clone(),
            events,
        };
        Some(Self { work, outer })
    }

    /// Follows the work's submission, with the error if that failed.
    #[cold]
    pub(crate) fn end(self, stream: &Stream, error: Option<&Error>) {
        let Self { work, mut outer } = self;
        let is_timed = error.is_none() && record_event(stream, &work.events[1]).is_ok();
        outer.has_timed_work |= is_timed;
        CONTEXT.set(outer);
        if outer.call.is_none() {
            let result = error.map_or("Ok".into(), |error| format!("{:?}", error.kind()));
            let arguments = format_args!("stream={}", work.stream);
            (work.cause).end_call(work.label.call, arguments, &result, is_timed);
        }
        if is_timed {
            SUBMITTED.lock().push(work);
        }
        if outer.call.is_none() {
            deliver(false);
        }
    }
}

impl Work {
    /// What a fault has stopped has no times.
    fn write(&self) -> Option<()> {
        let [first, last] = &self.events;
        let begin = self.device.host_time(first.ticks()?).ok()?.as_nanos() as u64;
        // One reading of the clocks, so that the duration is the GPU's alone.
        let end = begin + (last.milliseconds_since(first).ok()? * 1e6).round() as u64;
        let Label {
            kind, name, bytes, ..
        } = &self.label;
        let kind = format!("{}{kind}", if self.is_node { "graph " } else { "" });
        let place = format!("GPU {}, stream {}", self.device.ordinal(), self.stream);
        self.cause
            .end_work(&kind, [begin, end], place, *bytes, name);
        Some(())
    }
}

/// The event after a blocking copy is recorded only once the copy has ended, so a program's last one
/// needs a moment. A kernel that never ends must not keep its process from exiting.
extern "C" fn deliver_at_exit() {
    for _ in 0..200 {
        deliver(true);
        if !owns_work() || UNRECORDED.lock().is_empty() {
            return;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Records the work that has finished. A call that `has_waited` returns only once another thread has
/// done so too, and must hold none of the runtime's locks.
pub fn deliver(has_waited: bool) {
    let write_finished = |streams: &mut Streams| {
        for work in std::mem::take(&mut *SUBMITTED.lock()) {
            let key = (work.device.ordinal(), work.stream);
            streams.entry(key).or_default().push_back(work);
        }
        let is_over = |work: &mut Work| work.events[1].is_reached().unwrap_or(true);
        streams.retain(|_, stream| {
            while let Some(work) = stream.pop_front_if(is_over) {
                work.write();
            }
            !stream.is_empty()
        });
    };
    if !is_on() || !owns_work() {
        return;
    }
    if has_waited {
        write_finished(&mut UNRECORDED.lock());
    } else if let Some(mut streams) = UNRECORDED.unranked().try_lock() {
        write_finished(&mut streams);
    }
}
