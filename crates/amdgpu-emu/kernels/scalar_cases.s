// Scalar operations and control, with results worked out from the ISA manual.
.include "cases.inc"
routine cases

scalar 1, 1, 0xffffffff, 2, s_add_u32 s0, s2, s4
scalar 1, 0, 0xffffffff, 2, s_add_i32 s0, s2, s4
scalar 0x80000000, 1, 0x7fffffff, 1, s_add_i32 s0, s2, s4
scalar 0xffffffff, 1, 1, 2, s_sub_u32 s0, s2, s4
scalar 0x7fffffff, 1, 0x80000000, 1, s_sub_i32 s0, s2, s4
scalar 0, 1, 0xffffffff, 0, s_addc_u32 s0, s2, s4
scalar 0xffffffff, 1, 5, 5, s_subb_u32 s0, s2, s4
scalar 0xaaaaaaa9, 0, 0, 0, s_addk_i32 s0, 0xffff
scalar 0xaaaaaaac, 1, 0, 0, s_mulk_i32 s0, 0xfffe
scalar 0xfffffffe, 1, -1, -1, s_mul_hi_u32 s0, s2, s4
scalar 0xffffffff, 1, -1, 2, s_mul_hi_i32 s0, s2, s4
scalar 7, 1, 0x80000001, 5, s_lshl1_add_u32 s0, s2, s4
scalar 17, 0, 3, 5, s_lshl2_add_u32 s0, s2, s4
scalar 29, 0, 3, 5, s_lshl3_add_u32 s0, s2, s4
scalar 53, 0, 3, 5, s_lshl4_add_u32 s0, s2, s4
scalar 0x80000000, 1, 0x80000000, 0, s_abs_i32 s0, s2
scalar 0x7fffffff, 1, 0x80000000, 1, s_absdiff_i32 s0, s2, s4
scalar 3, 1, 2, 5, s_absdiff_i32 s0, s2, s4
scalar 0xffffffff, 1, -1, 1, s_min_i32 s0, s2, s4
scalar 1, 0, -1, 1, s_min_u32 s0, s2, s4
scalar 1, 0, -1, 1, s_max_i32 s0, s2, s4
scalar 0xffffffff, 1, -1, 1, s_max_u32 s0, s2, s4

// Constants widen by the operand's type.
scalar 0xffff8000, 1, 0, 0, s_movk_i32 s0, 0x8000
scalar -16, 1, 0, 0, s_mov_b64 s[0:1], -16
scalar 0x3ff0000000000000, 1, 0, 0, s_mov_b64 s[0:1], 1.0
scalar 0x3e22f983, 1, 0, 0, s_mov_b32 s0, 0.15915494
scalar 0x80000000, 1, 0, 0, s_mov_b64 s[0:1], 0x80000000
scalar 0x0001000000000000, 1, 0, 0, s_mov_b64 s[0:1], src_shared_base
scalar 0x00020000ffffffff, 1, 0, 0, s_mov_b64 s[0:1], src_private_limit
scalar 1, 1, 0, 0, s_mov_b32 s0, src_scc
scalar 0, 1, 0, 0, s_mov_b32 s0, src_execz

scalar 0x500000005, 1, 0x500000005, 0, s_cmov_b64 s[0:1], s[2:3]
s_cmp_eq_u32 0, 1
s_cmov_b32 s0, 9
s_cmovk_i32 s1, 9
expect_s64 0, 0x500000005
scalar 0xffffff80, 1, 0x180, 0, s_sext_i32_i8 s0, s2
scalar 0xffff8000, 1, 0x18000, 0, s_sext_i32_i16 s0, s2
scalar 0x44442222, 1, 0x11112222, 0x33334444, s_pack_ll_b32_b16 s0, s2, s4
scalar 0x33332222, 1, 0x11112222, 0x33334444, s_pack_lh_b32_b16 s0, s2, s4
scalar 0x33331111, 1, 0x11112222, 0x33334444, s_pack_hh_b32_b16 s0, s2, s4

scalar 0, 0, 0xc, 3, s_and_b32 s0, s2, s4
scalar 4, 1, 0xc, 0xa, s_andn2_b32 s0, s2, s4
scalar 0xfffffffd, 1, 0xc, 0xa, s_orn2_b32 s0, s2, s4
scalar 0xfffffff7, 1, 0xc, 0xa, s_nand_b32 s0, s2, s4
scalar 0xfffffff1, 1, 0xc, 0xa, s_nor_b32 s0, s2, s4
scalar 0xfffffff9, 1, 0xc, 0xa, s_xnor_b32 s0, s2, s4
scalar -3, 1, 0xc, 0xa, s_orn2_b64 s[0:1], s[2:3], s[4:5]
scalar -9, 1, 0xc, 0xa, s_nand_b64 s[0:1], s[2:3], s[4:5]
scalar -15, 1, 0xc, 0xa, s_nor_b64 s[0:1], s[2:3], s[4:5]
scalar -7, 1, 0xc, 0xa, s_xnor_b64 s[0:1], s[2:3], s[4:5]
scalar 6, 1, 3, 33, s_lshl_b32 s0, s2, s4
scalar 0x600000000, 1, 3, 33, s_lshl_b64 s[0:1], s[2:3], s4
scalar -2, 1, 0x8000000000000000, 62, s_ashr_i64 s[0:1], s[2:3], s4
scalar 0x70, 1, 3, 4, s_bfm_b32 s0, s2, s4
scalar 0x1ffffffff0, 1, 33, 4, s_bfm_b64 s[0:1], s2, s4
scalar 0xbc, 1, 0xabcd, 0x80004, s_bfe_u32 s0, s2, s4
scalar 0xffffffbc, 1, 0xabcd, 0x80004, s_bfe_i32 s0, s2, s4
scalar 0, 0, 0xabcd, 4, s_bfe_i32 s0, s2, s4
scalar 0x8, 1, 0x80000000, 0x20001c, s_bfe_u32 s0, s2, s4
scalar 0xab, 1, 0xab00000000, 0x80020, s_bfe_u64 s[0:1], s[2:3], s4
scalar 0xffffffff80000000, 1, 0x80000000, 0x200000, s_bfe_i64 s[0:1], s[2:3], s4
scalar 0xaaaaaaa8, 1, 33, 0, s_bitset0_b32 s0, s2
scalar 0xaaaaaaab, 1, 32, 0, s_bitset1_b32 s0, s2
scalar 0xaaaaaaa2, 1, 3, 0, s_bitset0_b64 s[0:1], s2
scalar 0x1aaaaaaaa, 1, 32, 0, s_bitset1_b64 s[0:1], s2
scalar 0xc000000000000000, 1, 3, 0, s_brev_b64 s[0:1], s[2:3]
scalar 0xc000000000000033, 1, 0x80000005, 0, s_bitreplicate_b64_b32 s[0:1], s2
scalar 0xf0f, 1, 0x201, 0, s_wqm_b32 s0, s2
scalar 0xf0000000f0, 1, 0x8000000030, 0, s_wqm_b64 s[0:1], s[2:3]
scalar 5, 1, 0x201, 0, s_quadmask_b32 s0, s2
scalar 0x202, 1, 0x8000000030, 0, s_quadmask_b64 s[0:1], s[2:3]
scalar 0, 0, -1, 0, s_bcnt0_i32_b32 s0, s2
scalar 62, 1, 5, 0, s_bcnt0_i32_b64 s0, s[2:3]
scalar 2, 1, 0xb, 0, s_ff0_i32_b32 s0, s2
scalar 32, 1, 0xffffffff, 0, s_ff0_i32_b64 s0, s[2:3]
scalar 0xffffffff, 1, 0, 0, s_ff1_i32_b32 s0, s2
scalar 33, 1, 0x200000000, 0, s_ff1_i32_b64 s0, s[2:3]
scalar 16, 1, 0xcccc, 0, s_flbit_i32_b32 s0, s2
scalar 0xffffffff, 1, 0, 0, s_flbit_i32_b64 s0, s[2:3]
scalar 16, 1, 0xffff3333, 0, s_flbit_i32 s0, s2
scalar 0xffffffff, 1, -1, 0, s_flbit_i32 s0, s2
scalar 62, 1, -3, 0, s_flbit_i32_i64 s0, s[2:3]

scalar 0xaaaaaaaa, 1, -1, 0, s_cmpk_eq_i32 s2, 0xffff
scalar 0xaaaaaaaa, 0, -1, 0, s_cmpk_eq_u32 s2, 0xffff
scalar 0xaaaaaaaa, 0, 5, 0, s_cmpk_lt_i32 s2, 0x8000
scalar 0xaaaaaaaa, 1, 5, 0, s_cmpk_lt_u32 s2, 0x8000
scalar 0xaaaaaaaa, 0, -1, 0, s_cmp_ge_i32 s2, s4
scalar 0xaaaaaaaa, 1, 7, 7, s_cmp_le_i32 s2, s4
scalar 0xaaaaaaaa, 0, 0x100000000, 0, s_cmp_eq_u64 s[2:3], s[4:5]
scalar 0xaaaaaaaa, 0, 2, 33, s_bitcmp0_b32 s2, s4
scalar 0xaaaaaaaa, 1, 2, 33, s_bitcmp0_b64 s[2:3], s4
scalar 0xaaaaaaaa, 0, 2, 33, s_bitcmp1_b64 s[2:3], s4

// The source is 0xc and EXEC 0xa.
.macro exec_case name, saved, new
  s_mov_b64 exec, 0xa
  scalar \saved, 1, 0xc, 0, \name s[0:1], s[2:3]
  s_mov_b64 s[0:1], exec
  expect 0, 0, 2, 0, \new, exec of \name
.endm
exec_case s_and_saveexec_b64, 0xa, 8
exec_case s_or_saveexec_b64, 0xa, 0xe
exec_case s_xor_saveexec_b64, 0xa, 6
exec_case s_andn1_saveexec_b64, 0xa, 2
exec_case s_andn2_saveexec_b64, 0xa, 4
exec_case s_orn1_saveexec_b64, 0xa, -5
exec_case s_orn2_saveexec_b64, 0xa, -3
exec_case s_nand_saveexec_b64, 0xa, -9
exec_case s_nor_saveexec_b64, 0xa, -15
exec_case s_xnor_saveexec_b64, 0xa, -7
exec_case s_andn1_wrexec_b64, 2, 2
exec_case s_andn2_wrexec_b64, 4, 4
s_mov_b64 exec, -1

s_mov_b32 m0, 2
scalar 8, 1, 7, 8, s_movrels_b32 s0, s2
scalar 0x900000008, 1, 7, 0x900000008, s_movrels_b64 s[0:1], s[2:3]
s_movreld_b32 s10, 5
s_movreld_b64 s[12:13], -1
expect_s 12, 5
expect_s64 14, -1

// Indexing moves only the operands that it names.
v_mov_b32 v12, 12
s_set_gpr_idx_on 2, gpr_idx(SRC0)
v_mov_b32 v0, v10
s_set_gpr_idx_mode gpr_idx(DST)
s_set_gpr_idx_idx 3
v_add_u32 v10, 1, v12
s_set_gpr_idx_off
v_mov_b32 v1, v13
expect_v64 0, 5, 0xd0000000c

s_setvskip 2, 1
v_mov_b32 v0, 0
s_setvskip 2, 0
expect_v 0, 0, 12

s_mov_b32 s0, 0
s_call_b64 s[2:3], .Lcalled
s_add_u32 s0, s0, 1
s_cbranch_cdbgsys .Lreturned
s_add_u32 s0, s0, 2
s_branch .Lreturned
.Lcalled:
s_add_u32 s0, s0, 4
s_setpc_b64 s[2:3]
.Lreturned:
expect_s 0, 7

scalar 0xf, 1, 0, 0, s_getreg_b32 s0, hwreg(HW_REG_MODE, 4, 4)
scalar 0x00010002, 1, 0, 0, s_getreg_b32 s0, hwreg(HW_REG_SH_MEM_BASES)
scalar 1, 1, 0, 0, s_getreg_b32 s0, hwreg(HW_REG_STATUS, 0, 1)
s_mov_b32 s2, 0xfd
s_setreg_b32 hwreg(HW_REG_MODE, 4, 2), s2
scalar 0x3d0, 1, 0, 0, s_getreg_b32 s0, hwreg(HW_REG_MODE)
scalar 0x100000002, 1, 0, 0, s_memtime s[0:1]
scalar 0x300000004, 1, 0, 0, s_memrealtime s[0:1]
s_endpgm
