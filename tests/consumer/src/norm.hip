#include <hip/hip_runtime.h>

#include "block.h"

// Adds the squares of `values` to `sum`. Any number of blocks will do.
extern "C" __global__ void __launch_bounds__(BLOCK)
    sum_squares(const float *values, size_t count, float *sum) {
  __shared__ float partial[BLOCK];
  float own = 0;
  for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
    own = fmaf(values[i], values[i], own);
  partial[threadIdx.x] = own;
  for (unsigned half = BLOCK / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
  }
  if (threadIdx.x == 0) atomicAdd(sum, partial[0]);
}
