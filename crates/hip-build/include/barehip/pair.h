// What the maths functions are made of: exact operations on floats and doubles, sums of two for twice the precision,
// and polynomials. All of it is correctly rounded on every GPU, so results do not depend on the chip's approximations.
#pragma once
#pragma clang system_header

#include "language.h"

#define BAREHIP_MATH template <class _T> BAREHIP_INLINE
// What follows would be lost if the compiler fused or reordered it.
#define BAREHIP_AS_WRITTEN _Pragma("clang fp contract(off) reassociate(off)")

namespace barehip::math {
template <class _T> constexpr bool _IS_FLOAT = sizeof(_T) == 4;
template <class _T> constexpr _T _INF = __builtin_inf();
template <class _T> constexpr _T _NOT_A_NUMBER = __builtin_nan("");

#define BAREHIP_BUILTIN(name, builtin)                                                \
  template <class _T, class... _Rest> BAREHIP_INLINE auto name(_T x, _Rest... rest) { \
    if constexpr (_IS_FLOAT<_T>) return builtin##f(x, rest...);                       \
    else return builtin(x, rest...);                                                  \
  }
BAREHIP_BUILTIN(fabs, __builtin_fabs)
BAREHIP_BUILTIN(floor, __builtin_floor)
BAREHIP_BUILTIN(ceil, __builtin_ceil)
BAREHIP_BUILTIN(trunc, __builtin_trunc)
BAREHIP_BUILTIN(round_away, __builtin_round)
BAREHIP_BUILTIN(rint, __builtin_rint)
BAREHIP_BUILTIN(nearbyint, __builtin_rint)
BAREHIP_BUILTIN(fmin, __builtin_fmin)
BAREHIP_BUILTIN(fmax, __builtin_fmax)
BAREHIP_BUILTIN(copysign, __builtin_copysign)
BAREHIP_BUILTIN(fma, __builtin_fma)
BAREHIP_BUILTIN(ldexp, __builtin_amdgcn_ldexp)
// `frexp`'s two results.
BAREHIP_BUILTIN(mantissa, __builtin_amdgcn_frexp_mant)
BAREHIP_BUILTIN(exponent, __builtin_amdgcn_frexp_exp)

// clang 15 loses the sign of a zero.
BAREHIP_MATH _T round(_T x) { return copysign(round_away(x), x); }

BAREHIP_MATH _T sqrt(_T x) {
#if __clang_major__ < 18
  // These compile `sqrt` to the bare instruction, which is good to 22 bits and takes no subnormal number.
  int half = exponent(x) >> 1;
  _T scaled = ldexp(x, -2 * half), root = __builtin_amdgcn_sqrtf(scaled);
  for (int step = 0; step < (_IS_FLOAT<_T> ? 1 : 2); step++) root += fma(-root, root, scaled) / (2 * root);
  return x == 0 || x == _INF<_T> ? x : ldexp(root, half);
#else
  if constexpr (_IS_FLOAT<_T>) return __builtin_sqrtf(x);
  else return __builtin_sqrt(x);
#endif
}

// The number `high + low`, where `low` is far the smaller.
template <class _T> struct _Pair { _T high, low; };

template <class _T> BAREHIP_ANYWHERE constexpr _Pair<_T> constant(double high, double low) { return {_T(high), _T(high - _T(high) + low)}; }
template <class _T> constexpr _Pair<_T> _LN_2 = constant<_T>(0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56);
template <class _T> constexpr _Pair<_T> _LN_10 = constant<_T>(0x1.26bb1bbb55516p+1, -0x1.f48ad494ea3e9p-53);
template <class _T> constexpr _Pair<_T> _LOG2_E = constant<_T>(0x1.71547652b82fep+0, 0x1.777d0ffda0d24p-56);
template <class _T> constexpr _Pair<_T> _LOG10_E = constant<_T>(0x1.bcb7b1526e50ep-2, 0x1.95355baaafad3p-57);
template <class _T> constexpr _Pair<_T> _HALF_PI = constant<_T>(0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54);
template <class _T> constexpr _Pair<_T> _TWO_THIRDS = constant<_T>(0x1.5555555555555p-1, 0x1.5555555555555p-55);

// Exact, if `a` is zero or at least as large as `b`.
BAREHIP_MATH _Pair<_T> ordered_sum(_T a, _T b) {
  BAREHIP_AS_WRITTEN
  _T high = a + b;
  return {high, b - (high - a)};
}
BAREHIP_MATH _Pair<_T> sum(_T a, _T b) {
  BAREHIP_AS_WRITTEN
  _T high = a + b, of_b = high - a;
  return {high, (a - (high - of_b)) + (b - of_b)};
}
BAREHIP_MATH _Pair<_T> product(_T a, _T b) {
  BAREHIP_AS_WRITTEN
  _T high = a * b;
  return {high, fma(a, b, -high)};
}
BAREHIP_MATH _Pair<_T> operator+(_Pair<_T> a, _Pair<_T> b) {
  _Pair<_T> top = sum(a.high, b.high);
  return ordered_sum(top.high, top.low + (a.low + b.low));
}
BAREHIP_MATH _Pair<_T> operator*(_Pair<_T> a, _T b) {
  _Pair<_T> top = product(a.high, b);
  return {top.high, fma(a.low, b, top.low)};
}
BAREHIP_MATH _Pair<_T> operator*(_Pair<_T> a, _Pair<_T> b) {
  _Pair<_T> top = a * b.high;
  return {top.high, fma(a.high, b.low, top.low)};
}

// The coefficients go from the highest power down.
template <class _T, class... _Rest> BAREHIP_INLINE _T polynomial(_T x, _T total, _Rest... rest) {
  ((total = fma(total, x, _T(rest))), ...);
  return total;
}

// The first _COUNT terms of the power series whose coefficients `_Terms::at` gives.
template <class _Terms, int _COUNT, int _POWER = 0, class _T> BAREHIP_INLINE _T series(_T x) {
  constexpr _T coefficient = _Terms::at(_POWER);
  if constexpr (_POWER == _COUNT - 1) return coefficient;
  else return fma(series<_Terms, _COUNT, _POWER + 1>(x), x, coefficient);
}

BAREHIP_ANYWHERE constexpr double factorial(int n) {
  double all = 1;
  while (n > 1) all *= n--;
  return all;
}
// 1/_FIRST!, 1/(_FIRST + _STEP)!, ...
template <int _FIRST, int _STEP> struct _OverFactorials {
  static constexpr double at(int power) { return 1 / factorial(_FIRST + _STEP * power); }
};
// 1/_FIRST, 1/(_FIRST + 2), ...
template <int _FIRST> struct _OverOdds {
  static constexpr double at(int power) { return 1.0 / (_FIRST + 2 * power); }
};
}  // namespace barehip::math
