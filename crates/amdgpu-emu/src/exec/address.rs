//! Where each lane of a vector memory instruction goes.

use super::{Break, Context};
use crate::instruction::{Addressing, Instruction, Operand, Space, slot};
use crate::op::Traits;
use crate::row::{LANES, Row, join, lanes_of};
use crate::wave::Wave;

/// What must be in range for an access through a descriptor.
#[derive(Clone, Copy, Debug)]
enum Bounds {
    /// The index if the instruction has one, else the offset. gfx9 has no other rule.
    ByInstruction,
    /// The index, and the offset within the record.
    Record,
    Index,
    /// Only an empty buffer is out of range.
    NotEmpty,
    Offset,
}

/// A buffer resource: four scalar registers.
#[derive(Clone, Copy, Debug)]
pub(super) struct Descriptor {
    pub(super) base: u64,
    pub(super) stride: u32,
    pub(super) records: u32,
    /// How many records are interleaved word by word, if any are.
    interleave: Option<u32>,
    /// The lane's number is added to the index.
    per_lane: bool,
    bounds: Bounds,
}

impl Descriptor {
    pub(super) fn read(wave: &Wave, operand: &Operand) -> Self {
        let [low, high, records, flags] = wave.descriptor(operand);
        let major = wave.arch.major();
        let swizzled = high.bit(31) || (major > 10 && high.bit(30));
        let bounds = match flags.bits(29, 28) {
            _ if major == 9 => Bounds::ByInstruction,
            1 => Bounds::Index,
            2 => Bounds::NotEmpty,
            3 if !swizzled || high.bits(29, 16) == 0 => Bounds::Offset,
            _ => Bounds::Record,
        };
        Self {
            base: join(low.0, high.bits(15, 0)),
            stride: high.bits(29, 16),
            records: records.0,
            bounds,
            interleave: swizzled.then(|| 8 << flags.bits(22, 21)),
            per_lane: flags.bit(23),
        }
    }

    /// A wave's scratch, as flat and scratch instructions see it.
    fn scratch(wave: &Wave) -> Self {
        let interleave = Some(wave.lanes() as u32);
        Self {
            base: wave.scratch_base(),
            bounds: Bounds::NotEmpty,
            stride: 0,
            records: 0,
            interleave,
            per_lane: true,
        }
    }
}

/// Lanes that go through a descriptor.
pub(super) struct Records {
    descriptor: Descriptor,
    /// `None` for a raw buffer, whose size is in bytes.
    indices: Option<Row>,
    pub(super) offsets: Row,
    pub(super) lanes: u64,
}

impl Records {
    pub(super) fn is_interleaved(&self) -> bool {
        self.descriptor.interleave.is_some()
    }

    /// If this is scratch, the first lane whose `bytes` do not all lie before the address `end`.
    #[inline(always)]
    pub(super) fn first_beyond(&self, end: u64, bytes: u32) -> Option<u8> {
        let Descriptor {
            base,
            interleave,
            per_lane,
            ..
        } = self.descriptor;
        let shift = interleave.filter(|_| per_lane)?.trailing_zeros();
        let room = u32::try_from(end.saturating_sub(base) >> shift).ok()?;
        let is_beyond = |lane: usize| self.offsets[lane].saturating_add(bytes) > room;
        let beyond = Row::from_fn(|lane| u32::from(is_beyond(lane)).wrapping_neg());
        Some(lanes_of(beyond.to_mask() & self.lanes).next()? as u8)
    }

    /// The address of the `bytes` that lie `skip` into each lane's datum, and the lanes for which
    /// they are in range.
    #[inline(always)]
    pub(super) fn locate(&self, skip: u32, bytes: u32) -> ([u64; LANES], u64) {
        let Descriptor {
            base,
            stride,
            records,
            interleave,
            per_lane,
            bounds,
        } = self.descriptor;
        let indices = self.indices.as_ref().unwrap_or(&Row::ZERO);
        let (group, shift) = interleave.map_or((0, 0), |count| (count - 1, count.trailing_zeros()));
        let mut addresses = [0; LANES];
        for (lane, address) in addresses.iter_mut().enumerate() {
            let index = indices[lane].wrapping_add(if per_lane { lane as u32 } else { 0 });
            let offset = self.offsets[lane].wrapping_add(skip);
            let within =
                (u64::from(offset & !3) << shift) + u64::from(4 * (index & group) + (offset & 3));
            *address = base.wrapping_add(u64::from(index & !group) * u64::from(stride) + within);
        }
        let in_range = |lane: usize| {
            let end = u64::from(self.offsets[lane].wrapping_add(skip)) + u64::from(bytes);
            match (bounds, &self.indices) {
                (Bounds::ByInstruction, Some(_)) | (Bounds::Index, _) => indices[lane] < records,
                (Bounds::ByInstruction | Bounds::Offset, _) => end <= records.into(),
                (Bounds::Record, _) => indices[lane] < records && end <= stride.into(),
                (Bounds::NotEmpty, _) => records != 0,
            }
        };
        // Scratch is not checked.
        let lanes = if per_lane {
            self.lanes
        } else {
            lanes_of(self.lanes)
                .filter(|&lane| in_range(lane))
                .map(|lane| 1 << lane)
                .sum()
        };
        (addresses, lanes)
    }
}

/// The lanes of one instruction, by the kind of memory that they reach. Flat ones may reach all three.
#[derive(Default)]
pub(super) struct Targets {
    pub(super) global: Option<([u64; LANES], u64)>,
    pub(super) records: Option<Records>,
    pub(super) lds: Option<(Row, u64)>,
}

impl Context<'_> {
    /// For every space but LDS and scalar memory.
    #[inline(always)]
    pub(super) fn targets(
        &self,
        inst: &Instruction,
        addressing: &Addressing,
        bytes: usize,
    ) -> Result<Targets, Break> {
        let (address, base) = (&inst.sources[slot::ADDRESS], &inst.sources[slot::BASE]);
        let (mut low, lanes) = (self.row(address, 0), self.wave.exec());
        if inst.traits.contains(Traits::LANE_ADDRESSED) {
            low = Row::from_fn(|lane| 4 * lane as u32);
        }
        let plus = |row: &Row, offset: u32| Row::from_fn(|lane| row[lane].wrapping_add(offset));
        let mut targets = Targets::default();
        match addressing.space {
            Space::Buffer { indexed, offset } => {
                // From gfx11 on, this bit asks for pieces of more than a word.
                if self.config.arch.major() > 10 && self.wave.descriptor::<2>(base)[1].bit(31) {
                    return Err(Break::Illegal(
                        "only buffers swizzled word by word are modelled",
                    ));
                }
                let mut descriptor = Descriptor::read(self.wave, base);
                descriptor.base += u64::from(self.source(inst, slot::OFFSET) as u32);
                let offsets = if offset {
                    self.row(address, indexed.into())
                } else {
                    Row::ZERO
                };
                let offsets = plus(&offsets, addressing.offset as u32);
                targets.records = Some(Records {
                    descriptor,
                    indices: indexed.then_some(low),
                    offsets,
                    lanes,
                });
            }
            Space::Scratch => {
                let offsets = plus(
                    &low,
                    (self.scalar(base) as u32).wrapping_add_signed(addressing.offset),
                );
                targets.records = Some(self.scratch(offsets, lanes));
            }
            _ => {
                let (high, start) = (
                    self.row(address, 1),
                    self.scalar(base)
                        .wrapping_add_signed(addressing.offset.into()),
                );
                let mut addresses = [0; LANES];
                for (lane, address) in addresses.iter_mut().enumerate() {
                    *address = start.wrapping_add(join(low[lane], high[lane]));
                }
                let mut global = lanes;
                if addressing.space == Space::Flat {
                    // The aperture is chosen before the instruction's offset is added.
                    let within = |aperture: u64| {
                        Row::from_fn(|lane| {
                            u32::from(high[lane] == (aperture >> 32) as u32).wrapping_neg()
                        })
                        .to_mask()
                            & lanes
                    };
                    let (shared, private) = (
                        within(self.config.shared_aperture),
                        within(self.config.private_aperture),
                    );
                    let offsets = plus(&low, addressing.offset as u32);
                    if let Some(lane) =
                        lanes_of(shared).find(|&lane| !self.lds.holds(offsets[lane], bytes))
                    {
                        return Err(Break::Violation(addresses[lane]));
                    }
                    targets.lds = (shared != 0).then_some((offsets, shared));
                    targets.records = (private != 0).then(|| self.scratch(offsets, private));
                    global &= !(shared | private);
                }
                targets.global = (global != 0).then_some((addresses, global));
            }
        }
        Ok(targets)
    }

    /// The address of each lane's datum in a buffer, and the lanes for which all of it is in range.
    pub(crate) fn locate_records(
        &self,
        inst: &Instruction,
        addressing: &Addressing,
        bytes: usize,
    ) -> Result<([u64; LANES], u64), Break> {
        match self.targets(inst, addressing, bytes)?.records {
            Some(records) if bytes <= 4 || !records.is_interleaved() => {
                Ok(records.locate(0, bytes as u32))
            }
            _ => Err(Break::Illegal(
                "formats of more than a word in swizzled buffers are not modelled",
            )),
        }
    }

    fn scratch(&self, offsets: Row, lanes: u64) -> Records {
        Records {
            descriptor: Descriptor::scratch(self.wave),
            indices: None,
            offsets,
            lanes,
        }
    }
}
