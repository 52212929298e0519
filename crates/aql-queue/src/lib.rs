//! The protocol between a host and an AMD GPU's command processor.
//!
//! A [`Queue`] runs its AQL packets one after another, and counts them with a [`SequenceNumber`].
//! Dispatches normally carry no completion signal. To learn of their end the host submits a
//! [`Marker`]: a barrier packet with a signal and system-scope fences. Once that is reached, all
//! earlier packets have finished and their results are visible to the host. Ring slots and kernel
//! arguments are reused only behind a marker, because the read index says that a packet was
//! fetched, not that its kernel has ended.
//!
//! Under `--cfg loom` the `hardware` module is swapped for a model, and all else is checked as it
//! ships.
#![cfg_attr(loom, allow(dead_code))]

#[cfg(not(loom))]
mod copy_engine;
mod error;
mod fault;
mod fmt;
#[cfg_attr(loom, path = "loom_hardware.rs")]
mod hardware;
mod helper_thread;
mod host_stores;
mod interrupt_predictor;
mod kernarg;
mod lock;
#[cfg(all(loom, test))]
mod loom_tests;
mod packet;
#[cfg(not(loom))]
pub mod pm4;
mod queue;
mod ring;
mod scratch_demand;
mod sequence;
mod signal;
mod sleepers;
mod sync;
mod sync_predictor;
mod timeline;

#[cfg(not(loom))]
pub use copy_engine::{CopyEngines, Route};
pub use error::{Error, Result};
pub use fault::{Exception, Failure, Fault, PageFaultCause};
#[cfg(not(loom))]
pub use hardware::{
    Context, FaultHandler, Health, HostcallDoorbell, Trace, coarse_milliseconds,
    default_kept_scratch, scratch_waves_per_engine,
};
pub use helper_thread::{join_helper, spawn_helper};
pub use host_stores::expect_stores_through_bar;
pub use kernarg::KERNARG_ALIGNMENT;
pub use lock::{Guard as SpinGuard, SpinLock};
pub use packet::{Dispatch, Scope};
pub use queue::packets::Packets;
pub use queue::waiting::{Progress, WaitMode};
pub use queue::{MAX_KERNARG_SIZE, Needs, Queue, QueueOptions, Slot};
pub use scratch_demand::InstalledScratch;
pub use sequence::{AtomicSequenceNumber, SequenceNumber};
pub use signal::HostBarrier;
pub use timeline::{Marker, Outlook};
