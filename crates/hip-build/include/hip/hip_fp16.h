// IEEE 754's binary16. Conversions and arithmetic round to nearest, ties to even.
#pragma once
#pragma clang system_header

#include "../barehip/short_float.h"

struct __half_raw {
  union {
    _Float16 data;
    unsigned short x;
  };
};

struct __half {
  __half() = default;
  BAREHIP_ANYWHERE constexpr __half(_Float16 x) : value(x) {}
  BAREHIP_ANYWHERE constexpr __half(float x) : value(x) {}
  BAREHIP_ANYWHERE __half(double x) : value(barehip::round_to_odd(x)) {}
  template <class _T, barehip::_IfInteger<_T> = 0>
  BAREHIP_ANYWHERE constexpr __half(_T x) : value(float(x)) {}
  BAREHIP_ANYWHERE constexpr operator float() const { return value; }
  BAREHIP_ANYWHERE operator float() const volatile { return value; }
  BAREHIP_ANYWHERE __half(__half_raw raw) : value(raw.data) {}
  BAREHIP_ANYWHERE operator __half_raw() const { return {value}; }
  BAREHIP_VOLATILE(__half, uint16_t)

  friend BAREHIP_ANYWHERE __half operator+(__half a, __half b) { return a.value + b.value; }
  friend BAREHIP_ANYWHERE __half operator-(__half a, __half b) { return a.value - b.value; }
  friend BAREHIP_ANYWHERE __half operator*(__half a, __half b) { return a.value * b.value; }
  // The builtin keeps this a division of floats, which is correctly rounded where that of halves may not be.
  friend BAREHIP_ANYWHERE __half operator/(__half a, __half b) { return __builtin_canonicalizef(float(a) / float(b)); }
  friend __device__ __forceinline__ __half __hfma(__half a, __half b, __half c) { return __builtin_fmaf16(a.value, b.value, c.value); }

 private:
  _Float16 value;
};

struct alignas(4) __half2 {
  __half x, y;
  __half2() = default;
  BAREHIP_ANYWHERE constexpr __half2(__half x, __half y) : x(x), y(y) {}
  BAREHIP_VOLATILE(__half2, uint32_t)
};

using half = __half;
using half2 = __half2;

// A friend alone is not found for arguments that need converting.
__device__ __half __hfma(__half a, __half b, __half c);
BAREHIP_SHORT_FLOAT(__half, __half2, half)

BAREHIP_FUNCTION __half __float2half_rn(float x) { return x; }
BAREHIP_FUNCTION __half __int2half_rn(int x) { return x; }
BAREHIP_FUNCTION int __half2int_rn(__half x) { return __float2int_rn(x); }
BAREHIP_FUNCTION int __half2int_rz(__half x) { return __float2int_rz(x); }
BAREHIP_FUNCTION __half2 __float2half2_rn(float x) { return {x, x}; }
BAREHIP_FUNCTION __half2 __floats2half2_rn(float low, float high) { return {low, high}; }
BAREHIP_FUNCTION __half2 make_half2(__half low, __half high) { return {low, high}; }
