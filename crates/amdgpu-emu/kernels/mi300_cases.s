// What gfx942 adds, with results worked out from the ISA manual.
// build: mi300_cases.gfx942.co
.include "cases.inc"
routine cases

vector 0x123456789, 0x123456789, 0, 0, v_mov_b64 v[0:1], v[2:3]
vector 0x200000005, 0x80000001, 2, 1, v_lshl_add_u64 v[0:1], v[2:3], v4, v[6:7]
vector 0x40e00000, 0x40000000, 0x3f800000, 0, v_fmamk_f32 v0, v2, 0x40400000, v4

// FP8 has a bias of 8 and BF8 one of 16, so 0x40 is one in both.
vector 0x3f800000, 0x400000, 0, 0, v_cvt_f32_fp8_sdwa v0, v2 src0_sel:BYTE_2
vector 0x43700000bf800000, 0x7fc0, 0, 0, v_cvt_pk_f32_fp8 v[0:1], v2
vector 0x476000003f800000, 0x7f400000, 0, 0, v_cvt_pk_f32_bf8_sdwa v[0:1], v2 src0_sel:WORD_1
vector 0x8040aaaa, 0x3f800000, 0x43800000, 0, v_cvt_pk_fp8_f32 v0, v2, v4 op_sel:[0,0,1]
vector 0xaaaa00c0, 0xbf800000, 0x80000000, 0, v_cvt_pk_bf8_f32 v0, v2, v4
mode 0x8003f0
vector 0xaaaa7f40, 0x3f800000, 0x43800000, 0, v_cvt_pk_fp8_f32 v0, v2, v4
mode 0x3f0
// A quarter of the way to the next value goes up for a quarter of all random numbers.
vector 0xaaaa40aa, 0x3f840000, 0xbfffffff, 0, v_cvt_sr_fp8_f32 v0, v2, v4 op_sel:[0,0,1,0]
vector 0x41aaaaaa, 0x3f840000, 0xc0000000, 0, v_cvt_sr_fp8_f32 v0, v2, v4 op_sel:[0,0,1,1]

// Scratch takes a vector address, a scalar one, both or neither.
s_mov_b32 s10, 8
v_mov_b32 v8, 4
scratch_store_dword v8, v255, s10 offset:4
vector 31, 0, 0, 0, scratch_load_dword v0, off, off offset:16
vector 31, 16, 0, 0, scratch_load_dword v0, v2, off
vector 31, 0x100000 + 4 * (4 * 64 + 31), 0, 0, global_load_dword v0, v[2:3], off sc0 sc1

s_mov_b32 m0, 16
set v, 8, 0x1004
global_load_lds_dword v[8:9], off
vector 0x07060504, 20, 0, 0, ds_read_b32 v0, v2

// Only sc0 makes an atomic return. Sums of floats keep their denormals.
s_mov_b64 exec, 1 << 31
vector 0xaaaaaaaa, 0x108000, 1, 0, flat_atomic_add_f32 v[2:3], v4 sc1
vector 1, 0x108000, 0x3f804000, 0, flat_atomic_swap v0, v[2:3], v4 sc0
vector 0x3f804000, 0x108000, 0x3f803f80, 0, global_atomic_pk_add_bf16 v0, v[2:3], v4, off sc0
vector 0x40004040, 0x108000, 0, 0, global_load_dword v0, v[2:3], off

scalar 3, 1, 0, 0, s_getreg_b32 s0, hwreg(HW_REG_XCC_ID, 0, 4)
s_endpgm
