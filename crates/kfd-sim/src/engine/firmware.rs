//! The firmware's copy of `amd_queue_t` (`amd_hsa_queue.h`), and the scratch that it describes.

use std::sync::atomic::Ordering::SeqCst;

use kfd_ioctl::uapi::SaveAreaHeader;
use serde_json::json;

use super::packet::pair;
use super::queue::Pass;
use super::queue_state::QueueFailure;
use super::signal::Signal;
use crate::chip::Chip;
use crate::driver::user;
use crate::gpu::{LDS_APERTURE, SCRATCH_APERTURE};
use crate::memory::{Intent, PAGE};
use crate::record;

const WRITE_INDEX: u64 = 56;
const READ_INDEX: u64 = 128;
const CAPS: usize = 40;
const APERTURES: usize = 64;
const READ_INDEX_OFFSET: usize = 136;
const TMPRING_SIZE: usize = 140;
const SCRATCH_DESCRIPTOR: usize = 144;
const SCRATCH_ADDRESS: usize = 160;
const SCRATCH_LANE_BYTES: usize = 176;
const PROPERTIES: usize = 180;
const SCRATCH_MAX_USE_INDEX: usize = 184;
const INACTIVE_SIGNAL: usize = 192;
const ALT_SCRATCH_MAX_USE_INDEX: usize = 200;
/// The firmware reads no field after that one.
const WORDS: usize = ALT_SCRATCH_MAX_USE_INDEX / 4 + 2;
/// Of `amd_queue_v2_t`: 16 bytes for each XCC, of which the first 8 are for the main scratch.
const SCRATCH_LAST_USED_INDEX: u64 = 256;

const CP_ASYNC_RECLAIM: u32 = 1;
const SW_ASYNC_RECLAIM: u32 = 1 << 1;

const POINTERS_ARE_64_BITS: u32 = 1 << 1;
const PROFILING: u32 = 1 << 3;
const SCRATCH_ONCE: u32 = 1 << 4;

/// The fields that only the host uses, and the indices that both sides move.
const LIVE_FIELDS: &[(&str, usize, usize)] = &[
    ("type", 0, 4),
    ("features", 4, 4),
    ("base_address", 8, 8),
    ("doorbell_signal", 16, 8),
    ("size", 24, 4),
    ("id", 32, 8),
    ("caps", CAPS, 4),
    ("write_dispatch_id", 56, 8),
    ("read_dispatch_id", 128, 8),
    ("scratch_max_use_index", SCRATCH_MAX_USE_INDEX, 8),
    ("alt_scratch_max_use_index", ALT_SCRATCH_MAX_USE_INDEX, 8),
];

/// The fields that the firmware copies.
const COPIED_FIELDS: &[(&str, usize, usize)] = &[
    ("group_segment_aperture_base_hi", APERTURES, 4),
    ("private_segment_aperture_base_hi", APERTURES + 4, 4),
    ("max_cu_id", 72, 4),
    ("max_wave_id", 76, 4),
    (
        "read_dispatch_id_field_base_byte_offset",
        READ_INDEX_OFFSET,
        4,
    ),
    ("compute_tmpring_size", TMPRING_SIZE, 4),
    ("scratch_resource_descriptor_0", SCRATCH_DESCRIPTOR, 4),
    ("scratch_resource_descriptor_1", SCRATCH_DESCRIPTOR + 4, 4),
    ("scratch_resource_descriptor_2", SCRATCH_DESCRIPTOR + 8, 4),
    ("scratch_resource_descriptor_3", SCRATCH_DESCRIPTOR + 12, 4),
    ("scratch_backing_memory_location", SCRATCH_ADDRESS, 8),
    ("scratch_backing_memory_byte_size", 168, 8),
    ("scratch_wave64_lane_byte_size", SCRATCH_LANE_BYTES, 4),
    ("queue_properties", PROPERTIES, 4),
    ("queue_inactive_signal", INACTIVE_SIGNAL, 8),
];

const SAVE_AREA_HEADER: &[(&str, usize, usize)] = &[
    ("control_stack_offset", 0, 4),
    ("control_stack_size", 4, 4),
    ("wave_state_offset", 8, 4),
    ("wave_state_size", 12, 4),
    ("debug_offset", 16, 4),
    ("debug_size", 20, 4),
    ("err_payload_addr", 24, 8),
    ("err_event_id", 32, 4),
];

#[derive(Clone, Copy)]
pub(super) struct Firmware {
    /// Where `amd_queue_t` is.
    pub address: u64,
    words: [u32; WORDS],
    /// Whether both sides keep the protocol of ROCr's `AsyncReclaimMainScratch`.
    pub has_async_reclaim: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Scratch {
    pub descriptor: [u32; 4],
    pub address: u64,
    pub wave_bytes: u32,
    /// How many waves each part of the scratch holds. A work-group never spans two parts.
    pub waves: u32,
    /// The number of parts: one for each shader engine from gfx11 on, and for each XCC before.
    pub parts: u32,
    pub part_bytes: u64,
}

impl Scratch {
    /// As COMPUTE_TMPRING_SIZE describes it, in parts that leave no gap.
    pub(super) fn new(chip: &Chip, tmpring: u32, address: u64) -> Self {
        let wave_bytes =
            (tmpring >> 12 & ((1 << chip.scratch_wavesize_bits) - 1)) * chip.scratch_granule;
        let waves = tmpring & 0xfff;
        Self {
            descriptor: [0; 4],
            address,
            wave_bytes,
            waves,
            parts: if chip.major() >= 11 {
                chip.shader_engines
            } else {
                chip.xccs
            },
            part_bytes: u64::from(waves) * u64::from(wave_bytes),
        }
    }

    pub(super) fn range(&self) -> std::ops::Range<u64> {
        self.address..self.address + self.span()
    }

    fn used_of_part(&self) -> u64 {
        u64::from(self.waves) * u64::from(self.wave_bytes)
    }

    fn bytes_per_xcc(&self, chip: &Chip) -> u64 {
        self.used_of_part() * u64::from(self.parts / chip.xccs)
    }

    /// From the first byte that a wave may use to the last.
    fn span(&self) -> u64 {
        u64::from(self.parts - 1) * self.part_bytes + self.used_of_part()
    }
}

impl Firmware {
    /// What `amd_queue_t` holds now.
    pub(super) fn peek(pass: &Pass) -> Result<Self, QueueFailure> {
        let address = pass.given.read_pointer_address.wrapping_sub(READ_INDEX);
        if !address.is_multiple_of(64) || pass.given.write_pointer_address != address + WRITE_INDEX
        {
            return Err(QueueFailure::Hang(
                "the read and write pointers are not those of an aligned amd_queue_t".into(),
            ));
        }
        let space = pass.gpu.space();
        let words: [u32; WORDS] = space.window(address, 256, Intent::Read)?.words(0);
        let is_wanted =
            words[CAPS / 4] & SW_ASYNC_RECLAIM != 0 || pass.machine.config.quirks.reclaim_fields;
        Ok(Self {
            address,
            words,
            has_async_reclaim: is_wanted && pass.gpu.chip.has_async_reclaim(),
        })
    }

    /// Puts the queue on the hardware.
    pub(super) fn load(pass: &Pass) -> Result<Self, QueueFailure> {
        let copy = Self::peek(pass)?;
        pass.machine.recorder.write(|| {
            let fields = record::fields(
                &[LIVE_FIELDS, COPIED_FIELDS].concat(),
                copy.words.map(u32::to_le_bytes).as_flattened(),
            );
            let header = |xcc: u32| {
                let offset = u64::from(xcc) * u64::from(pass.given.ctx_save_restore_size);
                let address = pass.given.ctx_save_restore_address.wrapping_add(offset);
                let bytes = user::read(address, size_of::<SaveAreaHeader>()).ok()?;
                Some(record::fields(SAVE_AREA_HEADER, &bytes))
            };
            let scratch = copy.scratch(pass.gpu.chip);
            json!({
                "kind": "amd_queue", "gpu": pass.gpu.index, "queue": pass.queue.id, "fields": fields,
                "save_area": header(0), "last_save_area": header(pass.gpu.chip.xccs - 1),
                "scratch_bytes": scratch.span(), "scratch_bytes_per_xcc": scratch.bytes_per_xcc(pass.gpu.chip),
                "inactive_signal": Signal::record(&pass.gpu.space(), copy.inactive_signal()),
            })
        });
        let apertures = [LDS_APERTURE, SCRATCH_APERTURE].map(|base| (base >> 32) as u32);
        let given_apertures = [copy.word(APERTURES), copy.word(APERTURES + 4)];
        let may_omit_apertures = pass.gpu.chip.runs_tinygrad() && !pass.machine.config.strict_ring;
        let rules = [
            (
                u64::from(copy.word(READ_INDEX_OFFSET)) == READ_INDEX,
                "does not give the offset of its read index",
            ),
            (
                copy.word(PROPERTIES) & POINTERS_ARE_64_BITS != 0,
                "does not ask for 64-bit pointers",
            ),
            (
                given_apertures == apertures || given_apertures == [0; 2] && may_omit_apertures,
                "does not hold the LDS and scratch apertures",
            ),
        ];
        if let Some((_, rule)) = rules.iter().find(|(holds, _)| !holds) {
            return Err(QueueFailure::Hang(format!("amd_queue_t {rule}")));
        }
        check_buffers(pass)?;
        if pass.gpu.chip.has_async_reclaim() {
            let space = pass.gpu.space();
            let caps = space.window(copy.address + CAPS as u64, 4, Intent::Write)?;
            caps.u32(0).fetch_or(CP_ASYNC_RECLAIM, SeqCst);
        }
        Ok(copy)
    }

    fn word(&self, offset: usize) -> u32 {
        self.words[offset / 4]
    }

    fn field(&self, offset: usize) -> u64 {
        pair(self.word(offset), self.word(offset + 4))
    }

    pub(super) fn is_profiling(&self) -> bool {
        self.word(PROPERTIES) & PROFILING != 0
    }

    pub(super) fn uses_scratch_once(&self) -> bool {
        self.word(PROPERTIES) & SCRATCH_ONCE != 0
    }

    pub(super) fn inactive_signal(&self) -> u64 {
        self.field(INACTIVE_SIGNAL)
    }

    /// The last packet that may use the scratch.
    fn scratch_max_use_index(&self) -> u64 {
        match self.has_async_reclaim {
            true => self.field(SCRATCH_MAX_USE_INDEX),
            false => u64::MAX,
        }
    }

    /// Tells the host that the packet at `index` uses the scratch.
    pub(super) fn note_scratch_use(&self, pass: &Pass, index: u64) -> Result<(), QueueFailure> {
        let space = pass.gpu.space();
        for xcc in (0..u64::from(pass.gpu.chip.xccs)).filter(|_| self.has_async_reclaim) {
            let address = self.address + SCRATCH_LAST_USED_INDEX + 16 * xcc;
            space
                .window(address, 8, Intent::Write)?
                .u64(0)
                .store(index, SeqCst);
        }
        Ok(())
    }

    /// The first field of this copy that differs in `other`. ROCm 5 turns profiling on in a live
    /// queue, so that bit is no breach; it just has no effect until the queue is remapped.
    pub(super) fn first_difference(&self, other: &Self) -> Option<&'static str> {
        let mut other = *other;
        other.words[PROPERTIES / 4] ^= (self.word(PROPERTIES) ^ other.word(PROPERTIES)) & PROFILING;
        if self.scratch_max_use_index() != u64::MAX {
            // The host is taking the scratch back, and clears its words when it has.
            let scratch = TMPRING_SIZE / 4..PROPERTIES / 4;
            other.words[scratch.clone()].copy_from_slice(&self.words[scratch]);
        }
        let differs = |&&(_, offset, size): &&(_, usize, usize)| {
            let range = offset / 4..(offset + size) / 4;
            self.words[range.clone()] != other.words[range]
        };
        COPIED_FIELDS.iter().find(differs).map(|&(name, ..)| name)
    }

    pub(super) fn tmpring_size(&self) -> u32 {
        self.word(TMPRING_SIZE)
    }

    pub(super) fn scratch(&self, chip: &Chip) -> Scratch {
        let mut scratch = Scratch::new(chip, self.tmpring_size(), self.field(SCRATCH_ADDRESS));
        scratch.descriptor = std::array::from_fn(|index| self.word(SCRATCH_DESCRIPTOR + 4 * index));
        if chip.major() < 11 {
            scratch.part_bytes = scratch.descriptor[2].into();
        }
        scratch
    }

    /// The firmware looks at these fields alone to decide whether the packet at `index` has its scratch.
    pub(super) fn has_scratch_for(&self, index: u64, private_bytes: u32, lanes: u32) -> bool {
        index <= self.scratch_max_use_index()
            && u64::from(private_bytes) * u64::from(lanes)
                <= 64 * u64::from(self.word(SCRATCH_LANE_BYTES))
    }

    /// Checks that the scratch words agree with each other, and with the memory.
    pub(super) fn check_scratch(&self, pass: &Pass) -> Result<(), QueueFailure> {
        let chip = pass.gpu.chip;
        let scratch = self.scratch(chip);
        let Scratch {
            descriptor: [low, high, size, format],
            address,
            wave_bytes,
            waves,
            parts,
            ..
        } = scratch;
        let bytes = scratch.span();
        let lane_bytes = u64::from(self.word(SCRATCH_LANE_BYTES));
        let space = pass.gpu.space();
        let mapped = |address| space.buffer_at(address).is_some();
        let rules = [
            (
                u64::from(wave_bytes) >= 64 * lane_bytes,
                "WAVESIZE is less than 64 times the bytes for each lane",
            ),
            (
                waves > 0 && waves.is_multiple_of(chip.shader_engines / parts),
                "WAVES is not a multiple of the shader engines",
            ),
            (
                waves * parts
                    <= chip.compute_units.next_multiple_of(chip.shader_engines)
                        * chip.scratch_slots_per_cu,
                "WAVES is more than the GPU has slots",
            ),
            (
                pair(low, high & 0xffff) == address,
                "the descriptor and the backing address differ",
            ),
            (
                [high & !0xffff, format] == chip.scratch_descriptor,
                "the descriptor's flags or format are wrong for this GPU",
            ),
            (
                u64::from(size) >= scratch.bytes_per_xcc(chip),
                "the descriptor's size is less than WAVES times WAVESIZE",
            ),
            (
                mapped(address) && mapped(address.wrapping_add(bytes).wrapping_sub(1)),
                "the memory is not all mapped",
            ),
        ];
        match rules.iter().find(|(holds, _)| !holds) {
            Some((_, rule)) => Err(QueueFailure::Hang(format!("bad scratch set-up: {rule}"))),
            None => Ok(()),
        }
    }
}

/// Checks the queue's buffers as the hardware needs them, since not every driver does.
pub(super) fn check_buffers(pass: &Pass) -> Result<(), QueueFailure> {
    let given = pass.given;
    let (chip, space) = (pass.gpu.chip, pass.gpu.space());
    if given.eop_buffer_address != 0 && given.eop_buffer_size >= PAGE {
        space.window(given.eop_buffer_address, PAGE, Intent::Execute)?;
    } else if !chip.is_gfx9_4() {
        return Err(QueueFailure::Hang(
            "the queue has no end-of-pipe buffer of a page or more".into(),
        ));
    }
    // No wave is ever saved here, so an area that the old driver forces on its clients passes.
    let area = match pass.machine.config.quirks.old_save_area {
        true => chip.old_save_area(),
        false => chip.save_area(),
    };
    let size = u64::from(given.ctx_save_restore_size);
    let mapped = space.buffer_at(given.ctx_save_restore_address);
    if size < u64::from(area.size - area.control_stack) + u64::from(given.ctl_stack_size)
        || mapped.is_none_or(|buffer| {
            given.ctx_save_restore_address + size * u64::from(chip.xccs)
                > buffer.address + buffer.size
        })
    {
        return Err(QueueFailure::Hang(
            "the context-save area is too small for the GPU's waves, or not mapped".into(),
        ));
    }
    Ok(())
}
