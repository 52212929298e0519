//! AQL packets, as `hsa.h` and `hsa_ext_amd.h` lay them out.

use serde_json::{Value, json};

use super::queue_state::{QueueError, QueueFailure};
use crate::chip::Chip;
use crate::record;

pub(super) const BYTES: u64 = 64;
pub(super) const INVALID: u32 = 1;
const MAX_GROUP_ITEMS: u64 = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Dispatch,
    BarrierAnd,
    BarrierOr,
    BarrierValue,
    Pm4,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Packet(pub [u32; 16]);

/// The body of a kernel dispatch packet.
#[derive(Clone, Copy)]
pub(super) struct DispatchPacket {
    pub group: [u32; 3],
    /// In work-items.
    pub grid: [u32; 3],
    pub private_bytes: u32,
    pub lds_bytes: u32,
    pub kernel_object: u64,
    pub kernarg: u64,
}

pub(super) fn pair(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

/// The test that the low three bits of `function` name in a poll, of PM4 or of the copy engine.
pub(super) fn compares<T: Ord>(function: u32, value: T, reference: T) -> bool {
    match function & 7 {
        0 => true,
        1 => value < reference,
        2 => value <= reference,
        3 => value == reference,
        4 => value != reference,
        5 => value >= reference,
        6 => value > reference,
        _ => false,
    }
}

/// Says what is wrong with a size of work-groups.
pub(super) fn check_group(group: [u32; 3]) -> Result<(), String> {
    let items: u64 = group.iter().map(|&size| u64::from(size)).product();
    match items {
        1..=MAX_GROUP_ITEMS => Ok(()),
        _ => Err(format!(
            "work-groups of {group:?}; 1 to {MAX_GROUP_ITEMS} work-items are allowed"
        )),
    }
}

impl Packet {
    pub(super) fn is_published(&self) -> bool {
        self.0[0] & 0xff != INVALID
    }

    pub(super) fn kind(&self) -> Result<Kind, QueueFailure> {
        let header = self.0[0];
        let error = |code, what| {
            Err(QueueFailure::Error(
                code,
                format!("{what} (first word {header:#010x})"),
            ))
        };
        if self.acquire() == 3 || self.release() == 3 {
            return error(
                QueueError::PacketType,
                "a packet has a fence of no known scope",
            );
        }
        match (header & 0xff, header >> 16 & 0xff) {
            (0, 1) => Ok(Kind::Pm4),
            (0, 2) => Ok(Kind::BarrierValue),
            (0, _) => error(
                QueueError::VendorPacket,
                "a vendor packet of no known format, or a slot that was never written",
            ),
            (2, _) => Ok(Kind::Dispatch),
            (3, _) => Ok(Kind::BarrierAnd),
            (5, _) => Ok(Kind::BarrierOr),
            _ => error(QueueError::PacketType, "a packet of no known type"),
        }
    }

    pub(super) fn has_barrier_bit(&self) -> bool {
        self.0[0] & 1 << 8 != 0
    }

    fn acquire(&self) -> u32 {
        self.0[0] >> 9 & 3
    }

    fn release(&self) -> u32 {
        self.0[0] >> 11 & 3
    }

    /// At agent scope or wider.
    pub(super) fn acquires(&self) -> bool {
        self.acquire() != 0
    }

    pub(super) fn releases(&self) -> bool {
        self.release() != 0
    }

    pub(super) fn acquires_system(&self) -> bool {
        self.acquire() == 2
    }

    pub(super) fn releases_system(&self) -> bool {
        self.release() == 2
    }

    /// The 64-bit field at a byte offset.
    pub(super) fn field(&self, offset: usize) -> u64 {
        pair(self.0[offset / 4], self.0[offset / 4 + 1])
    }

    pub(super) fn completion_signal(&self) -> u64 {
        self.field(56)
    }

    pub(super) fn dispatch(&self, chip: &Chip) -> Result<DispatchPacket, QueueFailure> {
        let words = &self.0;
        let body = DispatchPacket {
            group: [words[1] & 0xffff, words[1] >> 16, words[2] & 0xffff],
            grid: [words[3], words[4], words[5]],
            private_bytes: words[6],
            lds_bytes: words[7],
            kernel_object: self.field(32),
            kernarg: self.field(40),
        };
        let (error, what) = if words[0] >> 16 & 3 == 0 {
            (QueueError::Dimensions, "no dimensions".into())
        } else if let Err(what) = check_group(body.group) {
            (QueueError::GroupSize, what)
        } else if body.lds_bytes > chip.lds_bytes {
            (
                QueueError::LdsSize,
                format!(
                    "{} bytes of LDS; a compute unit has {}",
                    body.lds_bytes, chip.lds_bytes
                ),
            )
        } else if body.kernel_object == 0 || !body.kernel_object.is_multiple_of(64) {
            (
                QueueError::Code,
                format!(
                    "a null or misaligned kernel object, {:#x}",
                    body.kernel_object
                ),
            )
        } else {
            return Ok(body);
        };
        Err(QueueFailure::Error(error, format!("a dispatch has {what}")))
    }

    pub(super) fn record(&self, kind: Kind) -> Value {
        let (name, layout): (_, &[_]) = match kind {
            Kind::Dispatch => (
                "dispatch",
                &[
                    ("setup", 2, 2),
                    ("workgroup_size_x", 4, 2),
                    ("workgroup_size_y", 6, 2),
                    ("workgroup_size_z", 8, 2),
                    ("reserved0", 10, 2),
                    ("grid_size_x", 12, 4),
                    ("grid_size_y", 16, 4),
                    ("grid_size_z", 20, 4),
                    ("private_segment_size", 24, 4),
                    ("group_segment_size", 28, 4),
                    ("kernel_object", 32, 8),
                    ("kernarg_address", 40, 8),
                    ("reserved2", 48, 8),
                ],
            ),
            Kind::BarrierAnd | Kind::BarrierOr => (
                if kind == Kind::BarrierAnd {
                    "barrier_and"
                } else {
                    "barrier_or"
                },
                &[
                    ("dep_signal_0", 8, 8),
                    ("dep_signal_1", 16, 8),
                    ("dep_signal_2", 24, 8),
                    ("dep_signal_3", 32, 8),
                    ("dep_signal_4", 40, 8),
                ],
            ),
            Kind::BarrierValue => (
                "barrier_value",
                &[
                    ("signal", 8, 8),
                    ("value", 16, 8),
                    ("mask", 24, 8),
                    ("cond", 32, 4),
                ],
            ),
            Kind::Pm4 => (
                "pm4",
                &[
                    ("jump_header", 4, 4),
                    ("buffer_address", 8, 8),
                    ("buffer_control", 16, 4),
                    ("words_remaining", 20, 4),
                ],
            ),
        };
        json!({
            "kind": "packet", "type": name, "barrier": self.has_barrier_bit(),
            "acquire": self.acquire(), "release": self.release(),
            "completion_signal": self.completion_signal(),
            "fields": record::fields(layout, self.0.map(u32::to_le_bytes).as_flattened()),
        })
    }
}
