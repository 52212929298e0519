// The attributes, and what the other headers share.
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

#define BAREHIP_INLINE static __device__ __forceinline__
#define BAREHIP_ANYWHERE __host__ __device__ __forceinline__
// A template costs nothing unless it is used, and gives way to a program's own function of that name.
#define BAREHIP_FUNCTION template <class = void> BAREHIP_INLINE

namespace barehip {
template <bool> struct Require {};
template <> struct Require<true> { using Type = int; };
template <class... T> using IfNumbers = typename Require<(__is_arithmetic(T) && ...)>::Type;

// Leaves the choice of T to another parameter, so that `atomicAdd(&a_float, 1)` works.
template <class T> using Same = decltype(T());

template <class To, class From> BAREHIP_ANYWHERE constexpr To bits_as(From from) { return __builtin_bit_cast(To, from); }
}  // namespace barehip

// The host's. clang's wrapper of <new>, which much of the standard library includes, takes them for granted.
extern "C" void *malloc(size_t) noexcept;
extern "C" void free(void *) noexcept;

template <class T> BAREHIP_INLINE T __ldg(const T *at) { return *at; }
BAREHIP_FUNCTION void *memcpy(void *to, const void *from, size_t size) { return __builtin_memcpy(to, from, size); }
BAREHIP_FUNCTION void *memset(void *to, int byte, size_t size) { return __builtin_memset(to, byte, size); }
