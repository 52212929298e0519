// Macros for worked cases. tests/emu/cases.rs runs them in one wave, in which v255 holds the
// lane's number, MODE is HIP's (0x3f0), LDS has 1024 bytes, and the 4096 bytes at 0x1000 each hold
// the low byte of their address. The 64 KiB at 0x100000 are for scratch, and from gfx942 on the
// wave starts with its scratch there.

// A routine that the tests can find by name.
.macro routine name
  .p2align 2
  .globl \name
  .protected \name
  .type \name,@object
  .size \name, 4
\name:
.endm

// Stops the wave. The test compares registers with the record that follows, and jumps over it.
.macro expect file, index, words, lane, value, text:vararg
  s_trap 7
  .byte \file, \index, \words, \lane
  .quad \value
  .asciz "\text"
  // LLVM 19 never finishes if it has to pad part of a word with s_nop.
  .p2align 2, 0xff
.endm

.macro expect_s index, value
  expect 0, \index, 1, 0, \value, s\index
.endm

.macro expect_s64 index, value
  expect 0, \index, 2, 0, \value, s\index
.endm

.macro expect_v index, lane, value
  expect 1, \index, 1, \lane, \value, v\index
.endm

.macro expect_v64 index, lane, value
  expect 1, \index, 2, \lane, \value, v\index
.endm

.macro set file, first, value
  \file\()_mov_b32 \file[\first], (\value) & 0xffffffff
  \file\()_mov_b32 \file[\first + 1], ((\value) >> 32) & 0xffffffff
.endm

.macro mode value
  s_setreg_imm32_b32 hwreg(HW_REG_MODE), \value
.endm

// The lane that `vector` checks. A file whose waves all have 64 lanes may set it to 63.
.set CHECKED_LANE, 31

// That lane of v[0:1], from v[2:3], v[4:5] and v[6:7]. It starts as 0xaaaaaaaa.
.macro vector result, a, b, c, instruction:vararg
  set v, 0, 0xaaaaaaaa
  set v, 2, \a
  set v, 4, \b
  set v, 6, \c
  \instruction
  expect 1, 0, 2, CHECKED_LANE, \result, \instruction
.endm

// The same, for lane 0 of vcc as well.
.macro flagged result, flag, a, b, c, instruction:vararg
  vector \result, \a, \b, \c, \instruction
  s_and_b32 s0, vcc_lo, 1
  expect 0, 0, 1, 0, \flag, vcc of \instruction
.endm

.macro compare flag, a, b, instruction:vararg
  flagged 0xaaaaaaaa, \flag, \a, \b, 0, \instruction
.endm

// s[0:1] and SCC from s[2:3] and s[4:5]. They start as 0xaaaaaaaa and 1.
.macro scalar result, scc, a, b, instruction:vararg
  set s, 0, 0xaaaaaaaa
  set s, 2, \a
  set s, 4, \b
  s_cmp_eq_u32 0, 0
  \instruction
  s_cselect_b32 s6, 1, 0
  expect 0, 0, 2, 0, \result, \instruction
  expect 0, 6, 1, 0, \scc, scc of \instruction
.endm

// One lane of v0, which starts as 99, from v2, which is 100 plus the lane's number.
.macro across lane, result, instruction:vararg
  s_or_saveexec_b64 s[8:9], -1
  v_mov_b32 v0, 99
  v_add3_u32 v2, 50, 50, v255
  s_mov_b64 exec, s[8:9]
  \instruction
  expect 1, 0, 1, \lane, \result, \instruction
.endm
