//! The arguments that the runtime, and not the caller, gives a kernel.

use amdgpu_loader::{ArgumentKind, Hidden, Kernel};
use aql_queue::Queue;

use super::shortcut::Extras;
use crate::error::error;
use crate::{Device, LaunchConfig, Result};

/// Where code objects of version 5 and later keep the grid's shape, from its first field.
const GEOMETRY: [(Hidden, u32); 13] = [
    (Hidden::BlockCountX, 0),
    (Hidden::BlockCountY, 4),
    (Hidden::BlockCountZ, 8),
    (Hidden::GroupSizeX, 12),
    (Hidden::GroupSizeY, 14),
    (Hidden::GroupSizeZ, 16),
    (Hidden::RemainderX, 18),
    (Hidden::RemainderY, 20),
    (Hidden::RemainderZ, 22),
    (Hidden::GlobalOffsetX, 40),
    (Hidden::GlobalOffsetY, 48),
    (Hidden::GlobalOffsetZ, 56),
    (Hidden::GridDims, 64),
];

/// HIP's grids always have three, as their packets do.
const GRID_DIMENSIONS: u16 = 3;

#[derive(Clone, Copy)]
enum Value {
    Constant(u64),
    BlockCount(usize),
    GroupSize(usize),
    Remainder(usize),
    DynamicLds,
    Queue,
    HostcallBuffer,
    PrintfBuffer,
}

struct Field {
    offset: u32,
    size: u32,
    value: Value,
}

/// The hidden arguments that one kernel reads.
pub(super) struct HiddenArguments {
    /// Where the shape starts, if it has its usual layout and so takes a few plain stores.
    geometry: Option<u32>,
    others: Box<[Field]>,
    /// Where a cooperative launch puts the address of its grid's description. Others leave it 0.
    pub(super) grid_sync: Option<u32>,
}

impl HiddenArguments {
    pub(super) fn new(kernel: &Kernel, device: &Device) -> Result<Self> {
        let hidden =
            Vec::from_iter(
                kernel
                    .arguments
                    .iter()
                    .filter_map(|argument| match argument.kind {
                        ArgumentKind::Hidden(Hidden::None) => None,
                        ArgumentKind::Hidden(kind) => Some((kind, argument.offset)),
                        _ => None,
                    }),
            );
        let geometry = hidden.first().map(|&(_, start)| start).filter(|&start| {
            let usual = GEOMETRY.map(|(kind, offset)| (kind, start.saturating_add(offset)));
            hidden.starts_with(&usual)
        });
        let others = &hidden[geometry.map_or(0, |_| GEOMETRY.len())..];
        let field = |&(kind, offset): &(Hidden, u32)| {
            Ok(Field {
                offset,
                size: kind.size().unwrap_or(0),
                value: Value::of(kind, device)?,
            })
        };
        Ok(Self {
            geometry,
            grid_sync: (hidden.iter().find(|field| field.0 == Hidden::MultigridSync))
                .map(|field| field.1),
            others: others.iter().map(field).collect::<Result<_>>()?,
        })
    }

    /// Whether the arguments differ from queue to queue.
    pub(super) fn needs_queue(&self) -> bool {
        let is_of_queue =
            |field: &Field| matches!(field.value, Value::Queue | Value::HostcallBuffer);
        self.others.iter().any(is_of_queue)
    }

    pub(super) fn needs_hostcall_buffer(&self) -> bool {
        (self.others.iter()).any(|field| matches!(field.value, Value::HostcallBuffer))
    }

    pub(super) fn needs_printf_buffer(&self) -> bool {
        self.printf_buffer().is_some()
    }

    /// Where the address of the buffer for `printf` lies.
    pub(super) fn printf_buffer(&self) -> Option<u32> {
        let is_it = |field: &&Field| matches!(field.value, Value::PrintfBuffer);
        self.others.iter().find(is_it).map(|field| field.offset)
    }

    /// Where the first lies, if there are any.
    pub(super) fn start(&self) -> Option<u32> {
        let others = self.others.iter().map(|field| field.offset);
        others.chain(self.geometry).min()
    }

    /// The arguments besides the grid's shape, if the shortcut can write them all.
    pub(super) fn extras(&self) -> Option<Extras> {
        let (mut extras, mut constants) = (Extras::default(), Vec::new());
        for field in &self.others {
            let place = match (field.value, field.size) {
                (Value::Constant(value), 8) => {
                    constants.push((field.offset, value));
                    continue;
                }
                (Value::DynamicLds, 4) => &mut extras.dynamic_lds,
                (Value::Queue, 8) => &mut extras.queue,
                (Value::HostcallBuffer, 8) => &mut extras.hostcall_buffer,
                _ => return None,
            };
            if place.replace(field.offset).is_some() {
                return None;
            }
        }
        extras.constants = constants.into();
        Some(extras)
    }

    /// # Safety
    ///
    /// As for [`write`](Self::write).
    #[inline(always)]
    pub(super) unsafe fn write_geometry(&self, kernarg: *mut u8, config: &LaunchConfig) {
        if let Some(start) = self.geometry {
            let [x, y, z] = config.shape();
            let counts = [x.whole_blocks, y.whole_blocks, z.whole_blocks];
            let sizes = [x.block as u16, y.block as u16];
            let [last_size, rest_x, rest_y, rest_z] =
                [z.block, x.rest, y.rest, z.rest].map(u64::from);
            let rests = last_size | rest_x << 16 | rest_y << 32 | rest_z << 48;
            // SAFETY: these are the fields of `GEOMETRY`, which the loader found to be in range.
            unsafe {
                let start = kernarg.add(start as usize);
                start.cast::<[u32; 3]>().write_unaligned(counts);
                start.add(12).cast::<[u16; 2]>().write_unaligned(sizes);
                start.add(16).cast::<u64>().write_unaligned(rests);
                start.add(40).cast::<[u64; 3]>().write_unaligned([0; 3]);
                start.add(64).cast::<u16>().write_unaligned(GRID_DIMENSIONS);
            }
        }
    }

    /// # Safety
    ///
    /// `kernarg` is writable for the kernel's whole argument size.
    #[inline]
    pub(super) unsafe fn write<'a>(
        &self,
        kernarg: *mut u8,
        config: &LaunchConfig,
        device: &Device,
        queue: impl Into<Option<&'a Queue>>,
    ) -> Result<()> {
        let queue = queue.into();
        let queue =
            || queue.ok_or_else(|| error!(NotSupported, "the kernel's arguments need a queue"));
        let shape = config.shape();
        // SAFETY: the caller's terms are the same.
        unsafe { self.write_geometry(kernarg, config) };
        for field in &self.others {
            let value = match field.value {
                Value::Constant(value) => value,
                Value::BlockCount(side) => shape[side].whole_blocks.into(),
                Value::GroupSize(side) => shape[side].block.into(),
                Value::Remainder(side) => shape[side].rest.into(),
                Value::DynamicLds => config.dynamic_lds as u64,
                Value::Queue => queue()?.descriptor_address(),
                Value::HostcallBuffer => device.hostcall_buffer(queue()?)?,
                Value::PrintfBuffer => device.printf_buffer(queue()?),
            };
            // SAFETY: the loader found the field to be in range, and of this size.
            unsafe {
                let at = kernarg.add(field.offset as usize);
                match field.size {
                    8 => at.cast::<u64>().write_unaligned(value),
                    4 => at.cast::<u32>().write_unaligned(value as u32),
                    _ => at.cast::<u16>().write_unaligned(value as u16),
                }
            }
        }
        Ok(())
    }
}

impl Value {
    fn of(kind: Hidden, device: &Device) -> Result<Self> {
        let apertures = device.state.gpu.apertures();
        Ok(match kind {
            Hidden::BlockCountX => Self::BlockCount(0),
            Hidden::BlockCountY => Self::BlockCount(1),
            Hidden::BlockCountZ => Self::BlockCount(2),
            Hidden::GroupSizeX => Self::GroupSize(0),
            Hidden::GroupSizeY => Self::GroupSize(1),
            Hidden::GroupSizeZ => Self::GroupSize(2),
            Hidden::GridDims => Self::Constant(GRID_DIMENSIONS.into()),
            Hidden::DynamicLdsSize => Self::DynamicLds,
            Hidden::QueuePointer => Self::Queue,
            Hidden::HostcallBuffer => Self::HostcallBuffer,
            Hidden::PrintfBuffer => Self::PrintfBuffer,
            Hidden::Heap => Self::Constant(device.heap_records()?),
            Hidden::PrivateBase => Self::Constant(apertures.scratch_base >> 32),
            Hidden::SharedBase => Self::Constant(apertures.lds_base >> 32),
            Hidden::RemainderX => Self::Remainder(0),
            Hidden::RemainderY => Self::Remainder(1),
            Hidden::RemainderZ => Self::Remainder(2),
            Hidden::MultigridSync
            | Hidden::GlobalOffsetX
            | Hidden::GlobalOffsetY
            | Hidden::GlobalOffsetZ
            | Hidden::None => Self::Constant(0),
            // No such services are offered. Unoptimised kernels list these without using them, so
            // they cannot be refused; one that does use them faults at address 0.
            Hidden::DefaultQueue | Hidden::CompletionAction => Self::Constant(0),
            other => {
                return Err(crate::error::error!(
                    NotSupported,
                    "the kernel needs the hidden argument {other:?}, which barehip does not supply"
                ));
            }
        })
    }
}
