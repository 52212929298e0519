// The trigonometric functions and their inverses.
#pragma once
#pragma clang system_header

#include "pair.h"

namespace barehip::math {
// So many quarter turns, and a rest of at most pi/4 either way.
template <class _T> struct _Angle {
  int quarters;
  _Pair<_T> rest;
};

// Payne and Hanek's reduction, for a finite x above one: only 192 bits of 2/pi matter to x * 2/pi modulo 4.
template <class = void> static __device__ _Angle<double> reduce_large(double x) {
  // The first word is what stands before the point.
  static constexpr uint64_t _TWO_OVER_PI[] = {
      0x0000000000000000, 0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561,
      0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484, 0xe99c7026b45f7e41,
      0x3991d639835339f4, 0x9c845f8bbdf9283b, 0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7,
      0x4f463f669e5fea2d, 0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab};
  using _Wide = unsigned __int128;
  // x is digits * 2^(exponent - 53). The bits before `first` only add whole turns.
  _Wide digits = uint64_t(ldexp(mantissa(x), 53));
  unsigned first = exponent(x) - 53 - 2 + 64;
  auto window = [=](int word) {
    const uint64_t *at = _TWO_OVER_PI + first / 64 + word;
    return at[0] << first % 64 | at[1] >> 1 >> (63 - first % 64);
  };
  _Wide turns = (digits * window(0) << 64) + digits * window(1) + (digits * window(2) >> 64);
  // In three parts, each of which a double holds exactly. The first is negative if the next quarter is nearer.
  _Wide fraction = turns << 2;
  double top = int64_t(fraction >> 64) >> 22, middle = uint64_t(fraction >> 43) << 21 >> 21, bottom = uint64_t(fraction) << 21 >> 21;
  _Pair<double> rest = sum(top * 0x1p-42, middle * 0x1p-85) + _Pair<double>{bottom * 0x1p-128, 0};
  return {int(turns >> 126) + (top < 0), rest * _HALF_PI<double>};
}

// For an x that is not negative.
BAREHIP_MATH _Angle<_T> reduce(_T x) {
  if (x > _T(_IS_FLOAT<_T> ? 0x1p15 : 0x1p30) && x < _INF<_T>) {
    _Angle<double> found = reduce_large(x);
    return {found.quarters, constant<_T>(found.rest.high, found.rest.low)};
  }
  // What _HALF_PI leaves of pi/2.
  constexpr double _FULL_HIGH = _HALF_PI<double>.high, _FULL_LOW = _HALF_PI<double>.low;
  constexpr _T _THIRD = _IS_FLOAT<_T> ? _FULL_HIGH - _HALF_PI<_T>.high - _HALF_PI<_T>.low + _FULL_LOW : -0x1.f1976b7ed8fbcp-110;
  _T quarters = rint(x * _T(0.6366197723675814));
  _Pair<_T> rest = _Pair<_T>{fma(-quarters, _HALF_PI<_T>.high, x), 0} + _Pair<_T>{_HALF_PI<_T>.low, _THIRD} * -quarters;
  return {x < _INF<_T> ? int(quarters) : 0, rest};
}

BAREHIP_MATH void sincos(_T x, _T *sine, _T *cosine) {
  _Angle<_T> angle = reduce(fabs(x));
  _T r = angle.rest.high, low = angle.rest.low, z = -r * r;
  _T s = r + fma(r * z, series<_OverFactorials<3, 2>, _IS_FLOAT<_T> ? 4 : 8>(z), low);
  _T c = fma(z, series<_OverFactorials<2, 2>, _IS_FLOAT<_T> ? 5 : 8>(z), _T(1)) - r * low;
  bool is_turned = angle.quarters & 1;
  *sine = (is_turned ? c : s) * copysign(_T(1), angle.quarters & 2 ? -x : x);
  *cosine = (is_turned ? -s : c) * (angle.quarters & 2 ? -1 : 1);
}
BAREHIP_MATH _T sin(_T x) { _T s, c; return sincos(x, &s, &c), s; }
BAREHIP_MATH _T cos(_T x) { _T s, c; return sincos(x, &s, &c), c; }
BAREHIP_MATH _T tan(_T x) { _T s, c; return sincos(x, &s, &c), s / c; }

BAREHIP_MATH _T atan2(_T y, _T x) {
  bool is_steep = fabs(y) > fabs(x);
  _T small = is_steep ? fabs(x) : fabs(y), large = is_steep ? fabs(y) : fabs(x);
  if (large == _INF<_T> && small == small) small = small == large, large = 1;
  if (large == 0) large = 1;
  // Their sum must not overflow.
  if (small > 2) small /= 2, large /= 2;
  // Past pi/8 the angle is measured from pi/4, which keeps the series short.
  bool is_far = small / _T(0.41421356237309503) > large;
  _T t = (is_far ? small - large : small) / (is_far ? small + large : large), z = -t * t;
  _T rest = fma(t * z, series<_OverOdds<3>, _IS_FLOAT<_T> ? 9 : 20>(z), t), quarters = is_far ? 0.5f : 0;
  if (is_steep) quarters = 1 - quarters, rest = -rest;
  if (__builtin_signbit(x)) quarters = 2 - quarters, rest = -rest;
  return copysign(fma(quarters, _HALF_PI<_T>.high, fma(quarters, _HALF_PI<_T>.low, rest)), y);
}
BAREHIP_MATH _T atan(_T x) { return atan2(x, _T(1)); }
BAREHIP_MATH _T asin(_T x) { return atan2(x, sqrt(fma(-x, x, _T(1)))); }
BAREHIP_MATH _T acos(_T x) { return atan2(sqrt(fma(-x, x, _T(1))), x); }
}  // namespace barehip::math
