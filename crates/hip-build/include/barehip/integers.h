// Integer intrinsics, `min` and `max`, and the bits of floats.
#pragma once
#pragma clang system_header

#include "language.h"

BAREHIP_FUNCTION unsigned __popc(unsigned x) { return __builtin_popcount(x); }
BAREHIP_FUNCTION unsigned __popcll(unsigned long long x) { return __builtin_popcountll(x); }
BAREHIP_FUNCTION int __clz(int x) { return x ? __builtin_clz(x) : 32; }
BAREHIP_FUNCTION int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
BAREHIP_FUNCTION unsigned __ffs(unsigned x) { return x ? __builtin_ctz(x) + 1 : 0; }
BAREHIP_FUNCTION unsigned __ffsll(unsigned long long x) { return x ? __builtin_ctzll(x) + 1 : 0; }
BAREHIP_FUNCTION unsigned __brev(unsigned x) { return __builtin_bitreverse32(x); }
BAREHIP_FUNCTION unsigned long long __brevll(unsigned long long x) { return __builtin_bitreverse64(x); }

BAREHIP_FUNCTION int __mulhi(int x, int y) { return (long long)x * y >> 32; }
BAREHIP_FUNCTION unsigned __umulhi(unsigned x, unsigned y) { return (unsigned long long)x * y >> 32; }
BAREHIP_FUNCTION long long __mul64hi(long long x, long long y) { return (__int128)x * y >> 64; }
BAREHIP_FUNCTION unsigned long long __umul64hi(unsigned long long x, unsigned long long y) {
  return (unsigned __int128)x * y >> 64;
}
BAREHIP_FUNCTION int __mul24(int x, int y) { return (long long)(int(unsigned(x) << 8) >> 8) * (int(unsigned(y) << 8) >> 8); }
BAREHIP_FUNCTION unsigned __umul24(unsigned x, unsigned y) { return (x & 0xffffff) * (y & 0xffffff); }
BAREHIP_FUNCTION unsigned __sad(int x, int y, unsigned sum) { return (x > y ? unsigned(x) - y : unsigned(y) - x) + sum; }
BAREHIP_FUNCTION unsigned __usad(unsigned x, unsigned y, unsigned sum) { return (x > y ? x - y : y - x) + sum; }

BAREHIP_FUNCTION unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by) {
  return ((unsigned long long)high << 32 | low) << (by & 31) >> 32;
}
BAREHIP_FUNCTION unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) {
  return ((unsigned long long)high << 32 | low) >> (by & 31);
}
BAREHIP_FUNCTION unsigned __byte_perm(unsigned low, unsigned high, unsigned choice) {
  // The instruction takes a byte where HIP takes four bits.
  unsigned spread = (choice & 7) | (choice & 0x70) << 4 | (choice & 0x700) << 8 | (choice & 0x7000) << 12;
  return __builtin_amdgcn_perm(high, low, spread);
}

// Of floats, these pass over a NaN, as `fmin` and `fmax` do.
#define BAREHIP_EXTREME(name, beats)                                            \
  template <class A, class B, barehip::IfNumbers<A, B> = 0>                     \
  static BAREHIP_ANYWHERE constexpr auto name(A a, B b) -> decltype(a + b) {    \
    using T = decltype(a + b);                                                  \
    if constexpr (__is_same(T, float)) return __builtin_f##name##f(a, b);       \
    else if constexpr (__is_same(T, double)) return __builtin_f##name(a, b);    \
    else return T(b) beats T(a) ? b : a;                                        \
  }
BAREHIP_EXTREME(min, <)
BAREHIP_EXTREME(max, >)

template <class T, barehip::IfNumbers<T> = 0> BAREHIP_INLINE auto abs(T x) -> decltype(+x) {
  if constexpr (__is_floating_point(T)) return __builtin_fabs(x);
  else return x < 0 ? -x : x;
}
BAREHIP_FUNCTION long labs(long x) { return x < 0 ? -x : x; }
BAREHIP_FUNCTION long long llabs(long long x) { return x < 0 ? -x : x; }

BAREHIP_FUNCTION int __float_as_int(float x) { return barehip::bits_as<int>(x); }
BAREHIP_FUNCTION unsigned __float_as_uint(float x) { return barehip::bits_as<unsigned>(x); }
BAREHIP_FUNCTION float __int_as_float(int x) { return barehip::bits_as<float>(x); }
BAREHIP_FUNCTION float __uint_as_float(unsigned x) { return barehip::bits_as<float>(x); }
BAREHIP_FUNCTION long long __double_as_longlong(double x) { return barehip::bits_as<long long>(x); }
BAREHIP_FUNCTION double __longlong_as_double(long long x) { return barehip::bits_as<double>(x); }
BAREHIP_FUNCTION int __float2int_rn(float x) { return __builtin_rintf(x); }
BAREHIP_FUNCTION int __float2int_rz(float x) { return x; }
BAREHIP_FUNCTION int __float2int_rd(float x) { return __builtin_floorf(x); }
BAREHIP_FUNCTION int __float2int_ru(float x) { return __builtin_ceilf(x); }
BAREHIP_FUNCTION float __int2float_rn(int x) { return x; }
