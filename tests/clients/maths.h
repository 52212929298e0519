// The device library's float and double functions, against the C library's.
#pragma once
#include "check.h"

// x lies in (0, 1) and y in (-20, 20).
#define FUNCTIONS(F)                                                                                      \
  F(sqrt(x)) F(cbrt(y)) F(y / x) F(exp(y)) F(exp2(y)) F(expm1(x)) F(log(x)) F(log2(x)) F(log10(x))        \
  F(log1p(x)) F(pow(x, y)) F(sin(y)) F(cos(y)) F(sin(y * 1048576)) F(tan(x)) F(asin(x)) F(acos(x))        \
  F(atan2(y, x)) F(sinh(y)) F(tanh(y)) F(erf(x)) F(hypot(x, y)) F(fmod(y, x)) F(floor(y)) F(ceil(y))      \
  F(rint(y)) F(round(y)) F(trunc(y)) F(fma(x, y, x)) F(fmin(x, y)) F(copysign(x, y)) F(ldexp(x, (int)y))
#define NAME(expression) #expression,

constexpr const char *NAMES[] = {FUNCTIONS(NAME)};
constexpr int COUNT = sizeof NAMES / sizeof *NAMES, N = 128;

template <class T> __host__ __device__ void evaluate(T x, T y, T *out) {
  using namespace std;
#define STORE(expression) *out++ = expression;
  FUNCTIONS(STORE)
}

template <class T> __global__ void evaluate_all(const T *x, const T *y, T *out) {
  evaluate(x[threadIdx.x], y[threadIdx.x], out + threadIdx.x * COUNT);
}

template <class T> void check_maths(double tolerance) {
  auto x = tabulate<T>(N, [](int i) { return (scramble(i) % 9999 + 1) / 10001.0; });
  auto y = tabulate<T>(N, [](int i) { return scramble(i + N) % 39999 / 1000.0 - 19.9995; });
  for (T &value : x) value = std::fmax(value, T(0.02));  // Keeps pow(x, y) finite as a float.
  DeviceArray<T> dx(x), dy(y), out(N * COUNT);
  evaluate_all<T><<<1, N>>>(dx, dy, out);
  std::vector<T> got = out.read(), wanted(N * COUNT);
  for (int i = 0; i < N; i++) evaluate(x[i], y[i], &wanted[i * COUNT]);
  for (int f = 0; f < COUNT; f++) {
    auto column = [&](const std::vector<T> &all) { return tabulate<T>(N, [&](int i) { return all[i * COUNT + f]; }); };
    expect_close(NAMES[f], column(got), column(wanted), tolerance);
  }
}
