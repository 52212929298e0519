// build: examples.bundle --offload-arch=gfx90a,gfx942,gfx1030,gfx1100,gfx1201 -I../../../hip-build/include
#include <hip/hip_runtime.h>

extern "C" __global__ void add(const float *a, const float *b, float *sum, size_t count) {
  size_t i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) sum[i] = a[i] + b[i];
}

// gfx942 has no texture units.
#ifndef __gfx942__
// With ROCm's headers, the rest is `hipTextureObject_t` and `tex2D<float>(texture, x, y)`.
typedef int Image __attribute__((ext_vector_type(8)));
typedef int Sampler __attribute__((ext_vector_type(4)));
__device__ float sample(int channels, float x, float y, Image, Sampler, bool, int, int) __asm(
    "llvm.amdgcn.image.sample.2d.f32.f32");

// Reads the point where each four texels meet.
extern "C" __global__ void halve(const int *texture, float *out) {
  Image image = *(const Image *)texture;
  Sampler sampler = *(const Sampler *)(texture + 12);
  float x = 2 * threadIdx.x + 1, y = 2 * threadIdx.y + 1;
  out[threadIdx.y * blockDim.x + threadIdx.x] = sample(1, x, y, image, sampler, false, 0, 0);
}
#endif
