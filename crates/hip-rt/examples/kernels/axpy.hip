// With HIP's headers, this would be `__global__`, `blockIdx.x * blockDim.x + threadIdx.x`.
extern "C" __attribute__((global)) void axpy(float a, const float *x, float *y, unsigned n) {
  unsigned i = __builtin_amdgcn_workgroup_id_x() * __builtin_amdgcn_workgroup_size_x() +
               __builtin_amdgcn_workitem_id_x();
  if (i < n) y[i] += a * x[i];
}
