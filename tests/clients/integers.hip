// Integer work that a GPU has no single instruction for: division, 64 and 128 bits, conversions.
#include "check.h"

constexpr int N = 256, RESULTS = 16;

__host__ __device__ void compute(uint64_t a, uint64_t b, uint64_t *out) {
  uint32_t low = a, divisor = (uint32_t)b | 1;
  *out++ = a / b;
  *out++ = a % b;
  *out++ = (int64_t)a / -(int64_t)(b / 2 + 1);
  *out++ = (int64_t)a % (int64_t)(b / 2 + 1);
  *out++ = low / divisor;
  *out++ = (int32_t)low % (int32_t)(divisor / 2 + 1);
  *out++ = a / 1000003;
  *out++ = (unsigned __int128)a * b >> 64;
  *out++ = a << (b & 63) ^ (int64_t)a >> (b >> 1 & 63);
  *out++ = __builtin_clzll(b) | __builtin_ctzll(b) << 8 | __builtin_popcountll(a) << 16;
  *out++ = __builtin_bswap64(a);
  *out++ = __builtin_bitreverse32(low);
  *out++ = (int8_t)a * (int16_t)b;
  *out++ = (uint64_t)(double)(a >> 1);
  *out++ = (int64_t)(float)((int64_t)a / 4);
  *out++ = (int64_t)a < (int64_t)b ? a - b : a + b;
}

__global__ void compute_all(const uint64_t *a, const uint64_t *b, uint64_t *out) {
  compute(a[global_id()], b[global_id()], out + global_id() * RESULTS);
}

uint64_t wide(uint32_t seed) { return (uint64_t)scramble(seed) << 32 | scramble(~seed); }

int main() {
  auto a = tabulate<uint64_t>(N, [](int i) { return i == 0 ? ~0ull : wide(i) >> i % 5 * 9; });
  auto b = tabulate<uint64_t>(N, [](int i) { return (wide(i + N) | 1ull << 63) >> i % 64; });
  DeviceArray<uint64_t> da(a), db(b), out(N * RESULTS);
  compute_all<<<2, N / 2>>>(da, db, out);
  std::vector<uint64_t> wanted(N * RESULTS);
  for (int i = 0; i < N; i++) compute(a[i], b[i], &wanted[i * RESULTS]);
  expect_equal("results", out.read(), wanted);
  return pass("integer arithmetic");
}
