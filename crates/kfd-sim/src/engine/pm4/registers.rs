//! The compute registers, by their offsets in SET_SH_REG, and whose each one is.

use std::ops::RangeInclusive;

use serde_json::{Map, Value};

use crate::chip::Chip;
use crate::engine::firmware::Firmware;
use crate::engine::queue::Pass;

pub(super) const DISPATCH_INITIATOR: u32 = 0x200;
pub(super) const DIM_X: u32 = 0x201;
pub(super) const START_X: u32 = 0x204;
pub(super) const NUM_THREAD_X: u32 = 0x207;
pub(super) const PGM_LO: u32 = 0x20c;
pub(super) const SCRATCH_BASE_LO: u32 = 0x210;
pub(super) const PGM_RSRC1: u32 = 0x212;
pub(super) const RESOURCE_LIMITS: u32 = 0x215;
pub(super) const TMPRING_SIZE: u32 = 0x218;
pub(super) const USER_DATA_0: u32 = 0x240;
const COUNT: usize = 0x80;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    Commands,
    /// The commands in a PM4 queue. AQL's firmware takes it from `amd_queue_t`, and nothing says that it
    /// does so again for each packet.
    Scratch,
    /// The driver sets it in the queue's descriptor, as it does a CU mask, or the hardware keeps state in it.
    Queue,
}

const AXES: &[&str] = &["X", "Y", "Z"];
const HALVES: &[&str] = &["LO", "HI"];
const NUMBERS: &[&str] = &[
    "0", "1", "2", "3", "4", "5", "6", "7", "8", "9", "10", "11", "12", "13", "14", "15",
];

/// The first offset, the name after `COMPUTE_`, the endings of a run of registers, and their generations.
type Row = (
    u32,
    &'static str,
    &'static [&'static str],
    RangeInclusive<u32>,
    Owner,
);

#[rustfmt::skip]
const TABLE: &[Row] = &[
    (USER_DATA_0, "USER_DATA_", NUMBERS, 9..=12, Owner::Commands),
    (DISPATCH_INITIATOR, "DISPATCH_INITIATOR", &[""], 9..=12, Owner::Queue),
    (DIM_X, "DIM_", AXES, 9..=12, Owner::Commands),
    (START_X, "START_", AXES, 9..=12, Owner::Commands),
    (NUM_THREAD_X, "NUM_THREAD_", AXES, 9..=12, Owner::Commands),
    (0x20a, "", &["PIPELINESTAT_ENABLE", "PERFCOUNT_ENABLE"], 9..=12, Owner::Commands),
    (PGM_LO, "PGM_", HALVES, 9..=12, Owner::Commands),
    (0x20e, "DISPATCH_PKT_ADDR_", HALVES, 9..=12, Owner::Commands),
    (SCRATCH_BASE_LO, "DISPATCH_SCRATCH_BASE_", HALVES, 9..=12, Owner::Scratch),
    (PGM_RSRC1, "PGM_RSRC", &["1", "2"], 9..=12, Owner::Commands),
    (0x214, "VMID", &[""], 9..=12, Owner::Queue),
    (RESOURCE_LIMITS, "RESOURCE_LIMITS", &[""], 9..=12, Owner::Commands),
    (0x216, "STATIC_THREAD_MGMT_SE", &["0", "1"], 9..=12, Owner::Queue),
    (TMPRING_SIZE, "TMPRING_SIZE", &[""], 9..=12, Owner::Scratch),
    (0x219, "STATIC_THREAD_MGMT_SE", &["2", "3"], 9..=12, Owner::Queue),
    (0x21b, "RESTART_", AXES, 9..=12, Owner::Commands),
    (0x21e, "THREAD_TRACE_ENABLE", &[""], 9..=12, Owner::Commands),
    (0x21f, "", &["MISC_RESERVED", "DISPATCH_ID", "THREADGROUP_ID"], 9..=12, Owner::Queue),
    (0x222, "", &["RELAUNCH", "WAVE_RESTORE_ADDR_LO", "WAVE_RESTORE_ADDR_HI"], 9..=9, Owner::Queue),
    (0x222, "REQ_CTRL", &[""], 10..=12, Owner::Commands),
    (0x223, "STATIC_THREAD_MGMT_SE8", &[""], 12..=12, Owner::Queue),
    (0x224, "USER_ACCUM_", &["0", "1", "2", "3"], 10..=12, Owner::Commands),
    (0x228, "PGM_RSRC3", &[""], 10..=12, Owner::Commands),
    (0x229, "DDID_INDEX", &[""], 10..=12, Owner::Queue),
    (0x22a, "SHADER_CHKSUM", &[""], 10..=12, Owner::Commands),
    (0x22b, "STATIC_THREAD_MGMT_SE", &["4", "5", "6", "7"], 11..=12, Owner::Queue),
    (0x22d, "PGM_RSRC3", &[""], 9..=9, Owner::Commands),
    (0x22f, "DISPATCH_INTERLEAVE", &[""], 11..=12, Owner::Commands),
    (0x230, "", &["RELAUNCH", "WAVE_RESTORE_ADDR_LO", "WAVE_RESTORE_ADDR_HI", "RELAUNCH2"], 10..=12, Owner::Queue),
    (0x27d, "DISPATCH_TUNNEL", &[""], 10..=12, Owner::Commands),
];

fn row(chip: &Chip, offset: u32) -> Option<&'static Row> {
    TABLE.iter().find(|(first, _, endings, majors, _)| {
        (*first..first + endings.len() as u32).contains(&offset) && majors.contains(&chip.major())
    })
}

pub(super) fn name(chip: &Chip, offset: u32) -> String {
    row(chip, offset).map_or_else(
        || format!("register {offset:#x}"),
        |(first, stem, endings, ..)| {
            format!("COMPUTE_{stem}{}", endings[(offset - first) as usize])
        },
    )
}

/// `None` for the chips that have none.
pub(super) fn pgm_rsrc3(chip: &Chip) -> Option<u32> {
    match chip.major() {
        9 => chip.is_cdna_2_or_later().then_some(0x22d),
        _ => Some(0x228),
    }
}

pub(super) struct Registers([Option<u32>; COUNT]);

impl Default for Registers {
    fn default() -> Self {
        Self([None; COUNT])
    }
}

impl Registers {
    pub(super) fn get(&self, offset: u32) -> Option<u32> {
        self.0[(offset - DISPATCH_INITIATOR) as usize]
    }

    /// `firmware` is that of an AQL queue.
    pub(super) fn write(
        &mut self,
        pass: &Pass,
        firmware: Option<&Firmware>,
        offset: u32,
        value: u32,
    ) {
        let chip = pass.gpu.chip;
        let report = |what: &str| pass.report(&format!("PM4 sets {}, {what}", name(chip, offset)));
        match (row(chip, offset).map(|row| row.4), firmware) {
            (None, _) => return report(&format!("which is no compute register of a {chip:?}")),
            (Some(Owner::Queue), _) => report("which belongs to the queue"),
            (Some(Owner::Scratch), Some(firmware)) => {
                let base = firmware.scratch(chip).address >> 8;
                let own = match offset {
                    TMPRING_SIZE => firmware.tmpring_size(),
                    _ => (base >> (32 * (offset - SCRATCH_BASE_LO))) as u32,
                };
                if value != own {
                    report(&format!(
                        "which belongs to the queue, to {value:#x}; amd_queue_t has {own:#x}"
                    ));
                }
            }
            _ => {}
        }
        self.0[(offset - DISPATCH_INITIATOR) as usize] = Some(value);
    }

    /// DISPATCH_DIRECT's words are register writes too.
    pub(super) fn set_dispatch(&mut self, [x, y, z]: [u32; 3], initiator: u32) {
        self.0[..4].copy_from_slice(&[initiator, x, y, z].map(Some));
    }

    pub(super) fn record(&self, chip: &Chip) -> Value {
        let all = (DISPATCH_INITIATOR..).zip(self.0);
        let set = all.filter_map(|(offset, value)| Some((name(chip, offset), value?.into())));
        Map::from_iter(set).into()
    }
}
