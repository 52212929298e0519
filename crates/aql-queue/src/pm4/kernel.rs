//! What the firmware would read from a kernel's descriptor.

use super::registers::USER_DATA_COUNT;

/// What a kernel asks for in its first scalar registers, by its bit in the code properties.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Input {
    ScratchDescriptor,
    Packet,
    Queue,
    Arguments,
    DispatchId,
    FlatScratch,
    PrivateSize,
}

/// In the order of their registers, each with how many it takes.
const INPUTS: [(Input, usize); 7] = [
    (Input::ScratchDescriptor, 4),
    (Input::Packet, 2),
    (Input::Queue, 2),
    (Input::Arguments, 2),
    (Input::DispatchId, 2),
    (Input::FlatScratch, 2),
    (Input::PrivateSize, 1),
];
const WAVE32: u16 = 1 << 10;
const DYNAMIC_STACK: u16 = 1 << 11;
const KNOWN_PROPERTIES: u16 = ((1 << INPUTS.len()) - 1) | WAVE32 | DYNAMIC_STACK;
const SCRATCH_EN: u32 = 1;

/// A loaded kernel.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Kernel {
    /// The address of its first instruction.
    pub entry: u64,
    /// The descriptor's `COMPUTE_PGM_RSRC1`, 2 and 3.
    pub resources: [u32; 3],
    /// The descriptor's code properties.
    pub properties: u16,
    /// Whether the descriptor asks for arguments in registers.
    pub preloads_arguments: bool,
    /// Bytes of arguments.
    pub kernarg_size: u32,
}

/// Why a dispatch stays an AQL packet.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// Firmware that preloads also enters the kernel elsewhere.
    #[error("it has its arguments preloaded, which only the firmware does")]
    Preload,
    /// No compiler makes such a descriptor, so the firmware must judge it.
    #[error("its descriptor asks for registers that only the firmware may know")]
    Descriptor,
    /// See [`Queue::installed_scratch`](crate::Queue::installed_scratch).
    #[error(
        "it needs scratch memory, and its queue does not keep enough for the graph, or not yet"
    )]
    Scratch,
}

impl Kernel {
    /// Where a copy of its dispatch packet must lie, from the start of its arguments, if it reads that.
    pub fn packet_offset(&self) -> Option<usize> {
        self.takes(Input::Packet)
            .then(|| (self.kernarg_size as usize).next_multiple_of(64))
    }

    /// Whether its commands hold the address of their queue.
    pub fn reads_queue(&self) -> bool {
        self.takes(Input::Queue)
    }

    /// Why a dispatch with so many bytes of scratch memory for each work-item can be PM4 on no queue.
    pub fn refusal(&self, private_size: u32) -> Option<Refusal> {
        let inputs: usize = self.inputs().map(|(_, words)| words).sum();
        // gfx1100's kernels count some more, which they do not read.
        let counted = (self.resources[1] >> 1 & 0x1f) as usize;
        let is_usual = self.properties & !KNOWN_PROPERTIES == 0
            && (inputs..=USER_DATA_COUNT).contains(&counted)
            && self.entry.is_multiple_of(256)
            && (private_size > 0 || self.resources[1] & SCRATCH_EN == 0);
        match self.preloads_arguments {
            true => Some(Refusal::Preload),
            false => (!is_usual).then_some(Refusal::Descriptor),
        }
    }

    fn takes(&self, input: Input) -> bool {
        self.properties >> input as u16 & 1 != 0
    }

    pub(super) fn inputs(&self) -> impl Iterator<Item = (Input, usize)> {
        INPUTS.into_iter().filter(|(input, _)| self.takes(*input))
    }

    pub(super) fn is_wave32(&self) -> bool {
        self.properties & WAVE32 != 0
    }
}
