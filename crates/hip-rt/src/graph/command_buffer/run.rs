//! Packets that go to the ring together, with their arguments, and as PM4 with their commands.

use std::ops::Range;
use std::sync::{Arc, Weak};

use aql_queue::pm4::{Refusal, Target};
use aql_queue::{Marker, Queue};
use kfd_ioctl::GpuAddress;

use super::InFlight;
use super::encodings::Encodings;
use super::resident::Resident;
use crate::base::Result;
use crate::device::Device;
use crate::queue::Lease;
use crate::stream::{Recording, Stream};

pub(super) struct Run {
    pub(super) recording: Recording,
    device: Device,
    /// The GPU's copy of the arguments.
    arguments: Resident,
    /// The bytes in which that differs.
    changed: Vec<Range<usize>>,
    /// The queue that the arguments suit, if some depend on one.
    bound_to: Weak<Queue>,
    /// The indirect buffers that go to the ring in the packets' place.
    pm4: Option<Encodings>,
    /// Whether the GPU's copies are up to date for every queue.
    is_ready: bool,
}

impl Run {
    /// With the address of a `trace`, it goes as PM4.
    pub(super) fn new(device: &Device, trace: Option<GpuAddress>) -> Self {
        Self {
            recording: Recording::default(),
            device: device.clone(),
            arguments: Resident::default(),
            changed: Vec::new(),
            bound_to: Weak::new(),
            pm4: trace.map(Encodings::new),
            is_ready: false,
        }
    }

    /// Gives one dispatch other parameters.
    #[inline]
    pub(super) fn set_parameters(&mut self, dispatch: usize, parameters: &[u8]) {
        let bytes = self.recording.set_parameters(dispatch, parameters);
        self.note_change(bytes);
    }

    /// Puts the only dispatch of `other` in the place of one of its own, if that fits.
    pub(super) fn replace(&mut self, dispatch: usize, other: &Recording) -> bool {
        if other.needs_queue() {
            self.bound_to = Weak::new();
        }
        let commands = self.pm4.as_mut().map(Encodings::commands);
        let bytes = self.recording.replace(dispatch, other, commands);
        bytes.map(|bytes| self.note_change(bytes)).is_some()
    }

    #[inline]
    fn note_change(&mut self, bytes: Range<usize>) {
        self.is_ready = false;
        let count = self.changed.len();
        match self.changed.last_mut() {
            Some(last) if last.end == bytes.start => last.end = bytes.end,
            _ if count < self.recording.len() => self.changed.push(bytes),
            _ => self.note_change_of_all(),
        }
    }

    fn note_change_of_all(&mut self) {
        self.changed.clear();
        self.changed.push(0..self.recording.arguments().len());
    }

    /// Brings the GPU's copies up to date for `queue`. Without one, what depends on it is left for later.
    #[inline]
    pub(super) fn prepare(
        &mut self,
        queue: Option<&Arc<Queue>>,
        in_flight: &InFlight,
    ) -> Result<()> {
        match self.is_ready {
            true => Ok(()),
            false => self.update(queue, in_flight),
        }
    }

    #[inline(never)]
    fn update(&mut self, queue: Option<&Arc<Queue>>, in_flight: &InFlight) -> Result<()> {
        if self.recording.needs_queue() {
            let Some(queue) = queue else { return Ok(()) };
            if self.bound_to.as_ptr() != Arc::as_ptr(queue) {
                self.recording.bind(&self.device.state.services, queue)?;
                self.bound_to = Arc::downgrade(queue);
                self.note_change_of_all();
            }
        }
        let size = self.recording.arguments().len();
        if self.arguments.address().is_none() && size > 0 || !self.changed.is_empty() {
            self.upload_arguments(in_flight)?;
        }
        self.prepare_commands(queue, in_flight)?;
        self.is_ready = !self.recording.needs_queue() && !self.commands_need_queue();
        Ok(())
    }

    fn commands_need_queue(&self) -> bool {
        let recording = &self.recording;
        self.pm4.is_some() && (recording.reads_queue() || recording.packets.scratch_per_wave() > 0)
    }

    fn upload_arguments(&mut self, in_flight: &InFlight) -> Result<()> {
        let (recording, place) = (&mut self.recording, (&self.device, in_flight));
        let size = recording.arguments().len();
        (self.arguments).upload(place, size, &self.changed, |address| {
            recording.move_arguments_to(address);
            recording.arguments()
        })?;
        self.changed.clear();
        Ok(())
    }

    fn prepare_commands(&mut self, queue: Option<&Arc<Queue>>, in_flight: &InFlight) -> Result<()> {
        let can_encode = queue.is_some() || !self.commands_need_queue();
        let Some(encodings) = self.pm4.as_mut().filter(|_| can_encode) else {
            return Ok(());
        };
        let (recording, packets) = (&self.recording, &self.recording.packets);
        let target = match queue {
            Some(queue) => Target {
                queue: u64::from(recording.reads_queue()) * queue.descriptor_address(),
                scratch: queue.installed_scratch(packets),
            },
            None => Target::default(),
        };
        encodings.prepare((&self.device, in_flight), recording, target)
    }

    /// The descriptors of the kernels that stay AQL in a run of PM4, each with the reason.
    pub(super) fn refusals(&self) -> impl Iterator<Item = (u64, Refusal)> {
        let current = self.pm4.iter().filter_map(Encodings::current);
        current.flat_map(|(commands, _)| commands.refusals())
    }

    /// Frees the GPU's copies, behind the latest replay and no other work.
    pub(super) fn release(&mut self, in_flight: &InFlight) {
        self.arguments.release(&self.device, in_flight);
        if let Some(encodings) = &mut self.pm4 {
            encodings.release(&self.device, in_flight);
        }
    }

    /// Submits the packets to the `queue` of `stream`. If it `tells_end`, the last one carries a marker with no
    /// fence where it can.
    ///
    /// # Safety
    ///
    /// It was prepared for that queue, the kernels are safe to run, and it is released only behind them.
    #[inline]
    pub(super) unsafe fn submit(
        &self,
        stream: &Stream,
        queue: &Lease<'_>,
        tells_end: bool,
    ) -> Result<Option<Marker>> {
        let (packets, order) = (&self.recording.packets, &stream.order);
        let record = |sequence| order.end_dispatch_on(queue.hardware_queue, sequence);
        let version = order.pool.code_version();
        let pm4 = self.pm4.as_ref().and_then(Encodings::current);
        // SAFETY: the kernels are safe to run, and their arguments and commands outlive them.
        Ok(unsafe {
            match pm4.and_then(|(commands, copy)| Some((packets, commands, copy?))) {
                Some(buffers) => queue.submit_commands(buffers, version, tells_end, record),
                None => queue.submit_packets(packets, version, tells_end, record),
            }
        }?)
    }
}
