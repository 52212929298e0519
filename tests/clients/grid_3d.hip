// Every work-item of some oddly shaped 3D grids reports where it is.
#include "check.h"

__global__ void locate(unsigned *out) {
  unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  unsigned item = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  out += 3 * (block * blockDim.x * blockDim.y * blockDim.z + item);
  out[0] = threadIdx.x | threadIdx.y << 10 | threadIdx.z << 20;
  out[1] = blockIdx.x | blockIdx.y << 10 | blockIdx.z << 20;
  out[2] = gridDim.x | gridDim.y << 10 | gridDim.z << 20;
}

unsigned volume(dim3 size) { return size.x * size.y * size.z; }
unsigned position(unsigned i, dim3 size) { return i % size.x | i / size.x % size.y << 10 | i / size.x / size.y << 20; }

void check(dim3 grid, dim3 block) {
  std::vector<unsigned> wanted;
  for (unsigned b = 0; b < volume(grid); b++)
    for (unsigned t = 0; t < volume(block); t++)
      wanted.insert(wanted.end(), {position(t, block), position(b, grid), grid.x | grid.y << 10 | grid.z << 20});
  DeviceArray<unsigned> out(wanted.size());
  hipLaunchKernelGGL(locate, grid, block, 0, 0, out);
  expect_equal("place", out.read(), wanted);
}

int main() {
  check(dim3(3, 4, 5), dim3(5, 3, 7));
  check(dim3(1, 1, 9), dim3(1, 1, 64));
  check(dim3(2, 1, 1), dim3(1, 1024, 1));
  check(dim3(1, 2, 1), dim3(16, 8, 8));
  check(dim3(7, 6, 2), dim3(1, 1, 1));
  return pass("3D grids");
}
