// What half and bfloat16 have in common, given a type T with `+`, `-`, `*`, `/` and conversions, and its pair T2.
#pragma once
#pragma clang system_header

#include "../hip/hip_runtime.h"

#define BAREHIP_SHORT_ARITHMETIC(T, T2, op, name)                                \
  BAREHIP_ANYWHERE T &operator op##=(T &a, T b) { return a = a op b; }           \
  BAREHIP_ANYWHERE T2 operator op(T2 a, T2 b) { return {a.x op b.x, a.y op b.y}; } \
  BAREHIP_ANYWHERE T2 &operator op##=(T2 &a, T2 b) { return a = a op b; }        \
  BAREHIP_FUNCTION T __h##name(T a, T b) { return a op b; }

// The form whose name ends in `u` is true of a NaN.
#define BAREHIP_SHORT_COMPARISON(T, op, name)                                            \
  BAREHIP_FUNCTION bool __h##name(T a, T b) { return !__hisnan(a) && !__hisnan(b) && float(a) op float(b); } \
  BAREHIP_FUNCTION bool __h##name##u(T a, T b) { return __hisnan(a) || __hisnan(b) || float(a) op float(b); } \
  BAREHIP_ANYWHERE bool operator op(T a, T b) { return float(a) op float(b); }

// Worked out in float, and rounded once more.
#define BAREHIP_SHORT_MATH(T, T2, name, value)                                \
  BAREHIP_FUNCTION T h##name(T a) { float x = a; return value; }              \
  BAREHIP_FUNCTION T2 h2##name(T2 a) { return {h##name(a.x), h##name(a.y)}; }

#define BAREHIP_SHORT_FLOAT(T, T2, name)                                                                  \
  BAREHIP_FUNCTION T __float2##name(float x) { return x; }                                                \
  BAREHIP_FUNCTION float __##name##2float(T x) { return x; }                                              \
  BAREHIP_FUNCTION T2 __float22##name##2_rn(float2 x) { return {x.x, x.y}; }                              \
  BAREHIP_FUNCTION float2 __##name##22float2(T2 x) { return {float(x.x), float(x.y)}; }                   \
  BAREHIP_FUNCTION T2 __##name##2##name##2(T x) { return {x, x}; }                                        \
  BAREHIP_FUNCTION T2 __halves2##name##2(T low, T high) { return {low, high}; }                           \
  BAREHIP_FUNCTION T2 __lows2##name##2(T2 a, T2 b) { return {a.x, b.x}; }                                 \
  BAREHIP_FUNCTION T2 __highs2##name##2(T2 a, T2 b) { return {a.y, b.y}; }                                \
  BAREHIP_FUNCTION T2 __low2##name##2(T2 x) { return {x.x, x.x}; }                                        \
  BAREHIP_FUNCTION T2 __high2##name##2(T2 x) { return {x.y, x.y}; }                                       \
  BAREHIP_FUNCTION T2 __lowhigh2highlow(T2 x) { return {x.y, x.x}; }                                      \
  BAREHIP_FUNCTION T __low2##name(T2 x) { return x.x; }                                                   \
  BAREHIP_FUNCTION T __high2##name(T2 x) { return x.y; }                                                  \
  BAREHIP_FUNCTION float __low2float(T2 x) { return x.x; }                                                \
  BAREHIP_FUNCTION float __high2float(T2 x) { return x.y; }                                               \
  BAREHIP_FUNCTION short __##name##_as_short(T x) { return barehip::bits_as<short>(x); }                  \
  BAREHIP_FUNCTION unsigned short __##name##_as_ushort(T x) { return barehip::bits_as<unsigned short>(x); } \
  BAREHIP_FUNCTION T __short_as_##name(short x) { return barehip::bits_as<T>(x); }                        \
  BAREHIP_FUNCTION T __ushort_as_##name(unsigned short x) { return barehip::bits_as<T>(x); }              \
                                                                                                          \
  BAREHIP_SHORT_ARITHMETIC(T, T2, +, add)                                                                 \
  BAREHIP_SHORT_ARITHMETIC(T, T2, -, sub)                                                                 \
  BAREHIP_SHORT_ARITHMETIC(T, T2, *, mul)                                                                 \
  BAREHIP_SHORT_ARITHMETIC(T, T2, /, div)                                                                 \
  BAREHIP_ANYWHERE T operator-(T x) { return barehip::bits_as<T>(uint16_t(barehip::bits_as<uint16_t>(x) ^ 0x8000)); } \
  BAREHIP_ANYWHERE T2 operator-(T2 x) { return {-x.x, -x.y}; }                                            \
  BAREHIP_FUNCTION T __hneg(T x) { return -x; }                                                           \
  BAREHIP_FUNCTION T __habs(T x) { return __ushort_as_##name(__##name##_as_ushort(x) & 0x7fff); }         \
  BAREHIP_FUNCTION T __hmin(T a, T b) { return fminf(a, b); }                                             \
  BAREHIP_FUNCTION T __hmax(T a, T b) { return fmaxf(a, b); }                                             \
  BAREHIP_FUNCTION T2 __hadd2(T2 a, T2 b) { return a + b; }                                               \
  BAREHIP_FUNCTION T2 __hsub2(T2 a, T2 b) { return a - b; }                                               \
  BAREHIP_FUNCTION T2 __hmul2(T2 a, T2 b) { return a * b; }                                               \
  BAREHIP_FUNCTION T2 __h2div(T2 a, T2 b) { return a / b; }                                               \
  BAREHIP_FUNCTION T2 __hfma2(T2 a, T2 b, T2 c) { return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)}; } \
  BAREHIP_FUNCTION T2 __hneg2(T2 x) { return -x; }                                                        \
  BAREHIP_FUNCTION T2 __habs2(T2 x) { return {__habs(x.x), __habs(x.y)}; }                                \
                                                                                                          \
  BAREHIP_FUNCTION bool __hisnan(T x) { return __builtin_isnan(float(x)); }                               \
  BAREHIP_FUNCTION int __hisinf(T x) { return __builtin_isinf_sign(float(x)); }                           \
  BAREHIP_SHORT_COMPARISON(T, ==, eq)                                                                     \
  BAREHIP_SHORT_COMPARISON(T, !=, ne)                                                                     \
  BAREHIP_SHORT_COMPARISON(T, <, lt)                                                                      \
  BAREHIP_SHORT_COMPARISON(T, <=, le)                                                                     \
  BAREHIP_SHORT_COMPARISON(T, >, gt)                                                                      \
  BAREHIP_SHORT_COMPARISON(T, >=, ge)                                                                     \
  BAREHIP_ANYWHERE bool operator==(T2 a, T2 b) { return a.x == b.x && a.y == b.y; }                       \
  BAREHIP_ANYWHERE bool operator!=(T2 a, T2 b) { return !(a == b); }                                      \
                                                                                                          \
  BAREHIP_SHORT_MATH(T, T2, sqrt, sqrtf(x))                                                               \
  BAREHIP_SHORT_MATH(T, T2, rsqrt, rsqrtf(x))                                                             \
  BAREHIP_SHORT_MATH(T, T2, rcp, 1 / x)                                                                   \
  BAREHIP_SHORT_MATH(T, T2, exp, expf(x))                                                                 \
  BAREHIP_SHORT_MATH(T, T2, exp2, exp2f(x))                                                               \
  BAREHIP_SHORT_MATH(T, T2, exp10, exp10f(x))                                                             \
  BAREHIP_SHORT_MATH(T, T2, log, logf(x))                                                                 \
  BAREHIP_SHORT_MATH(T, T2, log2, log2f(x))                                                               \
  BAREHIP_SHORT_MATH(T, T2, log10, log10f(x))                                                             \
  BAREHIP_SHORT_MATH(T, T2, sin, sinf(x))                                                                 \
  BAREHIP_SHORT_MATH(T, T2, cos, cosf(x))                                                                 \
  BAREHIP_SHORT_MATH(T, T2, floor, floorf(x))                                                             \
  BAREHIP_SHORT_MATH(T, T2, ceil, ceilf(x))                                                               \
  BAREHIP_SHORT_MATH(T, T2, trunc, truncf(x))                                                             \
  BAREHIP_SHORT_MATH(T, T2, rint, rintf(x))

namespace barehip {
// Cuts a double short, and sets the last bit if that lost anything. Rounding the result to 16 bits then gives
// what rounding the double would.
BAREHIP_ANYWHERE float round_to_odd(double x) {
  float near = x;
  if (near == x || x != x) return near;
  return bits_as<float>((bits_as<uint32_t>(near) - (__builtin_fabs(near) > __builtin_fabs(x))) | 1);
}
}  // namespace barehip
