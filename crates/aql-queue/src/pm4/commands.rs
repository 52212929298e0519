//! The commands of a run of packets, kept up to date with it.

use std::collections::BTreeSet;
use std::ops::Range;

use kfd_ioctl::{Chip, GpuAddress, Pm4Format};

use super::encoder::{Encoder, Output};
use super::kernel::{Kernel, Refusal};
use super::{TRACED_KERNELS, words};
use crate::packet::Packet;
use crate::{Dispatch, InstalledScratch, Packets, Scope};

/// What commands hold besides what their packets say.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Target {
    /// The address of the queue's descriptor, if [a kernel reads that](Kernel::reads_queue).
    pub queue: u64,
    /// Without it, dispatches that need scratch memory stay packets.
    pub scratch: Option<InstalledScratch>,
}

/// Packets that go to the ring in one way.
pub(crate) struct Piece {
    pub(crate) packets: Range<usize>,
    /// The buffer that stands for them, or `None` if they go as they are.
    pub(crate) words: Option<Range<usize>>,
    /// What the buffer takes the queue's scratch memory to be, if it uses any.
    pub(crate) scratch: Option<InstalledScratch>,
}

/// The indirect buffers that do the work of some [`Packets`].
pub struct Commands {
    /// With whether waves must be privileged.
    format: (&'static Pm4Format, bool),
    /// Room for the names of a layer's kernels.
    traces: Vec<GpuAddress>,
    /// The most different kernels in any layer.
    most_names: usize,
    /// What they were made for, and where the arguments lay. `None` if they must be made anew.
    made_for: Option<(Target, Range<u64>)>,
    out: Output,
    pieces: Vec<Piece>,
    /// By packet, the place of its `DISPATCH_DIRECT`.
    places: Vec<Option<u32>>,
    /// Each with its kernel's descriptor.
    refusals: BTreeSet<(u64, Refusal)>,
    /// The words that [`take_changes`](Self::take_changes) has not yet told of.
    changed: Option<Range<usize>>,
}

impl Commands {
    /// None so far, or `None` if the chip takes none. They will name their kernels at the
    /// [address of a trace](crate::Trace::address).
    pub fn new(chip: &Chip, trace: GpuAddress) -> Option<Self> {
        Some(Self {
            format: (chip.family.pm4.as_ref()?, chip.has_privileged_waves),
            traces: vec![trace],
            most_names: 0,
            made_for: None,
            out: Output::default(),
            pieces: Vec::new(),
            places: Vec::new(),
            refusals: BTreeSet::new(),
            changed: None,
        })
    }

    /// All the buffers, of which the GPU needs a copy that is aligned to 256 bytes.
    pub fn words(&self) -> &[u32] {
        &self.out.words
    }

    pub(crate) fn pieces(&self) -> &[Piece] {
        &self.pieces
    }

    /// The descriptors of the kernels that stay AQL, each with the reason.
    pub fn refusals(&self) -> impl Iterator<Item = (u64, Refusal)> {
        self.refusals.iter().copied()
    }

    /// How many more traces they need, to name all the kernels that may run together.
    #[inline]
    pub fn missing_traces(&self) -> usize {
        (self.most_names.div_ceil(TRACED_KERNELS)).saturating_sub(self.traces.len())
    }

    /// Gives them one more trace, which they use from the next [`update`](Self::update) on.
    pub fn add_trace(&mut self, trace: GpuAddress) {
        self.traces.push(trace);
        self.made_for = None;
    }

    /// The words that have changed since the last call.
    #[inline]
    pub fn take_changes(&mut self) -> Option<Range<usize>> {
        self.changed.take()
    }

    /// Follows [`Packets::replace`] at `index`. Another grid is patched in place.
    pub fn replace(&mut self, index: usize, old: (&Dispatch, &Kernel), new: (&Dispatch, &Kernel)) {
        let (dispatch, kernel) = new;
        let (grid, in_order) = (dispatch.grid, dispatch.in_order);
        let but_for_grid = Dispatch {
            grid,
            in_order,
            ..*old.0
        };
        if (&but_for_grid, old.1) != new {
            self.made_for = None;
        } else if let Some(&Some(place)) = self.places.get(index).filter(|_| old.0.grid != grid) {
            let command = words::dispatch(grid, dispatch.group, kernel.is_wave32());
            let own = place as usize..place as usize + command.len();
            self.out.words[own.clone()].copy_from_slice(&command);
            let before = self.changed.take().unwrap_or(own.clone());
            self.changed = Some(before.start.min(own.start)..before.end.max(own.end));
        }
    }

    /// Makes them suit `target`, and `packets` whose arguments now lie within `arguments`. `kernel_of`
    /// gives the kernel of the first dispatch, the second and so on. If nothing has changed, this takes
    /// constant time.
    #[inline]
    pub fn update<'a>(
        &mut self,
        (packets, arguments): (&Packets, Range<u64>),
        kernel_of: impl Fn(usize) -> &'a Kernel,
        target: Target,
    ) {
        let high_halves = |it: &Range<u64>| [it.start >> 32, it.end >> 32];
        match self.made_for.as_ref().filter(|it| it.0 == target) {
            Some((_, old)) if *old == arguments => return,
            Some((_, old)) if [old, &arguments].map(high_halves) == [[old.start >> 32; 2]; 2] => {
                let distance = arguments.start.wrapping_sub(old.start) as u32;
                for &place in &self.out.addresses {
                    let word = &mut self.out.words[place as usize];
                    *word = word.wrapping_add(distance);
                }
            }
            _ => self.encode(packets.all(), &kernel_of, target),
        }
        self.made_for = Some((target, arguments));
        self.changed = Some(0..self.out.words.len());
    }

    fn encode<'a>(
        &mut self,
        packets: &[Packet],
        kernel_of: &dyn Fn(usize) -> &'a Kernel,
        target: Target,
    ) {
        self.out.words.clear();
        self.out.addresses.clear();
        self.pieces.clear();
        self.refusals.clear();
        self.most_names = 0;
        self.places.clear();
        self.places.resize(packets.len(), None);
        let refusal = |dispatch: &Dispatch, number| {
            let lacks_scratch = dispatch.private_size > 0 && target.scratch.is_none();
            (kernel_of(number).refusal(dispatch.private_size))
                .or(lacks_scratch.then_some(Refusal::Scratch))
        };
        let (mut open, mut dispatches) = (None, 0);
        for (index, packet) in packets.iter().enumerate() {
            let Some(dispatch) = packet.as_dispatch() else {
                let (encoder, _) = self.buffer_for(index, &mut open, target);
                encoder.barrier(&mut self.out, Scope::System);
                continue;
            };
            let number = dispatches;
            dispatches += 1;
            if let Some(why) = refusal(&dispatch, number) {
                self.refusals.insert((dispatch.kernel, why));
                self.close(open.take());
                self.keep_packet(index);
                continue;
            }

            let (encoder, is_new) = self.buffer_for(index, &mut open, target);
            if is_new || dispatch.in_order && encoder.is_running {
                encoder.barrier(&mut self.out, dispatch.acquire);
            }
            if !encoder.is_running {
                let later = packets[index + 1..].iter().map_while(Packet::as_dispatch);
                let beside = (later.zip(dispatches..))
                    .take_while(|(it, number)| !it.in_order && refusal(it, *number).is_none());
                let names = std::iter::once(dispatch.kernel).chain(beside.map(|(it, _)| it.kernel));
                self.most_names = self.most_names.max(self.out.trace(&self.traces, names));
            }
            let launch = (&dispatch, kernel_of(number));
            let place = encoder.dispatch(&mut self.out, launch, packet.kernarg());
            self.places[index] = Some(place as u32);
        }
        self.close(open);
    }

    /// The buffer that takes the packet at `index`, and whether that is its first.
    fn buffer_for<'a>(
        &mut self,
        index: usize,
        open: &'a mut Option<Encoder>,
        target: Target,
    ) -> (&'a mut Encoder, bool) {
        let full = open.take_if(|it| it.is_full(&self.out, self.traces.len()));
        self.close(full);
        let is_new = open.is_none();
        match self.pieces.last_mut().filter(|_| !is_new) {
            Some(piece) => piece.packets.end = index + 1,
            None => self.begin_piece(index),
        }
        let new = || Encoder::new(&mut self.out, self.format, target);
        (open.get_or_insert_with(new), is_new)
    }

    fn keep_packet(&mut self, index: usize) {
        match self.pieces.last_mut().filter(|it| it.words.is_none()) {
            Some(piece) => piece.packets.end = index + 1,
            None => self.begin_piece(index),
        }
    }

    fn begin_piece(&mut self, index: usize) {
        self.pieces.push(Piece {
            packets: index..index + 1,
            words: None,
            scratch: None,
        });
    }

    fn close(&mut self, open: Option<Encoder>) {
        if let Some((encoder, piece)) = open.zip(self.pieces.last_mut()) {
            encoder.finish(&mut self.out, &self.traces);
            piece.words = Some(encoder.start..self.out.words.len());
            piece.scratch = encoder.scratch;
        }
    }
}
