//! Makes a dispatch of the registers, and holds them against the kernel's descriptor.
//!
//! Hardware reads no descriptor here. The model looks for one in the loaded code object, and does
//! without if the client has loaded only the code, as tinygrad does.

use std::ops::Range;

use serde_json::Value;

use super::registers::{self, *};
use crate::chip::Chip;
use crate::engine::descriptor::Descriptor;
use crate::engine::firmware::Scratch;
use crate::engine::image::Image;
use crate::engine::kernel::{Grid, Kernel, MAX_USER_SGPRS, Setup};
use crate::engine::launch::{self, Arguments, Launch, Name};
use crate::engine::packet::{check_group, pair};
use crate::engine::queue::Pass;
use crate::engine::queue_state::{QueueError, QueueFailure};
use crate::engine::schedule::Schedule;
use crate::memory::{AddressSpace, CachedView, Hazards, Intent, Watch};
use crate::record;

const COMPUTE_SHADER_EN: u32 = 1;
const PARTIAL_TG_EN: u32 = 1 << 1;
const FORCE_START_AT_000: u32 = 1 << 2;
const USE_THREAD_DIMENSIONS: u32 = 1 << 5;
const CS_W32_EN: u32 = 1 << 15;
/// ORDER_MODE, TUNNEL_ENABLE and DISABLE_DISP_PREMPT_EN, which only bear on scheduling.
const HINTS: u32 = 1 << 6 | 1 << 13 | 1 << 17;

const PRIORITY: u32 = 3 << 10;
const PRIV: u32 = 1 << 20;
const SCRATCH_EN: u32 = 1;
/// From gfx12 on, this is DYNAMIC_VGPR.
const TRAP_PRESENT: u32 = 1 << 6;
const LDS_SIZE: u32 = 0x1ff << 15;
const LDS_GRANULE: u32 = 512;

/// What a user SGPR holds if its register was never set, and the kernel is not known to use it.
const UNSET: u32 = 0xffde_adbf;
/// On gfx11, LLVM pads the user SGPRs so that there are 16 with the system's, of which there are at most four.
const LEAST_PADDED: usize = 12;

pub(super) struct Start {
    name: Name,
    setup: Setup,
    /// As the code object has it.
    descriptor: Option<Descriptor>,
}

/// Reads registers that a dispatch cannot do without.
struct Reader<'a> {
    chip: &'static Chip,
    registers: &'a Registers,
    name: Name,
}

impl Reader<'_> {
    fn get<const N: usize>(&self, first: u32) -> Result<[u32; N], QueueFailure> {
        let mut values = [0; N];
        for (value, offset) in values.iter_mut().zip(first..) {
            *value = self.registers.get(offset).ok_or_else(|| {
                let register = registers::name(self.chip, offset);
                QueueFailure::Hang(format!(
                    "{} needs {register}, which was never set",
                    self.name
                ))
            })?;
        }
        Ok(values)
    }

    /// An address in units of 256 bytes, of which the high register holds 8 bits.
    fn address(&self, first: u32) -> Result<u64, QueueFailure> {
        let [low, high] = self.get(first)?;
        Ok(pair(low, high & 0xff) << 8)
    }

    fn error(&self, error: QueueError, what: &str) -> QueueFailure {
        QueueFailure::Error(error, format!("{} {what}", self.name))
    }

    /// DIM_X is where the grid ends, and not its length, as RADV knows.
    fn grid(&self, initiator: u32) -> Result<Grid, QueueFailure> {
        let (ends, threads) = (self.get::<3>(DIM_X)?, self.get::<3>(NUM_THREAD_X)?);
        let first = match initiator & FORCE_START_AT_000 {
            0 => self.get(START_X)?,
            _ => [0; 3],
        };
        let full = if self.chip.major() < 12 {
            0xffff
        } else {
            0x1fff
        };
        let group = threads.map(|word| word & full);
        check_group(group)
            .map_err(|what| self.error(QueueError::GroupSize, &format!("has {what}")))?;
        let mut grid = match initiator & (USE_THREAD_DIMENSIONS | PARTIAL_TG_EN) {
            0 => Grid::of_groups(group, ends, group),
            PARTIAL_TG_EN => Grid::of_groups(group, ends, threads.map(|word| word >> 16)),
            _ => Grid::of_items(group, ends),
        };
        if (0..3).any(|axis| !(1..=group[axis]).contains(&grid.last[axis])) {
            let what = format!(
                "has partial work-groups of {:?}, in full ones of {group:?}",
                grid.last
            );
            return Err(self.error(QueueError::GroupSize, &what));
        }
        grid.groups = std::array::from_fn(|axis| grid.groups[axis].saturating_sub(first[axis]));
        grid.first = first;
        Ok(grid)
    }

    fn user_sgprs(
        &self,
        rsrc2: u32,
        descriptor: Option<&Descriptor>,
    ) -> Result<Vec<u32>, QueueFailure> {
        let count = (rsrc2 >> 1 & 0x1f) as usize;
        if count > MAX_USER_SGPRS {
            return Err(self.error(QueueError::Code, &format!("has {count} user SGPRs")));
        }
        let is_padded = self.chip.major() == 11 && count >= LEAST_PADDED;
        let needed = match descriptor {
            Some(descriptor) => descriptor.used_sgprs(rsrc2 & SCRATCH_EN != 0),
            None if is_padded => 0,
            None => u32::MAX,
        };
        let sgpr = |index: u32| match needed >> index & 1 {
            0 => Ok(self.registers.get(USER_DATA_0 + index).unwrap_or(UNSET)),
            _ => self.get(USER_DATA_0 + index).map(|[value]| value),
        };
        (0..count as u32).map(sgpr).collect()
    }

    /// Before gfx11, waves find their scratch by the buffer descriptor in their first user SGPRs.
    fn scratch(&self) -> Result<Scratch, QueueFailure> {
        let [tmpring] = self.get(TMPRING_SIZE)?;
        let address = match self.chip.has_architected_scratch() {
            true => self.address(SCRATCH_BASE_LO)?,
            false => self
                .get(USER_DATA_0)
                .map(|[low, high]| pair(low, high & 0xffff))?,
        };
        let scratch = Scratch::new(self.chip, tmpring, address);
        match scratch.range().is_empty() {
            true => Err(QueueFailure::Hang(format!(
                "{} enables scratch, and COMPUTE_TMPRING_SIZE gives it none",
                self.name
            ))),
            false => Ok(scratch),
        }
    }
}

impl Start {
    pub(super) fn read(
        pass: &Pass,
        registers: &Registers,
        name: Name,
    ) -> Result<Self, QueueFailure> {
        let chip = pass.gpu.chip;
        let reader = Reader {
            chip,
            registers,
            name,
        };
        let [initiator] = reader.get(DISPATCH_INITIATOR)?;
        let wave32 = if chip.major() < 10 { 0 } else { CS_W32_EN };
        let optional = PARTIAL_TG_EN | FORCE_START_AT_000 | USE_THREAD_DIMENSIONS | wave32 | HINTS;
        if initiator & !optional != COMPUTE_SHADER_EN {
            let what = format!("has the initiator {initiator:#x}, which is not a plain dispatch's");
            return Err(reader.error(QueueError::VendorPacket, &what));
        }
        let entry = reader.address(PGM_LO)?;
        let [rsrc1, rsrc2] = reader.get(PGM_RSRC1)?;
        let [rsrc3] = pgm_rsrc3(chip).map_or(Ok([0]), |offset| reader.get(offset))?;
        reader.get::<1>(RESOURCE_LIMITS)?;
        if chip.major() >= 12 && rsrc2 & TRAP_PRESENT != 0 {
            let what = "sets DYNAMIC_VGPR, which is where TRAP_PRESENT was before gfx12";
            return Err(reader.error(QueueError::Registers, what));
        }
        let lds_bytes = ((rsrc2 & LDS_SIZE) >> LDS_SIZE.trailing_zeros()) * LDS_GRANULE;
        if lds_bytes > chip.lds_bytes {
            let what = format!(
                "has {lds_bytes} bytes of LDS; a compute unit has {}",
                chip.lds_bytes
            );
            return Err(reader.error(QueueError::LdsSize, &what));
        }
        let grid = reader.grid(initiator)?;

        let found = (pass.gpu.executes || pass.machine.recorder.is_on())
            .then(|| pass.gpu.code.descriptor_for(&pass.gpu.space(), entry))
            .flatten();
        let descriptor = found.map(|(_, descriptor)| descriptor);
        // With no code uploaded, nothing says which of them the kernel reads.
        let unknown = Descriptor::of_registers([0; 3], false);
        let layout = descriptor
            .as_ref()
            .or((!pass.gpu.executes).then_some(&unknown));
        let user_sgprs = reader.user_sgprs(rsrc2, layout)?;
        let arguments = descriptor.and_then(|it| {
            let pointer = user_sgprs.get(it.kernarg_sgpr()?..)?.first_chunk::<2>()?;
            let address = pair(pointer[0], pointer[1]);
            Some(address..address.saturating_add(it.kernarg_bytes().into()))
        });

        let given = Descriptor::of_registers([rsrc1, rsrc2, rsrc3], initiator & CS_W32_EN != 0);
        let scratch = match rsrc2 & SCRATCH_EN {
            0 => Scratch::new(chip, 0, 0),
            _ => reader.scratch()?,
        };
        let setup = Setup {
            descriptor: given,
            kernel_object: found.map_or(entry, |(address, _)| address),
            entry,
            grid,
            lds_bytes,
            private_bytes: scratch.wave_bytes / given.lanes(chip),
            scratch,
            user_sgprs,
            arguments: arguments.unwrap_or_default(),
            is_privileged: rsrc1 & PRIV != 0,
            has_trap_handler: chip.major() >= 12 || rsrc2 & TRAP_PRESENT != 0,
        };
        Ok(Self {
            name,
            setup,
            descriptor,
        })
    }

    pub(super) fn record(&self, pass: &Pass, entry: &mut Value) {
        let (space, address) = (pass.gpu.space(), self.setup.kernel_object);
        let image = self
            .descriptor
            .and_then(|_| Image::holding(&space, address));
        entry["kernel"] = image.and_then(|image| image.kernel_name(address)).into();
        entry["descriptor"] = self.descriptor.map(|it| it.record()).into();
        let arguments = cached_bytes(&space, &self.setup.arguments);
        entry["kernarg"] = arguments.map(|bytes| record::hex(&bytes)).into();
    }

    /// The dispatch, which has still to be given to the shaders.
    pub(super) fn prepare(self, pass: &Pass, schedule: Schedule) -> Result<Launch, QueueFailure> {
        let space = pass.gpu.space();
        let scratch = self.setup.scratch.range();
        let is_mapped = |address| space.buffer_at(address).is_some();
        if !(scratch.is_empty() || is_mapped(scratch.start) && is_mapped(scratch.end - 1)) {
            return Err(QueueFailure::Hang(format!(
                "{} has a bad scratch set-up: the memory is not all mapped",
                self.name
            )));
        }
        self.check_registers(pass);
        let arguments = self.check_arguments(pass, &space);
        let checks = pass.checks_caches();
        let hazards = checks.then(|| Hazards::new(&space, true, true)).flatten();
        let watch = checks.then(|| Watch::new(&space, scratch));
        let kernel = Kernel::new(pass, self.setup, schedule.is_hostile())?;
        launch::check_code(pass, &space, self.name, &kernel);
        Ok(Launch::new(
            pass,
            self.name,
            kernel,
            arguments,
            (hazards, watch),
            schedule,
        ))
    }

    fn check_registers(&self, pass: &Pass) {
        let (chip, config, setup) = (pass.gpu.chip, &pass.machine.config, &self.setup);
        let report = |what: &str| pass.report(&format!("{} {what}", self.name));
        if chip.has_privileged_waves() && config.strict_ring && !setup.is_privileged {
            report("leaves PRIV out of COMPUTE_PGM_RSRC1, which this chip needs to save its waves");
        }
        let (given, Some(wanted)) = (&setup.descriptor, &self.descriptor) else {
            return;
        };
        if given.lanes(chip) != wanted.lanes(chip) {
            report(&format!(
                "has waves of {}, and its kernel was built for {}; CS_W32_EN chooses",
                given.lanes(chip),
                wanted.lanes(chip)
            ));
        }
        let rsrc3 = pgm_rsrc3(chip).map_or(u32::MAX, |_| 0);
        for (number, given, wanted, free) in [
            (1, given.rsrc1(), wanted.rsrc1(), PRIORITY | PRIV),
            (2, given.rsrc2(), wanted.rsrc2(), TRAP_PRESENT | LDS_SIZE),
            (3, given.rsrc3(), wanted.rsrc3(), rsrc3),
        ] {
            if (given ^ wanted) & !free != 0 {
                report(&format!(
                    "has {given:#x} in COMPUTE_PGM_RSRC{number}, and its kernel's descriptor {wanted:#x}"
                ));
            }
        }
        launch::check_sizes(pass, self.name, wanted, setup);
    }

    /// Returns the arguments, unless a kernel has written them and memory has yet to show it.
    fn check_arguments(&self, pass: &Pass, space: &AddressSpace) -> Option<Arguments> {
        let range = &self.setup.arguments;
        let cached = cached_bytes(space, range)?;
        let arguments = Arguments::check(pass, space, self.name, range)?;
        let is_dirty = space.first_dirty(range.clone()).is_some();
        let lacks = if !is_dirty && arguments.bytes != cached {
            Some("GL2_INV")
        } else {
            let stale =
                (pass.checks_caches()).then(|| space.l1.cache_arguments(range.start, cached));
            stale.flatten().map(|cache| cache.invalidation())
        };
        if let Some(action) = lacks {
            pass.report(&format!(
                "{} has arguments at {:#x} that changed after they were last read, with no {action} since",
                self.name, range.start
            ));
        }
        (!is_dirty).then_some(arguments)
    }
}

/// A kernel's arguments, as L2 has them.
fn cached_bytes(space: &AddressSpace, range: &Range<u64>) -> Option<Vec<u8>> {
    let mut bytes = vec![0; Arguments::checked_length(range)];
    let read = <CachedView>::new(space).read(range.start, &mut bytes, Intent::Read);
    (read.is_ok() && range.start != 0).then_some(bytes)
}
