// What half and bfloat16 have in common, given a type _T with `+`, `-`, `*`, `/` and conversions, and its pair _T2.
#pragma once
#pragma clang system_header

#include "../hip/hip_runtime.h"

// Copies from and to a volatile _T. As templates, they leave _T trivially copyable.
#define BAREHIP_VOLATILE(_T, _Bits)                                                   \
  template <class = void> BAREHIP_ANYWHERE _T(const volatile _T &from)                \
      : _T(barehip::bits_as<_T>(barehip::load<_Bits>(&from))) {}                      \
  template <class = void> BAREHIP_ANYWHERE volatile _T &operator=(_T from) volatile { \
    barehip::store(this, barehip::bits_as<_Bits>(from));                              \
    return *this;                                                                     \
  }

#define BAREHIP_SHORT_STEP(_T, op, one)                               \
  BAREHIP_ANYWHERE _T &operator op##op(_T &a) { return a op##= one; } \
  BAREHIP_ANYWHERE _T operator op##op(_T &a, int) { _T old = a; return a op##= one, old; }

#define BAREHIP_SHORT_ARITHMETIC(_T, _T2, op, name)                                   \
  BAREHIP_ANYWHERE _T &operator op##=(_T &a, _T b) { return a = a op b; }             \
  BAREHIP_ANYWHERE _T2 operator op(_T2 a, _T2 b) { return {a.x op b.x, a.y op b.y}; } \
  BAREHIP_ANYWHERE _T2 &operator op##=(_T2 &a, _T2 b) { return a = a op b; }          \
  BAREHIP_ANYWHERE void operator op##=(volatile _T &a, _T b) { a = _T(a) op b; }      \
  BAREHIP_ANYWHERE void operator op##=(volatile _T2 &a, _T2 b) { a = _T2(a) op b; }   \
  BAREHIP_FUNCTION _T __h##name(_T a, _T b) { return a op b; }

// One or zero for each half, or with `b` whether it holds of both.
#define BAREHIP_PAIR_COMPARISON(_T2, name)                                                                             \
  BAREHIP_FUNCTION _T2 __h##name##2(_T2 a, _T2 b) { return {float(__h##name(a.x, b.x)), float(__h##name(a.y, b.y))}; } \
  BAREHIP_FUNCTION bool __hb##name##2(_T2 a, _T2 b) { return __h##name(a.x, b.x) && __h##name(a.y, b.y); }

// The form whose name ends in `u` is true of a NaN.
#define BAREHIP_SHORT_COMPARISON(_T, _T2, op, name)                                                             \
  BAREHIP_FUNCTION bool __h##name(_T a, _T b) { return !__hisnan(a) && !__hisnan(b) && float(a) op float(b); }  \
  BAREHIP_FUNCTION bool __h##name##u(_T a, _T b) { return __hisnan(a) || __hisnan(b) || float(a) op float(b); } \
  BAREHIP_PAIR_COMPARISON(_T2, name)                                                                            \
  BAREHIP_PAIR_COMPARISON(_T2, name##u)                                                                         \
  BAREHIP_ANYWHERE bool operator op(_T a, _T b) { return float(a) op float(b); }

// Worked out in float, and rounded once more.
#define BAREHIP_SHORT_MATH(_T, _T2, name, value)                   \
  BAREHIP_FUNCTION _T h##name(_T a) { float x = a; return value; } \
  BAREHIP_FUNCTION _T2 h2##name(_T2 a) { return {h##name(a.x), h##name(a.y)}; }

#define BAREHIP_SHORT_FLOAT(_T, _T2, name)                                                                               \
  BAREHIP_FUNCTION _T __float2##name(float x) { return x; }                                                              \
  BAREHIP_FUNCTION float __##name##2float(_T x) { return x; }                                                            \
  BAREHIP_FUNCTION _T2 __float22##name##2_rn(float2 x) { return {x.x, x.y}; }                                            \
  BAREHIP_FUNCTION float2 __##name##22float2(_T2 x) { return {float(x.x), float(x.y)}; }                                 \
  BAREHIP_FUNCTION _T2 __##name##2##name##2(_T x) { return {x, x}; }                                                     \
  BAREHIP_FUNCTION _T2 __halves2##name##2(_T low, _T high) { return {low, high}; }                                       \
  BAREHIP_FUNCTION _T2 __lows2##name##2(_T2 a, _T2 b) { return {a.x, b.x}; }                                             \
  BAREHIP_FUNCTION _T2 __highs2##name##2(_T2 a, _T2 b) { return {a.y, b.y}; }                                            \
  BAREHIP_FUNCTION _T2 __low2##name##2(_T2 x) { return {x.x, x.x}; }                                                     \
  BAREHIP_FUNCTION _T2 __high2##name##2(_T2 x) { return {x.y, x.y}; }                                                    \
  BAREHIP_FUNCTION _T2 __lowhigh2highlow(_T2 x) { return {x.y, x.x}; }                                                   \
  BAREHIP_FUNCTION _T __low2##name(_T2 x) { return x.x; }                                                                \
  BAREHIP_FUNCTION _T __high2##name(_T2 x) { return x.y; }                                                               \
  BAREHIP_FUNCTION float __low2float(_T2 x) { return x.x; }                                                              \
  BAREHIP_FUNCTION float __high2float(_T2 x) { return x.y; }                                                             \
  BAREHIP_FUNCTION short __##name##_as_short(_T x) { return barehip::bits_as<short>(x); }                                \
  BAREHIP_FUNCTION unsigned short __##name##_as_ushort(_T x) { return barehip::bits_as<unsigned short>(x); }             \
  BAREHIP_FUNCTION _T __short_as_##name(short x) { return barehip::bits_as<_T>(x); }                                     \
  BAREHIP_FUNCTION _T __ushort_as_##name(unsigned short x) { return barehip::bits_as<_T>(x); }                           \
                                                                                                                         \
  BAREHIP_SHORT_ARITHMETIC(_T, _T2, +, add)                                                                              \
  BAREHIP_SHORT_ARITHMETIC(_T, _T2, -, sub)                                                                              \
  BAREHIP_SHORT_ARITHMETIC(_T, _T2, *, mul)                                                                              \
  BAREHIP_SHORT_ARITHMETIC(_T, _T2, /, div)                                                                              \
  BAREHIP_SHORT_STEP(_T, +, _T(1.0f))                                                                                    \
  BAREHIP_SHORT_STEP(_T, -, _T(1.0f))                                                                                    \
  BAREHIP_SHORT_STEP(_T2, +, _T2(1.0f, 1.0f))                                                                            \
  BAREHIP_SHORT_STEP(_T2, -, _T2(1.0f, 1.0f))                                                                            \
  BAREHIP_ANYWHERE _T operator-(_T x) { return barehip::bits_as<_T>(uint16_t(barehip::bits_as<uint16_t>(x) ^ 0x8000)); } \
  BAREHIP_ANYWHERE _T2 operator-(_T2 x) { return {-x.x, -x.y}; }                                                         \
  BAREHIP_FUNCTION _T __hneg(_T x) { return -x; }                                                                        \
  BAREHIP_FUNCTION _T __habs(_T x) { return __ushort_as_##name(__##name##_as_ushort(x) & 0x7fff); }                      \
  BAREHIP_FUNCTION _T __hmin(_T a, _T b) { return fminf(a, b); }                                                         \
  BAREHIP_FUNCTION _T __hmax(_T a, _T b) { return fmaxf(a, b); }                                                         \
  BAREHIP_FUNCTION _T2 __hmin2(_T2 a, _T2 b) { return {__hmin(a.x, b.x), __hmin(a.y, b.y)}; }                            \
  BAREHIP_FUNCTION _T2 __hmax2(_T2 a, _T2 b) { return {__hmax(a.x, b.x), __hmax(a.y, b.y)}; }                            \
  BAREHIP_FUNCTION _T2 __hadd2(_T2 a, _T2 b) { return a + b; }                                                           \
  BAREHIP_FUNCTION _T2 __hsub2(_T2 a, _T2 b) { return a - b; }                                                           \
  BAREHIP_FUNCTION _T2 __hmul2(_T2 a, _T2 b) { return a * b; }                                                           \
  BAREHIP_FUNCTION _T2 __h2div(_T2 a, _T2 b) { return a / b; }                                                           \
  BAREHIP_FUNCTION _T2 __hfma2(_T2 a, _T2 b, _T2 c) { return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)}; }           \
  BAREHIP_FUNCTION _T2 __hneg2(_T2 x) { return -x; }                                                                     \
  BAREHIP_FUNCTION _T2 __habs2(_T2 x) { return {__habs(x.x), __habs(x.y)}; }                                             \
                                                                                                                         \
  BAREHIP_FUNCTION bool __hisnan(_T x) { return __builtin_isnan(float(x)); }                                             \
  BAREHIP_FUNCTION _T2 __hisnan2(_T2 x) { return {float(__hisnan(x.x)), float(__hisnan(x.y))}; }                         \
  BAREHIP_FUNCTION int __hisinf(_T x) { return __builtin_isinf_sign(float(x)); }                                         \
  BAREHIP_SHORT_COMPARISON(_T, _T2, ==, eq)                                                                              \
  BAREHIP_SHORT_COMPARISON(_T, _T2, !=, ne)                                                                              \
  BAREHIP_SHORT_COMPARISON(_T, _T2, <, lt)                                                                               \
  BAREHIP_SHORT_COMPARISON(_T, _T2, <=, le)                                                                              \
  BAREHIP_SHORT_COMPARISON(_T, _T2, >, gt)                                                                               \
  BAREHIP_SHORT_COMPARISON(_T, _T2, >=, ge)                                                                              \
  BAREHIP_ANYWHERE bool operator==(_T2 a, _T2 b) { return a.x == b.x && a.y == b.y; }                                    \
  BAREHIP_ANYWHERE bool operator!=(_T2 a, _T2 b) { return !(a == b); }                                                   \
                                                                                                                         \
  BAREHIP_SHORT_MATH(_T, _T2, sqrt, sqrtf(x))                                                                            \
  BAREHIP_SHORT_MATH(_T, _T2, rsqrt, rsqrtf(x))                                                                          \
  BAREHIP_SHORT_MATH(_T, _T2, rcp, 1 / x)                                                                                \
  BAREHIP_SHORT_MATH(_T, _T2, exp, expf(x))                                                                              \
  BAREHIP_SHORT_MATH(_T, _T2, exp2, exp2f(x))                                                                            \
  BAREHIP_SHORT_MATH(_T, _T2, exp10, exp10f(x))                                                                          \
  BAREHIP_SHORT_MATH(_T, _T2, log, logf(x))                                                                              \
  BAREHIP_SHORT_MATH(_T, _T2, log2, log2f(x))                                                                            \
  BAREHIP_SHORT_MATH(_T, _T2, log10, log10f(x))                                                                          \
  BAREHIP_SHORT_MATH(_T, _T2, sin, sinf(x))                                                                              \
  BAREHIP_SHORT_MATH(_T, _T2, cos, cosf(x))                                                                              \
  BAREHIP_SHORT_MATH(_T, _T2, floor, floorf(x))                                                                          \
  BAREHIP_SHORT_MATH(_T, _T2, ceil, ceilf(x))                                                                            \
  BAREHIP_SHORT_MATH(_T, _T2, trunc, truncf(x))                                                                          \
  BAREHIP_SHORT_MATH(_T, _T2, rint, rintf(x))

namespace barehip {
// One volatile access, to an object of another type.
template <class _Bits> struct __attribute__((may_alias)) _Aliased { _Bits bits; };
template <class _Bits> BAREHIP_ANYWHERE _Bits load(const volatile void *at) { return ((const volatile _Aliased<_Bits> *)at)->bits; }
template <class _Bits> BAREHIP_ANYWHERE void store(volatile void *at, _Bits bits) { ((volatile _Aliased<_Bits> *)at)->bits = bits; }

// Cuts a double short, and sets the last bit if that lost anything. Rounding the result to 16 bits then gives
// what rounding the double would.
BAREHIP_ANYWHERE float round_to_odd(double x) {
  float near = x;
  if (near == x || x != x) return near;
  return bits_as<float>((bits_as<uint32_t>(near) - (__builtin_fabs(near) > __builtin_fabs(x))) | 1);
}
}  // namespace barehip
