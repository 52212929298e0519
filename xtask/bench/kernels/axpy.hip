// The benchmark's kernel: four arguments, and the hidden ones that nearly every HIP kernel reads.
//
// build: axpy.bundle --offload-arch=gfx90a

extern "C" __attribute__((global)) void axpy(float *y, const float *x, float a, unsigned n) {
  unsigned i = __builtin_amdgcn_workgroup_id_x() * __builtin_amdgcn_workgroup_size_x() +
               __builtin_amdgcn_workitem_id_x();
  if (i < n) y[i] += a * x[i];
}
