// Relaxed atomics among the work-items of one GPU or, with `_system`, among all GPUs and the host.
#pragma once
#pragma clang system_header

#include "language.h"

namespace barehip {
// For what has no instruction on some GPU, or no builtin in some clang.
template <int SCOPE, class T, class Change> BAREHIP_INLINE T update(T *at, Change change) {
  T old = __hip_atomic_load(at, __ATOMIC_RELAXED, SCOPE);
  while (!__hip_atomic_compare_exchange_strong(at, &old, change(old), __ATOMIC_RELAXED, __ATOMIC_RELAXED, SCOPE)) {}
  return old;
}
}  // namespace barehip

#define BAREHIP_ATOMIC(name, builtin, scope, operand)                       \
  template <class T> BAREHIP_INLINE T name(T *at, barehip::Same<T> value) { \
    return builtin(at, operand, __ATOMIC_RELAXED, scope);                   \
  }
#define BAREHIP_ATOMIC_EXTREME(name, builtin, scope, beats)                                 \
  template <class T> BAREHIP_INLINE T name(T *at, barehip::Same<T> value) {                 \
    if constexpr (__is_floating_point(T))                                                   \
      return barehip::update<scope>(at, [=](T old) { return value beats old ? value : old; }); \
    else                                                                                    \
      return builtin(at, value, __ATOMIC_RELAXED, scope);                                   \
  }
#define BAREHIP_ATOMICS(suffix, scope)                                                                            \
  BAREHIP_ATOMIC(atomicAdd##suffix, __hip_atomic_fetch_add, scope, value)                                         \
  BAREHIP_ATOMIC(atomicSub##suffix, __hip_atomic_fetch_add, scope, -value)                                        \
  BAREHIP_ATOMIC(atomicAnd##suffix, __hip_atomic_fetch_and, scope, value)                                         \
  BAREHIP_ATOMIC(atomicOr##suffix, __hip_atomic_fetch_or, scope, value)                                           \
  BAREHIP_ATOMIC(atomicXor##suffix, __hip_atomic_fetch_xor, scope, value)                                         \
  BAREHIP_ATOMIC(atomicExch##suffix, __hip_atomic_exchange, scope, value)                                         \
  BAREHIP_ATOMIC_EXTREME(atomicMin##suffix, __hip_atomic_fetch_min, scope, <)                                     \
  BAREHIP_ATOMIC_EXTREME(atomicMax##suffix, __hip_atomic_fetch_max, scope, >)                                     \
  template <class T> BAREHIP_INLINE T atomicCAS##suffix(T *at, barehip::Same<T> expected, barehip::Same<T> value) { \
    __hip_atomic_compare_exchange_strong(at, &expected, value, __ATOMIC_RELAXED, __ATOMIC_RELAXED, scope);        \
    return expected;                                                                                              \
  }
BAREHIP_ATOMICS(, __HIP_MEMORY_SCOPE_AGENT)
BAREHIP_ATOMICS(_system, __HIP_MEMORY_SCOPE_SYSTEM)

BAREHIP_FUNCTION unsigned atomicInc(unsigned *at, unsigned most) {
  return barehip::update<__HIP_MEMORY_SCOPE_AGENT>(at, [=](unsigned old) { return old >= most ? 0 : old + 1; });
}
BAREHIP_FUNCTION unsigned atomicDec(unsigned *at, unsigned most) {
  return barehip::update<__HIP_MEMORY_SCOPE_AGENT>(at, [=](unsigned old) { return old == 0 || old > most ? most : old - 1; });
}
