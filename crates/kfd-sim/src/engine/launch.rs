//! Starts and ends a dispatch, and checks that its packet and arguments do not change while it runs.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use serde_json::Value;

use super::descriptor::Descriptor;
use super::dispatch::Dispatch;
use super::firmware::Firmware;
use super::kernel::{Kernel, Origin, Setup};
use super::packet::{BYTES, DispatchPacket, Packet};
use super::queue::Pass;
use super::queue_state::QueueFailure;
use super::schedule::Schedule;
use crate::memory::{AddressSpace, Hazards, Intent, Watch};
use crate::record;

pub(super) const MAX_OVERLAPPING_DISPATCHES: usize = 8;
const MAX_CHECKED_KERNARG_BYTES: u32 = 1 << 16;

/// What reports call a dispatch.
#[derive(Clone, Copy)]
pub(super) enum Name {
    Packet(u64),
    /// Numbered from 0 in its vendor packet, or in its PM4 queue.
    Pm4 {
        packet: Option<u64>,
        number: u64,
    },
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Packet(index) => write!(f, "packet {index}"),
            Self::Pm4 { packet, number } => {
                write!(f, "PM4 dispatch {number}")?;
                packet.map_or(Ok(()), |index| write!(f, " of packet {index}"))
            }
        }
    }
}

/// A kernel's arguments, as the host saw them at some moment.
#[derive(PartialEq, Eq)]
pub(super) struct Arguments {
    address: u64,
    pub bytes: Vec<u8>,
}

impl Arguments {
    fn read(space: &AddressSpace, address: u64, length: usize) -> Option<Self> {
        let bytes = space
            .window(address, length as u64, Intent::Read)
            .ok()?
            .to_vec();
        Some(Self { address, bytes })
    }

    fn of(space: &AddressSpace, descriptor: &Descriptor, packet: &DispatchPacket) -> Option<Self> {
        Self::read(
            space,
            packet.kernarg,
            descriptor.kernarg_bytes().min(MAX_CHECKED_KERNARG_BYTES) as usize,
        )
    }

    pub(super) fn checked_length(range: &Range<u64>) -> usize {
        (range.end - range.start).min(MAX_CHECKED_KERNARG_BYTES.into()) as usize
    }

    /// Reads those of a dispatch that starts now, and checks that they are aligned and flushed.
    pub(super) fn check(
        pass: &Pass,
        space: &AddressSpace,
        name: Name,
        range: &Range<u64>,
    ) -> Option<Self> {
        // HSA asks for 16, but tinygrad gives 8.
        let is_lenient = pass.gpu.chip.runs_tinygrad() && !pass.machine.config.strict_ring;
        let alignment = if is_lenient { 8 } else { 16 };
        if !range.start.is_multiple_of(alignment) {
            pass.report(&format!(
                "{name} has kernel arguments that are not aligned to {alignment} bytes"
            ));
        }
        let arguments = Self::read(space, range.start, Self::checked_length(range));
        if let Some(buffer) = space.buffer_at(range.start) {
            let length = arguments.as_ref().map_or(0, |it| it.bytes.len());
            pass.gpu.hdp.check_arguments(buffer, range.start, length);
        }
        arguments
    }

    /// The arguments of a packet that has only been fetched. Those in device memory are left
    /// alone, since a kernel that is still to run may write them.
    pub(super) fn early(pass: &Pass, packet: &Packet) -> Option<Self> {
        let body = packet.dispatch(pass.gpu.chip).ok()?;
        let space = pass.gpu.space();
        space
            .buffer_at(body.kernarg)
            .filter(|buffer| !buffer.is_vram())?;
        // The descriptor's upload may still be waiting for an HDP flush.
        space.buffer_at(body.kernel_object).filter(|buffer| {
            let offset = body.kernel_object - buffer.address;
            let descriptor = offset..buffer.size.min(offset + size_of::<Descriptor>() as u64);
            !buffer.is_new_to_gpus(body.kernel_object)
                && !pass.gpu.hdp.holds_stores(buffer, descriptor)
        })?;
        Self::of(
            &space,
            &Descriptor::read(&space, body.kernel_object).ok()?,
            &body,
        )
    }
}

/// Adds the descriptor and the arguments to a dispatch's record.
pub(super) fn record(pass: &Pass, packet: &DispatchPacket, entry: &mut Value) {
    let space = pass.gpu.space();
    if let Ok(descriptor) = Descriptor::read(&space, packet.kernel_object) {
        entry["descriptor"] = descriptor.record();
        entry["kernarg"] = Arguments::of(&space, &descriptor, packet)
            .map(|all| record::hex(&all.bytes))
            .into();
    }
}

pub(super) fn check_sizes(pass: &Pass, name: Name, descriptor: &Descriptor, setup: &Setup) {
    if setup.lds_bytes < descriptor.fixed_lds_bytes()
        || setup.private_bytes < descriptor.fixed_private_bytes()
    {
        pass.report(&format!(
            "{name} asks for less LDS or scratch than its kernel's descriptor"
        ));
    }
}

pub(super) fn check_code(pass: &Pass, space: &AddressSpace, name: Name, kernel: &Kernel) {
    if let Some(address) = pass.gpu.code.first_stale_word(space, kernel.entry) {
        pass.report(&format!(
            "{name} runs stale code: {address:#x} changed, and the instruction cache was not invalidated"
        ));
    }
}

pub(super) struct Launch {
    pub dispatch: Arc<Dispatch>,
    pub uses_scratch: bool,
    pub name: Name,
    arguments: Option<Arguments>,
    /// The packet's slot, if the kernel reads it.
    slot: Option<u64>,
}

impl Launch {
    /// One that the shaders have yet to be given.
    pub(super) fn new(
        pass: &Pass,
        name: Name,
        kernel: Kernel,
        arguments: Option<Arguments>,
        checks: (Option<Hazards>, Option<Watch>),
        schedule: Schedule,
    ) -> Self {
        Self {
            uses_scratch: kernel.scratch_address().is_some(),
            dispatch: Arc::new(Dispatch::new(pass.queue.clone(), kernel, checks, schedule)),
            name,
            arguments,
            slot: None,
        }
    }

    /// Starts the dispatch of an AQL packet.
    pub(super) fn start(
        pass: &Pass,
        firmware: &Firmware,
        index: u64,
        packet: DispatchPacket,
        early: Option<Arguments>,
        hazards: Option<Hazards>,
        schedule: Schedule,
    ) -> Result<Self, QueueFailure> {
        let Pass { gpu, .. } = pass;
        let space = gpu.space();
        let descriptor = Descriptor::read(&space, packet.kernel_object)?;
        let origin = Origin {
            queue_address: firmware.address,
            packet_address: pass.ring.address + index.wrapping_mul(BYTES) % pass.ring.bytes,
            packet_index: index,
            scratch: firmware.scratch(gpu.chip),
        };
        let name = Name::Packet(index);
        let setup = Setup::of_packet(pass, &space, descriptor, packet, &origin)?;
        check_sizes(pass, name, &descriptor, &setup);
        let arguments = Arguments::check(pass, &space, name, &setup.arguments);
        let kernel = Kernel::new(pass, setup, schedule.is_hostile())?;
        check_code(pass, &space, name, &kernel);
        // The descriptor may not have been uploaded yet when the packet was fetched.
        let length = arguments.as_ref().map_or(0, |it| it.bytes.len());
        let arguments = early
            .filter(|early| early.bytes.len() == length)
            .or(arguments);

        let mut launch = Self::new(pass, name, kernel, arguments, (hazards, None), schedule);
        launch.slot = descriptor
            .reads_its_packet()
            .then_some(origin.packet_address);
        pass.machine.shaders.add(launch.dispatch.clone());
        Ok(launch)
    }

    /// Ends the dispatch of an AQL packet.
    pub(super) fn end_packet(self, pass: &Pass, packet: &Packet) {
        let space = pass.gpu.space();
        space.l1.note_unlogged_stores();
        if let Some(slot) = self.slot
            && space
                .window(slot, BYTES, Intent::Read)
                .is_ok_and(|slot| slot.words::<15>(4) != packet.0[1..])
        {
            self.report_reuse(pass, "the ring slot, which the kernel reads, was");
        }
        drop(space);
        self.end(pass);
    }

    fn report_reuse(&self, pass: &Pass, what: &str) {
        pass.report(&format!("{what} reused before {} finished", self.name));
    }

    pub(super) fn end(self, pass: &Pass) {
        pass.machine
            .shaders
            .retain(|dispatch| !std::ptr::eq(dispatch, &*self.dispatch));
        pass.report_unflushed_stores();
        let space = pass.gpu.space();
        if let Some(hazards) = &self.dispatch.hazards {
            hazards.end(&space);
        }
        let report = |what: &str| self.report_reuse(pass, what);
        if let Some(before) = &self.arguments
            && Arguments::read(&space, before.address, before.bytes.len()).as_ref() != Some(before)
        {
            report(&format!(
                "the kernel arguments at {:#x} were",
                before.address
            ));
        }
        if let Some(address) = pass
            .gpu
            .code
            .first_stale_word(&space, self.dispatch.kernel.entry)
        {
            report(&format!("the code at {address:#x} is stale, or was"));
        }
    }
}
