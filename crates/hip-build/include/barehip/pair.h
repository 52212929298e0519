// What the maths functions are made of: exact operations on floats and doubles, sums of two for twice the precision,
// and polynomials. All of it is correctly rounded on every GPU, so results do not depend on the chip's approximations.
#pragma once
#pragma clang system_header

#include "language.h"

#define BAREHIP_MATH template <class T> BAREHIP_INLINE
// What follows would be lost if the compiler fused or reordered it.
#define BAREHIP_AS_WRITTEN _Pragma("clang fp contract(off) reassociate(off)")

namespace barehip::math {
template <class T> constexpr bool IS_FLOAT = sizeof(T) == 4;
template <class T> constexpr T INF = __builtin_inf();
template <class T> constexpr T NOT_A_NUMBER = __builtin_nan("");

#define BAREHIP_BUILTIN(name, builtin)                                    \
  template <class T, class... Rest> BAREHIP_INLINE auto name(T x, Rest... rest) { \
    if constexpr (IS_FLOAT<T>) return builtin##f(x, rest...);             \
    else return builtin(x, rest...);                                      \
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
BAREHIP_MATH T round(T x) { return copysign(round_away(x), x); }

BAREHIP_MATH T sqrt(T x) {
#if __clang_major__ < 18
  // These compile `sqrt` to the bare instruction, which is good to 22 bits and takes no subnormal number.
  int half = exponent(x) >> 1;
  T scaled = ldexp(x, -2 * half), root = __builtin_amdgcn_sqrtf(scaled);
  for (int step = 0; step < (IS_FLOAT<T> ? 1 : 2); step++) root += fma(-root, root, scaled) / (2 * root);
  return x == 0 || x == INF<T> ? x : ldexp(root, half);
#else
  if constexpr (IS_FLOAT<T>) return __builtin_sqrtf(x);
  else return __builtin_sqrt(x);
#endif
}

// The number `high + low`, where `low` is far the smaller.
template <class T> struct Pair { T high, low; };

template <class T> BAREHIP_ANYWHERE constexpr Pair<T> constant(double high, double low) { return {T(high), T(high - T(high) + low)}; }
template <class T> constexpr Pair<T> LN_2 = constant<T>(0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56);
template <class T> constexpr Pair<T> LN_10 = constant<T>(0x1.26bb1bbb55516p+1, -0x1.f48ad494ea3e9p-53);
template <class T> constexpr Pair<T> LOG2_E = constant<T>(0x1.71547652b82fep+0, 0x1.777d0ffda0d24p-56);
template <class T> constexpr Pair<T> LOG10_E = constant<T>(0x1.bcb7b1526e50ep-2, 0x1.95355baaafad3p-57);
template <class T> constexpr Pair<T> HALF_PI = constant<T>(0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54);
template <class T> constexpr Pair<T> TWO_THIRDS = constant<T>(0x1.5555555555555p-1, 0x1.5555555555555p-55);

// Exact, if `a` is zero or at least as large as `b`.
BAREHIP_MATH Pair<T> ordered_sum(T a, T b) {
  BAREHIP_AS_WRITTEN
  T high = a + b;
  return {high, b - (high - a)};
}
BAREHIP_MATH Pair<T> sum(T a, T b) {
  BAREHIP_AS_WRITTEN
  T high = a + b, of_b = high - a;
  return {high, (a - (high - of_b)) + (b - of_b)};
}
BAREHIP_MATH Pair<T> product(T a, T b) {
  BAREHIP_AS_WRITTEN
  T high = a * b;
  return {high, fma(a, b, -high)};
}
BAREHIP_MATH Pair<T> operator+(Pair<T> a, Pair<T> b) {
  Pair<T> top = sum(a.high, b.high);
  return ordered_sum(top.high, top.low + (a.low + b.low));
}
BAREHIP_MATH Pair<T> operator*(Pair<T> a, T b) {
  Pair<T> top = product(a.high, b);
  return {top.high, fma(a.low, b, top.low)};
}
BAREHIP_MATH Pair<T> operator*(Pair<T> a, Pair<T> b) {
  Pair<T> top = a * b.high;
  return {top.high, fma(a.high, b.low, top.low)};
}

// The coefficients go from the highest power down.
template <class T, class... Rest> BAREHIP_INLINE T polynomial(T x, T total, Rest... rest) {
  ((total = fma(total, x, T(rest))), ...);
  return total;
}

// The first COUNT terms of the power series whose coefficients `Terms::at` gives.
template <class Terms, int COUNT, int POWER = 0, class T> BAREHIP_INLINE T series(T x) {
  constexpr T coefficient = Terms::at(POWER);
  if constexpr (POWER == COUNT - 1) return coefficient;
  else return fma(series<Terms, COUNT, POWER + 1>(x), x, coefficient);
}

BAREHIP_ANYWHERE constexpr double factorial(int n) {
  double all = 1;
  while (n > 1) all *= n--;
  return all;
}
// 1/FIRST!, 1/(FIRST + STEP)!, ...
template <int FIRST, int STEP> struct OverFactorials {
  static constexpr double at(int power) { return 1 / factorial(FIRST + STEP * power); }
};
// 1/FIRST, 1/(FIRST + 2), ...
template <int FIRST> struct OverOdds {
  static constexpr double at(int power) { return 1.0 / (FIRST + 2 * power); }
};
}  // namespace barehip::math
