//! The chips, by family. The figures are those of Linux's `kfd_queue.c`, ROCr and LLVM.

use super::{Chip, CopyEngineFormat, Family, Generation, Pm4Format, SavedWaves, ScratchFormat};

const GFX9_FAMILY: Family = Family {
    generation: Generation::Gfx9,
    max_group_size: 1024,
    scalar_registers: (800, 16),
    units_per_processor: 1,
    needs_system_acquire: false,
    arguments_on_device: false,
    has_grid_barrier: true,
    has_images: true,
    scratch: ScratchFormat {
        granule: 1024,
        // gfx11 has a wider field, but AMD's runtime goes no further there.
        max_wave_bytes: ((1 << 13) - 1) * 1024,
        counts_per_engine: false,
        descriptor_word_1: 1 << 31,
        descriptor_word_3: 0x00ea_4fac,
    },
    // ACQUIRE_MEM over the whole address range.
    invalidate_caches: &[0xc005_5800, 0x2884_0000, !0, 0xff, 0, 0, 0],
    pm4: None,
    saved_waves: SavedWaves {
        per_unit: 40,
        per_engine: 512,
        stack_bytes_each: 8,
        most_stack_bytes: u32::MAX,
    },
};

const GFX10_1_FAMILY: Family = Family {
    generation: Generation::Gfx10_1,
    scalar_registers: (20 * 128, 128),
    units_per_processor: 2,
    scratch: ScratchFormat {
        descriptor_word_3: 0x2181_4fac,
        ..GFX9_FAMILY.scratch
    },
    invalidate_caches: &[0xc006_5800, 0, !0, 0xff, 0, 0, 0, 0x4381],
    saved_waves: SavedWaves {
        per_unit: 32,
        per_engine: u32::MAX,
        stack_bytes_each: 12,
        most_stack_bytes: 0x7000,
    },
    ..GFX9_FAMILY
};

const GFX10_3_PM4: Pm4Format = Pm4Format {
    trap_present: 1 << 6,
    has_scratch_base: false,
    // GL2, and the cache of metadata beside it.
    flush_l2: 0xc030,
};

const GFX11_FAMILY: Family = Family {
    generation: Generation::Gfx11,
    has_grid_barrier: false,
    pm4: Some(Pm4Format {
        has_scratch_base: true,
        ..GFX10_3_PM4
    }),
    scratch: ScratchFormat {
        granule: 256,
        counts_per_engine: true,
        descriptor_word_1: 1 << 30,
        descriptor_word_3: 0x2081_4fac,
        ..GFX9_FAMILY.scratch
    },
    saved_waves: SavedWaves {
        most_stack_bytes: u32::MAX,
        ..GFX10_1_FAMILY.saved_waves
    },
    ..GFX10_1_FAMILY
};

// Statics, since chips are siblings when they point to the same one.
static VEGA: Family = GFX9_FAMILY;
static CDNA_1: Family = GFX9_FAMILY;
static CDNA_2: Family = GFX9_FAMILY;
static CDNA_3: Family = Family {
    generation: Generation::Gfx9_4,
    arguments_on_device: true,
    has_grid_barrier: false,
    has_images: false,
    ..GFX9_FAMILY
};
static RDNA_1: Family = GFX10_1_FAMILY;
static RDNA_2: Family = Family {
    generation: Generation::Gfx10_3,
    pm4: Some(GFX10_3_PM4),
    ..GFX10_1_FAMILY
};
static RDNA_3: Family = GFX11_FAMILY;
static RDNA_4: Family = Family {
    generation: Generation::Gfx12,
    needs_system_acquire: true,
    pm4: Some(Pm4Format {
        trap_present: 0,
        has_scratch_base: true,
        flush_l2: 0xc000,
    }),
    scratch: ScratchFormat {
        max_wave_bytes: ((1 << 15) - 1) * 2048,
        ..GFX11_FAMILY.scratch
    },
    ..GFX11_FAMILY
};

const SDMA_4: CopyEngineFormat = CopyEngineFormat {
    count_bits: 22,
    fence_header: 5,
    flushes_hdp: true,
    controls_caches: false,
    least_submission: 0,
    polls_reliably: false,
};
const SDMA_4_PADDED: CopyEngineFormat = CopyEngineFormat {
    least_submission: 256,
    ..SDMA_4
};

const SDMA_4_WIDE: CopyEngineFormat = CopyEngineFormat {
    count_bits: 30,
    polls_reliably: true,
    ..SDMA_4
};

const SDMA_5_2: CopyEngineFormat = CopyEngineFormat {
    fence_header: 0x3_0005,
    controls_caches: true,
    ..SDMA_4_WIDE
};

const SDMA_5: CopyEngineFormat = CopyEngineFormat {
    count_bits: 22,
    flushes_hdp: false,
    ..SDMA_5_2
};

/// The fence says that its address is in system memory.
const SDMA_7: CopyEngineFormat = CopyEngineFormat {
    fence_header: 0x13_0005,
    ..SDMA_5_2
};

// Traits.
const UNFUSED_MIXED_PRECISION: u8 = 1;
const DOT_PRODUCTS: u8 = 1 << 1;
const RAY_TRACING: u8 = 1 << 2;
/// gfx1100 and gfx1102 need a wave of 32 lanes to start with at least 16 scalar registers set.
const FEW_INITIAL_SGPRS: u8 = 1 << 3;
const SCALAR_FLOATS: u8 = 1 << 4;
const AMD_FP8: u8 = 1 << 5;
const OCP_FP8: u8 = 1 << 6;

/// A discrete GPU with the figures that are usual in its family.
const fn chip(
    name: &'static str,
    version: u32,
    family: &'static Family,
    product: &'static str,
) -> Chip {
    let (vector_register_bytes, vector_register_granule, copy_engine) = match version {
        ..90_006 | 90_012 => (0x4_0000, 4, SDMA_4_PADDED),
        90_006..90_010 => (0x4_0000, 4, SDMA_4),
        90_010..90_012 | 90_013..100_000 => (0x8_0000, 8, SDMA_4_WIDE),
        100_000..100_300 => (0x4_0000, 8, SDMA_5),
        100_300..120_000 => (0x4_0000, 16, SDMA_5_2),
        120_000.. => (0x4_0000, 16, SDMA_7),
    };
    Chip {
        name,
        product,
        gfx_target_version: version,
        family,
        is_integrated: false,
        vector_register_bytes,
        vector_register_granule,
        copy_engine,
        lds_bytes: 64 << 10,
        lds_granule: if version < 100_300 { 512 } else { 1024 },
        filters_volumes: true,
        flushes_arguments: false,
        kept_scratch_per_xcc: 140 << 20,
        has_privileged_waves: matches!(version, 110_000..=110_003),
        accumulator_bytes: 0,
        miscounted_register_bytes: if version == 110_501 {
            Some(0x4_0000)
        } else {
            None
        },
        has_high_precision: version == 90_500,
        traits: 0,
    }
}

impl Chip {
    const fn integrated(self) -> Self {
        Self {
            is_integrated: true,
            ..self
        }
    }

    const fn more_registers(self) -> Self {
        Self {
            vector_register_bytes: 0x6_0000,
            vector_register_granule: 24,
            ..self
        }
    }

    const fn with(self, traits: u8) -> Self {
        Self { traits, ..self }
    }
}

#[rustfmt::skip]
pub(super) static CHIPS: &[Chip] = &[
    chip("gfx900", 90_000, &VEGA, "AMD Radeon RX Vega series").with(UNFUSED_MIXED_PRECISION),
    chip("gfx906", 90_006, &VEGA, "AMD Radeon VII and Instinct MI50 series").with(DOT_PRODUCTS),
    chip("gfx90c", 90_012, &VEGA, "AMD Radeon Graphics").with(UNFUSED_MIXED_PRECISION).integrated(),
    Chip { accumulator_bytes: 0x4_0000, ..chip("gfx908", 90_008, &CDNA_1, "AMD Instinct MI100") },
    Chip { filters_volumes: false, flushes_arguments: true, ..chip("gfx90a", 90_010, &CDNA_2, "AMD Instinct MI200 series") },
    Chip { flushes_arguments: true, kept_scratch_per_xcc: 3 << 30, ..chip("gfx942", 90_402, &CDNA_3, "AMD Instinct MI300 series").with(AMD_FP8) },
    Chip { lds_bytes: 160 << 10, lds_granule: 1280, flushes_arguments: true, kept_scratch_per_xcc: 3 << 30, ..chip("gfx950", 90_500, &CDNA_3, "AMD Instinct MI350 series").with(OCP_FP8) },

    chip("gfx1010", 100_100, &RDNA_1, "AMD Radeon RX 5600 and 5700 series"),
    chip("gfx1011", 100_101, &RDNA_1, "AMD Radeon Pro V520").with(DOT_PRODUCTS),
    chip("gfx1012", 100_102, &RDNA_1, "AMD Radeon RX 5500 series").with(DOT_PRODUCTS),
    chip("gfx1013", 100_103, &RDNA_1, "AMD BC-250").with(RAY_TRACING).integrated(),

    chip("gfx1030", 100_300, &RDNA_2, "AMD Radeon RX 6800 and 6900 series"),
    chip("gfx1031", 100_301, &RDNA_2, "AMD Radeon RX 6700 series"),
    chip("gfx1032", 100_302, &RDNA_2, "AMD Radeon RX 6600 series"),
    chip("gfx1033", 100_303, &RDNA_2, "AMD Radeon Graphics").integrated(),
    chip("gfx1034", 100_304, &RDNA_2, "AMD Radeon RX 6400 and 6500 series"),
    chip("gfx1035", 100_305, &RDNA_2, "AMD Radeon 660M and 680M").integrated(),
    chip("gfx1036", 100_306, &RDNA_2, "AMD Radeon Graphics").integrated(),

    chip("gfx1100", 110_000, &RDNA_3, "AMD Radeon RX 7900 series").more_registers(),
    chip("gfx1101", 110_001, &RDNA_3, "AMD Radeon RX 7700 and 7800 series").with(FEW_INITIAL_SGPRS).more_registers(),
    chip("gfx1102", 110_002, &RDNA_3, "AMD Radeon RX 7600 series"),
    chip("gfx1103", 110_003, &RDNA_3, "AMD Radeon 760M and 780M").with(FEW_INITIAL_SGPRS).integrated(),
    chip("gfx1150", 110_500, &RDNA_3, "AMD Radeon 880M and 890M").with(FEW_INITIAL_SGPRS | SCALAR_FLOATS).integrated(),
    chip("gfx1151", 110_501, &RDNA_3, "AMD Radeon 8050S and 8060S").with(FEW_INITIAL_SGPRS | SCALAR_FLOATS).integrated().more_registers(),
    chip("gfx1152", 110_502, &RDNA_3, "AMD Radeon 840M and 860M").with(FEW_INITIAL_SGPRS | SCALAR_FLOATS).integrated(),
    chip("gfx1153", 110_503, &RDNA_3, "AMD Radeon 820M").with(FEW_INITIAL_SGPRS | SCALAR_FLOATS).integrated(),
    chip("gfx1154", 110_504, &RDNA_3, "AMD Radeon Graphics").with(FEW_INITIAL_SGPRS | SCALAR_FLOATS).integrated(),

    chip("gfx1200", 120_000, &RDNA_4, "AMD Radeon RX 9060 series").more_registers(),
    chip("gfx1201", 120_001, &RDNA_4, "AMD Radeon RX 9070 series").more_registers(),
];
