// Measures what HIP calls cost the host: host_cost LIBRARY BUNDLE [floor]
//
// It prints one line for each measurement, a name and nanoseconds. It sees the queues that the
// runtime makes by standing in for ioctl and mmap, and so can check that every launch reaches the
// device unprompted, and can time bare stores to the runtime's own ring.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <glob.h>
#include <immintrin.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>
#include <time.h>
#include <unistd.h>

enum { BATCH = 256, BATCHES = 400, WARM_UP = 80, MAX_QUEUES = 16, KERNARG_RING = 4 << 20 };

static void fail(const char *why, int code) {
  fprintf(stderr, "host_cost: %s (%d)\n", why, code);
  _exit(1);
}

static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec * 1e9 + t.tv_nsec;
}

// ---- The queues, as the driver is told of them ----

// The start of kfd_ioctl_create_queue_args.
static struct queue {
  uint64_t (*ring)[8];
  _Atomic uint64_t *write_index, *read_index;
  uint64_t doorbell_offset;
  uint32_t ring_bytes, gpu, type;
} queues[MAX_QUEUES];
static int queue_count;
static char *doorbells;

int ioctl(int fd, unsigned long request, void *argument) {
  static int (*next)(int, unsigned long, void *);
  if (!next) next = dlsym(RTLD_NEXT, "ioctl");
  int result = next(fd, request, argument);
  const unsigned create_queue = 'K' << 8 | 2, aql = 2;
  if (!result && (request & 0xffff) == create_queue && queue_count < MAX_QUEUES &&
      ((struct queue *)argument)->type == aql)
    queues[queue_count++] = *(struct queue *)argument;
  return result;
}

void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset) {
  static void *(*next)(void *, size_t, int, int, int, off_t);
  if (!next) next = dlsym(RTLD_NEXT, "mmap");
  void *mapped = next(address, size, protection, flags, fd, offset);
  if (queue_count && (uint64_t)offset == (queues[0].doorbell_offset & ~0x1fffull)) doorbells = mapped;
  return mapped;
}

static uint64_t packets_taken(void) {
  uint64_t total = 0;
  for (int i = 0; i < queue_count; i++) total += *queues[i].read_index;
  return total;
}

static void await_packets(uint64_t total) {
  for (double start = now(); packets_taken() < total; _mm_pause())
    if (now() - start > 5e9) fail("launches did not reach the device", total - packets_taken());
}

// ---- The runtime ----

typedef struct { unsigned x, y, z; } dim3;

#define HIP_FUNCTIONS(F)                                                                           \
  F(int, hipMalloc, void *, size_t) F(int, hipFree, void *)                                        \
  F(int, hipHostMalloc, void *, size_t, unsigned)                                                  \
  F(int, hipModuleLoadData, void **, const void *)                                                 \
  F(int, hipModuleGetFunction, void **, void *, const char *)                                      \
  F(int, hipModuleLaunchKernel, void *, unsigned, unsigned, unsigned, unsigned, unsigned,          \
    unsigned, unsigned, void *, void **, void **)                                                  \
  F(int, hipLaunchKernel, const void *, dim3, dim3, void **, size_t, void *)                       \
  F(int, __hipPushCallConfiguration, dim3, dim3, size_t, void *)                                   \
  F(int, __hipPopCallConfiguration, dim3 *, dim3 *, size_t *, void **)                             \
  F(void *, __hipRegisterFatBinary, const void *)                                                  \
  F(void, __hipRegisterFunction, void *, const void *, const char *, const char *, int, void *,    \
    void *, void *, void *, void *)                                                                \
  F(int, hipStreamCreate, void **) F(int, hipStreamSynchronize, void *)                            \
  F(int, hipEventCreate, void **) F(int, hipEventRecord, void *, void *)

#define DECLARE(result, name, ...) static result (*name)(__VA_ARGS__);
HIP_FUNCTIONS(DECLARE)
#define HIP(call) do { int code = call; if (code) fail(#call, code); } while (0)

static void *function, *stream, *event;
static float *x, *y, a = 2;
static unsigned n = 64;
static void *arguments[] = {&y, &x, &a, &n};

static void module_launch(void) {
  HIP(hipModuleLaunchKernel(function, 1, 1, 1, 64, 1, 1, 0, stream, arguments, NULL));
}

// The three calls that the compiler makes of <<<>>>.
static void chevron_launch(void) {
  dim3 grid = {1, 1, 1}, block = {64, 1, 1};
  size_t lds;
  void *on;
  HIP(__hipPushCallConfiguration(grid, block, 0, stream));
  HIP(__hipPopCallConfiguration(&grid, &block, &lds, &on));
  HIP(hipLaunchKernel(chevron_launch, grid, block, arguments, lds, on));
}

static void synchronise(void) { HIP(hipStreamSynchronize(stream)); }
static void launch_and_synchronise(void) { module_launch(), synchronise(); }
static void launch_and_record(void) { module_launch(); HIP(hipEventRecord(event, stream)); }

static void malloc_and_free(void) {
  void *memory;
  HIP(hipMalloc(&memory, 64 << 10));
  HIP(hipFree(memory));
}

// ---- The floor: the arguments, the packet and the doorbell, and nothing else ----

static struct queue *ring;
static _Atomic uint64_t *doorbell;
static uint64_t packet[8], next_packet;
static char *kernargs;

static void bare_stores(void) {
  char *kernarg = kernargs + next_packet * 64 % KERNARG_RING;
  memcpy(kernarg, &y, 8), memcpy(kernarg + 8, &x, 8);
  memcpy(kernarg + 16, &a, 4), memcpy(kernarg + 20, &n, 4);
  uint64_t *slot = ring->ring[next_packet & (ring->ring_bytes / 64 - 1)];
  memcpy(slot + 1, packet + 1, 56);
  slot[5] = (uintptr_t)kernarg;
  atomic_store_explicit((_Atomic uint64_t *)slot, packet[0], memory_order_release);
  atomic_store_explicit(ring->write_index, next_packet + 1, memory_order_release);
  _mm_sfence();
  atomic_store_explicit(doorbell, next_packet++, memory_order_release);
}

// Takes the stream's ring over. The runtime must not be called afterwards.
static void take_ring(void) {
  HIP(hipHostMalloc(&kernargs, KERNARG_RING, 0));
  memset(kernargs, 0, KERNARG_RING);
  uint64_t before = packets_taken();
  module_launch();
  await_packets(before + 1);
  for (ring = queues; ring < queues + queue_count; ring++) {
    next_packet = *ring->write_index;
    memcpy(packet, ring->ring[(next_packet - 1) & (ring->ring_bytes / 64 - 1)], 64);
    if (packet[4] && doorbells) {
      // The device has marked the slot as empty: make it a dispatch again.
      packet[0] = (packet[0] & ~0xffffull) | 0x0b02;
      doorbell = (_Atomic uint64_t *)(doorbells + (ring->doorbell_offset & 0x1fff));
      return;
    }
  }
  fail("the stream's ring was not found", queue_count);
}

// ---- Measuring ----

// A real command processor takes no core from the caller, so the model's gets one of its own.
static void separate_cores(void) {
  cpu_set_t others, last;
  if (sched_getaffinity(0, sizeof others, &others) || CPU_COUNT(&others) < 2) return;
  int core = CPU_SETSIZE - 1;
  while (!CPU_ISSET(core, &others)) core--;
  CPU_CLR(core, &others);
  CPU_ZERO(&last);
  CPU_SET(core, &last);
  glob_t threads;
  if (glob("/proc/self/task/*/comm", 0, NULL, &threads)) return;
  for (size_t i = 0; i < threads.gl_pathc; i++) {
    char name[32] = "";
    FILE *file = fopen(threads.gl_pathv[i], "r");
    if (file && fgets(name, sizeof name, file) && !strcmp(name, "kfd-sim-cp\n")) {
      sched_setaffinity(atoi(threads.gl_pathv[i] + strlen("/proc/self/task/")), sizeof last, &last);
      sched_setaffinity(0, sizeof others, &others);
    }
    if (file) fclose(file);
  }
}

static int ascending(const void *left, const void *right) {
  return (*(double *)left > *(double *)right) - (*(double *)left < *(double *)right);
}

// The median of the batches' means. Only the calls are timed, and not the wait after them.
static void measure(const char *name, void (*work)(void), int batch, int launches, void (*after)(void)) {
  static double times[BATCHES];
  for (int round = -WARM_UP; round < BATCHES; round++) {
    uint64_t before = packets_taken();
    double start = now();
    for (int i = 0; i < batch; i++) work();
    if (round >= 0) times[round] = (now() - start) / batch;
    await_packets(before + batch * launches);
    if (after) after();
  }
  qsort(times, BATCHES, sizeof *times, ascending);
  printf("%s\t%.1f\n", name, times[BATCHES / 2]);
}

int main(int count, char **words) {
  if (count < 3) fail("usage: host_cost LIBRARY BUNDLE [floor]", count);
  static _Alignas(4096) char bundle[1 << 16];
  FILE *file = fopen(words[2], "rb");
  if (!file || !fread(bundle, 1, sizeof bundle, file)) fail("cannot read the bundle", 0);

  double start = now();
  void *library = dlopen(words[1], RTLD_NOW), *module;
  if (!library) fail(dlerror(), 0);
#define FIND(result, name, ...) if (!(name = dlsym(library, #name))) fail(#name, 0);
  HIP_FUNCTIONS(FIND)
  HIP(hipStreamCreate(&stream));
  HIP(hipMalloc(&x, 256));
  HIP(hipMalloc(&y, 256));
  HIP(hipModuleLoadData(&module, bundle));
  HIP(hipModuleGetFunction(&function, module, "axpy"));
  launch_and_synchronise();
  printf("`dlopen` to first kernel finished\t%.1f\n", now() - start);

  static struct { unsigned magic, version; void *bundle, *unused; } wrapper = {0x48495046, 1, bundle};
  __hipRegisterFunction(__hipRegisterFatBinary(&wrapper), chevron_launch, "axpy", "axpy", -1, 0, 0, 0, 0, 0);
  HIP(hipEventCreate(&event));
  separate_cores();

  measure("`hipMalloc` and `hipFree`, 64 KiB", malloc_and_free, 32, 0, NULL);
  measure("Launch and synchronise", launch_and_synchronise, 8, 1, NULL);
  measure("Launch and record an event", launch_and_record, 32, 1, synchronise);
  measure("`<<<>>>`", chevron_launch, BATCH, 1, synchronise);
  // Just before the floor, so that both meet the machine in the same mood.
  measure("`hipModuleLaunchKernel`", module_launch, BATCH, 1, synchronise);
  if (count > 3) {
    take_ring();
    measure("floor", bare_stores, BATCH, 1, NULL);
  }
  fflush(stdout);
  _exit(0);
}
