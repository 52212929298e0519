//! What profilers and tracers see.
//!
//! While a tool, the log or the trace wants calls, every trampoline leads to `watch`. That shows the
//! call. The runtime tells `timing` of each launch, copy and fill that the call submits.
//!
//! Only calls that have a number in AMD's `hip_prof_str.h` are shown, which leaves out registration and most
//! texture functions. A call that was shown entering is shown leaving, even if its callback was removed
//! meanwhile. The tracer's record is untested for HIP 5, since HIP 5.2 predates it.

mod activity;
mod names;
mod records;
mod timing;
mod watch;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::abi::tools::{ActivityRecord, CallHeader, OPERATIONS};
use crate::entry::siblings;
use crate::entry::trampolines::{self, LIBRARY, Library};
use crate::entry::{export, keeping_last_error};
use crate::failure::Result;
use crate::log;
use crate::log::trace;
use crate::state::process::set_observer;

/// Takes the domain, the function's number, the call's record and the tool's own word.
pub(crate) type ApiCallback = extern "C" fn(u32, u32, *mut CallHeader, usize);
/// Takes the function's number, two nulls and the tool's word. Before a call it returns the record to fill.
pub(crate) type RecordCallback = extern "C" fn(u32, usize, usize, usize) -> *mut CallHeader;
/// Takes a domain, a function or operation in it, and a record. It returns 0 for what it wants to see.
type Tracer = extern "C" fn(u32, u32, *mut ()) -> i32;

/// What `hipInitActivityCallback` was given.
#[derive(Clone, Copy)]
pub(crate) struct Subscriber {
    /// Told the number of each piece of work, during the call that asks for it.
    pub(crate) announce: Option<extern "C" fn(u64)>,
    pub(crate) report: extern "C" fn(u32, *mut ActivityRecord, usize),
    pub(crate) word: usize,
}

pub(crate) struct Tools {
    pub(crate) api: BTreeMap<u32, (ApiCallback, usize)>,
    pub(crate) records: BTreeMap<u32, (RecordCallback, usize)>,
    pub(crate) subscriber: Option<Subscriber>,
    pub(crate) subscribed: [bool; OPERATIONS],
    tracer: Option<Tracer>,
    is_paused: bool,
    is_watching: bool,
    is_timing: bool,
}

static TOOLS: Mutex<Tools> = Mutex::new(Tools {
    api: BTreeMap::new(),
    records: BTreeMap::new(),
    subscriber: None,
    subscribed: [false; OPERATIONS],
    tracer: None,
    is_paused: false,
    is_watching: false,
    is_timing: false,
});

thread_local!(static IS_IN_TOOL: Cell<bool> = const { Cell::new(false) });

/// Runs a tool's code. Its own calls are not shown to it, and leave the program's last error alone.
fn in_tool<T>(work: impl FnOnce() -> T) -> T {
    IS_IN_TOOL.set(true);
    let result = keeping_last_error(work);
    IS_IN_TOOL.set(false);
    result
}

/// Changes the tools, and then watches calls and times work only if somebody wants that.
pub(crate) fn change(work: impl FnOnce(&mut Tools)) {
    let mut tools = TOOLS.lock();
    work(&mut tools);
    let wants_work = tools.subscribed.contains(&true) || tools.tracer.is_some() || records::is_on();
    if std::mem::replace(&mut tools.is_timing, wants_work) != wants_work {
        set_observer(wants_work.then(|| Arc::new(timing::Timer) as _));
    }
    let is_wanted = wants_work
        || !tools.api.is_empty()
        || !tools.records.is_empty()
        || log::shows_calls()
        || trace::is_on();
    if std::mem::replace(&mut tools.is_watching, is_wanted) != is_wanted {
        trampolines::watch(is_wanted);
    }
}

/// The linked library's initialiser. One archive serves every ABI.
#[unsafe(no_mangle)]
extern "C" fn barehip_load(library: &'static Library) {
    crate::entry::unversioned::claim_name();
    if !siblings::join_hsa_library(library) {
        start(library);
    }
}

fn start(library: &'static Library) {
    LIBRARY.get_or_init(|| library);
    crate::state::release::select(library.major);
    trace::leave_calls_to_caller();
    change(|_| {});
}

/// Runs in the HSA library when `guest` is loaded after it. `own` has its trampolines for each release.
/// Only one release can have the runtime.
#[unsafe(no_mangle)]
extern "C" fn barehip_serve_hip(guest: &Library, own: &[&'static Library; 3]) -> bool {
    let is_free = siblings::is_hsa_host() && LIBRARY.get().is_none();
    let same = own.iter().find(|own| is_free && own.major == guest.major);
    if let Some(own) = same {
        start(own);
        guest.forward_to(own);
    }
    same.is_some()
}

#[export]
fn hipRegisterTracerCallback(tracer: Option<Tracer>) {
    change(|tools| tools.tracer = tracer);
}

fn pause(is_paused: bool) -> Result {
    change(|tools| tools.is_paused = is_paused);
    Ok(())
}

#[export]
fn hipProfilerStart() -> Result {
    pause(false)
}

#[export]
fn hipProfilerStop() -> Result {
    pause(true)
}
