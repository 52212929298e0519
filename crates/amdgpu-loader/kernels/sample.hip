// Kernels and variables whose metadata the tests know from this source.
// build: sample.v3.gfx90a.co clang-15 -mcode-object-version=3
// build: sample.v4.gfx90a.co -mcode-object-version=4
// build: sample.v5.gfx90a.co -mcode-object-version=5
// build: sample.v6.gfx11-generic.co -mcode-object-version=6

#define KERNEL extern "C" __attribute__((global))
#define DEVICE __attribute__((device))

DEVICE int table[4] = {10, 20, 30, 40};
DEVICE int *third = &table[2];
DEVICE char zeroed[3 << 20];
DEVICE char empty[0];
__attribute__((constant)) double ratio = 0.5;

struct Triple {
  double x, y, z;
};

KERNEL void mixed(char tag, float *out, short count, Triple by_value) {
  out[__builtin_amdgcn_workgroup_size_x()] = tag + count + by_value.z * ratio + *third + zeroed[count];
}

KERNEL __attribute__((amdgpu_flat_work_group_size(1, 128))) void tiled(int *out) {
  static __attribute__((shared)) int tile[300];
  volatile int spill[40];
  unsigned lane = __builtin_amdgcn_workitem_id_x();
  tile[lane] = spill[lane] = lane;
  __builtin_amdgcn_s_barrier();
  out[lane] = tile[out[0]] + spill[out[1]];
}

static DEVICE __attribute__((noinline)) int fibonacci(int n) {
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

KERNEL void recursive(int *out) { *out = fibonacci(*out); }
