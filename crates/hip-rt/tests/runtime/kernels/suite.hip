// Kernels for the runtime's tests.
//
// build: suite.gfx90a.co -fno-discard-value-names
// build: suite.v4.gfx90a.co -mcode-object-version=4
// build: suite.gfx1100.co
// build: suite.rdna.bundle --offload-arch=gfx1030,gfx1100,gfx1151,gfx1201 --offload-compress

#define KERNEL extern "C" __attribute__((global)) void
#define DEVICE __attribute__((device))
#define SHARED __attribute__((shared))

static DEVICE unsigned lane() { return __builtin_amdgcn_workitem_id_x(); }
static DEVICE unsigned global_id() {
  return __builtin_amdgcn_workgroup_id_x() * __builtin_amdgcn_workgroup_size_x() + lane();
}

KERNEL axpy(float scale, const float *x, float *y, unsigned count) {
  unsigned i = global_id();
  if (i < count) y[i] += scale * x[i];
}

KERNEL store(unsigned *target, unsigned value) { *target = value; }

// The order of launches shows in the result.
KERNEL fold(unsigned *state, unsigned value) { *state = *state * 31 + value; }

// Holds its queue until the host sets the flag.
KERNEL gate(unsigned *flag) {
  while (!__scoped_atomic_load_n(flag, __ATOMIC_ACQUIRE, __MEMORY_SCOPE_SYSTEM))
    __builtin_amdgcn_s_sleep(8);
}

// The first 66 bytes of the hidden arguments, and the dynamic LDS size, as version 5 lays them out.
KERNEL hidden(unsigned *out) {
  auto words = (const unsigned *)__builtin_amdgcn_implicitarg_ptr();
  extern SHARED unsigned dynamic[];
  dynamic[0] = 0;
  for (int i = 0; i < 6; i++) out[i] = words[i];
  for (int i = 6; i < 12; i++) out[i] = words[i + 4];
  out[12] = words[16] & 0xffff;
  out[13] = words[30];
}

// Declares 1 KiB, and passes a value through the last word of what the launch adds.
KERNEL last_lds_word(unsigned *out, unsigned dynamic_bytes) {
  SHARED volatile unsigned fixed[256];
  extern SHARED unsigned dynamic[];
  volatile unsigned *last = dynamic + dynamic_bytes / 4 - 1;
  fixed[255] = 5;
  *last = 7;
  *out = fixed[255] * *last;
}

template <unsigned WORDS> static DEVICE unsigned private_sum(unsigned seed) {
  volatile unsigned words[WORDS];
  unsigned sum = 0;
  for (unsigned i = 0; i < WORDS; i += WORDS / 16) words[i + seed % 4] = seed + i;
  for (unsigned i = 0; i < WORDS; i += WORDS / 16) sum += words[i + seed % 4];
  return sum;
}

KERNEL private_64(unsigned *out) { out[global_id()] = private_sum<64>(global_id()); }
KERNEL private_4096(unsigned *out) { out[global_id()] = private_sum<4096>(global_id()); }

// Uses scratch memory before and after the host sets the flag.
KERNEL private_gate(unsigned *flag, unsigned *out) {
  volatile unsigned words[16];
  words[*out & 15] = 42;
  while (!__scoped_atomic_load_n(flag, __ATOMIC_ACQUIRE, __MEMORY_SCOPE_SYSTEM))
    __builtin_amdgcn_s_sleep(8);
  *out = words[*out & 15];
}

struct Block { unsigned words[4096]; };
KERNEL ends_of_block(unsigned *state, Block block) { *state += block.words[0] + block.words[4095]; }

struct alignas(256) Aligned { unsigned value; };
KERNEL misalignment(unsigned *out, Aligned aligned) {
  // The compiler would fold a plain remainder to zero.
  auto address = (unsigned long)__builtin_amdgcn_kernarg_segment_ptr();
  asm volatile("" : "+s"(address));
  *out += address % 256 + aligned.value;
}

__attribute__((amdgpu_flat_work_group_size(1, 128))) KERNEL bounded() {}

extern "C" {
DEVICE unsigned table[4] = {1, 2, 3, 4};
DEVICE unsigned zeros[100000];
DEVICE unsigned *volatile into_table = &table[2];
}
KERNEL bump_table() { *into_table += 10 + zeros[99999]; }
