// `float4` and its kin, with the names, sizes and alignments that they have in AMD's headers.
#pragma once
#pragma clang system_header

#include "../barehip/language.h"

template <class T, unsigned N> struct HIP_vector_type;

template <class T> struct HIP_vector_type<T, 1> {
  T x;
  HIP_vector_type() = default;
  BAREHIP_ANYWHERE constexpr HIP_vector_type(T x) : x(x) {}
};
template <class T> struct alignas(2 * sizeof(T)) HIP_vector_type<T, 2> {
  T x, y;
  HIP_vector_type() = default;
  BAREHIP_ANYWHERE constexpr explicit HIP_vector_type(T all) : x(all), y(all) {}
  template <class X, class Y> BAREHIP_ANYWHERE constexpr HIP_vector_type(X x, Y y) : x(x), y(y) {}
};
template <class T> struct HIP_vector_type<T, 3> {
  T x, y, z;
  HIP_vector_type() = default;
  BAREHIP_ANYWHERE constexpr explicit HIP_vector_type(T all) : x(all), y(all), z(all) {}
  template <class X, class Y, class Z> BAREHIP_ANYWHERE constexpr HIP_vector_type(X x, Y y, Z z) : x(x), y(y), z(z) {}
};
template <class T> struct alignas(4 * sizeof(T)) HIP_vector_type<T, 4> {
  T x, y, z, w;
  HIP_vector_type() = default;
  BAREHIP_ANYWHERE constexpr explicit HIP_vector_type(T all) : x(all), y(all), z(all), w(all) {}
  template <class X, class Y, class Z, class W>
  BAREHIP_ANYWHERE constexpr HIP_vector_type(X x, Y y, Z z, W w) : x(x), y(y), z(z), w(w) {}
};

#define BAREHIP_VECTOR HIP_vector_type<T, N>
#define BAREHIP_ON_VECTORS template <class T, unsigned N> BAREHIP_ANYWHERE constexpr
#define BAREHIP_WITH_NUMBER template <class T, unsigned N, class U, barehip::IfNumbers<U> = 0> BAREHIP_ANYWHERE constexpr
#define BAREHIP_VECTOR_OPERATOR(op)                                                                                       \
  BAREHIP_ON_VECTORS BAREHIP_VECTOR &operator op##=(BAREHIP_VECTOR &a, BAREHIP_VECTOR b) {                                \
    a.x op##= b.x;                                                                                                        \
    if constexpr (N > 1) a.y op##= b.y;                                                                                   \
    if constexpr (N > 2) a.z op##= b.z;                                                                                   \
    if constexpr (N > 3) a.w op##= b.w;                                                                                   \
    return a;                                                                                                             \
  }                                                                                                                       \
  BAREHIP_ON_VECTORS BAREHIP_VECTOR operator op(BAREHIP_VECTOR a, BAREHIP_VECTOR b) { return a op##= b; }                 \
  BAREHIP_WITH_NUMBER BAREHIP_VECTOR &operator op##=(BAREHIP_VECTOR &a, U b) { return a op##= BAREHIP_VECTOR(b); }        \
  BAREHIP_WITH_NUMBER BAREHIP_VECTOR operator op(BAREHIP_VECTOR a, U b) { return a op##= b; }                             \
  BAREHIP_WITH_NUMBER BAREHIP_VECTOR operator op(U a, BAREHIP_VECTOR b) { return BAREHIP_VECTOR(a) op b; }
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
  if constexpr (N > 1) are_equal &= a.y == b.y;
  if constexpr (N > 2) are_equal &= a.z == b.z;
  if constexpr (N > 3) are_equal &= a.w == b.w;
  return are_equal;
}
BAREHIP_ON_VECTORS bool operator!=(BAREHIP_VECTOR a, BAREHIP_VECTOR b) { return !(a == b); }

#define BAREHIP_VECTOR_OF(name, T, N)      \
  using name##N = HIP_vector_type<T, N>;   \
  template <class... U, typename barehip::Require<sizeof...(U) == N>::Type = 0> \
  BAREHIP_ANYWHERE constexpr name##N make_##name##N(U... parts) { return name##N(parts...); }
#define BAREHIP_VECTORS_OF(name, T) \
  BAREHIP_VECTOR_OF(name, T, 1) BAREHIP_VECTOR_OF(name, T, 2) BAREHIP_VECTOR_OF(name, T, 3) BAREHIP_VECTOR_OF(name, T, 4)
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
