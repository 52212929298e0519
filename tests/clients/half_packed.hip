// Half precision, alone and in pairs, and packed 16-bit integers and floats.
#include "check.h"

#include <hip/hip_fp16.h>

typedef short Short2 __attribute__((ext_vector_type(2)));
typedef float Float2 __attribute__((ext_vector_type(2)));
constexpr int N = 128, RESULTS = 10;

__global__ void compute(const float *xs, const float *ys, float *out) {
  float x = xs[threadIdx.x], y = ys[threadIdx.x];
  out += threadIdx.x * RESULTS;
  __half2 a = __floats2half2_rn(x, y), b = __floats2half2_rn(y, 3);
  __half2 pair = __hfma2(a, b, __lowhigh2highlow(a));
  out[0] = __low2float(pair);
  out[1] = __high2float(pair);
  out[2] = __half2float(__hsub(__hmul(__float2half(x), __float2half(0.25f)), __float2half(y)));
  out[3] = __hgt(__float2half(x), __float2half(y));
  out[4] = __half2float(__float2half(2048 + x));
  out[5] = __half2float(__float2half(x * 0x1p-24f));
  Short2 s = {(short)x, (short)-y};
  s = (s * s.yx + s) >> 1;
  out[6] = s.x;
  out[7] = s.y;
  Float2 f = {x, y};
  f = f * f.yx + f;
  out[8] = f.x;
  out[9] = f.y;
}

int main() {
  // Products stay below 2048, up to which a half holds every whole number.
  auto xs = random_below<float>(N, 44, 1), ys = random_below<float>(N, 44, 2);
  DeviceArray<float> dx(xs), dy(ys), out(N * RESULTS);
  compute<<<1, N>>>(dx, dy, out);
  std::vector<float> wanted;
  for (int i = 0; i < N; i++) {
    float x = xs[i], y = ys[i], rounded_to_even = 2048 + 2 * std::rint(x / 2);
    wanted.insert(wanted.end(), {x * y + y, 3 * y + x, x / 4 - y, float(x > y), rounded_to_even, x * 0x1p-24f,
                                 std::floor((x - x * y) / 2), std::floor((-y - x * y) / 2), x * y + x, x * y + y});
  }
  expect_equal("results", out.read(), wanted);
  return pass("half and packed arithmetic");
}
