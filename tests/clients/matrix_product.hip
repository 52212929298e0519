// A tiled matrix product of ragged size, in float and double.
#include "check.h"

constexpr int M = 37, K = 45, N = 29, TILE = 8;

template <class T> __global__ void multiply(const T *__restrict__ a, const T *__restrict__ b, T *c) {
  __shared__ T a_tile[TILE][TILE], b_tile[TILE][TILE];
  int x = threadIdx.x, y = threadIdx.y, column = blockIdx.x * TILE + x, row = blockIdx.y * TILE + y;
  T sum = 0;
  for (int k = 0; k < K; k += TILE) {
    a_tile[y][x] = row < M && k + x < K ? a[row * K + k + x] : 0;
    b_tile[y][x] = column < N && k + y < K ? b[(k + y) * N + column] : 0;
    __syncthreads();
    for (int i = 0; i < TILE; i++) sum += a_tile[y][i] * b_tile[i][x];
    __syncthreads();
  }
  if (row < M && column < N) c[row * N + column] = sum;
}

template <class T> void check(const char *what, uint32_t limit) {
  auto a = random_below<T>(M * K, limit, 1), b = random_below<T>(K * N, limit, 2);
  DeviceArray<T> da(a), db(b), dc(M * N);
  multiply<T><<<dim3(blocks_for(N, TILE), blocks_for(M, TILE)), dim3(TILE, TILE)>>>(da, db, dc);
  expect_equal(what, dc.read(), tabulate<T>(M * N, [&](int i) {
                 T sum = 0;
                 for (int k = 0; k < K; k++) sum += a[i / N * K + k] * b[k * N + i % N];
                 return sum;
               }));
}

int main() {
  check<float>("float", 500);
  check<double>("double", 1000000);
  return pass("matrix products");
}
