//! Graphs: work that is described once and replayed many times.
#![allow(dead_code, unused_variables, clippy::all)]

use aql_queue::{Dispatch, Queue};

use crate::error::error;
use crate::transfer::{Copy, Fill};
use crate::{Error, Event, Function, LaunchConfig, Result, Stream};

#[derive(Default)]
pub(crate) struct Diversion {}
#[derive(Default)]
pub(crate) struct CapturedPoint {}
#[derive(Default)]
pub(crate) struct DeviceGraphs {}

pub(crate) struct Recorded {
    pub(crate) dispatch: Dispatch,
    pub(crate) scratch_per_wave: u64,
}

impl Diversion {
    pub(crate) fn is_active(&self) -> bool {
        false
    }
}

impl DeviceGraphs {
    pub(crate) fn holds_null_stream(&self) -> bool {
        false
    }
}

impl Event {
    pub(crate) fn check_is_not_captured(&self) -> Result<()> {
        Ok(())
    }
}

impl Stream {
    /// Whether its work becomes nodes of a graph.
    pub fn is_capturing(&self) -> bool {
        false
    }
    /// As [`run_on_host`](Self::run_on_host), for work that a graph may repeat. It is not called after a failure.
    pub fn call_on_host(&self, work: impl Fn() + Send + Sync + 'static) -> Result<()> {
        self.run_on_host(move |reached| reached.map_or((), |()| work()))
    }
    pub(crate) fn is_recording(&self) -> bool {
        false
    }
    pub(crate) fn check_is_live(&self) -> Result<()> {
        Ok(())
    }
    pub(crate) fn cannot_record(&self) -> Error {
        error!(NotSupported, "there are no graphs")
    }
    pub(crate) fn keep_recorded(
        &self,
        size: u32,
        write: impl FnOnce(&Queue, *mut u8) -> Result<Recorded>,
    ) -> Result<()> {
        Err(self.cannot_record())
    }
    pub(crate) unsafe fn capture_launch(
        &self,
        function: &Function,
        config: LaunchConfig,
        arguments: Box<[u8]>,
    ) -> Result<()> {
        Err(self.cannot_record())
    }
    pub(crate) unsafe fn capture_copy(&self, copy: Copy) -> Result<()> {
        Err(self.cannot_record())
    }
    pub(crate) unsafe fn capture_fill(&self, fill: Fill) -> Result<()> {
        Err(self.cannot_record())
    }
    pub(crate) fn capture_allocation(&self, size: usize) -> Result<u64> {
        Err(self.cannot_record())
    }
    pub(crate) fn capture_free(&self, address: u64) -> Result<()> {
        Err(self.cannot_record())
    }
    pub(crate) fn capture_record(&self, event: &Event) -> Result<bool> {
        Ok(false)
    }
    pub(crate) fn capture_wait(&self, event: &Event) -> Result<bool> {
        Ok(false)
    }
    fn unused(&self, function: &Function) {
        let _ = (
            self.twin(),
            function.pack(&[]),
            function.check(&LaunchConfig::new(1, 1)),
            Copy::check,
            Copy::run,
            Fill::check,
            Fill::run,
        );
    }
}

#[derive(Default)]
pub(crate) struct Captures {}
