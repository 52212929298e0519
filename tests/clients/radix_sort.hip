// A stable radix sort of 16-bit keys that ranks with ballots and population counts.
#include "check.h"

#include <algorithm>

constexpr unsigned N = 512;

__global__ void split_by_bit(const uint16_t *in, uint16_t *out, int bit) {
  __shared__ unsigned zeros_in_wave[N / 32];
  unsigned t = threadIdx.x, wave = t / warpSize, lane = t % warpSize;
  uint16_t key = in[t];
  bool is_zero = !(key >> bit & 1);
  unsigned long long zeros = __ballot(is_zero);
  if (lane == 0) zeros_in_wave[wave] = __popcll(zeros);
  __syncthreads();
  unsigned before = __popcll(zeros & ((1ull << lane) - 1)), total = 0;
  for (unsigned w = 0; w < N / warpSize; w++) {
    total += zeros_in_wave[w];
    if (w < wave) before += zeros_in_wave[w];
  }
  out[is_zero ? before : total + t - before] = key;
}

int main() {
  auto keys = random_below<uint16_t>(N, 65536);
  DeviceArray<uint16_t> even(keys), odd(N);
  for (int bit = 0; bit < 16; bit += 2) {
    split_by_bit<<<1, N>>>(even, odd, bit);
    split_by_bit<<<1, N>>>(odd, even, bit + 1);
  }
  std::sort(keys.begin(), keys.end());
  expect_equal("keys", even.read(), keys);
  return pass("radix sort");
}
