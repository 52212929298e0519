// Lane-wise operations and modifiers, with results worked out from the ISA manual.
.include "cases.inc"
.set CHECKED_LANE, 63
routine cases

// Integers wrap, or saturate with clamp.
vector 1, -1, 2, 0, v_add_u32 v0, v2, v4
vector 0xffffffff, -1, 2, 0, v_add_u32 v0, v2, v4 clamp
vector 0, 2, 1, 0, v_subrev_u32 v0, v2, v4 clamp
vector 0x7fffffff, 0x7fffffff, 2, 0, v_add_i32 v0, v2, v4 clamp
vector 0x80000000, -2, 0x7fffffff, 0, v_sub_i32 v0, v2, v4 clamp
vector 0xffff, 2, 1, 0, v_subrev_u16 v0, v2, v4
vector 0xaaaa7fff, 0x7fff, 1, 0, v_add_i16 v0, v2, v4 clamp
vector 0x0004aaaa, 0x50000, 1, 0, v_sub_i16 v0, v2, v4 op_sel:[1,0,1]
flagged 0, 1, -1, 1, 0, v_add_co_u32 v0, vcc, v2, v4
flagged 5, 1, 5, -1, 0, v_addc_co_u32 v0, vcc, v2, v4, vcc
flagged 0xffffffff, 1, 5, 5, 0, v_subb_co_u32 v0, vcc, v2, v4, vcc
flagged 1, 0, 3, 5, 0, v_subbrev_co_u32 v0, vcc, v2, v4, vcc
flagged 0xfffffffe00000000, 1, -1, -1, -1, v_mad_u64_u32 v[0:1], vcc, v2, v4, v[6:7]
flagged -5, 1, -2, 3, 1, v_mad_i64_i32 v[0:1], vcc, v2, v4, v[6:7]
vector 0xfffffffe, 0x12ffffff, 2, 0, v_mul_i32_i24 v0, v2, v4
vector 0xffffffff, 0x12ffffff, 2, 0, v_mul_hi_i32_i24 v0, v2, v4
vector 0xffff, -1, -1, 0, v_mul_hi_u32_u24 v0, v2, v4
vector 0xffffffff, 0xffffff, 0xffffff, 1, v_mad_u32_u24 v0, v2, v4, v6 clamp
vector 0xfffe0002, 0xffff0000, 0xffff, 1, v_mad_u32_u16 v0, v2, v4, v6 op_sel:[1,0,0,0]
vector 0xffffffff, 0xffff, 2, 1, v_mad_i32_i16 v0, v2, v4, v6
vector 0xaaaa0007, 2, 3, 1, v_mad_u16 v0, v2, v4, v6
vector 7, 2, 3, 1, v_mad_legacy_u16 v0, v2, v4, v6
vector 0xaaaa8000, 0x8000, 3, 1, v_mad_i16 v0, v2, v4, v6 clamp
vector 11, 0xc, 0xa, 5, v_xad_u32 v0, v2, v4, v6
vector 40, 2, 3, 35, v_add_lshl_u32 v0, v2, v4, v6
vector 2, -1, 3, 2, v_med3_i32 v0, v2, v4, v6
vector 3, -1, 3, 2, v_med3_u32 v0, v2, v4, v6
vector 0xaaaa0002, -1, 3, 2, v_med3_i16 v0, v2, v4, v6
vector 0xaaaa0003, -1, 3, 2, v_med3_u16 v0, v2, v4, v6
vector 0xaaaaffff, -1, 3, 2, v_min3_i16 v0, v2, v4, v6
vector 0xaaaaffff, -1, 3, 2, v_max3_u16 v0, v2, v4, v6
vector 0xffffffff, -1, 3, 2, v_min3_i32 v0, v2, v4, v6
vector 0xffffffff, -1, 3, 2, v_max3_u32 v0, v2, v4, v6

vector 0xc000, 17, 0x8000, 0, v_ashrrev_i16 v0, v2, v4
vector 0x45566778, 0x11223344, 0x55667788, 36, v_alignbit_b32 v0, v2, v4, v6
vector 0x44556677, 0x11223344, 0x55667788, 5, v_alignbyte_b32 v0, v2, v4, v6
vector 0xffffffbc, 0xabcd, 4, 8, v_bfe_i32 v0, v2, v4, v6
vector 0, 0xabcd, 4, 32, v_bfe_i32 v0, v2, v4, v6
vector 0xfffffff8, 0x80000000, 28, 8, v_bfe_i32 v0, v2, v4, v6
vector 0x70, 3, 36, 0, v_bfm_b32 v0, v2, v4
vector 0x11448855, 0x11223344, 0x55667788, 0x07040003, v_perm_b32 v0, v2, v4, v6
vector 0xff0000ff, 0x80000000, 0x00000000, 0x0d0c080b, v_perm_b32 v0, v2, v4, v6
vector 0xffffffff, 0, 0, 0, v_ffbh_u32 v0, v2
vector 1, 0x80000000, 0, 0, v_ffbh_i32 v0, v2
vector 0xffffffff, 0, 0, 0, v_ffbl_b32 v0, v2
vector 37, -1, 5, 0, v_mbcnt_lo_u32_b32 v0, v2, v4
vector 36, -1, 5, 0, v_mbcnt_hi_u32_b32 v0, v2, v4

vector 0xff020200, 0xff010100, 0xff030201, 0x01000100, v_lerp_u8 v0, v2, v4, v6
vector 110, 0x01020304, 0x05000100, 98, v_sad_u8 v0, v2, v4, v6
vector 104, 0x01020304, 0x05000100, 98, v_msad_u8 v0, v2, v4, v6
vector 0xc0001, 0x01020304, 0x05000100, 1, v_sad_hi_u8 v0, v2, v4, v6
vector 0x103, 0x10100, 0x30000, 1, v_sad_u16 v0, v2, v4, v6
vector 4, 2, 5, 1, v_sad_u32 v0, v2, v4, v6
vector 0x0015001100100009, 0x0807060504030201, 1, 0x30000, v_qsad_pk_u16_u8 v[0:1], v[2:3], v4, v[6:7]
vector 0x0003000200040000, 0x0807060504030201, 1, 0x30000, v_mqsad_pk_u16_u8 v[0:1], v[2:3], v4, v[6:7]
set v, 8, 0x2000000010
v_mqsad_u32_u8 v[12:15], v[2:3], v4, v[6:9]
expect_v64 12, 0, 0x100030000
expect_v64 14, 0, 0x2300000012
vector 8, 0xffff0002, 0x00030005, 1, v_dot2_i32_i16 v0, v2, v4, v6
vector 0x30008, 0xffff0002, 0x00030005, 1, v_dot2_u32_u16 v0, v2, v4, v6
vector 4, 0xff000002, 0x03000003, 1, v_dot4_i32_i8 v0, v2, v4, v6
vector 772, 0xff000002, 0x03000003, 1, v_dot4_u32_u8 v0, v2, v4, v6
vector 4, 0xf0000002, 0x30000003, 1, v_dot8_i32_i4 v0, v2, v4, v6
vector 52, 0xf0000002, 0x30000003, 1, v_dot8_u32_u4 v0, v2, v4, v6
vector 0xaaaaaaad, 0xff000002, 0x03000003, 0, v_dot4c_i32_i8 v0, v2, v4
vector 0x41400000, 0x40003c00, 0x44004200, 0x3f800000, v_dot2_f32_f16 v0, v2, v4, v6

// Floats: 1, 2, 3 and 4 are 0x3f8, 0x400, 0x404 and 0x408, or as halves 0x3c, 0x40, 0x42 and 0x44.
vector 0xc0400000, 0xbf800000, 0x40000000, 0, v_add_f32 v0, -|v2|, -v4
vector 0x3f800000, 0x3f800000, 0x40000000, 0, v_subrev_f32 v0, v2, v4
vector 0x4059000000000000, 0x3ff0000000000000, 0, 0, v_trunc_f64 v[0:1], 0x40590000
vector 0x40a00000, 0x3f800000, 0x40000000, 0, v_madak_f32 v0, v2, v4, 0x40400000
vector 0x40e00000, 0x40000000, 0x3f800000, 0, v_madmk_f32 v0, v2, 0x40400000, v4
vector 0xaaaa4700, 0x4000, 0x3c00, 0, v_madmk_f16 v0, v2, 0x4200, v4
vector 0x4700aaaa, 0x4000, 0x42000000, 0x3c00, v_fma_f16 v0, v2, v4, v6 op_sel:[0,1,0,1]
// (1 + 2^-12)^2 - 1: only the fused form keeps the 2^-24.
vector 0x3a000400, 0x3f800800, 0x3f800800, 0xbf800000, v_fma_f32 v0, v2, v4, v6
vector 0x3a000000, 0x3f800800, 0x3f800800, 0xbf800000, v_mad_f32 v0, v2, v4, v6
vector 0, 1, 0x3f800000, 1, v_mad_f32 v0, v2, v4, v6
vector 0, 0, 0x7f800000, 0, v_mul_legacy_f32 v0, v2, v4
vector 0x40000000, 0, 0x7fc00000, 0x40000000, v_mad_legacy_f32 v0, v2, v4, v6
vector 0x80000000, 0, 0x80000000, 0, v_min_f32 v0, v2, v4
vector 0, 0, 0x80000000, 0, v_max_f32 v0, v2, v4
vector 0x3f800000, 0x7fc00000, 0x3f800000, 0, v_max_f32 v0, v2, v4
vector 0x7fc00001, 0x3f800000, 0x7f800001, 0, v_min_f32 v0, v2, v4
vector 0x40000000, 0x40400000, 0x3f800000, 0x40000000, v_med3_f32 v0, v2, v4, v6
vector 0x3f800000, 0x7fc00000, 0x3f800000, 0x40000000, v_med3_f32 v0, v2, v4, v6
vector 0xaaaa4000, 0x4200, 0x3c00, 0x4000, v_med3_f16 v0, v2, v4, v6
vector 0xaaaa3c00, 0x4200, 0x3c00, 0x4000, v_min3_f16 v0, v2, v4, v6
vector 0x3f7fffff, 0x80800000, 0, 0, v_fract_f32 v0, v2
vector 0x3fe8000000000000, 0xbff4000000000000, 0, 0, v_fract_f64 v[0:1], v[2:3]
vector 0x3800, 0x3e00, 0, 0, v_fract_f16 v0, v2
vector 0x4000, 0x4100, 0, 0, v_rndne_f16 v0, v2
vector 0xbf400000, 0xc0400000, 0, 0, v_frexp_mant_f32 v0, v2
vector 0xffffff6c, 1, 0, 0, v_frexp_exp_i32_f32 v0, v2
vector 0, 0x7f800000, 0, 0, v_frexp_exp_i32_f32 v0, v2
vector 0x3fe8000000000000, 3, 0, 0, v_frexp_mant_f64 v[0:1], v[2:3]
vector 0xfffffbd0, 3, 0, 0, v_frexp_exp_i32_f64 v0, v[2:3]
vector 0x3a00, 0x4200, 0, 0, v_frexp_mant_f16 v0, v2
vector 0xffe9, 1, 0, 0, v_frexp_exp_i16_f16 v0, v2
vector 2, 0x3fc00000, -149, 0, v_ldexp_f32 v0, v2, v4
vector 0x7ff0000000000000, 1, 0x7fffffff, 0, v_ldexp_f64 v[0:1], v[2:3], v4
vector 0x3ff0000000000000, 1, 1074, 0, v_ldexp_f64 v[0:1], v[2:3], v4
vector 0x3800, 0x4000, 0xfffe, 0, v_ldexp_f16 v0, v2, v4

vector 0xbf000000, 0xc0000000, 0, 0, v_rcp_f32 v0, v2
vector 0x7f800000, 0x00400000, 0, 0, v_rcp_f32 v0, v2
vector 0x3f000000, 0x40800000, 0, 0, v_rsq_f32 v0, v2
vector 0xff800000, 0x80000000, 0, 0, v_rsq_f32 v0, v2
vector 0x3fb504f3, 0x3f000000, 0, 0, v_exp_f32 v0, v2
vector 0, 0xc3020000, 0, 0, v_exp_f32 v0, v2
vector 0x40000000, 0x40800000, 0, 0, v_log_f32 v0, v2
vector 0xff800000, 1, 0, 0, v_log_f32 v0, v2
vector 0x3f800000, 0x3e800000, 0, 0, v_sin_f32 v0, v2
vector 0xbf3504f3, 0x3f200000, 0, 0, v_sin_f32 v0, v2
vector 0xbf800000, 0x3f000000, 0, 0, v_cos_f32 v0, v2
vector 0x3800, 0x4000, 0, 0, v_rcp_f16 v0, v2
vector 0x4000, 0x4400, 0, 0, v_sqrt_f16 v0, v2
vector 0x3800, 0x4400, 0, 0, v_rsq_f16 v0, v2
vector 0x4400, 0x4000, 0, 0, v_exp_f16 v0, v2
vector 0x4000, 0x4400, 0, 0, v_log_f16 v0, v2
vector 0xbc00, 0x3a00, 0, 0, v_sin_f16 v0, v2
vector 0x3c00, 0x3c00, 0, 0, v_cos_f16 v0, v2
vector 0xaaaafc00, 0x3c00, 0x8000, 0x3c00, v_div_fixup_f16 v0, v2, v4, v6
// The three leading pieces of 2/pi.
vector 0x3fe45f306dc9c882, 0x3ff0000000000000, 0, 0, v_trig_preop_f64 v[0:1], v[2:3], v4
vector 0x3c94a7f09d5f47d4, 0x3ff0000000000000, 1, 0, v_trig_preop_f64 v[0:1], v[2:3], v4
vector 0x394a6ee06db14acc, 0x3ff0000000000000, 2, 0, v_trig_preop_f64 v[0:1], v[2:3], v4
vector 0x3c94a7f09d5f47d4, 0x46a0000000000000, 0, 0, v_trig_preop_f64 v[0:1], v[2:3], v4
vector 0x40400000, 0x3f800000, 0xc0400000, 0x40000000, v_cubeid_f32 v0, v2, v4, v6
vector 0x3f800000, 0x3f800000, 0xc0400000, 0x40000000, v_cubesc_f32 v0, v2, v4, v6
vector 0xc0000000, 0x3f800000, 0xc0400000, 0x40000000, v_cubetc_f32 v0, v2, v4, v6
vector 0xc0c00000, 0x3f800000, 0xc0400000, 0x40000000, v_cubema_f32 v0, v2, v4, v6

vector 0x7fffffff, 0x7f800000, 0, 0, v_cvt_i32_f32 v0, v2
vector 0, 0x7fc00000, 0, 0, v_cvt_i32_f32 v0, v2
vector 0, 0xc0000000, 0, 0, v_cvt_u32_f32 v0, v2
vector 0xfffffffe, 0xbfc00000, 0, 0, v_cvt_flr_i32_f32 v0, v2
vector 0xffffffff, 0xbfc00000, 0, 0, v_cvt_rpi_i32_f32 v0, v2
vector 0xbf000000, 8, 0, 0, v_cvt_off_f32_i4 v0, v2
vector 0x40400000, 0x01030204, 0, 0, v_cvt_f32_ubyte2 v0, v2
vector 0x7bff3c01, 0x3f803fff, 0x7f000000, 0, v_cvt_pkrtz_f16_f32 v0, v2, v4
vector 0x7fff8001, 0xc0000000, 0x3f800000, 0, v_cvt_pknorm_i16_f32 v0, v2, v4
vector 0x40000000, 0xc0000000, 0x3e800000, 0, v_cvt_pknorm_u16_f32 v0, v2, v4
vector 0x20008001, 0xbc00, 0x3400, 0, v_cvt_pknorm_i16_f16 v0, v2, v4
vector 0xffff, 0x4000, 0, 0, v_cvt_norm_u16_f16 v0, v2
vector 0x5ffff, 0x10000, 5, 0, v_cvt_pk_u16_u32 v0, v2, v4
vector 0x80007fff, 0x10000, -0x10000, 0, v_cvt_pk_i16_i32 v0, v2, v4
vector 0x11033344, 0x40400000, 2, 0x11223344, v_cvt_pk_u8_f32 v0, v2, v4, v6
vector 0xaaaaffaa, 0x44000000, 1, 0, v_cvt_pkaccum_u8_f32 v0, v2, v4
vector 0x00ff, 0xffff0100, 0, 0, v_sat_pk_u8_i16 v0, v2
vector 0xc0003c00, 0x3c000000, 0x4000, 0, v_pack_b32_f16 v0, v2, -v4 op_sel:[1,0,0]

compare 0, 0x7fc00000, 0, v_cmp_lg_f32 vcc, v2, v4
compare 1, 0x7fc00000, 0, v_cmp_neq_f32 vcc, v2, v4
compare 1, 0x7e00, 0, v_cmp_u_f16 vcc, v2, v4
compare 1, 0x80000000, 0, v_cmp_eq_f32 vcc, v2, v4
compare 1, 0x1ffff, 0, v_cmp_lt_i16 vcc, v2, v4
compare 1, 0x7f800001, 1, v_cmp_class_f32 vcc, v2, v4
compare 1, 0x80000001, 0x10, v_cmp_class_f32 vcc, v2, v4
compare 0, 0x80000001, 0x3ef, v_cmp_class_f32 vcc, v2, v4
compare 1, 0x7c00, 0x200, v_cmp_class_f16 vcc, v2, v4
compare 1, 0x8000000000000000, 0x20, v_cmp_class_f64 vcc, v[2:3], v4
// Disabled lanes compare false, and v_cmpx narrows EXEC.
s_mov_b64 exec, 0x3c
v_cmpx_gt_u32 s[0:1], 4, v255
s_mov_b64 s[2:3], exec
s_mov_b64 exec, -1
expect_s64 0, 0xc
expect_s64 2, 0xc

// Packed and mixed operations. A constant fills only the low element.
vector 0x00070003, 0x00020001, 0x00050002, 0, v_pk_add_u16 v0, v2, v4
vector 0x00030004, 0x00020001, 0x00050002, 0, v_pk_add_u16 v0, v2, v4 op_sel:[1,0] op_sel_hi:[0,0]
vector 0x00020004, 0x00020001, 0, 0, v_pk_add_u16 v0, v2, 3
vector 0x7fff8000, 0x7fff8000, 0xffff0001, 0, v_pk_sub_i16 v0, v2, v4 clamp
vector 0x3c000000, 0x40003c00, 0, 0, v_pk_add_f16 v0, v2, 1.0 op_sel_hi:[1,0] neg_lo:[0,1] neg_hi:[0,1]
vector 0x40004000, 0x40003c00, 0, 0, v_pk_add_f16 v0, v2, 1.0
vector 0xc040000040800000, 0x400000003f800000, 0x4080000040400000, 0, v_pk_mul_f32 v[0:1], v[2:3], v[4:5] op_sel:[0,1] op_sel_hi:[0,0] neg_hi:[1,0]
vector 0x300000002, 0x200000001, 0x400000003, 0, v_pk_mov_b32 v[0:1], v[2:3], v[4:5] op_sel:[1,0]
set v, 2, 0x3c003c00
v_mov_b32 v0, 0x40003c00
v_pk_fmac_f16 v0, v2, v2
expect_v 0, 0, 0x42004000
vector 0x40a00000, 0x40000000, 0x40400000, 0x3c00, v_fma_mix_f32 v0, v2, v4, -v6 op_sel:[1,0,0] op_sel_hi:[1,0,1]
vector 0x4700aaaa, 0xc000, 0x40400000, 0, v_fma_mixhi_f16 v0, |v2|, v4, 1.0 op_sel_hi:[1,0,0]

vector 0x00003500, 0x11223344, 0x00020000, 0, v_add_u32_sdwa v0, v2, v4 dst_sel:BYTE_1 dst_unused:UNUSED_PAD src0_sel:BYTE_1 src1_sel:WORD_1
vector 0xffff8000, 0x80, 0, 0, v_mov_b32_sdwa v0, v2 dst_sel:BYTE_1 dst_unused:UNUSED_SEXT src0_sel:BYTE_0
vector 0xff80aaaa, 0x80000000, 0, 0, v_mov_b32_sdwa v0, sext(v2) dst_sel:WORD_1 dst_unused:UNUSED_PRESERVE src0_sel:BYTE_3
vector 0xc0000000, 0x40000000, 0, 0, v_cvt_f32_f16_sdwa v0, -v2 dst_sel:DWORD dst_unused:UNUSED_PAD src0_sel:WORD_1

// Clamp, the output modifier and the modes.
vector 0x3f800000, 0x40000000, 0, 0, v_add_f32 v0, v2, v4 clamp
vector 0, 0x7fc00000, 0, 0, v_add_f32 v0, v2, v4 clamp
vector 0, 0xbc00, 0, 0, v_add_f16 v0, v2, v4 clamp
vector 0x3f800000, 0x3f800000, 0, 0, v_add_f32 v0, v2, v4 mul:4
mode 0
vector 0x40800000, 0x3f800000, 0, 0, v_add_f32 v0, v2, v4 mul:4
vector 0x3fe0000000000000, 0x3ff0000000000000, 0, 0, v_add_f64 v[0:1], v[2:3], v[4:5] div:2
vector 0x7fc00000, 0x7fc00000, 0, 0, v_add_f32 v0, v2, v4 clamp
vector 0x3f800000, 0x3f800000, 0x7f800001, 0, v_min_f32 v0, v2, v4
vector 0, 1, 1, 0, v_add_f64 v[0:1], v[2:3], v[4:5]
vector 0, 1, 1, 0, v_add_f16 v0, v2, v4
compare 1, 1, 0, v_cmp_eq_f32 vcc, v2, v4
compare 1, 1, 0x80, v_cmp_class_f32 vcc, v2, v4
mode 0x10
vector 0x00800000, 0x00400000, 0x00400000, 0, v_add_f32 v0, v2, v4
vector 0x80000000, 0x80800000, 0x3f000000, 0, v_mul_f32 v0, v2, v4
mode 0x20
vector 0, 0x00400000, 0x00400000, 0, v_add_f32 v0, v2, v4
vector 0x80400000, 0x80800000, 0x3f000000, 0, v_mul_f32 v0, v2, v4
mode 0x8003f0
vector 0x7bff, 0x7bff, 0x7bff, 0, v_add_f16 v0, v2, v4
vector 0x7c00, 0x7c00, 0x7bff, 0, v_add_f16 v0, v2, v4
s_endpgm
