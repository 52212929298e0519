//! The profiler extension: a record of each call and of its work on the GPU, kept in chunks that the program reads
//! in place, or is handed as they become complete.
//!
//! A graph's launch is one activity. Kernels' arguments are not kept, and functions that are newer than HIP
//! 7.2 are not recorded.

use std::collections::VecDeque;
use std::ffi::CString;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Once};
use std::time::Duration;

use hip_rt::raw::prelude::*;
use hip_rt::raw::{Operation, Place, Storage};
use nix::time::ClockId;
use nix::unistd::gettid;
use parking_lot::Mutex;

use super::names::lasting;
use super::timing::{self, Audience};
use super::{TOOLS, change, in_tool};
use crate::abi::profiler::{CHUNK_SIZE, CallRecord, GpuActivity};
use crate::abi::tools::ActivityRecord;
use crate::entry::export;
use crate::entry::trampolines::{Arguments, Kind};
use crate::failure::{Result, failure};
use crate::foreign::Out;
use crate::state::process::open_runtime;
use crate::state::slow_path::is_forked;

/// Takes a chunk's records, their count, its number and the program's own word.
type ChunkCallback = extern "C" fn(*const CallRecord, u32, u32, usize);

/// C has pointers into a chunk, so it is only reached through raw ones.
struct Chunk {
    records: NonNull<[CallRecord]>,
    /// The work after each call's first, which the records link to.
    more: Mutex<Vec<NonNull<GpuActivity>>>,
}

// SAFETY: a record is written only under the lock of `more`, and the chunk owns all that it points to.
unsafe impl Send for Chunk {}
// SAFETY: as for `Send`.
unsafe impl Sync for Chunk {}

impl Drop for Chunk {
    fn drop(&mut self) {
        // SAFETY: these were leaked boxes, and C's pointers into a chunk end with its callback.
        unsafe {
            drop(Box::from_raw(self.records.as_ptr()));
            (self.more.get_mut().drain(..)).for_each(|it| drop(Box::from_raw(it.as_ptr())));
        }
    }
}

struct Records {
    sessions: u64,
    total: usize,
    /// Those that were not handed to the callback.
    chunks: VecDeque<Arc<Chunk>>,
    delivered: usize,
    /// Each list of the chunks' addresses that C was given.
    lists: Vec<Vec<usize>>,
    callback: Option<(ChunkCallback, usize)>,
}

static RECORDS: Mutex<Records> = Mutex::new(Records {
    sessions: 0,
    total: 0,
    chunks: VecDeque::new(),
    delivered: 0,
    lists: Vec::new(),
    callback: None,
});

/// Whether there is a session. Relaxed: a call that races with its start or end may fall on either side.
static IS_ON: AtomicBool = AtomicBool::new(false);

pub(super) fn is_on() -> bool {
    IS_ON.load(Ordering::Relaxed)
}

fn now(clock: ClockId) -> u64 {
    clock
        .now()
        .map_or(0, |time| Duration::from(time).as_nanos() as u64)
}

/// One call's record. Its chunk is not complete while a ticket lives.
#[derive(Clone)]
pub(super) struct Ticket {
    chunk: Arc<Chunk>,
    index: usize,
}

/// A launch's grid and block, or a copy's two addresses.
pub(super) fn details_of(operation: Operation<'_>) -> [u32; 6] {
    let halves = |end: &Place| match end.storage {
        Storage::Linear { address, .. } => [address as u32, (address >> 32) as u32],
        Storage::Array(_) => [0; 2],
    };
    let ([a, b], [c, d]) = match operation {
        Operation::Launch(_, config) => {
            let (grid, block) = (config.grid, config.block);
            return [grid.x, grid.y, grid.z, block.x, block.y, block.z];
        }
        Operation::Copy(copy) => (halves(&copy.source), halves(&copy.target)),
        Operation::Fill(fill) => ([0; 2], halves(&fill.target)),
        _ => return [0; 6],
    };
    [a, b, c, d, 0, 0]
}

/// Whether the function's first parameter is the place for an address that it allocates.
fn allocates(name: &str) -> bool {
    (name.contains("Malloc") || name == "hipHostAlloc") && !name.contains("Array")
}

impl Ticket {
    /// Starts the record of a call, if there is a session.
    pub(super) fn begin(arguments: &Arguments) -> Option<Self> {
        let trampoline = is_on().then_some(arguments.trampoline)?;
        let named = |names: &[&str]| {
            let mut parameters = trampoline.parameters.iter();
            let found =
                parameters.find(|it| it.kind != Kind::Aggregate && names.contains(&it.name));
            found.map_or(0, |it| arguments.number(it))
        };
        let record = CallRecord {
            name: lasting(&CString::new(trampoline.name).ok()?).expose_provenance(),
            thread: gettid().as_raw() as u64,
            stream: arguments.stream(),
            target: named(&["dst", "dest", "ptr", "dev_ptr", "graphExec"]),
            source: named(&["src"]),
            size: named(&["sizeBytes", "size"]),
            ..CallRecord::default()
        };
        let mut all = RECORDS.lock();
        let (number, index) = (all.total as u32, all.total % CHUNK_SIZE);
        if index == 0 {
            let records = NonNull::from(vec![CallRecord::default(); CHUNK_SIZE].leak());
            all.chunks.push_back(Arc::new(Chunk {
                records,
                more: Mutex::default(),
            }));
        }
        let ticket = Self {
            chunk: all.chunks.back()?.clone(),
            index,
        };
        let begin = now(ClockId::CLOCK_REALTIME);
        ticket.write(|place, _| {
            *place = CallRecord {
                number,
                begin,
                ..record
            }
        });
        all.total += 1;
        Some(ticket)
    }

    fn write(&self, change: impl FnOnce(&mut CallRecord, &mut Vec<NonNull<GpuActivity>>)) {
        let mut more = self.chunk.more.lock();
        // SAFETY: the index is within the chunk, and the lock keeps other writers away.
        change(
            unsafe { self.chunk.records.cast().add(self.index).as_mut() },
            &mut more,
        );
    }

    /// Ends the call, which returned `result`.
    pub(super) fn end(self, arguments: &Arguments, result: u64) {
        let (trampoline, end) = (arguments.trampoline, now(ClockId::CLOCK_REALTIME));
        let allocated = trampoline
            .parameters
            .first()
            .filter(|_| allocates(trampoline.name))
            .map(|place| {
                let place =
                    std::ptr::with_exposed_provenance::<u64>(arguments.number(place) as usize);
                // SAFETY: a call that succeeded has just written the address there.
                let read = || unsafe { place.read_unaligned() };
                if result as u32 == 0 { read() } else { 0 }
            });
        self.write(|record, _| {
            (record.end, record.target) = (end, allocated.unwrap_or(record.target))
        });
    }

    /// Adds work that the call asked for, and that has finished.
    pub(super) fn add(&self, work: &ActivityRecord, details: [u32; 6], device: usize, stream: u64) {
        let shift = now(ClockId::CLOCK_REALTIME).wrapping_sub(now(ClockId::CLOCK_BOOTTIME));
        let activity = GpuActivity {
            flags: GpuActivity::flags_of(
                work.operation,
                work.command,
                device as u16,
                stream as u16,
            ),
            begin: work.begin.wrapping_add(shift),
            end: work.end.wrapping_add(shift),
            bytes_or_name: work.bytes_or_name,
            details,
            ..GpuActivity::default()
        };
        self.write(|record, more| {
            if record.has_activity == 0 {
                (record.has_activity, record.activity) = (1, activity);
            } else {
                let address = more
                    .push_mut(Box::leak(Box::new(activity)).into())
                    .expose_provenance()
                    .get();
                match std::mem::replace(&mut record.last_activity, address) {
                    0 => record.activity.next = address,
                    // SAFETY: that activity is one of `more`, whose lock is held.
                    last => unsafe {
                        (*std::ptr::with_exposed_provenance_mut::<GpuActivity>(last)).next = address
                    },
                }
            }
            record.activity.count += 1;
        });
    }
}

/// Hands the complete chunks to the callback, in order. At the `end`, all count as complete.
pub(super) fn deliver(is_end: bool) {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let Some(_guard) = ONE_AT_A_TIME.try_lock() else {
        return;
    };
    let next = || {
        let mut all = RECORDS.lock();
        let (callback, number) = (all.callback?, all.delivered);
        let count = all
            .total
            .saturating_sub(number * CHUNK_SIZE)
            .min(CHUNK_SIZE);
        // `get_mut` acquires, so what the last ticket wrote is seen.
        let chunk = all
            .chunks
            .pop_front_if(|it| is_end || count == CHUNK_SIZE && Arc::get_mut(it).is_some())?;
        all.delivered += 1;
        Some((callback, chunk, count, number))
    };
    while let Some(((callback, word), chunk, count, number)) = next() {
        callback(
            chunk.records.cast().as_ptr(),
            count as u32,
            number as u32,
            word,
        );
    }
}

fn report_finished_work() {
    let audience = Audience::of(&TOOLS.lock());
    in_tool(|| timing::deliver(&audience, true));
}

/// HIP documents the flags as accepted and ignored.
#[export]
fn hipProfilerEnableExt(first: Out<u64>, _flags: u64) -> Result {
    change(|_| {
        let mut all = RECORDS.lock();
        all.sessions += 1;
        first.set_if_wanted(all.total as u64);
        IS_ON.store(true, Ordering::Relaxed);
    });
    Ok(())
}

/// The end of the last session waits for all work, so that the records are whole.
#[export]
fn hipProfilerDisableExt(end: Out<u64>) -> Result {
    let mut is_last = false;
    change(|_| {
        let mut all = RECORDS.lock();
        is_last = all.sessions == 1;
        all.sessions = all.sessions.saturating_sub(1);
        end.set_if_wanted(all.total as u64);
        IS_ON.store(all.sessions > 0, Ordering::Relaxed);
    });
    if let Some(runtime) = open_runtime().filter(|_| is_last) {
        // A device's fault is for the program's own waits to report.
        (runtime.devices().filter(|it| it.has_been_used())).for_each(|it| drop(it.synchronize()));
        report_finished_work();
        in_tool(|| deliver(false));
    }
    Ok(())
}

#[export]
fn hipProfilerGetRecordsExt(
    chunks: Out<*const usize>,
    count: Out<usize>,
    size: Out<usize>,
    total: Out<usize>,
) -> Result {
    let (chunks, count, size, total) = (
        chunks.required()?,
        count.required()?,
        size.required()?,
        total.required()?,
    );
    let all = &mut *RECORDS.lock();
    if all.callback.is_some() || all.delivered > 0 {
        return Err(failure!(
            ILLEGAL_STATE,
            "the records go to the chunk callback; read them there"
        ));
    }
    if all
        .lists
        .last()
        .is_none_or(|list| list.len() != all.chunks.len())
    {
        let addresses = all
            .chunks
            .iter()
            .map(|it| it.records.expose_provenance().get());
        all.lists.push(addresses.collect());
    }
    chunks.write(
        all.lists
            .last()
            .map_or(std::ptr::null(), |list| list.as_ptr()),
    );
    count.write(all.chunks.len());
    size.write(CHUNK_SIZE);
    total.set(all.total)
}

#[export]
fn hipProfilerRegisterChunkCallbackExt(callback: Option<ChunkCallback>, word: usize) -> Result {
    extern "C" fn at_exit() {
        if !is_forked() && !timing::is_inherited() {
            IS_ON.store(false, Ordering::Relaxed);
            report_finished_work();
            in_tool(|| deliver(true));
        }
    }
    static REGISTRATION: Once = Once::new();
    let mut all = RECORDS.lock();
    if callback.is_some() && !all.lists.is_empty() {
        return Err(failure!(
            ILLEGAL_STATE,
            "the program has pointers to the records; register the callback before asking for them"
        ));
    }
    all.callback = callback.map(|callback| (callback, word));
    // SAFETY: the library is never unloaded.
    REGISTRATION.call_once(|| _ = unsafe { libc::atexit(at_exit) });
    Ok(())
}
