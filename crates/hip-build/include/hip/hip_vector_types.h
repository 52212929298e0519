// `float4` and its kin, with the names, sizes and alignments that they have in AMD's headers.
#pragma once
#pragma clang system_header

#include "../barehip/language.h"

template <class _T, unsigned _N> struct HIP_vector_type;

template <class _T> struct HIP_vector_type<_T, 1> {
  _T x;
  HIP_vector_type() = default;
  BAREHIP_ANYWHERE constexpr HIP_vector_type(_T x) : x(x) {}
};
template <class _T> struct alignas(2 * sizeof(_T)) HIP_vector_type<_T, 2> {
  _T x, y;
  HIP_vector_type() = default;
  BAREHIP_ANYWHERE constexpr explicit HIP_vector_type(_T all) : x(all), y(all) {}
  template <class _X, class _Y> BAREHIP_ANYWHERE constexpr HIP_vector_type(_X x, _Y y) : x(x), y(y) {}
};
template <class _T> struct HIP_vector_type<_T, 3> {
  _T x, y, z;
  HIP_vector_type() = default;
  BAREHIP_ANYWHERE constexpr explicit HIP_vector_type(_T all) : x(all), y(all), z(all) {}
  template <class _X, class _Y, class _Z> BAREHIP_ANYWHERE constexpr HIP_vector_type(_X x, _Y y, _Z z) : x(x), y(y), z(z) {}
};
template <class _T> struct alignas(4 * sizeof(_T)) HIP_vector_type<_T, 4> {
  _T x, y, z, w;
  HIP_vector_type() = default;
  BAREHIP_ANYWHERE constexpr explicit HIP_vector_type(_T all) : x(all), y(all), z(all), w(all) {}
  template <class _X, class _Y, class _Z, class _W>
  BAREHIP_ANYWHERE constexpr HIP_vector_type(_X x, _Y y, _Z z, _W w) : x(x), y(y), z(z), w(w) {}
};

#define BAREHIP_VECTOR HIP_vector_type<_T, _N>
#define BAREHIP_ON_VECTORS template <class _T, unsigned _N> BAREHIP_ANYWHERE constexpr
#define BAREHIP_WITH_NUMBER template <class _T, unsigned _N, class _U, barehip::_IfNumbers<_U> = 0> BAREHIP_ANYWHERE constexpr
#define BAREHIP_VECTOR_OPERATOR(op)                                                                                 \
  BAREHIP_ON_VECTORS BAREHIP_VECTOR &operator op##=(BAREHIP_VECTOR &a, BAREHIP_VECTOR b) {                          \
    a.x op##= b.x;                                                                                                  \
    if constexpr (_N > 1) a.y op##= b.y;                                                                            \
    if constexpr (_N > 2) a.z op##= b.z;                                                                            \
    if constexpr (_N > 3) a.w op##= b.w;                                                                            \
    return a;                                                                                                       \
  }                                                                                                                 \
  BAREHIP_ON_VECTORS BAREHIP_VECTOR operator op(BAREHIP_VECTOR a, BAREHIP_VECTOR b) { return a op##= b; }           \
  BAREHIP_WITH_NUMBER BAREHIP_VECTOR &operator op##=(BAREHIP_VECTOR &a, _U b) { return a op##= BAREHIP_VECTOR(b); } \
  BAREHIP_WITH_NUMBER BAREHIP_VECTOR operator op(BAREHIP_VECTOR a, _U b) { return a op##= b; }                      \
  BAREHIP_WITH_NUMBER BAREHIP_VECTOR operator op(_U a, BAREHIP_VECTOR b) { return BAREHIP_VECTOR(a) op b; }
BAREHIP_VECTOR_OPERATOR(+)
BAREHIP_VECTOR_OPERATOR(-)
BAREHIP_VECTOR_OPERATOR(*)
BAREHIP_VECTOR_OPERATOR(/)
BAREHIP_VECTOR_OPERATOR(%)
BAREHIP_VECTOR_OPERATOR(&)
BAREHIP_VECTOR_OPERATOR(|)
BAREHIP_VECTOR_OPERATOR(^)
BAREHIP_VECTOR_OPERATOR(<<)
BAREHIP_VECTOR_OPERATOR(>>)

BAREHIP_ON_VECTORS BAREHIP_VECTOR operator-(BAREHIP_VECTOR a) { return a * -1; }
BAREHIP_ON_VECTORS BAREHIP_VECTOR operator~(BAREHIP_VECTOR a) { return a ^ -1; }
BAREHIP_ON_VECTORS bool operator==(BAREHIP_VECTOR a, BAREHIP_VECTOR b) {
  bool are_equal = a.x == b.x;
  if constexpr (_N > 1) are_equal &= a.y == b.y;
  if constexpr (_N > 2) are_equal &= a.z == b.z;
  if constexpr (_N > 3) are_equal &= a.w == b.w;
  return are_equal;
}
BAREHIP_ON_VECTORS bool operator!=(BAREHIP_VECTOR a, BAREHIP_VECTOR b) { return !(a == b); }

#define BAREHIP_VECTOR_OF(name, _T, _N)                                              \
  using name##_N = HIP_vector_type<_T, _N>;                                          \
  template <class... _U, typename barehip::_Require<sizeof...(_U) == _N>::_Type = 0> \
  BAREHIP_ANYWHERE constexpr name##_N make_##name##_N(_U... parts) { return name##_N(parts...); }
#define BAREHIP_VECTORS_OF(name, _T) \
  BAREHIP_VECTOR_OF(name, _T, 1) BAREHIP_VECTOR_OF(name, _T, 2) BAREHIP_VECTOR_OF(name, _T, 3) BAREHIP_VECTOR_OF(name, _T, 4)
BAREHIP_VECTORS_OF(char, char)
BAREHIP_VECTORS_OF(uchar, unsigned char)
BAREHIP_VECTORS_OF(short, short)
BAREHIP_VECTORS_OF(ushort, unsigned short)
BAREHIP_VECTORS_OF(int, int)
BAREHIP_VECTORS_OF(uint, unsigned)
BAREHIP_VECTORS_OF(long, long)
BAREHIP_VECTORS_OF(ulong, unsigned long)
BAREHIP_VECTORS_OF(longlong, long long)
BAREHIP_VECTORS_OF(ulonglong, unsigned long long)
BAREHIP_VECTORS_OF(float, float)
BAREHIP_VECTORS_OF(double, double)
