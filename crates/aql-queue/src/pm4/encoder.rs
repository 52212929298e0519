//! Writes one indirect buffer.

use kfd_ioctl::{GpuAddress, Pm4Format};

use super::kernel::{Input, Kernel};
use super::registers::{self, Registers, USER_DATA, USER_DATA_COUNT};
use super::words::{self, halves};
use super::{TRACED_KERNELS, Target};
use crate::{Dispatch, InstalledScratch, Scope};

/// More than the commands of any one dispatch and the end of its buffer, but for their traces.
const MOST_WORDS_A_DISPATCH: usize = 256;
/// To fill a trace, and to clear it again.
const MOST_WORDS_A_TRACE: usize = 2 * (4 + 2 * TRACED_KERNELS);
/// So many names leave most of a buffer for dispatches.
const MOST_NAMES: usize = 1 << 16;
/// The vendor packet has 20 bits for the length.
const MOST_WORDS: usize = (1 << 20) - 1;

const PRIV: u32 = 1 << 20;
/// RSRC2 counts LDS in this unit, even on chips that allocate it in a larger one.
const LDS_UNIT: u32 = 512;
const LDS_SHIFT: u32 = 15;
const LDS_FIELD: u32 = 0x1ff << LDS_SHIFT;
const INDEX_STRIDE_SHIFT: u32 = 21;

/// The words of all buffers of a run.
#[derive(Default)]
pub(super) struct Output {
    pub(super) words: Vec<u32>,
    /// The places of the words that hold the low half of an address among the arguments.
    pub(super) addresses: Vec<u32>,
    /// The kernels that the traces name after the last word.
    traced: Vec<u64>,
    /// Room for the next such list.
    names: Vec<u64>,
}

impl Output {
    /// Names the `kernels` that run until the next barrier, as far as the `traces` have room. Returns how
    /// many different ones there are.
    pub(super) fn trace(
        &mut self,
        traces: &[GpuAddress],
        kernels: impl Iterator<Item = u64>,
    ) -> usize {
        self.names.clear();
        self.names.extend(kernels);
        self.names.sort_unstable();
        self.names.dedup();
        self.names.truncate(MOST_NAMES);
        let (old, new) = (&self.traced, &self.names);
        let name = |list: &[u64], at: usize| list.get(at).copied().unwrap_or(0);
        let starts = (0..old.len().max(new.len())).step_by(TRACED_KERNELS);
        for (first, &trace) in starts.zip(traces) {
            let mut own = first..first + TRACED_KERNELS;
            if let Some(last) = own.rfind(|&at| name(old, at) != name(new, at)) {
                (self.words).extend(words::write_data(trace, 2 * (last + 1 - first)));
                (self.words).extend((first..=last).flat_map(|at| halves(name(new, at))));
            }
        }
        std::mem::swap(&mut self.traced, &mut self.names);
        self.traced.len()
    }
}

/// What the commands so far have left behind.
pub(super) struct Encoder {
    format: &'static Pm4Format,
    is_privileged: bool,
    target: Target,
    /// The place of the buffer's first word.
    pub(super) start: usize,
    registers: Registers,
    /// Whether a dispatch has come since the last wait.
    pub(super) is_running: bool,
    /// The scratch memory that its dispatches use, if any does.
    pub(super) scratch: Option<InstalledScratch>,
}

impl Encoder {
    /// Begins a buffer at the end of `out`.
    pub(super) fn new(
        out: &mut Output,
        (format, is_privileged): (&'static Pm4Format, bool),
        target: Target,
    ) -> Self {
        // Linux asks for no more than 256 bytes of any chip's buffers.
        let start = out.words.len().next_multiple_of(64);
        out.words.resize(start, 0);
        Self {
            format,
            is_privileged,
            target,
            start,
            registers: Registers::unknown(),
            is_running: false,
            scratch: None,
        }
    }

    pub(super) fn is_full(&self, out: &Output, traces: usize) -> bool {
        let next = MOST_WORDS_A_DISPATCH + traces * MOST_WORDS_A_TRACE;
        out.words.len() - self.start + next > MOST_WORDS
    }

    pub(super) fn barrier(&mut self, out: &mut Output, scope: Scope) {
        out.words.extend(words::WAIT);
        out.words.extend(words::acquire(self.format, scope));
        self.is_running = false;
    }

    /// Returns the place of its `DISPATCH_DIRECT`.
    pub(super) fn dispatch(
        &mut self,
        out: &mut Output,
        (dispatch, kernel): (&Dispatch, &Kernel),
        kernarg: u64,
    ) -> usize {
        let [x, y, z] = dispatch.group.map(u32::from);
        let [rsrc1, rsrc2, rsrc3] = kernel.resources;
        let rsrc1 = rsrc1 | if self.is_privileged { PRIV } else { 0 };
        let lds = dispatch.lds_size.div_ceil(LDS_UNIT) << LDS_SHIFT;
        let rsrc2 = rsrc2 & !LDS_FIELD | lds | self.format.trap_present;
        self.set(out, registers::START, &[0, 0, 0, x, y, z]);
        self.set(out, registers::PGM, &halves(kernel.entry >> 8));
        self.set(out, registers::PGM_RSRC1, &[rsrc1, rsrc2]);
        self.set(out, registers::PGM_RSRC3, &[rsrc3]);
        // No limit.
        self.set(out, registers::RESOURCE_LIMITS, &[0]);
        if let Some(scratch) = self.target.scratch.filter(|_| dispatch.private_size > 0) {
            self.scratch = Some(scratch);
            self.set_again(out, registers::TMPRING_SIZE, &[scratch.ring_size]);
            if self.format.has_scratch_base {
                let base = halves(scratch.address >> 8);
                self.set_again(out, registers::DISPATCH_SCRATCH_BASE, &base);
            }
        }
        self.set_inputs(out, (dispatch, kernel), kernarg);

        self.is_running = true;
        let place = out.words.len();
        let command = words::dispatch(dispatch.grid, dispatch.group, kernel.is_wave32());
        out.words.extend(command);
        place
    }

    fn set_inputs(
        &mut self,
        out: &mut Output,
        (dispatch, kernel): (&Dispatch, &Kernel),
        kernarg: u64,
    ) {
        let scratch = self.target.scratch.filter(|_| dispatch.private_size > 0);
        let (mut values, mut count) = ([0; USER_DATA_COUNT], 0);
        // The registers that change when the arguments move. Others must not share their values.
        let mut moving = [None; 2];
        for (input, words) in kernel.inputs() {
            let own = &mut values[count..][..words];
            match (input, scratch) {
                (Input::ScratchDescriptor, Some(scratch)) => {
                    own.copy_from_slice(&scratch.descriptor);
                    // The queue's descriptor leaves the lanes of a wave to the firmware.
                    own[3] |= (if kernel.is_wave32() { 2 } else { 3 }) << INDEX_STRIDE_SHIFT;
                }
                (Input::FlatScratch, Some(scratch)) => {
                    own.copy_from_slice(&halves(scratch.address));
                }
                (Input::ScratchDescriptor | Input::FlatScratch | Input::DispatchId, _) => {}
                (Input::Queue, _) => own.copy_from_slice(&halves(self.target.queue)),
                (Input::PrivateSize, _) => own[0] = dispatch.private_size.next_multiple_of(4),
                (Input::Packet, _) => {
                    let offset = kernel.packet_offset().unwrap_or(0);
                    own.copy_from_slice(&halves(kernarg + offset as u64));
                    moving[0] = Some(USER_DATA + count);
                }
                (Input::Arguments, _) => {
                    own.copy_from_slice(&halves(kernarg));
                    moving[1] = Some(USER_DATA + count);
                }
            }
            count += words;
        }
        let forget =
            |known: &mut Registers| moving.iter().flatten().for_each(|&it| known.forget(it));
        forget(&mut self.registers);
        let inputs = (USER_DATA, &values[..count]);
        self.registers.set(&mut out.words, inputs, |register, at| {
            if moving.contains(&Some(register)) {
                out.addresses.push(at as u32);
            }
        });
        forget(&mut self.registers);
    }

    #[inline]
    fn set(&mut self, out: &mut Output, first: usize, values: &[u32]) {
        (self.registers).set(&mut out.words, (first, values), |_, _| {});
    }

    fn set_again(&mut self, out: &mut Output, first: usize, values: &[u32]) {
        (first..first + values.len()).for_each(|it| self.registers.forget(it));
        self.set(out, first, values);
    }

    pub(super) fn finish(&self, out: &mut Output, traces: &[GpuAddress]) {
        if self.is_running {
            out.words.extend(words::WAIT);
        }
        out.trace(traces, std::iter::empty());
    }
}
