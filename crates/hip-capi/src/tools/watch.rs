//! What happens around a call while a tool or the log wants to see it.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use nix::unistd::gettid;

use super::records::{self, Ticket};
use super::timing::{self, Audience, Call};
use super::{ApiCallback, IS_IN_TOOL, RecordCallback, TOOLS, Tracer, in_tool};
use crate::abi::HipError;
use crate::abi::tools::{CALLS_DOMAIN, CallHeader, EXIT_PHASE, TracerTrailer};
use crate::entry::per_thread;
use crate::entry::trampolines::{self, Arguments, Kind, LIBRARY};
use crate::log;
use crate::log::trace::{self, Start};
use crate::state::slow_path::is_forked;

/// # Safety
///
/// Trampoline `index` was called with these registers and this stack.
#[unsafe(no_mangle)]
unsafe extern "C" fn barehip_watch(
    index: usize,
    registers: *const [u8; 8],
    stack: *const [u8; 8],
) -> u64 {
    let trampoline = &trampolines::all()[index];
    let plain = trampoline
        .variant_of
        .map(|index| &trampolines::all()[index]);
    // SAFETY: a variant has the parameters of its plain function.
    let arguments = unsafe { Arguments::read(plain.unwrap_or(trampoline), registers, stack) };
    // SAFETY: both addresses below lead to the function that the arguments are for.
    let pass_to = |address| unsafe { arguments.pass_to(address) };
    match (plain, trampoline.id) {
        (Some(plain), _) => per_thread::on_own_stream(trampoline.name, || pass_to(plain.address)),
        // A forked child must not take the tools' locks.
        (None, Some(id)) if !(IS_IN_TOOL.get() || is_forked() || timing::is_inherited()) => {
            let watched =
                |body: &dyn Fn() -> u64| show(id, &arguments, || logged(&arguments, body));
            despite_panics(watched, || pass_to(trampoline.body))
        }
        _ => pass_to(trampoline.body),
    }
}

/// Has `watched` run `body`. If watching panics, the program's call is still made, and only once.
fn despite_panics(watched: impl FnOnce(&dyn Fn() -> u64) -> u64, body: impl Fn() -> u64) -> u64 {
    let result = OnceCell::new();
    let once = || *result.get_or_init(&body);
    catch_unwind(AssertUnwindSafe(|| watched(&once))).unwrap_or_else(|_| {
        IS_IN_TOOL.set(false);
        once()
    })
}

fn show(id: u32, arguments: &Arguments, body: impl FnOnce() -> u64) -> u64 {
    let tools = TOOLS.lock();
    let (api, records) = (tools.api.get(&id).copied(), tools.records.get(&id).copied());
    let (audience, is_paused) = (Audience::of(&tools), tools.is_paused);
    drop(tools);

    let start = Start::now().filter(|_| !is_paused);
    let begun = in_tool(|| {
        (!is_paused).then(|| {
            let traced = audience
                .tracer
                .and_then(|tracer| Traced::enter(tracer, id, arguments));
            let called = Called::enter(api, records, id, arguments);
            (traced, called)
        })
    });
    let ticket = Ticket::begin(arguments);
    let call = begun.as_ref().map(|(traced, _)| {
        let correlation = traced.as_ref().map_or(0, |it| it.0.correlation());
        Call::new(audience, correlation, arguments.stream(), ticket.clone())
    });
    let (result, asked_for_work) = timing::during(call, || trace::during_call(start, body));
    ticket.into_iter().for_each(|it| it.end(arguments, result));
    in_tool(|| {
        let (traced, called) = begun.unwrap_or_default();
        if let Some(start) = start {
            let (name, result) = (arguments.trampoline.name, result_name(arguments, result));
            start.end_call(name, arguments, &result, asked_for_work);
        }
        trace::deliver(arguments.trampoline.properties.waits);
        timing::deliver(&audience, arguments.trampoline.properties.waits);
        if records::is_on() {
            records::deliver(false);
        }
        called.into_iter().for_each(|called| called.exit(id));
        traced.into_iter().for_each(|traced| traced.exit(id));
    });
    result
}

/// A `hip_api_data_t` of ours, with a [`TracerTrailer`] after it. Tools keep pointers into it during a call.
struct Record(Vec<Cell<u64>>);

impl Record {
    const TRAILER_WORDS: usize = size_of::<TracerTrailer>() / 8;

    fn new() -> Self {
        let size = LIBRARY.get().map_or(0, |library| library.record_size);
        Self(vec![Cell::new(0); size / 8 + Self::TRAILER_WORDS])
    }

    fn header(&self) -> *mut CallHeader {
        self.0.as_ptr().cast_mut().cast()
    }

    fn correlation(&self) -> u64 {
        self.0[0].get()
    }

    fn trailer(&self) -> TracerTrailer {
        let words = &self.0[self.0.len() - Self::TRAILER_WORDS..];
        // SAFETY: the words are as many as it takes, and hold zeros or the tracer's functions.
        unsafe { words.as_ptr().cast::<TracerTrailer>().read() }
    }
}

/// # Safety
///
/// `record` is a whole `hip_api_data_t`.
unsafe fn write_arguments(record: *mut CallHeader, arguments: &Arguments) {
    for parameter in &arguments.trampoline.parameters {
        let bytes = arguments.bytes(parameter);
        // SAFETY: the offset and size are those of a field.
        unsafe {
            record
                .cast::<u8>()
                .add(parameter.offset)
                .copy_from(bytes.as_ptr(), bytes.len())
        };
    }
}

/// A call that the tracer has chosen to see.
struct Traced(Record);

impl Traced {
    fn enter(tracer: Tracer, id: u32, arguments: &Arguments) -> Option<Self> {
        let record = Record::new();
        if tracer(CALLS_DOMAIN, id, record.header().cast()) != 0 {
            return None;
        }
        if let Some(enter) = record.trailer().enter {
            // SAFETY: a `Record` has room for a whole `hip_api_data_t`.
            unsafe { write_arguments(record.header(), arguments) };
            enter(id, record.header());
        }
        Some(Self(record))
    }

    fn exit(self, id: u32) {
        if let Some(exit) = self.0.trailer().exit {
            exit(id, self.0.header());
        }
    }
}

/// A call that has callbacks of HIP 5.2's kind.
struct Called {
    api: Option<(ApiCallback, usize)>,
    records: Option<(RecordCallback, usize)>,
    header: *mut CallHeader,
    /// Holds the header, unless the tool does.
    _own: Option<Record>,
}

impl Called {
    fn enter(
        api: Option<(ApiCallback, usize)>,
        records: Option<(RecordCallback, usize)>,
        id: u32,
        arguments: &Arguments,
    ) -> Option<Self> {
        /// Relaxed: it only has to be different each time.
        static NEXT_CORRELATION: AtomicU64 = AtomicU64::new(1);
        let (header, own) = match (records, api) {
            (Some((provide, _)), _) => (provide(id, 0, 0, 0), None),
            (None, Some(_)) => {
                let record = Record::new();
                record.0[0].set(NEXT_CORRELATION.fetch_add(1, Ordering::Relaxed));
                (record.header(), Some(record))
            }
            (None, None) => return None,
        };
        if header.is_null() {
            return None;
        }
        // SAFETY: the header starts a whole record: ours, or the one that the tool keeps for this call.
        unsafe { write_arguments(header, arguments) };
        if let Some((callback, word)) = api {
            callback(CALLS_DOMAIN, id, header, word);
            // SAFETY: the header is not null, and lasts until the call's exit callback has run.
            unsafe { (*header).phase = EXIT_PHASE };
        }
        Some(Self {
            api,
            records,
            header,
            _own: own,
        })
    }

    fn exit(self, id: u32) {
        if let Some((callback, word)) = self.api {
            callback(CALLS_DOMAIN, id, self.header, word);
        }
        if let Some((release, word)) = self.records {
            release(id, 0, 0, word);
        }
    }
}

fn logged(arguments: &Arguments, body: impl FnOnce() -> u64) -> u64 {
    if !log::shows_calls() {
        return body();
    }
    let (name, thread) = (arguments.trampoline.name, gettid());
    log::write(format_args!("[{thread}] {name}({arguments})"));
    let start = Instant::now();
    let result = body();
    let duration = match log::shows_durations() {
        true => format!(" after {} us", start.elapsed().as_micros()),
        false => String::new(),
    };
    let code = result_name(arguments, result);
    log::write(format_args!("[{thread}] {name} returned {code}{duration}"));
    result
}

fn result_name(arguments: &Arguments, result: u64) -> Cow<'static, str> {
    match arguments.trampoline.properties.returns_code {
        false => "text".into(),
        true => HipError(result as i32).name().to_string_lossy(),
    }
}

impl fmt::Display for Arguments {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, parameter) in self.trampoline.parameters.iter().enumerate() {
            write!(
                f,
                "{}{}=",
                if index > 0 { ", " } else { "" },
                parameter.name
            )?;
            let (number, bytes) = (self.number(parameter), self.bytes(parameter));
            match parameter.kind {
                Kind::Stream | Kind::Pointer => write!(f, "{number:#x}"),
                Kind::Unsigned => write!(f, "{number}"),
                Kind::Signed => write!(f, "{}", number as i32),
                Kind::Float => write!(f, "{}", f32::from_bits(number as u32)),
                Kind::Aggregate => {
                    // The small ones, such as dim3, are made of 32-bit numbers.
                    let fields = bytes.chunks(if bytes.len() < 16 { 4 } else { 8 });
                    f.debug_list()
                        .entries(fields.map(trampolines::little_endian))
                        .finish()
                }
            }?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_in_watching_neither_loses_nor_repeats_the_call() {
        for panics_after in [false, true] {
            let calls = Cell::new(0);
            let watched = |body: &dyn Fn() -> u64| {
                let _ = panics_after.then(body);
                IS_IN_TOOL.set(true);
                panic!("on purpose")
            };
            let result = despite_panics(watched, || calls.replace(calls.get() + 1) + 7);
            assert_eq!((result, calls.get(), IS_IN_TOOL.get()), (7, 1, false));
        }
    }
}
