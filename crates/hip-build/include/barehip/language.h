// The attributes, and what the other headers share.
//
// A program's macros are defined before these headers are read. So every name of ours that starts with a capital
// is spelt as a reserved one.
#pragma once
#pragma clang system_header

#include <float.h>
#include <limits.h>
#include <stddef.h>
#include <stdint.h>

#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __host__ __attribute__((host))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __forceinline__ inline __attribute__((always_inline))
#if !__has_feature(cuda_noinline_keyword)
#define __noinline__ __attribute__((noinline))
#endif
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(most, ...) __attribute__((amdgpu_flat_work_group_size(1, most)))
#define HIP_DYNAMIC_SHARED(type, name) extern __shared__ type name[];

using uchar = unsigned char;
using ushort = unsigned short;
using uint = unsigned;
using ulong = unsigned long;

#define BAREHIP_INLINE static __device__ __forceinline__
#define BAREHIP_ANYWHERE __host__ __device__ __forceinline__
// A template costs nothing unless it is used, and gives way to a program's own function of that name.
#define BAREHIP_FUNCTION template <class = void> BAREHIP_INLINE
// With `_None...` as its last parameter, which is always empty, a template gives way to a program's own template too.
#define BAREHIP_GIVES_WAY class... _None, typename barehip::_Require<sizeof...(_None) == 0>::_Type = 0

namespace barehip {
template <bool> struct _Require {};
template <> struct _Require<true> { using _Type = int; };
template <class _T> constexpr bool _IS_INTEGER = __is_integral(_T) || (__is_enum(_T) && __is_convertible_to(_T, int));
template <class _T> using _IfInteger = typename _Require<_IS_INTEGER<_T>>::_Type;
template <class... _T> using _IfNumbers = typename _Require<((_IS_INTEGER<_T> || __is_floating_point(_T)) && ...)>::_Type;

// Leaves the choice of _T to another parameter, so that `atomicAdd(&a_float, 1)` works.
template <class _T> using _Same = decltype(_T());

template <class _To, class _From> BAREHIP_ANYWHERE constexpr _To bits_as(_From from) { return __builtin_bit_cast(_To, from); }
}  // namespace barehip

// The host's. clang's wrapper of <new>, which much of the standard library includes, takes them for granted.
extern "C" void *malloc(size_t) noexcept;
extern "C" void free(void *) noexcept;

template <class _T, BAREHIP_GIVES_WAY> BAREHIP_INLINE _T __ldg(const _T *at, _None...) { return *at; }
BAREHIP_FUNCTION void *memcpy(void *to, const void *from, size_t size) { return __builtin_memcpy(to, from, size); }
BAREHIP_FUNCTION void *memset(void *to, int byte, size_t size) { return __builtin_memset(to, byte, size); }
