// For reports.c and threads.c.
//
// build: sums.bundle --offload-arch=gfx90a

#define KERNEL extern "C" __attribute__((global)) void

// The order of launches shows in the result.
KERNEL fold(unsigned *state, unsigned value) { *state = *state * 31 + value; }

// Holds its queue until the host sets the flag.
KERNEL gate(unsigned *flag) {
  while (!__scoped_atomic_load_n(flag, __ATOMIC_ACQUIRE, __MEMORY_SCOPE_SYSTEM)) __builtin_amdgcn_s_sleep(8);
}

#define FOLD_STRUCT(BYTES)                                         \
  struct Of##BYTES { unsigned words[BYTES / 4]; };                 \
  KERNEL fold_##BYTES(unsigned *state, Of##BYTES value) {          \
    unsigned sum = 0;                                              \
    for (unsigned word : value.words) sum = sum * 31 + word;       \
    *state = sum;                                                  \
  }
FOLD_STRUCT(8)
FOLD_STRUCT(4096)
FOLD_STRUCT(16384)
