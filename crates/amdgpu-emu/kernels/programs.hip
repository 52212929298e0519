// Whole kernels for the plain tests and the benchmark.
// build: programs.gfx90a.co
// build: programs.O0.gfx90a.co -O0
// build: programs.flush.gfx90a.co -fgpu-flush-denormals-to-zero
// build: programs.gfx942.co
// build: programs.gfx1030.co
// build: programs.gfx1100.co
// build: programs.wave64.gfx1100.co -mwavefrontsize64
// build: programs.gfx1201.co

#define KERNEL extern "C" __attribute__((global)) void
#define DEVICE __attribute__((device))
#define SHARED __attribute__((shared))

DEVICE static unsigned thread() { return __builtin_amdgcn_workitem_id_x(); }
DEVICE static unsigned group() { return __builtin_amdgcn_workgroup_id_x(); }

DEVICE static void synchronise() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

// The textbook product: each group of 256 threads computes one 16 by 16 tile through LDS.
KERNEL matrix_product(const float *a, const float *b, float *c, unsigned size) {
  SHARED float a_tile[16][16], b_tile[16][16];
  unsigned x = thread() % 16, y = thread() / 16, tiles = size / 16;
  unsigned row = group() / tiles * 16 + y, column = group() % tiles * 16 + x;
  float sum = 0;
  for (unsigned start = 0; start < size; start += 16) {
    a_tile[y][x] = a[row * size + start + x];
    b_tile[y][x] = b[(start + y) * size + column];
    synchronise();
    for (unsigned k = 0; k < 16; k++) sum += a_tile[y][k] * b_tile[k][x];
    synchronise();
  }
  c[row * size + column] = sum;
}

// Each thread replaces a pair with its quotient and the root of its first.
KERNEL divide_floats(float (*pairs)[2]) {
  float *pair = pairs[256 * group() + thread()];
  pair[1] = pair[0] / pair[1];
  pair[0] = __builtin_sqrtf(pair[0]);
}

KERNEL divide_doubles(double (*pairs)[2]) {
  double *pair = pairs[256 * group() + thread()];
  pair[1] = pair[0] / pair[1];
  pair[0] = __builtin_sqrt(pair[0]);
}

// Integer division is built on the float reciprocal.
KERNEL divide_integers(unsigned long (*pairs)[2]) {
  unsigned long *pair = pairs[256 * group() + thread()], a = pair[0], b = pair[1] | 1;
  pair[0] = a / b;
  pair[1] = (unsigned)a % (unsigned)b;
}

DEVICE __attribute__((noinline)) static unsigned fibonacci(unsigned n) {
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

DEVICE __attribute__((noinline)) static void add_to(unsigned *anywhere, unsigned value) { *anywhere += value; }

// Divergent recursion, and one flat access whose lanes reach scratch, LDS and global memory.
KERNEL three_spaces(unsigned (*out)[3]) {
  SHARED unsigned shared[100];
  unsigned own = 1;
  shared[thread()] = 2;
  out[thread()][2] = 3;
  unsigned *places[] = {&own, &shared[thread()], &out[thread()][2]};
  add_to(places[thread() % 3], 10 * fibonacci(thread() % 10));
  out[thread()][0] = own;
  out[thread()][1] = shared[thread()];
}
