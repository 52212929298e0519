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
#define BAREHIP_EXTREME(name, beats)                                                     \
  template <class _A, class _B, barehip::_IfNumbers<_A, _B> = 0, BAREHIP_GIVES_WAY>      \
  static BAREHIP_ANYWHERE constexpr auto name(_A a, _B b, _None...) -> decltype(a + b) { \
    using _T = decltype(a + b);                                                          \
    if constexpr (__is_same(_T, float)) return __builtin_f##name##f(a, b);               \
    else if constexpr (__is_same(_T, double)) return __builtin_f##name(a, b);            \
    else return _T(b) beats _T(a) ? _T(b) : _T(a);                                       \
  }
BAREHIP_EXTREME(min, <)
BAREHIP_EXTREME(max, >)

template <class _T, barehip::_IfNumbers<_T> = 0, BAREHIP_GIVES_WAY> BAREHIP_INLINE auto abs(_T x, _None...) -> decltype(+x) {
  if constexpr (__is_floating_point(_T)) return __builtin_fabs(x);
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

// An unsigned integer is zero for a negative number.
#define BAREHIP_ROUNDING(name, _From, _To, builtin) \
  BAREHIP_FUNCTION _To name(_From x) { return (_To)-1 < 0 || x > 0 ? (_To)builtin(x) : 0; }
#define BAREHIP_CONVERSIONS(real, f, integer, _T)                           \
  BAREHIP_ROUNDING(__##real##2##integer##_rn, real, _T, __builtin_rint##f)  \
  BAREHIP_ROUNDING(__##real##2##integer##_rz, real, _T, __builtin_trunc##f) \
  BAREHIP_ROUNDING(__##real##2##integer##_rd, real, _T, __builtin_floor##f) \
  BAREHIP_ROUNDING(__##real##2##integer##_ru, real, _T, __builtin_ceil##f)  \
  BAREHIP_FUNCTION real __##integer##2##real##_rn(_T x) { return x; }
#define BAREHIP_INTEGER(name, _T) BAREHIP_CONVERSIONS(float, f, name, _T) BAREHIP_CONVERSIONS(double, , name, _T)
BAREHIP_INTEGER(int, int)
BAREHIP_INTEGER(uint, unsigned)
BAREHIP_INTEGER(ll, long long)
BAREHIP_INTEGER(ull, unsigned long long)
BAREHIP_FUNCTION float __double2float_rn(double x) { return x; }
