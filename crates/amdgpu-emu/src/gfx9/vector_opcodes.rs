//! The vector opcodes of gfx90a.

use super::GRAPHICS;
use crate::op::{Table, Traits, table};
use crate::ops::control::no_effect;
use crate::ops::matrix::Element::{Bf16, F16, F32, F64, I8};
use crate::ops::{
    convert::*, cross_lane::*, division::*, float::*, integer::*, matrix::mfma, refused,
};

/// Two sources.
pub(super) fn vop2() -> Table {
    table! {
        0 v_cndmask_b32, 1 v_add_f32, 2 v_sub_f32, 3 v_subrev_f32,
        4 v_fmac_f64 [ACCUMULATES] = v_fma_f64(), 5 v_mul_f32, 6 v_mul_i32_i24, 7 v_mul_hi_i32_i24,
        8 v_mul_u32_u24, 9 v_mul_hi_u32_u24, 10 v_min_f32, 11 v_max_f32, 12 v_min_i32, 13 v_max_i32,
        14 v_min_u32, 15 v_max_u32, 16 v_lshrrev_b32, 17 v_ashrrev_i32, 18 v_lshlrev_b32,
        19 v_and_b32, 20 v_or_b32, 21 v_xor_b32, 22 v_mac_f32 [ACCUMULATES] = v_mad_f32(),
        23 v_madmk_f32 [LITERAL_FACTOR] = v_mad_f32(),
        24 v_madak_f32 [LITERAL_ADDEND] = v_mad_f32(), 25 v_add_co_u32, 26 v_sub_co_u32,
        27 v_subrev_co_u32, 28 v_addc_co_u32, 29 v_subb_co_u32, 30 v_subbrev_co_u32, 31 v_add_f16,
        32 v_sub_f16, 33 v_subrev_f16, 34 v_mul_f16,
        35 v_mac_f16 [ACCUMULATES | KEEPS_HALF] = v_mad_f16(),
        36 v_madmk_f16 [LITERAL_FACTOR | KEEPS_HALF] = v_mad_f16(),
        37 v_madak_f16 [LITERAL_ADDEND | KEEPS_HALF] = v_mad_f16(), 38 v_add_u16, 39 v_sub_u16,
        40 v_subrev_u16, 41 v_mul_lo_u16, 42 v_lshlrev_b16, 43 v_lshrrev_b16, 44 v_ashrrev_i16,
        45 v_max_f16, 46 v_min_f16, 47 v_max_u16, 48 v_max_i16, 49 v_min_u16, 50 v_min_i16,
        51 v_ldexp_f16, 52 v_add_u32, 53 v_sub_u32, 54 v_subrev_u32,
        55 v_dot2c_f32_f16 [ACCUMULATES] = v_dot2_f32_f16(),
        56 v_dot2c_i32_i16 [ACCUMULATES] = v_dot2_i32_i16(),
        57 v_dot4c_i32_i8 [ACCUMULATES] = v_dot4_i32_i8(),
        58 v_dot8c_i32_i4 [ACCUMULATES] = v_dot8_i32_i4(),
        59 v_fmac_f32 [ACCUMULATES] = v_fma_f32(),
        60 v_pk_fmac_f16 [PACKED | ACCUMULATES] = v_fma_f16(), 61 v_xnor_b32,
    }
}

/// One source.
pub(super) fn vop1() -> Table {
    table! {
        0 v_nop = no_effect(), 1 v_mov_b32, 2 v_readfirstlane_b32 [SCALAR_RESULT], 3 v_cvt_i32_f64,
        4 v_cvt_f64_i32, 5 v_cvt_f32_i32, 6 v_cvt_f32_u32, 7 v_cvt_u32_f32, 8 v_cvt_i32_f32,
        10 v_cvt_f16_f32, 11 v_cvt_f32_f16, 12 v_cvt_rpi_i32_f32, 13 v_cvt_flr_i32_f32,
        14 v_cvt_off_f32_i4, 15 v_cvt_f32_f64, 16 v_cvt_f64_f32, 17 v_cvt_f32_ubyte0,
        18 v_cvt_f32_ubyte1, 19 v_cvt_f32_ubyte2, 20 v_cvt_f32_ubyte3, 21 v_cvt_u32_f64,
        22 v_cvt_f64_u32, 23 v_trunc_f64, 24 v_ceil_f64, 25 v_rndne_f64, 26 v_floor_f64,
        27 v_fract_f32, 28 v_trunc_f32, 29 v_ceil_f32, 30 v_rndne_f32, 31 v_floor_f32, 32 v_exp_f32,
        33 v_log_f32, 34 v_rcp_f32, 35 v_rcp_iflag_f32 = v_rcp_f32(), 36 v_rsq_f32, 37 v_rcp_f64,
        38 v_rsq_f64, 39 v_sqrt_f32, 40 v_sqrt_f64, 41 v_sin_f32, 42 v_cos_f32, 43 v_not_b32,
        44 v_bfrev_b32, 45 v_ffbh_u32, 46 v_ffbl_b32, 47 v_ffbh_i32, 48 v_frexp_exp_i32_f64,
        49 v_frexp_mant_f64, 50 v_fract_f64, 51 v_frexp_exp_i32_f32, 52 v_frexp_mant_f32,
        53 v_clrexcp = no_effect(), 55 v_screen_partition_4se_b32 = refused(GRAPHICS),
        57 v_cvt_f16_u16, 58 v_cvt_f16_i16, 59 v_cvt_u16_f16, 60 v_cvt_i16_f16, 61 v_rcp_f16,
        62 v_sqrt_f16, 63 v_rsq_f16, 64 v_log_f16, 65 v_exp_f16, 66 v_frexp_mant_f16,
        67 v_frexp_exp_i16_f16, 68 v_floor_f16, 69 v_ceil_f16, 70 v_trunc_f16, 71 v_rndne_f16,
        72 v_fract_f16, 73 v_sin_f16, 74 v_cos_f16, 75 v_exp_legacy_f32 = v_exp_f32(),
        76 v_log_legacy_f32 = v_log_f32(), 77 v_cvt_norm_i16_f16, 78 v_cvt_norm_u16_f16,
        79 v_sat_pk_u8_i16, 81 v_swap_b32,
        82 v_accvgpr_mov_b32 [ACCUMULATOR_SOURCE | ACCUMULATOR_RESULT] = v_mov_b32(),
    }
}

/// Those that have only the long encoding.
pub(super) fn vop3() -> Table {
    table! {
        448 v_mad_legacy_f32, 449 v_mad_f32, 450 v_mad_i32_i24, 451 v_mad_u32_u24, 452 v_cubeid_f32,
        453 v_cubesc_f32, 454 v_cubetc_f32, 455 v_cubema_f32, 456 v_bfe_u32, 457 v_bfe_i32,
        458 v_bfi_b32, 459 v_fma_f32, 460 v_fma_f64, 461 v_lerp_u8, 462 v_alignbit_b32,
        463 v_alignbyte_b32, 464 v_min3_f32, 465 v_min3_i32, 466 v_min3_u32, 467 v_max3_f32,
        468 v_max3_i32, 469 v_max3_u32, 470 v_med3_f32, 471 v_med3_i32, 472 v_med3_u32,
        473 v_sad_u8, 474 v_sad_hi_u8, 475 v_sad_u16, 476 v_sad_u32, 477 v_cvt_pk_u8_f32,
        478 v_div_fixup_f32, 479 v_div_fixup_f64, 480 v_div_scale_f32, 481 v_div_scale_f64,
        482 v_div_fmas_f32 = v_div_fmas_f32().seeing_denormals(),
        483 v_div_fmas_f64 = v_div_fmas_f64().seeing_denormals(), 484 v_msad_u8,
        485 v_qsad_pk_u16_u8, 486 v_mqsad_pk_u16_u8, 487 v_mqsad_u32_u8, 488 v_mad_u64_u32,
        489 v_mad_i64_i32, 490 v_mad_legacy_f16 = v_mad_f16(), 491 v_mad_legacy_u16 = v_mad_u16(),
        492 v_mad_legacy_i16 = v_mad_i16(), 493 v_perm_b32, 494 v_fma_legacy_f16 = v_fma_f16(),
        495 v_div_fixup_legacy_f16 = v_div_fixup_f16(),
        496 v_cvt_pkaccum_u8_f32 [ACCUMULATES] = v_cvt_pk_u8_f32(), 497 v_mad_u32_u16,
        498 v_mad_i32_i16, 499 v_xad_u32, 500 v_min3_f16 [KEEPS_HALF], 501 v_min3_i16 [KEEPS_HALF],
        502 v_min3_u16 [KEEPS_HALF], 503 v_max3_f16 [KEEPS_HALF], 504 v_max3_i16 [KEEPS_HALF],
        505 v_max3_u16 [KEEPS_HALF], 506 v_med3_f16 [KEEPS_HALF], 507 v_med3_i16 [KEEPS_HALF],
        508 v_med3_u16 [KEEPS_HALF], 509 v_lshl_add_u32, 510 v_add_lshl_u32, 511 v_add3_u32,
        512 v_lshl_or_b32, 513 v_and_or_b32, 514 v_or3_b32, 515 v_mad_f16 [KEEPS_HALF],
        516 v_mad_u16 [KEEPS_HALF], 517 v_mad_i16 [KEEPS_HALF], 518 v_fma_f16 [KEEPS_HALF],
        519 v_div_fixup_f16 [KEEPS_HALF], 640 v_add_f64, 641 v_mul_f64, 642 v_min_f64,
        643 v_max_f64, 644 v_ldexp_f64, 645 v_mul_lo_u32, 646 v_mul_hi_u32, 647 v_mul_hi_i32,
        648 v_ldexp_f32, 649 v_readlane_b32 [SCALAR_RESULT], 650 v_writelane_b32,
        651 v_bcnt_u32_b32, 652 v_mbcnt_lo_u32_b32, 653 v_mbcnt_hi_u32_b32, 655 v_lshlrev_b64,
        656 v_lshrrev_b64, 657 v_ashrrev_i64, 658 v_trig_preop_f64, 659 v_bfm_b32,
        660 v_cvt_pknorm_i16_f32, 661 v_cvt_pknorm_u16_f32, 662 v_cvt_pkrtz_f16_f32,
        663 v_cvt_pk_u16_u32, 664 v_cvt_pk_i16_i32, 665 v_cvt_pknorm_i16_f16,
        666 v_cvt_pknorm_u16_f16, 668 v_add_i32, 669 v_sub_i32, 670 v_add_i16 [KEEPS_HALF],
        671 v_sub_i16 [KEEPS_HALF], 672 v_pack_b32_f16, 673 v_mul_legacy_f32,
    }
}

/// Packed and matrix operations.
pub(super) fn vop3p() -> Table {
    table! {
        0 v_pk_mad_i16 [PACKED] = v_mad_i16(), 1 v_pk_mul_lo_u16 [PACKED] = v_mul_lo_u16(),
        2 v_pk_add_i16 [PACKED] = v_add_i16(), 3 v_pk_sub_i16 [PACKED] = v_sub_i16(),
        4 v_pk_lshlrev_b16 [PACKED] = v_lshlrev_b16(),
        5 v_pk_lshrrev_b16 [PACKED] = v_lshrrev_b16(),
        6 v_pk_ashrrev_i16 [PACKED] = v_ashrrev_i16(), 7 v_pk_max_i16 [PACKED] = v_max_i16(),
        8 v_pk_min_i16 [PACKED] = v_min_i16(), 9 v_pk_mad_u16 [PACKED] = v_mad_u16(),
        10 v_pk_add_u16 [PACKED] = v_add_u16(), 11 v_pk_sub_u16 [PACKED] = v_sub_u16(),
        12 v_pk_max_u16 [PACKED] = v_max_u16(), 13 v_pk_min_u16 [PACKED] = v_min_u16(),
        14 v_pk_fma_f16 [PACKED] = v_fma_f16(), 15 v_pk_add_f16 [PACKED] = v_add_f16(),
        16 v_pk_mul_f16 [PACKED] = v_mul_f16(), 17 v_pk_min_f16 [PACKED] = v_min_f16(),
        18 v_pk_max_f16 [PACKED] = v_max_f16(), 32 v_fma_mix_f32 [MIXED] = v_fma_f32(),
        33 v_fma_mixlo_f16 [MIXED | KEEPS_HALF] = fma_to_half(),
        34 v_fma_mixhi_f16 [MIXED | KEEPS_HALF | HIGH_HALF] = fma_to_half(), 35 v_dot2_f32_f16,
        38 v_dot2_i32_i16, 39 v_dot2_u32_u16, 40 v_dot4_i32_i8, 41 v_dot4_u32_u8, 42 v_dot8_i32_i4,
        43 v_dot8_u32_u4, 48 v_pk_fma_f32 [PACKED] = v_fma_f32(),
        49 v_pk_mul_f32 [PACKED] = v_mul_f32(), 50 v_pk_add_f32 [PACKED] = v_add_f32(),
        51 v_pk_mov_b32 [PACKED], 64 v_mfma_f32_32x32x1f32 = mfma(F32, 32, 1, 2),
        65 v_mfma_f32_16x16x1f32 = mfma(F32, 16, 1, 4),
        66 v_mfma_f32_4x4x1f32 = mfma(F32, 4, 1, 16),
        68 v_mfma_f32_32x32x2f32 = mfma(F32, 32, 2, 1),
        69 v_mfma_f32_16x16x4f32 = mfma(F32, 16, 4, 1),
        72 v_mfma_f32_32x32x4f16 = mfma(F16, 32, 4, 2),
        73 v_mfma_f32_16x16x4f16 = mfma(F16, 16, 4, 4),
        74 v_mfma_f32_4x4x4f16 = mfma(F16, 4, 4, 16),
        76 v_mfma_f32_32x32x8f16 = mfma(F16, 32, 8, 1),
        77 v_mfma_f32_16x16x16f16 = mfma(F16, 16, 16, 1),
        80 v_mfma_i32_32x32x4i8 = mfma(I8, 32, 4, 2), 81 v_mfma_i32_16x16x4i8 = mfma(I8, 16, 4, 4),
        82 v_mfma_i32_4x4x4i8 = mfma(I8, 4, 4, 16), 84 v_mfma_i32_32x32x8i8 = mfma(I8, 32, 8, 1),
        85 v_mfma_i32_16x16x16i8 = mfma(I8, 16, 16, 1),
        88 v_accvgpr_read_b32 [ACCUMULATOR_SOURCE] = v_mov_b32(),
        89 v_accvgpr_write_b32 [ACCUMULATOR_RESULT] = v_mov_b32(),
        99 v_mfma_f32_32x32x4bf16_1k = mfma(Bf16, 32, 4, 2),
        100 v_mfma_f32_16x16x4bf16_1k = mfma(Bf16, 16, 4, 4),
        101 v_mfma_f32_4x4x4bf16_1k = mfma(Bf16, 4, 4, 16),
        102 v_mfma_f32_32x32x8bf16_1k = mfma(Bf16, 32, 8, 1),
        103 v_mfma_f32_16x16x16bf16_1k = mfma(Bf16, 16, 16, 1),
        104 v_mfma_f32_32x32x2bf16 = mfma(Bf16, 32, 2, 2),
        105 v_mfma_f32_16x16x2bf16 = mfma(Bf16, 16, 2, 4),
        107 v_mfma_f32_4x4x2bf16 = mfma(Bf16, 4, 2, 16),
        108 v_mfma_f32_32x32x4bf16 = mfma(Bf16, 32, 4, 1),
        109 v_mfma_f32_16x16x8bf16 = mfma(Bf16, 16, 8, 1),
        110 v_mfma_f64_16x16x4f64 = mfma(F64, 16, 4, 1),
        111 v_mfma_f64_4x4x4f64 = mfma(F64, 4, 4, 4),
    }
}

/// Comparisons. The low bits of an opcode are its condition.
pub(super) fn vopc() -> Table {
    const FLOAT: &str = "f lt eq le gt lg ge o u nge nlg ngt nle neq nlt tru";
    const INTEGER: &str = "f lt eq le gt ne ge t";
    let mut table = Table::default();
    for (prefix, x, traits) in [
        ("v_cmp", 0, Traits::empty()),
        ("v_cmpx", 1, Traits::WRITES_EXEC),
    ] {
        for (number, ty, op) in [
            (0x10, "f32", class_f32()),
            (0x12, "f64", class_f64()),
            (0x14, "f16", class_f16()),
        ] {
            table.add(
                number + x,
                format!("{prefix}_class_{ty}"),
                op.seeing_denormals(),
                traits,
            );
        }
        for (first, ty, conditions, op) in [
            (0x20, "f16", FLOAT, compare_f16()),
            (0x40, "f32", FLOAT, compare_f32()),
            (0x60, "f64", FLOAT, compare_f64()),
            (0xA0, "i16", INTEGER, compare_i16()),
            (0xA8, "u16", INTEGER, compare_u16()),
            (0xC0, "i32", INTEGER, compare_i32()),
            (0xC8, "u32", INTEGER, compare_u32()),
            (0xE0, "i64", INTEGER, compare_i64()),
            (0xE8, "u64", INTEGER, compare_u64()),
        ] {
            for (condition, name) in conditions.split(' ').enumerate() {
                let op = op.with_condition(condition as u8);
                table.add(
                    first + 16 * x + condition,
                    format!("{prefix}_{name}_{ty}"),
                    op,
                    traits,
                );
            }
        }
    }
    table
}
