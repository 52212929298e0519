//! Steps that order streams, threads and the host against each other.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use hip_rt::StreamKind::{Blocking, NonBlocking};
use hip_rt::raw::Comparison;
use hip_rt::raw::prelude::*;
use hip_rt::{Event, Priority, Result, Stream, WaitPolicy};

use super::Worker;
use crate::folded;

fn poll(is_done: impl Fn() -> Result<bool>) -> Result<()> {
    while !is_done()? {
        std::thread::sleep(Duration::from_micros(500));
    }
    Ok(())
}

impl Worker {
    fn event(&mut self) -> Event {
        match self.random.u32(0..3) {
            0 => Event::new(),
            1 => Event::new().untimed(),
            _ => Event::new().sleeping(),
        }
    }

    /// The null stream, one that other threads use too, or a new one of any kind.
    fn any_stream(&mut self, device: usize) -> Result<Arc<Stream>> {
        let (world, kind) = (self.world.clone(), self.pick(&[Blocking, NonBlocking]));
        let site = &world.sites[device];
        let priority = self.pick(&[Priority::High, Priority::Normal, Priority::Low]);
        Ok(match self.random.u32(0..8) {
            0 => Arc::new(site.device.create_stream_on_units(kind, &[0xff])?),
            1..4 => Arc::new(site.device.create_stream_with_priority(kind, priority)),
            _ => self.pick(&site.streams),
        })
    }

    fn move_to(&mut self, stream: Arc<Stream>, event: &Event) -> Result<()> {
        self.stream.record(event)?;
        stream.wait_for(event)?;
        self.stream = stream;
        Ok(())
    }

    pub(super) fn change_stream(&mut self) -> Result<()> {
        let (stream, event) = (self.any_stream(self.device().ordinal())?, self.event());
        self.move_to(stream, &event)
    }

    pub(super) fn change_device(&mut self) -> Result<()> {
        let (stream, event) = (self.any_stream(1 - self.device().ordinal())?, self.event());
        self.move_to(stream, &event)?;
        let mut state = self.device().allocate(1)?;
        self.stream
            .copy(state.view_mut().unordered(), self.state())?;
        (self.state, self.module) = (state, self.site().module.clone());
        Ok(())
    }

    pub(super) fn relay(&mut self) -> Result<()> {
        let (world, value) = (self.world.clone(), self.random.u32(..));
        let mut relay = world.relays[self.random.usize(..2)].lock();
        self.stream.wait_for(&relay.event)?;
        self.run("fold", &[&relay.word.address(), &value])?;
        relay.expected = folded([relay.expected, value]);
        self.stream.record(&relay.event)
    }

    pub(super) fn use_common_event(&mut self) -> Result<()> {
        for _ in 0..4 {
            let event = &self.world.events[self.random.usize(..3)];
            match self.random.u32(0..6) {
                0 => event.synchronize()?,
                1 => event.is_reached().map(drop)?,
                2 | 3 => self.stream.record(event)?,
                _ => self.stream.wait_for(event)?,
            }
        }
        Ok(())
    }

    /// One that other processes could have too.
    pub(super) fn use_shared_event(&mut self) -> Result<()> {
        let event = Event::from_shared(self.device().create_shared_event()?);
        let stream = self.any_stream(self.device().ordinal())?;
        self.move_to(stream, &event)?;
        self.fold_with(&self.kernel("fold")?)
    }

    /// Only a word in memory orders the new stream after the old.
    pub(super) fn pass_value(&mut self) -> Result<()> {
        let word = self.device().allocate_pinned::<u32>(1)?;
        let (address, next) = (
            word.as_ptr().addr() as u64,
            self.any_stream(self.device().ordinal())?,
        );
        // SAFETY: the word's memory is kept until this work has finished.
        unsafe {
            self.stream.write_value(address, 5u32)?;
            next.wait_for_value(address, Comparison::Equal, 5u32, !0)?;
        }
        self.stream = next;
        self.fold_with(&self.kernel("fold")?)
    }

    /// A kernel, the host and another kernel take turns on one word.
    pub(super) fn run_on_host(&mut self) -> Result<()> {
        let mut word = self.device().allocate_pinned::<u32>(1)?;
        let address = word.as_mut_ptr().expose_provenance();
        let written = self.write_and_fold(address as u64, 1)?;
        self.stream.run_on_host(move |reached| {
            // The host's check of the next kernel's result fails if this was no true fault.
            if reached.is_err() {
                return;
            }
            // SAFETY: the word's memory is kept until the stream has passed this function.
            let word =
                unsafe { AtomicU32::from_ptr(std::ptr::with_exposed_provenance_mut(address)) };
            // Relaxed: the stream orders it.
            word.fetch_xor(!0, Relaxed);
        })?;
        self.fold_words(address as u64, &[!written[0]])
    }

    /// After each kind of wait, the host sees what the last kernel wrote.
    pub(super) fn synchronize(&mut self) -> Result<()> {
        let (device, event) = (self.device(), self.event());
        let word = device.allocate_pinned::<u32>(1)?;
        let written = self.write_and_fold(word.as_ptr().addr() as u64, 1)?;
        let policy = self.pick(&[WaitPolicy::Auto, WaitPolicy::Block]);
        let stream = &self.stream;
        stream.set_wait_policy(policy);
        match self.random.u32(0..7) {
            0 => stream.synchronize()?,
            1 => device.synchronize()?,
            2 => stream.record(&event).and_then(|()| event.synchronize())?,
            3 => (stream.record(&event)).and_then(|()| poll(|| event.is_reached()))?,
            // A wake-up that is lost leaves the thread to the watchdog.
            4 | 5 => pollster::block_on(stream.finished())?,
            _ if stream.is_idle()? => {}
            _ => stream.synchronize()?,
        }
        assert_eq!(word[..], written);
        Ok(())
    }
}
