// Arrays indexed at run time, which live in each work-item's scratch memory.
#include "check.h"

template <class T, int LENGTH> __host__ __device__ uint32_t churn(uint32_t seed) {
  T cells[LENGTH];
  for (int i = 0; i < LENGTH; i++) cells[i] = seed + i;
  for (int i = 0; i < 24; i++) {
    seed = scramble(seed);
    cells[seed % LENGTH] += cells[(seed >> 16) % LENGTH];
  }
  for (int i = 0; i < LENGTH; i++) seed = seed * 31 + (uint32_t)cells[i];
  return seed;
}

__host__ __device__ uint32_t churn_all(uint32_t seed) {
  return churn<uint8_t, 101>(seed) ^ churn<uint16_t, 75>(seed) ^ churn<uint32_t, 150>(seed) ^ churn<uint64_t, 40>(seed);
}

__global__ void churn_each(uint32_t *out) { out[global_id()] = churn_all(global_id()); }

int main() {
  DeviceArray<uint32_t> out(5 * 100);
  churn_each<<<5, 100>>>(out);
  expect_equal("digest", out.read(), tabulate<uint32_t>(500, churn_all));
  return pass("private arrays");
}
