//! Kernel descriptors, and the registers with which waves start (LLVM's `AMDGPUUsage.rst`).

use std::sync::Arc;

use amdgpu_emu::{Fault, GlobalWaveSync, GroupConfig, WorkGroup};
use serde_json::Value;

use super::firmware::Scratch;
use super::packet::{DispatchPacket, pair};
use super::port::{Halt, QueueError};
use crate::chip::Chip;
use crate::gpu::{LDS_APERTURE, SCRATCH_APERTURE};
use crate::memory::{AddressSpace, CachedView, Intent, halves};
use crate::record;

const LDS_GRANULE: u32 = 512;
const MAX_USER_SGPRS: usize = 16;
/// Firmware that preloads arguments skips the code that stands in for it on older firmware.
const PRELOAD_PROLOGUE: u64 = 256;

#[derive(Clone, Copy)]
pub(super) struct Descriptor([u32; 16]);

impl Descriptor {
    pub(super) fn read(space: &AddressSpace, address: u64) -> Result<Self, Fault> {
        <CachedView>::new(space)
            .words(address, Intent::Read)
            .map(Self)
    }

    pub(super) fn fixed_lds_bytes(&self) -> u32 {
        self.0[0]
    }

    pub(super) fn fixed_private_bytes(&self) -> u32 {
        self.0[1]
    }

    pub(super) fn kernarg_bytes(&self) -> u32 {
        self.0[2]
    }

    pub(super) fn reads_its_packet(&self) -> bool {
        self.properties() & 1 << 1 != 0
    }

    fn rsrc1(&self) -> u32 {
        self.0[12]
    }

    fn rsrc2(&self) -> u32 {
        self.0[13]
    }

    fn rsrc3(&self) -> u32 {
        self.0[11]
    }

    fn properties(&self) -> u32 {
        self.0[14] & 0xffff
    }

    /// The first word of the arguments to preload, and how many.
    fn preload(&self) -> (u32, u32) {
        (self.0[14] >> 23, self.0[14] >> 16 & 0x7f)
    }

    pub(super) fn record(&self) -> Value {
        const LAYOUT: &[(&str, usize, usize)] = &[
            ("group_segment_fixed_size", 0, 4),
            ("private_segment_fixed_size", 4, 4),
            ("kernarg_size", 8, 4),
            ("kernel_code_entry_byte_offset", 16, 8),
            ("compute_pgm_rsrc3", 44, 4),
            ("compute_pgm_rsrc1", 48, 4),
            ("compute_pgm_rsrc2", 52, 4),
            ("kernel_code_properties", 56, 2),
            ("kernarg_preload", 58, 2),
        ];
        record::fields(LAYOUT, self.0.map(u32::to_le_bytes).as_flattened())
    }
}

/// Where a dispatch came from.
pub(super) struct Origin {
    pub queue_address: u64,
    pub packet_address: u64,
    pub packet_index: u64,
    pub doorbell: u32,
    pub scratch: Scratch,
    pub global_sync: Option<Arc<GlobalWaveSync>>,
}

/// All that is needed to start any work-group of one dispatch.
pub(super) struct Kernel {
    pub entry: u64,
    /// In work-groups.
    pub groups: [u32; 3],
    /// How many work-groups the GPU can hold at once.
    pub capacity: u32,
    descriptor: Descriptor,
    packet: DispatchPacket,
    config: GroupConfig,
    user_sgprs: Vec<u32>,
    scratch_wave_bytes: u32,
    lanes: u32,
}

fn user_sgprs(
    space: &AddressSpace,
    descriptor: &Descriptor,
    packet: &DispatchPacket,
    origin: &Origin,
) -> Result<Vec<u32>, Halt> {
    let offered: [&[u32]; 7] = [
        &origin.scratch.descriptor,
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

impl Kernel {
    pub(super) fn new(
        chip: &Chip,
        space: &AddressSpace,
        descriptor: Descriptor,
        packet: DispatchPacket,
        origin: &Origin,
    ) -> Result<Self, Halt> {
        let bad = |error, what: String| {
            Halt::Error(
                error,
                format!("the kernel at {:#x} {what}", packet.kernel_object),
            )
        };
        let entry = packet
            .kernel_object
            .wrapping_add(pair(descriptor.0[4], descriptor.0[5]));
        if !entry.is_multiple_of(256) {
            return Err(bad(
                QueueError::Code,
                format!("starts at {entry:#x}, which is not aligned to 256 bytes"),
            ));
        }
        let user_sgprs = user_sgprs(space, &descriptor, &packet, origin)?;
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

        let mut config = GroupConfig::new(chip.arch);
        config.waves = packet.group.iter().product::<u32>().div_ceil(chip.lanes);
        config.lds_bytes = packet.lds_bytes.next_multiple_of(LDS_GRANULE);
        config.vgprs = ((descriptor.rsrc1() & 0x3f) + 1) * chip.vgpr_granule;
        config.sgprs = config
            .sgprs
            .min((((descriptor.rsrc1() >> 6 & 0xf) + 1) * 8).next_multiple_of(16));
        config.accum_offset = Some(((descriptor.rsrc3() & 0x3f) + 1) * 4);
        (config.shared_aperture, config.private_aperture) = (LDS_APERTURE, SCRATCH_APERTURE);
        config.doorbell_id = origin.doorbell;
        config.global_sync.clone_from(&origin.global_sync);

        let vgprs_per_simd = chip.vgpr_bytes_per_cu / chip.simds_per_cu / (4 * chip.lanes);
        let waves_per_cu =
            chip.simds_per_cu * chip.waves_per_simd.min(vgprs_per_simd / config.vgprs);
        if config.waves > waves_per_cu {
            return Err(bad(
                QueueError::Registers,
                format!(
                    "needs {} waves of {} VGPRs in one compute unit",
                    config.waves, config.vgprs
                ),
            ));
        }
        let mut capacity = chip.compute_units
            * (waves_per_cu / config.waves).min(chip.lds_bytes / config.lds_bytes.max(1));
        if packet.private_bytes > 0 {
            capacity = capacity.min(origin.scratch.waves / config.waves);
            if capacity == 0 {
                return Err(Halt::Hang(format!(
                    "bad scratch set-up: WAVES is less than the {} waves of one work-group",
                    config.waves
                )));
            }
        }
        Ok(Self {
            entry: entry.wrapping_add(if descriptor.preload().1 > 0 {
                PRELOAD_PROLOGUE
            } else {
                0
            }),
            groups: std::array::from_fn(|axis| packet.grid[axis].div_ceil(packet.group[axis])),
            capacity,
            descriptor,
            packet,
            config,
            user_sgprs,
            scratch_wave_bytes: if packet.private_bytes > 0 {
                origin.scratch.wave_bytes
            } else {
                0
            },
            lanes: chip.lanes,
        })
    }

    /// Starts work-group `id` in place `slot`, in the allocations of `spare` if there is one.
    pub(super) fn start(
        &self,
        id: [u32; 3],
        slot: u32,
        spare: Option<WorkGroup>,
    ) -> Result<WorkGroup, Halt> {
        let DispatchPacket { group, grid, .. } = self.packet;
        // The last group of an axis may be partial.
        let size: [u32; 3] =
            std::array::from_fn(|axis| group[axis].min(grid[axis] - id[axis] * group[axis]));
        let items: u32 = size.iter().product();
        let mut config = self.config.clone();
        config.waves = items.div_ceil(self.lanes);
        let started = match spare {
            Some(mut spare) => spare.reset(&config).map(|()| spare),
            None => WorkGroup::new(&config),
        };
        let mut started =
            started.map_err(|error| Halt::Error(QueueError::Registers, error.to_string()))?;

        let (rsrc1, rsrc2) = (self.descriptor.rsrc1(), self.descriptor.rsrc2());
        let mode = rsrc1 >> 12 & 0xff
            | (rsrc1 >> 21 & 1) << 8
            | (rsrc1 >> 23 & 1) << 9
            | (rsrc1 >> 26 & 1) << 23;
        let item_id_mask = (1u32 << (10 * ((rsrc2 >> 11 & 3).min(2) + 1))) - 1;
        let mut item = [0; 3];
        for (index, wave) in (0..).zip(started.waves_mut()) {
            let lanes = self.lanes.min(items - index * self.lanes);
            wave.set_pc(self.entry);
            wave.set_mode(mode);
            wave.set_exec(u64::MAX >> (64 - lanes));
            wave.ttmps_mut().fill(0);

            let scratch_offset =
                (slot * self.config.waves + index).wrapping_mul(self.scratch_wave_bytes);
            let group_info = u32::from(index == 0) << 31 | config.waves;
            let system = [
                (7, id[0]),
                (8, id[1]),
                (9, id[2]),
                (10, group_info),
                (0, scratch_offset),
            ];
            let system = system.into_iter().filter(|(bit, _)| rsrc2 >> bit & 1 != 0);
            let sgprs = wave.sgprs_mut();
            sgprs[..self.user_sgprs.len()].copy_from_slice(&self.user_sgprs);
            for (sgpr, (_, value)) in sgprs[(rsrc2 >> 1 & 0x1f) as usize..].iter_mut().zip(system) {
                *sgpr = value;
            }

            for lane in wave.vgpr_mut(0).into_iter().flatten().take(lanes as usize) {
                *lane = (item[0] | item[1] << 10 | item[2] << 20) & item_id_mask;
                item = successor(item, size).unwrap_or_default();
            }
        }
        Ok(started)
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
