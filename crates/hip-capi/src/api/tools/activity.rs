//! Times kernels, copies and fills for tools, with an event before and after each.
//!
//! No thread waits for the events. Each watched call ends by reporting the work that has finished,
//! so a program that has waited for its work has had it reported.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::CStr;
use std::sync::atomic::{AtomicU64, Ordering};

use hip_rt::{Device, Event};
use parking_lot::Mutex;

use super::names::{hipKernelNameRef, hipKernelNameRefByPtr, lasting};
use super::{Observer, Tools, Tracer};
use crate::abi::memcpy_kind::*;
use crate::abi::tools::{ActivityRecord, COPY, Command, DISPATCH, OPERATIONS, OPERATIONS_DOMAIN};
use crate::api::stream::with_stream;
use crate::handles::Handle;
use crate::process::gates::Arguments;
use crate::process::{Abi, abi, open_runtime};

/// The tools that may want to hear of work.
pub(super) struct Audience {
    pub(super) tracer: Option<Tracer>,
    observers: [Option<Observer>; OPERATIONS],
}

impl Audience {
    pub(super) fn of(tools: &Tools) -> Self {
        let observers = tools.observed.map(|is_on| tools.observer.filter(|_| is_on));
        Self {
            tracer: tools.tracer,
            observers,
        }
    }
}

pub(super) struct Work {
    command: Command,
    operation: u32,
    bytes_or_name: u64,
    stream: Handle,
    device: Device,
    events: [Event; 2],
    /// The call's correlation number, if the tracer wants the work.
    traced: Option<u64>,
    /// The work's own number, if the observer wants it.
    observed: Option<u64>,
}

/// Each device's and stream's work, oldest first.
static UNREPORTED: Mutex<BTreeMap<(usize, u64), VecDeque<Work>>> = Mutex::new(BTreeMap::new());

/// Marks the start of the work that this call asks for, if there is any and a tool wants it.
pub(super) fn begin(audience: &Audience, arguments: &Arguments, correlation: u64) -> Option<Work> {
    /// Relaxed: it only has to be different each time.
    static NEXT_NUMBER: AtomicU64 = AtomicU64::new(1);

    let (operation, (command, bytes_or_name)) = match dispatch(arguments) {
        Some(work) => (DISPATCH, work),
        None => (COPY, copy(arguments).or_else(|| fill(arguments))?),
    };
    let wants = |tracer: Tracer| tracer(OPERATIONS_DOMAIN, operation, std::ptr::null_mut()) == 0;
    let traced = audience.tracer.is_some_and(wants).then_some(correlation);
    let observer = audience.observers[operation as usize];
    if traced.is_none() && observer.is_none() {
        return None;
    }

    let stream = Handle(arguments.named(&["stream", "hStream"]).unwrap_or(0));
    let events = [Event::new(), Event::new()];
    // Captured work does not run now. A failure here is one that the call is about to report.
    let started = with_stream(stream, |stream| {
        let runs = !stream.is_capturing() && stream.record(&events[0]).is_ok();
        Ok(runs.then(|| stream.device().clone()))
    });
    let device = started.ok()??;
    let observed = observer.map(|observer| {
        let number = NEXT_NUMBER.fetch_add(1, Ordering::Relaxed);
        observer.announce.inspect(|announce| announce(number));
        number
    });
    Some(Work {
        command,
        operation,
        bytes_or_name,
        stream,
        device,
        events,
        traced,
        observed,
    })
}

impl Work {
    pub(super) fn end(self) {
        if with_stream(self.stream, |stream| Ok(stream.record(&self.events[1])?)).is_ok() {
            let key = (self.device.ordinal(), self.stream.0);
            UNREPORTED.lock().entry(key).or_default().push_back(self);
        }
    }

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
            device: match abi() {
                Abi::Hip5 => self.device.ordinal() as i32,
                _ => self.device.properties().node as i32,
            },
            queue: self.stream.0,
            bytes_or_name: self.bytes_or_name,
        })
    }

    fn report(&self, audience: &Audience) {
        let record = |number: Option<u64>| self.record(number?);
        if let Some((tracer, mut record)) = audience.tracer.zip(record(self.traced)) {
            tracer(OPERATIONS_DOMAIN, self.operation, (&raw mut record).cast());
        }
        if let Some((observer, mut record)) =
            audience.observers[self.operation as usize].zip(record(self.observed))
        {
            (observer.report)(self.operation, &raw mut record, observer.word);
        }
    }
}

/// Reports the work that has finished. What a fault has stopped is forgotten.
pub(super) fn deliver(audience: &Audience) {
    // Held meanwhile, so that no thread returns from a wait while another still reports its work.
    UNREPORTED.lock().retain(|_, stream| {
        while let Some(work) =
            stream.pop_front_if(|work| work.events[1].is_reached().unwrap_or(true))
        {
            work.report(audience);
        }
        !stream.is_empty()
    });
}

fn dispatch(arguments: &Arguments) -> Option<(Command, u64)> {
    let kernel = || arguments.named(&["f", "function_address"]);
    let name = match arguments.gate.name {
        "hipGraphLaunch" => return Some((Command::Task, c"graph".as_ptr() as u64)),
        "hipLaunchKernel" | "hipExtLaunchKernel" | "hipLaunchCooperativeKernel" => {
            hipKernelNameRefByPtr(kernel()? as usize, Handle::NULL)
        }
        name if name.contains("ModuleLaunch") => hipKernelNameRef(Handle(kernel()?)),
        _ => return None,
    };
    // SAFETY: a kernel's name is terminated, and its module may not be unloaded during a launch.
    let name = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) })?;
    Some((Command::Kernel, lasting(name) as u64))
}

/// How many elements a call moves, unless a struct says so, and whether they are in rows.
fn extent(arguments: &Arguments) -> Option<(u64, bool)> {
    let (count, rows) = (
        arguments.named(&["sizeBytes", "ByteCount", "count", "width"])?,
        arguments.named(&["height"]),
    );
    let count = count
        .checked_mul(rows.unwrap_or(1))
        .filter(|&count| count > 0)?;
    Some((count, rows.is_some()))
}

fn fill(arguments: &Arguments) -> Option<(Command, u64)> {
    let variant = arguments.gate.name.strip_prefix("hipMemset")?;
    let sizes = [("D16", 2), ("D32", 4)];
    let element = sizes
        .iter()
        .find(|(name, _)| variant.contains(name))
        .map_or(1, |&(_, size)| size);
    Some((Command::Fill, extent(arguments)?.0.checked_mul(element)?))
}

fn copy(arguments: &Arguments) -> Option<(Command, u64)> {
    let variant = arguments.gate.name.strip_prefix("hipMemcpy")?;
    let (bytes, has_rows) = extent(arguments).filter(|_| !variant.starts_with("Batch"))?;
    // An end that is a symbol or an array has no address among the arguments.
    let is_pageable = |end, other: &str| {
        let address = arguments.named(&[end]).filter(|_| !variant.contains(other));
        let found = address.map(|address| open_runtime()?.allocation_at(address).ok()?);
        found.is_some_and(|allocation| allocation.is_none())
    };
    let (from_host, to_host) = match arguments.named(&["kind"]).map(|kind| kind as i32) {
        Some(DEFAULT) => (
            is_pageable("src", "FromArray"),
            is_pageable("dst", "ToArray"),
        ),
        Some(kind) => (
            matches!(kind, HOST_TO_HOST | HOST_TO_DEVICE),
            matches!(kind, HOST_TO_HOST | DEVICE_TO_HOST),
        ),
        None => (variant.contains("Hto"), variant.contains("toH")),
    };
    let commands = match (from_host, to_host) {
        (true, true) => return None,
        (true, false) => [Command::HostToDevice, Command::HostToDevice2d],
        (false, true) => [Command::DeviceToHost, Command::DeviceToHost2d],
        (false, false) => [Command::DeviceToDevice, Command::DeviceToDevice2d],
    };
    Some((commands[usize::from(has_rows)], bytes))
}
