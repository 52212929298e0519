// Moves between lanes and register files, with results worked out from the ISA manual.
.include "cases.inc"
.set CHECKED_LANE, 63
routine cases

across 21, 122, v_mov_b32 v0, v2 quad_perm:[3,2,1,0]
across 17, 119, v_mov_b32 v0, v2 row_shl:2
across 30, 99, v_mov_b32 v0, v2 row_shl:2
across 30, 0, v_mov_b32 v0, v2 row_shl:2 bound_ctrl:1
across 19, 116, v_mov_b32 v0, v2 row_shr:3
across 18, 99, v_mov_b32 v0, v2 row_shr:3
across 18, 131, v_mov_b32 v0, v2 row_ror:3
across 15, 116, v_mov_b32 v0, v2 wave_shl:1
across 63, 99, v_mov_b32 v0, v2 wave_shl:1
across 63, 100, v_mov_b32 v0, v2 wave_rol:1
across 16, 115, v_mov_b32 v0, v2 wave_shr:1
across 0, 163, v_mov_b32 v0, v2 wave_ror:1
across 17, 130, v_mov_b32 v0, v2 row_mirror
across 25, 130, v_mov_b32 v0, v2 row_half_mirror
across 50, 147, v_mov_b32 v0, v2 row_bcast:15 row_mask:0xa
across 40, 99, v_mov_b32 v0, v2 row_bcast:15 row_mask:0xa
across 50, 131, v_mov_b32 v0, v2 row_bcast:31 row_mask:0xc
across 40, 135, v_mov_b32 v0, v2 row_newbcast:3
across 21, 99, v_mov_b32 v0, v2 row_mirror bank_mask:0xd
across 5, 209, v_add_u32 v0, v2, v2 row_shr:1

across 1, 103, ds_swizzle_b32 v0, v2 offset:swizzle(QUAD_PERM,0,3,2,1)
across 35, 151, ds_swizzle_b32 v0, v2 offset:swizzle(SWAP,16)
across 41, 146, ds_swizzle_b32 v0, v2 offset:swizzle(REVERSE,8)
across 41, 145, ds_swizzle_b32 v0, v2 offset:swizzle(BROADCAST,8,5)
across 63, 132, ds_swizzle_b32 v0, v2 offset:0xc020
across 32, 163, ds_swizzle_b32 v0, v2 offset:0xc420
across 33, 148, ds_swizzle_b32 v0, v2 offset:0xe000
v_lshlrev_b32 v4, 2, v255
across 62, 101, ds_bpermute_b32 v0, v4, v2 offset:12
across 1, 162, ds_permute_b32 v0, v4, v2 offset:12

// A disabled lane is no source.
s_mov_b64 exec, -3
across 2, 99, v_mov_b32 v0, v2 row_shr:1
across 2, 0, v_mov_b32 v0, v2 row_shr:1 bound_ctrl:1
across 0, 0, ds_bpermute_b32 v0, v4, v2 offset:4
across 2, 0, ds_permute_b32 v0, v4, v2 offset:4
across 1, 99, v_mov_b32 v0, v2
across 1, 7, v_writelane_b32 v0, 7, 1
scalar 101, 1, 65, 0, v_readlane_b32 s0, v2, s2
s_mov_b64 exec, 0x30
scalar 104, 1, 0, 0, v_readfirstlane_b32 s0, v2
s_mov_b64 exec, 0
scalar 100, 1, 0, 0, v_readfirstlane_b32 s0, v2
s_mov_b64 exec, -1

across 3, 103, v_swap_b32 v0, v2
expect_v 2, 3, 99
v_accvgpr_write_b32 a0, v255
v_accvgpr_mov_b32 a255, a0
across 9, 9, v_accvgpr_read_b32 v0, a255
s_endpgm
