// Atomics and fences at each scope, so that the compiler chooses the cache bits and not we.
// build: scopes.gfx90a.co
// build: scopes.gfx942.co
// build: scopes.gfx1030.co
// build: scopes.gfx1100.co
// build: scopes.gfx1201.co

#define KERNEL extern "C" __attribute__((global)) void

// Each lane has its own address, or the compiler would make one access for the whole wave.
#define WORD (words + __builtin_amdgcn_workitem_id_x())

#define AT_SCOPE(name, scope, fence_scope)                                                       \
  KERNEL load_##name(int *words) { *WORD = ~__hip_atomic_load(WORD, __ATOMIC_RELAXED, scope); } \
  KERNEL add_##name(int *words) { __hip_atomic_fetch_add(WORD, 1, __ATOMIC_RELAXED, scope); }   \
  KERNEL acquire_##name(int *) { __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, fence_scope); }       \
  KERNEL release_##name(int *) { __builtin_amdgcn_fence(__ATOMIC_RELEASE, fence_scope); }

AT_SCOPE(group, __HIP_MEMORY_SCOPE_WORKGROUP, "workgroup")
AT_SCOPE(device, __HIP_MEMORY_SCOPE_AGENT, "agent")
AT_SCOPE(system, __HIP_MEMORY_SCOPE_SYSTEM, "")
