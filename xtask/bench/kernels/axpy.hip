// The benchmark's kernels. The first has four arguments, and the hidden ones that nearly every HIP kernel reads.
//
// build: axpy.bundle --offload-arch=gfx90a,gfx942,gfx1030,gfx1100,gfx1201
// build: axpy.gfx1100.co
// build: axpy.generic.bundle clang-22 --offload-arch=gfx9-generic,gfx908,gfx90a,gfx942,gfx950,gfx10-1-generic,gfx10-3-generic,gfx11-generic,gfx12-generic -mcode-object-version=6

extern "C" __attribute__((global)) void axpy(float *y, const float *x, float a, unsigned n) {
  unsigned i = __builtin_amdgcn_workgroup_id_x() * __builtin_amdgcn_workgroup_size_x() +
               __builtin_amdgcn_workitem_id_x();
  if (i < n) y[i] += a * x[i];
}

extern "C" __attribute__((global)) void gate(unsigned *is_open) {
  while (!__atomic_load_n(is_open, __ATOMIC_ACQUIRE)) __builtin_amdgcn_s_sleep(127);
}
