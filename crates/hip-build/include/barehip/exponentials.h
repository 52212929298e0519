// Exponentials, logarithms and powers, and the hyperbolic and error functions, which are made of those.
#pragma once
#pragma clang system_header

#include "pair.h"

namespace barehip::math {
// Beyond this, `exp` is zero or infinite, and so are `exp2` and `exp10`.
template <class _T> constexpr _T _EXP_LIMIT = _IS_FLOAT<_T> ? 160 : 1100;

// Unlike `fmin` and `fmax`, it keeps a NaN.
BAREHIP_MATH _T clamp(_T x, _T limit) { return x > limit ? limit : x < -limit ? -limit : x; }

// e^x is 2^power * (1 + rest + tail), where |rest| is at most ln(2)/2.
template <class _T> struct _Exponential {
  int power;
  _T rest, tail;

  __device__ __forceinline__ _Exponential(_Pair<_T> x) {
    _T whole = rint(x.high * _LOG2_E<_T>.high);
    _Pair<_T> reduced = ordered_sum(fma(-whole, _LN_2<_T>.high, x.high), fma(-whole, _LN_2<_T>.low, x.low));
    power = whole == whole ? int(whole) : 0;
    rest = reduced.high;
    tail = fma(rest * rest, series<_OverFactorials<2, 1>, _IS_FLOAT<_T> ? 7 : 12>(rest), reduced.low);
  }

  __device__ __forceinline__ _T times_two_to(int more) const {
    _Pair<_T> top = ordered_sum(_T(1), rest);
    return ldexp(top.high + (top.low + tail), power + more);
  }
};

BAREHIP_MATH _Exponential<_T> exponential(_T x) { return _Pair<_T>{clamp(x, _EXP_LIMIT<_T>), 0}; }
BAREHIP_MATH _T exp(_T x) { return exponential(x).times_two_to(0); }
BAREHIP_MATH _T exp2(_T x) { return _Exponential<_T>(_LN_2<_T> * clamp(x, _EXP_LIMIT<_T>)).times_two_to(0); }
BAREHIP_MATH _T exp10(_T x) { return _Exponential<_T>(_LN_10<_T> * clamp(x, _EXP_LIMIT<_T>)).times_two_to(0); }

BAREHIP_MATH _T expm1(_T x) {
  _Exponential<_T> e = exponential(x);
  if (e.power > 60) return e.times_two_to(0);
  _T scale = ldexp(_T(1), e.power);
  _Pair<_T> less_one = sum(scale, _T(-1)), top = sum(less_one.high, scale * e.rest);
  return x == 0 ? x : top.high + fma(scale, e.tail, top.low + less_one.low);
}

// For a finite x above zero. With x = 2^power * m and s = (m - 1)/(m + 1), ln(m) is 2s + 2s^3/3 + 2s^5/5 + ...
template <class _T> struct _Logarithm {
  _T power, m;

  __device__ __forceinline__ _Logarithm(_T x) : power(exponent(x)), m(mantissa(x)) {
    if (m < _T(0.7071067811865476)) power -= 1, m *= 2;
  }

  __device__ __forceinline__ _T plus(_T small) const {
    _T f = m - 1, s = f / (m + 1), square = s * s, half_square = f * f / 2;
    _T rest = 2 * square * series<_OverOdds<3>, _IS_FLOAT<_T> ? 4 : 10>(square);
    // 2s is f - f^2/2 + s f^2/2, so the error of s is only in small terms.
    _T tail = fma(s, half_square + rest, fma(power, _LN_2<_T>.low, small)) - half_square;
    return fma(power, _LN_2<_T>.high, f + tail);
  }

  // With the 12 or so more bits that `pow` needs.
  __device__ __forceinline__ _Pair<_T> precise() const {
    _Pair<_T> below = sum(m, _T(1));
    _T top = (m - 1) / below.high;
    _Pair<_T> s = {top, fma(-top, below.low, fma(-top, below.high, m - 1)) / below.high}, square = s * s;
    _T rest = 2 * square.high * series<_OverOdds<5>, _IS_FLOAT<_T> ? 5 : 11>(square.high);
    return _LN_2<_T> * power + (s * _T(2) + s * square * (_TWO_THIRDS<_T> + _Pair<_T>{rest, 0}));
  }
};

// `usual`, unless every logarithm of x is infinite or undefined.
BAREHIP_MATH _T log_or(_T x, _T usual) { return x > 0 ? (x == _INF<_T> ? x : usual) : x == 0 ? -_INF<_T> : _NOT_A_NUMBER<_T>; }
BAREHIP_MATH _T log(_T x) { return log_or(x, _Logarithm<_T>(x).plus(0)); }
BAREHIP_MATH _T log_in(_T x, _Pair<_T> log_of_e) {
  _Pair<_T> found = _Logarithm<_T>(x).precise() * log_of_e;
  return log_or(x, found.high + found.low);
}
BAREHIP_MATH _T log2(_T x) { return log_in(x, _LOG2_E<_T>); }
BAREHIP_MATH _T log10(_T x) { return log_in(x, _LOG10_E<_T>); }
BAREHIP_MATH _T log1p(_T x) {
  _Pair<_T> whole = sum(_T(1), x);
  return whole.high == 1 ? x : log_or(whole.high, _Logarithm<_T>(whole.high).plus(whole.low / whole.high));
}

BAREHIP_MATH _T pow(_T x, _T y) {
  _T size = fabs(x);
  _Pair<_T> power = _Logarithm<_T>(size).precise() * y;
  _T found = fabs(power.high) < _EXP_LIMIT<_T> ? _Exponential<_T>(power).times_two_to(0) : power.high > 0 ? _INF<_T> : 0;
  if (size == 0 || size == _INF<_T> || fabs(y) == _INF<_T>) found = size == 1 ? 1 : (size > 1) == (y > 0) ? _INF<_T> : 0;
  bool is_whole = trunc(y) == y, is_odd = is_whole && trunc(y / 2) != y / 2;
  if (x == 1 || y == 0) return 1;
  if (x != x || y != y || (x < 0 && size != _INF<_T> && !is_whole)) return _NOT_A_NUMBER<_T>;
  return is_odd ? copysign(found, x) : found;
}

BAREHIP_MATH _T cbrt(_T x) {
  int third = exponent(x) / 3;
  _T scaled = ldexp(fabs(x), -3 * third), root = exp(log(scaled) / 3);
  _Pair<_T> cube = product(root, root) * root;
  root -= ((cube.high - scaled) + cube.low) / (3 * root * root);
  return x == 0 || fabs(x) == _INF<_T> ? x : copysign(ldexp(root, third), x);
}

BAREHIP_MATH _T cosh(_T x) {
  _T half = exponential(fabs(x)).times_two_to(-1);
  return half + _T(0.25) / half;
}
BAREHIP_MATH _T sinh(_T x) {
  if (fabs(x) < 1) return x == 0 ? x : fma(x * x * x, series<_OverFactorials<3, 2>, _IS_FLOAT<_T> ? 5 : 9>(x * x), x);
  _T half = exponential(fabs(x)).times_two_to(-1);
  return copysign(half - _T(0.25) / half, x);
}
BAREHIP_MATH _T tanh(_T x) {
  _T grown = expm1(2 * fabs(clamp(x, _T(20))));
  return copysign(grown / (grown + 2), x);
}

// Beyond this, a square swallows a one.
template <class _T> constexpr _T _LARGE = 0x1p28;
BAREHIP_MATH _T asinh(_T x) {
  _T size = fabs(x);
  if (size > _LARGE<_T>) return copysign(log(size) + _LN_2<_T>.high, x);
  return copysign(log1p(fma(size, size / (1 + sqrt(fma(x, x, _T(1)))), size)), x);
}
BAREHIP_MATH _T acosh(_T x) {
  if (x > _LARGE<_T>) return log(x) + _LN_2<_T>.high;
  _T above = x - 1;
  return x < 1 ? _NOT_A_NUMBER<_T> : log1p(above + sqrt(fma(above, above, 2 * above)));
}
BAREHIP_MATH _T atanh(_T x) { return copysign(log1p(2 * fabs(x) / (1 - fabs(x))) / 2, x); }

// The series of erf(x)/x - 1, in -x^2.
struct _ErfTerms {
  static constexpr double at(int power) {
    return power ? 1.1283791670955126 / (factorial(power) * (2 * power + 1)) : 0.12837916709551257;
  }
};
BAREHIP_MATH _T erf_below_one(_T x) { return fma(x, series<_ErfTerms, _IS_FLOAT<_T> ? 11 : 19>(-x * x), x); }

// (1 + 2x) e^(x^2) erfc(x) is smooth in q = (x - 4)/(x + 4). These are Chebyshev fits of it, from 0.5 to where erfc is zero.
BAREHIP_MATH _T erfc_above_half(_T x) {
  x = clamp(x, _T(_IS_FLOAT<_T> ? 10.5 : 27.5));
  _T q = (x - 4) / (x + 4), smooth;
  if constexpr (_IS_FLOAT<_T>)
    smooth = polynomial(q, 5.01565883e-05f, 0.00537641067f, -0.0165258665f, 0.0369667225f, -0.0662848428f, 0.0937681049f,
                        -0.101041533f, 0.0680947676f, 0.0153797055f, -0.139621079f, 1.23299515f);
  else
    smooth = polynomial(q, 1.909020070722797e-09, -9.693963684144484e-09, -1.8223537787800823e-08, 1.0337458066730016e-07,
                        7.517429508468966e-08, -8.196509393382735e-07, 2.932953220786808e-07, 5.70659079496564e-06,
                        -1.1221740812863639e-05, -2.4398096966776398e-05, 0.00015062157616003925, -0.0001992569552452226,
                        -0.0007577732671571896, 0.005031970016893833, -0.01619773406064773, 0.03716751553395706,
                        -0.06633036581199489, 0.09373283499852571, -0.1010390660363134, 0.06809705425468865,
                        0.015379652102619889, -0.1396211168405625, 1.2329951186255526);
  return smooth / fma(_T(2), x, _T(1)) * _Exponential<_T>(product(-x, x)).times_two_to(0);
}
BAREHIP_MATH _T erf(_T x) { return fabs(x) < 1 ? erf_below_one(x) : copysign(1 - erfc_above_half(fabs(x)), x); }
BAREHIP_MATH _T erfc(_T x) {
  if (fabs(x) < _T(0.5)) return 1 - erf_below_one(x);
  _T tail = erfc_above_half(fabs(x));
  return x < 0 ? 2 - tail : tail;
}
}  // namespace barehip::math
