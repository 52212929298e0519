// The core of HIP's kernel language from clang's builtins, for a machine with no ROCm.
#pragma once

#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __host__ __attribute__((host))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __forceinline__ inline __attribute__((always_inline))
#define __launch_bounds__(most, ...) __attribute__((amdgpu_flat_work_group_size(1, most)))

typedef __SIZE_TYPE__ size_t;

#define BAREHIP_INLINE static __device__ __forceinline__

// `name.x` evaluates `value(x)` where it is read, so a kernel is only given the ids that it uses.
#define BAREHIP_AXIS(axis, value)                       \
  __declspec(property(get = get_##axis)) unsigned axis; \
  BAREHIP_INLINE unsigned get_##axis() { return value(axis); }
#define BAREHIP_TRIPLE(name, value)                                      \
  struct barehip_##name {                                                \
    BAREHIP_AXIS(x, value) BAREHIP_AXIS(y, value) BAREHIP_AXIS(z, value) \
  };                                                                     \
  extern const __device__ __attribute__((weak)) barehip_##name name;

#define BAREHIP_THREAD(axis) __builtin_amdgcn_workitem_id_##axis()
#define BAREHIP_BLOCK(axis) __builtin_amdgcn_workgroup_id_##axis()
#define BAREHIP_THREADS(axis) __builtin_amdgcn_workgroup_size_##axis()
#define BAREHIP_BLOCKS(axis) (__builtin_amdgcn_grid_size_##axis() - 1) / BAREHIP_THREADS(axis) + 1
BAREHIP_TRIPLE(threadIdx, BAREHIP_THREAD)
BAREHIP_TRIPLE(blockIdx, BAREHIP_BLOCK)
BAREHIP_TRIPLE(blockDim, BAREHIP_THREADS)
BAREHIP_TRIPLE(gridDim, BAREHIP_BLOCKS)

#define warpSize ((int)__builtin_amdgcn_wavefrontsize())

BAREHIP_INLINE void __syncthreads() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
BAREHIP_INLINE void __threadfence() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent"); }

// `decltype` leaves the choice of T to the pointer, so that `atomicAdd(&a_float, 1)` works.
#define BAREHIP_ATOMIC(name, builtin)                                          \
  template <class T> BAREHIP_INLINE T name(T *at, decltype(T()) value) {       \
    return builtin(at, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);     \
  }
BAREHIP_ATOMIC(atomicAdd, __hip_atomic_fetch_add)
BAREHIP_ATOMIC(atomicMin, __hip_atomic_fetch_min)
BAREHIP_ATOMIC(atomicMax, __hip_atomic_fetch_max)
BAREHIP_ATOMIC(atomicExch, __hip_atomic_exchange)

template <class T> BAREHIP_INLINE T atomicCAS(T *at, decltype(T()) expected, decltype(T()) value) {
  __hip_atomic_compare_exchange_strong(at, &expected, value, __ATOMIC_RELAXED, __ATOMIC_RELAXED,
                                       __HIP_MEMORY_SCOPE_AGENT);
  return expected;
}

BAREHIP_INLINE float sqrtf(float x) { return __builtin_sqrtf(x); }
BAREHIP_INLINE float fabsf(float x) { return __builtin_fabsf(x); }
BAREHIP_INLINE float floorf(float x) { return __builtin_floorf(x); }
BAREHIP_INLINE float fminf(float x, float y) { return __builtin_fminf(x, y); }
BAREHIP_INLINE float fmaxf(float x, float y) { return __builtin_fmaxf(x, y); }
BAREHIP_INLINE float fmaf(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
