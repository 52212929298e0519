// Kernels for the tests of the model. All but `positions` expect work-groups of 64.
// build: kernels.gfx90a.co
// build: kernels.preload.gfx90a.co -mllvm -amdgpu-kernarg-preload-count=2
// build: kernels.gfx942.co
// build: kernels.preload.gfx942.co -mllvm -amdgpu-kernarg-preload-count=2
// build: kernels.gfx1030.co
// build: kernels.wave64.gfx1030.co -mwavefrontsize64
// build: kernels.gfx1100.co
// build: kernels.wave64.gfx1100.co -mwavefrontsize64 -mcumode
// build: kernels.gfx1201.co
#define KERNEL extern "C" __attribute__((global)) void
#define ID (__builtin_amdgcn_workgroup_id_x() * 64 + __builtin_amdgcn_workitem_id_x())
using Word = unsigned;
using Long = unsigned long;

__attribute__((device)) static void await(Word *word, Word least) {
  while (__hip_atomic_load(word, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM) < least) __builtin_amdgcn_s_sleep(1);
}

__attribute__((device)) static void synchronise() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

KERNEL number(Word *out, Long first) { out[ID] = first + ID; }

KERNEL copy(Word *out, const Word *in) { out[ID] = in[ID]; }

// Two kernels of one shape, so that either can replace the other.
KERNEL one(Word *out) { *out = 1; }
KERNEL two(Word *out) { *out = 2; }

// Says in gate[0] that it runs, and copies once gate[1] is set.
KERNEL gated_copy(Word *out, const volatile Word *in, Word *gate) {
  __hip_atomic_store(gate, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM);
  await(gate + 1, 1);
  out[ID] = in[ID];
}

// Reads its packet only once gate[1] is set.
KERNEL gated_grid_size(Word *out, Word *gate) {
  __hip_atomic_store(gate, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM);
  await(gate + 1, 1);
  *out = ((const volatile Word *)__builtin_amdgcn_dispatch_ptr())[3];
}

KERNEL publish(Word *out) {
  *out = 7;
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "");
}

// No work-group ends until all have begun.
KERNEL meet(Word *count, Long groups) {
  if (__builtin_amdgcn_workitem_id_x() == 0) __hip_atomic_fetch_add(count, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
  await(count, groups);
}

#if defined(__gfx90a__) || defined(__gfx1030__)
KERNEL expect_groups(Long groups) { __builtin_amdgcn_ds_gws_init(groups - 1, 0); }

// Each work-group counts itself, waits at the global barrier, and notes how many it then finds.
KERNEL meet_at_barrier(Word *counts, Long groups) {
  if (__builtin_amdgcn_workitem_id_x() != 0) return;
  __hip_atomic_fetch_add(counts, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
  __builtin_amdgcn_ds_gws_barrier(groups - 1, 0);
  counts[1 + ID / 64] = __hip_atomic_load(counts, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}
#endif

// Counts the visits to each point of a 16 by 16 by 16 box, in work-groups of 4 by 3 by 7.
KERNEL positions(Word *visits) {
  Word x = __builtin_amdgcn_workgroup_id_x() * 4 + __builtin_amdgcn_workitem_id_x();
  Word y = __builtin_amdgcn_workgroup_id_y() * 3 + __builtin_amdgcn_workitem_id_y();
  Word z = __builtin_amdgcn_workgroup_id_z() * 7 + __builtin_amdgcn_workitem_id_z();
  __hip_atomic_fetch_add(&visits[(z * 16 + y) * 16 + x], 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

// The sleep lets other waves write their scratch before this one reads its own.
KERNEL spill(Word *out, Long index) {
  volatile Word cells[32];
  for (Word i = 0; i < 32; i++) cells[i] = ID * 100 + i;
  __builtin_amdgcn_s_sleep(1);
  out[ID] = cells[index];
}

KERNEL reverse(Word *out) {
  __attribute__((shared)) volatile Word cells[64];
  cells[__builtin_amdgcn_workitem_id_x()] = ID;
  __builtin_amdgcn_s_barrier();
  out[ID] = cells[63 - __builtin_amdgcn_workitem_id_x()];
}

// Multiplies two n by n matrices, in tiles of 8 by 8.
KERNEL product(float *out, const float *a, const float *b, Long size) {
  __attribute__((shared)) float left[8][8], right[8][8];
  Word n = size, tile = __builtin_amdgcn_workgroup_id_x();
  Word x = __builtin_amdgcn_workitem_id_x() % 8, y = __builtin_amdgcn_workitem_id_x() / 8;
  Word column = tile % (n / 8) * 8 + x, row = tile / (n / 8) * 8 + y;
  float sum = 0;
  for (Word k = 0; k < n; k += 8) {
    left[y][x] = a[row * n + k + x];
    right[y][x] = b[(k + y) * n + column];
    synchronise();
    for (Word i = 0; i < 8; i++) sum += left[y][i] * right[i][x];
    synchronise();
  }
  out[row * n + column] = sum;
}

KERNEL trap(Word *out) {
  asm volatile("s_trap 2");
  *out = 1;
}

KERNEL illegal() { asm volatile(".long 0xffffffff"); }

#ifdef __gfx90a__
// No kernel, but a trap handler: it reports exception 2 with the queue's doorbell, and halts.
KERNEL trap_handler() {
  asm volatile(
      "s_sendmsg sendmsg(MSG_GET_DOORBELL)\n"
      "s_and_b32 m0, exec_lo, 0x3ff\n"
      "s_or_b32 m0, m0, 0x800\n"
      "s_sendmsg sendmsg(MSG_INTERRUPT)\n"
      "s_sethalt 1\n"
      "s_and_b32 ttmp1, ttmp1, 0xffff\n"
      "s_rfe_b64 ttmp[0:1]");
}
#endif
