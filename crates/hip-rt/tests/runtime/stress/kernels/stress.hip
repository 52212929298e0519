// Kernels for the stress test. Most fold what they find into one word, whose value the host knows.

typedef unsigned int u32;
typedef unsigned long u64;

#define KERNEL extern "C" __attribute__((global)) void
#define DEVICE __attribute__((device))

static DEVICE void mix(u32 *state, u32 value) { *state = *state * 31 + value; }

KERNEL fold(u32 *state, u32 value) { mix(state, value); }

KERNEL fold_words(u32 *state, const u32 *words, u32 count, u32 stride) {
  for (u32 i = 0; i < count; i += stride) mix(state, words[i]);
}

KERNEL count_up(u32 *words, u32 count, u32 first) {
  for (u32 i = __builtin_amdgcn_workitem_id_x(); i < count; i += 64) words[i] = first + i;
}

template <u32 WORDS> static DEVICE void through_scratch(u32 *state, u32 value) {
  volatile u32 words[WORDS];
  words[value % WORDS] = value;
  mix(state, words[value % WORDS]);
}

KERNEL fold_in_little_scratch(u32 *state, u32 value) { through_scratch<16>(state, value); }
KERNEL fold_in_more_scratch(u32 *state, u32 value) { through_scratch<96>(state, value); }

struct Large { u32 words[4096]; };
KERNEL fold_large(u32 *state, Large large) { mix(state, large.words[0] + large.words[4095]); }

// No block ends until `blocks` have begun, on any device.
KERNEL meet(u32 *arrived, u32 blocks) {
  __scoped_atomic_fetch_add(arrived, 1, __ATOMIC_RELAXED, __MEMORY_SCOPE_SYSTEM);
  while (__scoped_atomic_load_n(arrived, __ATOMIC_RELAXED, __MEMORY_SCOPE_SYSTEM) < blocks)
    __builtin_amdgcn_s_sleep(8);
}

// The count comes out short if two of these overlap.
KERNEL increment(u32 *count) { ++*count; }

KERNEL fold_texel(u32 *state, const void *texture, u32 x, u32 y) {
  typedef u32 Descriptor __attribute__((ext_vector_type(8)));
  typedef u32 Place __attribute__((ext_vector_type(2)));
  auto descriptor = (const __attribute__((address_space(4))) Descriptor *)(u64)texture;
  u32 texel;
  asm volatile("image_load %0, %1, %2 dmask:0x1 unorm\ns_waitcnt vmcnt(0)"
               : "=v"(texel)
               : "v"(Place{x, y}), "s"(*descriptor));
  mix(state, texel);
}

extern "C" {
DEVICE u32 variable = 7;
}
KERNEL fold_variable(u32 *state) { mix(state, variable); }
