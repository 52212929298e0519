//! The dispatches that the processor has passed, until something has waited for them.
//!
//! A dispatch counts as ended only at a partial flush or a RELEASE_MEM after it. Those that were
//! issued before then overlap it, in whichever order they happen to run.

use std::collections::VecDeque;
use std::sync::Arc;

use super::command::{Release, Source};
use super::memory;
use crate::config::Sanitize;
use crate::engine::dispatch::Dispatch;
use crate::engine::launch::{Launch, MAX_OVERLAPPING_DISPATCHES, Name};
use crate::engine::queue::Pass;
use crate::engine::queue_state::QueueFailure;
use crate::findings::{Finding, FindingKind};
use crate::memory::{Footprint, Ranges};

/// With more dispatches or releases than this that nothing has waited for, the processor waits by itself.
const DEPTH: usize = 4096;
/// How many of the dispatches that it overlaps each one is compared with.
const MOST_COMPARED: usize = 64;

struct Flight {
    launch: Launch,
    number: u64,
    /// How many dispatches had ended when it was issued.
    after: u64,
}

/// A dispatch that has ended, while others that overlap it have not.
struct Ended {
    name: Name,
    number: u64,
    dispatch: Arc<Dispatch>,
    footprint: Footprint,
}

#[derive(Default)]
pub(super) struct Pipe {
    issued: u64,
    ended: u64,
    flights: VecDeque<Flight>,
    /// How many of the flights the shaders have been given.
    started: usize,
    /// Each with the number of dispatches before it.
    releases: VecDeque<(u64, Release)>,
    overlapped: VecDeque<Ended>,
    /// Stores to host memory that L2 caches, since the last interrupt.
    for_host: Ranges,
    /// Whether L2 has not been invalidated since the vendor packet came up, or dispatches were waited for.
    pub(super) lacks_system_acquire: bool,
}

impl Pipe {
    pub(super) fn issued(&self) -> u64 {
        self.issued
    }

    pub(super) fn has_unordered_dispatches(&self) -> bool {
        self.ended < self.issued
    }

    pub(super) fn is_empty(&self) -> bool {
        !self.has_unordered_dispatches() && self.releases.is_empty()
    }

    /// `launch` is `None` when no kernel runs.
    pub(super) fn add_dispatch(&mut self, pass: &Pass, launch: Option<Launch>) {
        if let Some(launch) = launch {
            let layout = |launch: &Launch| launch.dispatch.kernel.scratch_layout();
            let mut others = self.flights.iter().map(|flight| &flight.launch);
            if let Some(own) = layout(&launch)
                && let Some(other) = others.find(|it| {
                    layout(it).is_some_and(|(address, bytes)| address == own.0 && bytes != own.1)
                })
            {
                pass.report(&format!(
                    "{} gives waves another size of the same scratch than {}, with no wait between them",
                    launch.name, other.name
                ));
            }
            self.flights.push_back(Flight {
                launch,
                number: self.issued,
                after: self.ended,
            });
        }
        self.issued += 1;
    }

    pub(super) fn add_release(&mut self, release: Release) {
        self.releases.push_back((self.issued, release));
    }

    /// Returns whether there is room for another dispatch or release.
    pub(super) fn make_room(&mut self, pass: &Pass) -> Result<bool, QueueFailure> {
        if self.flights.len() >= DEPTH && self.have_finished(self.ended + 1) {
            self.end(pass, self.ended + 1)?;
        }
        Ok(self.flights.len().max(self.releases.len()) < DEPTH)
    }

    /// Lets dispatches begin and releases happen, while the processor waits. `is_drained` says whether the
    /// dispatches of earlier AQL packets have ended. Returns whether anything moved.
    pub(super) fn advance(&mut self, pass: &Pass, is_drained: bool) -> Result<bool, QueueFailure> {
        Ok(self.start(pass, is_drained, false) | self.release(pass, is_drained)?)
    }

    /// Returns whether all dispatches have ended.
    pub(super) fn flush(&mut self, pass: &Pass, is_drained: bool) -> Result<bool, QueueFailure> {
        self.start(pass, is_drained, true);
        if !(is_drained && self.have_finished(self.issued)) {
            return Ok(false);
        }
        self.release(pass, is_drained)?;
        self.lacks_system_acquire |= self.has_unordered_dispatches();
        self.end(pass, self.issued).map(|()| true)
    }

    /// `is_flushing` says that no further dispatch can come before these have ended.
    fn start(&mut self, pass: &Pass, is_drained: bool, is_flushing: bool) -> bool {
        let before = self.started;
        while let Some(next) = self.flights.get(self.started) {
            let running = || {
                let started = self.flights.range(..self.started).map(|it| &it.launch);
                started.filter(|launch| !launch.dispatch.is_finished())
            };
            // Hardware gives each wave a slot of scratch. The model's slots are each dispatch's own.
            let lacks_scratch =
                next.launch.uses_scratch && (!is_drained || running().any(|it| it.uses_scratch));
            if lacks_scratch || running().count() >= MAX_OVERLAPPING_DISPATCHES {
                break;
            }
            let is_alone = is_flushing && next.after + 1 == self.issued;
            if let Some(watch) = next.launch.dispatch.watch.as_ref().filter(|_| !is_alone) {
                watch.expect_overlap();
            }
            pass.machine.shaders.add(next.launch.dispatch.clone());
            self.started += 1;
        }
        self.started > before
    }

    /// Whether the first `count` dispatches have.
    fn have_finished(&self, count: u64) -> bool {
        (self.flights.iter().enumerate())
            .take_while(|(_, flight)| flight.number < count)
            .all(|(at, flight)| at < self.started && flight.launch.dispatch.is_finished())
    }

    /// Carries out the releases whose dispatches have finished, and returns whether there were any.
    pub(super) fn release(&mut self, pass: &Pass, is_drained: bool) -> Result<bool, QueueFailure> {
        let before = self.releases.len();
        while is_drained && (self.releases.front()).is_some_and(|it| self.have_finished(it.0)) {
            let (count, release) = self.releases.pop_front().expect("it has a front");
            self.lacks_system_acquire |= self.ended < count;
            self.lacks_system_acquire &= release.actions.invalidate_l2.is_none();
            self.end(pass, count)?;
            release.actions.apply(pass.gpu);
            pass.report_unflushed_stores();
            pass.gpu.update_shadow();
            if release.interrupt.is_some() {
                self.check_written_back(pass);
            }
            match release.data {
                Some(Source::Words(words)) => memory::write(pass, release.target, &words)?,
                Some(_) => memory::write(pass, release.target, &memory::clock(pass))?,
                None => {}
            }
            if let Some(context) = release.interrupt {
                pass.machine.interrupt(context);
            }
        }
        Ok(self.releases.len() < before)
    }

    fn check_written_back(&mut self, pass: &Pass) {
        let (stores, space) = (std::mem::take(&mut self.for_host), pass.gpu.space());
        if let Some(address) = stores.iter().find_map(|range| space.first_dirty(range)) {
            pass.report(&format!(
                "RELEASE_MEM wakes the host while a store to its memory at {address:#x} is still in L2; write it back with GL2_WB"
            ));
        }
    }

    /// Ends the first `count` dispatches, which have finished.
    fn end(&mut self, pass: &Pass, count: u64) -> Result<(), QueueFailure> {
        self.ended = self.ended.max(count);
        while let Some(flight) = self.flights.pop_front_if(|it| it.number < count) {
            self.started -= 1;
            let (name, dispatch) = (flight.launch.name, flight.launch.dispatch.clone());
            flight.launch.end(pass);
            let Some(footprint) = dispatch.watch.as_ref().map(|watch| watch.footprint()) else {
                continue;
            };
            let (written, space) = (footprint.written(), pass.gpu.space());
            space.note_logged_stores(&written);
            self.for_host.extend(written.iter().filter(|range| {
                (space.buffer_at(range.start)).is_some_and(|it| !it.is_vram() && it.is_cached())
            }));
            drop(space);
            let ended = Ended {
                name,
                number: flight.number,
                dispatch,
                footprint,
            };
            let earlier = self.overlapped.iter().rev();
            let race = earlier
                .take_while(|other| other.number >= flight.after)
                .find_map(|other| Some((other, other.footprint.first_conflict(&ended.footprint)?)));
            if let Some((other, address)) = race {
                report_race(pass, other, &ended, address)?;
            }
            if self.overlapped.len() == MOST_COMPARED {
                self.overlapped.pop_front();
            }
            self.overlapped.push_back(ended);
        }
        if self.flights.is_empty() {
            self.overlapped.clear();
        }
        Ok(())
    }
}

fn report_race(
    pass: &Pass,
    earlier: &Ended,
    later: &Ended,
    address: u64,
) -> Result<(), QueueFailure> {
    let kernels = [earlier, later].map(|it| it.dispatch.kernel.name(&pass.gpu.space()));
    let [first, second] =
        [(earlier, &kernels[0]), (later, &kernels[1])].map(|(it, kernel)| match kernel {
            Some(kernel) => format!("{} (kernel {kernel:?})", it.name),
            None => it.name.to_string(),
        });
    pass.report(&format!(
        "{first} and {second} both use {address:#x}, and one writes it, with no wait between them"
    ));
    let sanitizing = pass.machine.config.sanitizing();
    if sanitizing == Sanitize::Off {
        return Ok(());
    }
    let (kind, [_, kernel]) = (FindingKind::DispatchRace, kernels);
    let stops = (sanitizing == Sanitize::Stop).then_some(pass.gpu.index);
    let finding = Finding {
        kind,
        kernel: kernel.clone(),
        address: Some(address),
        sites: Vec::new(),
    };
    (pass.machine.findings).add((kind, kernel, [0; 2]), stops, || finding, |_| ());
    match stops {
        Some(_) => Err(QueueFailure::found_by_sanitizer()),
        None => Ok(()),
    }
}
