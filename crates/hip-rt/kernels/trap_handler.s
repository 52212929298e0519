// What a wave runs after a trap or an exception, on gfx9 up to gfx90a.
//
// The driver's own handler runs first, and jumps here unless the wave is only being preempted. A
// fatal cause is written to host memory, where it sets an event, and the wave then halts for good.
// The driver's queue errors are not used, since Linux 6.1 has none.
//
// build: trap_handler.gfx9.co -mcpu=gfx90a

// On entry:
//   ttmp[0:1]    the PC in bits 0-47, the trap's number in 48-55, and whether the host sent it in 56
//   ttmp11       bits 15-20 of IB_STS, in bits 26-31
//   ttmp12       STATUS
//   ttmp[14:15]  the address of aql-queue's `TrapReport`
// ttmp[2:5] are free.

.set REPORT_CAUSES, 0
.set REPORT_EVENT_ID, 4
.set REPORT_MAILBOX, 8

// The driver's exception codes, as the bits that it would set for them.
.set CAUSE_ABORT, 1 << 0
.set CAUSE_TRAP, 1 << 1
.set CAUSE_ARITHMETIC, 1 << 2
.set CAUSE_ILLEGAL_INSTRUCTION, 1 << 3
.set CAUSE_PAGE_FAULT, 1 << 4
.set CAUSE_APERTURE, 1 << 5

.set TRAPSTS_MEMORY_VIOLATION, 8
.set TRAPSTS_ILLEGAL_INSTRUCTION, 11
.set TRAPSTS_XNACK_ERROR, 28
.set STATUS_HALT, 13
.set SENT_BY_HOST, 24
.set ABORT_TRAP, 2
.set DEBUG_TRAP, 3

// Makes `cause` the one in ttmp2, if TRAPSTS has `bit`.
.macro blame bit, cause
  s_bitcmp1_b32 ttmp3, \bit
  s_cselect_b32 ttmp2, \cause, ttmp2
.endm

.text
.globl trap_handler
.protected trap_handler
.type trap_handler, @object
.p2align 8
trap_handler:
  // Arithmetic flags are always recorded, and count only where the kernel enabled them.
  s_getreg_b32 ttmp3, hwreg(HW_REG_TRAPSTS)
  s_getreg_b32 ttmp2, hwreg(HW_REG_MODE, 12, 7)
  s_and_b32 ttmp2, ttmp2, ttmp3
  s_cselect_b32 ttmp2, CAUSE_ARITHMETIC, 0
  blame TRAPSTS_ILLEGAL_INSTRUCTION, CAUSE_ILLEGAL_INSTRUCTION
  blame TRAPSTS_MEMORY_VIOLATION, CAUSE_APERTURE
  blame TRAPSTS_XNACK_ERROR, CAUSE_PAGE_FAULT
  s_cmp_lg_u32 ttmp2, 0
  s_cbranch_scc1 .Lreport

  // Profilers interrupt waves, which go on where they were.
  s_bitcmp1_b32 ttmp1, SENT_BY_HOST
  s_cbranch_scc1 .Lreturn

  s_bfe_u32 ttmp3, ttmp1, 16 | 8 << 16
  s_cmp_eq_u32 ttmp3, ABORT_TRAP
  s_cselect_b32 ttmp2, CAUSE_ABORT, CAUSE_TRAP
  s_cmp_lg_u32 ttmp3, DEBUG_TRAP
  s_cbranch_scc1 .Lreport

  // With no debugger, a debug trap is stepped over.
  s_add_u32 ttmp0, ttmp0, 4
  s_addc_u32 ttmp1, ttmp1, 0
  s_branch .Lreturn

.Lreport:
  // Plain stores need no PCIe atomics. Of several waves' causes, any one will do.
  s_store_dword ttmp2, ttmp[14:15], REPORT_CAUSES glc
  s_waitcnt lgkmcnt(0)
  s_load_dword ttmp3, ttmp[14:15], REPORT_EVENT_ID glc
  s_load_dwordx2 ttmp[4:5], ttmp[14:15], REPORT_MAILBOX glc
  s_waitcnt lgkmcnt(0)
  s_store_dword ttmp3, ttmp[4:5], 0 glc
  s_waitcnt lgkmcnt(0)
  s_dcache_wb
  s_waitcnt lgkmcnt(0)
  s_mov_b32 m0, ttmp3
  s_nop 0
  s_sendmsg sendmsg(MSG_INTERRUPT)
  s_waitcnt lgkmcnt(0)

  // The wave must not end, or its dispatch would pass for complete. Nor can it halt where it was:
  // the driver fails to preempt a wave that is halted at an s_endpgm.
  s_getpc_b64 ttmp[0:1]
.Lhere:
  s_add_u32 ttmp0, ttmp0, .Lhalted - .Lhere
  s_addc_u32 ttmp1, ttmp1, 0
  s_bitset1_b32 ttmp12, STATUS_HALT

.Lreturn:
  s_and_b32 ttmp1, ttmp1, 0xffff
  s_lshr_b32 ttmp2, ttmp11, 26
  s_lshl_b32 ttmp2, ttmp2, 15
  s_setreg_b32 hwreg(HW_REG_IB_STS), ttmp2
  // EXECZ and VCCZ follow writes of their registers, and no write of STATUS.
  s_and_b64 exec, exec, exec
  s_and_b64 vcc, vcc, vcc
  s_setreg_b32 hwreg(HW_REG_STATUS), ttmp12
  s_rfe_b64 ttmp[0:1]

.Lhalted:
  s_sethalt 1
  s_branch .Lhalted
.size trap_handler, . - trap_handler
