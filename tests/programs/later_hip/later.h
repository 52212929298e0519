/* What the programs of this folder share. They declare HIP for themselves, with the numbers and layouts of 7.15. */
#include <stdint.h>
#include <string.h>

#include "../probes.h"

#define EXPECT(condition) CHECK(!(condition))
#define REFUSED(call, code)                                                     \
  do {                                                                          \
    int got = (call);                                                           \
    if (got != (code)) printf("%s: %d, not %d\n", #call, got, code), exit(1);   \
  } while (0)

enum {
  INVALID_VALUE = 1, INVALID_CONFIGURATION = 9, INVALID_DEVICE = 101, INVALID_IMAGE = 200, NO_BINARY = 209,
  UNSUPPORTED_LIMIT = 215, INVALID_HANDLE = 400, ILLEGAL_STATE = 401, NOT_READY = 600, NOT_SUPPORTED = 801,
  CAPTURE_UNSUPPORTED = 900, RESOURCE_TYPE = 914, RESOURCE_CONFIGURATION = 915, DETACHED = 916, CLUSTER_SIZE = 1054,
  UNKNOWN = 999,
};
enum { HOST_TO_DEVICE = 1, DEVICE_TO_HOST, ANY_DIRECTION = 4 };
enum { ITEMS = 64, BYTES = ITEMS * sizeof(int) };

const char *barehipGetLastErrorMessage(void);
int hipSetDevice(int);
int hipDeviceSynchronize(void);
int hipDeviceGetAttribute(int *, int which, int device);
int hipHostMalloc(void *, size_t, unsigned);
int hipStreamQuery(void *), hipStreamDestroy(void *);
int hipStreamBeginCapture(void *, int mode), hipStreamEndCapture(void *, void **graph);
int hipStreamWaitValue32(void *, void *word, unsigned value, unsigned flags, unsigned mask);

static inline void *pinned(size_t size) {
  void *memory;
  CHECK(hipHostMalloc(&memory, size, 0));
  return memory;
}

/* The kernel of kernels/squares.hip, from a code object or bundle. */
static inline void *squares_in(const void *image) {
  void *module, *function;
  CHECK(hipModuleLoadData(&module, image));
  CHECK(hipModuleGetFunction(&function, module, "squares"));
  return function;
}

static inline int launch_squares(void *function, int *in, int *out, int offset, void *stream) {
  void *arguments[] = {&in, &out, &offset};
  return hipLaunchKernel(function, ONE, (dim3){ITEMS, 1, 1}, arguments, 0, stream);
}

static inline void check_squares(void *function, void *stream) {
  int *words = pinned(BYTES);
  for (int i = 0; i < ITEMS; i++) words[i] = i;
  CHECK(launch_squares(function, words, words, 3, stream));
  CHECK(hipStreamSynchronize(stream));
  for (int i = 0; i < ITEMS; i++) EXPECT(words[i] == i * i + 3);
}
