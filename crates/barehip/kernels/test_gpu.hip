// The kernels of `barehip test-gpu`. The first bundle serves every GPU that the runtime has kernels of its own for.
// The second is for a ROCm before 6.4, which loads no generic code.
// build: test_gpu.bundle clang-22 --offload-arch=gfx9-generic,gfx908,gfx90a,gfx942,gfx950,gfx10-1-generic,gfx10-3-generic,gfx11-generic,gfx12-generic -mcode-object-version=6 --offload-compress
// build: test_gpu.v5.bundle --offload-arch=gfx906,gfx908,gfx90a,gfx942,gfx1030,gfx1100,gfx1101,gfx1102 -mcode-object-version=5

// All take the same arguments. `n` is the number of work-items, except in `pause`.
#define KERNEL(name) extern "C" __attribute__((global)) void name(unsigned *out, const unsigned *in, unsigned n)

static __attribute__((device)) unsigned item() {
  return __builtin_amdgcn_workgroup_id_x() * __builtin_amdgcn_workgroup_size_x() + __builtin_amdgcn_workitem_id_x();
}

KERNEL(squares) { out[item()] = item() * item(); }

// The same results, by way of an array that cannot be in registers.
KERNEL(squares_through_scratch) {
  volatile unsigned parts[128];
  for (unsigned i = 0; i < 128; i++) parts[i] = item() * i;
  out[item()] = parts[item() % 128] + parts[1] * (item() - item() % 128);
}

KERNEL(trap) { __builtin_trap(); }

// A link of a chain. Each work-item reads what another work-group wrote in the link before. `n` is a power of two.
KERNEL(link) { out[item()] = in[(item() + 65) & (n - 1)] + 1; }

// The same, with more scratch memory than a queue keeps on most GPUs.
KERNEL(link_through_scratch) {
  volatile unsigned parts[1024];
  parts[item() % 4 + n % 1024] = in[(item() + 65) & (n - 1)];
  out[item()] = parts[item() % 4 + n % 1024] + 1;
}

// The same, with so little that a queue keeps it.
KERNEL(link_through_kept_scratch) {
  volatile unsigned parts[8];
  parts[item() % 8] = in[(item() + 65) & (n - 1)];
  out[item()] = parts[item() % 8] + 1;
}

// Sleeps `n` times for some microseconds, or until the host sets `in`.
KERNEL(pause) {
  for (unsigned i = 0; i < n && !__atomic_load_n(in, __ATOMIC_RELAXED); i++) __builtin_amdgcn_s_sleep(127);
}
