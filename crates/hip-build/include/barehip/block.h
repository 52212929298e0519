// A work-item's place in the grid, barriers, fences and the clock.
#pragma once
#pragma clang system_header

#include "language.h"

struct dim3 {
  unsigned x, y, z;
  BAREHIP_ANYWHERE constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};

// `name.x` evaluates `value(x)` where it is read, so a kernel is only given the ids that it uses.
#define BAREHIP_AXIS(axis, value)                       \
  __declspec(property(get = get_##axis)) unsigned axis; \
  BAREHIP_INLINE unsigned get_##axis() { return value(axis); }
#define BAREHIP_TRIPLE(name, value)                                                          \
  struct barehip_##name {                                                                    \
    BAREHIP_AXIS(x, value) BAREHIP_AXIS(y, value) BAREHIP_AXIS(z, value)                     \
    __device__ __forceinline__ operator dim3() const { return {get_x(), get_y(), get_z()}; } \
  };                                                                                         \
  extern const __device__ __attribute__((weak)) barehip_##name name;

#define BAREHIP_THREAD(axis) __builtin_amdgcn_workitem_id_##axis()
#define BAREHIP_BLOCK(axis) __builtin_amdgcn_workgroup_id_##axis()
#define BAREHIP_THREADS(axis) __builtin_amdgcn_workgroup_size_##axis()
#define BAREHIP_BLOCKS(axis) (__builtin_amdgcn_grid_size_##axis() - 1) / BAREHIP_THREADS(axis) + 1
BAREHIP_TRIPLE(threadIdx, BAREHIP_THREAD)
BAREHIP_TRIPLE(blockIdx, BAREHIP_BLOCK)
BAREHIP_TRIPLE(blockDim, BAREHIP_THREADS)
BAREHIP_TRIPLE(gridDim, BAREHIP_BLOCKS)

#define hipThreadIdx_x (::threadIdx.x)
#define hipThreadIdx_y (::threadIdx.y)
#define hipThreadIdx_z (::threadIdx.z)
#define hipBlockIdx_x (::blockIdx.x)
#define hipBlockIdx_y (::blockIdx.y)
#define hipBlockIdx_z (::blockIdx.z)
#define hipBlockDim_x (::blockDim.x)
#define hipBlockDim_y (::blockDim.y)
#define hipBlockDim_z (::blockDim.z)
#define hipGridDim_x (::gridDim.x)
#define hipGridDim_y (::gridDim.y)
#define hipGridDim_z (::gridDim.z)

BAREHIP_FUNCTION void __threadfence_block() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup"); }
BAREHIP_FUNCTION void __threadfence() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent"); }
BAREHIP_FUNCTION void __threadfence_system() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, ""); }

BAREHIP_INLINE void __syncthreads() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

BAREHIP_FUNCTION int __syncthreads_count(int predicate) {
  __shared__ int count;
  if ((threadIdx.x | threadIdx.y | threadIdx.z) == 0) count = 0;
  __syncthreads();
  if (predicate) __hip_atomic_fetch_add(&count, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP);
  __syncthreads();
  int found = count;
  // The next call clears it.
  __syncthreads();
  return found;
}
BAREHIP_FUNCTION int __syncthreads_or(int predicate) { return __syncthreads_count(predicate) != 0; }
BAREHIP_FUNCTION int __syncthreads_and(int predicate) { return __syncthreads_count(!predicate) == 0; }

// gfx11 has only a counter of 20 bits.
BAREHIP_FUNCTION long long clock64() {
#if defined(__GFX9__) || defined(__GFX10__)
  return __builtin_amdgcn_s_memtime();
#else
  return __builtin_readcyclecounter();
#endif
}
