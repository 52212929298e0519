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
BAREHIP_MATH T rsqrt(T x) { return 1 / sqrt(x); }
BAREHIP_MATH T fdim(T x, T y) { return x <= y ? 0 : x - y; }

BAREHIP_MATH T hypot(T x, T y) {
  if (fabs(x) == INF<T> || fabs(y) == INF<T>) return INF<T>;
  int power = exponent(fmax(fabs(x), fabs(y)));
  x = ldexp(x, -power), y = ldexp(y, -power);
  return ldexp(sqrt(fma(x, x, y * y)), power);
}

// Long division, in steps so short that each is exact.
BAREHIP_MATH T fmod(T x, T y) {
  if (!(fabs(x) < INF<T> && fabs(y) > 0)) return NOT_A_NUMBER<T>;
  if (fabs(x) < fabs(y)) return x;
  T rest = mantissa(fabs(x)), divisor = mantissa(fabs(y));
  int left = exponent(x) - exponent(y);
  do {
    constexpr int MOST = IS_FLOAT<T> ? 20 : 49;
    int step = left < MOST ? left : MOST;
    rest = ldexp(rest, step), left -= step;
    rest = fma(-rint(rest / divisor), divisor, rest);
    if (rest < 0) rest += divisor;
  } while (left > 0);
  return copysign(ldexp(rest, exponent(y)), x);
}

BAREHIP_MATH T frexp(T x, int *power) { return *power = exponent(x), mantissa(x); }
BAREHIP_MATH T modf(T x, T *whole) { return *whole = trunc(x), copysign(fabs(x) == INF<T> ? 0 : x - trunc(x), x); }
BAREHIP_MATH long lrint(T x) { return rint(x); }
BAREHIP_MATH long lround(T x) { return round(x); }
BAREHIP_MATH bool isnan(T x) { return __builtin_isnan(x); }
BAREHIP_MATH bool isinf(T x) { return __builtin_isinf(x); }
BAREHIP_MATH bool isfinite(T x) { return __builtin_isfinite(x); }
BAREHIP_MATH bool signbit(T x) { return __builtin_signbit(x); }

// As in C++, an integer counts as a double.
template <class T> struct Real { using Type = double; };
template <> struct Real<float> { using Type = float; };
template <class... T> using Common = decltype((0.0f + ... + typename Real<T>::Type()));
}  // namespace barehip::math

// The overloads are no templates, or else those of <cmath> would win, which call the host's library.
#define BAREHIP_OVERLOADS(Result, name, PARAMETERS, ...)                                        \
  BAREHIP_INLINE Result(float) name PARAMETERS(float) { return barehip::math::name(__VA_ARGS__); } \
  BAREHIP_INLINE Result(double) name PARAMETERS(double) { return barehip::math::name(__VA_ARGS__); }
#define BAREHIP_C_FUNCTION(Result, name, PARAMETERS, ...) \
  BAREHIP_OVERLOADS(Result, name, PARAMETERS, __VA_ARGS__) \
  BAREHIP_FUNCTION Result(float) name##f PARAMETERS(float) { return barehip::math::name(__VA_ARGS__); }
#define BAREHIP_MIXED(name, count)                                                                                \
  template <class... T, barehip::IfNumbers<T...> = 0, typename barehip::Require<sizeof...(T) == count>::Type = 0> \
  BAREHIP_INLINE auto name(T... x) { return barehip::math::name(barehip::math::Common<T...>(x)...); }

#define BAREHIP_REAL(T) T
#define BAREHIP_BOOL(T) bool
#define BAREHIP_LONG(T) long
#define BAREHIP_VOID(T) void
#define BAREHIP_X(T) (T x)
#define BAREHIP_XY(T) (T x, T y)
#define BAREHIP_XYZ(T) (T x, T y, T z)
#define BAREHIP_X_INT(T) (T x, int y)
#define BAREHIP_X_INT_OUT(T) (T x, int *y)
#define BAREHIP_X_OUT(T) (T x, T *y)
#define BAREHIP_X_OUT_OUT(T) (T x, T *y, T *z)
#define BAREHIP_UNARY(name) BAREHIP_C_FUNCTION(BAREHIP_REAL, name, BAREHIP_X, x) BAREHIP_MIXED(name, 1)
#define BAREHIP_BINARY(name) BAREHIP_C_FUNCTION(BAREHIP_REAL, name, BAREHIP_XY, x, y) BAREHIP_MIXED(name, 2)
#define BAREHIP_TEST(name) BAREHIP_OVERLOADS(BAREHIP_BOOL, name, BAREHIP_X, x)

BAREHIP_UNARY(sqrt) BAREHIP_UNARY(rsqrt) BAREHIP_UNARY(cbrt) BAREHIP_UNARY(fabs) BAREHIP_UNARY(floor)
BAREHIP_UNARY(ceil) BAREHIP_UNARY(trunc) BAREHIP_UNARY(round) BAREHIP_UNARY(rint) BAREHIP_UNARY(nearbyint)
BAREHIP_UNARY(exp) BAREHIP_UNARY(exp2) BAREHIP_UNARY(exp10) BAREHIP_UNARY(expm1) BAREHIP_UNARY(log)
BAREHIP_UNARY(log2) BAREHIP_UNARY(log10) BAREHIP_UNARY(log1p) BAREHIP_UNARY(sin) BAREHIP_UNARY(cos)
BAREHIP_UNARY(tan) BAREHIP_UNARY(asin) BAREHIP_UNARY(acos) BAREHIP_UNARY(atan) BAREHIP_UNARY(sinh)
BAREHIP_UNARY(cosh) BAREHIP_UNARY(tanh) BAREHIP_UNARY(asinh) BAREHIP_UNARY(acosh) BAREHIP_UNARY(atanh)
BAREHIP_UNARY(erf) BAREHIP_UNARY(erfc)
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
BAREHIP_FUNCTION float __fdividef(float x, float y) { return x * __builtin_amdgcn_rcpf(y); }
BAREHIP_FUNCTION float __frsqrt_rn(float x) { return __builtin_amdgcn_rsqf(x); }

BAREHIP_FUNCTION float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }
BAREHIP_FUNCTION float __fmaf_rn(float x, float y, float z) { return fmaf(x, y, z); }
BAREHIP_FUNCTION float __fadd_rn(float x, float y) { return barehip::math::sum(x, y).high; }
BAREHIP_FUNCTION float __fmul_rn(float x, float y) { return barehip::math::product(x, y).high; }
