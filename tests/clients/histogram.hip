// A histogram of bytes, gathered with LDS atomics and merged with global ones.
#include "check.h"

__global__ void count_bytes(const uint8_t *bytes, unsigned n, unsigned *bins) {
  __shared__ unsigned local[256];
  for (unsigned i = threadIdx.x; i < 256; i += blockDim.x) local[i] = 0;
  __syncthreads();
  for (unsigned i = global_id(); i < n; i += gridDim.x * blockDim.x) atomicAdd(&local[bytes[i]], 1);
  __syncthreads();
  for (unsigned i = threadIdx.x; i < 256; i += blockDim.x) atomicAdd(&bins[i], local[i]);
}

int main() {
  // Skewed, so that lanes of one wave often meet in one bin.
  auto bytes = tabulate<uint8_t>(20011, [](size_t i) { return scramble(i) & scramble(i + 7); });
  DeviceArray<uint8_t> in(bytes);
  DeviceArray<unsigned> bins(256);
  CHECK(hipMemset(bins, 0, bins.bytes()));
  count_bytes<<<9, 96>>>(in, bytes.size(), bins);
  std::vector<unsigned> wanted(256);
  for (uint8_t byte : bytes) wanted[byte]++;
  expect_equal("bins", bins.read(), wanted);
  return pass("histogram");
}
