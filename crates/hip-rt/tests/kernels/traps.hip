// Kernels that end badly, for the tests of the trap handler.
//
// build: traps.bundle --offload-arch=gfx90a,gfx942,gfx1030,gfx1100,gfx1201

#define KERNEL extern "C" __attribute__((global)) void

KERNEL aborts(unsigned *) { __builtin_trap(); }

KERNEL aborts_in_one_wave(unsigned *) {
  if (__builtin_amdgcn_workgroup_id_x() == 1 && __builtin_amdgcn_workitem_id_x() == 70) __builtin_trap();
  __builtin_amdgcn_s_barrier();
}

KERNEL unknown_trap(unsigned *) { asm volatile("s_trap 9"); }

KERNEL illegal_instruction(unsigned *) { asm volatile(".long 0xbfff0000"); }

KERNEL misaligned_atomic(char *out) { __atomic_fetch_add((unsigned *)(out + 1), 1, __ATOMIC_RELAXED); }

// The condition code is set before the trap, and read after it.
KERNEL debug_trap(unsigned *out) {
  unsigned set, clear;
  asm volatile("s_cmp_eq_u32 0, 0\n s_trap 3\n s_cselect_b32 %0, 40, 0\n"
               "s_cmp_eq_u32 0, 1\n s_trap 3\n s_cselect_b32 %1, 0, 2"
               : "=s"(set), "=s"(clear)::"scc");
  *out = set + clear;
}
