// Exponentials, logarithms and powers, and the hyperbolic and error functions, which are made of those.
#pragma once
#pragma clang system_header

#include "pair.h"

namespace barehip::math {
// Beyond this, `exp` is zero or infinite, and so are `exp2` and `exp10`.
template <class T> constexpr T EXP_LIMIT = IS_FLOAT<T> ? 160 : 1100;

// Unlike `fmin` and `fmax`, it keeps a NaN.
BAREHIP_MATH T clamp(T x, T limit) { return x > limit ? limit : x < -limit ? -limit : x; }

// e^x is 2^power * (1 + rest + tail), where |rest| is at most ln(2)/2.
template <class T> struct Exponential {
  int power;
  T rest, tail;

  __device__ __forceinline__ Exponential(Pair<T> x) {
    T whole = rint(x.high * LOG2_E<T>.high);
    Pair<T> reduced = ordered_sum(fma(-whole, LN_2<T>.high, x.high), fma(-whole, LN_2<T>.low, x.low));
    power = whole == whole ? int(whole) : 0;
    rest = reduced.high;
    tail = fma(rest * rest, series<OverFactorials<2, 1>, IS_FLOAT<T> ? 7 : 12>(rest), reduced.low);
  }

  __device__ __forceinline__ T times_two_to(int more) const {
    Pair<T> top = ordered_sum(T(1), rest);
    return ldexp(top.high + (top.low + tail), power + more);
  }
};

BAREHIP_MATH Exponential<T> exponential(T x) { return Pair<T>{clamp(x, EXP_LIMIT<T>), 0}; }
BAREHIP_MATH T exp(T x) { return exponential(x).times_two_to(0); }
BAREHIP_MATH T exp2(T x) { return Exponential<T>(LN_2<T> * clamp(x, EXP_LIMIT<T>)).times_two_to(0); }
BAREHIP_MATH T exp10(T x) { return Exponential<T>(LN_10<T> * clamp(x, EXP_LIMIT<T>)).times_two_to(0); }

BAREHIP_MATH T expm1(T x) {
  Exponential<T> e = exponential(x);
  if (e.power > 60) return e.times_two_to(0);
  T scale = ldexp(T(1), e.power);
  Pair<T> less_one = sum(scale, T(-1)), top = sum(less_one.high, scale * e.rest);
  return x == 0 ? x : top.high + fma(scale, e.tail, top.low + less_one.low);
}

// For a finite x above zero. With x = 2^power * m and s = (m - 1)/(m + 1), ln(m) is 2s + 2s^3/3 + 2s^5/5 + ...
template <class T> struct Logarithm {
  T power, m;

  __device__ __forceinline__ Logarithm(T x) : power(exponent(x)), m(mantissa(x)) {
    if (m < T(0.7071067811865476)) power -= 1, m *= 2;
  }

  __device__ __forceinline__ T plus(T small) const {
    T f = m - 1, s = f / (m + 1), square = s * s, half_square = f * f / 2;
    T rest = 2 * square * series<OverOdds<3>, IS_FLOAT<T> ? 4 : 10>(square);
    // 2s is f - f^2/2 + s f^2/2, so the error of s is only in small terms.
    T tail = fma(s, half_square + rest, fma(power, LN_2<T>.low, small)) - half_square;
    return fma(power, LN_2<T>.high, f + tail);
  }

  // With the 12 or so more bits that `pow` needs.
  __device__ __forceinline__ Pair<T> precise() const {
    Pair<T> below = sum(m, T(1));
    T top = (m - 1) / below.high;
    Pair<T> s = {top, fma(-top, below.low, fma(-top, below.high, m - 1)) / below.high}, square = s * s;
    T rest = 2 * square.high * series<OverOdds<5>, IS_FLOAT<T> ? 5 : 11>(square.high);
    return LN_2<T> * power + (s * T(2) + s * square * (TWO_THIRDS<T> + Pair<T>{rest, 0}));
  }
};

// `usual`, unless every logarithm of x is infinite or undefined.
BAREHIP_MATH T log_or(T x, T usual) { return x > 0 ? (x == INF<T> ? x : usual) : x == 0 ? -INF<T> : NOT_A_NUMBER<T>; }
BAREHIP_MATH T log(T x) { return log_or(x, Logarithm<T>(x).plus(0)); }
BAREHIP_MATH T log_in(T x, Pair<T> log_of_e) {
  Pair<T> found = Logarithm<T>(x).precise() * log_of_e;
  return log_or(x, found.high + found.low);
}
BAREHIP_MATH T log2(T x) { return log_in(x, LOG2_E<T>); }
BAREHIP_MATH T log10(T x) { return log_in(x, LOG10_E<T>); }
BAREHIP_MATH T log1p(T x) {
  Pair<T> whole = sum(T(1), x);
  return whole.high == 1 ? x : log_or(whole.high, Logarithm<T>(whole.high).plus(whole.low / whole.high));
}

BAREHIP_MATH T pow(T x, T y) {
  T size = fabs(x);
  Pair<T> power = Logarithm<T>(size).precise() * y;
  T found = fabs(power.high) < EXP_LIMIT<T> ? Exponential<T>(power).times_two_to(0) : power.high > 0 ? INF<T> : 0;
  if (size == 0 || size == INF<T> || fabs(y) == INF<T>) found = size == 1 ? 1 : (size > 1) == (y > 0) ? INF<T> : 0;
  bool is_whole = trunc(y) == y, is_odd = is_whole && trunc(y / 2) != y / 2;
  if (x == 1 || y == 0) return 1;
  if (x != x || y != y || (x < 0 && size != INF<T> && !is_whole)) return NOT_A_NUMBER<T>;
  return is_odd ? copysign(found, x) : found;
}

BAREHIP_MATH T cbrt(T x) {
  int third = exponent(x) / 3;
  T scaled = ldexp(fabs(x), -3 * third), root = exp(log(scaled) / 3);
  Pair<T> cube = product(root, root) * root;
  root -= ((cube.high - scaled) + cube.low) / (3 * root * root);
  return x == 0 || fabs(x) == INF<T> ? x : copysign(ldexp(root, third), x);
}

BAREHIP_MATH T cosh(T x) {
  T half = exponential(fabs(x)).times_two_to(-1);
  return half + T(0.25) / half;
}
BAREHIP_MATH T sinh(T x) {
  if (fabs(x) < 1) return x == 0 ? x : fma(x * x * x, series<OverFactorials<3, 2>, IS_FLOAT<T> ? 5 : 9>(x * x), x);
  T half = exponential(fabs(x)).times_two_to(-1);
  return copysign(half - T(0.25) / half, x);
}
BAREHIP_MATH T tanh(T x) {
  T grown = expm1(2 * fabs(clamp(x, T(20))));
  return copysign(grown / (grown + 2), x);
}

// Beyond this, a square swallows a one.
template <class T> constexpr T LARGE = 0x1p28;
BAREHIP_MATH T asinh(T x) {
  T size = fabs(x);
  if (size > LARGE<T>) return copysign(log(size) + LN_2<T>.high, x);
  return copysign(log1p(fma(size, size / (1 + sqrt(fma(x, x, T(1)))), size)), x);
}
BAREHIP_MATH T acosh(T x) {
  if (x > LARGE<T>) return log(x) + LN_2<T>.high;
  T above = x - 1;
  return x < 1 ? NOT_A_NUMBER<T> : log1p(above + sqrt(fma(above, above, 2 * above)));
}
BAREHIP_MATH T atanh(T x) { return copysign(log1p(2 * fabs(x) / (1 - fabs(x))) / 2, x); }

// The series of erf(x)/x - 1, in -x^2.
struct ErfTerms {
  static constexpr double at(int power) {
    return power ? 1.1283791670955126 / (factorial(power) * (2 * power + 1)) : 0.12837916709551257;
  }
};
BAREHIP_MATH T erf_below_one(T x) { return fma(x, series<ErfTerms, IS_FLOAT<T> ? 11 : 19>(-x * x), x); }

// (1 + 2x) e^(x^2) erfc(x) is smooth in q = (x - 4)/(x + 4). These are Chebyshev fits of it, from 0.5 to where erfc is zero.
BAREHIP_MATH T erfc_above_half(T x) {
  x = clamp(x, T(IS_FLOAT<T> ? 10.5 : 27.5));
  T q = (x - 4) / (x + 4), smooth;
  if constexpr (IS_FLOAT<T>)
    smooth = polynomial(q, 5.01565883e-05f, 0.00537641067f, -0.0165258665f, 0.0369667225f, -0.0662848428f, 0.0937681049f,
                        -0.101041533f, 0.0680947676f, 0.0153797055f, -0.139621079f, 1.23299515f);
  else
    smooth = polynomial(q, 1.909020070722797e-09, -9.693963684144484e-09, -1.8223537787800823e-08, 1.0337458066730016e-07,
                        7.517429508468966e-08, -8.196509393382735e-07, 2.932953220786808e-07, 5.70659079496564e-06,
                        -1.1221740812863639e-05, -2.4398096966776398e-05, 0.00015062157616003925, -0.0001992569552452226,
                        -0.0007577732671571896, 0.005031970016893833, -0.01619773406064773, 0.03716751553395706,
                        -0.06633036581199489, 0.09373283499852571, -0.1010390660363134, 0.06809705425468865,
                        0.015379652102619889, -0.1396211168405625, 1.2329951186255526);
  return smooth / fma(T(2), x, T(1)) * Exponential<T>(product(-x, x)).times_two_to(0);
}
BAREHIP_MATH T erf(T x) { return fabs(x) < 1 ? erf_below_one(x) : copysign(1 - erfc_above_half(fabs(x)), x); }
BAREHIP_MATH T erfc(T x) {
  if (fabs(x) < T(0.5)) return 1 - erf_below_one(x);
  T tail = erfc_above_half(fabs(x));
  return x < 0 ? 2 - tail : tail;
}
}  // namespace barehip::math
