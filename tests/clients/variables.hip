// Device and constant variables: initial values, zeroed ones, pointers to them, and the symbol calls.
#include "check.h"

__constant__ float weights[5];
__constant__ int primes[4] = {2, 3, 5, 7};
__device__ int counter = 100;
__device__ int zeroed[3000];
__device__ int *relocated = &zeroed[17];

__global__ void use_variables(float *out) {
  unsigned t = threadIdx.x;
  out[t] = weights[t % 5] * primes[t % 4] + zeroed[2999 - t];
  atomicAdd(&counter, 1);
  if (t == 0) *relocated = 42;
}

int main() {
  const float host_weights[] = {0.5f, 1, 2, 4, 8};
  const int host_primes[] = {2, 3, 5, 11};
  CHECK(hipMemcpyToSymbol(HIP_SYMBOL(weights), host_weights, sizeof host_weights));
  CHECK(hipMemcpyToSymbol(HIP_SYMBOL(primes), &host_primes[3], sizeof(int), 3 * sizeof(int)));
  DeviceArray<float> out(64);
  use_variables<<<1, 64>>>(out);
  expect_equal("out", out.read(), tabulate<float>(64, [&](int t) { return host_weights[t % 5] * host_primes[t % 4]; }));

  int value = 0;
  CHECK(hipMemcpyFromSymbol(&value, HIP_SYMBOL(counter), sizeof value));
  EXPECT(value == 164);

  size_t size = 0;
  void *address = nullptr;
  CHECK(hipGetSymbolSize(&size, HIP_SYMBOL(zeroed)));
  CHECK(hipGetSymbolAddress(&address, HIP_SYMBOL(zeroed)));
  EXPECT(size == 3000 * sizeof(int));
  std::vector<int> cells(3000, -1);
  CHECK(hipMemcpy(cells.data(), address, size, hipMemcpyDeviceToHost));
  expect_equal("zeroed", cells, tabulate<int>(3000, [](int i) { return i == 17 ? 42 : 0; }));

  // A constant that changes between launches must not be served from a stale cache.
  const float ones[] = {1, 1, 1, 1, 1};
  CHECK(hipMemcpyToSymbolAsync(HIP_SYMBOL(weights), ones, sizeof ones, 0, hipMemcpyHostToDevice, nullptr));
  use_variables<<<1, 64>>>(out);
  expect_equal("out again", out.read(), tabulate<float>(64, [&](int t) { return host_primes[t % 4]; }));
  return pass("device and constant variables");
}
