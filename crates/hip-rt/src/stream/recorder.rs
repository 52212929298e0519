//! A stream that keeps its dispatches as packets and arguments, and submits nothing.
//!
//! Launches, copies and fills take their usual paths on it, so a graph's packets cannot differ
//! from a stream's.

use std::ops::Range;

use aql_queue::pm4::{self, Commands, Target};
use aql_queue::{Dispatch, KERNARG_ALIGNMENT, Packets, Queue};
use kfd_ioctl::GpuAddress;

use super::Stream;
use super::capture_state::{CaptureState, Sink};
use crate::base::{Error, Result, error};
use crate::device::Device;
use crate::kernel::{QueueArguments, copy_argument};
use crate::services::Services;

const LINE: usize = KERNARG_ALIGNMENT as usize;

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Line([u8; LINE]);

/// One dispatch of a recording.
#[derive(Clone)]
struct Kept {
    dispatch: Dispatch,
    kernel: pm4::Kernel,
    scratch_per_wave: u64,
    /// Its place among the packets.
    packet: usize,
    /// Where its arguments lie.
    bytes: Range<usize>,
    queue_arguments: QueueArguments,
    /// Where among those a copy of its packet lies, for a kernel that reads that and has none in the ring.
    packet_copy: Option<u32>,
}

impl Kept {
    /// What it needs that another in its place must need too.
    fn demands(&self, is_pm4: bool) -> impl PartialEq + use<> {
        let Dispatch { grid, group, .. } = self.dispatch;
        let scratch = (self.scratch_per_wave > 0).then_some((self.scratch_per_wave, grid, group));
        let refusal = is_pm4.then(|| self.kernel.refusal(self.dispatch.private_size));
        (scratch, refusal)
    }
}

#[derive(Default)]
pub(crate) struct Recording {
    /// Their argument addresses are `base` plus offsets in `arguments`.
    pub(crate) packets: Packets,
    base: GpuAddress,
    kept: Vec<Kept>,
    arguments: Vec<Line>,
    needs_queue: bool,
    /// Whether a kernel takes its queue's address in registers.
    reads_queue: bool,
    has_packet_copies: bool,
    /// Whether it leaves room for those.
    is_for_pm4: bool,
}

impl Recording {
    /// How many dispatches it has.
    pub(crate) fn len(&self) -> usize {
        self.kept.len()
    }

    pub(crate) fn arguments(&self) -> &[u8] {
        let lines = self.arguments.as_slice();
        // SAFETY: lines are initialised bytes with no padding.
        unsafe { std::slice::from_raw_parts(lines.as_ptr().cast(), size_of_val(lines)) }
    }

    fn bytes_of(lines: &mut [Line]) -> &mut [u8] {
        // SAFETY: lines are initialised bytes with no padding.
        unsafe { std::slice::from_raw_parts_mut(lines.as_mut_ptr().cast(), size_of_val(lines)) }
    }

    pub(crate) fn clear(&mut self) {
        self.packets.clear();
        self.kept.clear();
        self.arguments.clear();
        (self.needs_queue, self.reads_queue, self.has_packet_copies) = (false, false, false);
    }

    /// Whether some kernel has an argument that only [`bind`](Self::bind) fills in.
    pub(crate) fn needs_queue(&self) -> bool {
        self.needs_queue
    }

    pub(crate) fn reads_queue(&self) -> bool {
        self.reads_queue
    }

    /// Whether a dispatch is PM4 on every queue, whatever scratch memory that has.
    pub(crate) fn is_always_pm4(&self, index: usize) -> bool {
        let kept = &self.kept[index];
        kept.scratch_per_wave == 0 && kept.kernel.refusal(0).is_none()
    }

    /// Makes `commands` do what its packets do.
    #[inline]
    pub(crate) fn update_commands(&self, commands: &mut Commands, target: Target) {
        let arguments = self.base.0..self.base.0 + self.arguments().len() as u64;
        let kernel_of = |index: usize| &self.kept[index].kernel;
        commands.update((&self.packets, arguments), kernel_of, target);
    }

    /// Makes the arguments suit `queue`.
    pub(crate) fn bind(&mut self, services: &Services, queue: &Queue) -> Result<()> {
        let (arguments, mut hostcall_buffer) = (Self::bytes_of(&mut self.arguments), None);
        for kept in self.kept.iter().filter(|_| self.needs_queue) {
            let own = &mut arguments[kept.bytes.clone()];
            let mut set = |offset: u32, address: u64| {
                own[offset as usize..][..8].copy_from_slice(&address.to_ne_bytes());
            };
            if let Some(offset) = kept.queue_arguments.descriptor {
                set(offset, queue.descriptor_address());
            }
            if let Some(offset) = kept.queue_arguments.hostcall_buffer {
                let address =
                    hostcall_buffer.map_or_else(|| services.hostcall_buffer(queue), Ok)?;
                set(offset, *hostcall_buffer.insert(address));
            }
        }
        Ok(())
    }

    /// Tells the packets that a copy of the arguments lies at `address`.
    pub(crate) fn move_arguments_to(&mut self, address: GpuAddress) {
        let old = std::mem::replace(&mut self.base, address);
        if old != address {
            self.packets.move_arguments(address.0.wrapping_sub(old.0));
            if self.has_packet_copies {
                (0..self.len()).for_each(|index| self.copy_packet(index));
            }
        }
    }

    fn copy_packet(&mut self, index: usize) {
        let kept = &self.kept[index];
        if let Some(offset) = kept.packet_copy {
            let line = &mut self.arguments[(kept.bytes.start + offset as usize) / LINE];
            (line.0).copy_from_slice(self.packets.bytes_of(kept.packet).as_flattened());
        }
    }

    fn note_needs_of(&mut self, kept: &Kept) {
        self.needs_queue |= kept.queue_arguments.are_any();
        self.reads_queue |= kept.kernel.reads_queue();
        self.has_packet_copies |= kept.packet_copy.is_some();
    }

    fn push(&mut self, mut kept: Kept) {
        kept.packet = self.packets.len();
        let kernarg = self.base + kept.bytes.start as u64;
        (self.packets).push(&kept.dispatch, kernarg, kept.scratch_per_wave);
        self.note_needs_of(&kept);
        self.kept.push(kept);
    }

    /// Adds the dispatches of `other`.
    pub(crate) fn append(&mut self, other: &Self) {
        let start = self.arguments().len();
        self.arguments.extend_from_slice(&other.arguments);
        for kept in &other.kept {
            let bytes = start + kept.bytes.start..start + kept.bytes.end;
            self.push(Kept {
                bytes,
                ..kept.clone()
            });
        }
    }

    /// Overwrites the start of one dispatch's arguments. Returns the whole lines that this touched.
    #[inline]
    pub(crate) fn set_parameters(&mut self, index: usize, parameters: &[u8]) -> Range<usize> {
        let bytes = self.kept[index].bytes.clone();
        let target = &mut Self::bytes_of(&mut self.arguments)[bytes.clone()][..parameters.len()];
        // SAFETY: both are slices of that length.
        unsafe { copy_argument(target.as_mut_ptr(), parameters.as_ptr(), parameters.len()) };
        bytes.start..bytes.start + parameters.len().next_multiple_of(LINE)
    }

    /// Puts the only dispatch of `other` in the place of one of its own, if that needs no more arguments and
    /// the same scratch memory. Returns where its arguments lie.
    pub(crate) fn replace<'a>(
        &mut self,
        index: usize,
        other: &Self,
        commands: Option<impl Iterator<Item = &'a mut Commands>>,
    ) -> Option<Range<usize>> {
        let (old, [new]) = (&mut self.kept[index], &other.kept[..]) else {
            return None;
        };
        let is_pm4 = commands.is_some();
        if new.bytes.len() > old.bytes.len() || new.demands(is_pm4) != old.demands(is_pm4) {
            return None;
        }
        for commands in commands.into_iter().flatten() {
            let [from, to] = [&*old, new].map(|it| (&it.dispatch, &it.kernel));
            commands.replace(old.packet, from, to);
        }
        self.packets.replace(old.packet, &new.dispatch);
        *old = Kept {
            packet: old.packet,
            bytes: old.bytes.clone(),
            ..*new
        };
        self.note_needs_of(new);
        let bytes = self.set_parameters(index, other.arguments());
        self.copy_packet(index);
        Some(bytes)
    }
}

pub(crate) struct Recorder(pub(crate) Stream);

impl Recorder {
    pub(crate) fn new(device: &Device) -> Self {
        let stream = device.private_stream();
        (stream.capture).with(|sink| *sink = Some(Sink::Recording(Box::default())));
        Self(stream)
    }

    /// Makes it keep what PM4 commands need besides.
    pub(crate) fn for_pm4(self) -> Self {
        self.with(|recording| recording.is_for_pm4 = true);
        self
    }

    pub(crate) fn with<T>(&self, work: impl FnOnce(&mut Recording) -> T) -> T {
        self.0.capture.with_recording(work)
    }
}

impl CaptureState {
    fn with_recording<T>(&self, work: impl FnOnce(&mut Recording) -> T) -> T {
        self.with(|sink| match sink {
            Some(Sink::Recording(recording)) => work(recording),
            _ => unreachable!("a recorder's stream records for as long as it exists"),
        })
    }

    /// Keeps one dispatch. `write` fills the kernel's arguments, but for the `queue_arguments`.
    pub(crate) fn keep_recorded(
        &self,
        (dispatch, scratch_per_wave): (&Dispatch, u64),
        (kernel, queue_arguments): (pm4::Kernel, QueueArguments),
        write: impl FnOnce(*mut u8) -> Result<()>,
    ) -> Result<()> {
        self.with_recording(|recording| {
            let packet_copy = kernel.packet_offset().filter(|_| recording.is_for_pm4);
            let size = packet_copy.map_or(kernel.kernarg_size as usize, |offset| offset + LINE);
            let arguments = &mut recording.arguments;
            let start = arguments.len();
            // A kernel with no arguments still gets an address within the memory.
            let end = start + size.div_ceil(LINE).max(1);
            arguments.resize(end, Line([0; LINE]));
            write(arguments[start..].as_mut_ptr().cast())
                .inspect_err(|_| arguments.truncate(start))?;
            recording.push(Kept {
                dispatch: *dispatch,
                kernel,
                packet_copy: packet_copy.map(|offset| offset as u32),
                scratch_per_wave,
                packet: 0,
                bytes: start * LINE..end * LINE,
                queue_arguments,
            });
            Ok(())
        })
    }
}

pub(crate) fn cannot_record() -> Error {
    error!(
        NotSupported,
        "this work is more than kernels, and so cannot be part of a batch"
    )
}
