//! Times kernels, copies and fills for tools, with an event before and after each.
//!
//! No thread waits for the events. Each watched call ends by reporting the work that has finished,
//! so a program that has waited for its work has had it reported.
//!
//! Waits, queries and blocking copies take turns at reporting. So a tool's callback must not need a lock that
//! another thread holds around one of those calls. Barriers and copies within the host get no record.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use hip_rt::raw::prelude::*;
use hip_rt::raw::{Observer, Operation};
use hip_rt::{Device, Event, Stream};
use parking_lot::Mutex;

use super::records::{self, Ticket};
use super::{Subscriber, Tools, Tracer, activity, in_tool};
use crate::abi::tools::{ActivityRecord, Command, OPERATIONS, OPERATIONS_DOMAIN};
use crate::state::release::release;

/// The tools that may want to hear of work.
#[derive(Clone, Copy)]
pub(super) struct Audience {
    pub(super) tracer: Option<Tracer>,
    subscribers: [Option<Subscriber>; OPERATIONS],
}

impl Audience {
    pub(super) fn of(tools: &Tools) -> Self {
        let subscribers = tools
            .subscribed
            .map(|is_on| tools.subscriber.filter(|_| is_on));
        Self {
            tracer: tools.tracer,
            subscribers,
        }
    }
}

struct Work {
    command: Command,
    operation: u32,
    bytes_or_name: u64,
    /// The `hipStream_t` that the call was given.
    queue: u64,
    /// Tells apart the streams of threads, which share a handle.
    stream_id: u64,
    device: Device,
    events: [Event; 2],
    /// The call's correlation number, if the tracer wants the work.
    traced: Option<u64>,
    /// The work's own number, if the subscriber wants it.
    subscribed: Option<u64>,
    /// The call's record, if the profiler extension keeps one, and what it shows of the work.
    kept: Option<(Ticket, [u32; 6])>,
}

/// Each device's and stream's work, oldest first.
static UNREPORTED: Mutex<BTreeMap<(usize, u64), VecDeque<Work>>> = Mutex::new(BTreeMap::new());

/// Work on its way to `UNREPORTED`. No tool runs under this lock, so a launch never waits for one.
static SUBMITTED: Mutex<Vec<Work>> = Mutex::new(Vec::new());

/// The process that owns the timed work, or 0. Relaxed: a fork copies all that its thread has seen.
static OWNER: AtomicU32 = AtomicU32::new(0);

/// Whether this is a fork of a process that had timed work. Its events and locks are then not ours.
pub(super) fn is_inherited() -> bool {
    let owner = OWNER.load(Ordering::Relaxed);
    owner != 0 && owner != std::process::id()
}

/// A watched call, whose work the tools may want to hear of.
pub(super) struct Call {
    audience: Audience,
    correlation: u64,
    queue: u64,
    ticket: Option<Ticket>,
    /// How many submissions are under way. One that is part of another is not timed by itself.
    depth: u32,
    begun: Option<Work>,
}

thread_local! {
    /// The call that the thread is in. It has no destructor, so it still works while the thread exits.
    static CALL: ManuallyDrop<Cell<Option<Call>>> = const { ManuallyDrop::new(Cell::new(None)) };
}

fn replace_call(call: Option<Call>) -> Option<Call> {
    CALL.with(|current| current.replace(call))
}

/// Runs a call's `body`, and times the work that it submits.
pub(super) fn during<T>(call: Option<Call>, body: impl FnOnce() -> T) -> T {
    let outer = replace_call(call);
    let result = body();
    replace_call(outer);
    result
}

/// Runs `work` on the thread's call, if any. The call is taken out meanwhile, so that the timer's own
/// events, and the work of a tool's callback, are not timed.
fn with_call(work: impl FnOnce(&mut Call)) {
    if let Some(mut call) = replace_call(None) {
        work(&mut call);
        replace_call(Some(call));
    }
}

/// The runtime's observer, while a tool wants to hear of work.
pub(super) struct Timer;

impl Observer for Timer {
    fn before(&self, stream: &Stream, operation: Operation<'_>) {
        with_call(|call| {
            call.depth += 1;
            if call.depth == 1 {
                call.begun = in_tool(|| call.begin(stream, operation));
            }
        });
    }

    fn after(&self, stream: &Stream, _: Operation<'_>, error: Option<&hip_rt::Error>) {
        with_call(|call| {
            call.depth -= 1;
            if let Some(work) = call.begun.take_if(|_| call.depth == 0)
                && error.is_none()
                && stream.record(&work.events[1]).is_ok()
            {
                SUBMITTED.lock().push(work);
            }
        });
    }
}

impl Call {
    pub(super) fn new(
        audience: Audience,
        correlation: u64,
        queue: u64,
        ticket: Option<Ticket>,
    ) -> Self {
        Self {
            audience,
            correlation,
            queue,
            ticket,
            depth: 0,
            begun: None,
        }
    }

    /// Records the event before the work, if a tool wants it.
    fn begin(&self, stream: &Stream, submitted: Operation<'_>) -> Option<Work> {
        /// Relaxed: it only has to be different each time.
        static NEXT_NUMBER: AtomicU64 = AtomicU64::new(1);

        let (operation, command, bytes_or_name) = activity::describe(submitted, stream.device())?;
        let wants =
            |tracer: Tracer| tracer(OPERATIONS_DOMAIN, operation, std::ptr::null_mut()) == 0;
        let traced = (self.audience.tracer.is_some_and(wants)).then_some(self.correlation);
        let subscriber = self.audience.subscribers[operation as usize];
        if traced.is_none() && subscriber.is_none() && self.ticket.is_none() {
            return None;
        }
        OWNER.store(std::process::id(), Ordering::Relaxed);

        let events = [Event::new(), Event::new()];
        // A failure here is one that the call is about to report.
        stream.record(&events[0]).ok()?;
        let subscribed = subscriber.map(|subscriber| {
            let number = NEXT_NUMBER.fetch_add(1, Ordering::Relaxed);
            subscriber.announce.inspect(|announce| announce(number));
            number
        });
        Some(Work {
            command,
            operation,
            bytes_or_name,
            queue: self.queue,
            stream_id: stream.id(),
            device: stream.device().clone(),
            events,
            traced,
            subscribed,
            kept: (self.ticket.clone()).map(|it| (it, records::details_of(submitted))),
        })
    }
}

impl Work {
    fn record(&self, correlation: u64) -> Option<ActivityRecord> {
        let time =
            |event: &Event| Some(self.device.host_time(event.ticks()?).ok()?.as_nanos() as u64);
        // One reading of the clocks, so that the duration is the GPU's alone.
        let begin = time(&self.events[0])?;
        let milliseconds = self.events[1].milliseconds_since(&self.events[0]).ok()?;
        Some(ActivityRecord {
            domain: OPERATIONS_DOMAIN,
            command: self.command,
            operation: self.operation,
            correlation,
            begin,
            end: begin + (milliseconds * 1e6).round() as u64,
            device: match release().tools_number_by_node {
                false => self.device.ordinal() as i32,
                true => self.device.properties().node as i32,
            },
            queue: self.queue,
            bytes_or_name: self.bytes_or_name,
        })
    }

    fn report(&self, audience: &Audience) {
        if let Some((ticket, details)) = &self.kept
            && let Some(record) = self.record(0)
        {
            ticket.add(&record, *details, self.device.ordinal(), self.stream_id);
        }
        let record = |number: Option<u64>| self.record(number?);
        if let Some((tracer, mut record)) = audience.tracer.zip(record(self.traced)) {
            tracer(OPERATIONS_DOMAIN, self.operation, (&raw mut record).cast());
        }
        if let Some((subscriber, mut record)) =
            audience.subscribers[self.operation as usize].zip(record(self.subscribed))
        {
            (subscriber.report)(self.operation, &raw mut record, subscriber.word);
        }
    }
}

/// Reports the work that has finished. What a fault has stopped is forgotten.
pub(super) fn deliver(audience: &Audience, has_waited: bool) {
    // The lock is held while reporting, so that no thread returns from a wait while another still reports
    // its work. A call that did not wait never blocks on it: the holder's tool may need a lock of the caller's.
    let Some(mut unreported) = (if has_waited {
        Some(UNREPORTED.lock())
    } else {
        UNREPORTED.try_lock()
    }) else {
        return;
    };
    for work in SUBMITTED.lock().drain(..) {
        let key = (work.device.ordinal(), work.stream_id);
        unreported.entry(key).or_default().push_back(work);
    }
    unreported.retain(|_, stream| {
        while let Some(work) =
            stream.pop_front_if(|work| work.events[1].is_reached().unwrap_or(true))
        {
            work.report(audience);
        }
        !stream.is_empty()
    });
}
