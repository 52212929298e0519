//! The memory opcodes of gfx90a.

use super::{DISCARD, FORMATS, GRAPHICS, IMAGES};
use crate::op::{Table, Traits, table};
use crate::ops::transfer::Part::{High, Low, Whole};
use crate::ops::{control::*, cross_lane::*, refused, transfer::*};

const NONE: Traits = Traits::empty();

/// LDS.
pub(super) fn ds() -> Table {
    table! {
        0 ds_add_u32 = add_u32(), 1 ds_sub_u32 = sub_u32(), 2 ds_rsub_u32 = rsub_u32(),
        3 ds_inc_u32 = inc_u32(), 4 ds_dec_u32 = dec_u32(), 5 ds_min_i32 = min_i32(),
        6 ds_max_i32 = max_i32(), 7 ds_min_u32 = min_u32(), 8 ds_max_u32 = max_u32(),
        9 ds_and_b32 = and_b32(), 10 ds_or_b32 = or_b32(), 11 ds_xor_b32 = xor_b32(),
        12 ds_mskor_b32 = mskor_b32(), 13 ds_write_b32 = store(4),
        14 ds_write2_b32 [PAIRED] = store(4), 15 ds_write2st64_b32 [PAIRED | STRIDE_64] = store(4),
        16 ds_cmpst_b32 = cmpst_b32(), 17 ds_cmpst_f32 = cmpst_f32(), 18 ds_min_f32 = min_f32(),
        19 ds_max_f32 = max_f32(), 20 ds_nop = no_effect(), 21 ds_add_f32 = add_f32(),
        29 ds_write_addtid_b32 [LANE_ADDRESSED] = store(4), 30 ds_write_b8 = store(1),
        31 ds_write_b16 = store(2), 32 ds_add_rtn_u32 [RETURNS] = add_u32(),
        33 ds_sub_rtn_u32 [RETURNS] = sub_u32(), 34 ds_rsub_rtn_u32 [RETURNS] = rsub_u32(),
        35 ds_inc_rtn_u32 [RETURNS] = inc_u32(), 36 ds_dec_rtn_u32 [RETURNS] = dec_u32(),
        37 ds_min_rtn_i32 [RETURNS] = min_i32(), 38 ds_max_rtn_i32 [RETURNS] = max_i32(),
        39 ds_min_rtn_u32 [RETURNS] = min_u32(), 40 ds_max_rtn_u32 [RETURNS] = max_u32(),
        41 ds_and_rtn_b32 [RETURNS] = and_b32(), 42 ds_or_rtn_b32 [RETURNS] = or_b32(),
        43 ds_xor_rtn_b32 [RETURNS] = xor_b32(), 44 ds_mskor_rtn_b32 [RETURNS] = mskor_b32(),
        45 ds_wrxchg_rtn_b32 [RETURNS] = swap_b32(),
        46 ds_wrxchg2_rtn_b32 [RETURNS | PAIRED] = swap_b32(),
        47 ds_wrxchg2st64_rtn_b32 [RETURNS | PAIRED | STRIDE_64] = swap_b32(),
        48 ds_cmpst_rtn_b32 [RETURNS] = cmpst_b32(), 49 ds_cmpst_rtn_f32 [RETURNS] = cmpst_f32(),
        50 ds_min_rtn_f32 [RETURNS] = min_f32(), 51 ds_max_rtn_f32 [RETURNS] = max_f32(),
        52 ds_wrap_rtn_b32 [RETURNS] = wrap_b32(), 53 ds_add_rtn_f32 [RETURNS] = add_f32(),
        54 ds_read_b32 = load(4), 55 ds_read2_b32 [PAIRED] = load(4),
        56 ds_read2st64_b32 [PAIRED | STRIDE_64] = load(4), 57 ds_read_i8 = load_signed(1, Whole),
        58 ds_read_u8 = load(1), 59 ds_read_i16 = load_signed(2, Whole), 60 ds_read_u16 = load(2),
        61 ds_swizzle_b32, 62 ds_permute_b32, 63 ds_bpermute_b32, 64 ds_add_u64 = add_u64(),
        65 ds_sub_u64 = sub_u64(), 66 ds_rsub_u64 = rsub_u64(), 67 ds_inc_u64 = inc_u64(),
        68 ds_dec_u64 = dec_u64(), 69 ds_min_i64 = min_i64(), 70 ds_max_i64 = max_i64(),
        71 ds_min_u64 = min_u64(), 72 ds_max_u64 = max_u64(), 73 ds_and_b64 = and_b64(),
        74 ds_or_b64 = or_b64(), 75 ds_xor_b64 = xor_b64(), 76 ds_mskor_b64 = mskor_b64(),
        77 ds_write_b64 = store(8), 78 ds_write2_b64 [PAIRED] = store(8),
        79 ds_write2st64_b64 [PAIRED | STRIDE_64] = store(8), 80 ds_cmpst_b64 = cmpst_b64(),
        81 ds_cmpst_f64 = cmpst_f64(), 82 ds_min_f64 = min_f64(), 83 ds_max_f64 = max_f64(),
        84 ds_write_b8_d16_hi = store_high(1), 85 ds_write_b16_d16_hi = store_high(2),
        86 ds_read_u8_d16 = load_unsigned(1, Low), 87 ds_read_u8_d16_hi = load_unsigned(1, High),
        88 ds_read_i8_d16 = load_signed(1, Low), 89 ds_read_i8_d16_hi = load_signed(1, High),
        90 ds_read_u16_d16 = load_unsigned(2, Low), 91 ds_read_u16_d16_hi = load_unsigned(2, High),
        92 ds_add_f64 = add_f64(), 96 ds_add_rtn_u64 [RETURNS] = add_u64(),
        97 ds_sub_rtn_u64 [RETURNS] = sub_u64(), 98 ds_rsub_rtn_u64 [RETURNS] = rsub_u64(),
        99 ds_inc_rtn_u64 [RETURNS] = inc_u64(), 100 ds_dec_rtn_u64 [RETURNS] = dec_u64(),
        101 ds_min_rtn_i64 [RETURNS] = min_i64(), 102 ds_max_rtn_i64 [RETURNS] = max_i64(),
        103 ds_min_rtn_u64 [RETURNS] = min_u64(), 104 ds_max_rtn_u64 [RETURNS] = max_u64(),
        105 ds_and_rtn_b64 [RETURNS] = and_b64(), 106 ds_or_rtn_b64 [RETURNS] = or_b64(),
        107 ds_xor_rtn_b64 [RETURNS] = xor_b64(), 108 ds_mskor_rtn_b64 [RETURNS] = mskor_b64(),
        109 ds_wrxchg_rtn_b64 [RETURNS] = swap_b64(),
        110 ds_wrxchg2_rtn_b64 [RETURNS | PAIRED] = swap_b64(),
        111 ds_wrxchg2st64_rtn_b64 [RETURNS | PAIRED | STRIDE_64] = swap_b64(),
        112 ds_cmpst_rtn_b64 [RETURNS] = cmpst_b64(), 113 ds_cmpst_rtn_f64 [RETURNS] = cmpst_f64(),
        114 ds_min_rtn_f64 [RETURNS] = min_f64(), 115 ds_max_rtn_f64 [RETURNS] = max_f64(),
        118 ds_read_b64 = load(8), 119 ds_read2_b64 [PAIRED] = load(8),
        120 ds_read2st64_b64 [PAIRED | STRIDE_64] = load(8),
        124 ds_add_rtn_f64 [RETURNS] = add_f64(),
        126 ds_condxchg32_rtn_b64 [RETURNS] = condxchg32_b64(),
        152 ds_gws_sema_release_all [GLOBAL_SYNC], 153 ds_gws_init [GLOBAL_SYNC],
        154 ds_gws_sema_v [GLOBAL_SYNC], 155 ds_gws_sema_br [GLOBAL_SYNC],
        156 ds_gws_sema_p [GLOBAL_SYNC], 157 ds_gws_barrier [GLOBAL_SYNC],
        182 ds_read_addtid_b32 [LANE_ADDRESSED] = load(4), 189 ds_consume, 190 ds_append,
        222 ds_write_b96 = store(12), 223 ds_write_b128 = store(16), 254 ds_read_b96 = load(12),
        255 ds_read_b128 = load(16),
    }
}

fn loads_and_stores() -> Table {
    table! {
        16 load_ubyte = load(1), 17 load_sbyte = load_signed(1, Whole),
        18 load_ushort = load(2), 19 load_sshort = load_signed(2, Whole),
        20 load_dword = load(4), 21 load_dwordx2 = load(8),
        22 load_dwordx3 = load(12), 23 load_dwordx4 = load(16),
        24 store_byte = store(1), 25 store_byte_d16_hi = store_high(1),
        26 store_short = store(2), 27 store_short_d16_hi = store_high(2),
        28 store_dword = store(4), 29 store_dwordx2 = store(8),
        30 store_dwordx3 = store(12), 31 store_dwordx4 = store(16),
        32 load_ubyte_d16 = load_unsigned(1, Low), 33 load_ubyte_d16_hi = load_unsigned(1, High),
        34 load_sbyte_d16 = load_signed(1, Low), 35 load_sbyte_d16_hi = load_signed(1, High),
        36 load_short_d16 = load_unsigned(2, Low), 37 load_short_d16_hi = load_unsigned(2, High),
    }
}

fn integer_atomics() -> Table {
    table! {
        0 swap = swap_b32(), 1 cmpswap = cmpswap_b32(), 2 add = add_u32(), 3 sub = sub_u32(),
        4 smin = min_i32(), 5 umin = min_u32(), 6 smax = max_i32(), 7 umax = max_u32(),
        8 and = and_b32(), 9 or = or_b32(), 10 xor = xor_b32(), 11 inc = inc_u32(),
        12 dec = dec_u32(),
        32 swap_x2 = swap_b64(), 33 cmpswap_x2 = cmpswap_b64(), 34 add_x2 = add_u64(),
        35 sub_x2 = sub_u64(), 36 smin_x2 = min_i64(), 37 umin_x2 = min_u64(),
        38 smax_x2 = max_i64(), 39 umax_x2 = max_u64(), 40 and_x2 = and_b64(), 41 or_x2 = or_b64(),
        42 xor_x2 = xor_b64(), 43 inc_x2 = inc_u64(), 44 dec_x2 = dec_u64(),
    }
}

/// What flat, global and buffer addressing all have.
fn common() -> Table {
    let mut table = loads_and_stores();
    table.include(64, "atomic_", integer_atomics(), NONE);
    let doubles = table! { 79 add_f64, 80 min_f64, 81 max_f64, };
    table.include(0, "atomic_", doubles, NONE);
    table
}

fn narrow_float_atomics() -> Table {
    table! { 77 atomic_add_f32 = add_f32_flushed(), 78 atomic_pk_add_f16 = pk_add_f16(), }
}

fn formatted() -> Table {
    let mut table = Table::default();
    for (group, kind) in [
        "load_format",
        "store_format",
        "load_format_d16",
        "store_format_d16",
    ]
    .iter()
    .enumerate()
    {
        for last in 0..4 {
            table.add(
                4 * group + last,
                format!("{kind}_{}", &"xyzw"[..=last]),
                refused(FORMATS),
                NONE,
            );
        }
    }
    table
}

fn prefixed(prefix: &str, families: impl IntoIterator<Item = Table>) -> Table {
    let mut table = Table::default();
    for family in families {
        table.include(0, prefix, family, NONE);
    }
    table
}

pub(super) fn flat() -> Table {
    prefixed("flat_", [common()])
}

pub(super) fn global() -> Table {
    prefixed("global_", [common(), narrow_float_atomics()])
}

pub(super) fn scratch() -> Table {
    prefixed("scratch_", [loads_and_stores()])
}

pub(super) fn mubuf() -> Table {
    let own = table! {
        38 load_format_d16_hi_x = refused(FORMATS), 39 store_format_d16_hi_x = refused(FORMATS),
        40 wbl2 = buffer_wbl2(), 41 invl2 = buffer_invl2(), 61 store_lds_dword = refused(GRAPHICS),
        62 wbinvl1 = buffer_wbinvl1(), 63 wbinvl1_vol = buffer_wbinvl1(),
    };
    prefixed(
        "buffer_",
        [common(), narrow_float_atomics(), formatted(), own],
    )
}

pub(super) fn mtbuf() -> Table {
    prefixed("tbuffer_", [formatted()])
}

pub(super) fn mimg() -> Table {
    let mut table = Table::default();
    for (first, names) in [
        (
            0,
            "load load_mip load_pck load_pck_sgn load_mip_pck load_mip_pck_sgn",
        ),
        (8, "store store_mip store_pck store_mip_pck"),
        (14, "get_resinfo"),
        (
            16,
            "atomic_swap atomic_cmpswap atomic_add atomic_sub atomic_smin atomic_umin atomic_smax",
        ),
        (
            23,
            "atomic_umax atomic_and atomic_or atomic_xor atomic_inc atomic_dec",
        ),
        (32, "sample"),
    ] {
        for (index, name) in names.split(' ').enumerate() {
            table.add(
                first + index,
                format!("image_{name}"),
                refused(IMAGES),
                NONE,
            );
        }
    }
    table
}

pub(super) fn smem() -> Table {
    let mut table = table! {
        3 s_load_dwordx8 = load(32), 4 s_load_dwordx16 = load(64),
        11 s_buffer_load_dwordx8 [BUFFER] = load(32), 12 s_buffer_load_dwordx16 [BUFFER] = load(64),
        32 s_dcache_inv, 33 s_dcache_wb, 34 s_dcache_inv_vol = s_dcache_inv(),
        35 s_dcache_wb_vol = s_dcache_wb(), 36 s_memtime, 37 s_memrealtime,
        38 s_atc_probe = refused(DISCARD), 39 s_atc_probe_buffer = refused(DISCARD),
        40 s_dcache_discard = refused(DISCARD), 41 s_dcache_discard_x2 = refused(DISCARD),
    };
    for (first, prefix, traits) in [
        (0, "s_", NONE),
        (5, "s_scratch_", Traits::SCRATCH),
        (8, "s_buffer_", Traits::BUFFER),
    ] {
        let transfers = table! {
            0 load_dword = load(4), 1 load_dwordx2 = load(8), 2 load_dwordx4 = load(16),
            16 store_dword = store(4), 17 store_dwordx2 = store(8), 18 store_dwordx4 = store(16),
        };
        table.include(first, prefix, transfers, traits);
    }
    table.include(64, "s_buffer_atomic_", integer_atomics(), Traits::BUFFER);
    table.include(128, "s_atomic_", integer_atomics(), NONE);
    table
}
