// C's maths functions, for float and double. hip-build's documentation gives the bounds of their errors.
#pragma once
#pragma clang system_header

#include "angles.h"
#include "exponentials.h"

#ifndef INFINITY
#define INFINITY (__builtin_inff())
#define NAN (__builtin_nanf(""))
#endif
#ifndef M_PI
#define HUGE_VALF (__builtin_inff())
#define HUGE_VAL (__builtin_inf())
#define M_E 2.7182818284590452354
#define M_LOG2E 1.4426950408889634074
#define M_LN2 0.69314718055994530942
#define M_LN10 2.30258509299404568402
#define M_PI 3.14159265358979323846
#define M_PI_2 1.57079632679489661923
#define M_PI_4 0.78539816339744830962
#define M_1_PI 0.31830988618379067154
#define M_2_PI 0.63661977236758134308
#define M_2_SQRTPI 1.12837916709551257390
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440
#endif

namespace barehip::math {
BAREHIP_MATH _T rsqrt(_T x) { return 1 / sqrt(x); }
BAREHIP_MATH _T fdim(_T x, _T y) { return x <= y ? 0 : x - y; }

BAREHIP_MATH _T hypot(_T x, _T y) {
  if (fabs(x) == _INF<_T> || fabs(y) == _INF<_T>) return _INF<_T>;
  int power = exponent(fmax(fabs(x), fabs(y)));
  x = ldexp(x, -power), y = ldexp(y, -power);
  return ldexp(sqrt(fma(x, x, y * y)), power);
}

// Long division, in steps so short that each is exact.
BAREHIP_MATH _T fmod(_T x, _T y) {
  if (!(fabs(x) < _INF<_T> && fabs(y) > 0)) return _NOT_A_NUMBER<_T>;
  if (fabs(x) < fabs(y)) return x;
  _T rest = mantissa(fabs(x)), divisor = mantissa(fabs(y));
  int left = exponent(x) - exponent(y);
  do {
    constexpr int _MOST = _IS_FLOAT<_T> ? 20 : 49;
    int step = left < _MOST ? left : _MOST;
    rest = ldexp(rest, step), left -= step;
    rest = fma(-rint(rest / divisor), divisor, rest);
    if (rest < 0) rest += divisor;
  } while (left > 0);
  return copysign(ldexp(rest, exponent(y)), x);
}

BAREHIP_MATH _T frexp(_T x, int *power) { return *power = exponent(x), mantissa(x); }
BAREHIP_MATH _T modf(_T x, _T *whole) { return *whole = trunc(x), copysign(fabs(x) == _INF<_T> ? 0 : x - trunc(x), x); }
BAREHIP_MATH long lrint(_T x) { return rint(x); }
BAREHIP_MATH long lround(_T x) { return round(x); }
BAREHIP_MATH bool isnan(_T x) { return __builtin_isnan(x); }
BAREHIP_MATH bool isinf(_T x) { return __builtin_isinf(x); }
BAREHIP_MATH bool isfinite(_T x) { return __builtin_isfinite(x); }
BAREHIP_MATH bool signbit(_T x) { return __builtin_signbit(x); }

// As in C++, an integer counts as a double.
template <class _T> struct _Real { using _Type = double; };
template <> struct _Real<float> { using _Type = float; };
template <class... _T> using _Common = decltype((0.0f + ... + typename _Real<_T>::_Type()));
}  // namespace barehip::math

// The overloads are no templates, or else those of <cmath> would win, which call the host's library.
#define BAREHIP_OVERLOADS(_Result, name, _PARAMETERS, ...)                                           \
  BAREHIP_INLINE _Result(float) name _PARAMETERS(float) { return barehip::math::name(__VA_ARGS__); } \
  BAREHIP_INLINE _Result(double) name _PARAMETERS(double) { return barehip::math::name(__VA_ARGS__); }
#define BAREHIP_C_FUNCTION(_Result, name, _PARAMETERS, ...)  \
  BAREHIP_OVERLOADS(_Result, name, _PARAMETERS, __VA_ARGS__) \
  BAREHIP_FUNCTION _Result(float) name##f _PARAMETERS(float) { return barehip::math::name(__VA_ARGS__); }
#define BAREHIP_MIXED(name, count)                                                                                      \
  template <class... _T, barehip::_IfNumbers<_T...> = 0, typename barehip::_Require<sizeof...(_T) == count>::_Type = 0> \
  BAREHIP_INLINE auto name(_T... x) { return barehip::math::name(barehip::math::_Common<_T...>(x)...); }

#define BAREHIP_REAL(_T) _T
#define BAREHIP_BOOL(_T) bool
#define BAREHIP_LONG(_T) long
#define BAREHIP_VOID(_T) void
#define BAREHIP_X(_T) (_T x)
#define BAREHIP_XY(_T) (_T x, _T y)
#define BAREHIP_XYZ(_T) (_T x, _T y, _T z)
#define BAREHIP_X_INT(_T) (_T x, int y)
#define BAREHIP_X_INT_OUT(_T) (_T x, int *y)
#define BAREHIP_X_OUT(_T) (_T x, _T *y)
#define BAREHIP_X_OUT_OUT(_T) (_T x, _T *y, _T *z)
#define BAREHIP_UNARY(name) BAREHIP_C_FUNCTION(BAREHIP_REAL, name, BAREHIP_X, x) BAREHIP_MIXED(name, 1)
#define BAREHIP_BINARY(name) BAREHIP_C_FUNCTION(BAREHIP_REAL, name, BAREHIP_XY, x, y) BAREHIP_MIXED(name, 2)
#define BAREHIP_TEST(name) BAREHIP_OVERLOADS(BAREHIP_BOOL, name, BAREHIP_X, x)

#define BAREHIP_EACH_UNARY(each)                                \
  each(sqrt) each(rsqrt) each(cbrt) each(fabs) each(floor)      \
  each(ceil) each(trunc) each(round) each(rint) each(nearbyint) \
  each(exp) each(exp2) each(exp10) each(expm1) each(log)        \
  each(log2) each(log10) each(log1p) each(sin) each(cos)        \
  each(tan) each(asin) each(acos) each(atan) each(sinh)         \
  each(cosh) each(tanh) each(asinh) each(acosh) each(atanh)     \
  each(erf) each(erfc)
BAREHIP_EACH_UNARY(BAREHIP_UNARY)
BAREHIP_BINARY(pow) BAREHIP_BINARY(atan2) BAREHIP_BINARY(hypot) BAREHIP_BINARY(fmod) BAREHIP_BINARY(fdim)
BAREHIP_BINARY(fmin) BAREHIP_BINARY(fmax) BAREHIP_BINARY(copysign)
BAREHIP_TEST(isnan) BAREHIP_TEST(isinf) BAREHIP_TEST(isfinite) BAREHIP_TEST(signbit)
BAREHIP_C_FUNCTION(BAREHIP_REAL, fma, BAREHIP_XYZ, x, y, z) BAREHIP_MIXED(fma, 3)
BAREHIP_C_FUNCTION(BAREHIP_REAL, ldexp, BAREHIP_X_INT, x, y)
BAREHIP_C_FUNCTION(BAREHIP_REAL, frexp, BAREHIP_X_INT_OUT, x, y)
BAREHIP_C_FUNCTION(BAREHIP_REAL, modf, BAREHIP_X_OUT, x, y)
BAREHIP_C_FUNCTION(BAREHIP_VOID, sincos, BAREHIP_X_OUT_OUT, x, y, z)
BAREHIP_C_FUNCTION(BAREHIP_LONG, lrint, BAREHIP_X, x)
BAREHIP_C_FUNCTION(BAREHIP_LONG, lround, BAREHIP_X, x)

// The GPU's own approximations: an instruction or two, and less exact.
BAREHIP_FUNCTION float __expf(float x) { return __builtin_exp2f(x * float(M_LOG2E)); }
BAREHIP_FUNCTION float __log2f(float x) { return __builtin_log2f(x); }
BAREHIP_FUNCTION float __logf(float x) { return __builtin_log2f(x) * float(M_LN2); }
BAREHIP_FUNCTION float __powf(float x, float y) { return __builtin_exp2f(y * __builtin_log2f(x)); }
BAREHIP_FUNCTION float __sinf(float x) { return __builtin_sinf(x); }
BAREHIP_FUNCTION float __cosf(float x) { return __builtin_cosf(x); }
BAREHIP_FUNCTION float __tanf(float x) { return __sinf(x) * __builtin_amdgcn_rcpf(__cosf(x)); }
BAREHIP_FUNCTION void __sincosf(float x, float *sine, float *cosine) { *sine = __sinf(x), *cosine = __cosf(x); }
BAREHIP_FUNCTION float __exp10f(float x) { return __builtin_exp2f(x * float(M_LN10 / M_LN2)); }
BAREHIP_FUNCTION float __log10f(float x) { return __builtin_log2f(x) * float(M_LN2 / M_LN10); }
BAREHIP_FUNCTION float __fdividef(float x, float y) { return x * __builtin_amdgcn_rcpf(y); }
BAREHIP_FUNCTION float __frsqrt_rn(float x) { return __builtin_amdgcn_rsqf(x); }

BAREHIP_FUNCTION float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }
BAREHIP_FUNCTION float __fmaf_rn(float x, float y, float z) { return fmaf(x, y, z); }
BAREHIP_FUNCTION double __fma_rn(double x, double y, double z) { return fma(x, y, z); }

// Each is rounded to nearest, and never fused with its neighbour.
#define BAREHIP_ROUNDED(_T, letter)                                                                \
  BAREHIP_FUNCTION _T __##letter##add_rn(_T x, _T y) { return barehip::math::sum(x, y).high; }     \
  BAREHIP_FUNCTION _T __##letter##sub_rn(_T x, _T y) { return barehip::math::sum(x, -y).high; }    \
  BAREHIP_FUNCTION _T __##letter##mul_rn(_T x, _T y) { return barehip::math::product(x, y).high; } \
  BAREHIP_FUNCTION _T __##letter##div_rn(_T x, _T y) { return x / y; }                             \
  BAREHIP_FUNCTION _T __##letter##rcp_rn(_T x) { return 1 / x; }
BAREHIP_ROUNDED(float, f)
BAREHIP_ROUNDED(double, d)
// Before clang 18 a root may be one place off, which a double's is too fine to show.
BAREHIP_FUNCTION float __fsqrt_rn(float x) { return __clang_major__ < 18 ? float(sqrt(double(x))) : sqrt(x); }
