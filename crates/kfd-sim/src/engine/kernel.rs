//! The registers with which waves start (LLVM's `AMDGPUUsage.rst`).

use std::ops::Range;
use std::sync::Arc;

use amdgpu_emu::{Bounds, GroupConfig, Sanitizer, Wave, WorkGroup};

use super::descriptor::Descriptor;
use super::firmware::Scratch;
use super::image::Image;
use super::packet::DispatchPacket;
use super::queue::Pass;
use super::queue_state::{QueueError, QueueFailure};
use crate::chip::Chip;
use crate::gpu::{LDS_APERTURE, SCRATCH_APERTURE};
use crate::memory::{AddressSpace, CachedView, Intent, halves};

pub(super) const MAX_USER_SGPRS: usize = 16;
/// Firmware that preloads arguments skips the code that stands in for it on older firmware.
const PRELOAD_PROLOGUE: u64 = 256;

/// Where an AQL dispatch came from.
pub(super) struct Origin {
    pub queue_address: u64,
    pub packet_address: u64,
    pub packet_index: u64,
    pub scratch: Scratch,
}

#[derive(Clone, Copy)]
pub(super) struct Grid {
    /// The size of a work-group, and of the last along each axis.
    pub group: [u32; 3],
    pub last: [u32; 3],
    pub groups: [u32; 3],
    /// The number that the first work-group is told.
    pub first: [u32; 3],
}

impl Grid {
    pub(super) fn of_groups(group: [u32; 3], groups: [u32; 3], last: [u32; 3]) -> Self {
        Self {
            group,
            last,
            groups,
            first: [0; 3],
        }
    }

    pub(super) fn of_items(group: [u32; 3], items: [u32; 3]) -> Self {
        let groups = std::array::from_fn(|axis| items[axis].div_ceil(group[axis]));
        let last = std::array::from_fn(|axis| items[axis].saturating_sub(1) % group[axis] + 1);
        Self::of_groups(group, groups, last)
    }

    /// What the work-group at this place is told.
    pub(super) fn number_of(&self, id: [u32; 3]) -> [u32; 3] {
        std::array::from_fn(|axis| self.first[axis] + id[axis])
    }

    fn size_of(&self, id: [u32; 3]) -> [u32; 3] {
        std::array::from_fn(|axis| match id[axis] + 1 == self.groups[axis] {
            true => self.last[axis],
            false => self.group[axis],
        })
    }
}

/// What the compute registers hold for a dispatch, whether AQL's firmware or PM4 has set them.
pub(super) struct Setup {
    pub descriptor: Descriptor,
    /// The descriptor's address, or the entry's if there is none.
    pub kernel_object: u64,
    pub entry: u64,
    pub grid: Grid,
    pub lds_bytes: u32,
    /// Zero if the dispatch uses no scratch.
    pub private_bytes: u32,
    pub scratch: Scratch,
    pub user_sgprs: Vec<u32>,
    pub arguments: Range<u64>,
    pub is_privileged: bool,
    pub has_trap_handler: bool,
}

/// All that is needed to start any work-group of one dispatch.
pub(super) struct Kernel {
    pub entry: u64,
    pub grid: Grid,
    /// How many work-groups the GPU can hold at once.
    pub capacity: u32,
    pub is_privileged: bool,
    pub has_trap_handler: bool,
    descriptor: Descriptor,
    kernel_object: u64,
    lds_bytes: u32,
    config: GroupConfig,
    user_sgprs: Vec<u32>,
    /// `None` if the dispatch uses no scratch.
    scratch: Option<Scratch>,
    pub lanes: u32,
    chip: &'static Chip,
}

fn bad_kernel(address: u64, error: QueueError, what: String) -> QueueFailure {
    QueueFailure::Error(error, format!("the kernel at {address:#x} {what}"))
}

fn user_sgprs(
    chip: &Chip,
    space: &AddressSpace,
    descriptor: &Descriptor,
    packet: &DispatchPacket,
    origin: &Origin,
) -> Result<Vec<u32>, QueueFailure> {
    let mut scratch_descriptor = origin.scratch.descriptor;
    if chip.major() == 10 {
        // The firmware fills in INDEX_STRIDE: 2 for 32 lanes, and 3 for 64.
        scratch_descriptor[3] |= (1 + descriptor.lanes(chip) / 32) << 21;
    }
    let offered: [&[u32]; 7] = [
        &scratch_descriptor,
        &halves(origin.packet_address),
        &halves(origin.queue_address),
        &halves(packet.kernarg),
        &halves(origin.packet_index),
        &halves(origin.scratch.address),
        &[packet.private_bytes.wrapping_add(3) & !3],
    ];
    let enabled = offered
        .iter()
        .enumerate()
        .filter(|(bit, _)| descriptor.properties() >> bit & 1 != 0);
    let mut sgprs: Vec<_> = enabled
        .flat_map(|(_, words)| words.iter().copied())
        .collect();
    let (first, count) = descriptor.preload();
    let mut view = <CachedView>::new(space);
    for word in first..first + count {
        sgprs.extend(view.words::<1>(
            packet.kernarg.wrapping_add(4 * u64::from(word)),
            Intent::Read,
        )?);
    }
    Ok(sgprs)
}

impl Setup {
    /// Does what the firmware does with a dispatch packet.
    pub(super) fn of_packet(
        pass: &Pass,
        space: &AddressSpace,
        descriptor: Descriptor,
        packet: DispatchPacket,
        origin: &Origin,
    ) -> Result<Self, QueueFailure> {
        let chip = pass.gpu.chip;
        let bad = |error, what| bad_kernel(packet.kernel_object, error, what);
        let entry = packet.kernel_object.wrapping_add(descriptor.entry_offset());
        if !entry.is_multiple_of(256) {
            return Err(bad(
                QueueError::Code,
                format!("starts at {entry:#x}, which is not aligned to 256 bytes"),
            ));
        }
        const SCRATCH_SGPRS: u32 = 1 | 1 << 5;
        if chip.has_architected_scratch() && descriptor.properties() & SCRATCH_SGPRS != 0
            || !chip.is_cdna_2_or_later() && descriptor.preload().1 > 0
        {
            return Err(bad(
                QueueError::Code,
                format!("asks for initial registers that a {chip:?} does not set"),
            ));
        }
        let user_sgprs = user_sgprs(chip, space, &descriptor, &packet, origin)?;
        let declared = (descriptor.rsrc2() >> 1 & 0x1f) as usize;
        if user_sgprs.len() > declared || declared > MAX_USER_SGPRS {
            return Err(bad(
                QueueError::Code,
                format!(
                    "enables {} user SGPRs and declares {declared}",
                    user_sgprs.len()
                ),
            ));
        }
        let preloads = descriptor.preload().1 > 0;
        Ok(Self {
            descriptor,
            kernel_object: packet.kernel_object,
            entry: entry.wrapping_add(if preloads { PRELOAD_PROLOGUE } else { 0 }),
            grid: Grid::of_items(packet.group, packet.grid),
            lds_bytes: packet.lds_bytes,
            private_bytes: packet.private_bytes,
            scratch: origin.scratch,
            user_sgprs,
            arguments: packet.kernarg
                ..(packet.kernarg).saturating_add(descriptor.kernarg_bytes().into()),
            // The workaround is the debugger's, which Linux 6.1 does not have.
            is_privileged: !pass.machine.config.linux_6_1,
            has_trap_handler: true,
        })
    }
}

impl Kernel {
    pub(super) fn new(pass: &Pass, setup: Setup, is_hostile: bool) -> Result<Self, QueueFailure> {
        let (chip, descriptor) = (pass.gpu.chip, setup.descriptor);
        let lanes = descriptor.lanes(chip);
        let mut config = GroupConfig::new(chip.arch);
        config.lanes = lanes;
        config.waves = setup.grid.group.iter().product::<u32>().div_ceil(lanes);
        config.lds_bytes = chip.arch.allocated_lds(setup.lds_bytes);
        config.vgprs = descriptor.vgprs(chip);
        if chip.major() < 10 {
            config.sgprs = config
                .sgprs
                .min((((descriptor.rsrc1() >> 6 & 0xf) + 1) * 8).next_multiple_of(16));
            config.accum_offset = descriptor.accum_offset(chip);
        }
        (config.shared_aperture, config.private_aperture) = (LDS_APERTURE, SCRATCH_APERTURE);
        config.doorbell_id = pass.queue.doorbell;
        config.waves_in_step = !is_hostile;
        config.global_sync =
            (pass.has_gws && chip.has_gws_unit()).then(|| pass.gpu.global_sync.clone());

        let units = descriptor.units(chip);
        let vgprs_per_simd = chip.vgpr_bytes_per_cu / chip.simds_per_cu / (4 * lanes);
        // From gfx10.3 on, a SIMD unit allocates its registers in 64 blocks.
        let block = if chip.gfx_target_version < 100_300 {
            1
        } else {
            vgprs_per_simd / 64
        };
        let waves_per_simd = vgprs_per_simd / config.vgprs.next_multiple_of(block);
        let room = units * chip.simds_per_cu * chip.waves_per_simd.min(waves_per_simd);
        if config.waves > room {
            return Err(bad_kernel(
                setup.kernel_object,
                QueueError::Registers,
                format!(
                    "needs {} waves of {} VGPRs in one compute unit",
                    config.waves, config.vgprs
                ),
            ));
        }
        let mut capacity = chip.compute_units / units
            * (room / config.waves).min(units * chip.lds_bytes / config.lds_bytes.max(1));
        let scratch = (setup.private_bytes > 0).then_some(setup.scratch);
        if let Some(scratch) = scratch {
            capacity = capacity.min(scratch.waves / config.waves * scratch.parts);
            if capacity == 0 {
                return Err(QueueFailure::Hang(format!(
                    "bad scratch set-up: WAVES is less than the {} waves of one work-group",
                    config.waves
                )));
            }
        }
        if let Some(written) = &pass.machine.written {
            let stack_bytes = u64::from(setup.private_bytes).next_multiple_of(4) * u64::from(lanes);
            let bounds = Bounds {
                lds_bytes: setup.lds_bytes.min(chip.lds_bytes),
                stack_slack: u64::from(setup.scratch.wave_bytes).saturating_sub(stack_bytes),
                stack_bytes: stack_bytes.min(setup.scratch.wave_bytes.into()),
                arguments: setup.arguments,
            };
            config.sanitizer = Some(Arc::new(Sanitizer::new(bounds, written.clone())));
        }
        Ok(Self {
            entry: setup.entry,
            grid: setup.grid,
            capacity,
            is_privileged: setup.is_privileged,
            has_trap_handler: setup.has_trap_handler,
            descriptor,
            kernel_object: setup.kernel_object,
            lds_bytes: setup.lds_bytes,
            config,
            user_sgprs: setup.user_sgprs,
            scratch,
            lanes,
            chip,
        })
    }

    pub(super) fn descriptor_address(&self) -> u64 {
        self.kernel_object
    }

    pub(super) fn name(&self, space: &AddressSpace) -> Option<String> {
        Image::holding(space, self.kernel_object)?.kernel_name(self.kernel_object)
    }

    /// Where its scratch is, and how many bytes each wave has.
    pub(super) fn scratch_layout(&self) -> Option<(u64, u32)> {
        self.scratch.map(|it| (it.address, it.wave_bytes))
    }

    pub(super) fn sanitizer(&self) -> Option<&Sanitizer> {
        self.config.sanitizer.as_deref()
    }

    pub(super) fn scratch_address(&self) -> Option<u64> {
        self.scratch.map(|scratch| scratch.address)
    }

    pub(super) fn lds_bytes(&self) -> u32 {
        self.lds_bytes
    }

    /// The work-group that has this place in the grid, with x running fastest.
    pub(super) fn group_numbered(&self, number: u32) -> [u32; 3] {
        let [width, height, _] = self.grid.groups;
        [
            number % width,
            number / width % height,
            number / width / height,
        ]
    }

    /// Which work-item of work-group `id` a lane of one of its waves is.
    pub(super) fn work_item(&self, id: [u32; 3], wave: u32, lane: u32) -> [u32; 3] {
        let ([width, height, _], flat) = (self.grid.size_of(id), wave * self.lanes + lane);
        [flat % width, flat / width % height, flat / width / height]
    }

    /// Starts work-group `id` in `slot`, reusing the allocations of `spare` if there is one.
    pub(super) fn start(
        &self,
        id: [u32; 3],
        slot: u32,
        spare: Option<WorkGroup>,
    ) -> Result<WorkGroup, QueueFailure> {
        let size = self.grid.size_of(id);
        let items: u32 = size.iter().product();
        let mut config = self.config.clone();
        config.waves = items.div_ceil(self.lanes);
        let rows = id[2].wrapping_mul(self.grid.groups[1]).wrapping_add(id[1]);
        config.number = rows.wrapping_mul(self.grid.groups[0]).wrapping_add(id[0]);
        config.xcc_id = id[0] % self.chip.xccs;
        let started = match spare {
            Some(mut spare) => spare.reset(&config).map(|()| spare),
            None => WorkGroup::new(&config),
        };
        let mut started = started
            .map_err(|error| QueueFailure::Error(QueueError::Registers, error.to_string()))?;

        let rsrc1 = self.descriptor.rsrc1();
        let mode = rsrc1 >> 12 & 0xff
            | (rsrc1 >> 21 & 1) << 8
            | (rsrc1 >> 23 & 1) << 9
            | (rsrc1 >> 26 & 1) << 23;
        let mut item = [0; 3];
        for (index, wave) in (0..).zip(started.waves_mut()) {
            let lanes = self.lanes.min(items - index * self.lanes);
            wave.set_pc(self.entry);
            wave.set_mode(mode);
            wave.enable_exceptions((self.descriptor.rsrc2() >> 24) as u8);
            wave.set_exec(u64::MAX >> (64 - lanes));
            wave.ttmps_mut().fill(0);
            let group_info = u32::from(index == 0) << 31 | config.waves;
            let scratch_offset = self.scratch_offset(slot, index);
            if let Some(scratch) = self.scratch {
                wave.set_stack_end(
                    scratch.address + scratch_offset + u64::from(scratch.wave_bytes),
                );
            }
            self.set_scalars(
                wave,
                self.grid.number_of(id),
                index,
                group_info,
                scratch_offset,
            );
            item = self.set_item_ids(wave, lanes as usize, item, size);
        }
        Ok(started)
    }

    /// Where the scratch of wave `index` of the work-group in `slot` starts.
    fn scratch_offset(&self, slot: u32, index: u32) -> u64 {
        self.scratch.map_or(0, |scratch| {
            let wave = slot / scratch.parts * self.config.waves + index;
            u64::from(slot % scratch.parts) * scratch.part_bytes
                + u64::from(wave) * u64::from(scratch.wave_bytes)
        })
    }

    fn set_scalars(
        &self,
        wave: &mut Wave,
        id: [u32; 3],
        index: u32,
        group_info: u32,
        scratch_offset: u64,
    ) {
        const SCRATCH: u32 = 0;
        const GROUP_ID: [u32; 3] = [7, 8, 9];
        let mut enabled = self.descriptor.rsrc2();
        let is_on = |enabled: u32, bit: u32| enabled >> bit & 1 != 0;
        if self.chip.has_architected_scratch() {
            if let Some(scratch) = self.scratch.filter(|_| is_on(enabled, SCRATCH)) {
                wave.set_scratch_base(scratch.address + scratch_offset);
            }
            enabled &= !(1 << SCRATCH);
        }
        if self.chip.major() >= 12 {
            let [x, y, z] =
                [0, 1, 2].map(|axis| id[axis] * u32::from(is_on(enabled, GROUP_ID[axis])));
            wave.ttmps_mut()[7..10].copy_from_slice(&[y & 0xffff | z << 16, index << 25, x]);
            enabled &= !(7 << GROUP_ID[0]);
        }
        let system = (GROUP_ID.into_iter().zip(id))
            .chain([(10, group_info), (SCRATCH, scratch_offset as u32)])
            .filter(|&(bit, _)| is_on(enabled, bit));
        let sgprs = wave.sgprs_mut();
        sgprs[..self.user_sgprs.len()].copy_from_slice(&self.user_sgprs);
        for (sgpr, (_, value)) in sgprs[(enabled >> 1 & 0x1f) as usize..]
            .iter_mut()
            .zip(system)
        {
            *sgpr = value;
        }
    }

    /// Numbers a wave's lanes from work-item `first` on, and returns the next work-item.
    fn set_item_ids(
        &self,
        wave: &mut Wave,
        lanes: usize,
        first: [u32; 3],
        size: [u32; 3],
    ) -> [u32; 3] {
        let axes = (self.descriptor.rsrc2() >> 11 & 3).min(2) + 1;
        let is_packed = self.chip.is_cdna_2_or_later() || self.chip.major() > 10;
        let (mut item, mut lane) = (first, 0);
        while lane < lanes {
            // The lanes up to the end of a row differ only in x.
            let ([x, y, z], count) = (item, (lanes - lane).min((size[0] - item[0]) as usize));
            let packed = (x | y << 10 | z << 20) & ((1 << (10 * axes)) - 1);
            let starts = if is_packed {
                &[packed][..]
            } else {
                &item[..axes as usize]
            };
            for (axis, &start) in starts.iter().enumerate() {
                let row = wave.vgpr_mut(axis).map(|row| &mut row[lane..][..count]);
                for (id, step) in row.unwrap_or_default().iter_mut().zip(0..) {
                    *id = if axis == 0 { start + step } else { start };
                }
            }
            item = successor([x + count as u32 - 1, y, z], size).unwrap_or_default();
            lane += count;
        }
        item
    }
}

/// The next point of a box, with x running fastest.
pub(super) fn successor(mut point: [u32; 3], size: [u32; 3]) -> Option<[u32; 3]> {
    for axis in 0..3 {
        point[axis] += 1;
        if point[axis] < size[axis] {
            return Some(point);
        }
        point[axis] = 0;
    }
    None
}
