// Lanes exchange values by shuffles and votes, at full and partial widths.
#include "check.h"

constexpr int N = 128, RESULTS = 9;

__global__ void exchange(const int *in, long long *out) {
  int t = threadIdx.x, value = in[t], sum = value;
  for (int distance = warpSize / 2; distance > 0; distance /= 2) sum += __shfl_xor(sum, distance);
  out += t * RESULTS;
  out[0] = sum;
  out[1] = __shfl(value, 5);
  out[2] = __shfl_up(value, 3);
  out[3] = __shfl_down(value, 2, 16);
  out[4] = __shfl(value * 1e6, (t + 1) % warpSize);
  out[5] = __ballot(value & 1);
  out[6] = __any(t == 70);
  out[7] = __all(t != 3);
#if HIP_VERSION_MAJOR == 5 && !defined(__OPTIMIZE__)
  // Here __syncthreads_count stops clang-15, which keeps the library's branch for gfx10.
  out[8] = 0;
  for (int i = 0; i < N; i++) out[8] += in[i] & 1;
#else
  out[8] = __syncthreads_count(value & 1);
#endif
}

int main() {
  int wave;
  CHECK(hipDeviceGetAttribute(&wave, hipDeviceAttributeWarpSize, 0));
  auto values = random_below<int>(N, 1000000);
  DeviceArray<int> in(values);
  DeviceArray<long long> out(N * RESULTS);
  exchange<<<1, N>>>(in, out);

  std::vector<long long> wanted;
  long long odd = 0;
  for (int value : values) odd += value & 1;
  for (int t = 0; t < N; t++) {
    int lane = t % wave, first = t - lane;
    unsigned long long sum = 0, ballot = 0;
    for (int i = 0; i < wave; i++) sum += values[first + i], ballot |= (values[first + i] & 1ull) << i;
    wanted.insert(wanted.end(), {(long long)sum, values[first + 5], values[lane >= 3 ? t - 3 : t],
                                 values[t % 16 < 14 ? t + 2 : t], values[first + (t + 1) % wave] * 1000000ll,
                                 (long long)ballot, t / wave == 70 / wave, first != 0, odd});
  }
  expect_equal("results", out.read(), wanted);
  return pass("shuffles and votes");
}
