// Relaxed atomics among the work-items of one GPU or, with `_system`, among all GPUs and the host.
#pragma once
#pragma clang system_header

#include "language.h"

namespace barehip {
// For what has no instruction on some GPU, or no builtin in some clang.
template <int _SCOPE, class _T, class _Change> BAREHIP_INLINE _T update(_T *at, _Change change) {
  _T old = __hip_atomic_load(at, __ATOMIC_RELAXED, _SCOPE);
  while (!__hip_atomic_compare_exchange_strong(at, &old, change(old), __ATOMIC_RELAXED, __ATOMIC_RELAXED, _SCOPE)) {}
  return old;
}

template <int _SCOPE, class _T> BAREHIP_INLINE _T fetch_add(_T *at, _Same<_T> value) {
  if constexpr (__is_class(_T) && sizeof(_T) == 2) {
    // Half or bfloat16, through the word that holds it, since clang 15 miscompiles a swap of 16 bits.
    unsigned offset = uintptr_t(at) & 2, shift = 8 * offset;
    auto part = [=](uint32_t word) { return bits_as<_T>(uint16_t(word >> shift)); };
    return part(update<_SCOPE>((uint32_t *)((char *)at - offset), [=](uint32_t old) {
      return (old & ~(0xffffu << shift)) | uint32_t(bits_as<uint16_t>(part(old) + value)) << shift;
    }));
  } else if constexpr (__is_class(_T)) {
    static_assert(sizeof(_T) == 4 && alignof(_T) == 4, "there is no atomic sum of this type");
    return bits_as<_T>(update<_SCOPE>((uint32_t *)at, [=](uint32_t old) { return bits_as<uint32_t>(bits_as<_T>(old) + value); }));
  } else {
    return __hip_atomic_fetch_add(at, value, __ATOMIC_RELAXED, _SCOPE);
  }
}
}  // namespace barehip

#define BAREHIP_ATOMIC_SUM(name, scope, operand)                                                              \
  template <class _T, BAREHIP_GIVES_WAY> BAREHIP_INLINE _T name(_T *at, barehip::_Same<_T> value, _None...) { \
    return barehip::fetch_add<scope>(at, operand);                                                            \
  }
#define BAREHIP_ATOMIC(name, builtin, scope)                                                                  \
  template <class _T, BAREHIP_GIVES_WAY> BAREHIP_INLINE _T name(_T *at, barehip::_Same<_T> value, _None...) { \
    return builtin(at, value, __ATOMIC_RELAXED, scope);                                                       \
  }
#define BAREHIP_ATOMIC_EXTREME(name, builtin, scope, beats)                                                   \
  template <class _T, BAREHIP_GIVES_WAY> BAREHIP_INLINE _T name(_T *at, barehip::_Same<_T> value, _None...) { \
    if constexpr (__is_floating_point(_T))                                                                    \
      return barehip::update<scope>(at, [=](_T old) { return value beats old ? value : old; });               \
    else                                                                                                      \
      return builtin(at, value, __ATOMIC_RELAXED, scope);                                                     \
  }
#define BAREHIP_ATOMICS(suffix, scope)                                                                           \
  BAREHIP_ATOMIC_SUM(atomicAdd##suffix, scope, value)                                                            \
  BAREHIP_ATOMIC_SUM(atomicSub##suffix, scope, -value)                                                           \
  BAREHIP_ATOMIC(atomicAnd##suffix, __hip_atomic_fetch_and, scope)                                               \
  BAREHIP_ATOMIC(atomicOr##suffix, __hip_atomic_fetch_or, scope)                                                 \
  BAREHIP_ATOMIC(atomicXor##suffix, __hip_atomic_fetch_xor, scope)                                               \
  BAREHIP_ATOMIC(atomicExch##suffix, __hip_atomic_exchange, scope)                                               \
  BAREHIP_ATOMIC_EXTREME(atomicMin##suffix, __hip_atomic_fetch_min, scope, <)                                    \
  BAREHIP_ATOMIC_EXTREME(atomicMax##suffix, __hip_atomic_fetch_max, scope, >)                                    \
  template <class _T, BAREHIP_GIVES_WAY>                                                                         \
  BAREHIP_INLINE _T atomicCAS##suffix(_T *at, barehip::_Same<_T> expected, barehip::_Same<_T> value, _None...) { \
    __hip_atomic_compare_exchange_strong(at, &expected, value, __ATOMIC_RELAXED, __ATOMIC_RELAXED, scope);       \
    return expected;                                                                                             \
  }
BAREHIP_ATOMICS(, __HIP_MEMORY_SCOPE_AGENT)
BAREHIP_ATOMICS(_system, __HIP_MEMORY_SCOPE_SYSTEM)
// HIP lets these fail on fine-grained memory. Here they are the safe ones.
BAREHIP_ATOMIC_SUM(unsafeAtomicAdd, __HIP_MEMORY_SCOPE_AGENT, value)
BAREHIP_ATOMIC_EXTREME(unsafeAtomicMin, __hip_atomic_fetch_min, __HIP_MEMORY_SCOPE_AGENT, <)
BAREHIP_ATOMIC_EXTREME(unsafeAtomicMax, __hip_atomic_fetch_max, __HIP_MEMORY_SCOPE_AGENT, >)

BAREHIP_FUNCTION unsigned atomicInc(unsigned *at, unsigned most) {
  return barehip::update<__HIP_MEMORY_SCOPE_AGENT>(at, [=](unsigned old) { return old >= most ? 0 : old + 1; });
}
BAREHIP_FUNCTION unsigned atomicDec(unsigned *at, unsigned most) {
  return barehip::update<__HIP_MEMORY_SCOPE_AGENT>(at, [=](unsigned old) { return old == 0 || old > most ? most : old - 1; });
}
