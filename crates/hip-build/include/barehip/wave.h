// Shuffles and votes. A mask has 64 bits, of which a wave of 32 lanes uses the low ones.
#pragma once
#pragma clang system_header

#include "language.h"

#if __has_builtin(__builtin_amdgcn_wavefrontsize)
#define warpSize ((int)__builtin_amdgcn_wavefrontsize())
#else
#define warpSize __AMDGCN_WAVEFRONT_SIZE
#endif

BAREHIP_FUNCTION unsigned __lane_id() { return __builtin_amdgcn_mbcnt_hi(~0u, __builtin_amdgcn_mbcnt_lo(~0u, 0)); }

BAREHIP_FUNCTION unsigned long long __ballot(int predicate) {
  constexpr int NOT_EQUAL = 33;
  return __builtin_amdgcn_uicmp(predicate, 0, NOT_EQUAL);
}
BAREHIP_FUNCTION unsigned long long __activemask() { return __ballot(1); }
BAREHIP_FUNCTION int __any(int predicate) { return __ballot(predicate) != 0; }
BAREHIP_FUNCTION int __all(int predicate) { return __ballot(!predicate) == 0; }

BAREHIP_FUNCTION void __syncwarp(unsigned long long = ~0ull) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

namespace barehip {
template <class T> BAREHIP_INLINE T from_lane(T value, unsigned lane) {
  int words[(sizeof(T) + 3) / 4] = {};
  __builtin_memcpy(words, &value, sizeof value);
  for (int &word : words) word = __builtin_amdgcn_ds_bpermute(lane * 4, word);
  __builtin_memcpy(&value, words, sizeof value);
  return value;
}
}  // namespace barehip

// `width` is a power of two, and splits the wave into groups. A lane whose source is beyond its group keeps its value.
template <class T> BAREHIP_INLINE T __shfl(T value, int lane, int width = warpSize) {
  return barehip::from_lane(value, (__lane_id() & -width) | (lane & (width - 1)));
}
template <class T> BAREHIP_INLINE T __shfl_up(T value, unsigned by, int width = warpSize) {
  unsigned own = __lane_id();
  return barehip::from_lane(value, by > (own & (width - 1)) ? own : own - by);
}
template <class T> BAREHIP_INLINE T __shfl_down(T value, unsigned by, int width = warpSize) {
  unsigned own = __lane_id();
  return barehip::from_lane(value, by > (~own & (width - 1)) ? own : own + by);
}
template <class T> BAREHIP_INLINE T __shfl_xor(T value, int bits, int width = warpSize) {
  unsigned own = __lane_id(), other = own ^ bits;
  return barehip::from_lane(value, other > (own | (width - 1)) ? own : other);
}

// A wave's lanes run in step, so those of the mask have met already.
BAREHIP_FUNCTION unsigned long long __ballot_sync(unsigned long long mask, int predicate) { return __ballot(predicate) & mask; }
BAREHIP_FUNCTION int __any_sync(unsigned long long mask, int predicate) { return __ballot_sync(mask, predicate) != 0; }
BAREHIP_FUNCTION int __all_sync(unsigned long long mask, int predicate) { return __ballot_sync(mask, !predicate) == 0; }
#define BAREHIP_SYNC_SHUFFLE(name)                                                                            \
  template <class Mask, class T> BAREHIP_INLINE T name##_sync(Mask, T value, int lane, int width = warpSize) { \
    static_assert(sizeof(Mask) == 8, "a mask has 64 bits in HIP, as ~0ull does");                             \
    return name(value, lane, width);                                                                          \
  }
BAREHIP_SYNC_SHUFFLE(__shfl)
BAREHIP_SYNC_SHUFFLE(__shfl_up)
BAREHIP_SYNC_SHUFFLE(__shfl_down)
BAREHIP_SYNC_SHUFFLE(__shfl_xor)
