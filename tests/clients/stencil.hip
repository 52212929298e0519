// Heat flow on a plate: a five-point stencil with a halo in LDS, on a 2D grid.
#include "check.h"

constexpr int W = 50, H = 37, TILE = 16;

__host__ __device__ float at(const float *plate, int x, int y) {
  return x < 0 || y < 0 || x >= W || y >= H ? 0 : plate[y * W + x];
}

__global__ void diffuse(const float *in, float *out) {
  __shared__ float tile[TILE + 2][TILE + 2];
  int left = blockIdx.x * TILE, top = blockIdx.y * TILE;
  for (int y = threadIdx.y; y < TILE + 2; y += TILE)
    for (int x = threadIdx.x; x < TILE + 2; x += TILE) tile[y][x] = at(in, left + x - 1, top + y - 1);
  __syncthreads();
  int x = threadIdx.x, y = threadIdx.y;
  if (left + x < W && top + y < H)
    out[(top + y) * W + left + x] =
        0.6f * tile[y + 1][x + 1] + 0.1f * (tile[y][x + 1] + tile[y + 2][x + 1] + tile[y + 1][x] + tile[y + 1][x + 2]);
}

int main() {
  auto plate = random_below<float>(W * H, 100);
  DeviceArray<float> even(plate), odd(W * H);
  dim3 grid(blocks_for(W, TILE), blocks_for(H, TILE)), block(TILE, TILE);
  for (int step = 0; step < 6; step++) {
    diffuse<<<grid, block>>>(step % 2 ? odd : even, step % 2 ? even : odd);
    const float *p = plate.data();
    plate = tabulate<float>(W * H, [&](int i) {
      int x = i % W, y = i / W;
      return 0.6f * p[i] + 0.1f * (at(p, x, y - 1) + at(p, x, y + 1) + at(p, x - 1, y) + at(p, x + 1, y));
    });
  }
  expect_close("plate", even.read(), plate, 1e-5);
  return pass("six stencil steps");
}
