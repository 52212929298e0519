//! Copies. They run in each device's own stream, so no kernel of the program's holds one up, not even a
//! kernel that waits for the message. The addresses say where the memory is, whichever agents were named.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, OnceLock};

use hip_rt::raw::prelude::*;
use hip_rt::raw::{Completion, Extent, Memcpy, Memset, Place, hsa};
use hip_rt::{Device, Event, Stream};
use parking_lot::Mutex;

use super::memory::{Found, around, find};
use super::signal::{Condition, Signal};
use super::watcher::{Task, Watcher};
use crate::failure::{Failure, Report, Result, failure, report};

/// Bytes that pass through the host at a time, between devices that cannot reach each other.
const THROUGH_HOST_LIMIT: usize = 16 << 20;

/// One end of a copy: its first byte, and the bytes from row to row and from slice to slice.
#[derive(Clone, Copy)]
pub(crate) struct End {
    pub(crate) address: u64,
    pub(crate) pitches: [usize; 2],
}

#[derive(Clone, Copy)]
pub(crate) struct Transfer {
    pub(crate) target: End,
    pub(crate) source: End,
    pub(crate) extent: Extent,
}

impl End {
    fn place(self) -> Place {
        let [pitch, slice] = self.pitches;
        Place::pitched(self.address, pitch, slice.checked_div(pitch).unwrap_or(0))
    }

    fn row(self, [y, z]: [usize; 2]) -> u64 {
        self.address + (y * self.pitches[0] + z * self.pitches[1]) as u64
    }

    /// Its allocation, if it is in one. That must then hold all of `extent`.
    fn locate(self, extent: Extent) -> Result<Option<Found>> {
        let last = [extent.rows - 1, extent.slices - 1]
            .into_iter()
            .zip(self.pitches);
        let span = last.fold(extent.width, |sum, (count, pitch)| {
            sum.saturating_add(count.saturating_mul(pitch))
        });
        if self.address.checked_add(span as u64).is_none() {
            return Err(failure!(
                INVALID_ARGUMENT,
                "the copy runs past the end of the address space"
            ));
        }
        match (around(self.address, span as u64), find(self.address)) {
            (Ok(found), _) => Ok(Some(found)),
            (Err(failure), Some(_)) => Err(failure),
            (Err(_), None) => Ok(None),
        }
    }
}

impl Transfer {
    pub(crate) fn linear(target: u64, source: u64, size: usize) -> Self {
        let [target, source] = [target, source].map(|address| End {
            address,
            pitches: [0; 2],
        });
        let extent = Extent::linear(size);
        Self {
            target,
            source,
            extent,
        }
    }

    /// The first byte of each row, in the target and in the source.
    fn rows(self) -> impl Iterator<Item = (u64, u64)> {
        let rows = move |z| (0..self.extent.rows).map(move |y| [y, z]);
        ((0..self.extent.slices).flat_map(rows))
            .map(move |it| (self.target.row(it), self.source.row(it)))
    }
}

/// The end of a copy, and its signal.
type Unfinished = (Event, Arc<Signal>);

/// What a GPU's copies need.
#[derive(Default)]
struct Lane {
    stream: OnceLock<Stream>,
    /// The way to the thread that waits for its copies, in their order, and lowers their signals.
    unfinished: Mutex<Option<Sender<Unfinished>>>,
}

pub(crate) struct Copier {
    /// For HIP's devices, and then for the hidden ones.
    lanes: [Box<[Lane]>; 2],
    /// Starts the copies that had to wait for signals. A program's handler cannot hold it up.
    deferred: Watcher,
}

impl Copier {
    pub(super) fn new(gpus: usize) -> Self {
        Self {
            lanes: [(); 2].map(|()| (0..gpus).map(|_| Lane::default()).collect()),
            deferred: Watcher::new("hsa-deferred"),
        }
    }

    pub(super) fn clear(&self) {
        self.deferred.clear();
    }

    fn lane(&self, device: &Device) -> Result<(&Lane, &Stream)> {
        let is_first =
            (hsa::open_runtimes().take(1)).any(|it| it.devices().any(|it| it == *device));
        let lane = self.lanes[usize::from(!is_first)].get(device.ordinal());
        let lane = lane.ok_or_else(|| {
            failure!(
                INVALID_AGENT,
                "ROCR_VISIBLE_DEVICES has changed since HIP read it; set it once"
            )
        })?;
        Ok((lane, lane.stream.get_or_init(|| hsa::own_stream(device))))
    }

    /// Copies, and waits for that.
    ///
    /// # Safety
    ///
    /// Host memory is valid for the copy, and is left alone until it has finished.
    pub(crate) unsafe fn copy(&self, copy: Transfer) -> Result {
        // SAFETY: the caller says so.
        let started = unsafe { self.start(copy) }?;
        started.map_or(Ok(()), |(_, end)| Ok(end.synchronize()?))
    }

    /// Copies once each of `after` is zero, and then subtracts one from `completion`.
    ///
    /// # Safety
    ///
    /// As for [`copy`](Self::copy).
    pub(crate) unsafe fn copy_later(
        &'static self,
        copy: Transfer,
        after: Vec<Arc<Signal>>,
        completion: Arc<Signal>,
    ) -> Result {
        // SAFETY: the caller says so.
        let run = move |completion: &Arc<Signal>| match unsafe { self.start(copy) }? {
            Some((lane, end)) => lane.complete_after(end, completion.clone()),
            None => {
                complete(completion, Ok(()));
                Ok(())
            }
        };
        if (after.iter()).all(|signal| Condition::IS_ZERO.check(signal).is_ok()) {
            return run(&completion);
        }
        copy.target.locate(copy.extent)?;
        copy.source.locate(copy.extent)?;
        let awaited = after.into_iter().map(|signal| (signal, Condition::IS_ZERO));
        self.deferred.add(Task::new(awaited.collect(), move |_| {
            if let Err(failure) = run(&completion) {
                complete(&completion, Err(failure));
            }
            false
        }))
    }

    /// Returns the lane and the event of its end, unless the copy has finished.
    ///
    /// # Safety
    ///
    /// As for [`copy`](Self::copy).
    unsafe fn start(&self, mut copy: Transfer) -> Result<Option<(&Lane, Event)>> {
        let (target, source) = (
            copy.target.locate(copy.extent)?,
            copy.source.locate(copy.extent)?,
        );
        let mut owners = [source, target].map(|end| end.filter(Found::is_on_device));
        // The GPU that the process works on makes the copy, and not one whose memory it has only attached.
        if owners[0].is_none_or(|it| owners[1].is_some() && it.is_import()) {
            owners.reverse();
        }
        for (end, found) in [(&mut copy.target, target), (&mut copy.source, source)] {
            let is_known =
                |it: &Found| owners[0].is_some_and(|own| std::ptr::eq(own.runtime, it.runtime));
            if let Some(found) = found.filter(|it| !it.is_on_device() && !is_known(it)) {
                end.address = found.on_host(end.address);
            }
        }
        let [Some(device), other] = owners.map(|owner| owner.map(|it| it.device())) else {
            for (to, from) in copy.rows() {
                let [to, from] =
                    [to, from].map(|it| std::ptr::with_exposed_provenance_mut::<u8>(it as usize));
                // SAFETY: both rows are host memory that is valid for the copy.
                unsafe { to.copy_from(from, copy.extent.width) };
            }
            return Ok(None);
        };
        if let (Some(other), Some(target), Some(source)) = (&other, target, source)
            && *other != device
            && device.link_to(other).is_none()
        {
            self.copy_through_host(copy, &target.device(), &source.device())?;
            return Ok(None);
        }
        let ((lane, stream), end) = (self.lane(&device)?, Event::new().untimed());
        hsa::show_host_stores(stream, other.iter().chain([&device]))?;
        let whole = Memcpy::new(copy.target.place(), copy.source.place(), copy.extent);
        // SAFETY: host memory is valid for the copy, and is left alone until it has finished.
        unsafe { stream.memcpy_raw(&whole, Completion::InStream) }?;
        stream.record(&end)?;
        Ok(Some((lane, end)))
    }

    fn copy_through_host(&self, copy: Transfer, writer: &Device, reader: &Device) -> Result {
        let (writer, reader) = (self.lane(writer)?.1, self.lane(reader)?.1);
        for stream in [writer, reader] {
            hsa::show_host_stores(stream, [stream.device()].into_iter())?;
        }
        let mut buffer = vec![0u8; copy.extent.width.min(THROUGH_HOST_LIMIT)];
        let between = buffer.as_mut_ptr().expose_provenance() as u64;
        for (to, from) in copy.rows() {
            for offset in (0..copy.extent.width).step_by(THROUGH_HOST_LIMIT) {
                let size = buffer.len().min(copy.extent.width - offset);
                let download = Memcpy::linear(between, from + offset as u64, size);
                let upload = Memcpy::linear(to + offset as u64, between, size);
                // SAFETY: the buffer holds that many bytes, and each step has finished before the next.
                unsafe {
                    reader.memcpy_raw(&download, Completion::Finished)?;
                    writer.memcpy_raw(&upload, Completion::Finished)?;
                }
            }
        }
        Ok(())
    }

    /// Writes `value` to each word of `size` bytes of device memory, and waits for that.
    pub(crate) fn fill(&self, device: &Device, address: u64, value: u32, size: usize) -> Result {
        let fill = Memset::new(address, value, Extent::linear(size));
        let (_, stream) = self.lane(device)?;
        hsa::show_host_stores(stream, [device].into_iter())?;
        // SAFETY: the fill has finished when this returns.
        Ok(unsafe { stream.memset_raw(&fill, Completion::Finished) }?)
    }
}

impl Lane {
    fn complete_after(&self, end: Event, completion: Arc<Signal>) -> Result {
        let mut unfinished = self.unfinished.lock();
        if unfinished.is_none() {
            let (sender, arrivals) = mpsc::channel::<Unfinished>();
            let serve = || {
                for (end, completion) in arrivals {
                    complete(&completion, end.synchronize().map_err(Failure::from));
                }
            };
            *unfinished = hsa::spawn_helper("hsa-copies", serve).ok().map(|_| sender);
        }
        let job = (end, completion);
        let refused = match &*unfinished {
            Some(thread) => thread.send(job).err().map(|error| error.0),
            None => Some(job),
        };
        drop(unfinished);
        // With no thread to be had, the caller waits.
        if let Some((end, completion)) = refused {
            end.synchronize()?;
            complete(&completion, Ok(()));
        }
        Ok(())
    }
}

/// In HSA, a negative value tells of a failure. Few programs look for one, so the user is told too.
fn complete(completion: &Signal, outcome: Result) {
    match outcome {
        Ok(()) => completion.change(|value| _ = value.fetch_sub(1, SeqCst)),
        Err(Failure { message, .. }) => {
            let why = message.unwrap_or_default();
            report(
                Report::Notice,
                format_args!("an asynchronous copy of HSA's failed: {why}"),
            );
            completion.change(|value| value.store(-1, SeqCst));
        }
    }
}
