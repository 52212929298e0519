// The small steps of `cargo xtask test-gpu`: first_steps BUNDLE STEP
//
// Each does one thing more than the step before it, and names every call before it makes it, so that the last line
// of a run that hangs says where.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int hipInit(unsigned), hipGetDeviceCount(int *), hipDeviceSynchronize(void);
int hipMalloc(void *, size_t), hipFree(void *), hipHostMalloc(void *, size_t, unsigned), hipHostFree(void *);
int hipMemcpy(void *, const void *, size_t, int);
int hipEventCreate(void **), hipEventRecord(void *, void *), hipEventSynchronize(void *);
int hipEventElapsedTime(float *, void *, void *);
int hipModuleLoad(void **, const char *), hipModuleGetFunction(void **, void *, const char *);
int hipModuleLaunchKernel(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, void **,
                          void **);
const char *barehipGetLastErrorMessage(void);

enum { TO_DEVICE = 1, TO_HOST = 2, ILLEGAL_ADDRESS = 700, LAUNCH_FAILURE = 719 };
enum { BLOCKS = 64, BLOCK = 64, ITEMS = BLOCKS * BLOCK, LARGE_COPY = 8 << 20 };

#define FAIL(...) (printf(__VA_ARGS__), putchar('\n'), exit(1))
#define GIVES(wanted, call) (puts(#call), check(call, wanted))
#define HIP(call) GIVES(0, call)

static const char *bundle;

static void check(int code, int wanted) {
  if (code != wanted) FAIL("gave %d, not %d: %s", code, wanted, barehipGetLastErrorMessage());
}

static void open_driver(void) {
  int count;
  HIP(hipInit(0));
  HIP(hipGetDeviceCount(&count));
}

static void allocate(void) {
  void *device, *pinned;
  HIP(hipMalloc(&device, 1 << 20));
  HIP(hipHostMalloc(&pinned, 1 << 20, 0));
  memset(pinned, 1, 1 << 20);
  HIP(hipFree(device));
  HIP(hipHostFree(pinned));
}

// An event that has a time is a barrier packet with a signal.
static void empty_packet(void) {
  void *first, *second;
  float milliseconds;
  HIP(hipEventCreate(&first));
  HIP(hipEventCreate(&second));
  HIP(hipEventRecord(first, NULL));
  HIP(hipEventSynchronize(first));
  HIP(hipEventRecord(second, NULL));
  HIP(hipEventSynchronize(second));
  HIP(hipEventElapsedTime(&milliseconds, first, second));
  if (!(milliseconds >= 0 && milliseconds < 60000)) FAIL("the packets' times are %g ms apart", milliseconds);
}

static void launch(const char *name, unsigned *out) {
  void *module, *kernel, *arguments[] = {&out};
  HIP(hipModuleLoad(&module, bundle));
  HIP(hipModuleGetFunction(&kernel, module, name));
  HIP(hipModuleLaunchKernel(kernel, BLOCKS, 1, 1, BLOCK, 1, 1, 0, NULL, arguments, NULL));
}

// The results go straight to pinned memory, so that no copy is needed yet.
static void check_squares(const char *name) {
  unsigned *out;
  HIP(hipHostMalloc(&out, ITEMS * sizeof *out, 0));
  memset(out, 0xff, ITEMS * sizeof *out);
  launch(name, out);
  HIP(hipDeviceSynchronize());
  for (unsigned i = 0; i < ITEMS; i++)
    if (out[i] != i * i) FAIL("work-item %u gave %u, not %u", i, out[i], i * i);
}

static void kernel(void) { check_squares("squares"); }
static void scratch(void) { check_squares("squares_through_scratch"); }

static void copy_engine(void) {
  unsigned *sent, *received, *device;
  HIP(hipHostMalloc(&sent, LARGE_COPY, 0));
  HIP(hipHostMalloc(&received, LARGE_COPY, 0));
  HIP(hipMalloc(&device, LARGE_COPY));
  for (unsigned i = 0; i < LARGE_COPY / sizeof *sent; i++) sent[i] = i + 1, received[i] = 0;
  HIP(hipMemcpy(device, sent, LARGE_COPY, TO_DEVICE));
  HIP(hipMemcpy(received, device, LARGE_COPY, TO_HOST));
  for (unsigned i = 0; i < LARGE_COPY / sizeof *sent; i++)
    if (received[i] != i + 1) FAIL("word %u came back as %u, not %u", i, received[i], i + 1);
}

static void trap(void) {
  launch("trap", NULL);
  GIVES(LAUNCH_FAILURE, hipDeviceSynchronize());
}

static void bad_address(void) {
  launch("squares", NULL);
  GIVES(ILLEGAL_ADDRESS, hipDeviceSynchronize());
}

static const struct { const char *name; void (*run)(void); } STEPS[] = {
    {"open", open_driver}, {"allocate", allocate},       {"empty-packet", empty_packet}, {"kernel", kernel},
    {"scratch", scratch},  {"copy-engine", copy_engine}, {"trap", trap},                 {"bad-address", bad_address}};

int main(int count, char **words) {
  setvbuf(stdout, NULL, _IOLBF, 0);
  for (size_t i = 0; count == 3 && i < sizeof STEPS / sizeof *STEPS; i++)
    if (!strcmp(words[2], STEPS[i].name)) {
      bundle = words[1];
      STEPS[i].run();
      return 0;
    }
  FAIL("usage: first_steps BUNDLE STEP");
}
