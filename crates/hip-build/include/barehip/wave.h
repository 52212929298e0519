// Shuffles and votes. A mask has 64 bits, of which a wave of 32 lanes uses the low ones.
#pragma once
#pragma clang system_header

#include "language.h"

// Newer clangs have no macro for it, but they have this builtin only where a wave has 32 lanes.
#ifdef __AMDGCN_WAVEFRONT_SIZE
constexpr int warpSize = __AMDGCN_WAVEFRONT_SIZE;
#elif __has_builtin(__builtin_amdgcn_ballot_w32)
constexpr int warpSize = 32;
#else
constexpr int warpSize = 64;
#endif

BAREHIP_FUNCTION unsigned __lane_id() { return __builtin_amdgcn_mbcnt_hi(~0u, __builtin_amdgcn_mbcnt_lo(~0u, 0)); }

BAREHIP_FUNCTION unsigned long long __ballot(int predicate) {
  constexpr int _NOT_EQUAL = 33;
  return __builtin_amdgcn_uicmp(predicate, 0, _NOT_EQUAL);
}
BAREHIP_FUNCTION unsigned long long __activemask() { return __ballot(1); }
BAREHIP_FUNCTION int __any(int predicate) { return __ballot(predicate) != 0; }
BAREHIP_FUNCTION int __all(int predicate) { return __ballot(!predicate) == 0; }

BAREHIP_FUNCTION uint64_t __lanemask_eq() { return 1ull << __lane_id(); }
// As in AMD's headers, these hold only active lanes.
BAREHIP_FUNCTION uint64_t __lanemask_lt() { return (__lanemask_eq() - 1) & __activemask(); }
BAREHIP_FUNCTION uint64_t __lanemask_gt() { return ~1ull << __lane_id() & __activemask(); }

BAREHIP_FUNCTION void __syncwarp(unsigned long long = ~0ull) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

namespace barehip {
template <class _T> BAREHIP_INLINE _T from_lane(_T value, unsigned lane) {
  int words[(sizeof(_T) + 3) / 4] = {};
  __builtin_memcpy(words, &value, sizeof value);
  for (int &word : words) word = __builtin_amdgcn_ds_bpermute(lane * 4, word);
  __builtin_memcpy(&value, words, sizeof value);
  return value;
}
}  // namespace barehip

// `width` is a power of two, and splits the wave into groups. A lane whose source is beyond its group keeps its value.
template <class _T, BAREHIP_GIVES_WAY> BAREHIP_INLINE _T __shfl(_T value, int lane, int width = warpSize, _None...) {
  return barehip::from_lane(value, (__lane_id() & -width) | (lane & (width - 1)));
}
template <class _T, BAREHIP_GIVES_WAY> BAREHIP_INLINE _T __shfl_up(_T value, unsigned by, int width = warpSize, _None...) {
  unsigned own = __lane_id();
  return barehip::from_lane(value, by > (own & (width - 1)) ? own : own - by);
}
template <class _T, BAREHIP_GIVES_WAY> BAREHIP_INLINE _T __shfl_down(_T value, unsigned by, int width = warpSize, _None...) {
  unsigned own = __lane_id();
  return barehip::from_lane(value, by > (~own & (width - 1)) ? own : own + by);
}
template <class _T, BAREHIP_GIVES_WAY> BAREHIP_INLINE _T __shfl_xor(_T value, int bits, int width = warpSize, _None...) {
  unsigned own = __lane_id(), other = own ^ bits;
  return barehip::from_lane(value, other > (own | (width - 1)) ? own : other);
}

// A wave's lanes run in step, so those of the mask have met already.
#define BAREHIP_CHECK_MASK static_assert(sizeof(_Mask) == 8, "a mask has 64 bits in HIP, as ~0ull does")
#define BAREHIP_SYNC_VOTE(_Result, name, value)                                                                \
  template <class _Mask, BAREHIP_GIVES_WAY> BAREHIP_INLINE _Result name(_Mask mask, int predicate, _None...) { \
    BAREHIP_CHECK_MASK;                                                                                        \
    return value;                                                                                              \
  }
BAREHIP_SYNC_VOTE(unsigned long long, __ballot_sync, __ballot(predicate) & mask)
BAREHIP_SYNC_VOTE(int, __any_sync, (__ballot(predicate) & mask) != 0)
BAREHIP_SYNC_VOTE(int, __all_sync, (__ballot(!predicate) & mask) == 0)
#define BAREHIP_SYNC_SHUFFLE(name)                                                           \
  template <class _Mask, class _T, BAREHIP_GIVES_WAY>                                        \
  BAREHIP_INLINE _T name##_sync(_Mask, _T value, int lane, int width = warpSize, _None...) { \
    BAREHIP_CHECK_MASK;                                                                      \
    return name(value, lane, width);                                                         \
  }
BAREHIP_SYNC_SHUFFLE(__shfl)
BAREHIP_SYNC_SHUFFLE(__shfl_up)
BAREHIP_SYNC_SHUFFLE(__shfl_down)
BAREHIP_SYNC_SHUFFLE(__shfl_xor)
