/* What the programs of two ranks share: a little of HIP, and buffers whose contents depend on the rank. */
#include <stdio.h>
#include <stdlib.h>

int hipGetDeviceCount(int *), hipSetDevice(int), hipMalloc(void *, size_t), hipFree(void *);
int hipMemcpy(void *, const void *, size_t, int);

#define CHECK(call) \
  if (call) fprintf(stderr, "line %d: %s failed\n", __LINE__, #call), exit(1)

enum { ANY_DIRECTION = 4 };

static int element(int rank, int round, size_t at) { return 1000003 * rank + 7919 * round + (int)(at % 65521); }

static void fill(int *device, size_t count, int rank, int round) {
  int *host = malloc(count * sizeof(int));
  for (size_t at = 0; at < count; at++) host[at] = element(rank, round, at);
  CHECK(hipMemcpy(device, host, count * sizeof(int), ANY_DIRECTION));
  free(host);
}

/* Checks that a buffer has the sum of what the ranks from `first` to `last` filled theirs with. */
static void expect(const int *device, size_t count, int first, int last, int round) {
  int *host = malloc(count * sizeof(int));
  CHECK(hipMemcpy(host, device, count * sizeof(int), ANY_DIRECTION));
  for (size_t at = 0; at < count; at++) {
    int sum = 0;
    for (int rank = first; rank <= last; rank++) sum += element(rank, round, at);
    if (host[at] != sum) {
      fprintf(stderr, "round %d: element %zu of %zu is %d, not %d\n", round, at, count, host[at], sum);
      exit(1);
    }
  }
  free(host);
}
