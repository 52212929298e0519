// bfloat16: the upper half of a float. Arithmetic is done in float, and rounds to nearest, ties to even.
#pragma once
#pragma clang system_header

#include "../barehip/short_float.h"

struct __hip_bfloat16_raw {
  unsigned short x;
};

struct __hip_bfloat16 {
  __hip_bfloat16() = default;
  BAREHIP_ANYWHERE constexpr __hip_bfloat16(float x) : bits(round(barehip::bits_as<uint32_t>(x))) {}
  BAREHIP_ANYWHERE __hip_bfloat16(double x) : __hip_bfloat16(barehip::round_to_odd(x)) {}
  template <class _T, barehip::_IfInteger<_T> = 0>
  BAREHIP_ANYWHERE __hip_bfloat16(_T x) : __hip_bfloat16(double(x)) {}
  BAREHIP_ANYWHERE constexpr operator float() const { return barehip::bits_as<float>(uint32_t(bits) << 16); }
  BAREHIP_ANYWHERE operator float() const volatile { return barehip::bits_as<float>(uint32_t(bits) << 16); }
  BAREHIP_ANYWHERE constexpr __hip_bfloat16(__hip_bfloat16_raw raw) : bits(raw.x) {}
  BAREHIP_ANYWHERE constexpr operator __hip_bfloat16_raw() const { return {bits}; }
  BAREHIP_VOLATILE(__hip_bfloat16, uint16_t)

  friend BAREHIP_ANYWHERE __hip_bfloat16 operator+(__hip_bfloat16 a, __hip_bfloat16 b) { return float(a) + float(b); }
  friend BAREHIP_ANYWHERE __hip_bfloat16 operator-(__hip_bfloat16 a, __hip_bfloat16 b) { return float(a) - float(b); }
  friend BAREHIP_ANYWHERE __hip_bfloat16 operator*(__hip_bfloat16 a, __hip_bfloat16 b) { return float(a) * float(b); }
  friend BAREHIP_ANYWHERE __hip_bfloat16 operator/(__hip_bfloat16 a, __hip_bfloat16 b) { return float(a) / float(b); }

 private:
  uint16_t bits;

  static BAREHIP_ANYWHERE constexpr uint16_t round(uint32_t x) {
    bool is_nan = (x & 0x7fffffff) > 0x7f800000;
    return is_nan ? x >> 16 | 0x40 : (x + 0x7fff + (x >> 16 & 1)) >> 16;
  }
};

struct alignas(4) __hip_bfloat162 {
  __hip_bfloat16 x, y;
  __hip_bfloat162() = default;
  BAREHIP_ANYWHERE constexpr __hip_bfloat162(__hip_bfloat16 x, __hip_bfloat16 y) : x(x), y(y) {}
  BAREHIP_VOLATILE(__hip_bfloat162, uint32_t)
};

BAREHIP_FUNCTION __hip_bfloat16 __hfma(__hip_bfloat16 a, __hip_bfloat16 b, __hip_bfloat16 c) { return fmaf(a, b, c); }
BAREHIP_SHORT_FLOAT(__hip_bfloat16, __hip_bfloat162, bfloat16)

BAREHIP_FUNCTION __hip_bfloat16 __double2bfloat16(double x) { return x; }
